"""The lines of a lock that tell pip where its files are."""

import os
import re
from pathlib import Path

from abisolve.index.pip_settings import default_index
from abisolve.model.request import Style
from abisolve.model.urls import is_url, to_url
from abisolve.packages.repository import Repository
from abisolve.solve.locking.named_sources import NamedSources


def option_lines(repository: Repository, named: NamedSources, output: Path | None, style: Style) -> list[str]:
    """The options that a requirements file starts with."""
    if not style.emit_options:
        return []
    lines, sources = [], repository.sources
    if "--no-index" in sources.switches:
        lines.append("--no-index")
    elif style.emit_index_url:
        indexes = list(named.extra_indexes.values())
        if sources.index and sources.index.written.rstrip("/") != default_index().rstrip("/"):
            indexes.insert(0, sources.index)
        lines += [f"{option.name} {_location(option.written, output)}" for option in indexes]
    if style.emit_find_links:
        lines += [f"--find-links {_location(option.written, output)}" for option in named.find_links.values()]
    if style.emit_trusted_host:
        lines += [f"--trusted-host {host}" for host in sources.trusted_hosts]
    formats = [("--no-binary", name) for name in sources.no_binary]
    formats += [("--only-binary", name) for name in sources.only_binary]
    return lines + [f"{flag} {name}" for flag, name in sorted(formats, key=lambda pair: (pair[1] != ":all:", pair))]


def _location(written: str, output: Path | None) -> str:
    """A path or URL as the lock spells it.

    Installers differ on what a relative path is relative to, so one is kept only where they agree.
    """
    if is_url(written) or "${" in written:
        return written
    path = os.path.expanduser(written)
    if output is not None and Path(os.path.realpath(output)).parent != Path.cwd():
        path = os.path.abspath(path)
    return path if re.fullmatch(r"[\w./+-]+", path) else to_url(path)
