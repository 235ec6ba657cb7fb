"""The project managers whose locks `fix` mends.

To add one, write a subclass of `Manager` and list it below. Its lock needs a format in `lockfile/`.
"""

import os
from pathlib import Path

from abisolve.files.lockfile.lock_format import parsing
from abisolve.model.errors import InputError
from abisolve.projects.managers.base import Manager
from abisolve.projects.managers.pdm import Pdm
from abisolve.projects.managers.pixi import Pixi
from abisolve.projects.managers.poetry import Poetry
from abisolve.projects.managers.uv import Uv, UvScript
from abisolve.util.text import is_script, read_manifest, read_toml
from abisolve.util.words import listed

MANAGERS: tuple[type[Manager], ...] = (Uv, Poetry, Pdm, Pixi)
_MANIFESTS = ("pixi.toml", "pyproject.toml")
_TITLES = listed([kind.title for kind in MANAGERS], "or")


def find_manager(path: Path, is_offline: bool = False) -> Manager:
    """The manager of the project that a folder lies in, or that a manifest or a lock belongs to.

    A lock's name says which manager is meant, whether or not the lock is there yet.
    """
    if is_script(script := path.with_suffix("") if path.suffix == ".lock" else path) and not os.path.isdir(path):
        read_manifest(script)
        return UvScript(script, is_offline)
    named = [kind for kind in MANAGERS if path.name == f"{kind.name}.lock"] or (
        [Pixi] if path.name == "pixi.toml" else []
    )
    if named or path.name in _MANIFESTS:
        folder = path.parent
    elif os.path.isdir(path):
        folder = _nearest_project(path)
    else:
        cause = f"is not a folder, a manifest or the lock of {_TITLES}" if os.path.exists(path) else "does not exist"
        raise InputError(f"{path} {cause}")
    found = [kind(kind.manifest_in(folder), is_offline) for kind in named or MANAGERS]
    found = [manager for manager in found if manager.manifest.is_file()]
    if not found:
        raise InputError(f"there is no pyproject.toml or pixi.toml in {folder}")
    if not named:
        found = [own for own in found if own.lock.is_file()] or list(filter(_is_named, found))
    if len(found) != 1:
        locks = listed([str(own.lock) for own in found] or [f"{kind.name}.lock" for kind in MANAGERS], "or")
        cause = "has more than one manager" if found else "has no lock, and does not say which tool manages it"
        raise InputError(
            f"the project in {os.path.abspath(folder)} {cause}; give `abisolve fix` the lock to mend: {locks}"
        )
    return found[0]


def _nearest_project(start: Path) -> Path:
    """The first folder with a manifest, from this one upwards."""
    here = Path(os.path.abspath(start))
    for folder in (here, *here.parents):
        if any(os.path.isfile(folder / name) for name in _MANIFESTS):
            return Path(os.path.relpath(folder))
    raise InputError(f"{here} is not in a project of {_TITLES}; for a requirements file, use `abisolve lock`")


def _is_named(manager: Manager) -> bool:
    with parsing(manager.manifest, "a manifest"):
        return manager.is_named_by(manager.manifest, read_toml(manager.manifest))
