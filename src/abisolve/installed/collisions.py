"""The installed files that a new package would overwrite, though they belong to another project or to none."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from abisolve.installed.inventory import Inventory
from abisolve.installed.missing_files import is_used_at_run_time
from abisolve.installed.package import InstalledPackage
from abisolve.installed.same_build import fingerprint
from abisolve.model.errors import disk_errors
from abisolve.model.facts import is_object_name
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.files import PackageFile
from abisolve.model.installation import Collision

_NAMESPACE_BYTES = 2048
_NAMESPACE_DECLARATION = re.compile(rb"extend_path|declare_namespace|\A(?:\s|#.*+)*+\Z")


def collisions(
    file: PackageFile,
    paths: Iterable[str],
    fingerprint_of: Callable[[str], str],
    inventory: Inventory,
    replaced: Collection[str],
) -> Iterator[Collision]:
    """A collision for each owner of installed files that differ from a new package's files at the same paths.

    Files that no record lists, as `make install` leaves them, go by the name of their top-level module.
    """
    lost: dict[str, list[str]] = defaultdict(list)
    for path in filter(is_used_at_run_time, paths):
        places = (Path(site, path) for site in inventory.python.sites)
        place = next(filter(os.path.isfile, places), None)
        owners = _owners(path, inventory, replaced) if place else []
        if place and owners and fingerprint(place) != fingerprint_of(path) and not _declares_namespace(place):
            for owner in owners:
                lost[owner].append(path)
    for owner, overwritten in sorted(lost.items()):
        package = inventory.packages.get(owner)
        yield Collision(
            file, owner.removeprefix(CONDA_PREFIX), package.file if package else None, tuple(sorted(overwritten))
        )


def unpacked_collisions(
    file: PackageFile, package: InstalledPackage, inventory: Inventory, replaced: Collection[str]
) -> Iterator[Collision]:
    """The collisions of a file that has been unpacked, so that its scripts and what it has built are known too."""
    return collisions(file, package.paths, lambda path: fingerprint(package.place(path)), inventory, replaced)


def _owners(path: str, inventory: Inventory, replaced: Collection[str]) -> list[str]:
    """The names under which an installed file is known, less those of the projects that are replaced anyway."""
    if claims := inventory.claims.get(path):
        return [name for name in claims if name not in replaced]
    top = path.partition("/")[0]
    if top == "..":  # an old script is no loss
        return [normal_name(path.rpartition("/")[2].partition(".")[0])] if is_object_name(path) else []
    is_stray = any(inventory.packages[name].holds(top) for name in replaced)
    return [] if is_stray else [normal_name(top.partition(".")[0])]


def _declares_namespace(place: Path) -> bool:
    """Whether a file is the `__init__.py` of a namespace, which each of its distributions ships in its own words."""
    with disk_errors(f"cannot read {place}"):
        is_small = place.name == "__init__.py" and place.stat().st_size <= _NAMESPACE_BYTES
        return is_small and _NAMESPACE_DECLARATION.search(place.read_bytes()) is not None
