"""Executables that the target's loader would refuse. A wheel's tag is often wrong about the glibc that they need."""

from collections.abc import Iterator, Mapping, Sequence

from abisolve.facts.extract.programs import Programs, applies
from abisolve.link.analysis.package_set import Environment
from abisolve.model.facts import MAX_WRAPPER_BYTES, SharedObject
from abisolve.model.faults import Fault, SystemRequirement
from abisolve.model.package import Package, Runtime

_GLIBC = "libc.so.6"


def examine(environment: Environment, package: Package) -> Iterator[Fault | SystemRequirement]:
    """What a package's executables lack.

    That is a fault where the package only wraps them, and none would start. Otherwise it is a warning: the package may
    have a build of each for several systems, or work without them.
    """
    if not applies(package):
        return
    programs, runtime = package.fact(Programs), environment.context.host.runtime
    executables = _for_linux(programs, runtime)
    lacking = {path: tuple(_lacking(environment, needs)) for path, needs in executables.items() if _GLIBC in needs}
    is_wrapper = not package.listing.objects and package.listing.python_bytes <= MAX_WRAPPER_BYTES
    for path, versions in lacking.items():
        if versions:
            is_warning = not (is_wrapper and all(lacking.values()))
            yield Fault(package.name, path, path, (package.name,), versions=versions, is_warning=is_warning)
    needed = [set(needs) for needs in executables.values()]
    needed += [set(names) for *built_for, names in programs.others if built_for == [runtime.format, runtime.machine]]
    if is_wrapper and needed:
        for soname in sorted(set.intersection(*needed)):
            if requirement := environment.system_requirement(package, [soname]):
                yield requirement


def _for_linux(programs: Programs, runtime: Runtime) -> dict[str, Mapping[str, Sequence[str]]]:
    """The needs of the ELF executables that are for the target's machine and its C library, glibc or musl."""
    has_glibc = bool(runtime.version)
    return {
        path: needs
        for path, needs in programs.needs.items()
        if runtime.system == "linux" and programs.machines[path] == runtime.machine and (_GLIBC in needs) == has_glibc
    }


def _lacking(environment: Environment, needs: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str]]:
    """Each version node that the host's libraries do not define, with its library."""
    host = environment.context.host
    for soname, versions in needs.items():
        place = None if environment.tree.like_named(soname) else host.find(soname)
        facts = host.at(place) if place else None
        if isinstance(facts, SharedObject) and facts.version_definitions:
            yield from ((version, soname) for version in versions if version not in facts.version_definitions)
