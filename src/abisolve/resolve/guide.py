"""The former home of `reachable`."""

from abisolve.util.graphs import reachable

__all__ = ["reachable"]
