"""Turn what an object lacks into faults, each with the packages that could mend it."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from abisolve.data.project_names import CUDA_TOOLKIT
from abisolve.link.analysis.import_plans import Planner
from abisolve.link.analysis.loads import Load
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.binding import Loader
from abisolve.link.loader.process import LoadedObject, Unresolved
from abisolve.link.loader.tree import PackageObject
from abisolve.model.facts import SharedObject
from abisolve.model.faults import Fault, Gap
from abisolve.model.object_names import (
    STANDARD_CXX_LIBRARY,
    basename,
    is_standard_cxx,
    library_name,
    matches,
    qualified_name,
)
from abisolve.model.package import History, Package
from abisolve.model.remarks import Circumstance, Remark
from abisolve.model.requires_dist import requirements_of, requirements_on
from abisolve.util.graphs import breadth_first
from abisolve.util.grouping import grouped, unique

_STRING_PARTS = re.compile(
    r"NSt7__cxx1112basic_stringIc(?:St11char_traitsIcE|S\w{0,2}_(?:IcE)?)(?:SaIcE|S\w{0,2}_)EE|Ss|B5cxx11|S[\dA-Z]{0,2}_"
)


class Origin(NamedTuple):
    """How a solver could get a missing library."""

    providers: tuple[str, ...] = ()  # the packages of which another file could supply a library
    add: str | None = None  # or a project that is not there yet


class Blame:
    """Finds the packages behind each failure in one environment.

    With no `history`, another version of a library in a related package is taken as proof that some release has it.
    """

    def __init__(self, environment: Environment, planner: Planner, history: History | None) -> None:
        self._environment, self._planner, self._history = environment, planner, history
        self._rules, self._tree = environment.rules, environment.tree
        self._origins: dict[tuple[str, str | None, str], Origin | None] = {}

    def faults(self, load: Load, node: LoadedObject, unresolved: Unresolved) -> Iterator[Fault]:
        """Faults for all that `node` lacks, but for the libraries that the system is to supply."""
        root, users = load.root, load.leading_to(node)
        template = Fault(root.package.name, root.path, node.path, users)

        # A library on LD_LIBRARY_PATH may have been loaded in place of a package's.
        folders = self._environment.host.runtime.library_path
        for other in node.closure() if folders else ():
            folder, name = posixpath.split(other.place)
            if not other.member and folder in folders and self._tree.named(name):
                template = template._replace(note=Circumstance.SHADOWED(path=other.place), shadow=folder)
                break

        def against(providers: tuple[str, ...], likeliest: Collection[str | None] | None = None) -> Fault:
            """The fault has a gap if all that is missing points to one provider, other than the object's owner."""
            pointed_to = list(providers if likeliest is None else likeliest)
            gap, provider = None, pointed_to[0] if len(pointed_to) == 1 else None
            if node.owner and provider and provider != node.owner and provider in providers:
                gap = _gap(users, node, provider)
            return template._replace(involved=unique(users + providers), providers=providers, gap=gap)

        if unresolved.refusal:
            yield template._replace(cause=unresolved.refusal)
        for soname in unresolved.libraries:
            if origin := self.library_origin(root, node, soname):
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
            likeliest = {likely_provider(self._environment.loader, node, symbol) for symbol in names}
            fault = against(providers, likeliest)
            yield fault._replace(symbols=tuple(names), note=note or template.note, certain=certain)

    def _suspects(self, package: Package, node: LoadedObject, symbol: str) -> tuple[tuple[str, ...], bool]:
        """The packages that a missing symbol should have come from, and whether that is more than a guess."""
        assert isinstance(node.facts, SharedObject)
        library = _library_for(self._environment.loader, node.facts, symbol)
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

    def library_origin(self, root: PackageObject, node: LoadedObject, soname: str) -> Origin | None:
        """Who could supply a library that `node` lacks when `root` is opened. None leaves it to the system."""
        if node.member is None:
            return None
        key = root.package.name, node.owner, soname
        if key not in self._origins:
            self._origins[key] = self._find_origin(root.package, node.member.package, node, soname)
        origin = self._origins[key]
        # No toolkit wheel is added for a side module, which a toolkit on the machine would serve as well.
        adds_toolkit = origin and origin.add in self._rules.toolkit_projects
        if adds_toolkit and self._environment.roles(root.package).import_role(root.path) == "side":
            return None
        return origin

    def _find_origin(self, package: Package, owner: Package, node: LoadedObject, soname: str) -> Origin | None:
        """The origin by the library's rule, or else by other releases. `package` owns the root, `owner` the node."""
        dependencies = self._environment.native_dependencies
        related = list(dict.fromkeys([owner, *dependencies(owner), package, *dependencies(package)]))
        rule = self._rules.library(soname)
        if rule and rule.system:
            # macOS has the library and dyld does not look there, so nothing that the user could install would help.
            return Origin() if rule.everywhere and soname.startswith("@rpath/") else None
        if not rule or not (rule.projects or rule.toolkit):
            providers = self._providers_by_history(owner, related, node, soname)
            return Origin(providers) if providers else None
        present = tuple(name for name in rule.projects if name in self._tree.packages)
        if not rule.toolkit:
            return Origin(present) if present else Origin(add=rule.projects[0])

        if rule.projects and not present and not self._toolkit_is_an_extra(package):
            build = self._environment.build_of(package, self._environment.roles(package).candidates)
            project = rule.project_for(build.major)
            if self._would_be_found(package, soname, project):
                return Origin(add=project)
        for name in (owner.name, *self._planner.imported_before(package)):
            if matches(library_name(soname), self._rules.package(name).brings):
                return Origin((name,))
        with_other_version = [member.package for member in self._tree.like_named(soname) if member.package in related]
        if not present and any(self._is_on_path(other, node) for other in with_other_version):
            return Origin(unique(other.name for other in with_other_version))
        return None

    def _providers_by_history(
        self, owner: Package, related: list[Package], node: LoadedObject, soname: str
    ) -> tuple[str, ...]:
        """The related packages that ship a library, in this release or in another."""
        tree, history = self._tree, self._history
        # It is there and the loader cannot find it.
        if unreachable := unique(member.package.name for member in tree.named(soname) if member.package in related):
            return unreachable
        likely = dict.fromkeys(member.package for member in tree.like_named(soname) if member.package in related)
        found = [other for other in likely if history is None or history.has_elsewhere(other, soname, likely=True)]
        if not found and history is not None:
            direct = {*self._environment.requires.get(owner.name, ()), owner.name}
            near = [other for other in related if other.name in direct or self._is_on_path(other, node)]
            near += [tree.packages[name] for name in sorted(direct) if name in tree.packages]
            unlikely = (other for other in dict.fromkeys(near) if other not in likely)
            found = [other for other in unlikely if history.has_elsewhere(other, soname, likely=False)]
        return unique(other.name for other in found)

    def _toolkit_is_an_extra(self, package: Package) -> bool:
        """Whether a package asks for toolkit wheels only under an extra or for other targets.

        Then its authors mean it to run on the machine's toolkit too, as cupy, jax and onnxruntime do.
        """
        needed = {need.name for need in requirements_of(package.metadata, (), self._environment.markers)}
        others = {CUDA_TOOLKIT, *self._rules.toolkit_projects} - needed
        return any(requirements_on(package.metadata, name) for name in others)

    def _is_on_path(self, package: Package, node: LoadedObject) -> bool:
        """Whether a package has an object in one of the folders that the loader searched for `node`."""
        places = map(self._tree.absolute, package.listing.objects)
        return any(posixpath.dirname(place) in node.folders for place in places)

    def _would_be_found(self, package: Package, soname: str, project: str) -> bool:
        """Whether the loader would find the library if this project were added."""
        added = self._history.newest(project) if self._history else None
        if added is None:
            return False
        with_project = self._environment.with_dependency(package, added)
        planner = Planner(with_project)
        process = planner.before_loading(package)
        planner.open_all(process, package, with_project.roles(package).candidates)
        return process.loaded_as(soname) is not None


