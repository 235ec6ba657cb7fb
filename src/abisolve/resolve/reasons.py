"""Why a file was passed over, and why a search failed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from abisolve.model.faults import LinkReport
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Remark
from abisolve.resolve.problem import Conflict, Selection
from abisolve.resolve.resolvelib_types import Candidate, Information, Requirement


class Rejected(NamedTuple):
    """A file that is of no use, whatever else is chosen."""

    file: PackageFile
    reason: Remark


class Clash(NamedTuple):
    """A file whose requirement cannot be met: beside a pin, beside other requirements, or at all."""

    file: PackageFile
    requirement: Requirement
    pinned: PackageFile | None = None
    rivals: Sequence[Information] = ()


class DeadEnd(NamedTuple):
    """Pins under which a project has no file left, with the reason against each file.

    One with no `requirements` only groups the reasons against some of the files, for other dead ends to share.
    """

    pins: frozenset[Candidate]
    requirements: Sequence[Information]
    reasons: Sequence[Reason]


Reason = Rejected | Clash | Conflict | DeadEnd


class Impossible(Exception):
    """There is no solution."""

    def __init__(self, proof: DeadEnd) -> None:
        self.proof = proof


class GaveUp(Exception):
    """The search reached a limit. Its arguments are the limit, and what it counts: `steps`, `pairs` or `sets`."""


class Reporter:
    """Receives the decisions of a solve. This one ignores them; the one in reporting/decision_log.py logs them."""

    def has_no_file(self, name: str, version: Version) -> None:
        """A version fits the requirements, and none of its files is of use."""

    def passed_over(self, file: PackageFile, reason: Reason) -> None:
        """A file cannot be chosen, at least beside what has been chosen so far."""

    def judged(self, selection: Selection, report: LinkReport) -> None:
        """A whole set of files was judged."""

    def flush(self) -> None:
        """A solve has ended, so nothing more is to be waited for."""


def walk(proof: DeadEnd) -> Iterator[Reason]:
    """A dead end and all the reasons behind it, each once."""
    seen: set[int] = set()
    stack: list[Reason] = [proof]
    while stack:
        reason = stack.pop()
        if id(reason) not in seen:
            seen.add(id(reason))
            yield reason
            if isinstance(reason, DeadEnd):
                stack += reversed(reason.reasons)
