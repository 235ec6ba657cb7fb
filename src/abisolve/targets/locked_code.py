"""Take `--code` over from a lock's header, so that `check` and the next `lock` read the same files."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from abisolve.model.errors import InputError
from abisolve.model.lock import Header
from abisolve.targets.target_lists import TargetSettings


def with_locked_code(targets: list[TargetSettings], headers: Sequence[Header], lock: object) -> list[TargetSettings]:
    """The targets, with the code that the lock's command names, unless their settings name any or refuse it."""
    if not headers or targets[0].settings.code or targets[0].settings.no_code:
        return targets
    paths = [_found(path, headers[0], Path(str(lock))) for path in headers[0].values("--code")]
    options = [shlex.quote(f"--code={path}") for path in paths]
    return [
        one._replace(settings=replace(one.settings, code=paths), options=(*one.options, *options)) for one in targets
    ]


def _found(path: str, header: Header, lock: Path) -> str:
    """A path of the lock's command, as it is spelt from the current folder."""
    folder = _folder_of_command(header, lock)
    if folder != Path.cwd() and not os.path.isabs(path) and os.path.exists(folder / path):
        return os.path.relpath(folder / path) if folder.drive == Path.cwd().drive else str(folder / path)
    if not os.path.exists(os.path.expanduser(path)):
        advice = "name the code with --code, or give --no-code"
        raise InputError(f"it was locked with --code={path}, which is not here; {advice}", str(lock))
    return path


def _folder_of_command(header: Header, lock: Path) -> Path:
    """Where a lock's command was run, going by where it put the lock. The current folder if that does not tell."""
    sources = [word for word in header.words[2:] if not word.startswith("-")]
    below = Path(header.option("--output-file") or (sources[0] if len(sources) == 1 else "")).parent
    folder = Path(os.path.abspath(lock)).parent
    if below.is_absolute() or (below.parts and folder.parts[-len(below.parts) :] != below.parts):
        return Path.cwd()
    return Path(*folder.parts[: len(folder.parts) - len(below.parts)])
