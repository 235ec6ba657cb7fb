"""One file for several targets: its entries from the lock of each, and each one's part of it when it is read back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from abisolve.files.lockfile.header import labels_for, labels_of
from abisolve.files.lockfile.target_markers import conditional_markers, look_alikes
from abisolve.model.errors import Refusal
from abisolve.model.lock import Lock, LockedPin, LockEntry, Note, NoteKind, StoredLock
from abisolve.model.open_markers import Condition, either, may_hold
from abisolve.model.target import Interpreter, Target
from abisolve.util.grouping import grouped

_TRUE_ON_ANY_TARGET = (NoteKind.COMMIT, NoteKind.UNDECLARED, NoteKind.TAKEN_FROM_CONDA, NoteKind.BUILT_BY_CONDA)


@dataclass(eq=False)
class NotToldApart(Refusal):
    """Targets that no marker tells apart need different entries for a project."""

    name: str
    entries: Sequence[tuple[Target, LockEntry | None]]  # None where a target does not have the project


class Member(NamedTuple):
    """One target's entry for a project."""

    position: int  # of the target, among those of the file
    lock: Lock
    entry: LockEntry


class SharedEntry(NamedTuple):
    """The entries of some targets for one project, which a format can write as one."""

    members: Sequence[Member]
    marker: str  # empty if it is for every target
    notes: tuple[Note, ...]  # each once, with the labels of the targets that it is about
    via: tuple[str, ...]


def shared_entries(locks: Sequence[Lock], can_join: Callable[[Sequence[Member]], bool]) -> Iterator[SharedEntry]:
    """The fewest entries, by name. `can_join` says whether one entry would give each target the right file.

    Raise NotToldApart if that would take a marker that does not exist, as between glibc and musl.
    """
    targets = [lock.target for lock in locks]
    markers = [target.markers for target in targets]
    # Entries go by their names and a count. A project has several if patch releases need different versions.
    projects = (grouped((entry.name, entry) for entry in lock.wheels) for lock in locks)
    tables = [{(name, at): entry for name in one for at, entry in enumerate(one[name])} for one in projects]
    for key in sorted(set().union(*tables)):
        groups: list[list[Member]] = []
        conditions: dict[int, Condition] = {}
        for alike in look_alikes(markers):
            members = [Member(at, locks[at], tables[at][key]) for at in alike if key in tables[at]]
            if not members:
                continue
            if len(members) < len(alike) or not can_join(members):
                raise NotToldApart(key[0], [(targets[at], tables[at].get(key)) for at in alike])
            conditions |= dict.fromkeys(alike, either(member.entry.condition for member in members))
            if group := next((group for group in groups if can_join([*group, *members])), None):
                group += members
            else:
                groups.append(members)
        positions = [{member.position: conditions[member.position] for member in group} for group in groups]
        for group, marker in zip(groups, conditional_markers(positions, markers), strict=True):
            group.sort(key=lambda member: member.position)
            via = tuple(sorted({source for member in group for source in member.entry.via}))
            about = grouped((note, member.position) for member in group for note in member.entry.notes)
            notes = tuple(note._replace(labels=labels_for(about[note], targets)) for note in about)
            yield SharedEntry(group, marker, notes, via)


def part_for_target(stored: StoredLock, python: Interpreter, *, is_known: bool, has_lost_targets: bool) -> StoredLock:
    """The pins of an earlier lock that are for one target, with the notes that are still true there.

    `is_known` says that the lock was made for this target. If it was not, the target gets the versions of the others,
    without their files. `has_lost_targets` says that the new lock leaves some of the earlier targets out.
    """
    labels = set(labels_of(python))

    def is_true(note: Note) -> bool:
        if note.kind in _TRUE_ON_ANY_TARGET:
            return True
        if not is_known or (note.kind is NoteKind.SHARED and has_lost_targets):
            return False
        return not note.labels or not labels.isdisjoint(note.labels)

    def with_true_notes(pins: Sequence[LockedPin]) -> list[LockedPin]:
        return [pin._replace(notes=[note._replace(labels=()) for note in pin.notes if is_true(note)]) for pin in pins]

    pins = [pin for pin in stored.pins if may_hold(pin.marker, python.markers)]
    if not is_known:
        # Of two pins on one project, the later counts.
        pins = [pin._replace(artifacts=(), hashes=frozenset()) for pin in (*stored.pins, *pins)]
    return stored._replace(pins=with_true_notes(pins), conda=with_true_notes(stored.conda), is_for_others=not is_known)
