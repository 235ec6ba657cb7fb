"""Find the project that `fix` is for, and its manager."""

import os
import re
from pathlib import Path

from abisolve.data.project_managers import TOOLS, conda_manifests, tool_named, tool_titles
from abisolve.files.lockfile.lock_format import parsing
from abisolve.managers import format_of, load
from abisolve.managers.base import Manager
from abisolve.managers.plain.requirements import Pip
from abisolve.model.errors import InputError
from abisolve.util.optional_dependencies import require_conda_extra
from abisolve.util.script_metadata import is_script, read_manifest
from abisolve.util.text import read_text, read_toml
from abisolve.util.words import listed

_FOR_PIP = ("requirements.txt", "requirements.in")
_FOR_CONDA = ("environment.yml", "environment.yaml")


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
    elif os.path.isfile(path) and (plain := _plain(path, Path(), is_offline)):
        return plain
    elif not os.path.isdir(path):
        kinds = f"a folder, a requirements file, an environment.yml, or a manifest or the lock of {titles}"
        raise InputError(f"{path} is not {kinds}" if os.path.exists(path) else f"{path} does not exist")
    else:
        here, names = Path(os.path.abspath(path)), [*manifests, *_FOR_PIP, *_FOR_CONDA]
        holding = (above for above in (here, *here.parents) for name in names if os.path.isfile(above / name))
        if (nearest := next(holding, None)) is None:
            raise InputError(f"{here} is not in a project of {titles}, and has no requirements.txt or environment.yml")
        folder = Path(os.path.relpath(nearest))
    classes: list[type[Manager]] = [load(tool, "manager") for tool in named or TOOLS]
    possible = [kind(manifest, is_offline) for kind in classes if (manifest := kind.manifest_in(folder)).is_file()]
    found = possible
    if not named:
        found = [manager for manager in possible if manager.lock.is_file()] or list(filter(_is_named, possible))
        found = found or _plain_in(folder, is_offline)
    if not (found or possible):
        raise InputError(f"there is no {listed(manifests, 'or')} in {folder}")
    if len(found) != 1:
        locks = listed([str(manager.lock) for manager in found] or [tool.lock_name for tool in TOOLS], "or")
        cause = "has more than one manager" if found else "has no lock, and does not say which tool manages it"
        advice = f"give `abisolve fix` the lock to mend: {locks}"
        raise InputError(f"the project in {os.path.abspath(folder)} {cause}; {advice}")
    return found[0]


def _is_named(manager: Manager) -> bool:
    """Whether a manifest is written for a manager. With no `[project]`, `[tool.uv]` is only for `uv pip`."""
    tool, document = tool_named(manager.name), read_toml(manager.manifest)
    with parsing(manager.manifest, "a manifest"):
        has_needs = tool.replaces_project or tool.conda_manifest or document.keys() & {"project", "dependency-groups"}
        return manager.is_named_by(document) and bool(has_needs or not _plain_in(manager.manifest.parent))


def _plain_in(folder: Path, is_offline: bool = False) -> list[Manager]:
    """A folder's requirements file and its environment.yml, but only the latter if that includes the former."""
    kinds = ([folder / name for name in names if os.path.isfile(folder / name)] for names in (_FOR_PIP, _FOR_CONDA))
    paths = [found[0] for found in kinds if found]
    if len(paths) > 1 and re.search(rf"(?m)^[^#\n]*-(r|-requirement)\b.*{paths[0].name}", read_text(paths[1])):
        del paths[0]
    return list(filter(None, (_plain(path, folder, is_offline) for path in paths)))


def _plain(path: Path, folder: Path, is_offline: bool) -> Manager | None:
    """What keeps the bounds in a requirements file or an environment file. None for any other file."""
    if (suffix := path.suffix.lower()) in (".yml", ".yaml"):
        require_conda_extra()
        from abisolve.managers.plain.environment_yml import Conda  # PyYAML is in that extra

        return Conda(path, is_offline)
    is_for_pip = suffix in (".txt", ".in", ".pip") and format_of(path, read_text(path)).name == "requirements"
    return Pip(path, folder) if is_for_pip else None
