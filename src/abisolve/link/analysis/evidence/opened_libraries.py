"""System libraries that Python code opens by name as it is imported, as pyvips opens libvips."""

from collections.abc import Iterator, Sequence

import stdlibs

from abisolve.data.system_packages import formula_with, product_with
from abisolve.facts.extract.opened_libraries import OpenedLibraries, applies
from abisolve.link.analysis.package_set import Environment
from abisolve.model.faults import SystemRequirement
from abisolve.model.object_names import basename, stem
from abisolve.model.package import Package


def examine(environment: Environment, package: Package) -> Iterator[SystemRequirement]:
    """The libraries that are left to the system."""
    if not applies(package):
        return
    system = environment.context.host.runtime.system
    for names, unless in package.fact(OpenedLibraries).on(system):
        if any(module in _standard_modules(environment) or environment.may_have_module(module) for module in unless):
            continue
        if system != "linux" and not _is_installed_apart(environment, names):
            continue
        if requirement := environment.system_requirement(package, names):
            yield requirement


def _standard_modules(environment: Environment) -> frozenset[str]:
    """The standard library of the target's Python. One that is newer than the list has that of the newest in it."""
    version = environment.context.markers["python_version"]
    return stdlibs.stdlib_module_names(version if version in stdlibs.KNOWN_VERSIONS else stdlibs.KNOWN_VERSIONS[-1])


def _is_installed_apart(environment: Environment, names: Sequence[str]) -> bool:
    """Whether a library is known to be no part of macOS or Windows, and no package has one with a similar name.

    Nothing lists all that those systems have. Their wheels often bring the library, as `libzbar-64.dll` for `zbar`.
    """
    words = {stem(name).removeprefix("lib") for name in names}
    is_known = any(map(product_with, names)) or any(formula_with(f"lib{word}.dylib") for word in words)
    shipped = (basename(path).lower() for package in environment.native for path in package.listing.objects)
    return is_known and not any(word in name for name in shipped for word in words)
