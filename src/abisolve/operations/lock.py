"""From requirements to a lock."""

from __future__ import annotations

from abisolve.errors import InputError, NoSolutionError
from abisolve.formats.lockfile import Entry
from abisolve.operations.notes import Notes
from abisolve.operations.output import Output
from abisolve.operations.pinning import Pinning
from abisolve.operations.solving import solve_wheels
from abisolve.operations.workspace import Workspace
from abisolve.progress import ProgressCallback
from abisolve.request import LockRequest
from abisolve.results import LockedPackage, LockResult
from abisolve.solve.problem import Solution
from abisolve.words import counted


def lock(request: LockRequest, progress: ProgressCallback | None = None) -> LockResult:
    """Resolve a request so that every native extension links, and write the lock if it names an output."""
    if not (request.requirements or request.sources or request.groups):
        raise InputError("there is nothing to lock: give requirements, sources or groups")
    output = Output(request)
    earlier = output.earlier()
    with Workspace(request.settings, progress) as workspace:
        solved = solve_wheels(request, workspace, earlier)
        findings = solved.findings()
        report = findings.published(request.settings.strict)
        if not report.ok:
            lines = ["--strict forbids a lock that is not proved in full:", *report.doubts]
            raise NoSolutionError("\n  ".join(lines), faults=report.faults)
        notes = Notes(solved.problem, solved.solution, findings, earlier)
        pinning = Pinning(solved, notes, request.style, output.format, earlier)
        entries = pinning.entries()
        text = output.render(solved, entries, findings)
        notices = (*solved.notices, *pinning.notices, *notes.notices(solved.repository))
    place = f" in {output.path}" if output.path and not request.dry_run else ""
    headline = f"locked {counted(len(entries), 'package')} for {solved.target}{place}"
    return LockResult(
        packages=tuple(_package(entry, solved.solution) for entry in entries),
        report=report,
        text=text,
        changed=output.save(text),
        target=solved.target,
        notices=notices,
        summary="\n  ".join([headline, findings.tally(), *notes.moves(), *notices, *findings.remarks()]),
    )


def _package(entry: Entry, solution: Solution) -> LockedPackage:
    assert entry.file is not None
    move = solution.moves.get(entry.name)
    return LockedPackage(
        name=entry.name,
        version=str(entry.version),
        filename=entry.file.filename,
        url=entry.file.url,
        sha256=next(iter(entry.hashes), entry.file.sha256),
        manager="pip",
        requires=tuple(solution.selection.requires[entry.name]),
        moved_from=str(move.before.version) if move else None,
        notes=entry.notes,
    )
