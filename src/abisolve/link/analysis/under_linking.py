"""Symbols that an object finds only because something else happens to have loaded them globally."""

from collections.abc import Iterator

from abisolve.link.analysis.import_plans import Planner
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.tree import PackageObject
from abisolve.model.facts import SharedObject
from abisolve.model.faults import Fault, fault_in
from abisolve.model.package import Package
from abisolve.model.remarks import Cause


def under_linked(environment: Environment, package: Package) -> Iterator[Fault]:
    """A warning for each object of a package that has such symbols."""
    loader, simulator = environment.context.loader, Planner(environment).simulator
    for path in environment.roles(package).candidates:
        root = simulator.open(simulator.before_loading(package), PackageObject(package, path))
        if not isinstance(root.facts, SharedObject) or root.missing:
            continue
        expected = (node for node in root.global_scope if node.is_interpreter or node.owner == package.name)
        undefined = loader.unplaced_symbols(root.facts, [*root.closure(), *expected])
        if borrowed := tuple(sorted(undefined - loader.unplaced_symbols(root.facts, root.global_scope))):
            cause = Cause.UNDER_LINKED(count=len(borrowed))
            yield fault_in(package, path, cause, is_warning=True)._replace(symbols=borrowed)
