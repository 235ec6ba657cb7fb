"""Warnings for objects that were built for a later macOS than the target's, or that a later one would refuse."""

from collections.abc import Iterator, Sequence

from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.dyld import FIRST_TO_REFUSE_DUPLICATES, refused_duplicate
from abisolve.link.loader.tree import PackageObject
from abisolve.model.facts import SharedObject
from abisolve.model.faults import Fault, fault_in
from abisolve.model.package import Package
from abisolve.model.remarks import Cause


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """A warning for the first object of each kind."""
    runtime = environment.host.runtime
    if runtime.system != "macos" or not runtime.version:
        return
    parts = 2 if runtime.version[0] == 10 else 1  # from macOS 11 on, a platform tag gives only the major version
    target = runtime.version[:parts]
    # dyld loads an object for a later macOS, unless it needs a symbol that the system lacks.
    for path in paths:
        facts = package.object(path)
        built_for = facts.minimum_os if isinstance(facts, SharedObject) else ""
        if built_for and tuple(map(int, built_for.split(".")[:parts])) > target:
            newer = Cause.NEWER_MACOS(built_for=built_for, target=".".join(map(str, target)))
            yield fault_in(package, path, newer, is_warning=True)
            break
    for path in paths if runtime.version[0] < FIRST_TO_REFUSE_DUPLICATES else ():
        if cause := refused_duplicate(PackageObject(package, path), FIRST_TO_REFUSE_DUPLICATES):
            yield fault_in(package, path, cause, is_warning=True)
            break
