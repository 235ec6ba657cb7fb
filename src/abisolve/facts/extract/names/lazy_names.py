"""The names that a module makes as it runs, through `__getattr__` or a lazy table, as far as its source shows them."""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from abisolve.facts.extract.syntax import nodes
from abisolve.facts.extract.syntax.nodes import Block, Node

_DOTTED = re.compile(r"[\w.:]+")
_ANSWERS = nodes.Return, nodes.Assignment, nodes.Import
_ONLY_REPORTS = re.compile(r"(?i)warn|format|debug|info|log|print|repr|isinstance|Error$")


class Openness(IntEnum):
    """How far a module may have names that its source does not show."""

    CLOSED = 0  # it has none
    TABLES = 1  # only those in tables that seem to be all here
    OPEN = 2  # any name that the package's code has anywhere
    OPAQUE = 3  # any name at all


class Table(NamedTuple):
    """The names among the strings that went into a value."""

    strings: frozenset[str] = frozenset()
    keys: frozenset[str] = frozenset()  # those that `in` would find
    retired: frozenset[str] = frozenset()  # keys whose entry is a message and None, as in JAX's tables


class LazyNames:
    """Follows the strings in a module's variables, and gathers those that its `__getattr__` answers to."""

    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self.served: set[str] = set()
        self.refused: set[str] = set()  # it has a message of its own for these, which it raises
        self.openness = Openness.CLOSED
        self._parameter = ""

    def widen(self, openness: Openness) -> None:
        self.openness = max(self.openness, openness)

    def table_of(self, value: Node, is_key: bool = True) -> Table:
        """The strings in an expression, and in the variables that it uses."""
        strings: set[str] = set()
        keys: set[str] = set()
        retired: set[str] = set()
        pending = [(value, is_key)]
        while pending:
            node, is_key = pending.pop()
            match node:
                case nodes.Text(value=text) if _DOTTED.fullmatch(text):
                    strings.update(re.split("[.:]", text))
                    keys.update([text] * is_key)
                case nodes.Name(name=name) if table := self.tables.get(name):
                    strings |= table.strings
                    keys.update(table.keys if is_key else ())
                    retired |= table.retired
                case nodes.Pair(parts=[nodes.Text(value=key), nodes.Collection(parts=[_, nodes.Name(name="None")])]):
                    (retired if _has_message(node) else strings).add(key)
                case nodes.Collection(parts=rows):
                    for row in rows:  # a list of tuples is a table too
                        cells = row.parts if isinstance(row, nodes.Collection) else [row]
                        pending += ((cell, is_key and not place) for place, cell in enumerate(cells))
                case nodes.Pair(parts=[key, entry]):
                    pending += (key, is_key), (entry, False)
                case _:
                    pending += ((part, is_key) for part in node.parts)
        return Table(frozenset(strings), frozenset(keys), frozenset(retired))

    def follow(self, statement: Node) -> None:
        """Note the strings that a statement puts into a variable."""
        match statement:
            case nodes.Assignment(targets=targets, value=value):
                for target in targets:
                    if isinstance(target, nodes.Name):
                        self._store(target.name, value)
                    elif isinstance(target, nodes.Subscript):
                        self._store(_variable_of(target), statement)
            case nodes.Update(parts=[target, *_]) | nodes.Call(function=nodes.Attribute(owner=target)):
                self._store(_variable_of(target), statement)
            case nodes.For(target=target, iterable=iterable):
                for part in nodes.walk([target]):
                    self._store(nodes.last_name(part), iterable)

    def _store(self, variable: str, value: Node) -> None:
        table = self.table_of(value)
        if variable and (any(table) or isinstance(value, nodes.Collection | nodes.Dictionary)):
            self.tables[variable] = table
        else:
            self.tables.pop(variable, None)

    def made_by_call(self, value: Node, *, with_stub: bool) -> None:
        """Note a `__getattr__` that some function makes. The tables that it is given are taken to be its names."""
        given = [part for part in value.parts[1:] if self._is_table(part)] if isinstance(value, nodes.Call) else []
        self._serve(given)
        self.widen(Openness.TABLES if given or with_stub else Openness.OPEN)

    def replaced_by(self, value: Node) -> None:
        """Note that the module puts another object in its place in `sys.modules`."""
        self._serve([value])
        self.widen(Openness.OPEN if self.table_of(value).keys - {"__file__"} else Openness.OPAQUE)

    def read_getattr(self, function: nodes.Function) -> None:
        """Note what a `__getattr__` function answers to."""
        names = (node.name for node in nodes.walk(function.parameters) if isinstance(node, nodes.Name))
        self._parameter = next(names, "")
        if not self._read(function.body) and not any(map(self._is_parameter, nodes.walk(function.body))):
            self.widen(Openness.OPAQUE)

    def _read(self, block: Iterable[Node]) -> bool:
        """Read code that any name may reach. Return whether it has ended for all names but those that were served."""
        for node in block:
            self.follow(node)
            match node:
                case nodes.Raise():
                    return True
                case nodes.If(test=test) if gate := self._gate(test):
                    is_equal, subjects = gate
                    matched, others = (node.body, node.otherwise) if is_equal else (node.otherwise, node.body)
                    if is_equal and _only_raises(matched):
                        self.refused.update(*(self.table_of(subject).keys for subject in subjects))
                    elif not is_equal or any(isinstance(part, _ANSWERS) for part in nodes.walk(matched)):
                        self._admit(subjects)
                    if self._read(others) and not is_equal:
                        return True
                case nodes.Subscript(parts=[table, key]) if self._is_parameter(key):
                    if nodes.last_name(getattr(table, "function", table)) != "globals":
                        self._admit([table])
                case nodes.Call() if any(map(self._is_parameter, node.parts[1:])):
                    self._read_call(node)
                case nodes.Formatted(template=template) if " " in template:
                    pass  # a message
                case nodes.Name() if self._is_parameter(node):
                    self.widen(Openness.OPEN)
                case _:
                    self._read(node.parts)
        return False

    def _read_call(self, call: nodes.Call) -> None:
        """Note a call that is given the name."""
        if isinstance(call.function, nodes.Attribute) and call.name in ("get", "pop"):
            self._admit([call.function.owner])
        elif call.name in ("getattr", "hasattr", "__getattr__", "__getattribute__"):
            self.widen(Openness.OPAQUE)
        elif not _ONLY_REPORTS.search(call.name):
            self.made_by_call(call, with_stub=False)

    def _gate(self, test: Node) -> tuple[bool, list[Node]] | None:
        """For a test such as `name in TABLE`: whether it holds for the listed names or for the rest, and the lists."""
        match test:
            case nodes.Comparison(left=left, operator=operator, right=right) if self._is_parameter(left):
                return (operator in ("==", "in"), [right]) if operator in ("==", "in", "!=", "not in") else None
            case nodes.Logical(operator=word):
                gates = [gate for gate in map(self._gate, test.parts) if gate and gate[0]]
                if gates and (word == "and" or len(gates) == len(test.parts)):
                    return True, [subject for _, subjects in gates for subject in subjects]
        return None

    def _admit(self, subjects: Block) -> None:
        """Note that the names in some values are answered to."""
        self._serve(subjects)
        for subject in subjects:
            listed = subject.parts if isinstance(subject, nodes.Collection) else [subject]
            if len(nodes.strings(listed)) < len(listed):
                self.widen(Openness.TABLES if self._is_table(subject) else Openness.OPAQUE)

    def _serve(self, values: Block) -> None:
        for table in map(self.table_of, values):
            self.served |= table.strings
            self.refused |= table.retired

    def _is_table(self, node: Node) -> bool:
        is_literal = isinstance(node, nodes.Collection | nodes.Dictionary)
        return is_literal or (not isinstance(node, nodes.Text) and _variable_of(node) in self.tables)

    def _is_parameter(self, node: Node) -> bool:
        return isinstance(node, nodes.Name) and node.name == self._parameter


def _variable_of(node: Node) -> str:
    """The variable at the start of an expression such as `table["key"].keys()`."""
    while isinstance(node, nodes.Subscript | nodes.Attribute | nodes.Call):
        node = node.parts[0]
    return nodes.last_name(node)


def _only_raises(block: Block) -> bool:
    ends_so = bool(block) and isinstance(block[-1], nodes.Raise)
    return ends_so and not any(isinstance(node, nodes.Return) for node in nodes.walk(block))


def _has_message(node: Node) -> bool:
    return any(" " in text for text in nodes.strings(nodes.walk([node])))
