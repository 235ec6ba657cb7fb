"""Other ways in which a failing object may come to be loaded, or never be.

An object that links in no environment is more often a flaw in the model than its publisher's mistake. So where the
files suggest how it could work, its failure is only a warning.
"""

from collections.abc import Iterator
from functools import cached_property

from abisolve.facts.extract.code_hints import CodeHints
from abisolve.facts.extract.main_import import MainImport
from abisolve.link.analysis.loads import Load, RootOpener
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.tree import PackageObject
from abisolve.model.facts import SharedObject
from abisolve.model.faults import Fault, fault_in
from abisolve.model.filenames import normal_name
from abisolve.model.object_names import STANDARD_CXX_LIBRARY, basename, stem
from abisolve.model.package import Package
from abisolve.model.remarks import Cause
from abisolve.util.words import listed


class OtherWaysToLoad:
    """Looks for those ways, for the failing roots of one environment."""

    def __init__(self, environment: Environment, opener: RootOpener) -> None:
        self._environment = environment
        self._opener = opener

    def with_global_libraries(self, load: Load) -> tuple[Load, Fault] | None:
        """A second load, after the objects that have the missing symbols were opened with RTLD_GLOBAL, and its warning.

        This is for code that has a library's path in a variable, so that no string names it.
        """
        package = load.root.package
        missing = frozenset(symbol for _, unresolved in load.failures for symbol in unresolved.symbols)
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
        return self._opener.load_after_global(load.root, exporters), warning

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
        missing = frozenset(symbol for _, lack in load.failures for symbol in lack.symbols)
        if any(lack._replace(symbols=()) for _, lack in load.failures) or any("@" in name for name in missing):
            return []
        host = self._environment.context.host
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
        if self._environment.context.loader.modules_are_global:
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
                load = self._opener.load(PackageObject(package, path))
                if not load.failures:
                    found.update((node.member, load.root) for node in load.nodes[1:] if node.member)
        return found
