"""A module that an extension cimports as it starts, and that no package has."""

from collections.abc import Iterator, Sequence

from abisolve.data.project_names import MODULE_PROJECTS
from abisolve.facts.extract.cython.cimports import cimports
from abisolve.facts.extract.cython.exports import CythonExports
from abisolve.facts.extract.main_import import MainImport
from abisolve.link.analysis.package_set import Environment
from abisolve.model.faults import Fault, fault_in
from abisolve.model.object_names import module_path
from abisolve.model.package import Package
from abisolve.model.remarks import Cause
from abisolve.model.requires import requirements_of


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """Faults of the extensions that the package always imports.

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
    paths = [stem + suffix for suffix in environment.context.host.runtime.extension_suffixes]
    for owner in owners:
        listing = owner.listing
        if listing.is_conda or stem in listing.directories or any(path in listing.objects for path in paths):
            return False
    return bool(owners) and all(owner.fact(CythonExports, stem).is_elsewhere for owner in owners)


def _has_unseen_packages(environment: Environment, package: Package) -> bool:
    """Whether the module could come from files that are not known: an sdist's, or those of a dependency left out."""
    packages = environment.tree.packages
    if not environment.requires.keys() <= packages.keys():
        return True
    for need in requirements_of(package.metadata, (), environment.context.markers):
        other = packages.get(need.name)
        # An editable install lists no code.
        if other is None or not (other.listing.has_python or other.listing.objects):
            return True
    return False


def _is_always_imported(environment: Environment, package: Package, path: str) -> bool:
    if not package.listing.has_python:
        return environment.roles(package).modules == [path]
    return module_path(path) in package.fact(MainImport).certain
