"""Walks over a directed graph."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node")


def breadth_first(start: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """These nodes and all that they lead to, each once, the nearest first."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for node in found:
        for neighbour in neighbours(node):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found


def reachable(start: Iterable[str], graph: Mapping[str, Iterable[str]]) -> set[str]:
    """These nodes and all that the graph leads to from them."""
    return set(breadth_first(start, lambda node: graph.get(node, ())))
