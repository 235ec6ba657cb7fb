"""What trials found, what was moved for it, and why nothing mends a failure."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from abisolve.model.errors import NoSolutionError, Refusal
from abisolve.model.files import PackageFile
from abisolve.model.query_results import Difference
from abisolve.model.remarks import Notice, Remark
from abisolve.model.results import LinkFault
from abisolve.model.trial_results import SMOKE, Failure, NoWorkingVersions, TrialResult, Unsettled
from abisolve.reporting.fault_messages import published
from abisolve.reporting.refusals import versions_of
from abisolve.util.words import counted, listed, printable

_WANTS = {
    "gpu": "for want of a GPU or its driver",
    "display": "for want of a display",
    "library": "for want of a system library",
    "memory": "perhaps for want of memory",
    "optional": "for want of an optional dependency",
    "order": "in this order of imports, and not in the other",
}
_NOTE_LENGTH = 240
_FAILURES_SHOWN = 4
_log = logging.getLogger("abisolve.trial")


def with_want(error: str | None, want: str | None) -> str:
    """An error, after what the machine lacks if that is its cause."""
    return f"{_WANTS[want]}: {error}" if want in _WANTS else str(error)


def after_imports(failure: Failure) -> str:
    """The words before an error that happens only after other imports."""
    return (
        f"after `import {', '.join(module for _, module in failure.imported_before)}`: "
        if failure.imported_before
        else ""
    )


class TrialLog:
    """Shows each trial of other releases as a task while it runs, and logs its outcome for `-v`."""

    def __init__(self, report: Callable[[str, int, int], None]) -> None:
        self._report = report

    def started(self, releases: Sequence[PackageFile]) -> None:
        self._report(f"a trial with {_listed(releases)}", 0, 1)

    def ended(self, releases: Sequence[PackageFile]) -> None:
        self._report(f"a trial with {_listed(releases)}", 1, 1)

    def observed(self, releases: Sequence[PackageFile], failures: Sequence[Failure]) -> None:
        outcome = f"{failures[0].attempt} fails: {_short(failures[0])}" if failures else "it works"
        _log.info("tried %s: %s", _listed(releases), outcome)

    def not_installable(self, releases: Sequence[PackageFile]) -> None:
        _log.info("passed over %s: the set cannot be installed", _listed(releases))


def trial_notices(found: TrialResult) -> Iterator[Remark]:
    """What a trial that was passed has shown, and what it left open."""
    yield Notice.VERIFIED(count=found.loaded)
    for failure in found.unsettled:
        error = with_want(after_imports(failure) + _short(failure), failure.want)
        yield Notice.UNSETTLED(item=Difference(failure.package, "", failure.subject, failure.predicted, error))


def _unsettled(refusal: Unsettled) -> NoSolutionError:
    failures, files = refusal.failures, refusal.files
    is_smoke = any(failure.subject == SMOKE for failure in failures)
    headline = "the lock fails in a trial" if is_smoke else "--strict forbids what a trial has not settled"
    return NoSolutionError("\n  ".join([headline, *_failure_lines(failures, files)]), faults=_faults(failures, files))


def _no_working_versions(refusal: NoWorkingVersions) -> NoSolutionError:
    failures, files, limit = refusal.failures, refusal.files, refusal.max_trials
    outcome = f"gave up after {counted(limit, 'trial')}" if limit else "no other versions were found to mend it"
    lines = [f"the lock fails in a trial, and {outcome}", *_failure_lines(failures, files)]
    if failures[0].imported_before:
        lines.append(f"if they are never imported in that order, give --allow-unlinked {failures[0].package}")
    if failures[0].absent:
        lines.append(f"no package in the lock has {failures[0].absent}; add the project that does to the requirements")
    for name in dict.fromkeys(file.name for file in refusal.tried):
        lines.append(f"tried {versions_of(file for file in refusal.tried if file.name == name)}")
    lines += [f"{place} keeps {wanted.name} to {wanted.specifier}" for place, wanted in refusal.in_the_way]
    return NoSolutionError("\n  ".join(lines), faults=_faults(failures, files), gave_up=bool(limit))


def _failure_lines(failures: Sequence[Failure], files: Mapping[str, PackageFile]) -> Iterator[str]:
    for failure in failures[:_FAILURES_SHOWN]:
        owner = f"{files[failure.package]}: " if failure.package in files else ""
        inner = "".join(
            f", in {files[name]}" for name in failure.traceback[:1] if name != failure.package and name in files
        )
        yield f"{owner}{failure.attempt} fails{inner}: {with_want(failure.error, failure.want)}"
    if len(failures) > _FAILURES_SHOWN:
        yield f"and {counted(len(failures) - _FAILURES_SHOWN, 'more failure')}"


def _faults(failures: Sequence[Failure], files: Mapping[str, PackageFile]) -> list[LinkFault]:
    versions = {name: file.release for name, file in files.items()}
    return [
        replace(published(one.as_fault([one.package]), versions, "error"), path=one.subject)
        for one in failures
        if one.package in files
    ]


def _listed(releases: Sequence[PackageFile]) -> str:
    return listed(list(map(str, releases)))


def _short(failure: Failure) -> str:
    error = printable(failure.error)
    return error if len(error) <= _NOTE_LENGTH else f"{error[:_NOTE_LENGTH]} ..."


REFUSALS: dict[type[Refusal], Callable[[Any], NoSolutionError]] = {
    Unsettled: _unsettled,
    NoWorkingVersions: _no_working_versions,
}
