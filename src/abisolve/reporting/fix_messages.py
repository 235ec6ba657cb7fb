"""What `fix` did or would do, and the report on a lock that holds several environments."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import Any, Literal

from abisolve.model.bounds import BeyondBounds, Bound, Changes, NotMoved
from abisolve.model.errors import AbisolveError, NoSolutionError, Refusal
from abisolve.model.faults import Assessment
from abisolve.model.filenames import normal_name
from abisolve.model.fix_request import ProjectBound
from abisolve.model.locked_releases import LockedRelease, ReleaseChange, SourcesSwapped
from abisolve.model.remarks import Remark
from abisolve.model.request import Settings
from abisolve.model.results import Report
from abisolve.model.rules import Rules
from abisolve.model.urls import display
from abisolve.reporting.reports import public_report
from abisolve.reporting.wordings import worded
from abisolve.solve.checking.pinned_files import PinnedFiles
from abisolve.util.words import command_line, listed

NO_WHEELS_HINT = "name a Python that has them with --python-version; or pin other releases; or give --no-binary NAME"


def joint_report(
    judged: Sequence[tuple[PinnedFiles, Assessment]], strict: bool, notices: Iterable[Remark], *, names_target: bool
) -> Report:
    """One report on the environments of a lock. Each part starts with the names that tell it from the others."""
    reports = []
    for pinned, assessment in judged:
        label = f"with {listed(pinned.combination.label)}: " if pinned.combination.label else ""
        reports.append((label, public_report(assessment, strict, pinned.target if names_target else None)))

    def joined(field: str) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(chain.from_iterable(getattr(report, field) for _, report in reports)))

    summary = "\n".join(label + report.summary for label, report in reports)
    return replace(
        reports[0][1],
        ok=all(report.ok for _, report in reports),
        objects=joined("objects"),
        faults=joined("faults"),
        system_requirements=joined("system_requirements"),
        doubts=joined("doubts"),
        explanation="\n".join(label + report.explanation for label, report in reports if report.explanation),
        summary="\n  ".join([summary, *map(worded, notices)]),
    )


def fix_command(lock: str, settings: Settings) -> str:
    """The command that mends a project's lock, for the targets that the settings name."""
    named = {
        "--platform": settings.platform,
        "--platforms": ",".join(settings.platforms),
        "--python-version": settings.python_version,
        "--python-versions": ",".join(settings.python_versions),
        "--gpu-arch": ",".join(settings.gpu_arch),
        "--cuda-driver": settings.cuda_driver,
    }
    options = [f"{flag}={value}" for flag, value in named.items() if value]
    options += [f"--code={path}" for path in settings.code]
    return shlex.join(["abisolve", "fix", f"./{lock}" if lock.startswith("-") else lock, *options])


def change_lines(changes: Changes, manifest: str, is_done: bool) -> Iterator[str]:
    """A line for each bound that goes or comes, and one for the packages that are upgraded."""
    for bound in changes.removed:
        is_replaced = any(bound.subject == new.subject for new in changes.added)
        why = "it is replaced" if is_replaced else "it is no longer needed"
        yield f"{'removed' if is_done else 'remove'} {_title(bound)} from {manifest}: {why}"
    for bound in changes.added:
        yield f"{'added' if is_done else 'add'} {_title(bound)} to {manifest}: {_reason(bound)}"
    if changes.upgraded:
        yield f"upgrade {listed(changes.upgraded)} in the lock: newer releases work, and need no bound"


def moved_lines(moves: Iterable[ReleaseChange]) -> Iterator[str]:
    """A line for each package that has moved in a lock, one for those that are new, and one for those that are gone."""
    for place, group in groupby(moves, lambda move: move.place):
        here, where = list(group), f", with {place}" if place else ""
        yield from (f"moved: {_move(move)}{where}" for move in here if move.before and move.after)
        new = [f"{move.name} {_versions(move.after)}".strip() for move in here if not move.before]
        gone = [f"{move.name} {_versions(move.before)}".strip() for move in here if not move.after]
        for label, names in (("now locked", new), ("no longer locked", gone)):
            if names:
                yield f"{label}: {', '.join(names)}{where}"


def _move(move: ReleaseChange) -> str:
    """Such as `numpy 2.4.6 -> 1.26.4`, with the builds, the sources or the files where those are what differs."""
    has_same_versions = _versions(move.before) == _versions(move.after)
    old, new = (_versions(side, has_same_versions, move.changes_source) for side in (move.before, move.after))
    return f"{move.name} {old} -> {new}" + (" with other files" if old == new else "")


def _versions(releases: Sequence[LockedRelease], with_build: bool = False, with_source: bool = False) -> str:
    def spelt(release: LockedRelease) -> str:
        source = f"from {display(release.source)}" if with_source and release.source else ""
        return " ".join(filter(None, [release.version, release.build if with_build else "", source]))

    return " and ".join(dict.fromkeys(map(spelt, releases)))


def _sources_swapped(refusal: SourcesSwapped) -> NoSolutionError:
    manager, moves = refusal.manager, refusal.moves
    lines = [f"{manager} would take packages from another source than the lock has:", *map(_move, moves)]
    hint = f"name the lock's sources in {manager}'s settings; if they are to change, lock with {manager} first"
    return NoSolutionError("\n  ".join(lines), hint)


