"""What a package needs of the system, apart from its shared objects: for its executables, and through ctypes."""

from collections.abc import Iterator, Mapping, Sequence

import stdlibs

from abisolve.data.system_packages import formula_with, product_with
from abisolve.facts.extract import opened_libraries, programs
from abisolve.link.analysis.package_set import Environment
from abisolve.model.facts import MAX_WRAPPER_BYTES, SharedObject
from abisolve.model.faults import Fault, SystemRequirement
from abisolve.model.object_names import basename, stem
from abisolve.model.package import Package

_GLIBC = "libc.so.6"


def system_needs(environment: Environment, package: Package) -> Iterator[Fault | SystemRequirement]:
    """The faults and the system requirements of any package, pure or not."""
    if programs.applies(package):
        yield from _of_executables(environment, package)
    if opened_libraries.applies(package):
        yield from _of_python_code(environment, package)


def _of_executables(environment: Environment, package: Package) -> Iterator[Fault | SystemRequirement]:
    """What a package's executables lack. A wheel's tag is often wrong about the glibc that they need.

    That is a fault where the package only wraps them, and none would start. Otherwise it is a warning: the package may
    have a build of each for several systems, or work without them.
    """
    found, runtime = package.fact(programs.Programs), environment.host.runtime
    has_glibc = bool(runtime.version)
    executables = {
        path: needs
        for path, needs in found.needs.items()
        if runtime.system == "linux" and found.machines[path] == runtime.machine and (_GLIBC in needs) == has_glibc
    }
    lacking = {path: tuple(_lacking(environment, needs)) for path, needs in executables.items() if has_glibc}
    is_wrapper = not package.listing.objects and package.listing.python_bytes <= MAX_WRAPPER_BYTES
    for path, versions in lacking.items():
        if versions:
            is_warning = not (is_wrapper and all(lacking.values()))
            yield Fault(package.name, path, path, (package.name,), versions=versions, is_warning=is_warning)
    needed = [set(needs) for needs in executables.values()]
    needed += [set(names) for *built_for, names in found.others if built_for == [runtime.format, runtime.machine]]
    if is_wrapper and needed:
        for soname in sorted(set.intersection(*needed)):
            yield from _requirement(environment, package, [soname])


def _lacking(environment: Environment, needs: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str]]:
    """Each version node that the host's libraries do not define, with its library."""
    for soname, versions in needs.items():
        place = None if environment.tree.like_named(soname) else environment.host.find(soname)
        facts = environment.host.at(place) if place else None
        if isinstance(facts, SharedObject) and facts.version_definitions:
            yield from ((version, soname) for version in versions if version not in facts.version_definitions)


def _of_python_code(environment: Environment, package: Package) -> Iterator[SystemRequirement]:
    """The libraries that Python code opens by name as it is imported, as pyvips opens libvips."""
    system, python = environment.host.runtime.system, environment.markers["python_version"]
    if python not in stdlibs.KNOWN_VERSIONS:
        python = stdlibs.KNOWN_VERSIONS[-1]
    for names, unless in package.fact(opened_libraries.OpenedLibraries).on(system):
        if any(name in stdlibs.stdlib_module_names(python) or environment.may_have_module(name) for name in unless):
            continue
        if system == "linux" or _is_installed_apart(environment, names):
            yield from _requirement(environment, package, names)


def _requirement(environment: Environment, package: Package, names: Sequence[str]) -> list[SystemRequirement]:
    """A package's need of one of these libraries. It has none if some package ships one, or every system has it.

    A name with no version stands for any version.
    """
    host, runtime = environment.host, environment.host.runtime
    sonames = [*names, *(soname for name in names if name.endswith(".so") for soname in host.versions_of(name))]
    rules = filter(None, map(environment.rules.library, sonames))
    if any(map(environment.tree.like_named, names)) or any(rule.everywhere for rule in rules):
        return []
    for soname in sonames:
        if host.find(soname) or any(host.at(f"{folder}/{soname}") for folder in runtime.library_path):
            return [SystemRequirement(soname, package.name, present=True)]
    assumed = runtime.assumed_libraries.intersection(names)
    return [SystemRequirement(max(assumed or names), package.name, present=bool(assumed))]


def _is_installed_apart(environment: Environment, names: Sequence[str]) -> bool:
    """Whether a library is known to be no part of macOS or Windows, and no package has one with a similar name.

    Nothing lists all that those systems have. Their wheels often bring the library, as `libzbar-64.dll` for `zbar`.
    """
    words = {stem(name).removeprefix("lib") for name in names}
    is_known = any(map(product_with, names)) or any(formula_with(f"lib{word}.dylib") for word in words)
    shipped = (basename(path).lower() for package in environment.native for path in package.listing.objects)
    return is_known and not any(word in name for name in shipped for word in words)
