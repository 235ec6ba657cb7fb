"""The `[build-system]` table of a project's pyproject.toml."""

from pathlib import Path
from typing import NamedTuple

from abisolve.environment.building.steps import BuildError
from abisolve.model.errors import InputError
from abisolve.util.text import read_toml

_LEGACY_BACKEND = "setuptools.build_meta:__legacy__"


class BuildSystem(NamedTuple):
    requires: list[str]
    backend: str
    backend_path: list[str]


PIPS_DEFAULT = BuildSystem(["setuptools>=40.8.0"], _LEGACY_BACKEND, [])


def read_build_system(project: Path) -> BuildSystem | None:
    """A project's table, or None if it has none. Raise BuildError if it is malformed."""
    path = project / "pyproject.toml"
    try:
        table = read_toml(path).get("build-system") if path.is_file() else None
    except InputError as error:
        raise BuildError("abisolve", str(error)) from error
    if table is None:
        return None
    match {"build-backend": _LEGACY_BACKEND, "backend-path": []} | table if isinstance(table, dict) else None:
        case {"requires": list(requires), "build-backend": str(backend), "backend-path": list(folders)}:
            return BuildSystem(list(map(str, requires)), backend, list(map(str, folders)))
    raise BuildError("abisolve", "`[build-system]` needs a list `requires`, and may have a string `build-backend`")


def stated_build_system(project: Path) -> BuildSystem:
    """A project's table, or an empty one. The build says what is wrong with one that is malformed."""
    try:
        return read_build_system(project) or BuildSystem([], "", [])
    except BuildError:
        return BuildSystem([], "", [])
