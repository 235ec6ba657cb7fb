"""Find the project that `fix` is for, and its manager."""

import os
from pathlib import Path

from abisolve.data.project_managers import TOOLS, conda_manifests, tool_titles
from abisolve.files.lockfile.lock_format import parsing
from abisolve.managers import load
from abisolve.managers.base import Manager
from abisolve.model.errors import InputError
from abisolve.util.script_metadata import is_script, read_manifest
from abisolve.util.text import read_toml
from abisolve.util.words import listed


def find_manager(path: Path, is_offline: bool = False) -> Manager:
    """The manager of the project that a folder lies in, or that a manifest or a lock belongs to.

    A lock's name says which manager is meant, whether or not the lock is there yet.
    """
    if is_script(script := path.with_suffix("") if path.suffix == ".lock" else path) and not os.path.isdir(path):
        read_manifest(script)  # refuses a script with no requirements, before any program runs
        tool = next(tool for tool in TOOLS if load(tool, "manager").locks_scripts)
        manager: Manager = load(tool, "manager")(script, is_offline)
        return manager
    manifests, titles = ["pyproject.toml", *conda_manifests()], listed(tool_titles(), "or")
    named = [tool for tool in TOOLS if path.name and path.name in (tool.lock_name, tool.conda_manifest)]
    if named or path.name in manifests:
        folder = path.parent
    elif not os.path.isdir(path):
        cause = f"is not a folder, a manifest or the lock of {titles}" if os.path.exists(path) else "does not exist"
        raise InputError(f"{path} {cause}")
    else:
        here = Path(os.path.abspath(path))
        holding = (above for above in (here, *here.parents) for name in manifests if os.path.isfile(above / name))
        if (nearest := next(holding, None)) is None:
            raise InputError(f"{here} is not in a project of {titles}; for a requirements file, use `abisolve lock`")
        folder = Path(os.path.relpath(nearest))
    kinds: list[type[Manager]] = [load(tool, "manager") for tool in named or TOOLS]
    found = [kind(manifest, is_offline) for kind in kinds if (manifest := kind.manifest_in(folder)).is_file()]
    if not found:
        raise InputError(f"there is no {listed(manifests, 'or')} in {folder}")
    if not named:
        found = [manager for manager in found if manager.lock.is_file()] or list(filter(_is_named, found))
    if len(found) != 1:
        locks = listed([str(manager.lock) for manager in found] or [tool.lock_name for tool in TOOLS], "or")
        cause = "has more than one manager" if found else "has no lock, and does not say which tool manages it"
        advice = f"give `abisolve fix` the lock to mend: {locks}"
        raise InputError(f"the project in {os.path.abspath(folder)} {cause}; {advice}")
    return found[0]


def _is_named(manager: Manager) -> bool:
    with parsing(manager.manifest, "a manifest"):
        return manager.is_named_by(read_toml(manager.manifest))
