"""Why each file was chosen: the notes in a lock, and the lines on moved pins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from abisolve.model.faults import YOUR_CODE, Assessment, curable_in_code, most_telling
from abisolve.model.lock import A_TRIAL, ITS_PYTHON, THE_TARGET, Lock, LockEntry, Note, NoteKind
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Cause, Ignored
from abisolve.model.trial_results import SMOKE, error_summary
from abisolve.reporting.fault_messages import fault_summary, with_example
from abisolve.reporting.reports import by_root, object_report, tally, worth_telling
from abisolve.reporting.system_requirements import library_names
from abisolve.reporting.wordings import worded
from abisolve.resolve.fallbacks import is_fallback
from abisolve.resolve.problem import Solution
from abisolve.solve.solver import Solved
from abisolve.util.words import counted

_SEEN_IN_A_TRIAL = "was seen to fail in a trial: "
_QUALIFIERS = {"guess": ", on a guess", "gpu": ", to run on its GPU"}


def with_notes(lock: Lock, solved: Solved, forks: Mapping[str, Sequence[Note]]) -> Lock:
    """A lock with its notes and other wordings filled in. `forks` say why a project differs between targets."""

    def noted(entry: LockEntry) -> LockEntry:
        notes = [note for note in entry.notes if note.kind in (NoteKind.COMMIT, NoteKind.BUILT)]
        notes += [*_notes_on(entry, solved), *forks.get(entry.key, ())]
        return entry._replace(notes=tuple(notes))

    return replace(
        lock,
        wheels=tuple(map(noted, lock.wheels)),
        conda=tuple(map(noted, lock.conda)),
        tally=tally(lock.assessment),
        objects=tuple(map(object_report, lock.assessment.report.objects)),
        moves=tuple(moved_lines(solved.solution)),
        unchecked=worded(lock.target.unchecked) if lock.target.unchecked else "",
        left_out=tuple(worded(notice) for notice in solved.notices if notice.kind is Ignored.PLATFORMS),
    )


def _notes_on(entry: LockEntry, solved: Solved) -> Iterator[Note]:
    """The notes on one entry: why its file was chosen, and what is not proved of it."""
    file, name, solution = entry.file, entry.file.name, solved.solution
    old_pin, kept = solved.inputs.earlier.get(entry.key), solved.problem.pins.get(name)
    old_notes = old_pin.notes if old_pin and kept and kept.version == file.version else ()
    if file.is_conda and solved.conda and entry.name in solved.conda.taken:
        yield Note("since no wheel of it links", NoteKind.TAKEN_FROM_CONDA)
    if file.is_conda and solved.conda and entry.name in solved.conda.built:
        yield Note("in place of an sdist that pip would have to compile", NoteKind.BUILT_BY_CONDA)
    yield from _held(file, old_notes, solved)
    if fault := solution.inferred.get(name):
        path = fault.root or fault.failing_object
        yield Note(f"added for {fault.libraries[0]}, which {path} needs and {fault.package} does not ask for")
    if page := solved.prebuilt.get(name):
        yield Note(page, NoteKind.PREBUILT)
    if name in solution.pure:
        yield Note("the pure-Python wheel, since no native wheel of this release links")
    if not (file.is_binary or file.is_conda) and (doubt := solved.repository.source(file).doubt):
        yield Note(worded(doubt))
    yield from _doubt_notes(name, solved.assessment)
    if alone := solved.alone.get(name):
        yield Note("which it would get alone", NoteKind.SHARED, alone.release)
    else:
        yield from (note for note in old_notes if note.kind is NoteKind.SHARED)
    for user, imported in solved.undeclared:
        if imported == name:
            seen_in = "its build" if solved.files[user].built else "a trial"
            yield Note(f"{seen_in} showed that, and its metadata does not say so", NoteKind.UNDECLARED, user)


def _doubt_notes(name: str, assessment: Assessment) -> Iterator[Note]:
    """The notes on what does not link in a package, or may not."""
    versions, report = assessment.versions, assessment.report
    lost = by_root(fault for fault in assessment.lost if fault.package == name)
    for fault in (*worth_telling(lost), *(fault for fault in curable_in_code(report) if name in fault.providers)):
        yield Note(fault_summary(fault, versions), NoteKind.LOST, fault.root)
    if more := len(lost) - len(worth_telling(lost)):
        yield Note(f"and {counted(more, 'more lost module')}")
    for fault in worth_telling(fault for fault in assessment.allowed if fault.package == name):
        yield Note(f"allowed not to link: {fault.root or fault.failing_object}: {fault_summary(fault, versions)}")
    warnings = [fault for fault in report.warnings if fault.package == name and not fault.is_detected]
    for warning in [f for f in warnings if f.is_native][:1] + worth_telling(f for f in warnings if not f.is_native):
        yield Note(f"warning: {fault_summary(warning, versions)}")
    yield from (Note(f"unknown: {worded(unknown.reason)}") for unknown in report.unknown if unknown.package == name)
    if lacking := library_names(need for need in assessment.to_install() if need.package == name):
        yield Note(f"needs from the system: {', '.join(lacking)}")


def moved_lines(solution: Solution) -> Iterator[str]:
    """A line for each project that links moved away from the file that pip would have chosen."""
    files = solution.selection.files
    for name, move in solution.moves.items():
        cause = _held_by(name, solution) + _QUALIFIERS.get(move.conflict.faults[0].basis, "")
        yield f"moved: {files[name]} (not {_label(move.before, files[name])}), held by {cause}"


def _held(file: PackageFile, old_notes: Sequence[Note], solved: Solved) -> Iterator[Note]:
    """The note on why a file was chosen over the one that pip prefers, if it was.

    A pin that is kept does not move in this solve, so its earlier notes stay for as long as their cause is locked.
    """
    locked = {THE_TARGET, ITS_PYTHON, A_TRIAL, SMOKE, *solved.target.code.sources}
    locked.update(f"{name} {version}" for name, version in solved.assessment.versions.items())
    held = (NoteKind.HELD, NoteKind.HELD_ON_A_GUESS)
    kept = [note for note in old_notes if note.kind in held and note.subject in locked]
    for note in kept:
        # Release 0.1 wrote the whole error of a trial, where now only its summary is kept.
        start, seen, error = note.text.partition(_SEEN_IN_A_TRIAL)
        yield note._replace(text=start + seen + error_summary(error)) if seen else note
    if not kept and (move := solved.solution.moves.get(file.name)):
        faults = move.conflict.faults
        cause = with_example(most_telling(faults, 1)[0], move.conflict.versions)
        kind = NoteKind.HELD_ON_A_GUESS if faults[0].basis == "guess" else NoteKind.HELD
        holder = _held_by(file.name, solved.solution)
        yield Note(f"not {_label(move.before, file)}, where {cause}", kind, holder)
        if file.is_wheel and file.version != move.before.version and is_fallback(file, move.before):
            yield Note(f"a pure-Python wheel, since {file.release} has no native one for this Python", kind, holder)


def _held_by(name: str, solution: Solution) -> str:
    """The release that holds a project back, or else the user's code, a trial or the target."""
    files, conflict = solution.selection.files, solution.moves[name].conflict
    others = [file.name for file in conflict.files if file.name != name and file.name in files]
    if not others:
        if conflict.faults[0].package == YOUR_CODE:
            return conflict.faults[0].root
        cause = conflict.faults[0].cause
        if cause and cause.kind is Cause.FAILED_TRIAL:
            return SMOKE if conflict.faults[0].root == SMOKE else A_TRIAL
        return ITS_PYTHON if cause and cause.kind is Cause.DROPPED_FROM_PYTHON else THE_TARGET
    # A conflict's first file is the one that fails. If that is this project, the last of the others is the cause.
    return str(files[others[0] if others[0] == conflict.files[0].name else others[-1]])


def _label(before: PackageFile, chosen: PackageFile) -> str:
    """The file that was passed over: its version, or its file name if the version is the same."""
    return before.filename if before.version == chosen.version else before.release
