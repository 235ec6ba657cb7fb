"""The second half of a loader's work: bind the symbols of a mapped object, and say what it lacks."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable

from abisolve.link.loader.loaded_object import LoadedObject, Unresolved
from abisolve.link.loader.process import Process
from abisolve.link.loader.tree import Tree
from abisolve.model.facts import SharedObject, Unreadable
from abisolve.model.object_names import namespace_prefixes, stem
from abisolve.model.package import Host
from abisolve.model.remarks import Cause
from abisolve.model.rules import Rules


class Loader(ABC):
    """One system's dynamic loader on one host. It binds all symbols at once, as CPython asks it to."""

    process_type: type[Process]
    # What Python code can do to help this loader, and the analysis must therefore look for:
    reuses_opened_libraries = True  # a library that was opened by its path is then found by its name
    modules_are_global = False  # what a module and its libraries export serves all later ones
    has_added_folders = False  # `os.add_dll_directory` adds to the search

    def __init__(self, host: Host, rules: Rules) -> None:
        self._host = host
        self._runtime = host.runtime
        self._rules = rules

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
