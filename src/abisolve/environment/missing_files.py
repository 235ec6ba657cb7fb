"""Files that an installed distribution's record lists, and that are gone."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import TYPE_CHECKING

from abisolve.model.facts import is_object_name, is_python_source
from abisolve.model.faults import Fault, LinkReport, is_allowed
from abisolve.model.filenames import normal_name
from abisolve.model.installation import Installed
from abisolve.model.object_names import basename

if TYPE_CHECKING:  # it imports every extractor, which the check of a lock may not need
    from abisolve.environment.distribution import InstalledPackage

# People delete these to make an image smaller: tests, documents, metadata, and what only a compiler or an editor reads.
_NOT_USED_AT_RUN_TIME = re.compile(
    r"(?:^|/)(?:tests?|docs?|examples?|benchmarks?|__pycache__|[^/]+\.(?:dist|egg)-info)/"
    r"|(?:^|/)(?:test_\w+\.py|\w+_test\.py|conftest\.py|__pycache__|py\.typed|(?:README|LICEN[CS]E|COPYING|NOTICE|AUTHORS)[^/]*)$"
    r"|\.(?:py[cix]|pxd|pxi|[ch](?:pp|xx|c|h)?|cuh?|f90|f|a|lib|cmake|md|rst|map|debug|pdb)$"
)

# An import at the start of a line, so under no guard.
_IMPORT = re.compile(r"(?m)^(?:from +(\.*)([\w.]*) +import +(\([^)]*|.*)|import +([\w.]+))")


def missing_file_faults(
    packages: Iterable[InstalledPackage], report: LinkReport, allow_unlinked: Sequence[tuple[str, str]]
) -> list[Fault]:
    """A fault for each package that has lost files which it may need. `report` is on their links."""
    faults, wanted = [], {name for entry in report.objects if not entry.optional for name in entry.missing_libraries}
    for package in packages:
        each = (_fault(package, path) for path in _missing(package, wanted))
        if missing := [fault.failing_object for fault in each if not is_allowed(fault, allow_unlinked)]:
            cause = Installed.MISSING_FILES(more=len(missing) - 1)
            libraries = tuple(basename(path) for path in missing if is_object_name(path))
            faults.append(_fault(package, missing[0])._replace(cause=cause, libraries=libraries))
    return faults


def with_missing_files(report: LinkReport, faults: Sequence[Fault]) -> LinkReport:
    """A report with these faults. A library that a package has lost is not the system's to supply."""
    lost = {name for fault in faults for name in fault.libraries}
    system = tuple(need for need in report.system if need.present or need.soname not in lost)
    return report._replace(faults=(*faults, *report.faults), system=system)


def _missing(package: InstalledPackage, wanted: Collection[str]) -> list[str]:
    """The missing files that matter, shared objects first. `wanted` are the libraries that the loader cannot find."""
    # A Linux distribution moves and drops files after their RECORD is written.
    if str(package.site).startswith(("/usr/lib/", "/usr/lib64/")):
        return []
    gone = [path for path in package.paths if _is_gone(package, path, wanted)]
    paths = [path for path in gone if _is_needed(package, path)]
    paths += _imported(package, [path for path in gone if _NOT_USED_AT_RUN_TIME.search(path)])
    return sorted(paths, key=lambda path: (not is_object_name(path), not is_python_source(path), path))


def _is_gone(package: InstalledPackage, path: str, wanted: Collection[str]) -> bool:
    if package.is_conda and path.startswith("../"):  # conda installs many libraries that nothing loads
        return basename(path) in wanted and not os.path.exists(package.place(path))
    # Some images keep only the bytecode.
    return not os.path.lexists(package.place(path)) and not os.path.exists(f"{package.place(path)}c")


def _imported(package: InstalledPackage, spare: Sequence[str]) -> list[str]:
    """The files among `spare` that the remaining code loads after all, such as botocore's `docs` and lazy stubs."""
    found = [path for path in spare if path.endswith("__init__.pyi") and b"attach_stub" in _code(package, path[:-1])]
    modules = {path.removesuffix(".py").removesuffix("/__init__"): path for path in spare if is_python_source(path)}
    sources = (path for path in package.paths if modules and is_python_source(path))
    for source in filterfalse(_NOT_USED_AT_RUN_TIME.search, sources):
        for match in _IMPORT.finditer(_code(package, source).decode(errors="replace")):
            dots, name, members = match[1] or "", match[2] or match[4] or "", re.findall(r"\w+", match[3] or "")
            parts = [*source.split("/")[: -len(dots) if dots else 0], *filter(None, name.split("."))]
            found += filter(None, (modules.get("/".join([*parts, *member.split()])) for member in ["", *members]))
    return list(dict.fromkeys(found))


def _code(package: InstalledPackage, path: str) -> bytes:
    with suppress(OSError):
        return package.place(path).read_bytes()
    return b""


def _is_needed(package: InstalledPackage, path: str) -> bool:
    if _NOT_USED_AT_RUN_TIME.search(path):
        return False
    top, _, rest = path.partition("/")
    if rest == "__init__.py" and top != "..":
        # That of a namespace, as `backports` is to backports-tarfile, is not needed.
        members = {other.split("/")[1].partition(".")[0] for other in package.paths if other.startswith(f"{top}/")}
        return not any(package.name.startswith(normal_name(f"{top}-{name}")) for name in members)
    if is_python_source(path):
        return True
    # An image often gets site-packages without the scripts and data beside it. Conda lists far more than Python uses.
    is_package_data = top.endswith(".pth") or (top.isidentifier() and top not in ("bin", "Scripts"))
    return is_object_name(path) or (is_package_data and not package.is_conda)


def _fault(package: InstalledPackage, path: str) -> Fault:
    return Fault(package.name, "", path, (package.name,), basis="loader" if is_object_name(path) else "evidence")
