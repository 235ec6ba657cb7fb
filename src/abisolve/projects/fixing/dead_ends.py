"""The refusals of `fix`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from abisolve.model.bounds import Changes
from abisolve.model.errors import Refusal
from abisolve.model.faults import Assessment, Fault
from abisolve.model.files import PackageFile


@dataclass
class BeyondBounds(Refusal):
    """Faults that no bound on versions mends."""

    assessment: Assessment
    unmended: Sequence[Fault]
    files: Mapping[str, PackageFile]  # what the manager would lock
    linking: Mapping[str, PackageFile]  # the best set that abisolve could lock


@dataclass
class NotMoved(Refusal):
    """A lock that still fails after all that `fix` can have its manager do."""

    manager: str
    faulty: Sequence[Assessment] = ()
    changes: Changes | None = None  # what trials still call for
