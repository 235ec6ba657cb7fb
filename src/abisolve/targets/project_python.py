"""What a project's files say of its Python: `.python-version`, `requires-python`, and an environment in `.venv`."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet

from abisolve.data.project_managers import TOOLS
from abisolve.model.errors import InputError
from abisolve.model.request import Settings, StrPath
from abisolve.util.poetry_ranges import to_pep_440
from abisolve.util.script_metadata import is_script, read_manifest
from abisolve.util.text import line_of, read_text, read_toml

# As pyenv and uv spell CPython: 3.12, 3.12.4, 3.13t, 3.14-dev, cpython@3.12, cpython-3.12.4-linux-x86_64-gnu.
_CPYTHON = re.compile(r"(?:c?python[-@]?)?(3\.\d\d?(?:\.\d+)?)(?:(?:a|b|rc)\d+)?(t|\+freethreaded)?(?:[-/].*)?")


class PythonRange(NamedTuple):
    """The versions of Python that a file allows."""

    allowed: SpecifierSet
    path: Path


class PinnedPython(NamedTuple):
    """The first entry of a `.python-version`."""

    text: str
    version: str | None  # as `--python-version` takes it; None if the text names no version of CPython
    path: Path


class ProjectPython(NamedTuple):
    """All that a project says of its Python. Each part is None if it says nothing."""

    range: PythonRange | None = None
    pinned: PinnedPython | None = None
    environment: Path | None = None


def states_a_range(path: StrPath) -> bool:
    """Whether a file is of a kind that says which versions of Python it is for."""
    return bool(_keys_of(Path(path)))


def within_project(settings: Settings, files: Iterable[StrPath | None]) -> Settings:
    """The settings, with the first of these files that can state a range as their project, unless they have one."""
    stating = (file for file in files if file and states_a_range(file))
    return replace(settings, project=settings.project or next(stating, None))


def read_project(place: StrPath) -> ProjectPython:
    """What holds for a file or a folder. The nearest of each file counts, up to the root of the repository."""
    path = Path(place)
    folders = _folders_from(path if os.path.isdir(path) else path.parent)

    def nearest(name: str) -> Path | None:
        return next((folder / name for folder in folders if os.path.isfile(folder / name)), None)

    pyproject, version_file, marker = map(nearest, ("pyproject.toml", ".python-version", ".venv/pyvenv.cfg"))
    return ProjectPython(
        range=_range_in(path) or (_range_in(pyproject) if pyproject else None),
        pinned=_pinned_in(version_file) if version_file else None,
        environment=marker.parent if marker else None,
    )


def _folders_from(folder: Path) -> list[Path]:
    """A folder and those above it, as far as one that holds a repository. Those under the current one are relative."""
    found = []
    start, here = Path(os.path.abspath(folder)), Path.cwd()
    for place in (start, *start.parents):
        found.append(place.relative_to(here) if place.is_relative_to(here) else place)
        if os.path.exists(place / ".git"):
            break
    return found


def _keys_of(path: Path) -> list[str]:
    """The keys under which a file of this name may state the versions of Python that it is for."""
    if path.name == "pyproject.toml":
        of_tools = [f"tool.{tool.name}.{tool.python_key}" for tool in TOOLS if tool.python_key]
        return ["project.requires-python", *of_tools]
    if re.fullmatch(r".+\.pyw?", path.name) and path.name != "setup.py":
        return ["project.requires-python"]
    if re.fullmatch(r".+\.pyw?\.lock|pylock(\.[^.]+)?\.toml", path.name):
        return ["requires-python"]
    return [tool.lock_python_key for tool in TOOLS if tool.lock_python_key and path.name == tool.lock_name]


def _range_in(path: Path) -> PythonRange | None:
    """The range that a file states, if it exists and states one."""
    keys = _keys_of(path)
    if not keys or not os.path.isfile(path) or "python" not in read_text(path):
        return None
    document = read_manifest(path) if is_script(path) else read_toml(path)
    for key in keys:
        value: Any = document
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is None:
            continue
        try:
            text = str(value) if name == "requires-python" else to_pep_440(str(value)).specifier
            return PythonRange(SpecifierSet(text), path)
        except ValueError:
            place = line_of(read_text(path), name, path)
            raise InputError(f"{name} is {value!r}, which is not a range of versions such as >=3.11", place) from None
    return None


def _pinned_in(path: Path) -> PinnedPython | None:
    words = [word for line in read_text(path).splitlines() for word in line.partition("#")[0].split()]
    if not words:
        return None
    match = _CPYTHON.fullmatch(words[0].lower())
    return PinnedPython(words[0], match and match[1] + ("t" if match[2] else ""), path)
