"""Placed imports, which each name the library that must have them, as in Mach-O and PE.

Unlike in ELF, a symbol that has moved to another library is then missing.
"""

from collections import defaultdict
from collections.abc import Iterator

from abisolve.link.loader.binding import Loader
from abisolve.link.loader.loaded_object import LoadedObject
from abisolve.model.facts import SharedObject
from abisolve.model.package import Host
from abisolve.model.rules import Rules
from abisolve.model.symbols import NEED_SHIFT, PLACED, WEAK

MAX_FORWARDS = 200  # libraries that one symbol is looked for in


def imports_by_library(facts: SharedObject) -> dict[str, frozenset[str]]:
    """The symbols that each of an object's libraries must have. Weak imports may stay unbound, and are left out."""
    found = defaultdict(set)
    for symbol, mark in facts.imports.items():
        if mark & (PLACED | WEAK) == PLACED and mark >> NEED_SHIFT < len(facts.needed):
            found[facts.needed[mark >> NEED_SHIFT]].add(symbol)
    return {library: frozenset(symbols) for library, symbols in found.items()}


class PlacedLoader(Loader):
    """The part of a `Loader` that binds such imports. The system's own libraries are trusted to have theirs."""

    def __init__(self, host: Host, rules: Rules) -> None:
        super().__init__(host, rules)
        # Both are by the ids of facts, which the values keep alive so that no id is used again.
        self._imports: dict[int, tuple[dict[str, frozenset[str]], object]] = {}
        self._not_exported: dict[tuple[int, str, int], tuple[frozenset[str], object]] = {}

    def expected_library(self, facts: SharedObject, symbol: str) -> str | None:
        library, _, ordinal = symbol.rpartition("#")
        if ordinal.isdecimal() and library in facts.needed:
            return library
        return next((library for library, symbols in self._imports_of(facts).items() if symbol in symbols), None)

    def _missing_placed(self, node: LoadedObject, facts: SharedObject) -> Iterator[str]:
        """The imports that their libraries lack. One by ordinal is given with its library, as in `core.dll#12`."""
        for library, wanted in self._imports_of(facts).items():
            provider = node.dependencies.get(library)
            if provider is None or not isinstance(provider.facts, SharedObject):
                continue
            key = id(facts), library, id(provider.facts)
            if key not in self._not_exported:
                forwarded = wanted.intersection(provider.facts.forwards)
                self._not_exported[key] = provider.facts.exports.without(wanted) | forwarded, provider.facts
            for symbol in self._not_exported[key][0]:
                if not self._may_have(provider, symbol, node, set()):
                    yield library + symbol if symbol.startswith("#") else symbol

    def _may_have(
        self, provider: LoadedObject | None, symbol: str, user: LoadedObject, asked: set[tuple[LoadedObject, str]]
    ) -> bool:
        """Whether a library has a symbol, itself or through another. One that is missing is reported by its name."""
        if provider is None or not isinstance(provider.facts, SharedObject):
            return True
        if provider.member is None:
            return symbol not in self._runtime.absent_symbols
        if (provider, symbol) in asked or len(asked) > MAX_FORWARDS:
            return False
        asked.add((provider, symbol))
        facts = provider.facts
        if symbol in facts.forwards:
            library, name = facts.forwards[symbol]
            target = provider.dependencies.get(library) or user.dependencies.get(library)
            return self._may_have(target, name, user, asked)
        if symbol.startswith("#") and symbol[1:].isdecimal():
            return any(first <= int(symbol[1:]) <= last for first, last in facts.ordinals)
        if not facts.exports.without(frozenset([symbol])):
            return True
        return any(self._may_have(provider.dependencies.get(name), symbol, user, asked) for name in facts.reexported)

    def _imports_of(self, facts: SharedObject) -> dict[str, frozenset[str]]:
        if id(facts) not in self._imports:
            self._imports[id(facts)] = imports_by_library(facts), facts
        return self._imports[id(facts)][0]
