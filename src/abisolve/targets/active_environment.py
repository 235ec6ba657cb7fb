"""The active environment: the one that the user means when no option names an interpreter."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from abisolve.model.errors import InputError
from abisolve.model.remarks import Origin, Remark
from abisolve.targets.environment_folders import locate, prefix_of, python_in

_TOOL_RECORDS = ("pipx_metadata.json", "uv-receipt.toml")
_SHEBANG = re.compile(rb"#! ?(/\S*/(?:python|pypy)[\w.]*)\s")
# On Windows a script is a launcher, then this line, and then a zip file.
_LAUNCHER_SHEBANG = re.compile(rb'#!"?((?:[A-Za-z]:|\\)\\[^"\r\n\0]+\.exe)"?[\r\n]+PK')
_LAUNCHER_BYTES = 1 << 18


class ActivePython(NamedTuple):
    """An interpreter on this machine, and how it was found."""

    executable: str  # absolute, with its links not followed: a link is what makes it a virtual environment's
    origin: Remark


def active_python() -> ActivePython | None:
    """The active environment's interpreter, and how it was found. None if there is none.

    An environment that pipx or uv made to hold a tool, such as abisolve itself, is never the answer.
    """
    return next((found for found in _candidates() if not holds_a_tool(prefix_of(found.executable))), None)


def named_or_active(python: str | os.PathLike[str] | None) -> ActivePython:
    """The interpreter that `--python` names as a command, a path or an environment's folder, or else the active one."""
    if python:
        return ActivePython(os.path.abspath(locate(os.fspath(python)) or python), Origin.OPTION(flag="--python"))
    if found := active_python():
        return found
    raise InputError("no environment is active, and there is no pip or python on the PATH; name one with --python")


def _candidates() -> Iterator[ActivePython]:
    """The interpreters that could be meant, the likeliest first."""
    main = getattr(sys.modules["__main__"], "__spec__", None)
    module = [ActivePython(sys.executable, Origin.MODULE())] if main and main.name == "abisolve.__main__" else []
    # In a notebook the variables are the Jupyter server's, and `!{sys.executable} -m abisolve` means the kernel.
    if "JPY_PARENT_PID" in os.environ:
        yield from module
    if folder := os.environ.get("VIRTUAL_ENV"):
        if (python := python_in(Path(folder))) is None:
            raise InputError(f"VIRTUAL_ENV is {folder}, which has no Python; unset it, or name one with --python")
        yield ActivePython(python, Origin.ACTIVATED(name="VIRTUAL_ENV"))
    # A conda environment need not hold a Python.
    if (folder := os.environ.get("CONDA_PREFIX")) and (python := python_in(Path(folder))):
        yield ActivePython(python, Origin.ACTIVATED(name="CONDA_PREFIX"))
    yield from module

    folders = [Path(folder).absolute() for folder in os.get_exec_path() if folder]
    for place in folders:
        if (pip := _command_in(place, "pip", "pip3")) and (python := _python_of_pip(Path(pip))):
            yield ActivePython(python, Origin.PIP())
        # An image often puts an environment that uv made, which has no pip, first on the PATH.
        elif (place.parent / "pyvenv.cfg").is_file() and (python := python_in(place.parent)):
            yield ActivePython(python, Origin.FIRST_ON_PATH())
    for place in folders:
        if python := _command_in(place, "python", "python3"):
            yield ActivePython(python, Origin.FIRST_ON_PATH())


def _command_in(folder: Path, *names: str) -> str | None:
    """The path of the first of these commands that a folder has."""
    # On Windows `which` would look in the current folder first.
    endings = (".exe", ".bat", ".cmd") if sys.platform == "win32" else ("",)
    paths = (str(folder / (name + ending)) for name in names for ending in endings)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def _python_of_pip(pip: Path) -> str | None:
    """The interpreter that a pip script names in its `#!` line, or else the one beside it, as with pyenv's shims."""
    try:
        with open(pip, "rb") as stream:
            head = stream.read(_LAUNCHER_BYTES)
    except OSError:
        return None
    named = _LAUNCHER_SHEBANG.search(head) if pip.suffix == ".exe" else _SHEBANG.match(head)
    if named:
        return os.fsdecode(named[1])
    # conda's pip.exe names none, and has python.exe in the folder above.
    above = _command_in(pip.parent.parent, "python") if pip.suffix == ".exe" else None
    return _command_in(pip.parent, "python", "python3") or above


def holds_a_tool(prefix: Path) -> bool:
    """Whether pipx, `uv tool` or pre-commit made an environment, or it lies in a cache, as those of `uvx` do."""
    if prefix.name.startswith("py_env-") or any(os.path.isfile(prefix / name) for name in _TOOL_RECORDS):
        return True
    return any(os.path.isfile(folder / "CACHEDIR.TAG") for folder in prefix.resolve().parents[:2])
