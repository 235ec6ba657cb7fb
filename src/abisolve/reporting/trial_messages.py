"""What trials found, what was moved for it, and why nothing mends a failure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from abisolve.model.errors import NoSolutionError, Refusal
from abisolve.model.faults import Fault
from abisolve.model.filenames import normal_name
from abisolve.model.files import PackageFile
from abisolve.model.query_results import Difference
from abisolve.model.remarks import Cause, Notice, Remark
from abisolve.model.results import LinkFault
from abisolve.model.trial_results import SMOKE, Failure, Observation
from abisolve.reporting.error_summary import error_summary
from abisolve.reporting.fault_messages import published
from abisolve.reporting.refusals import versions_of
from abisolve.resolve.problem import Conflict, Move, Problem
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


def with_want(error: str | None, want: str | None) -> str:
    """An error, after what the machine lacks if that is its cause."""
    return f"{_WANTS[want]}: {error}" if want in _WANTS else str(error)


def after_imports(failure: Failure) -> str:
    """The words before an error that happens only after other imports."""
    return f"after `import {', '.join(module for _, module in failure.after)}`: " if failure.after else ""


def trial_line(held: Sequence[PackageFile], failures: Sequence[Failure] | None = None) -> str:
    """A trial of some releases: as a task while it runs, and then with its outcome."""
    releases = listed(list(map(str, held)))
    if failures is None:
        return f"a trial with {releases}"
    return f"tried {releases}: " + (f"{_doing(failures[0])} fails: {_short(failures[0])}" if failures else "it works")


def given_up(held: Sequence[PackageFile]) -> str:
    """The log's line on releases that could not be tried."""
    return f"passed over {listed(list(map(str, held)))}: the set cannot be installed"


def trial_move(before: PackageFile, user: PackageFile | None, failure: Failure) -> Move:
    """The move away from a release that broke `user` in a trial, from which the lock's note is made."""
    files = (user, before) if user else (before,)
    return Move(before, Conflict(files, (_fault(failure, [file.name for file in files]),)))


def unsettled(found: Observation) -> list[Failure]:
    """The failures to tell of, in a trial that was passed."""
    failed_imports = {failure.package for failure in found.failures if not (failure.is_object or failure.after)}
    # The lock's notes name the objects that were known to fail, and an object fails along with its package.
    return [
        failure
        for failure in found.failures
        if not (failure.is_object and (failure.predicted == "fails" or failure.package in failed_imports))
    ]


def trial_notices(found: Observation) -> Iterator[Remark]:
    """What a trial that was passed has shown, and what it left open."""
    yield Notice.VERIFIED(count=found.loaded)
    for failure in unsettled(found):
        error = with_want(after_imports(failure) + _short(failure), failure.want)
        yield Notice.UNSETTLED(item=Difference(failure.package, "", failure.subject, failure.predicted, error))


def not_excused(failures: Sequence[Failure], files: Mapping[str, PackageFile]) -> NoSolutionError:
    """The error for failures that no choice of versions is to blame for: the smoke line's, or any under `--strict`."""
    is_smoke = any(failure.subject == SMOKE for failure in failures)
    headline = "the lock fails in a trial" if is_smoke else "--strict forbids what a trial has not settled"
    return NoSolutionError("\n  ".join([headline, *_failure_lines(failures, files)]), faults=_faults(failures, files))


def no_remedy(
    failures: Sequence[Failure],
    files: Mapping[str, PackageFile],
    suspects: Sequence[PackageFile],
    tried: Sequence[PackageFile],
    problem: Problem,
    limit: int | None,
) -> NoSolutionError:
    """The error for failures that no trial mended. `limit` is the number of trials, if they ran out."""
    outcome = f"gave up after {counted(limit, 'trial')}" if limit else "no other versions were found to mend it"
    lines = [f"the lock fails in a trial, and {outcome}", *_failure_lines(failures, files)]
    if failures[0].after:
        lines.append(f"if they are never imported in that order, give --allow-unlinked {failures[0].package}")
    if failures[0].absent:
        lines.append(f"no package in the lock has {failures[0].absent}; add the project that does to the requirements")
    for name in dict.fromkeys(file.name for file in tried):
        lines.append(f"tried {versions_of(file for file in tried if file.name == name)}")
    names = {file.name for file in suspects}
    for line in (*problem.requirements, *problem.constraints, *problem.overrides):
        if normal_name(line.requirement.name) in names and line.requirement.specifier:
            lines.append(f"{line.place} keeps {line.requirement.name} to {line.requirement.specifier}")
    return NoSolutionError("\n  ".join(lines), faults=_faults(failures, files), gave_up=bool(limit))


def _failure_lines(failures: Sequence[Failure], files: Mapping[str, PackageFile]) -> Iterator[str]:
    for failure in failures[:_FAILURES_SHOWN]:
        owner = f"{files[failure.package]}: " if failure.package in files else ""
        inner = "".join(
            f", in {files[name]}" for name in failure.trail[:1] if name != failure.package and name in files
        )
        yield f"{owner}{_doing(failure)} fails{inner}: {with_want(failure.error, failure.want)}"
    if len(failures) > _FAILURES_SHOWN:
        yield f"and {counted(len(failures) - _FAILURES_SHOWN, 'more failure')}"


def _faults(failures: Sequence[Failure], files: Mapping[str, PackageFile]) -> list[LinkFault]:
    versions = {name: file.release for name, file in files.items()}
    return [
        replace(published(_fault(one, [one.package]), versions, "error"), path=one.subject)
        for one in failures
        if one.package in files
    ]


def _fault(failure: Failure, involved: Sequence[str]) -> Fault:
    """A failure as a fault, whose words go into locks and manifests."""
    subject, cause = _doing(failure), Cause.FAILED_TRIAL(error=error_summary(failure.error))
    return Fault(involved[0], subject, subject, tuple(involved), tuple(involved[1:]), cause=cause, basis="evidence")


def _doing(failure: Failure) -> str:
    if failure.is_object or failure.subject == SMOKE:
        return failure.subject
    return f"`import {', '.join([*(module for _, module in failure.after), failure.subject])}`"


def _short(failure: Failure) -> str:
    error = printable(failure.error)
    return error if len(error) <= _NOTE_LENGTH else f"{error[:_NOTE_LENGTH]} ..."


REFUSALS: dict[type[Refusal], Callable[[Any], NoSolutionError]] = {}
