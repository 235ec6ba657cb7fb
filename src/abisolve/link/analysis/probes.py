"""Look for a known gap in other releases of its two packages, at a fraction of the cost of judging them.

A probe looks at the one file that failed. It can show that a fault is still there, and never that a pair links.
"""

from collections.abc import Callable, Mapping
from functools import partial

from abisolve.link.analysis.blame import has_for_other_abi, likely_provider
from abisolve.link.analysis.evidence import faults_again
from abisolve.link.analysis.package_set import Environment, LinkContext
from abisolve.link.loader.process import LoadedObject
from abisolve.link.loader.tree import PackageObject, Tree
from abisolve.model.facts import ObjectFacts, SharedObject
from abisolve.model.faults import SYMBOL, Fault
from abisolve.model.object_names import is_same_object, qualified_name, stem
from abisolve.model.package import Package

# Takes a release of the gap's user and one of its provider, and gives the fault if they still have it.
Probe = Callable[[Package, Package], Fault | None]


def probe_for(context: LinkContext, fault: Fault, packages: Mapping[str, Package], *, at_a_glance: bool) -> Probe:
    """The probe for a fault that has a gap. `packages` are those of the gap, as they were when the fault was seen."""
    if fault.need == SYMBOL:
        probe = _LoaderProbe(context, fault, packages)
        return probe.at_a_glance if at_a_glance else probe.repeated
    return partial(_examined_again, context, fault)


def _examined_again(context: LinkContext, seen: Fault, user: Package, provider: Package) -> Fault | None:
    """The probe for every kind of need but the loader's: that kind examines the failing file alone."""
    environment = Environment(context, [user, provider], {user.name: [provider.name]})
    faults = faults_again([seen.need], environment, user, provider, [seen.failing_object])
    root = seen.root if seen.package == user.name else seen.failing_object
    return next((fault._replace(root=root) for fault in faults if fault.gap), None)


def _is_home_of(facts: ObjectFacts, symbol: str) -> bool:
    """Whether an object has another constructor of this one's class, or this function for the other ABI of strings.

    Any other overload shows nothing: those of c10::toString lie in two libraries.
    """
    if not isinstance(facts, SharedObject):
        return False
    name = qualified_name(symbol)
    is_constructor = name and symbol.startswith((f"{name}C1E", f"{name}C2E"))
    return facts.exports.has_strong_symbol(f"{name}C1E") if is_constructor else has_for_other_abi(facts, symbol)


