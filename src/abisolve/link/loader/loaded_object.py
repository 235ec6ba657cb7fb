"""A shared object as a loader has mapped it, and what it lacks."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from abisolve.link.loader.tree import PackageObject
from abisolve.model.facts import ObjectFacts, SharedObject, VersionNeed
from abisolve.model.object_names import namespace_prefixes
from abisolve.model.remarks import Remark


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
        """Whether it defines other symbols of this one's namespace. Weak ones, which copy inline code, do not count."""
        if not isinstance(self.facts, SharedObject):
            return False
        return any(map(self.facts.exports.has_strong_symbol, namespace_prefixes(symbol)))
