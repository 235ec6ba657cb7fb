"""What a new lock adds, removes and moves, and the reason for each."""

import re
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.lock import Change, Lock, LockedPin, LockEntry, NoteKind, StoredLock
from abisolve.model.remarks import Cause, Reason, Remark
from abisolve.model.requires_dist import requirements_of
from abisolve.solve.solver import Solved


def changes_from_earlier(lock: Lock, solved: Solved, earlier: StoredLock) -> Iterator[Change]:
    """The differences from the lock that was there, by name. A first lock has none."""
    pins = solved.inputs.earlier
    if not pins:
        return
    entries = {entry.key: entry for entry in lock.entries}
    # A requirements file gives a folder by its path alone.
    text = earlier.requirements[1] if earlier.requirements else ""
    earlier_lines = [re.split(" ; | --config-settings=", line)[0] for line in text.splitlines()]
    for key in sorted(entries.keys() | pins.keys()):
        entry, pin = entries.get(key), pins.get(key)
        if entry and entry.file.is_tree and (pin or entry.requirement in earlier_lines):
            # A lock holds no version of a source tree, so commits take the place of versions.
            before = pin.subjects(NoteKind.COMMIT) if pin else set()
            for note in entry.notes:
                if note.kind is NoteKind.COMMIT and before and note.subject not in before:
                    yield Change(entry.name, min(before), note.subject, Reason.OTHER_COMMIT(url=note.text))
        elif entry and not pin:
            yield Change(entry.name, None, entry.file.release, _why_added(entry, lock, solved))
        elif pin and not entry and not earlier.is_for_others:
            is_omitted = key in solved.files and key in map(normal_name, lock.style.omit)
            yield Change(pin.name, pin.version, None, Reason.OMITTED() if is_omitted else Reason.NOT_REQUIRED())
        elif entry and pin and (reason := _why_changed(entry, pin, solved)):
            yield Change(entry.name, pin.version, entry.file.release, reason)


def _why_added(entry: LockEntry, lock: Lock, solved: Solved) -> Remark:
    if fault := solved.solution.inferred.get(entry.name):
        return Reason.NEEDED_TO_LINK(user=fault.package, is_native=fault.is_native)
    if entry.place:
        return Reason.REQUIRED(by=(entry.place,))
    others = lock.conda if entry.file.is_conda else lock.wheels
    users = [other.name for other in others if entry.name in other.requires]
    return Reason.REQUIRED(by=tuple(users or [lock.source or "the request"]))


def _why_changed(entry: LockEntry, pin: LockedPin, solved: Solved) -> Remark | None:
    """Why a project has another release or another file than before. None if it has not."""
    file, old = entry.file, parse_version(pin.version)
    if not pin.version or pin.version == file.release or old == file.version:
        sha256 = entry.hashes.get("sha256")
        is_replaced = sha256 and pin.all_hashes and sha256 not in pin.all_hashes
        return Reason.OTHER_FILE(filename=file.filename) if is_replaced else None
    if old and not file.is_conda and (requirement := excluding(file.name, old, solved)):
        return requirement
    if move := solved.solution.moves.get(file.name):
        others = tuple(str(other) for other in move.conflict.files if other.name != file.name)
        if all(fault.basis == "gpu" for fault in move.conflict.faults):
            return Reason.OTHER_GPU(release=move.before.release)
        is_trial = any(fault.cause and fault.cause.kind is Cause.FAILED_TRIAL for fault in move.conflict.faults)
        is_native = any(fault.is_native for fault in move.conflict.faults)
        return Reason.FAILS(release=move.before.release, others=others, is_trial=is_trial, is_native=is_native)
    if solved.inputs.request.upgrade or file.name in solved.inputs.upgraded:
        return Reason.UPGRADED()
    if old and file.source and not file.is_conda and not solved.repository.files(file.name, old):
        return Reason.GONE(why=solved.repository.why_none(file.name, SpecifierSet(f"=={old}")))
    return Reason.OTHER_CHANGES()


def excluding(name: str, old: Version, solved: Solved) -> Remark | None:
    """The first requirement that rules out a release: the user's, or else a locked package's."""
    given, selection = solved.given, solved.solution.selection
    for line in (*given.overrides, *given.requirements, *given.constraints):
        requirement = line.requirement
        is_excluded = requirement.url or not requirement.specifier.contains(old, prereleases=True)
        if normal_name(requirement.name) == name and is_excluded:
            return Reason.EXCLUDED(by=line.place, requirement=f"{name}{requirement.specifier or ' from a URL'}")
    for user in (file for file in selection.files.values() if name in selection.requires.get(file.name, ())):
        extras = ("", *selection.extras.get(user.name, ()))
        for requirement in requirements_of(solved.repository.metadata(user), extras, solved.target.markers):
            if requirement.name == name and not requirement.specifier.contains(old, prereleases=True):
                return Reason.EXCLUDED(by=str(user), requirement=f"{name}{requirement.specifier}")
    return None
