"""The closing lines of `lock` and `check`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from abisolve.link import wording
from abisolve.link.report import Fault, ObjectVerdict
from abisolve.link.wording import counted
from abisolve.operations.findings import Findings, by_root

_SHOWN = 8


def some(items: Sequence[str]) -> str:
    return ", ".join(items[:_SHOWN]) + (f" and {len(items) - _SHOWN} more" if items[_SHOWN:] else "")


def tally(findings: Findings) -> str:
    objects = findings.report.objects
    lacking = findings.system_requirements(present=False).keys()

    def outcome(entry: ObjectVerdict) -> str:
        if entry.optional:
            return "unused and not loadable"
        if entry.verdict != "fails":
            return "linking" if entry.verdict == "links" else "unknown"
        is_own = entry.missing_symbols or entry.missing_versions or entry.reason or entry.missing_libraries - lacking
        return "failing" if is_own else "waiting for a system library"

    counts = Counter(map(outcome, objects))
    parts = [f"{number} {label}" for label, number in counts.most_common()]
    detail = "" if not objects else ": all link" if counts["linking"] == len(objects) else f": {', '.join(parts)}"
    return f"checked {counted(len(objects), 'shared object')}{detail}"


def remarks(findings: Findings) -> Iterator[str]:
    yield from _faults("lost", findings.lost, findings)
    yield from _faults("allowed not to link", findings.allowed, findings)
    groups: dict[tuple[str, ...], list[str]] = {}
    for soname, names in findings.system_requirements(present=False).items():
        groups.setdefault(tuple(names), []).append(soname)
    for users, sonames in groups.items():
        yield f"system requirement, not found on the host: {', '.join(sonames)} (for {some(users)})"
    if present := list(findings.system_requirements(present=True)):
        yield f"system requirements that the host meets: {some(present)}"
    reasons: dict[str, list[str]] = {}
    for unknown in findings.report.unknown:
        reasons.setdefault(unknown.reason, []).append(findings.title(unknown.package))
    for reason, titles in reasons.items():
        yield f"unknown: {', '.join(titles)}: {reason}"


def _faults(label: str, faults: Sequence[Fault], findings: Findings) -> Iterator[str]:
    for fault in by_root(faults):
        example = "".join(f", such as {symbol}" for symbol in wording.examples(fault, 1))
        yield f"{label}: {findings.title(fault.package)}: {wording.summary(fault, findings.versions)}{example}"
