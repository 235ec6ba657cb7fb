"""Open a root object on the loader model, in each way that could change the outcome.

An object that links in no environment is more often a flaw in the model than its publisher's mistake. So where the
files suggest another way in which it is loaded, or that it never is, its failure is only a warning.
"""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from abisolve.facts.extract.code_hints import CodeHints
from abisolve.facts.extract.main_import import MainImport
from abisolve.link.analysis.import_plans import Planner
from abisolve.link.analysis.import_simulation import PackageImport
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.process import LoadedObject, Process, Unresolved
from abisolve.link.loader.tree import PackageObject
from abisolve.model.facts import SharedObject, Unreadable
from abisolve.model.faults import Fault, fault_in
from abisolve.model.filenames import normal_name
from abisolve.model.object_names import STANDARD_CXX_LIBRARY, basename, stem
from abisolve.model.package import Package
from abisolve.model.remarks import Cause
from abisolve.util.caching import cached_method
from abisolve.util.grouping import unique
from abisolve.util.words import listed

_Imports = tuple[PackageImport, ...]


class Load(NamedTuple):
    """One `dlopen` of a root, in a process of its own."""

    root: PackageObject
    nodes: list[LoadedObject]  # the root and all that it needs
    failures: list[tuple[LoadedObject, Unresolved]]
    after: PackageImport | None = None  # a package that was imported first, and whose library took a soname

    @property
    def missing_symbols(self) -> frozenset[str]:
        return frozenset(symbol for _, unresolved in self.failures for symbol in unresolved.symbols)

    def leading_to(self, node: LoadedObject) -> tuple[str, ...]:
        """The packages through which the root needs an object, then those of an earlier import that brought it in."""
        path = [node]
        if (requesters := node.requesters())[-1] is not self.nodes[0]:
            needed_by = {found: other for other in reversed(self.nodes) for found in other.dependencies.values()}
            while path[-1] is not self.nodes[0]:
                path.append(needed_by[path[-1]])
        owners = (other.owner for other in reversed([*requesters, *path[1:]]))
        return unique(filter(None, [self.root.package.name, *owners]))


