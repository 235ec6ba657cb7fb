"""Project managers, such as uv and Poetry: their manifests, their locks, and how `fix` edits and runs them.

To add one, give it a row in data/project_managers.py and a folder of its name here, with three modules:

    manifest.py   `MANIFEST`, a `ToolTable`: what its table in a pyproject.toml says. `lock` reads this
    lock.py       `LOCK`, a `ProjectLock`: the packages in its lock. `check` reads this
    manager.py    `MANAGER`, a `Manager`: its commands, and where it takes a bound. `fix` uses all three

For a manager of conda packages, `MANIFEST` is a `Manifest` whose `read` gives an `EnvironmentFile`; see pixi's.
plain/ is for the files that no manager locks. A module is imported only when a request needs it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abisolve.data.project_managers import TOOLS, Tool, conda_manifests
from abisolve.files import lockfile
from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.lock_format import FileFormat
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.request import LockRequest
from abisolve.util.script_metadata import is_script
from abisolve.util.text import read_text

if TYPE_CHECKING:
    from abisolve.files.inputs.environment_yml import EnvironmentFile
    from abisolve.files.inputs.pyproject import ProjectFile


def load(tool: Tool, module: str) -> Any:
    """The class that one of a tool's three modules provides."""
    return getattr(import_module(f"{__name__}.{tool.name}.{module}"), module.upper())


def format_of(path: Path, text: str = "") -> FileFormat:
    """The format of any lock, by its name and its text."""
    formats: list[FileFormat] = [load(tool, "lock").file_format() for tool in TOOLS]
    return next((known for known in formats if known.claims(path, text)), None) or lockfile.format_of(path, text)


def is_managers_lock(path: Path) -> bool:
    """Whether a manager would take a file of this name for its lock."""
    return path.suffix == ".lock" and not format_of(path).writer


def is_project_lock(path: Path) -> bool:
    """Whether a lock is named as one that `fix` mends."""
    is_of_a_script = path.suffix == ".lock" and is_script(path.with_suffix(""))
    return is_of_a_script or any(path.name == tool.lock_name for tool in TOOLS)


def is_conda_input(source: str) -> bool:
    """Whether a source gives a conda lock, by its name: an environment.yml, or a conda manager's manifest."""
    return source.lower().endswith((".yml", ".yaml", *conda_manifests()))


def read_project(path: Path, build: Callable[[Path], Metadata] | None = None, is_lenient: bool = False) -> ProjectFile:
    """A pyproject.toml, a setup.py, a setup.cfg or a script, with what the managers' tables in it say."""
    from abisolve.files.inputs.pyproject import ProjectFile  # imported late: a requirements file needs none of it

    return ProjectFile(path, [load(tool, "manifest") for tool in TOOLS if not tool.conda_manifest], build, is_lenient)


def has_dependency_table(text: bytes) -> bool:
    """Whether a pyproject.toml has a manager's table that can take the place of `[project]`."""
    return any(f"tool.{tool.name}".encode() in text for tool in TOOLS if tool.replaces_project)


def has_conda_table(source: str) -> bool:
    """Whether a source is a pyproject.toml with the table of a manager that locks conda packages."""
    return Path(source).name == "pyproject.toml" and any(
        f"tool.{tool.name}" in read_text(source) for tool in TOOLS if tool.conda_manifest
    )


def manifest_here() -> str | None:
    """The name of a conda manager's manifest in the current folder, if there is one."""
    return next(filter(os.path.isfile, conda_manifests()), None)


def manifest_platforms(request: LockRequest) -> list[str]:
    """The subdirs of the environment that a request names in a conda manager's manifest."""
    manifest = load(_conda_tool(request), "manifest")(Path(request.sources[0]), is_lenient=True)
    return list(manifest.read(next(iter(request.groups), None), "noarch", RequirementsFile()).platforms)


def manifest_environment(request: LockRequest, subdir: str, given: RequirementsFile) -> EnvironmentFile:
    """The conda side of that environment on one subdir. Its PyPI side is added to `given`."""
    tool = _conda_tool(request)
    if len(request.groups) > 1 or request.extras or request.all_extras:
        raise InputError(f"a lock is for one {tool.title} environment; name it with one --group, and give no extras")
    manifest = load(tool, "manifest")(Path(request.sources[0]))
    file: EnvironmentFile = manifest.read(next(iter(request.groups), None), subdir, given)
    return file


def _conda_tool(request: LockRequest) -> Tool:
    """The conda manager that a request's manifest is for: by the file's name, or else by the table in it."""
    tools, path = [tool for tool in TOOLS if tool.conda_manifest], str(request.sources[0])
    named = [tool for tool in tools if path.lower().endswith(tool.conda_manifest)]
    return (named or [tool for tool in tools if f"tool.{tool.name}" in read_text(path)] or tools)[0]
