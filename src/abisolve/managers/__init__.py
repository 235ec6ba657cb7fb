"""Project managers: uv, Poetry, PDM and pixi."""

import os
from pathlib import Path

from abisolve.files.inputs.environment_yml import EnvironmentFile
from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile import format_of as format_of
from abisolve.files.lockfile import is_conda_input as is_conda_input
from abisolve.files.lockfile import is_project_lock as is_project_lock
from abisolve.model.errors import InputError
from abisolve.model.request import LockRequest
from abisolve.util.text import read_text


def is_managers_lock(path: Path) -> bool:
    """Whether a manager would take a file of this name for its lock."""
    return path.suffix == ".lock" and not format_of(path).writer


def has_conda_table(source: str) -> bool:
    """Whether a source is a pyproject.toml with the table of a manager that locks conda packages."""
    return Path(source).name == "pyproject.toml" and "tool.pixi" in read_text(source)


def manifest_here() -> str | None:
    """The name of a manifest in the current folder that is one manager's alone, such as pixi.toml."""
    return "pixi.toml" if os.path.isfile("pixi.toml") else None


def has_dependency_table(text: bytes) -> bool:
    """Whether a pyproject.toml has a manager's table that can take the place of `[project]`."""
    return b"tool.poetry" in text


def manifest_platforms(request: LockRequest) -> list[str]:
    """The subdirs that the environment which a request names in a conda manager's manifest is for."""
    from abisolve.files.inputs.pixi import DEFAULT, PixiManifest

    environment = request.groups[0] if request.groups else DEFAULT
    manifest = PixiManifest(Path(request.sources[0]), is_lenient=True)
    return manifest.read(environment, "noarch", RequirementsFile()).platforms


def manifest_environment(request: LockRequest, subdir: str, given: RequirementsFile) -> EnvironmentFile:
    """The conda side of that environment on one subdir. Its PyPI side is added to `given`."""
    from abisolve.files.inputs.pixi import DEFAULT, PixiManifest

    if len(request.groups) > 1 or request.extras or request.all_extras:
        raise InputError("a lock is for one pixi environment; name it with one --group, and give no extras")
    return PixiManifest(Path(request.sources[0])).read(request.groups[0] if request.groups else DEFAULT, subdir, given)
