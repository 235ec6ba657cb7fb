"""Open one root object on the loader model, under each order of imports that could change the outcome."""

from collections.abc import Iterable
from dataclasses import dataclass

from abisolve.link.analysis.import_plans import Planner
from abisolve.link.analysis.import_simulation import PackageImport
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.loaded_object import LoadedObject, Unresolved
from abisolve.link.loader.process import Process
from abisolve.link.loader.tree import PackageObject
from abisolve.model.facts import Unreadable
from abisolve.model.package import Package


@dataclass
class Load:
    """One `dlopen` of a root, in a process of its own."""

    root: PackageObject
    nodes: list[LoadedObject]  # the root and all that it needs
    failures: list[tuple[LoadedObject, Unresolved]]
    after: PackageImport | None = None  # a package that was imported first, and whose library took a soname


class RootOpener:
    """Opens the roots of one environment. With `only`, no other package's objects are bound."""

    def __init__(self, environment: Environment, planner: Planner, only: str | None) -> None:
        self._environment = environment
        self._planner = planner
        self._only = only
        self._processes: dict[tuple[str, tuple[PackageImport, ...], bool], Process] = {}

    def loads(self, root: PackageObject) -> list[Load]:
        """A root's load when it is imported first, and one after each import that would take a soname it needs."""
        plain = self.load(root)
        nodes = dict.fromkeys(plain.nodes)
        for node in plain.nodes:  # add the objects of earlier imports that brought these in
            while (node := node.loader or node) not in nodes:
                nodes[node] = None
        clashing_imports: dict[PackageImport, None] = {}
        host_users: dict[Package, None] = {}
        for node in nodes:
            if node.member is None:
                continue
            for name, found in node.dependencies.items():
                if found.is_interpreter or found not in nodes:
                    continue
                for step, library in self._planner.suppliers(name):
                    if step.name != root.package.name and not _same_file(found, library):
                        clashing_imports[step] = None
                if found.member:
                    host_users.update(dict.fromkeys(self._planner.host_suppliers(name)))
        host_users.pop(root.package, None)
        after_clashes = [self.load(root, step) for step in clashing_imports]
        return [plain, *after_clashes, *(self._after_host_user(root, package) for package in host_users)]

    def _after_host_user(self, root: PackageObject, package: Package) -> Load:
        """Open a root after a package that loads the host's copy of one of its libraries.

        That package's code is read only if the host's copy does harm: it may first import something that loads another.
        """
        alone = PackageImport(package.name, order="alone")
        load = self._open(root, (alone,), alone)
        if not load.failures:
            return load
        if self._environment.needs_source_scan(package):
            return self.load(root, PackageImport(package.name, by_hints=True, order="written"))
        return self.load(root, PackageImport(package.name))

    def load(self, root: PackageObject, after: PackageImport | None = None) -> Load:
        """Open a root, after the import of another package if one is given.

        The fewest imports that could serve are tried first, because knowing more costs a read of the code.
        """
        environment, package = self._environment, root.package
        load = self._open(root, (after,) if after else (), after)
        is_worth_a_scan = self._imports_might_help(load) and environment.needs_source_scan(package)
        if not (is_worth_a_scan and self._has_soname_clash(load)):
            return load
        steps = [*self._planner.unconditional_imports(environment.tree.packages[after.name]), after] if after else []
        if after and after.order == "written":
            steps = [after]
        # If the other package imports this one first, the main modules are loaded by then. Only the others come after.
        others = [step for step in steps if step.name != package.name]
        if others != steps and environment.roles(package).import_role(root.path) != "main":
            steps = others
        fuller = self._open(root, (*steps, *self._planner.unconditional_imports(package)), after, by_hints=True)
        return load if fuller.failures else fuller

    def load_after_global(self, root: PackageObject, libraries: Iterable[PackageObject]) -> Load:
        """Open a root once some libraries have been opened with RTLD_GLOBAL."""
        simulator = self._planner.simulator
        process = simulator.before_loading(root.package)
        for library in libraries:
            simulator.open(process, library, globally=True)
        return self._bound(root, simulator.open(process, root).closure(), None)

    def _open(
        self,
        root: PackageObject,
        before: tuple[PackageImport, ...],
        after: PackageImport | None,
        by_hints: bool = False,
    ) -> Load:
        key = root.package.name, before, by_hints
        if key not in self._processes:
            self._processes[key] = self._planner.simulator.before_loading(root.package, before, by_hints=by_hints)
        return self._bound(root, self._planner.simulator.open(self._processes[key].fork(), root).closure(), after)

    def _bound(self, root: PackageObject, nodes: list[LoadedObject], after: PackageImport | None) -> Load:
        facts = nodes[0].facts
        if isinstance(facts, Unreadable) and self._environment.roles(root.package).is_placeholder(root.path):
            nodes[0].unresolved = Unresolved(unreadable=facts.reason)
        loader = self._environment.context.loader
        bound = ((node, loader.unresolved(node)) for node in nodes if self._only in (None, node.owner))
        return Load(root, nodes, [(node, unresolved) for node, unresolved in bound if unresolved], after)

    def _imports_might_help(self, load: Load) -> bool:
        """Whether further imports could supply something that a load lacks.

        No order of imports supplies a library that a rule assigns to the system or to a toolkit. But another package's
        library may take the place of the one that needs it.
        """
        rule_for = self._environment.rules.library
        clashing = (found for node in load.nodes for name, found in node.dependencies.items() if self._clashes(name))
        replaceable = {below for found in clashing for below in found.closure()} if load.failures else set()
        return any(
            lacks.symbols or lacks.versions or not all(map(rule_for, lacks.libraries)) or node in replaceable
            for node, lacks in load.failures
        )

    def _clashes(self, name: str) -> bool:
        """Whether two packages have a library of this name."""
        return len({member.package for member in self._environment.tree.named(name)}) > 1

    def _has_soname_clash(self, load: Load) -> bool:
        """Whether two packages have a library under one of the names that a load uses."""
        names = {name for node in load.nodes if node.member for name in node.dependencies}
        return bool(load.after) or any(map(self._clashes, names))


def _same_file(one: LoadedObject, other: LoadedObject) -> bool:
    return bool(one.member and other.member and one.member.identity[1] == other.member.identity[1])
