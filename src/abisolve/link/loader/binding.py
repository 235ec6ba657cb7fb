"""The second half of a loader's work: bind the symbols of a mapped object, and say what it lacks."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from abisolve.link.loader.process import LoadedObject, Process, Unresolved
from abisolve.link.loader.tree import Tree
from abisolve.model.facts import SharedObject, Unreadable
from abisolve.model.object_names import namespace_prefixes, stem
from abisolve.model.package import Host
from abisolve.model.remarks import Cause
from abisolve.model.rules import Rules
from abisolve.model.symbols import NEED_SHIFT, PLACED, WEAK

MAX_FORWARDS = 200  # libraries that one symbol is looked for in


class Loader(ABC):
    """One system's dynamic loader on one host. It binds all symbols at once, as CPython asks it to."""

    process_type: type[Process]
    # What Python code can do to help this loader, and the analysis must therefore look for:
    reuses_opened_libraries = True  # a library that was opened by its path is then found by its name
    modules_are_global = False  # what a module and its libraries export serves all later ones
    has_added_folders = False  # `os.add_dll_directory` adds to the search

    def __init__(self, host: Host, rules: Rules) -> None:
        self._host, self._runtime, self._rules = host, host.runtime, rules

    def start(self, tree: Tree) -> Process:
        """A process in which only the interpreter has been loaded."""
        return self.process_type(tree, self._host)

    def expected_library(self, facts: SharedObject, symbol: str) -> str | None:
        """The library in which an object expects to find one of its imports, if it says."""
        return None

    @abstractmethod
    def unplaced_symbols(self, facts: SharedObject, scope: Iterable[LoadedObject]) -> frozenset[str]:
        """An object's imports that name no library, and that nothing in this scope defines."""

    @abstractmethod
    def _lacks(self, node: LoadedObject, facts: SharedObject) -> Unresolved:
        """What an object for this machine lacks, other than libraries."""

    def unresolved(self, node: LoadedObject) -> Unresolved:
        """What a mapped object lacks."""
        if node.unresolved is None:
            node.unresolved = self._bind(node)
        return node.unresolved

    def _bind(self, node: LoadedObject) -> Unresolved:
        facts = node.facts
        if isinstance(facts, Unreadable):
            if node.member and facts.damage != "unknown":
                return Unresolved(refusal=Cause.DAMAGED(reason=facts.reason))
            return Unresolved(unreadable=facts.reason)
        if node.is_interpreter:
            return Unresolved()
        if facts.machine != self._runtime.machine:
            return Unresolved(refusal=Cause.WRONG_MACHINE(built_for=facts.machine, target=self._runtime.machine))
        libraries = tuple(name for name in node.missing if name not in self._runtime.assumed_libraries)
        return self._lacks(node, facts)._replace(libraries=libraries)

    def _not_the_interpreters(self, symbols: Iterable[str]) -> frozenset[str]:
        """Some imports, less Python's C API where the target's interpreter is not at hand to be read."""
        assumed, absent = self._runtime.assumed_symbols, self._runtime.absent_symbols
        if not assumed:
            return frozenset(symbols)
        return frozenset(symbol for symbol in symbols if symbol in absent or not symbol.startswith(assumed))

    def _unexplained(self, node: LoadedObject, symbols: Collection[str]) -> list[str]:
        """Some undefined imports, less those that a missing or unreadable library could have had."""
        if not symbols or any(isinstance(other.facts, Unreadable) for other in node.local_scope):
            return []
        missing_libraries = {name for other in (*node.global_scope, *node.local_scope) for name in other.missing}
        return [symbol for symbol in symbols if not self._may_be_in(missing_libraries, symbol, node)]

    def _may_be_in(self, missing_libraries: set[str], symbol: str, node: LoadedObject) -> bool:
        """Whether one of the missing libraries could have had a symbol."""
        answers = {name: self._rules.may_export(name, symbol) for name in missing_libraries}
        if any(answers.values()):
            return True
        without_rule = [stem(name).removeprefix("lib").lower() for name, answer in answers.items() if answer is None]
        if not without_rule:
            return False
        # A library is often named after its namespace or its C prefix.
        word = "".join(filter(str.isalpha, "".join(namespace_prefixes(symbol)[:1]).removeprefix("_ZN"))).lower()
        if word and any(word in name or name in word for name in without_rule):
            return True
        # A missing libGL does not explain a c10:: symbol when a library that is there has the rest of c10.
        return not any(other.shares_namespace(symbol) for other in node.dependencies.values() if other.member)


def imports_by_library(facts: SharedObject) -> dict[str, frozenset[str]]:
    """The symbols that each of an object's libraries must have. Weak imports may stay unbound, and are left out."""
    found = defaultdict(set)
    for symbol, mark in facts.imports.items():
        if mark & (PLACED | WEAK) == PLACED and mark >> NEED_SHIFT < len(facts.needed):
            found[facts.needed[mark >> NEED_SHIFT]].add(symbol)
    return {library: frozenset(symbols) for library, symbols in found.items()}


class PlacedLoader(Loader):
    """A loader of placed imports, which each name the library that must have them, as in Mach-O and PE.

    Unlike in ELF, a symbol that has moved to another library is missing. The system's libraries are trusted.
    """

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
