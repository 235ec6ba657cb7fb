"""The installed files that a new package would overwrite or hide, though they belong to another project or to none."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import filterfalse
from pathlib import Path

from abisolve.environment.distribution import InstalledPackage, fingerprint
from abisolve.environment.inventory import Inventory, top_module
from abisolve.environment.same_build import fingerprints
from abisolve.model.errors import disk_errors
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.installation import Collision, InstallPlan, Provenance
from abisolve.model.object_names import basename
from abisolve.model.package_file import PackageFile
from abisolve.packages.repository import Repository

# Metadata and bytecode, and what wheels put at the top of site-packages by mistake.
_STRAY = re.compile(
    r"^(?:tests?|docs?|examples?|benchmarks?|[^/]+-info)/|\.pyc$|^[A-Z][^/]*(?<!\.py)(?<!\.pth)(?<!\.so)(?<!\.pyd)$"
)
_PYTHON_SCRIPT = re.compile(rb"#![^\n]*python|#!/bin/sh\n'''exec")
_NAMESPACE_BYTES = 2048
_NAMESPACE_DECLARATION = re.compile(rb"extend_path|declare_namespace|\A(?:\s|#.*+)*+\Z")


def wheel_collisions(plan: InstallPlan, inventory: Inventory, repository: Repository) -> list[Collision]:
    """What the wheels of a plan would overwrite, by their lists of files. Nothing is downloaded whole."""
    session, wheels = repository.session, [file for file in plan.files.values() if file.is_wheel]
    found: list[Collision] = []
    for file, members in zip(wheels, session.lookups.map(partial(fingerprints, session), wheels), strict=True):
        found += _collisions(file, members, members.__getitem__, plan, inventory, repository)
    return found


def unpacked_collisions(
    unpacked: Mapping[str, InstalledPackage], plan: InstallPlan, inventory: Inventory, repository: Repository
) -> list[Collision]:
    """What the files of a plan would overwrite, now that their scripts and what sdists have built are known too."""
    found: list[Collision] = []
    for name in sorted(unpacked.keys() & plan.files.keys()):
        package = unpacked[name]
        found += _collisions(plan.files[name], package.paths, package.fingerprint, plan, inventory, repository)
    return found


def _collisions(
    file: PackageFile,
    paths: Iterable[str],
    fingerprint_of: Callable[[str], str],
    plan: InstallPlan,
    inventory: Inventory,
    repository: Repository,
) -> Iterator[Collision]:
    """A collision for each owner of installed files that differ from a new package's files at the same paths.

    Files that no record lists, as `make install` leaves them, go by the name of their top-level module or file.
    """
    lost: dict[str, list[str]] = defaultdict(list)
    replaced = plan.projects_leaving
    for path in filterfalse(_STRAY.search, paths):
        # Of two modules of one name, such as `cv2.so` and `cv2/`, Python imports only one.
        for rival in {path, *inventory.top_modules.get(top_module(path) or "", ())}:
            place = inventory.place(rival)
            owners = _owners(rival, inventory, replaced) if place else []
            if not (place and owners) or _is_no_loss(place, is_recorded=rival in inventory.claims):
                continue
            if rival != path or fingerprint(place) != fingerprint_of(path):
                for owner in owners:
                    lost[owner].append(rival)
    for owner, overwritten in sorted(lost.items()):
        collision = Collision(file, owner.removeprefix(CONDA_PREFIX), None, tuple(sorted(set(overwritten))))
        if package := inventory.packages.get(owner):
            lost_build = None if inventory.index_file(owner, repository) else package.provenance
            yield collision._replace(before=package.file, lost_build=lost_build)
        else:
            yield collision._replace(lost_build=Provenance.UNRECORDED)


def _owners(path: str, inventory: Inventory, replaced: Collection[str]) -> list[str]:
    """The names under which an installed file is known, less those of the projects that are replaced anyway."""
    if claims := inventory.claims.get(path):
        return [name for name in claims if name not in replaced]
    top = path.partition("/")[0]
    if top == "..":
        return [normal_name(basename(path).lstrip(".").partition(".")[0])]
    is_stray = any(inventory.packages[name].holds(top) for name in replaced)
    return [] if is_stray else [normal_name(top.partition(".")[0])]


def _is_no_loss(place: Path, is_recorded: bool) -> bool:
    """Whether a file is a script that some installer left behind, or the `__init__.py` of a namespace.

    Each distribution in a namespace ships that with different contents.
    """
    with disk_errors(f"cannot read {place}"), open(place, "rb") as stream:
        start = stream.read(_NAMESPACE_BYTES)
    if place.name == "__init__.py":
        return len(start) < _NAMESPACE_BYTES and _NAMESPACE_DECLARATION.search(start) is not None
    is_script = place.suffix == ".exe" or _PYTHON_SCRIPT.match(start) is not None
    return is_script and not is_recorded and place.parent.name in ("bin", "Scripts")
