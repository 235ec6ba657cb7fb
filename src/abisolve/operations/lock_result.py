"""The `LockResult` of a lock that was made, for one target or for several."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from abisolve.files.lockfile.note_syntax import spell_note
from abisolve.model.lock import Lock, LockEntry
from abisolve.model.remarks import Ignored, Remark
from abisolve.model.request import LockRequest
from abisolve.model.results import LockedPackage, LockResult, PinChange
from abisolve.operations.lock_output import Output
from abisolve.reporting.lock_notes import lock_summary, target_details
from abisolve.reporting.reports import public_report
from abisolve.reporting.team_locks import each_once, joint_summary, report_on_targets, target_name
from abisolve.reporting.wordings import worded
from abisolve.resolve.problem import Solution

_Row = TypeVar("_Row", LockedPackage, PinChange)


class Made(NamedTuple):
    """One target's lock, and what there is to say of it."""

    lock: Lock
    solution: Solution
    notices: Sequence[Remark]
    changes: Sequence[PinChange]
    warnings: Sequence[str] = ()  # on the targets themselves; they are told even under `--quiet`
    looked_at_gpu: bool = False  # this machine's own had a part in it


def lock_result(made: Sequence[Made], request: LockRequest, output: Output) -> LockResult:
    """Write the targets' locks to the output, and tell of them."""
    texts = output.render([own.lock for own in made])
    is_outdated = output.is_outdated(texts)
    is_changed = output.save(texts)
    written = [] if request.dry_run else list(filter(None, texts))
    return LockResult(
        text=texts[output.path],
        changed=is_changed,
        outdated=is_outdated,
        wheels_text=next((text for path, text in texts.items() if path != output.path), None),
        **_fields(made, written, request.settings.strict),
    )


def _fields(made: Sequence[Made], written: Sequence[Path], strict: bool) -> dict[str, Any]:
    """The fields of a `LockResult` that tell of the packages and the targets."""
    locks = [own.lock for own in made]
    targets = [lock.target for lock in locks]
    names = list(map(target_name, targets))
    packages = [list(map(_public_package, (*lock.conda, *lock.wheels))) for lock in locks]
    reports = [public_report(lock.assessment, strict) for lock in locks]
    notices = [[*map(worded, own.notices), *own.warnings] for own in made]
    ignored = [[*(worded(n) for n in own.notices if isinstance(n.kind, Ignored)), *own.warnings] for own in made]
    if not made[1:]:
        return {
            "packages": tuple(packages[0]),
            "report": reports[0],
            "target": names[0],
            "notices": tuple(notices[0]),
            "ignored": tuple(ignored[0]),
            "summary": lock_summary(locks[0], names[0], written, made[0].solution, notices[0], made[0].changes),
            "changes": tuple(made[0].changes),
        }
    changes = _with_targets([own.changes for own in made], names)
    details = [target_details(own.lock, own.solution) for own in made]
    return {
        "packages": _with_targets(packages, names),
        "report": report_on_targets(list(zip(names, reports, strict=True))),
        "target": "; ".join(names),
        "notices": each_once(notices, targets),
        "ignored": each_once(ignored, targets),
        "summary": joint_summary(locks, written, changes, each_once(notices, targets), details),
        "changes": changes,
    }


def _with_targets(rows: Sequence[Iterable[_Row]], names: Sequence[str]) -> tuple[_Row, ...]:
    """The rows of all targets by name, each once and with the targets that have it."""
    found: dict[_Row, list[str]] = {}
    for name, own in zip(names, rows, strict=True):
        for row in own:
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