class _LoaderProbe:
    """Opens one root in a process that has imported nothing, so it reads only the libraries that the root names."""

    def __init__(self, context: LinkContext, fault: Fault, packages: Mapping[str, Package]) -> None:
        assert fault.gap is not None
        self._context, self._fault, self._gap, self._packages = context, fault, fault.gap, packages
        # What this load lacks beyond the fault was supplied by an earlier import, so its absence proves nothing.
        self._supplied_symbols: set[str] = set()
        self._supplied_libraries: set[str] = set()
        self._home: tuple[str, frozenset[str]] = "", frozenset()
        if found := self._open(self._tree({})):
            node = found[1]
            self._home = self._home_in(node)
            self._supplied_symbols = set(context.loader.unresolved(node).symbols) - set(fault.symbols)
            self._supplied_libraries = {stem(name) for other in node.closure() for name in other.missing}

    def repeated(self, user: Package, provider: Package) -> Fault | None:
        """The fault as these two releases have it, or None if it does not show."""
        tree = self._tree({user.name: user, provider.name: provider})
        if (found := self._open(tree)) is None:
            return None
        root, node = found
        fault = self._fault.lacking_only(())._replace(root=root, failing_object=node.path)
        unresolved = self._context.loader.unresolved(node)
        # A library that the provider no longer has in any version may have moved to one of its dependencies.
        like_named = (name for name in unresolved.libraries if provider in (m.package for m in tree.like_named(name)))
        libraries = list(filter(self._is_packaged, like_named))
        needs = (need for need in unresolved.versions if node.dependencies[need.library].owner == provider.name)
        versions = [(need.version, need.library) for need in needs]
        symbols = [] if libraries or versions else self._missing_symbols(node, user)
        fault = fault._replace(libraries=tuple(libraries), versions=tuple(versions), symbols=tuple(symbols))
        return fault if fault.missing else None

    def at_a_glance(self, user: Package, provider: Package) -> Fault | None:
        """Part of the fault, if the library that has a missing function's siblings still lacks that function.

        This reads half a megabyte of torch for torchtext, where `repeated` reads thirty. It is wrong if the function
        is in another library, so a solve confirms it. `user` must be the release in which the fault was seen.
        """
        path, symbols = self._home
        facts = provider.object(path) if path in provider.listing.objects else None
        if not isinstance(facts, SharedObject):
            return None
        absent = facts.exports.without_defaults(facts.exports.without(symbols))
        missing = {symbol for symbol in absent if _is_home_of(facts, symbol)}
        return self._fault.lacking_only(missing) if missing else None

    def _home_in(self, node: LoadedObject) -> tuple[str, frozenset[str]]:
        """A library of a framework, and the missing functions of its C++ interface whose siblings are only there.

        Of several it is the one that needs the fewest others, which is the likeliest to be small.
        """
        signs, found = tuple(self._context.rules.package(self._gap.provider).unstable), []
        for symbol in (symbol for symbol in self._fault.symbols if symbol.startswith(signs)):
            homes = [other for other in node.closure() if _is_home_of(other.facts, symbol)]
            if len(homes) == 1 and homes[0].owner == self._gap.provider:
                found.append((homes[0], symbol))
        home = min((home for home, _ in found), key=lambda home: len(home.closure()), default=None)
        return home.path if home else "", frozenset(symbol for other, symbol in found if other is home)

    def _is_packaged(self, soname: str) -> bool:
        """Whether only the provider could supply a library: the fault names it, or no rule or import gives it."""
        has_other_source = self._context.rules.library(soname) or stem(soname) in self._supplied_libraries
        return stem(soname) in map(stem, self._fault.libraries) or not has_other_source

    def _missing_symbols(self, node: LoadedObject, user: Package) -> list[str]:
        """The symbols that an object expects of the provider, and that no import could be supplying."""
        if any(stem(name) not in self._supplied_libraries for other in node.closure() for name in other.missing):
            return []
        loader = self._context.loader
        symbols = [name for name in loader.unresolved(node).symbols if name not in self._supplied_symbols]
        if self._supplied_symbols and user is not self._packages[user.name]:
            symbols = [name for name in symbols if name in self._fault.symbols]
        return [name for name in symbols if likely_provider(loader, node, name) == self._gap.provider]

    def _tree(self, others: Mapping[str, Package]) -> Tree:
        """The fault's packages, with `others` in the place of their releases. The provider is installed last."""
        packages = sorted({**self._packages, **others}.values(), key=lambda package: package.name == self._gap.provider)
        return Tree(packages, self._context.host.runtime)

    def _open(self, tree: Tree) -> tuple[str, LoadedObject] | None:
        """Open the root. Return its path and the failing object, if these releases have both."""
        package = tree.packages[self._fault.package]
        roots = [path for path in package.listing.objects if is_same_object(path, self._fault.root)]
        root = self._fault.root if self._fault.root in roots else roots[0] if len(roots) == 1 else None
        if root is None:
            return None

        def anywhere(soname: str) -> PackageObject | None:
            provider = tree.packages[self._gap.provider]
            return next(iter(tree.named(soname)), None) or tree.with_soname(provider, soname, thorough=False)

        process = self._context.loader.start(tree)
        for member in tree.matching(self._context.rules.package(self._gap.provider).preload_global or ()):
            process.open(member, anywhere, globally=True)
        nodes = process.open(PackageObject(package, root), anywhere).closure()
        # The tree lacks what third packages need in turn, to keep a probe small. That is no fault of these two.
        for node in process.places.values():
            if node.member and node.owner not in (self._gap.user, self._gap.provider):
                node.missing.clear()
        for node in nodes:
            if node.owner == self._gap.user and is_same_object(node.path, self._fault.failing_object):
                return root, node
        return None
