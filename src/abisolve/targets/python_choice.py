"""Which Python a run is for: the one that an option names, or else the project's."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from abisolve.data.standard_library import PYTHON_MINORS
from abisolve.model.errors import InputError
from abisolve.model.remarks import Origin, Remark
from abisolve.model.request import Settings
from abisolve.model.target import Interpreter
from abisolve.targets import interpreter
from abisolve.targets.active_environment import active_python, holds_a_tool
from abisolve.targets.environment_folders import installed_python, is_windows_only, python_in
from abisolve.targets.project_python import ProjectPython, PythonRange, read_project, states_a_range

_MINOR_VERSIONS = range(6, 30)
_PATCH_VERSIONS = range(30)


class PythonChoice(NamedTuple):
    """The Python of a run, and the reason for it."""

    real: Interpreter  # on this machine: its pip settings hold, and it builds sdists
    version: str | None  # the target's, as `--python-version` takes it; None if the target is `real` itself
    origin: Remark
    passed_over: tuple[Remark, ...] = ()  # why other Pythons were not taken
    is_stated: bool = False  # whether `.python-version` names it
    range: PythonRange | None = None  # what the project allows

    @property
    def interpreter(self) -> Interpreter:
        """The target's interpreter, on this machine's platform."""
        return interpreter.adjusted(self.real, self.version, None)


def choose_python(settings: Settings) -> PythonChoice:
    """The Python that the settings mean. docs/reference/targets.md has the order."""
    if settings.python:
        named = interpreter.probed(os.fspath(settings.python))
        return PythonChoice(named, settings.python_version, Origin.OPTION(flag="--python"))
    if settings.project is None or settings.host:
        choice = PythonChoice(interpreter.running(), None, Origin.RUNNING())
    else:
        choice = _for_project(read_project(settings.project), needs_version=not settings.python_version)
    if settings.python_version:
        origin = Origin.OPTION(flag="--python-version")
        return PythonChoice(choice.real, settings.python_version, origin, range=choice.range)
    return choice


def with_open_markers(settings: Settings, choice: PythonChoice, chosen: Interpreter) -> Interpreter:
    """The interpreter, with its patch level and system release left open unless it is a real one on this machine.

    `--python-version 3.11` means every 3.11.x, so a marker such as `python_full_version < "3.11.3"` has no one answer.
    """
    is_described = settings.platform or choice.version
    if not is_described or (settings.python and chosen.executable):
        return chosen
    if (settings.python_version or "").count(".") > 1:
        return interpreter.left_open(chosen, None)
    minor = chosen.markers["python_version"]
    if not (settings.platform or settings.python_version):
        return interpreter.left_open(chosen, str(chosen.version))  # the project has chosen it
    return interpreter.left_open(chosen, (choice.range and _first_allowed(choice.range, minor)) or f"{minor}.0")


def refuse_other_python(settings: Settings, chosen: Interpreter) -> None:
    """Raise InputError if the project is a file, such as a uv.lock, that is not for this Python."""
    if settings.project and states_a_range(settings.project):
        stated = read_project(settings.project).range
        if stated and stated.path == Path(settings.project) and not allows(stated, str(chosen.version)):
            raise InputError(f"{stated.path} is for Python {stated.allowed}, and the target is {chosen}")


def allows(stated: PythonRange | None, version: str) -> bool:
    """Whether a range has a version such as 3.12.4, or any release of one such as 3.12."""
    return stated is None or _first_allowed(stated, version) is not None


def allowed_minors(stated: PythonRange | None) -> list[int]:
    """The minor versions that a range has, of those that abisolve knows. The newest is first."""
    minors = [minor for minor in reversed(PYTHON_MINORS) if allows(stated, f"3.{minor}")]
    if stated and not minors:
        known = f"3.{PYTHON_MINORS[0]} to 3.{PYTHON_MINORS[-1]}"
        raise InputError(f"{stated.path} asks for Python {stated.allowed}, and --python-version auto takes {known}")
    return minors


def _for_project(project: ProjectPython, needs_version: bool) -> PythonChoice:
    """The first real interpreter that the project accepts, or else a description of the version that it asks for."""
    stated, pinned = project.range, project.pinned
    version = pinned.version if pinned else None
    passed_over = [Origin.NO_VERSION(path=str(pinned.path), text=pinned.text)] if pinned and not version else []
    if needs_version and stated and pinned and version and not allows(stated, version):
        message = f"{pinned.path} asks for Python {pinned.text}, and {stated.path} for {stated.allowed}"
        raise InputError(f"{message}; change one of them, or give --python-version")

    def choice(python: Interpreter, origin: Remark, stands_for: str | None = None) -> PythonChoice:
        return PythonChoice(python, stands_for, origin, tuple(passed_over), origin.kind is Origin.FILE, stated)

    for python, origin in _active():
        if allows(stated, str(python.version)):
            return choice(python, origin)
        passed_over.append(Origin.NOT_ALLOWED(python=python.markers["python_version"], origin=origin))

    installed = list(_installed(project, passed_over))
    first, _ = installed[0]
    if pinned and version:
        origin = Origin.FILE(path=str(pinned.path))
        for python, _ in installed:
            # It keeps its executable if it is the CPython that the version names, at whatever patch level.
            if interpreter.adjusted(python, version, None).executable and allows(stated, str(python.version)):
                return choice(python, origin)
        return choice(first, origin, _first_allowed(stated, version) if stated else version)
    for python, origin in installed:
        if allows(stated, str(python.version)):
            return choice(python, origin)
    assert stated is not None
    origin = Origin.RANGE(allowed=str(stated.allowed), path=str(stated.path))
    return choice(first, origin, _nearest(stated, first.version))


def _active() -> Iterator[tuple[Interpreter, Remark]]:
    """The environments that the user has activated. conda's base does not count: a shell starts in it."""
    is_base = os.environ.get("CONDA_DEFAULT_ENV") in ("base", "root")
    for variable in ["VIRTUAL_ENV"] if is_base else ["VIRTUAL_ENV", "CONDA_PREFIX"]:
        folder = os.environ.get(variable)
        if folder and not holds_a_tool(Path(folder)) and (python := _python_of(Path(folder))):
            yield python, Origin.VARIABLE(name=variable, folder=folder)


