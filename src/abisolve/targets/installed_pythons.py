"""Find a real Python of some version on this machine, where the usual tools install them. None is downloaded."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from abisolve.model.errors import InputError
from abisolve.model.target import Interpreter
from abisolve.targets import interpreter
from abisolve.targets.environment_folders import python_in
from abisolve.util.reads import rechecked

_PROGRAM = re.compile(r"(?:python|pypy)3\.(\d+)t?(?:\.exe)?")
_FOLDER = re.compile(r"(?:\b|ython|pypy)3\.?(\d+)")  # 3.9.18, cpython-3.9.18-linux-x86_64-gnu or Python39


def language_of(python: Interpreter) -> str:
    """What two interpreters share if a setup.py cannot tell them apart, but for the platform: `CPython 3.13t`."""
    return str(python).partition(" on ")[0]


def find_python(wanted: Interpreter) -> Interpreter | None:
    """An interpreter of this machine with the implementation and the minor version of one that is only described."""
    found = (_probed(program) for minor, program in installed_pythons() if minor == wanted.version.minor)
    return next((python for python in found if python and language_of(python) == language_of(wanted)), None)


@rechecked
def installed_pythons() -> list[tuple[int, str]]:
    """The minor version and the path of each Python 3 on the PATH, or from pyenv, uv, conda or Windows' installer."""
    variable, home = os.environ.get, Path(os.path.expanduser("~"))
    data = Path(variable("XDG_DATA_HOME") or home / ".local/share")
    stores = [
        Path(variable("PYENV_ROOT") or home / ".pyenv", "versions"),
        Path(variable("UV_PYTHON_INSTALL_DIR") or Path(variable("APPDATA") or data, "uv/python")),
        Path(variable("LOCALAPPDATA") or home, "Programs/Python"),
    ]
    # The current folder may be a stranger's, so a relative entry of the PATH does not count.
    folders = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    with suppress(OSError, ValueError):
        folders += [Path(line, "bin") for line in (home / ".conda/environments.txt").read_text().splitlines() if line]
    found = [(int(match[1]), str(path)) for folder in folders for path, match in _entries(folder, _PROGRAM)]
    kept = [(int(match[1]), python_in(path)) for store in stores for path, match in _entries(store, _FOLDER)]
    return [(minor, str(program)) for minor, program in (*found, *kept) if program]


def _entries(folder: Path, pattern: re.Pattern[str]) -> list[tuple[Path, re.Match[str]]]:
    matching = pattern.fullmatch if pattern is _PROGRAM else pattern.search
    with suppress(OSError):
        return [(folder / name, match) for name in sorted(os.listdir(folder)) if (match := matching(name))]
    return []


@cache
def _probed(program: str) -> Interpreter | None:
    """None for one that does not run, such as pyenv's shim for a version that is not selected."""
    with suppress(InputError):
        python = interpreter.probed(program)
        return python if python.executable else None
    return None
