"""The environment in which an error happened.

An error's text may come from anyone. So a program that it leads to is run only if it is an installed Python, or a link
to one. Any other environment is read from its folder, beside an installed Python of its version.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from abisolve.data.project_managers import TOOLS, Tool
from abisolve.model.errors import InputError
from abisolve.model.remarks import Origin
from abisolve.model.request import Settings
from abisolve.model.target import Interpreter
from abisolve.targets import interpreter
from abisolve.targets.active_environment import ActivePython, active_python, named_or_active
from abisolve.targets.environment_folders import installed_python, python_in, read_folder, runs_project_files
from abisolve.targets.installed_pythons import find_python, installed_pythons
from abisolve.targets.python_choice import choose_python
from abisolve.util.text import read_text
from abisolve.util.words import command_line

_MANAGED = re.compile(r".+-[\w-]{8}-(?:py)?3\.\d+")
_SITE = re.compile(r"(.*)/[Ll]ib(?:64)?(?:/(?:python|pypy)3\.?(\d*)t?)?/(?:site|dist)-packages")


class ErrorEnvironment(NamedTuple):
    python: ActivePython
    stand_in: str | None = None  # the installed Python to run in its place
    folder: Path | None = None

    @property
    def program(self) -> str:
        """The Python that may be run."""
        return self.stand_in or self.python.executable

    def seen_by(self, python: Interpreter) -> Interpreter:
        """Its interpreter, from what the program that was run says of itself."""
        if not (self.folder and (found := read_folder(self.folder))):
            return python
        return replace(python, prefix=str(self.folder), sites=(*found.sites, *python.sites * found.has_base_packages))


def environment_of(sites: Sequence[str], named: str | None) -> ErrorEnvironment:
    """The one that `--python` names, else the one with these site-packages, else the project's, else the active one."""
    if named:
        return ErrorEnvironment(named_or_active(named))
    here = [Path(os.path.abspath(os.path.expanduser(site))) for site in sites]
    places = [(site, match) for site in here if os.path.isdir(site) and (match := _SITE.fullmatch(site.as_posix()))]
    for prefix in (match[1] for _, match in places):
        if os.path.isfile(Path(prefix, "pyvenv.cfg")):
            return _in_folder(Path(prefix), ActivePython(python_in(Path(prefix)) or prefix, Origin.ERROR()))
    for site, (prefix, minor) in ((site, match.groups("")) for site, match in places):
        if python := next((program for program in _known_pythons(prefix, minor) if _has_site(program, site)), None):
            return ErrorEnvironment(ActivePython(python, Origin.ERROR()))
        if program := python_in(Path(prefix)):
            return _in_folder(Path(prefix), ActivePython(program, Origin.ERROR()))
    choice = choose_python(Settings(project="."))
    if choice.origin.kind is Origin.ENVIRONMENT and (program := python_in(folder := Path(choice.real.prefix))):
        return _in_folder(folder, ActivePython(program, choice.origin))
    return ErrorEnvironment(named_or_active(None))


def _in_folder(prefix: Path, python: ActivePython) -> ErrorEnvironment:
    program = python.executable
    if installed_python(program, prefix) and not any(runs_project_files(program, place) for place in (prefix, Path())):
        return ErrorEnvironment(python)
    if (found := read_folder(prefix)) and (other := _installed(found.version)):
        return ErrorEnvironment(python, other, prefix)
    cause = f"the error comes from {prefix}, and no installed Python is behind that"
    raise InputError(f"{cause}; if you trust it, add {command_line(['--python', str(prefix)])}, which runs its program")


def _installed(version: str) -> str | None:
    wanted = interpreter.adjusted(interpreter.running(), version, None)
    return wanted.executable or ((found := find_python(wanted)) and found.executable) or None


def _known_pythons(prefix: str, minor: str) -> Iterator[str]:
    """The active Python, and the installed ones of a version, starting with those in a prefix."""
    if active := active_python():
        yield active.executable
    programs = (program for its_minor, program in installed_pythons() if minor in ("", str(its_minor)))
    yield from sorted(programs, key=lambda program: not Path(program).is_relative_to(prefix))


def _has_site(program: str, site: Path) -> bool:
    with suppress(InputError, OSError):
        return any(os.path.samefile(other, site) for other in interpreter.probed(program).sites)
    return False


class ProjectEnvironment(NamedTuple):
    """The manager that keeps an environment in step with a lock."""

    tool: Tool
    lock: Path

    def has_locked(self, name: str) -> bool:
        return bool(
            re.search(rf"(?i)(?<![\w-]){'[-_.]'.join(map(re.escape, name.split('-')))}\b", read_text(self.lock))
        )


def project_of(prefix: Path) -> ProjectEnvironment | None:
    """The project of an environment: one that holds it, or the current one if its manager keeps it elsewhere."""
    folders = [prefix.parent] if prefix.name == ".venv" else []
    folders += [prefix.parents[2]] if prefix.match(".pixi/envs/*") else []
    for folder in (Path.cwd(), *Path.cwd().parents):
        is_named = (named := os.environ.get("UV_PROJECT_ENVIRONMENT")) and folder / named == prefix
        # Poetry and PDM name one for the project, a hash of its path and the version of Python.
        if is_named or (prefix.parent.name in ("virtualenvs", "venvs") and _MANAGED.fullmatch(prefix.name)):
            folders.append(folder)
    found = (ProjectEnvironment(tool, folder / tool.lock_name) for folder in folders for tool in TOOLS)
    return next((project for project in found if os.path.isfile(project.lock)), None)