def _installed(project: ProjectPython, passed_over: list[Remark]) -> Iterator[tuple[Interpreter, Remark]]:
    """The interpreter of the project's `.venv`, and then the one to use where a project has no environment."""
    if (folder := project.environment) and (program := python_in(folder)) and not is_windows_only(program):
        origin = Origin.ENVIRONMENT(folder=str(folder))
        if os.path.samefile(folder, sys.prefix):
            yield interpreter.running(), origin
        # Nobody has named or activated it, and it may have come with the folder. So its program is not run.
        elif base := installed_python(program, folder.parent):
            yield replace(interpreter.probed(base), prefix=os.path.abspath(folder), sites=()), origin
        else:
            passed_over.append(Origin.NOT_RUN(folder=str(folder)))
    if holds_a_tool(Path(sys.prefix)) and (found := active_python()):
        yield interpreter.probed(found.executable), Origin.PATH(executable=found.executable)
    else:
        yield interpreter.running(), Origin.RUNNING()


def _python_of(environment: Path) -> Interpreter | None:
    """An environment's interpreter, if it has one that runs here. WSL sees the `.venv` that Windows made."""
    program = python_in(environment)
    if not program or is_windows_only(program):
        return None
    is_running = os.path.samefile(environment, sys.prefix)
    python = interpreter.running() if is_running else interpreter.probed(str(environment))
    return python if python.executable else None


def _first_allowed(stated: PythonRange, version: str) -> str | None:
    """The first release of a version such as 3.12 that a range has. A version such as 3.12.4 is its only release."""
    number, threading = version.removesuffix("t"), "t" * version.endswith("t")
    releases = [number] if number.count(".") > 1 else [f"{number}.{patch}" for patch in _PATCH_VERSIONS]
    release = next((release for release in releases if stated.allowed.contains(release)), None)
    return release and release + threading


def _nearest(stated: PythonRange, near: Version) -> str:
    """The allowed version that is closest to `near`."""
    for minor in sorted(_MINOR_VERSIONS, key=lambda minor: abs(minor - near.minor)):
        if version := _first_allowed(stated, f"3.{minor}"):
            return version
    raise InputError(f"{stated.path} asks for Python {stated.allowed}, and no version from 3.6 on meets that")
