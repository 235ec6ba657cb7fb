"""Sets of platforms, each a system with a minor version of Python 3, and the set on which a test holds.

A fact belongs to a file, whatever the target. So a need carries the set on which it arises, as one bit for each.
"""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import product
from typing import Any, NamedTuple, get_args

from abisolve.facts.extract.syntax import nodes
from abisolve.facts.extract.syntax.conditions import holds_on, is_never_true_at_import
from abisolve.facts.extract.syntax.nodes import Node
from abisolve.model.package import SystemName

_MINORS = range(7, 23)
_PLATFORMS: list[tuple[SystemName, int]] = list(product(get_args(SystemName), _MINORS))
EVERYWHERE = (1 << len(_PLATFORMS)) - 1
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">=": operator.ge, ">": operator.gt,
}  # fmt: skip


class Truth(NamedTuple):
    """The platforms on which a test certainly holds, and those on which it certainly does not."""

    holds: int = 0
    fails: int = 0


def platform_bit(system: SystemName, minor: int) -> int:
    """The set of one platform. A Python beyond those that are told apart counts as the nearest."""
    return 1 << _PLATFORMS.index((system, max(_MINORS[0], min(minor, _MINORS[-1]))))


def where(test: Callable[[SystemName, int], object]) -> int:
    """The set of the platforms that pass a test."""
    return sum(1 << place for place, platform in enumerate(_PLATFORMS) if test(*platform))


def truth_of(test: Node, constants: Mapping[str, Truth]) -> Truth:
    """Where a test holds. `constants` are the variables that hold the outcome of one, such as `PY3`."""
    match test:
        case nodes.Name(name="True" | "False" as value):
            return Truth(EVERYWHERE, 0) if value == "True" else Truth(0, EVERYWHERE)
        case _ if is_never_true_at_import(test):
            return Truth(0, EVERYWHERE)
        case nodes.Name(name=name):
            return constants.get(name, Truth())
        case nodes.Not(parts=[operand]):
            return Truth(*reversed(truth_of(operand, constants)))
        case nodes.Logical(operator=word):
            holds, fails = zip(*(truth_of(part, constants) for part in test.parts), strict=True)
            first, second = (operator.and_, operator.or_) if word == "and" else (operator.or_, operator.and_)
            return Truth(reduce(first, holds), reduce(second, fails))
        case nodes.Comparison() if _compares_version(test, _MINORS[0]):
            outcomes = {minor: _compares_version(test, minor) for minor in _MINORS}
            holding = where(lambda _, minor: outcomes[minor] == {True})
            return Truth(holding, where(lambda _, minor: outcomes[minor] == {False}))
    if holds_on("linux", test) is None:
        return Truth()
    holding = where(lambda system, _: holds_on(system, test))
    return Truth(holding, EVERYWHERE ^ holding)


def _compares_version(test: nodes.Comparison, minor: int) -> set[bool]:
    """The outcomes that a comparison with `sys.version_info` can have in one minor version. Another test has none."""
    found = set()
    for version in ((3, minor, 0, "final"), (3, minor, 99, "final")):
        left, right = _constant(test.left, version), _constant(test.right, version)
        if left is not None and type(left) is type(right) and test.operator in _OPERATORS:
            found.add(_OPERATORS[test.operator](left, right))
    return found


def _constant(node: Node, version: tuple[Any, ...]) -> Any:
    """The value of a number, a tuple of numbers or a part of `sys.version_info`. None for anything else."""
    match node:
        case nodes.Number(text=text) if text.isdecimal() and len(text) < 5:
            return int(text)
        case nodes.Collection(parts=parts) if len(parts) <= 3:
            numbers = tuple(_constant(part, version) for part in parts)
            return numbers if all(isinstance(number, int) for number in numbers) else None
        case nodes.Attribute(owner=owner, name="major" | "minor" as field) if _is_version(owner):
            return version[field == "minor"]
        case nodes.Subscript(parts=[owner, nodes.Number(text="0" | "1" as index)]) if _is_version(owner):
            return version[int(index)]
        case nodes.Subscript(parts=[owner, nodes.Slice(text=":2" | "0:2" | ":3" | "0:3" as text)]) if _is_version(
            owner
        ):
            return version[: int(text[-1])]
    return version if _is_version(node) else None


def _is_version(node: Node) -> bool:
    return nodes.dotted_name(node).lstrip("_") == "sys.version_info"