class RootOpener:
    """Opens the roots of one environment. With `only`, no other package's objects are bound."""

    def __init__(self, environment: Environment, planner: Planner, only: str | None) -> None:
        self._environment, self._planner, self._only = environment, planner, only
        self._before_loading: Callable[..., Process] = cache(planner.before_loading)

    def loads(self, root: PackageObject) -> list[Load]:
        """A root's load when it is imported first, and one after each import that would take a soname it needs."""
        plain = self.load(root)
        nodes = dict.fromkeys(plain.nodes)
        for node in plain.nodes:  # add the objects of earlier imports that brought these in
            while (node := node.loader or node) not in nodes:
                nodes[node] = None
        clashing_imports: dict[PackageImport, None] = {}
        host_users: dict[Package, None] = {}
        for name, found in dict.fromkeys(need for node in nodes if node.member for need in node.dependencies.items()):
            if found.is_interpreter or found not in nodes:
                continue
            for step in self._clashing_imports(name, found.member and found.member.identity[1]):
                if step.name != root.package.name:
                    clashing_imports[step] = None
            if found.member:
                host_users.update(dict.fromkeys(self._planner.host_suppliers.get(name, ())))
        host_users.pop(root.package, None)
        after_clashes = [self.load(root, step) for step in clashing_imports]
        return [plain, *after_clashes, *(self._after_host_user(root, package) for package in host_users)]

    @cached_method
    def _clashing_imports(self, soname: str, fingerprint: str | None) -> list[PackageImport]:
        """The imports after which a name belongs to another library than the one with this fingerprint."""
        suppliers = self._planner.suppliers(soname)
        return [step for step, library in suppliers if not library.member or library.member.identity[1] != fingerprint]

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
        sonames = (name for node in load.nodes if node.member for name in node.dependencies)
        if not (is_worth_a_scan and (after or any(map(self._clashes, sonames)))):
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

    def _open(self, root: PackageObject, before: _Imports, after: PackageImport | None, by_hints: bool = False) -> Load:
        return self._open_in(self._before_loading(root.package, before, by_hints=by_hints).fork(), root, after)

    def _open_in(self, process: Process, root: PackageObject, after: PackageImport | None = None) -> Load:
        nodes = self._planner.open(process, root).closure()
        facts = nodes[0].facts
        if isinstance(facts, Unreadable) and self._environment.roles(root.package).is_placeholder(root.path):
            nodes[0].unresolved = Unresolved(unreadable=facts.reason)
        loader = self._environment.loader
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

    def with_global_libraries(self, load: Load) -> tuple[Load, Fault] | None:
        """A second load, after the objects that have the missing symbols were opened with RTLD_GLOBAL, and its warning.

        This is for code that has a library's path in a variable, so that no string names it.
        """
        package, missing = load.root.package, load.missing_symbols
        if not missing or self._environment.rules.package(package.name).opens is not None:
            return None
        loaded = {node.member for node in load.nodes}
        exporters = [
            member
            for member in self._exporters(package, missing)
            if member not in loaded and (self._may_open_globally(package) or self._may_open_globally(member.package))
        ]
        if not exporters:
            return None
        warning = fault_in(*load.root, Cause.NEEDS_GLOBAL_LOAD(library=exporters[0].path), is_warning=True)
        process = self._planner.before_loading(package)
        for library in exporters:
            self._planner.open(process, library, globally=True)
        return self._open_in(process, load.root), warning

    def warning_if_unused(self, load: Load) -> Fault | None:
        """A warning in place of a failing root's faults, if nothing shows that it is ever opened by itself."""
        package, path = load.root
        facts = package.object(path)
        if not (load.failures and isinstance(facts, SharedObject)):
            return None
        if self._environment.roles(package).is_library_only and (left_out := self._left_to_users(load)):
            cause = Cause.LINKS_ONLY_AS_DEPENDENCY(root=f"a module that also needs {listed(left_out)}")
            return fault_in(package, path, cause, is_warning=True)
        if not self._environment.needs_source_scan(package):
            return None
        if facts.modules and self._is_stray_module(package, path):
            cause = Cause.FAILING_PAYLOAD()
        elif not facts.modules and (root := self._linking_through.get(load.root)):
            cause = Cause.LINKS_ONLY_AS_DEPENDENCY(root=basename(root.path))
        else:
            return None
        is_main = self._environment.roles(package).import_role(path) == "main"
        return None if is_main else fault_in(package, path, cause, is_warning=True)

    def _left_to_users(self, load: Load) -> list[str]:
        """The libraries that a library uses and does not name, if it lacks nothing else. Its users must link them.

        oneDAL's libraries leave out one another, TBB and the C++ library.
        """
        missing = load.missing_symbols
        if any(lack._replace(symbols=()) for _, lack in load.failures) or any("@" in name for name in missing):
            return []
        host = self._environment.host
        places = filter(None, [host.find(STANDARD_CXX_LIBRARY)])
        libraries = [(place, host.at(place)) for place in places]
        libraries += [(path, package.object(path)) for package, path in self._exporters(load.root.package, missing)]
        loaded = {stem(node.path) for node in load.nodes}
        used = []
        for path, facts in libraries:
            if isinstance(facts, SharedObject) and stem(path) not in loaded:
                left = facts.exports.without_defaults(facts.exports.without(missing))
                if left != missing:
                    used.append(basename(path))
                missing = left
        return [] if missing else used

    def _exporters(self, package: Package, symbols: frozenset[str]) -> Iterator[PackageObject]:
        """The objects of a package and its dependencies that export some of these symbols, where no rule says more."""
        for other in (package, *self._environment.native_dependencies(package)):
            if self._environment.rules.package(other.name).preload_global is None:
                yield from self._environment.exporters(other, symbols)

    def _may_open_globally(self, package: Package) -> bool:
        if not package.listing.has_python or self._environment.rules.package(package.name).preload_global is not None:
            return False
        if self._environment.loader.modules_are_global:
            return True
        hints = package.fact(CodeHints)
        return bool(hints.global_names) if hints.global_by_variable is None else hints.global_by_variable

    @staticmethod
    def _is_stray_module(package: Package, path: str) -> bool:
        """Whether a module is in a top-level folder that is no Python package, and that no code imports."""
        folder = path.rpartition("/")[0]
        others = [name for name in package.listing.directories if name.isidentifier() and name != folder]
        # The code is read only if the names leave a doubt.
        if not (folder.isidentifier() and others) or normal_name(folder) in package.name:
            return False
        tops = {top.partition("/")[0] for top in package.fact(MainImport).tops}
        return bool(tops) and folder not in tops and folder not in package.fact(CodeHints).imports

    @cached_property
    def _linking_through(self) -> dict[PackageObject, PackageObject]:
        """Each library that links as a dependency of a module, with one such module."""
        found: dict[PackageObject, PackageObject] = {}
        for package in self._environment.native:
            for path in self._environment.roles(package).modules:
                load = self.load(PackageObject(package, path))
                if not load.failures:
                    found.update((node.member, load.root) for node in load.nodes[1:] if node.member)
        return found


def under_linked(environment: Environment, package: Package) -> Iterator[Fault]:
    """Warnings for the objects that find some symbols only because another package has loaded them globally."""
    loader, planner = environment.loader, Planner(environment)
    for path in environment.roles(package).candidates:
        root = planner.open(planner.before_loading(package), PackageObject(package, path))
        if not isinstance(root.facts, SharedObject) or root.missing:
            continue
        expected = (node for node in root.global_scope if node.is_interpreter or node.owner == package.name)
        undefined = loader.unplaced_symbols(root.facts, [*root.closure(), *expected])
        if borrowed := tuple(sorted(undefined - loader.unplaced_symbols(root.facts, root.global_scope))):
            cause = Cause.UNDER_LINKED(count=len(borrowed))
            yield fault_in(package, path, cause, is_warning=True)._replace(symbols=borrowed)
