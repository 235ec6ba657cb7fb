"""What `--json` prints. Keys are only ever added."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from abisolve.facts import SharedObject
from abisolve.link import wording
from abisolve.link.report import ObjectVerdict
from abisolve.operations.findings import Findings

if TYPE_CHECKING:
    from abisolve.operations.inspect import InspectResult
    from abisolve.operations.lock import LockResult

Document = dict[str, Any]


def of_findings(findings: Findings) -> Document:
    report = findings.report
    judged = {entry.distribution for entry in report.objects}
    # A package whose objects cannot be seen at all still gets its verdict, under an empty path.
    unseen = [
        ObjectVerdict(item.package, str(findings.versions.get(item.package, "")), "", "unknown", reason=item.reason)
        for item in report.unknown
        if item.package not in judged
    ]
    return {
        "objects": [
            {
                "distribution": entry.distribution,
                "version": entry.version,
                "path": entry.path,
                "verdict": entry.verdict,
                "missing_symbols": entry.missing_symbols,
                "missing_libraries": entry.missing_libraries,
                "missing_versions": entry.missing_versions,
                "optional": entry.optional,
                "reason": entry.reason,
            }
            for entry in (*report.objects, *unseen)
        ],
        "faults": [
            {
                "distribution": f.package,
                "path": f.root,
                "status": status,
                "message": wording.summary(f, findings.versions),
            }
            for status, faults in (
                ("error", findings.errors),
                ("lost", findings.lost),
                ("allowed", findings.allowed),
            )
            for f in faults
        ],
        "system_requirements": [
            {"soname": soname, "distributions": names, "present": present}
            for present in (False, True)
            for soname, names in findings.system_requirements(present=present).items()
        ],
    }


def of_lock(result: LockResult) -> Document:
    moves = result.solution.moves
    packages = [
        {
            "name": name,
            "version": str(file.version),
            "filename": file.filename,
            "url": file.url,
            "moved_from": str(moves[name].before.version) if name in moves else None,
        }
        for name, file in result.solution.selection.files.items()
    ]
    return {"packages": packages, "notices": result.notices, **of_findings(result.findings)}


def of_inspection(result: InspectResult) -> Document:
    objects = []
    for path, facts in result.objects.items():
        entry: Document = {"path": path, "soname": None, "needed": [], "exports": [], "imports": []}
        if isinstance(facts, SharedObject):
            entry |= {
                "soname": facts.soname,
                "needed": facts.needed,
                "exports": [*facts.exports],
                "imports": [*facts.imports],
            }
            entry |= {"machine": facts.machine, "rpath": facts.rpath, "runpath": facts.runpath or ()}
        else:
            entry["error"] = facts.reason
        objects.append(entry)
    file = result.file
    return {
        "distribution": file.name,
        "version": str(file.version),
        "filename": file.filename,
        "objects": objects,
    }
