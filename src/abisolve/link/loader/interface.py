"""What the analysis asks of a system's dynamic loader."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from abisolve.link.loader.tree import PackageObject, Tree
from abisolve.model.facts import ObjectFacts, SharedObject, VersionNeed
from abisolve.model.object_names import namespace_prefixes
from abisolve.model.remarks import Remark

# Finds a library that Python code would have opened by path beforehand.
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
        found, seen = [self], {self}
        for node in found:
            for dependency in node.dependencies.values():
                if dependency not in seen:
                    seen.add(dependency)
                    found.append(dependency)
        return found

    def shares_namespace(self, symbol: str) -> bool:
        """Whether it defines others of a symbol's namespace. Weak ones are mere copies of inline code."""
        if not isinstance(self.facts, SharedObject):
            return False
        return any(map(self.facts.exports.has_strong_symbol, namespace_prefixes(symbol)))


class Process(Protocol):
    """One Python process, and the objects that are mapped into it."""

    names: dict[str, LoadedObject]  # by soname, and by the names that they were asked for by
    places: dict[str, LoadedObject]  # by real path
    global_scope: list[LoadedObject]
    imported: set[object]  # the caller's record of the packages that were imported

    def fork(self) -> Process:
        """A copy, in which more can be opened without changing this one."""

    def loaded_as(self, name: str) -> LoadedObject | None:
        """The mapped object that answers to a library's name, if one does."""

    def open(self, member: PackageObject, preloader: Preloader | None, *, globally: bool = False) -> LoadedObject:
        """Open an object by its path, with all that it needs. It goes on past a failure, so that all are known."""


class Traits(NamedTuple):
    """What Python code can do to help a loader, and the analysis must therefore look for."""

    reuses_opened_libraries: bool = True  # a library that was opened by its path is then found by its name
    modules_are_global: bool = False  # what a module and its libraries export serves all later ones
    has_added_folders: bool = False  # `os.add_dll_directory` adds to the search


class Loader(Protocol):
    """A model of one system's dynamic loader, on one host."""

    traits: Traits

    def start(self, tree: Tree) -> Process:
        """A process in which only the interpreter has been loaded."""

    def unresolved(self, node: LoadedObject) -> Unresolved:
        """What a mapped object lacks."""

    def expected_library(self, facts: SharedObject, symbol: str) -> str | None:
        """The library in which an object expects to find one of its imports, if it says."""

    def unplaced_symbols(self, facts: SharedObject, scope: Iterable[LoadedObject]) -> frozenset[str]:
        """An object's imports that name no library, and that nothing in this scope defines."""
