"""Syntax trees of Python code, the same whichever Python runs abisolve and whichever the code was written for.

`nodes` has the kinds of node, and `parser` is the only module that knows the parsing library. `imports` and
`conditions` say what some of the nodes mean.
"""

import re
from collections.abc import Iterator

from abisolve.facts.extract.syntax.nodes import Block, Node

_STATEMENT = re.compile(rb"(?s).+?(?:\n(?=[A-Za-z_@])(?!(?:else|elif|except|finally)\b)|\Z)")


def parse_source(data: bytes, wanted: str = "") -> Block | None:
    """A module's statements, or None if the code is too large or is not valid in any version of Python.

    With a `wanted` word, the functions that lack it and the strings in triple quotes may be emptied, to save time.
    """
    from abisolve.facts.extract.syntax.parser import parse  # a run that finds its facts in the cache never needs it

    return parse(data, wanted)


def parse_statements(data: bytes, pattern: bytes) -> Iterator[Node]:
    """The top-level statements that match a pattern, each parsed alone. For code that cannot be parsed whole."""
    search = re.compile(pattern).search
    for match in _STATEMENT.finditer(data):
        if search(match[0]):
            yield from parse_source(match[0]) or ()