def _gap(users: Sequence[str], node: LoadedObject, provider: str) -> Gap:
    """The gap between an object's package and a provider. `users` are the packages that lead to that object."""
    assert node.owner
    ends = node.owner, provider
    near = breadth_first([node], lambda other: other.dependencies.values() if other.owner in (*ends, *users) else ())
    if all(other.owner != provider for other in near):  # it is reached through a third package
        near = node.closure()
    return Gap(*ends, unique([*users, *(other.owner for other in near if other.owner)]))


def link_between(load: Load, node: LoadedObject, provider: str) -> Fault:
    """A fault with nothing missing, from which to probe an object against other releases of a package that it needs."""
    package, path = load.root
    gap = _gap(load.leading_to(node), node, provider)
    return Fault(package.name, path, node.path, gap.loaded, (provider,), gap=gap)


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


def _string_abi(node: LoadedObject, symbol: str) -> Remark | None:
    """A note if the missing function is there, but with the other ABI's std::string in its signature."""
    for other in node.local_scope:
        if other is not node and isinstance(other.facts, SharedObject) and has_for_other_abi(other.facts, symbol):
            return Circumstance.STRING_ABI(is_new="cxx11" in symbol, library=basename(other.place))
    return None


def has_for_other_abi(facts: SharedObject, symbol: str) -> bool:
    """Whether an object exports a function, but with the other ABI's std::string in its signature."""
    name = qualified_name(symbol)
    overloads = (overload for overload, _ in facts.exports.starting_with(name)) if name else ()
    return any(("cxx11" in other) != ("cxx11" in symbol) and _outline(other) == _outline(symbol) for other in overloads)


def _outline(symbol: str) -> str:
    """A mangled name with what the string ABI changes taken out: its strings, its tags and its back references."""
    return _STRING_PARTS.sub("", symbol.partition("@")[0])
