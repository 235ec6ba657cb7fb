"""The first half of a loader's work: map an object, and then each library that it needs, once."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from abisolve.link.loader.tree import PackageObject, Tree
from abisolve.model.facts import ObjectFacts, SharedObject, VersionNeed
from abisolve.model.object_names import namespace_prefixes
from abisolve.model.package import Host
from abisolve.model.remarks import Remark
from abisolve.util.graphs import breadth_first

# Given a soname, it finds the library that Python code would have opened by path beforehand.
Preloader = Callable[[str], PackageObject | None]


class Unresolved(NamedTuple):
    """What keeps one object from loading. It is false if nothing does."""

    libraries: tuple[str, ...] = ()
    versions: tuple[VersionNeed, ...] = ()
    symbols: tuple[str, ...] = ()  # without those that a missing library could have
    refusal: Remark | None = None  # any other reason for the loader to refuse it
    unreadable: str | None = None

    def __bool__(self) -> bool:
        return any(self)


@dataclass(eq=False)
class LoadedObject:
    """A mapped object. It keeps the scope of the `dlopen` that first brought it in."""

    place: str  # the absolute path at which it was found
    facts: ObjectFacts
    member: PackageObject | None  # None for a file of the host
    loader: LoadedObject | None  # the object that needed it, and so brought it in
    dependencies: dict[str, LoadedObject] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)  # the libraries that it needs and that were not found
    folders: list[str] = field(default_factory=list)  # where its dependencies were looked for
    global_scope: list[LoadedObject] = field(default_factory=list)
    local_scope: list[LoadedObject] = field(default_factory=list)
    is_interpreter: bool = False  # mapped before any package was imported
    unresolved: Unresolved | None = None  # filled in when its symbols are bound

    @property
    def owner(self) -> str | None:
        """The name of its package, or None for a file of the host."""
        return self.member.package.name if self.member else None

    @property
    def path(self) -> str:
        """Its path from site-packages or, for a file of the host, its absolute path."""
        return self.member.path if self.member else self.place

    def closure(self) -> list[LoadedObject]:
        """Itself and all that it needs, breadth first, which is the order of symbol lookup."""
        return breadth_first([self], lambda node: node.dependencies.values())

    def requesters(self) -> list[LoadedObject]:
        """Itself, the object that brought it in, and so on up to the one that was opened."""
        chain = [self]
        while chain[-1].loader:
            chain.append(chain[-1].loader)
        return chain

    def shares_namespace(self, symbol: str) -> bool:
        """Whether it defines other symbols of this one's namespace. Weak ones, which copy inline code, do not count."""
        if not isinstance(self.facts, SharedObject):
            return False
        return any(map(self.facts.exports.has_strong_symbol, namespace_prefixes(symbol)))


