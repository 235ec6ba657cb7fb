"""The `LockResult` of a lock for one target or for several."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from abisolve.files.lockfile.note_syntax import spell_note
from abisolve.files.lockfile.target_names import each_once, target_name
from abisolve.model.lock import Lock, LockEntry
from abisolve.model.remarks import Ignored, RemarkKind
from abisolve.model.request import LockRequest
from abisolve.model.results import LockedPackage, LockResult, PinChange
from abisolve.reporting.lock_notes import lock_summary
from abisolve.reporting.relock_changes import public_change
from abisolve.reporting.reports import public_report
from abisolve.reporting.team_locks import joint_summary, report_on_targets
from abisolve.reporting.wordings import worded

_Row = TypeVar("_Row", LockedPackage, PinChange)


def lock_result(
    locks: Sequence[Lock], texts: Mapping[Path | None, str], path: Path | None, request: LockRequest
) -> LockResult:
    """The result for the targets' locks. `texts` has the text of each file, of which `path` is the main one."""
    names = [target_name(lock.target) for lock in locks]
    written = [] if request.dry_run else list(filter(None, texts))
    reports = [public_report(lock.assessment, request.settings.strict) for lock in locks]
    notices = _notices(locks, RemarkKind)
    changes = _merged([map(public_change, lock.changes) for lock in locks], names)
    if len(locks) == 1:
        report, summary = reports[0], lock_summary(locks[0], names[0], written, notices, changes)
    else:
        report = report_on_targets(list(zip(names, reports, strict=True)))
        summary = joint_summary(locks, written, changes, notices)
    return LockResult(
        text=texts[path],
        wheels_text=next((text for other, text in texts.items() if other != path), None),
        packages=_merged([map(_public_package, (*lock.conda, *lock.wheels)) for lock in locks], names),
        report=report,
        target="; ".join(names),
        notices=notices,
        ignored=_notices(locks, Ignored),
        summary=summary,
        changes=changes,
        changed=False,
        outdated=False,
    )


def _notices(locks: Sequence[Lock], kind: type[RemarkKind]) -> tuple[str, ...]:
    """The notices of one kind, in words."""
    lines = [[worded(notice) for notice in lock.notices if isinstance(notice.kind, kind)] for lock in locks]
    return tuple(lines[0]) if len(locks) == 1 else each_once(lines, [lock.target for lock in locks])


def _merged(rows: Sequence[Iterable[_Row]], names: Sequence[str]) -> tuple[_Row, ...]:
    """The rows of all targets. Where there are several, each row comes once, by name, with the targets that have it."""
    if len(names) == 1:
        return tuple(rows[0])
    found: dict[_Row, list[str]] = {}
    for name, rows_of_target in zip(names, rows, strict=True):
        for row in rows_of_target:
            found.setdefault(row, []).append(name)
    return tuple(replace(row, targets=tuple(found[row])) for row in sorted(found, key=lambda row: row.name))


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
