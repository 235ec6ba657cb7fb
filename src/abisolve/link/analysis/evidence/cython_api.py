"""What a Cython module cimports from another package must be there: the module, its C functions and its types."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from abisolve.data.project_names import MODULE_PROJECTS
from abisolve.facts.extract.cython.cimports import Cimport, cimports
from abisolve.facts.extract.cython.detection import cython_modules
from abisolve.facts.extract.cython.exports import CythonExports
from abisolve.facts.extract.main_import import MainImport
from abisolve.link.analysis.package_set import Environment
from abisolve.model.faults import Fault, fault_against, fault_in
from abisolve.model.object_names import module_path
from abisolve.model.package import Package, name_and_version
from abisolve.model.remarks import Cause, Remark
from abisolve.model.requires_dist import requirements_of
from abisolve.util.grouping import grouped

_NUMBERED_FOLDER = re.compile(r"[^/]+/\D*\d[^/]*/")  # below the top-level one


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """Faults of the modules that would not find what they were compiled against.

    A package may hold one build for each major version of a provider, in folders that differ by a number, and import
    the one that fits. Then only the build with the fewest faults counts.
    """
    builds = _builds(package, environment.roles(package).candidates) if cimports(package, paths) else []
    in_builds = {path for folders in builds for modules in folders for path in modules}
    yield from _faults(environment, package, [path for path in paths if path not in in_builds])
    for folders in builds:
        best = min((list(_faults(environment, package, modules)) for modules in folders), key=len)
        yield from (fault for fault in best if fault.root in paths)


def _builds(package: Package, paths: Sequence[str]) -> list[list[list[str]]]:
    """For each set of folders that differ only by a number, the Cython modules in each, the highest number first."""
    shapes: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted(cython_modules(package, paths), reverse=True):
        if match := _NUMBERED_FOLDER.match(path):
            shapes[re.sub(r"\d+", "0", match[0])][match[0]].append(path)
    return [list(folders.values()) for folders in shapes.values() if len(folders) > 1]


def _faults(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    for module, wanted in grouped((item.module, item) for item in cimports(package, paths)).items():
        if found := _source(environment, package, module):
            provider, exports = found
            for path, items in grouped((item.path, item) for item in wanted).items():
                if cause := _mismatch(module, items, exports, name_and_version(provider)):
                    yield fault_against(package, path, provider, cause)


def _source(environment: Environment, user: Package, module: str) -> tuple[Package, CythonExports] | None:
    """The one other package that has a module or should have it, and what the module offers there."""
    stem, packages = module.replace(".", "/"), environment.tree.packages.values()
    for suffix in environment.host.runtime.extension_suffixes:
        if owners := [package for package in packages if stem + suffix in package.listing.objects]:
            if len(owners) > 1 or owners[0].listing.is_conda or not cython_modules(owners[0], [stem + suffix]):
                return None
            return owners[0], owners[0].fact(CythonExports, stem + suffix)
    if any(stem in package.listing.directories for package in packages):
        return None
    folder = stem
    while folder := folder.rpartition("/")[0]:
        if owners := [package for package in packages if folder in package.listing.directories]:
            is_clear = len(owners) == 1 and owners[0] is not user and not owners[0].listing.is_conda
            return (owners[0], owners[0].fact(CythonExports, stem)) if is_clear else None
    return None


def _mismatch(module: str, wanted: Sequence[Cimport], exports: CythonExports, provider: str) -> Remark | None:
    """Why a module does not have what is wanted of it, if that is certain."""
    if exports.is_absent:
        return Cause.NO_SUCH_MODULE(module=module, provider=provider)
    for item in wanted:
        size = exports.sizes.get(item.name)
        if size is not None and size < item.size:
            return Cause.TYPE_SHRANK(type=f"{module}.{item.name}", expected=item.size, size=size, provider=provider)
        if item.kind == "type" and size is None and exports.has_all_types and not exports.may_name(item.name):
            return Cause.NO_SUCH_TYPE(type=f"{module}.{item.name}", provider=provider)
    if not exports.has_all_functions:
        return None
    if lacking := tuple(item.name for item in wanted if item.kind == "variable" and not exports.may_name(item.name)):
        return Cause.NOT_EXPORTED(names=lacking, module=module, provider=provider)
    readings = grouped((item.reading, item) for item in wanted if item.kind == "function")
    # A module's strings can be read in several ways, and one of them is right. So each must fail. The closest is shown.
    failures = []
    for items in readings.values():
        absent = [item for item in items if item.name.isascii() and not exports.may_export(item.name)]
        failures.append((absent, [item for item in items if not exports.may_declare(item.signature)], len(items)))
    if not failures or not all(absent or changed for absent, changed, _ in failures):
        return None
    absent, changed, _ = min(failures, key=lambda failure: len({*failure[0], *failure[1]}) / failure[2])
    if absent:
        return Cause.NOT_EXPORTED(names=tuple(item.name for item in absent), module=module, provider=provider)
    names = tuple(item.name for item in changed)
    return Cause.OTHER_SIGNATURE(names=names, module=module, signature=changed[0].signature, provider=provider)


def absent_modules(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """Faults of the extensions that cimport a module which no package has, if the package always imports them.

    Any other extension may be there for those who install an optional dependency.
    """
    pairs = dict.fromkeys((cimport.path, cimport.module) for cimport in cimports(package, paths))
    absent = {module for module in {module for _, module in pairs} if _is_nowhere(environment, module)}
    if not absent or _has_unseen_packages(environment, package):
        return
    for path, module in pairs:
        if module in absent and _is_always_imported(environment, package, path):
            project = MODULE_PROJECTS.get(module.partition(".")[0])
            fault = fault_in(package, path, Cause.ABSENT_MODULE(module=module, project=project))
            yield fault._replace(add=project, libraries=(module,) if project else ())


def _is_nowhere(environment: Environment, module: str) -> bool:
    """Whether no package has a module's top-level one or, in a namespace package, the module itself."""
    top, stem = module.partition(".")[0], module.replace(".", "/")
    if not environment.may_have_module(top):
        return True
    owners = [owner for owner in environment.tree.packages.values() if top in owner.listing.directories]
    paths = [stem + suffix for suffix in environment.host.runtime.extension_suffixes]
    for listing in (owner.listing for owner in owners):
        if listing.is_conda or stem in listing.directories or any(path in listing.objects for path in paths):
            return False
    return bool(owners) and all(owner.fact(CythonExports, stem).is_elsewhere for owner in owners)


def _has_unseen_packages(environment: Environment, package: Package) -> bool:
    """Whether the module could come from files that are not known: an sdist's, or those of a dependency left out."""
    packages = environment.tree.packages
    if not environment.requires.keys() <= packages.keys():
        return True
    for need in requirements_of(package.metadata, (), environment.markers):
        other = packages.get(need.name)
        # An editable install lists no code.
        if other is None or not (other.listing.has_python or other.listing.objects):
            return True
    return False


def _is_always_imported(environment: Environment, package: Package, path: str) -> bool:
    if not package.listing.has_python:
        return environment.roles(package).modules == [path]
    return module_path(path) in package.fact(MainImport).certain
