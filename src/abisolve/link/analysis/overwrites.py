"""Wheels that install different native files on one path. judge.py also tries each order of installation."""

from collections.abc import Iterator, Sequence

from abisolve.link.analysis.package_set import Environment
from abisolve.model.faults import Fault, fault_against
from abisolve.model.object_names import basename, stem, unhashed
from abisolve.model.package import Package, name_and_version, needed_by
from abisolve.model.remarks import Cause
from abisolve.util.grouping import grouped


def overwrites(environment: Environment) -> Iterator[Fault]:
    """For each two packages that overwrite each other, the faults of the mixture or else a warning.

    Toolkit wheels, such as cuDNN's for CUDA 12 and 13, always make a fault: both link, and one has the wrong file.
    """
    pairs = environment.tree.overwritten
    shared = grouped(((old.package, new.package), old.path) for old, new in pairs if old.package is not new.package)
    for (one, other), paths in shared.items():
        fault = fault_against(one, paths[0], other, Cause.OVERWRITTEN(by=name_and_version(other)))
        if environment.rules.toolkit_projects.issuperset(fault.involved):
            yield fault
        elif not (one.listing.is_conda and other.listing.is_conda):
            mixed = [*_mixed_builds(environment, one, other, paths), *_mixed_builds(environment, other, one, paths)]
            yield from mixed or [fault._replace(is_warning=True)]


def _mixed_builds(environment: Environment, package: Package, other: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """A fault if the other package replaces some, but not all, of the modules that use one of a package's libraries.

    The replaced ones use the other's renamed copy of it, so the modules no longer share the library's state.
    """
    modules = environment.roles(package).modules
    replaced = [path for path in modules if path in paths and path in other.listing.objects]
    # A name with auditwheel's hash is that of a third party's library, such as libgfortran.
    libraries = {name for name in map(basename, package.listing.objects) if unhashed(name) == name}
    split = {
        name
        for path in replaced
        for name in libraries.intersection(needed_by(package, path))
        if any(theirs != name and stem(unhashed(theirs)) == stem(name) for theirs in needed_by(other, path))
    }
    for path in (path for path in modules if split and path not in other.listing.objects):
        if library := min(split.intersection(needed_by(package, path)), default=None):
            cause = Cause.MIXED_BUILDS(library=library, by=name_and_version(other))
            yield fault_against(package, path, other, cause)._replace(basis="evidence")
