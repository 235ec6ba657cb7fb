"""Group values by a key, or drop the repeats among them."""

from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values of each key, in the order of the pairs. Unlike `itertools.groupby`, it needs no sorting."""
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def unique(items: Iterable[V]) -> tuple[V, ...]:
    """The items in their order, each once."""
    return tuple(dict.fromkeys(items))
