"""From channels' names to their URLs, as .condarc has it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from abisolve.errors import InputError
from abisolve.formats.yamls import read_yaml
from abisolve.sources.urls import is_url, to_url

_ANACONDA = ["https://repo.anaconda.com/pkgs/main", "https://repo.anaconda.com/pkgs/r"]
_KINDS: dict[str, type] = {
    **dict.fromkeys(("channels", "default_channels"), list),
    **dict.fromkeys(("custom_channels", "custom_multichannels", "mirrored_channels"), dict),
    **dict.fromkeys(("channel_alias", "channel_priority"), str),
}


class Condarc:
    def __init__(self, default_alias: Callable[[], str]) -> None:
        self._default_alias = default_alias
        self._values: dict[str, Any] = {}
        for path in filter(Path.is_file, _files()):
            document = read_yaml(path) or {}
            if not isinstance(document, dict):
                raise InputError(f"{path} is not a conda settings file")
            for key in _KINDS.keys() & {key for key, value in document.items() if value}:
                if not isinstance(document[key], _KINDS[key]):
                    raise InputError(f"{path}: {key} must be a {_KINDS[key].__name__}")
                self._values[key] = document[key]
        if alias := os.environ.get("CONDA_CHANNEL_ALIAS") or os.environ.get("MAMBA_CHANNEL_ALIAS"):
            self._values["channel_alias"] = alias

    @property
    def priority(self) -> str:
        return str(self._values.get("channel_priority", "flexible"))

    def chosen(self, named: Iterable[str]) -> list[str]:
        """A file that names channels gets those alone, so that its lock does not depend on who makes it."""
        return [name for name in named if name != "nodefaults"] or self._values.get("channels", ["conda-forge"])

    def urls(self, name: str, folder: Path) -> list[str]:
        """They may hold credentials."""
        values = self._values
        groups = {"defaults": values.get("default_channels", _ANACONDA), **values.get("custom_multichannels", {})}
        return [self._url(os.path.expandvars(str(member)), folder) for member in groups.get(name) or [name]]

    def _url(self, name: str, folder: Path) -> str:
        values = self._values
        if is_url(name) or name.startswith((".", "/", "~")):
            return to_url(name, folder).rstrip("/")
        if mirrors := values.get("mirrored_channels", {}).get(name):
            return os.path.expandvars(str(mirrors[0] if isinstance(mirrors, list) else mirrors)).rstrip("/")
        root = values.get("custom_channels", {}).get(name.partition("/")[0]) or values.get("channel_alias")
        return f"{os.path.expandvars(str(root or self._default_alias())).rstrip('/')}/{name}"


def _files() -> Iterator[Path]:
    """In rising order of precedence."""
    home = Path(os.path.expanduser("~"))
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "conda")
    roots = filter(None, map(os.environ.get, ("CONDA_ROOT", "MAMBA_ROOT_PREFIX")))
    for folder in (Path("/etc/conda"), *map(Path, roots), config, home / ".conda", home):
        yield from (folder / name for name in ("condarc", ".condarc", ".mambarc"))
    yield from map(Path, filter(None, map(os.environ.get, ("CONDARC", "MAMBARC"))))