def public_bounds(stored: Sequence[Bound], changes: Changes) -> tuple[ProjectBound, ...]:
    """Each bound that was in the manifest or is added to it."""

    def public(bound: Bound, status: Literal["added", "removed", "kept"]) -> ProjectBound:
        manager: Literal["pip", "conda"] = "conda" if bound.is_conda else "pip"
        environment = bound.environment or None
        return ProjectBound(
            requirement=str(bound), manager=manager, environment=environment, status=status, reason=_reason(bound)
        )

    old = (public(bound, "removed" if bound in changes.removed else "kept") for bound in stored)
    return (*old, *(public(bound, "added") for bound in changes.added))


def fix_summary(lock: object, manifest: object, report: Report, is_changed: bool, is_done: bool) -> str:
    """What `fix` says last."""
    done = "is mended" if lock == manifest else "is locked anew"
    outcome = "is left as it is" if not is_changed else done if is_done else "needs `abisolve fix`"
    return f"{lock} {outcome}; {report.summary}"


def sync_advice(path: str, settings: Settings, command: Sequence[str]) -> str:
    """How to bring a project's environment up to its lock. `command` is the manager's own."""
    return f"to bring the environment up to it: `{_again('--sync', path, settings)}`, or `{command_line(command)}`"


def unread_conda_code(path: str, settings: Settings) -> str:
    """What was not judged of a lock that has Python projects from conda."""
    return f"the Python code of conda packages was not read; `{_again('--verify', path, settings)}` imports it"


def _again(option: str, path: str, settings: Settings) -> str:
    """The command for the same project and Python, with one more option."""
    words = ["abisolve", "fix", option, *([] if path == "." else [f"./{path}" if path.startswith("-") else path])]
    words += [f"--python-version={settings.python_version}"] if settings.python_version else []
    words += [f"--python={settings.python}"] if settings.python else []
    return command_line(words)


def not_synced_note(lock: object, command: Sequence[str]) -> str:
    """The note on an error of `--sync`."""
    return f"{lock} is in order, and only --sync has failed; `{command_line(command)}` installs it unchecked"


def prebuilt_note(error: AbisolveError, rules: Rules) -> str:
    """The way on after a manager has failed to build a project whose publisher has wheels. Empty for other errors."""
    words = set(map(normal_name, re.findall(r"[a-z]\w*(?:-[a-z]\w*)*", str(error).lower())))
    names = sorted(filter(rules.prebuilt, words)) if {"exit", "build"} <= words else ()
    return f"`abisolve fix --prebuilt` looks among the wheels published for {listed(names)}" if names else ""


def not_restored_note(manifest: object, failure: Exception) -> str:
    """The note on an error after which the manifest could not be put back."""
    return f"abisolve could not undo its changes to {manifest} ({failure}); its lines have the comment `# abisolve(`"


def restored_note(paths: Sequence[object], edited: Sequence[object]) -> str:
    """The note on an error after which a project's files were put back. Someone else has changed the `edited` ones."""
    if not edited:
        return f"{listed(list(map(str, paths)))} are as they were" if len({*paths}) > 1 else f"{paths[0]} is as it was"
    names = f"{listed(list(map(str, edited)))} {'were' if len(edited) > 1 else 'was'}"
    return f"{names} changed by someone else meanwhile; that change is kept, and abisolve's own are undone"


def _beyond_bounds(refusal: BeyondBounds) -> NoSolutionError:
    faults, files, linking = refusal.unmended, refusal.files, refusal.linking
    report = public_report(refusal.assessment._replace(errors=faults), strict=False)
    names = dict.fromkeys(name for fault in faults for name in fault.involved)
    others = [linking[name] for name in names if name in linking and linking[name] != files[name]]
    hint = f"--allow-unlinked {faults[0].package} accepts it as it is"
    if moved := [file.name for file in others if file.is_conda and not files[file.name].is_conda]:
        hint = f"conda's build links: move {listed(moved)} from pip's dependencies to conda's"
    elif others:
        hint = f"{others[0].filename} links, and a bound cannot choose among a release's files; depend on it by its URL"
    return NoSolutionError(f"no bound on versions mends this:\n{report.explanation}", hint, report.faults)


def _not_moved(refusal: NotMoved) -> NoSolutionError:
    reports = [
        public_report(found._replace(errors=found.errors or found.lost), strict=False) for found in refusal.faulty
    ]
    lines = [f"{refusal.manager} does not lock the versions that would work; its last lock has this fault:"]
    lines += [report.explanation for report in reports]
    lines += change_lines(refusal.changes or Changes(), "the manifest", is_done=False)
    faults = [fault for report in reports for fault in report.faults]
    hint = "`abisolve lock -n` on the manifest shows a set that links"
    return NoSolutionError("\n".join(lines), hint, faults, gave_up=True)


def _title(bound: Bound) -> str:
    kind = " (conda)" if bound.is_conda else ""
    return f"{bound}{kind}" + (f" for the environment {bound.environment}" if bound.environment else "")


def _reason(bound: Bound) -> str:
    if bound.url:
        return bound.reason
    return f"{'needed' if bound.is_dependency else 'held'} by {bound.held_by}: {bound.reason}"


REFUSALS: dict[type[Refusal], Callable[[Any], NoSolutionError]] = {
    BeyondBounds: _beyond_bounds,
    NotMoved: _not_moved,
    SourcesSwapped: _sources_swapped,
}