class Process(ABC):
    """One Python process and the objects in it. At first these are the interpreter's. A subclass says how to search."""

    is_depth_first = False  # the libraries of an object's first library are mapped before those of its second

    def __init__(self, tree: Tree, host: Host) -> None:
        self._tree, self._host = tree, host
        self.names: dict[str, LoadedObject] = {}  # by soname, and by the names that they were asked for by
        self.places: dict[str, LoadedObject] = {}  # by real path
        self.imported: set[object] = set()  # the caller's record of the packages that were imported
        self.global_scope: list[LoadedObject] = []
        self._executable = self._map(host.runtime.executable_path, host.runtime.executable, None, None)
        self.global_scope = self._load(self._executable, None)
        for node in self.global_scope:
            node.is_interpreter = True

    def fork(self) -> Self:
        """A copy, in which more can be opened without changing this one."""
        child = copy.copy(self)
        child.names, child.places = dict(self.names), dict(self.places)
        child.imported, child.global_scope = set(self.imported), list(self.global_scope)
        return child

    def loaded_as(self, name: str) -> LoadedObject | None:
        """The mapped object that goes by a library's name, if one does."""
        return self.names.get(name)

    def open(self, member: PackageObject, preloader: Preloader | None, *, globally: bool = False) -> LoadedObject:
        """Open an object by its path, with all that it needs. It goes on past a failure, so that all are known."""
        place = self._tree.absolute(member.path)
        real = self._tree.resolve(place)
        root = self.places.get(real)
        if root is None:
            member = self._tree.at(real) or member
            root = self._map(place, member.package.object(member.path), member, None)
            self._load(root, preloader)
        if globally:
            present = set(self.global_scope)
            self.global_scope += [node for node in root.closure() if node not in present]
        return root

    def open_by_name(self, name: str, requester: LoadedObject) -> LoadedObject | None:
        """The library that an object gets from `dlopen` for a bare name, if any."""
        requester.folders = requester.folders or list(self._folders(requester))
        return self.loaded_as(name) or self._search(name, requester, None)

    def _name_of(self, node: LoadedObject) -> str | None:
        """The name by which an object is found once it is mapped, however it got there."""
        return node.facts.soname if isinstance(node.facts, SharedObject) else None

    @abstractmethod
    def _folders(self, requester: LoadedObject) -> Iterator[str]:
        """The folders in which an object's libraries are looked for."""

    @abstractmethod
    def _search(self, name: str, requester: LoadedObject, preloader: Preloader | None) -> LoadedObject | None:
        """The library for a name that no mapped object goes by."""

    def _needed(self, node: LoadedObject, facts: SharedObject) -> Iterable[str]:
        """The libraries to map for an object. Each is mapped before the next is asked for."""
        return facts.needed

    def _map(
        self, place: str, facts: ObjectFacts, member: PackageObject | None, loader: LoadedObject | None
    ) -> LoadedObject:
        """Add one object to the process, without its dependencies."""
        # $ORIGIN is the folder in which it was found, even if that was by a link.
        node = self.places[self._tree.resolve(place)] = LoadedObject(place, facts, member, loader)
        if name := self._name_of(node):
            self.names.setdefault(name, node)
        return node

    def _load(self, root: LoadedObject, preloader: Preloader | None) -> list[LoadedObject]:
        """Map all that a new object needs, and return its local scope."""
        fresh, pending = [root], [root]
        while pending:
            found = self._map_dependencies(pending.pop(0), preloader)
            fresh += found
            pending = found + pending if self.is_depth_first else pending + found
        scope = root.closure()
        for node in fresh:
            node.global_scope, node.local_scope = self.global_scope, scope
        return scope

    def _map_dependencies(self, node: LoadedObject, preloader: Preloader | None) -> list[LoadedObject]:
        """Find the libraries that an object names. Return those that were not mapped before."""
        facts, fresh = node.facts, []
        if not isinstance(facts, SharedObject):
            return []
        if unloaded := [name for name in facts.needed if self.loaded_as(name) is None]:
            for name in unloaded:
                self._tree.prefetch(name)
            node.folders = list(self._folders(node))
        for name in self._needed(node, facts):
            known = len(self.places)
            if found := self.loaded_as(name) or self._search(name, node, preloader):
                node.dependencies[name] = found
                if len(self.places) > known:
                    fresh.append(found)
            elif name not in facts.weak_needed:
                node.missing.append(name)
        return fresh

    def _search_folders(self, name: str, requester: LoadedObject, preloader: Preloader | None) -> LoadedObject | None:
        """A library from the requester's folders, else one that Python code has preloaded, else the host's."""
        for folder in requester.folders:
            if found := self._try(f"{folder}/{name}", requester):
                return found
        return self._preloaded(name, requester, preloader) or self._try(self._host.find(name), requester)

    def _preloaded(self, name: str, requester: LoadedObject, preloader: Preloader | None) -> LoadedObject | None:
        member = preloader(name) if preloader else None
        return self._try(self._tree.absolute(member.path), requester) if member else None

    def _try(self, place: str | None, requester: LoadedObject) -> LoadedObject | None:
        """The object at a place, mapped if it was not yet. None if the search should go on."""
        if place is None:
            return None
        real = self._tree.resolve(place)
        if real in self.places:
            return self.places[real]
        member = self._tree.at(real)
        facts = member.package.object(member.path) if member else self._host.at(real)
        if facts is None or self._is_passed_over(facts):
            return None
        return self._map(place, facts, member, requester)

    def _is_passed_over(self, facts: ObjectFacts) -> bool:
        """Whether the search goes on past a file. It does past one for another machine, and stops at a damaged one."""
        return isinstance(facts, SharedObject) and facts.machine != self._host.runtime.machine

    def _loaders_of(self, node: LoadedObject) -> Iterable[LoadedObject]:
        """The objects whose search paths an object inherits: its requesters, and last the executable."""
        return dict.fromkeys([*node.requesters(), self._executable])
