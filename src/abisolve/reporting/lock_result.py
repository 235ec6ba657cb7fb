"""The `LockResult` of a lock for one target or for several, with the summary that `lock` prints."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from abisolve.files.lockfile.header import each_once, labels_for, target_name
from abisolve.files.lockfile.note_syntax import spell_note
from abisolve.model.lock import Change, Lock, LockEntry, NoteKind
from abisolve.model.remarks import Ignored, RemarkKind
from abisolve.model.request import LockRequest
from abisolve.model.results import LockedPackage, LockResult, PinChange
from abisolve.reporting.relock_changes import change_line
from abisolve.reporting.reports import public_report, summary_lines
from abisolve.reporting.system_requirements import with_driver_once
from abisolve.reporting.target_line import chosen_python_lines, target_line
from abisolve.reporting.target_messages import report_on_targets
from abisolve.reporting.wordings import worded
from abisolve.util.grouping import grouped
from abisolve.util.words import counted, listed

_Row = TypeVar("_Row", LockedPackage, PinChange)


def lock_result(
    locks: Sequence[Lock], texts: Mapping[Path | None, str], path: Path | None, request: LockRequest
) -> LockResult:
    """The result for the targets' locks. `texts` has the text of each file, of which `path` is the main one."""
    names = [target_name(lock.target) for lock in locks]
    written = [] if request.dry_run else list(filter(None, texts))
    reports = [public_report(lock.assessment, request.settings.strict) for lock in locks]
    notices = _notices(locks, RemarkKind)
    changes = _merged([map(_public_change, lock.changes) for lock in locks], names)
    return LockResult(
        text=texts[path],
        wheels_text=next((text for other, text in texts.items() if other != path), None),
        packages=_merged([map(_public_package, lock.entries) for lock in locks], names),
        report=reports[0] if len(locks) == 1 else report_on_targets(list(zip(names, reports, strict=True))),
        target="; ".join(names),
        notices=notices,
        ignored=_notices(locks, Ignored),
        summary=_summary(locks, written, changes, notices),
        changes=changes,
        changed=False,
    )


def _summary(locks: Sequence[Lock], paths: Sequence[Path], changes: Iterable[PinChange], notices: Iterable[str]) -> str:
    """What `lock` says when it is done. `paths` are the files that were written."""
    names = [target_name(lock.target) for lock in locks]
    if len(locks) == 1:
        (lock,), (subject,) = locks, names
        count = len(lock.entries)
        lines = [lock.tally, *lock.moves, *notices, *summary_lines(lock.assessment), target_line(lock.target)]
    else:
        count, subject = len({entry.key for lock in locks for entry in lock.entries}), f"{len(locks)} targets"
        lines = [*_fork_lines(locks), *notices, *map(_target_details, locks), *chosen_python_lines(locks[0].target)]
    place = f" in {' and '.join(map(str, paths))}" if paths else ""
    headline = f"locked {counted(count, 'package')} for {subject}{place}"
    return with_driver_once("\n  ".join([headline, *(change_line(change, names) for change in changes), *lines]))


def _fork_lines(locks: Sequence[Lock]) -> Iterator[str]:
    """A line for each package that has more than one version."""
    found: dict[tuple[str, bool], dict[str, list[int]]] = {}
    for position, lock in enumerate(locks):
        for entry in lock.entries:
            release = entry.file.conda_version or entry.file.version.public
            found.setdefault((entry.name, entry.file.is_conda), {}).setdefault(release, []).append(position)
    targets = [lock.target for lock in locks]
    for (name, _), releases in sorted(found.items()):
        if len(releases) > 1:
            labels = {release: listed(labels_for(positions, targets)) for release, positions in releases.items()}
            parts = (f"{release} for {label or 'some patch releases'}" for release, label in labels.items())
            yield f"differs: {name} {'; '.join(parts)}"


def _target_details(lock: Lock) -> str:
    """The part of the summary on one of several targets."""
    shared = [
        f"moved: {entry.name} {entry.file.release} (not {note.subject}), to agree with the other targets"
        for entry in lock.entries
        for note in entry.notes
        if note.kind is NoteKind.SHARED
    ]
    lines = [lock.tally, *lock.moves, *shared, *summary_lines(lock.assessment)]
    return f"for {target_name(lock.target)}: " + "\n    ".join(lines)


def _notices(locks: Sequence[Lock], kind: type[RemarkKind]) -> tuple[str, ...]:
    """The notices of one kind, in words."""
    lines = [[worded(notice) for notice in lock.notices if isinstance(notice.kind, kind)] for lock in locks]
    return tuple(lines[0]) if len(locks) == 1 else each_once(lines, [lock.target for lock in locks])


def _merged(rows: Sequence[Iterable[_Row]], names: Sequence[str]) -> tuple[_Row, ...]:
    """The rows of all targets. Where there are several, each row comes once, by name, with the targets that have it."""
    if len(names) == 1:
        return tuple(rows[0])
    found = grouped((row, name) for name, rows_of_target in zip(names, rows, strict=True) for row in rows_of_target)
    return tuple(replace(row, targets=tuple(found[row])) for row in sorted(found, key=lambda row: row.name))


def _public_change(change: Change) -> PinChange:
    return PinChange(name=change.name, before=change.before, after=change.after, reason=worded(change.reason))


def _public_package(entry: LockEntry) -> LockedPackage:
    return LockedPackage(
        name=entry.name,
        version=entry.file.release,
        filename=entry.file.filename,
        url=entry.file.url,
        sha256=entry.hashes.get("sha256", entry.file.sha256),
        manager="conda" if entry.file.is_conda else "pip",
        requires=tuple(entry.requires),
        moved_from=entry.moved_from,
        notes=tuple(map(spell_note, entry.notes)),
    )
