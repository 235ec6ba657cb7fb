"""The installed files that a new package would overwrite or hide, though they belong to another project or to none."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import filterfalse
from pathlib import Path

from abisolve.environment.distribution import InstalledPackage
from abisolve.environment.inventory import Inventory, top_module
from abisolve.environment.same_build import fingerprint
from abisolve.model.errors import disk_errors
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.files import PackageFile
from abisolve.model.installation import Collision
from abisolve.model.object_names import basename

# Metadata and bytecode, and what wheels put at the top of site-packages by mistake.
_STRAY = re.compile(
    r"^(?:tests?|docs?|examples?|benchmarks?|[^/]+-info)/|\.pyc$|^[A-Z][^/]*(?<!\.py)(?<!\.pth)(?<!\.so)(?<!\.pyd)$"
)
_PYTHON_SCRIPT = re.compile(rb"#![^\n]*python|#!/bin/sh\n'''exec")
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

    Files that no record lists, as `make install` leaves them, go by the name of their top-level module, or else
    by their own.
    """
    lost: dict[str, list[str]] = defaultdict(list)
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
        package = inventory.packages.get(owner)
        yield Collision(
            file, owner.removeprefix(CONDA_PREFIX), package.file if package else None, tuple(sorted(set(overwritten)))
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
    if top == "..":
        return [normal_name(basename(path).lstrip(".").partition(".")[0])]
    is_stray = any(inventory.packages[name].holds(top) for name in replaced)
    return [] if is_stray else [normal_name(top.partition(".")[0])]


def _is_no_loss(place: Path, is_recorded: bool) -> bool:
    """Whether a file is a script that some installer left behind, or the `__init__.py` of a namespace.

    Each distribution in a namespace ships that in its own words.
    """
    with disk_errors(f"cannot read {place}"), open(place, "rb") as stream:
        start = stream.read(_NAMESPACE_BYTES)
    if place.name == "__init__.py":
        return len(start) < _NAMESPACE_BYTES and _NAMESPACE_DECLARATION.search(start) is not None
    is_script = place.suffix == ".exe" or _PYTHON_SCRIPT.match(start) is not None
    return is_script and not is_recorded and place.parent.name in ("bin", "Scripts")
