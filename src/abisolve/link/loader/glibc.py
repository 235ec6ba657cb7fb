"""glibc's loader, as on most Linux systems."""

import posixpath
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from abisolve.link.loader.binding import Loader
from abisolve.link.loader.process import LoadedObject, Preloader, Process, Unresolved
from abisolve.model.facts import SharedObject, Unreadable, VersionNeed
from abisolve.model.package import Host
from abisolve.model.remarks import Cause
from abisolve.model.rules import Rules
from abisolve.model.symbols import NEED_SHIFT, UNUSED, VERSIONED, WEAK

_NO_EXECUTABLE_STACKS = (2, 41)


class GlibcProcess(Process):
    def folders_for_extensions(self) -> list[str]:
        """Where the libraries of an object with no paths of its own are looked for, before the host's."""
        executable = self._host.runtime.executable
        inherited = self._expanded(executable.rpath, self._executable) if executable.runpath is None else ()
        return [*inherited, *self._host.runtime.library_path]

    def _search(self, name: str, requester: LoadedObject, preloader: Preloader | None) -> LoadedObject | None:
        if "/" in name:
            return self._try(self._tree.expand(name, posixpath.dirname(requester.place)), requester)
        if found := self._search_folders(name, requester, preloader):
            self.names.setdefault(name, found)
        return found

    def _folders(self, requester: LoadedObject) -> Iterator[str]:
        """The RPATHs up its chain of loaders, LD_LIBRARY_PATH, then its RUNPATH."""
        assert isinstance(requester.facts, SharedObject)
        runpath = requester.facts.runpath
        if runpath is None:
            for node in self._loaders_of(requester):
                if isinstance(node.facts, SharedObject) and node.facts.runpath is None:
                    yield from self._expanded(node.facts.rpath, node)
        yield from self._host.runtime.library_path
        yield from self._expanded(runpath or (), requester)

    def _expanded(self, entries: tuple[str, ...], node: LoadedObject) -> Iterator[str]:
        origin = posixpath.dirname(node.place)
        return filter(None, (self._tree.expand(entry, origin) for entry in entries))


class _Imports(NamedTuple):
    """Undefined symbols: bare names, and those of the form `name@version`."""

    plain: frozenset[str]
    versioned: frozenset[str]


def _undefined_in(wanted: _Imports, scope: Iterable[LoadedObject]) -> _Imports:
    """The imports that nothing in a scope defines.

    Which object a symbol binds to does not matter here, so the exact matches, which are nearly all, go first.
    """
    plain, versioned = wanted
    tables = [node.facts.exports for node in scope if isinstance(node.facts, SharedObject)]
    for exports in tables:
        plain, versioned = exports.without(plain), exports.without(versioned)
    # An export that has no version satisfies an import of any version.
    bare = frozenset(symbol.rpartition("@")[0] for symbol in versioned)
    for exports in tables:
        plain, bare = exports.without_defaults(plain), exports.without(bare)
    return _Imports(plain, frozenset(symbol for symbol in versioned if symbol.rpartition("@")[0] in bare))


class GlibcLoader(Loader):
    """The `Loader` of Linux with glibc. It remembers what it has bound, for every environment of a run."""

    process_type = GlibcProcess

    def __init__(self, host: Host, rules: Rules) -> None:
        super().__init__(host, rules)
        # The imports that an object's own DT_NEEDED libraries leave undefined. The key is the ids of their facts,
        # which the value keeps alive so that no id is used again.
        self._undefined: dict[tuple[int, ...], tuple[_Imports, object]] = {}

    def expected_library(self, facts: SharedObject, symbol: str) -> str | None:
        """The library that a versioned import was linked against."""
        mark, needs = facts.imports.mark(symbol), facts.version_needs
        position = mark >> NEED_SHIFT
        return needs[position].library if mark & VERSIONED and position < len(needs) else None

    def unplaced_symbols(self, facts: SharedObject, scope: Iterable[LoadedObject]) -> frozenset[str]:
        return _undefined_in(self._required_imports(facts), scope).plain

    def _lacks(self, node: LoadedObject, facts: SharedObject) -> Unresolved:
        glibc = self._runtime.version
        return Unresolved(
            versions=tuple(need for need in facts.version_needs if self._lacks_version(node, need)),
            symbols=tuple(sorted(self._missing_symbols(node, facts))),
            refusal=Cause.EXECUTABLE_STACK() if facts.executable_stack and glibc >= _NO_EXECUTABLE_STACKS else None,
        )

    def _missing_symbols(self, node: LoadedObject, facts: SharedObject) -> list[str]:
        """The imports that nothing defines, less those that a missing or unreadable library could have."""
        # Most imports are met by the libraries that an object names, whichever root loads it.
        direct = [*node.dependencies.values(), *(other for other in node.global_scope if other.is_interpreter)]
        key = (id(facts), *(id(other.facts) for other in direct))
        if key not in self._undefined:
            direct.sort(key=lambda other: other.member is not None)
            kept_alive = [facts, *(other.facts for other in direct)]
            self._undefined[key] = _undefined_in(self._required_imports(facts), direct), kept_alive
        undefined, _ = self._undefined[key]
        if not undefined.plain and not undefined.versioned:
            return []
        scope = [*node.global_scope, *node.local_scope]
        indirect = (other for other in dict.fromkeys(scope) if other is not node and other not in direct)
        plain, versioned = _undefined_in(undefined, indirect)
        if not (plain or versioned) or any(isinstance(other.facts, Unreadable) for other in node.local_scope):
            return []
        missing_libraries = {name for other in scope for name in other.missing}
        missing = [symbol for symbol in versioned if self.expected_library(facts, symbol) not in missing_libraries]
        return missing + self._unexplained(node, plain)

    def _required_imports(self, facts: SharedObject) -> _Imports:
        """The imports that must be found: not the weak, the unused, or those assumed of the interpreter."""

        kinds = (facts.imports.marked(WEAK | UNUSED | VERSIONED, flags) for flags in (0, VERSIONED))
        return _Imports(*map(self._not_the_interpreters, kinds))

    def _lacks_version(self, node: LoadedObject, need: VersionNeed) -> bool:
        """Whether the library that was found for a version need fails the loader's check of it."""
        provider = node.dependencies.get(need.library)
        if need.weak or provider is None or not isinstance(provider.facts, SharedObject):
            return False
        if not provider.facts.has_version_table:
            # glibc 2.36 passes the version check, then stops on an assertion if it binds a symbol there. 2.41 does not.
            return self._runtime.version < (2, 41) and self._binds_to(node, need, provider)
        return bool(provider.facts.version_definitions) and need.version not in provider.facts.version_definitions

    def _binds_to(self, node: LoadedObject, need: VersionNeed, provider: LoadedObject) -> bool:
        """Whether a symbol of this version is found in the provider, and in nothing that comes before it."""
        facts = node.facts
        assert isinstance(facts, SharedObject)
        versioned = (s for s in facts.imports.marked(UNUSED | VERSIONED, VERSIONED) if s.endswith(f"@{need.version}"))
        wanted = frozenset(symbol for symbol in versioned if self.expected_library(facts, symbol) == need.library)
        earlier = takewhile(lambda other: other is not provider, (*node.global_scope, *node.local_scope))
        left = _undefined_in(_Imports(frozenset(), wanted), earlier)
        return _undefined_in(left, [provider]) != left
