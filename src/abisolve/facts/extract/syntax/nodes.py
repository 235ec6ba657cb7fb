"""The nodes of a syntax tree. Only the syntax that some fact depends on has a class; the rest is a plain `Node`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property


class Node:
    """A statement or an expression. `parts` are all the nodes directly inside it."""

    def __init__(self, parts: Sequence[Node] = ()) -> None:
        self.parts = parts


Block = Sequence[Node]


class Conditional(Node):
    """Code whose parts may not run: `a or b`, `a if b else c`, a lambda, `while` or `match`."""


class Logical(Conditional):
    """`a and b`, or `a or b`."""

    def __init__(self, operator: str, parts: Block) -> None:
        self.operator, self.parts = operator, parts


class Comprehension(Node):
    """A comprehension or a generator expression."""


class Collection(Node):
    """A list, a tuple or a set."""


class Dictionary(Node):
    """A dictionary that is written out."""


class Pair(Node):
    """A key and its value, in a dictionary."""


class Operation(Node):
    """An operator between two values, such as `a / b`."""


class Subscript(Node):
    """`a[b]`. The first part is `a`."""


class Slice(Node):
    """`a:b` in a subscript. `text` is as it was written."""

    def __init__(self, text: str, parts: Block) -> None:
        self.text, self.parts = text, parts


class Update(Node):
    """`a += b`, or the like."""


class Delete(Node):
    """A `del` statement."""


class Binder(Node):
    """Code that binds names in it and is no assignment: the target of `as` or `:=`, a `case`, or a type alias."""


class Not(Node):
    """`not a`."""


class Raise(Node):
    """A `raise` statement."""


class Return(Node):
    """A `return` statement."""


class Text(Node):
    """A string literal."""

    def __init__(self, value: str) -> None:
        self.value, self.parts = value, ()


class Number(Node):
    """A whole number, as it was written."""

    def __init__(self, text: str) -> None:
        self.text, self.parts = text, ()


class Formatted(Node):
    """An f-string or a t-string. `template` has `{}` in the place of each field."""

    def __init__(self, template: str, parts: Block) -> None:
        self.template, self.parts = template, parts


class Name(Node):
    """A variable, or `True`, `False` or `None`."""

    def __init__(self, name: str) -> None:
        self.name, self.parts = name, ()


class Attribute(Node):
    """`owner.name`."""

    def __init__(self, owner: Node, name: str) -> None:
        self.owner, self.name, self.parts = owner, name, (owner,)


class Call(Node):
    """A call. `name` is the last word of what is called, such as `CDLL`."""

    def __init__(self, function: Node, arguments: Block, keywords: Mapping[str, Node]) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords
        self.name, self.parts = last_name(function), (function, *arguments, *keywords.values())


class Comparison(Node):
    """One comparison, such as `left not in right`. A chain of them is a plain node."""

    def __init__(self, left: Node, operator: str, right: Node) -> None:
        self.left, self.operator, self.right, self.parts = left, operator, right, (left, right)


class Assignment(Node):
    """`a = b = value`. Its annotation is not among its parts."""

    def __init__(self, targets: Block, value: Node, annotation: Block = ()) -> None:
        self.targets, self.value, self.annotation, self.parts = targets, value, annotation, (*targets, value)


class Import(Node):
    """`import names`, or `from source import names`. A relative `source` starts with its dots."""

    def __init__(self, source: str | None, names: Sequence[str], aliases: Sequence[str] = ()) -> None:
        """`aliases` has the name after each `as`, which is empty where there is none."""
        self.source, self.names, self.aliases, self.parts = source, names, aliases or [""] * len(names), ()


class If(Node):
    """An `if` statement. An `elif` is another, in `otherwise`."""

    def __init__(self, test: Node, body: Block, otherwise: Block) -> None:
        self.test, self.body, self.otherwise, self.parts = test, body, otherwise, (test, *body, *otherwise)


class For(Node):
    def __init__(self, target: Node, iterable: Node, body: Block, otherwise: Block) -> None:
        self.target, self.iterable, self.body, self.otherwise = target, iterable, body, otherwise
        self.parts = (target, iterable, *body, *otherwise)


class With(Node):
    def __init__(self, managers: Block, body: Block) -> None:
        self.managers, self.body, self.parts = managers, body, (*managers, *body)


class Handler(Node):
    """An `except` clause. `caught` is empty in a bare one."""

    def __init__(self, caught: Block, body: Block) -> None:
        self.caught, self.body, self.parts = caught, body, (*caught, *body)


class Try(Node):
    def __init__(self, body: Block, handlers: Sequence[Handler], otherwise: Block, final: Block) -> None:
        self.body, self.handlers, self.otherwise, self.final = body, handlers, otherwise, final
        self.parts = (*body, *handlers, *otherwise, *final)


class Class(Node):
    """A class. `header` has its decorators and its bases."""

    def __init__(self, name: str, header: Block, body: Block) -> None:
        self.name, self.header, self.body, self.parts = name, header, body, (*header, *body)


class Function(Node):
    """A function. Most are never looked into, so `read` gives its other pieces when they are asked for."""

    def __init__(self, name: str, decorators: Block, read: Callable[[str], Block]) -> None:
        self.name, self.decorators, self._read = name, decorators, read

    @cached_property
    def body(self) -> Block:
        return self._read("body")

    @property
    def parameters(self) -> Block:
        return self._read("parameters")

    @property
    def written_parameters(self) -> Block:
        """The text of each parameter, and of a bare `*` or `/`."""
        return self._read("written")

    @property
    def defaults(self) -> Block:
        """The default values of its parameters."""
        return self._read("value")

    @property
    def annotations(self) -> Block:
        """Those of its parameters and of its result."""
        return self._read("type")

    @cached_property
    def parts(self) -> Block:  # type: ignore[override]
        return (*self.decorators, *self.parameters, *self.body)


def last_name(node: Node) -> str:
    """The name of a variable or an attribute. Empty for any other node."""
    return node.name if isinstance(node, Name | Attribute) else ""


def dotted_name(node: Node) -> str:
    """`a.b.c` as text. Empty for a node that is not a variable or a chain of attributes on one."""
    if isinstance(node, Attribute):
        return (owner := dotted_name(node.owner)) and f"{owner}.{node.name}"
    return last_name(node)


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """Some nodes and all that is inside them, in the order of the source."""
    pending = list(nodes)[::-1]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.parts)


def strings(nodes: Iterable[Node]) -> list[str]:
    """The values of those nodes that are string literals."""
    return [node.value for node in nodes if isinstance(node, Text)]
