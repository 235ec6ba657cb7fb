"""musl's loader, as on Alpine. It reads ELF files, and knows neither sonames nor symbol versions."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from abisolve.link.loader.binding import Loader
from abisolve.link.loader.process import LoadedObject, Preloader, Process, Unresolved
from abisolve.model.facts import ObjectFacts, SharedObject
from abisolve.model.object_names import MUSL_LIBRARY, basename
from abisolve.model.symbols import HIDDEN, NOT_DEFAULT, UNUSED, WEAK

# musl is all of these libraries at once, whatever follows the dot.
_ITSELF = re.compile(r"lib(?:c|pthread|rt|m|dl|util|xnet)\.|ld-musl-")
_OTHER_TOKEN = re.compile(r"\$(?!ORIGIN|\{ORIGIN\})")


class MuslProcess(Process):
    def _name_of(self, node: LoadedObject) -> str | None:
        return None

    def _search(self, name: str, requester: LoadedObject, preloader: Preloader | None) -> LoadedObject | None:
        if _ITSELF.match(name):
            return self._try(self._host.find(MUSL_LIBRARY), requester)
        if "/" in name:
            return self._try(posixpath.normpath(name), requester) if name.startswith("/") else None
        found = self._search_folders(name, requester, preloader)
        # An object goes by the name of the file that it was first mapped from, and only once a search has found it.
        if found:
            self.names.setdefault(basename(found.place), found)
        return found

    def _folders(self, requester: LoadedObject) -> Iterator[str]:
        """LD_LIBRARY_PATH, then the RUNPATH or else the RPATH of each object up its chain of loaders."""
        yield from self._host.runtime.library_path
        for node in self._loaders_of(requester):
            if isinstance(node.facts, SharedObject):
                entries = node.facts.rpath if node.facts.runpath is None else node.facts.runpath
                if not any(map(_OTHER_TOKEN.search, entries)):
                    origin = posixpath.dirname(node.place)
                    yield from filter(None, (self._tree.expand(entry, origin) for entry in entries))

    def _is_passed_over(self, facts: ObjectFacts) -> bool:
        return False


class MuslLoader(Loader):
    process_type = MuslProcess
    reuses_opened_libraries = False

    def unplaced_symbols(self, facts: SharedObject, scope: Iterable[LoadedObject]) -> frozenset[str]:
        required = self._not_the_interpreters(facts.imports.marked(WEAK | UNUSED, 0))
        wanted = frozenset(symbol.partition("@")[0] for symbol in required)
        tables = [node.facts.exports for node in scope if isinstance(node.facts, SharedObject)]
        for exports in tables:
            wanted = exports.without(wanted)

        def has_default_version(name: str) -> bool:
            marks = (mark for exports in tables for _, mark in exports.starting_with(f"{name}@"))
            return any(not mark & (HIDDEN | NOT_DEFAULT) for mark in marks)

        undefined = {name for name in wanted if not has_default_version(name)}
        return frozenset(symbol for symbol in required if symbol.partition("@")[0] in undefined)

    def _lacks(self, node: LoadedObject, facts: SharedObject) -> Unresolved:
        scope = dict.fromkeys([*node.dependencies.values(), *node.global_scope, *node.local_scope])
        return Unresolved(symbols=tuple(sorted(self._unexplained(node, self.unplaced_symbols(facts, scope)))))
