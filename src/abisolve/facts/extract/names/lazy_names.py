"""The names that a module makes as it runs, through `__getattr__` or a lazy table, as far as its source shows them."""

import re
from enum import IntEnum
from typing import NamedTuple

from abisolve.facts.extract.syntax import nodes
from abisolve.facts.extract.syntax.nodes import Block, Node

_DOTTED = re.compile(r"[\w.:]+")
_ANSWERS = nodes.Return, nodes.Assignment, nodes.Import
_KEEPS_KEYS = {"set", "frozenset", "list", "tuple", "dict", "sorted", "keys", "items", "copy"}
_ADDS = {"append", "extend", "insert", "add", "update", "setdefault"}
_MAX_COPIES = 5_000_000  # of strings from one table to another, in one module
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
    openness: Openness = Openness.TABLES  # more, if it has keys that are not written out


class LazyNames:
    """Follows the strings in a module's variables, and gathers those that its `__getattr__` answers to."""

    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self.served: set[str] = set()
        self.refused: set[str] = set()  # it has a message of its own for these, which it raises
        self.openness = Openness.CLOSED
        self.forwards = False  # its `__getattr__`, or the object in its place, hands any name on
        self.getters: dict[str, LazyNames] = {}  # the variables that hold a `__getattr__` which has been read
        self._parameter = ""
        self._qualified, self._prefix = "", ""  # a variable that holds the name after its module's, and what that adds
        self._copies = 0
        self._first_set_in: dict[str, Block] = {}

    def widen(self, openness: Openness) -> None:
        self.openness = max(self.openness, openness)

    def table_of(self, value: Node, is_key: bool = True) -> Table:
        """The strings in an expression, and in the variables that it uses."""
        strings: set[str] = set()
        keys: set[str] = set()
        retired: set[str] = set()
        pending, openness = [(value, is_key)], Openness.TABLES
        while pending:
            node, is_key = pending.pop()
            match node:
                case nodes.Text(value=text) if _DOTTED.fullmatch(text):
                    strings.update(re.split("[.:]", text))
                    keys.update([text] * is_key)
                case nodes.Name(name=name) if table := self.tables.get(name):
                    self._copies += len(table.strings) + len(table.retired)
                    if self._copies > _MAX_COPIES:
                        self.widen(Openness.OPAQUE)
                        return Table(openness=Openness.OPAQUE)
                    strings |= table.strings
                    keys.update(table.keys if is_key else ())
                    retired |= table.retired
                    # An empty one is filled by code that is not followed.
                    filled = table.openness if table.strings or table.retired else max(table.openness, Openness.OPEN)
                    openness = max(openness, filled) if is_key else openness
                case nodes.Pair(parts=[nodes.Text(value=key), nodes.Collection(parts=[_, nodes.Name(name="None")])]):
                    (retired if _has_message(node) else strings).add(key)
                case nodes.Collection(parts=rows):
                    for row in rows:  # a list of tuples is a table too
                        cells = row.parts if isinstance(row, nodes.Collection) else [row]
                        pending += ((cell, is_key and not place) for place, cell in enumerate(cells))
                case nodes.Comprehension(parts=[item, Node(parts=[nodes.Name() as variable, listed])]) if _is_just(
                    item, variable.name
                ):
                    pending.append((listed, is_key))
                case nodes.Pair(parts=[key, entry]):
                    pending += (key, is_key), (entry, False)
                case nodes.Call(name=name, function=function) if name in _KEEPS_KEYS:
                    strings.update(node.keywords)
                    keys.update(node.keywords if is_key else ())
                    pending += ((part, is_key) for part in (*function.parts, *node.arguments))
                case _:
                    openness = max(openness, _openness_of(node)) if is_key else openness
                    pending += ((part, is_key) for part in node.parts)
        return Table(frozenset(strings), frozenset(keys), frozenset(retired), openness)

    def follow(self, statement: Node, block: Block) -> None:
        """Note the strings that a statement of a block puts into a variable."""
        match statement:
            case nodes.Assignment(targets=targets, value=value):
                for target in targets:
                    if isinstance(target, nodes.Name):
                        is_anew = self._first_set_in.setdefault(target.name, block) is block
                        self._store(target.name, value, is_anew=is_anew)
                    elif isinstance(target, nodes.Subscript):
                        self._store(_variable_of(target), nodes.Dictionary([nodes.Pair([target.parts[-1], value])]))
            case nodes.Update(parts=[target, *values]):
                self._store(_variable_of(target), nodes.Operation(values))
            case nodes.Call(function=nodes.Attribute(owner=target), name=name) if name in _ADDS:
                added = nodes.Call(nodes.Name("dict"), statement.arguments, statement.keywords)
                self._store(_variable_of(target), added)
            case nodes.For(target=target, iterable=iterable):
                for part in nodes.walk([target]):
                    self._store(nodes.last_name(part), iterable)

    def _store(self, variable: str, value: Node, *, is_anew: bool = False) -> None:
        """Add to what a variable may hold. An assignment in a branch of its own takes nothing out."""
        table, before = self.table_of(value), self.tables.pop(variable, None)
        if before and not is_anew:
            self._copies += len(before.strings) + len(before.retired)
            if self._copies > _MAX_COPIES:
                self.widen(Openness.OPAQUE)
                self.tables[variable] = Table(openness=Openness.OPAQUE)
                return
            joined = before.strings | table.strings, before.keys | table.keys, before.retired | table.retired
            self.tables[variable] = Table(*joined, max(before.openness, table.openness))
        elif variable and (table.strings or table.retired or isinstance(value, nodes.Collection | nodes.Dictionary)):
            self.tables[variable] = table

    def made_by_call(self, value: Node, *, with_stub: bool) -> None:
        """Note a `__getattr__` that some function makes. The tables that it is given are taken to be its names."""
        given = [part for part in value.parts[1:] if self._is_table(part)] if isinstance(value, nodes.Call) else []
        self.widen(self._serve(given) if given or with_stub else Openness.OPEN)

    def replaced_by(self, value: Node) -> None:
        """Note that the module puts another object in its place in `sys.modules`."""
        self._serve([value])
        has_table = isinstance(value, nodes.Call) and any(map(self._is_lazy_table, value.parts[1:]))
        self.forwards |= not has_table
        self.widen(Openness.OPEN if has_table else Openness.OPAQUE)

    def _is_lazy_table(self, node: Node) -> bool:
        return isinstance(node, nodes.Name) and self._is_table(node)

    @classmethod
    def from_factory(cls, block: Block, factory: str, module: str) -> "LazyNames | None":
        """The names of the `__getattr__` that a function in a block makes for a module, as pydantic's does."""
        lazy = cls()
        for node in block:
            lazy.follow(node, block)
            match node:
                case nodes.Function(name=name) if name == factory and len(node.parameters) == 1:
                    match node.body:
                        case [*_, nodes.Function() as inner, nodes.Return(parts=[nodes.Name(name=returned)])]:
                            if returned == inner.name:
                                lazy._prefix = module
                                lazy.read_getattr(inner)
                                return lazy
        return None

    def adopt(self, other: "LazyNames") -> None:
        """Note that any name is handed to another `__getattr__`."""
        self.served |= other.served
        self.refused |= other.refused
        self.forwards |= other.forwards
        self.widen(max(other.openness, Openness.TABLES))

    def read_getattr(self, function: nodes.Function) -> None:
        """Note what a `__getattr__` function answers to."""
        names = (node.name for node in nodes.walk(function.parameters) if isinstance(node, nodes.Name))
        self._parameter = next(names, "")
        before, self.openness = self.openness, Openness.CLOSED
        if not self._read(function.body) and not any(map(self._is_parameter, nodes.walk(function.body))):
            self.widen(Openness.OPAQUE)
        self.forwards |= self.openness is Openness.OPAQUE
        self.widen(before)

    def _read(self, block: Block) -> bool:
        """Read code that any name may reach. Return whether it has ended for all names but those that were served."""
        for node in block:
            self.follow(node, [node])
            match node:
                case nodes.Raise():
                    return True
                case nodes.Assignment(
                    targets=[nodes.Name(name=variable)], value=nodes.Formatted(template="{}:{}" | "{}.{}" as template)
                ) if self._prefix and not self._qualified and self._is_parameter(node.value.parts[-1].parts[0]):
                    self._qualified, self._prefix = variable, self._prefix + template[2]
                case nodes.If(test=test) if gate := self._gate(test):
                    is_equal, subjects = gate
                    matched, others = (node.body, node.otherwise) if is_equal else (node.otherwise, node.body)
                    if is_equal and _only_raises(matched) and not _has_other_conditions(test):
                        self.refused.update(*(self._bare(self.table_of(subject).keys) for subject in subjects))
                    elif not is_equal or any(isinstance(part, _ANSWERS) for part in nodes.walk(matched)):
                        self._admit(subjects)
                    if self._read(others) and not is_equal:
                        return True
                case nodes.Subscript(parts=[table, key]) if self._is_parameter(key):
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
        if call.name in self.getters:
            self.adopt(self.getters[call.name])
        elif isinstance(call.function, nodes.Attribute) and call.name in ("get", "pop"):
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
        for subject in subjects:
            if nodes.last_name(getattr(subject, "function", subject)) == "globals":
                continue  # those need no `__getattr__`
            openness = self._serve([subject])
            listed = subject.parts if isinstance(subject, nodes.Collection) else [subject]
            if len(nodes.strings(listed)) < len(listed):
                self.widen(openness if self._is_table(subject) else Openness.OPAQUE)

    def _serve(self, values: Block) -> Openness:
        """Note the names in some tables. Return how far those may have others."""
        tables = list(map(self.table_of, values))
        for table in tables:
            self.served |= self._bare(table.keys) if self._qualified else table.strings
            self.refused |= table.retired
        return max((table.openness for table in tables), default=Openness.TABLES)

    def _bare(self, keys: frozenset[str]) -> set[str]:
        """The names among a table's keys. Where each key has a module's name first, only those of this module."""
        prefix = self._prefix if self._qualified else ""
        return {key.removeprefix(prefix) for key in keys if key.startswith(prefix) or key.isidentifier()}

    def _is_table(self, node: Node) -> bool:
        is_literal = isinstance(node, nodes.Collection | nodes.Dictionary)
        return is_literal or (not isinstance(node, nodes.Text) and _variable_of(node) in self.tables)

    def _is_parameter(self, node: Node) -> bool:
        return isinstance(node, nodes.Name) and node.name in (self._parameter, self._qualified)


def _openness_of(node: Node) -> Openness:
    """How far one step of an expression may give keys that are not written in it."""
    match node:
        case nodes.Formatted() | nodes.Call(name="dir" | "vars") | nodes.Attribute(name="__all__" | "__dict__"):
            return Openness.OPAQUE
        case nodes.Operation() if nodes.strings(node.parts):
            return Openness.OPAQUE
        case nodes.Name() | nodes.Call() | nodes.Attribute():
            return Openness.OPEN
    return Openness.TABLES


def _is_just(item: Node, variable: str) -> bool:
    """Whether an item, or its key, is a variable as it stands, or after a module's name as in `f"a.b:{variable}"`."""
    key = item.parts[0] if isinstance(item, nodes.Pair) else item
    if isinstance(key, nodes.Formatted) and re.fullmatch(r"[\w.]+[.:]\{}", key.template):
        key = key.parts[-1].parts[0]
    return isinstance(key, nodes.Name) and key.name == variable


def _has_other_conditions(test: Node) -> bool:
    return any(isinstance(node, nodes.Logical) and node.operator == "and" for node in nodes.walk([test]))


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
