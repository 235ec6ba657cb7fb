"""Progress reports, for a progress bar."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """One step of a task. The task is over when `done` reaches `total`."""

    task: str
    done: int
    total: int


ProgressCallback = Callable[[Progress], None]
