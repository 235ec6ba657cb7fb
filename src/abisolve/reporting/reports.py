"""The outcome of a link check, as the public `Report` and as the lines of a summary."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from abisolve.model import results
from abisolve.model.errors import NoSolutionError
from abisolve.model.faults import YOUR_CODE, Assessment, Basis, Fault, ObjectVerdict, most_telling
from abisolve.model.remarks import Cause
from abisolve.model.target import Target
from abisolve.reporting.fault_messages import fault_details, fault_summary, published, with_example
from abisolve.reporting.system_requirements import by_users, install_advice, install_commands, system_lines
from abisolve.reporting.target_line import target_line
from abisolve.reporting.wordings import worded
from abisolve.util.grouping import grouped
from abisolve.util.words import counted, listed, some

_FAULTS_A_PACKAGE = 4
_LINES_A_PACKAGE = 3  # on its lost modules, or on its warnings
_OUTCOMES: dict[Basis, str] = {
    "loader": "does not link",
    "evidence": "links, and does not work",
    "guess": "links, and does not work",
    "gpu": "links, and cannot run on the GPU",
}


def by_root(faults: Iterable[Fault]) -> list[Fault]:
    """The first fault of each object."""
    return [group[0] for group in grouped(((fault.package, fault.root), fault) for fault in faults).values()]


def worth_telling(faults: Iterable[Fault]) -> list[Fault]:
    """As `by_root`, but only a few of each package's Python modules. One dropped name can break hundreds."""
    kinds = grouped(((fault.package, fault.is_native), fault) for fault in by_root(faults)).items()
    return [fault for (_, is_native), same in kinds for fault in (same if is_native else same[:_LINES_A_PACKAGE])]


def object_report(verdict: ObjectVerdict) -> results.ObjectReport:
    """The verdict on one object as the API returns it."""
    return replace(results.ObjectReport(**verdict._asdict()), reason=verdict.reason and worded(verdict.reason))


def public_report(assessment: Assessment, strict: bool, target: Target | None = None) -> results.Report:
    """The `Report` that the API returns and `--json` prints."""
    report, versions = assessment.report, assessment.versions
    judged = {entry.distribution for entry in report.objects}
    # A package whose objects cannot be seen at all still gets its verdict, under an empty path.
    unseen = [
        ObjectVerdict(name, versions.get(name, ""), "", "unknown", reason=reason)
        for name, reason in report.unknown
        if name not in judged
    ]
    summary = [tally(assessment), *summary_lines(assessment), *([target_line(target)] if target else [])]
    return results.Report(
        ok=not assessment.errors and not (strict and assessment.has_doubts),
        objects=tuple(map(object_report, (*report.objects, *unseen))),
        faults=(
            *(published(fault, versions, "error") for fault in assessment.errors),
            *(published(fault, versions, "lost") for fault in assessment.lost),
            *(published(fault, versions, "allowed") for fault in assessment.allowed),
            *(published(fault, versions, "warning") for fault in report.warnings),
        ),
        system_requirements=tuple(
            results.SystemLibrary(soname=soname, distributions=tuple(names), present=present)
            for present in (False, True)
            for soname, names in assessment.system_requirements(present=present).items()
        ),
        system_commands=tuple(install_commands(assessment).values()),
        doubts=tuple(_doubts(assessment)),
        explanation="\n".join(_explanations(assessment)),
        summary="\n  ".join(summary),
    )


def unproved(assessment: Assessment) -> NoSolutionError:
    """The error for a solution that has a fault, or a doubt that `--strict` forbids."""
    report = public_report(assessment, strict=True)
    lines = ["--strict forbids a lock that is not proved in full:", *report.doubts, *install_advice(assessment)]
    return NoSolutionError(report.explanation or "\n  ".join(lines), faults=report.faults)


def _doubts(assessment: Assessment) -> list[str]:
    """A line for each thing that `--strict` forbids."""
    lacking = by_users(need for need in assessment.report.system if not need.present).items()
    lost, versions = worth_telling(assessment.lost), assessment.versions
    return [
        *(f"{_title(assessment, fault.package)}: {fault_summary(fault, versions)}" for fault in lost),
        *(f"{_title(assessment, unknown.package)}: {worded(unknown.reason)}" for unknown in assessment.report.unknown),
        *(f"{listed(users)}: the system must supply {name}" for users, names in lacking for name in names),
    ]


