"""The names that a module's code puts into its namespace as into a dictionary, such as through `globals()`.

Any use of the namespace that is not known to be harmless, or whose names cannot be listed, may add any name at all.
"""

import re
from collections.abc import Iterable, Mapping

from abisolve.facts.extract.names.lazy_names import LazyNames, Openness
from abisolve.facts.extract.syntax import nodes
from abisolve.facts.extract.syntax.nodes import Node

_MENTION = re.compile(
    r"""globals\(\)|(?:modules(?:\[|\.get\()|import_module\(|__import__\()\s*+(?:__name__|["'][\w.]++["']\])"""
)
_FINDS_MODULE = "get", "import_module", "__import__"
_READING_METHODS = {"get", "keys", "items", "values", "copy", "pop", "__contains__", "__getitem__"}
_READING_FUNCTIONS = {
    *("list", "set", "sorted", "dict", "tuple", "frozenset", "len", "eval", "dir", "getattr", "hasattr", "delattr"),
    *("__import__", "format", "format_map", "get_type_hints", "getmembers", "isinstance", "testmod", "DocTestSuite"),
}


class NamespaceWrites:
    """Follows a module's namespace through its code."""

    def __init__(self, module: str, lazy: LazyNames) -> None:
        self.copied: list[str] = []  # what it takes all of `__all__` from, as it is written: `np`, `np.lib`
        self._module, self._lazy = module, lazy
        self._variables: set[str] = set()  # those of the module that stand for the namespace

    def may_be_in(self, code: str) -> bool:
        """Whether some code is worth reading."""
        has_variable = self._variables and not self._variables.isdisjoint(re.findall(r"\w+", code))
        return bool(has_variable or _MENTION.search(code))

    def read(self, block: Iterable[Node]) -> None:
        """Note the uses in some statements of the top level, and in the functions that they define."""
        for node in block:
            self._read(node, self._variables, {}, is_top=True)

    def _read(self, node: Node, variables: set[str], keys: Mapping[str, Node], *, is_top: bool) -> None:
        """`keys` has the values that each loop variable goes through."""

        def is_namespace(part: Node) -> bool:
            return self._is_namespace(part, variables, is_top)

        parts = node.parts
        match node:
            case nodes.If(test=nodes.Comparison(right=nodes.Text(value="__main__"), operator="==")):
                parts = node.otherwise
            case nodes.Function() | nodes.Class():
                is_top, keys = False, {}
                variables = variables if isinstance(node, nodes.Class) else self._variables_in(node, variables)
                if isinstance(node, nodes.Function) and node.name == "__getattr__" and node.parameters:
                    keys = {nodes.last_name(part): nodes.Collection() for part in nodes.walk(node.parameters)}
            case nodes.For(target=target, iterable=iterable):
                first = target if isinstance(target, nodes.Name) else next(iter(target.parts), target)
                keys = {**keys, nodes.last_name(first): iterable}
                parts = [part for part in parts if not is_namespace(part)]
            case nodes.Assignment(targets=[nodes.Name(name=name)], value=value) if is_namespace(value):
                variables.add(name)
                return
            case nodes.Assignment(targets=targets, value=value):
                parts = [value, *(target for target in targets if not isinstance(target, nodes.Name))]
                for target in nodes.walk(targets):
                    if isinstance(target, nodes.Subscript) and is_namespace(target.parts[0]):
                        self._write(target.parts[-1], keys)
                    elif isinstance(target, nodes.Attribute) and is_namespace(target.owner):
                        self._write(nodes.Text(target.name), keys)
                # `sys.modules[__name__] = other` and `sys.modules["alias"] = sys.modules[__name__]` add no name.
                if any(nodes.last_name(part) == "modules" for target in targets for part in target.parts):
                    parts = [part for part in parts if not is_namespace(part)]
            case nodes.Call(name="setattr", arguments=[target, key, *rest]) if is_namespace(target):
                self._write(key, keys)
                parts = rest
            case nodes.Call(function=nodes.Attribute(owner=owner), name=name) if is_namespace(owner):
                if name not in _READING_METHODS:
                    self._lazy.served.update(node.keywords)
                    for key in node.arguments[:1]:
                        self._write(key, keys) if name == "setdefault" else self._write_all(key)
                parts = parts[1:]
            case nodes.Call(name="exec", arguments=[_]) if is_top:
                self._lazy.widen(Openness.OPAQUE)
            case nodes.Call(name=name) if name in _READING_FUNCTIONS:
                parts = [part for part in parts if not is_namespace(part)]
            case _ if is_namespace(node):
                self._lazy.widen(Openness.OPAQUE)
                return
            case nodes.Subscript() | nodes.Attribute() | nodes.Comparison() | nodes.Operation() | nodes.Delete():
                parts = [part for part in parts if not is_namespace(part)]
            case nodes.Comprehension():
                parts = [
                    inner
                    for part in parts
                    for inner in (part.parts if type(part) is Node else [part])  # its `for` and `if` clauses
                    if not is_namespace(inner)
                ]
        for part in parts:
            self._read(part, variables, keys, is_top=is_top)

    def _variables_in(self, function: nodes.Function, outer: set[str]) -> set[str]:
        """Those of some variables that a function does not hide with a parameter or a variable of its own."""
        inside = nodes.walk(function.body if outer else ())
        assigned = (target for node in inside if isinstance(node, nodes.Assignment) for target in node.targets)
        return outer - {node.name for node in (*function.parameters, *assigned) if isinstance(node, nodes.Name)}

    def _is_namespace(self, node: Node, variables: set[str], is_top: bool) -> bool:
        match node:
            case nodes.Name(name=name):
                return name in variables
            case nodes.Call(function=nodes.Name(name=name), parts=[_]):
                return name == "globals" or (is_top and name in ("locals", "vars"))
            case nodes.Call(name="vars", arguments=[inner]) | nodes.Attribute(name="__dict__", owner=inner):
                return self._is_namespace(inner, variables, is_top)
            case nodes.Subscript(parts=[table, key]) if nodes.last_name(table) == "modules":
                return nodes.last_name(key) == "__name__" or nodes.strings([key]) == [self._module]
            case nodes.Call(name=name, arguments=[nodes.Name(name="__name__")]):
                return name in _FINDS_MODULE
        return False

    def _write(self, key: Node, keys: Mapping[str, Node]) -> None:
        """Note that the name which an expression gives is bound."""
        match key:
            case nodes.Text(value=name):
                self._lazy.served.add(name)
            case nodes.Name(name=name) if name in keys:
                self._write_all(keys[name])
            case nodes.Attribute(name="name", owner=nodes.Name(name=member)) if _loops_over_a_variable(member, keys):
                self._lazy.widen(Openness.OPEN)  # the members of an enum, which some class lists
            case _:
                self._lazy.widen(Openness.OPAQUE)

    def _write_all(self, names: Node) -> None:
        """Note that the items of a list, or the keys of a dictionary, are bound."""
        if isinstance(names, nodes.Attribute) and names.name == "__all__":
            self.copied.append(nodes.dotted_name(names.owner))
            return
        table = self._lazy.table_of(names)
        self._lazy.served |= table.keys
        if table.openness > Openness.TABLES:
            self._lazy.widen(Openness.OPAQUE)


def _loops_over_a_variable(member: str, keys: Mapping[str, Node]) -> bool:
    """Whether it is the inner variable of `for enum in (A, B): for member in enum`, or that of `for member in A`."""
    source = keys.get(member)
    return isinstance(source, nodes.Name) and (source.name in keys or source.name.lstrip("_").istitle())
