"""Turn what an object lacks into faults, each with the packages that could mend it."""

import posixpath
from collections.abc import Collection, Iterator, Sequence

from abisolve.link.analysis.import_plans import Planner
from abisolve.link.analysis.library_origins import LibraryOrigins
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.binding import Loader
from abisolve.link.loader.loaded_object import LoadedObject, Unresolved
from abisolve.link.loader.tree import PackageObject
from abisolve.model.facts import SharedObject
from abisolve.model.faults import Fault, Gap
from abisolve.model.object_names import STANDARD_CXX_LIBRARY, basename, is_standard_cxx, qualified_name
from abisolve.model.package import Package
from abisolve.model.remarks import Circumstance, Remark
from abisolve.util.grouping import grouped, unique


class Blame:
    """Finds the packages behind each failure in one environment."""

    def __init__(self, environment: Environment, planner: Planner, origins: LibraryOrigins) -> None:
        self._environment = environment
        self._rules = environment.rules
        self._planner = planner
        self._origins = origins

    def faults(self, root: PackageObject, node: LoadedObject, unresolved: Unresolved) -> Iterator[Fault]:
        """Faults for all that `node` lacks, but for the libraries that the system is to supply."""
        chain = []  # the packages whose objects brought `node` in
        requester: LoadedObject | None = node
        while requester is not None:
            chain.append(requester.owner)
            requester = requester.loader
        users = unique(filter(None, [root.package.name, *reversed(chain)]))
        template = Fault(root.package.name, root.path, node.path, users)

        if shadowing := self._shadowing_library(node):
            note: Remark | None = Circumstance.SHADOWED(path=shadowing)
            template = template._replace(note=note, shadow=posixpath.dirname(shadowing))

        def against(providers: tuple[str, ...], likeliest: Collection[str | None] | None = None) -> Fault:
            gap = _gap(node, users, providers if likeliest is None else likeliest, providers)
            return template._replace(involved=unique(users + providers), providers=providers, gap=gap)

        if unresolved.refusal:
            yield template._replace(cause=unresolved.refusal)
        for soname in unresolved.libraries:
            if origin := self._origins.of(root, node, soname):
                rule = self._rules.library(soname)
                certain = rule is not None and not rule.toolkit and origin.add is None
                note = Circumstance.NO_FALLBACK() if rule and rule.everywhere else template.note
                fault = against(origin.providers)
                yield fault._replace(libraries=(soname,), add=origin.add, certain=certain, note=note)

        for owner, needs in grouped((node.dependencies[n.library].owner, n) for n in unresolved.versions).items():
            versions = tuple((need.version, need.library) for need in needs)
            yield against((owner,) if owner else ())._replace(versions=versions)

        absent = {need.version for need in unresolved.versions}
        symbols = (symbol for symbol in unresolved.symbols if symbol.rpartition("@")[2] not in absent)
        by_suspects = grouped((self._suspects(root.package, node, symbol), symbol) for symbol in symbols)
        for (providers, certain), names in by_suspects.items():
            note = next(filter(None, (_string_abi(node, symbol) for symbol in names)), None)
            likeliest = {likely_provider(self._environment.context.loader, node, symbol) for symbol in names}
            fault = against(providers, likeliest)
            yield fault._replace(symbols=tuple(names), note=note or template.note, certain=certain)

    def _shadowing_library(self, node: LoadedObject) -> str | None:
        """The path of a library on LD_LIBRARY_PATH that was loaded in place of a package's, if there is one."""
        tree, folders = self._environment.tree, self._environment.context.host.runtime.library_path
        if not folders:
            return None
        for other in node.closure():
            folder, name = posixpath.split(other.place)
            if not other.member and folder in folders and tree.named(name):
                return other.place
        return None

    def _suspects(self, package: Package, node: LoadedObject, symbol: str) -> tuple[tuple[str, ...], bool]:
        """The packages that a missing symbol should have come from, and whether that is more than a guess."""
        assert isinstance(node.facts, SharedObject)
        library = _library_for(self._environment.context.loader, node.facts, symbol)
        packaged = (other for other in node.local_scope[1:] if other.member)
        if symbol.startswith(("Py", "_Py")) and not any(other.shares_namespace(symbol) for other in packaged):
            return (), True  # the interpreter's
        if library is not None and library in node.dependencies:
            owner = node.dependencies[library].owner
            return (owner,) if owner else (), True
        scope = [other for other in (*node.local_scope, *node.global_scope) if other.member and other is not node]
        toolkits = self._rules.toolkit_projects
        owners = unique(other.owner or "" for other in scope)
        same_namespace = [
            name for name in owners if any(other.shares_namespace(symbol) for other in scope if other.owner == name)
        ]
        # An under-linked symbol may be in the global scope of another build of the framework.
        others = [name for name in owners if name not in toolkits] + self._planner.imported_before(package)
        likely = [name for name in same_namespace if name != package.name]
        if likely and symbol.startswith("_Z"):
            others = []
        suspects = tuple(name for name in unique((*same_namespace, *others)) if name not in (package.name, node.owner))
        missing_libraries = (name for other in node.local_scope for name in other.missing)
        return suspects, bool(likely) and all(self._rules.library(name) for name in missing_libraries)


def _library_for(loader: Loader, facts: SharedObject, symbol: str) -> str | None:
    """The library that should have a symbol. That is never torch for the parts of libstdc++ that it leaks."""
    return loader.expected_library(facts, symbol) or (STANDARD_CXX_LIBRARY if is_standard_cxx(symbol) else None)


def likely_provider(loader: Loader, node: LoadedObject, symbol: str) -> str | None:
    """The other package in which an object expects to find a symbol, if its libraries point to exactly one."""
    assert isinstance(node.facts, SharedObject)
    library = _library_for(loader, node.facts, symbol)
    if library is not None and library in node.dependencies:
        return node.dependencies[library].owner
    closure = node.closure()
    siblings = [other for other in closure if other.owner == node.owner]
    named = {needed.owner for other in siblings for needed in other.dependencies.values()} - {node.owner}
    # None stands for the host.
    owners = {other.owner for other in closure if other.owner != node.owner and other.shares_namespace(symbol)}
    if not owners and not symbol.startswith(("Py", "_Py")):
        owners = named - {None}
    elif len(owners) > 1:
        owners &= named
    return owners.pop() if len(owners) == 1 else None


def _gap(
    node: LoadedObject, users: Sequence[str], likeliest: Collection[str | None], providers: Sequence[str]
) -> Gap | None:
    """A fault's gap. It has one if all that is missing points to a single provider, other than the object's owner."""
    provider = next(iter(likeliest)) if len(likeliest) == 1 else None
    if node.owner is None or provider is None or provider == node.owner or provider not in providers:
        return None
    return Gap(node.owner, provider, unique([*users, *filter(None, (other.owner for other in node.closure()))]))


def _string_abi(node: LoadedObject, symbol: str) -> Remark | None:
    """A note if the missing function is there, but with the other ABI's std::string in its signature."""
    name, is_new = qualified_name(symbol), "cxx11" in symbol
    for other in node.local_scope:
        if not name or other is node or not isinstance(other.facts, SharedObject):
            continue
        for overload, _ in other.facts.exports.starting_with(name):
            old, new = (overload, symbol) if is_new else (symbol, overload)
            if "cxx11" in new and "cxx11" not in old and ("Ss" in old[len(name) :] or "B5cxx11" in new):
                return Circumstance.STRING_ABI(is_new=is_new, library=basename(other.place))
    return None
