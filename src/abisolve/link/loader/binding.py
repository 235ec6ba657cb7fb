"""What all loaders do alike once an object is mapped: check it, and say what it lacks."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable

from abisolve.link.loader.interface import LoadedObject, Process, Traits, Unresolved
from abisolve.link.loader.tree import Tree
from abisolve.model.facts import SharedObject, Unreadable
from abisolve.model.object_names import namespace_prefixes, stem
from abisolve.model.package import Host
from abisolve.model.remarks import Cause
from abisolve.model.rules import Rules


class BindingLoader(ABC):
    """A `Loader` that binds all symbols at once, as CPython asks. A subclass says where each is looked for."""

    traits = Traits()

    def __init__(self, host: Host, rules: Rules) -> None:
        self._host = host
        self._runtime = host.runtime
        self._rules = rules

    @abstractmethod
    def start(self, tree: Tree) -> Process: ...

    @abstractmethod
    def expected_library(self, facts: SharedObject, symbol: str) -> str | None: ...

    @abstractmethod
    def unplaced_symbols(self, facts: SharedObject, scope: Iterable[LoadedObject]) -> frozenset[str]: ...

    @abstractmethod
    def _lacks(self, node: LoadedObject, facts: SharedObject) -> Unresolved:
        """What an object for this machine lacks, other than libraries."""

    def unresolved(self, node: LoadedObject) -> Unresolved:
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
        """Some imports, less those that an interpreter which is only described is trusted to export."""
        assumed, absent = self._runtime.assumed_symbols, self._runtime.absent_symbols
        if not assumed:
            return frozenset(symbols)
        return frozenset(symbol for symbol in symbols if symbol in absent or not symbol.startswith(assumed))

    def _unexplained(self, node: LoadedObject, symbols: Collection[str]) -> list[str]:
        """Those of some undefined imports, which name no library, that no missing or unreadable one could have."""
        if not symbols or any(isinstance(other.facts, Unreadable) for other in node.local_scope):
            return []
        missing_libraries = {name for other in (*node.global_scope, *node.local_scope) for name in other.missing}
        return [symbol for symbol in symbols if not self._may_be_in(missing_libraries, symbol, node)]

    def _may_be_in(self, missing_libraries: set[str], symbol: str, node: LoadedObject) -> bool:
        """Whether one of the missing libraries could be the home of a symbol."""
        answers = {name: self._rules.may_export(name, symbol) for name in missing_libraries}
        if any(answers.values()):
            return True
        unruled = [stem(name).removeprefix("lib").lower() for name, answer in answers.items() if answer is None]
        if not unruled:
            return False
        # A library is often named after its namespace or its C prefix.
        word = "".join(filter(str.isalpha, "".join(namespace_prefixes(symbol)[:1]).removeprefix("_ZN"))).lower()
        if word and any(word in name or name in word for name in unruled):
            return True
        # A missing libGL does not explain a c10:: symbol when a library that is there has the rest of c10.
        return not any(other.shares_namespace(symbol) for other in node.dependencies.values() if other.member)
