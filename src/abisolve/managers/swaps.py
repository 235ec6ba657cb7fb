"""Why a manager's new lock is not accepted."""

from collections.abc import Sequence
from dataclasses import dataclass

from abisolve.model.errors import Refusal
from abisolve.model.locked_releases import Move


@dataclass
class SourcesSwapped(Refusal):
    """A manager takes packages from other sources than its lock has, and the user asked for no such thing."""

    manager: str
    moves: Sequence[Move]
