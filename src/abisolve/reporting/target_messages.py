"""Messages for a run with several targets: which target a line is about, their joint report, and their refusals."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from abisolve.files.lockfile.header import target_name
from abisolve.files.lockfile.shared_entries import NotToldApart
from abisolve.model.errors import NoSolutionError, Refusal
from abisolve.model.results import Report
from abisolve.model.target import Interpreter, Target
from abisolve.reporting.system_requirements import with_driver_once
from abisolve.reporting.target_line import python_and_platform
from abisolve.solve.strategy_refusals import NoCommonRelease
from abisolve.util.grouping import grouped
from abisolve.util.words import listed


def target_note(target: Target) -> str:
    """The line that says which target some work or an error is for."""
    return f"for {_unsolved_name(target)}"


def _unsolved_name(target: Target) -> str:
    """A target's name before it is solved, when conda may still have to choose its Python."""
    return target_name(target).replace(str(target.interpreter), python_and_platform(target))


def every_patch_note(python: Interpreter) -> str:
    """The note on a refusal for a target that names no patch release."""
    example = f"--python-version {python.markers['python_version']}.{python.version.micro + 4}"
    return f"the lock must serve each patch release from {python.version} on; to name one, write it as in {example}"


def limits_line(target: Target, limits: Mapping[str, Collection[Any]]) -> str:
    """The line of `-v` for a solve that is to make a target agree with the others."""
    ranges = [f"{name} {min(releases)} to {max(releases)}" for name, releases in limits.items() if releases]
    return f"for {target_name(target)}, to agree with the others: {', '.join(ranges)}"


def report_on_targets(reports: Sequence[tuple[str, Report]]) -> Report:
    """One report from those of several targets, each of which comes with its name."""

    def placed(field: str) -> tuple[Any, ...]:
        return tuple(replace(item, target=name) for name, report in reports for item in getattr(report, field))

    return Report(
        ok=all(report.ok for _, report in reports),
        objects=placed("objects"),
        faults=placed("faults"),
        system_requirements=placed("system_requirements"),
        doubts=tuple(f"for {name}: {doubt}" for name, report in reports for doubt in report.doubts),
        explanation="\n".join(f"for {name}: {report.explanation}" for name, report in reports if report.explanation),
        summary=with_driver_once("\n".join(f"for {name}: {report.summary}" for name, report in reports)),
        system_commands=tuple(dict.fromkeys(line for _, report in reports for line in report.system_commands)),
        targets=tuple(name for name, _ in reports),
    )


def unjudged(error: NoSolutionError) -> Report:
    """The report on a target for which a lock's files could not even be found."""
    empty: dict[str, Any] = dict.fromkeys(("objects", "faults", "system_requirements", "doubts"), ())
    summary = "nothing was checked: the lock cannot be installed"
    return Report(ok=False, explanation=str(error), summary=summary, **empty)


def refused_for(refusals: Sequence[tuple[Target, NoSolutionError]], count: int) -> NoSolutionError:
    """The error for those of `count` targets that have no solution. A cause that several share is told once."""
    by_message = grouped((str(error), _unsolved_name(target)) for target, error in refusals)
    blocks = [f"for {'; '.join(names)}:\n{message}".replace("\n", "\n  ") for message, names in by_message.items()]
    hints = (f"{target_note(target)}, {error.hint}" for target, error in refusals if error.hint)
    return NoSolutionError(
        "\n".join([f"there is no solution for {len(refusals)} of the {count} targets", *blocks]),
        next(hints, None),
        [replace(fault, target=_unsolved_name(target)) for target, error in refusals for fault in error.faults],
        all(error.gave_up for _, error in refusals),
    )


def no_common_version(refusal: NoCommonRelease) -> NoSolutionError:
    """The error for targets that markers cannot tell apart, and that cannot have the same versions."""
    name, alone, gave_up = refusal.name, refusal.alone, refusal.gave_up
    outcome = "the search for versions that link on each gave up" if gave_up else "no set of versions links on each"
    lines = [f"alone, {target_name(target)} gets {name} {release}" for target, release in alone if release]
    message = "\n  ".join([f"{_alike([target for target, _ in alone])}, and {outcome}:", *lines])
    return NoSolutionError(f"{message}\n  give each a lock of its own, with -o", gave_up=gave_up)


def not_told_apart(refusal: NotToldApart) -> NoSolutionError:
    """The error for targets that markers cannot tell apart, where one entry would not give each its checked file."""
    name, entries = refusal.name, refusal.entries
    lines = [
        f"{target_name(target)} needs {entry.file.filename if entry else f'no {name}'}" for target, entry in entries
    ]
    lines.append("give each a lock of its own, with -o")
    if all(entry and entry.file.source and " @ " in entry.requirement for _, entry in entries):
        lines[-1] += "; a pylock.toml can list several files of one release, where a requirements file names one URL"
    headline = f"{_alike([target for target, _ in entries])}, and one entry for {name} cannot serve each:"
    return NoSolutionError("\n  ".join([headline, *lines]))


def _alike(targets: Sequence[Target]) -> str:
    return f"no marker tells {listed([str(target.interpreter) for target in targets])} apart"


REFUSALS: dict[type[Refusal], Callable[[Any], NoSolutionError]] = {
    NoCommonRelease: no_common_version,
    NotToldApart: not_told_apart,
}