def tally(assessment: Assessment) -> str:
    """One line that counts the shared objects by their verdicts, and the packages that lack Python names."""
    if assessment.unchecked:
        return f"links were not checked: {worded(assessment.unchecked)}"
    if not assessment.versions:
        return "nothing was checked: there are no packages"
    text, report = _objects_tally(assessment), assessment.report
    if report.imports_read and not report.objects:
        text += f", and the imports of {counted(len(report.imports_read), 'package')}"
    faults = *assessment.errors, *assessment.lost, *assessment.allowed
    lacking = {fault.package for fault in faults if not fault.is_native}
    places = [counted(count, "package")] if (count := len(lacking - {YOUR_CODE})) else []
    return f"{text}; imports fail in {listed([*places, *lacking & {YOUR_CODE}])}" if lacking else text


def _objects_tally(assessment: Assessment) -> str:
    objects = assessment.report.objects
    lacking = assessment.system_requirements(present=False).keys()
    faults = [fault for fault in (*assessment.errors, *assessment.lost, *assessment.allowed) if fault.is_native]
    faulty = {(fault.package, path) for fault in faults for path in (fault.root, fault.failing_object)}

    def outcome(entry: ObjectVerdict) -> str:
        if entry.optional:
            return "unused and not loadable"
        if entry.verdict == "links":
            return "linking and not working" if (entry.distribution, entry.path) in faulty else "linking"
        if entry.verdict == "unknown":
            return "unknown"
        fails = entry.missing_symbols or entry.missing_versions or entry.reason or entry.missing_libraries - lacking
        return "failing" if fails else "waiting for a system library"

    counts = Counter(map(outcome, objects))
    checked = f"checked {counted(len(objects), 'shared object')}"
    if not objects:
        return checked
    if counts["linking"] == len(objects) and not faults and not assessment._replace(lost=()).has_doubts:
        return f"{checked}: all link"
    return f"{checked}: " + ", ".join(f"{number} {label}" for label, number in counts.most_common())


def summary_lines(assessment: Assessment) -> Iterator[str]:
    """A line for each thing that is no error: lost modules, warnings, system libraries and unknowns."""
    yield from _briefly(assessment, "lost", assessment.lost)
    yield from _briefly(assessment, "allowed not to link", [fault for fault in assessment.allowed if fault.is_native])
    yield from _briefly(assessment, "allowed to fail", [fault for fault in assessment.allowed if not fault.is_native])
    warnings = assessment.report.warnings
    yield from _briefly(assessment, "warning", [fault for fault in warnings if fault.package != YOUR_CODE])
    yield from (f"warning: {line}" for line in _on_code(warnings, assessment))
    yield from system_lines(assessment)
    reasons = grouped((worded(reason), _title(assessment, name)) for name, reason in assessment.report.unknown)
    for reason, titles in reasons.items():
        yield f"unknown: {', '.join(titles)}: {reason}"


def _title(assessment: Assessment, name: str) -> str:
    return f"{name} {assessment.versions[name]}" if name in assessment.versions else name


def _briefly(assessment: Assessment, label: str, faults: Sequence[Fault]) -> Iterator[str]:
    """For each package, a line on its objects, and one on each of the first few providers that lack Python names."""
    for name, of_package in grouped((fault.package, fault) for fault in faults).items():
        kinds = grouped((fault.is_native or fault.providers, fault) for fault in of_package)
        for first, *others in map(by_root, list(kinds.values())[:_LINES_A_PACKAGE]):
            more = f"; and {counted(len(others), 'more object' if first.is_native else 'more module')}" * bool(others)
            yield f"{label}: {_title(assessment, name)}: {with_example(first, assessment.versions)}{more}"


def _on_code(faults: Iterable[Fault], assessment: Assessment) -> Iterator[str]:
    """A line for each fault of the user's code. Files that have the same one share it."""
    for first, *others in grouped((fault.cause, fault) for fault in faults if fault.package == YOUR_CODE).values():
        also = f"; likewise {some([fault.root for fault in others])}" if others else ""
        yield fault_summary(first, assessment.versions) + also


def _explanations(assessment: Assessment) -> Iterator[str]:
    """One paragraph for each package that has errors."""
    if lines := list(_on_code(assessment.errors, assessment)):
        yield "\n  ".join([f"{YOUR_CODE} does not run:", *lines])
    for name, faults in grouped((f.package, f) for f in assessment.errors if f.package != YOUR_CODE).items():
        shown = most_telling(faults, _FAULTS_A_PACKAGE)
        lines = [line for fault in shown for line in fault_details(fault, assessment.versions)]
        if others := sorted({fault.root for fault in faults} - {"", *(fault.root for fault in shown)}):
            lines.append(f"also failing: {some(others)}")
        bases = {fault.basis for fault in faults if fault.is_native}
        outcome = next((words for basis, words in _OUTCOMES.items() if basis in bases), "does not import")
        if any(fault.cause and fault.cause.kind is Cause.NO_FILE for fault in faults):
            outcome = "cannot be installed"
        yield "\n  ".join([f"{_title(assessment, name)} {outcome}:", *lines])
