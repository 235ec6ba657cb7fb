"""The words for trials: their log, their notices, and the refusal when no versions pass."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from abisolve.model.errors import FailedTrialError, NoSolutionError, Refusal
from abisolve.model.package_file import PackageFile
from abisolve.model.query_results import Difference
from abisolve.model.remarks import Notice, Remark
from abisolve.model.results import LinkFault
from abisolve.model.trial_results import SMOKE, Failure, NoWorkingVersions, TrialResult, Unsettled
from abisolve.reporting.fault_messages import published
from abisolve.reporting.no_solution import versions_of
from abisolve.util.grouping import grouped
from abisolve.util.words import counted, listed, printable, some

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
_NAMES_SHOWN = 4
_log = logging.getLogger("abisolve.trial")


def with_want(error: str | None, want: str | None) -> str:
    """An error, after what the machine lacks if that is its cause."""
    return f"{_WANTS[want]}: {error}" if want in _WANTS else str(error)


def public_failure(failure: Failure, versions: Mapping[str, str]) -> Difference:
    """A failure as `verify` reports it."""
    name, error = failure.package, _after_imports(failure) + failure.error
    others = [other for other in (*failure.named, *failure.traceback, *failure.linked) if other != name]
    providers = () if failure.want else tuple(others[:1])
    return Difference(name, versions.get(name, ""), failure.subject, failure.predicted, error, providers, failure.want)


def log_trial(subject: Sequence[PackageFile] | int, failures: Sequence[Failure] | None) -> None:
    """Log the outcome of a trial of some other releases, or of a whole set of so many packages.

    `failures` is None if the set could not be installed.
    """
    outcome = f"{failures[0].attempt} fails: {_short(failures[0])}" if failures else "it works"
    if isinstance(subject, int):
        outcome = f"the main imports work, but {outcome}" if failures and failures[0].is_side_module else outcome
        _log.info("trial of %s: %s", counted(subject, "package"), outcome)
        return
    names = list(map(str, subject))
    title = listed(names) if len(names) <= _NAMES_SHOWN else some(names, _NAMES_SHOWN)
    _log.info("tried %s: %s", title, "the set cannot be installed" if failures is None else outcome)


def trial_notices(*results: TrialResult) -> list[Remark]:
    """The notices for trials that passed: what each ran, and each failure that is not settled."""
    notices: list[Remark] = []
    for result in results:
        # A script that does not start may be all that the user wants of its package.
        has_broken_script = any(failure.script and not failure.want for failure in result.unsettled)
        notices.append(Notice.VERIFIED(count=result.loaded, imports=what_ran(result), in_part=has_broken_script))
        if result.left_out:
            notices.append(Notice.NOT_IMPORTED(items=result.left_out))
        notices += (Notice.PURE_IN_A_TRIAL(release=release) for release in result.pure_wheels)
        errors = (
            ((failure.package, with_want(_after_imports(failure) + _short(failure), failure.want)), _title(failure))
            for failure in result.unsettled
        )
        for (package, error), titles in grouped(errors).items():
            notices.append(Notice.UNSETTLED(package=package, subject=some(titles, _NAMES_SHOWN), error=error))
    return notices


def what_ran(result: TrialResult) -> str:
    """The imports, the scripts and the smoke line that passed, as a clause."""
    parts = [some(result.imported, _NAMES_SHOWN)] if result.imported else []
    if result.modules:
        deeper = f" ({result.untried_modules} deeper ones were not tried)" if result.untried_modules else ""
        parts.append(counted(result.modules, "public module") + deeper)
    if result.scripts:
        parts.append(f"the script{'s' * (len(result.scripts) > 1)} {some(result.scripts, _NAMES_SHOWN)}")
    imports = f"the imports ran for {'; '.join(parts)}" if parts else "nothing was imported"
    return printable(imports + "; the smoke line passed" * result.has_smoke)


def _title(failure: Failure) -> str:
    return failure.attempt if failure.script else failure.subject


def _unsettled(refusal: Unsettled) -> NoSolutionError:
    failures, files = refusal.failures, refusal.files
    is_smoke = any(failure.subject == SMOKE for failure in failures)
    headline = "the lock fails in a trial" if is_smoke else "--strict forbids what a trial has not settled"
    return FailedTrialError("\n  ".join([headline, *_failure_lines(failures, files)]), faults=_faults(failures, files))


def _no_working_versions(refusal: NoWorkingVersions) -> NoSolutionError:
    failures, files, limit = refusal.failures, refusal.files, refusal.max_trials
    outcome = f"gave up after {counted(limit, 'trial')}" if limit else "no other versions were found to mend it"
    lines = [f"the lock fails in a trial, and {outcome}", *_failure_lines(failures, files)]
    if failures[0].imported_before:
        lines.append(f"if they are never imported in that order, give --allow-unlinked {failures[0].package}")
    elif failures[0].script:
        lines.append(f"if you never run that script, give --allow-unlinked {failures[0].package}")
    if failures[0].absent:
        lines.append(f"no package in the lock has {failures[0].absent}; add the project that does to the requirements")
        if not failures[0].traceback:
            lines.append("a module of your own is found only if --code names its file or its folder")
    for name in dict.fromkeys(file.name for file in refusal.tried):
        lines.append(f"tried {versions_of(file for file in refusal.tried if file.name == name)}")
    lines += [f"{place} keeps {wanted.name} to {wanted.specifier}" for place, wanted in refusal.user_limits]
    return FailedTrialError("\n  ".join(lines), faults=_faults(failures, files), gave_up=bool(limit))


def _failure_lines(failures: Sequence[Failure], files: Mapping[str, PackageFile]) -> Iterator[str]:
    for failure in failures[:_FAILURES_SHOWN]:
        owner = f"{files[failure.package]}: " if failure.package in files else ""
        innermost = next(iter(failure.traceback), failure.package)
        inner = f", in {files[innermost]}" if innermost != failure.package and innermost in files else ""
        yield f"{owner}{failure.attempt} fails{inner}: {with_want(failure.error, failure.want)}"
    if len(failures) > _FAILURES_SHOWN:
        yield f"and {counted(len(failures) - _FAILURES_SHOWN, 'more failure')}"


def _faults(failures: Sequence[Failure], files: Mapping[str, PackageFile]) -> list[LinkFault]:
    versions = {name: file.release for name, file in files.items()}
    return [
        replace(published(failure.as_fault([failure.package]), versions, "error"), path=failure.subject)
        for failure in failures
        if failure.package in files
    ]


def _after_imports(failure: Failure) -> str:
    modules = ", ".join(module for _, module in failure.imported_before)
    return f"after `import {modules}`: " if modules else ""


def _short(failure: Failure) -> str:
    error = printable(failure.error)
    return error if len(error) <= _NOTE_LENGTH else f"{error[:_NOTE_LENGTH]} ..."


REFUSALS: dict[type[Refusal], Callable[[Any], NoSolutionError]] = {
    Unsettled: _unsettled,
    NoWorkingVersions: _no_working_versions,
}
