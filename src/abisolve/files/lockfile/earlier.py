"""One target's pins in the lock that is being replaced, where either lock is for several."""

from abisolve.files.lockfile.markers import holds
from abisolve.files.lockfile.target_names import labels_of
from abisolve.model.lock import LockedPin, Note, NoteKind, StoredLock
from abisolve.model.target import Interpreter

_OF_ANY_TARGET = (NoteKind.COMMIT, NoteKind.UNDECLARED, NoteKind.TAKEN_FROM_CONDA)


def pins_for(stored: StoredLock, interpreter: Interpreter, *, is_known: bool, has_lost_targets: bool) -> StoredLock:
    """The pins and notes of a target that the lock was made for. A new target gets the versions of the others."""
    labels = set(labels_of(interpreter))

    def is_true(note: Note) -> bool:
        if note.kind in _OF_ANY_TARGET or not is_known:
            return note.kind in _OF_ANY_TARGET
        if note.kind is NoteKind.SHARED and has_lost_targets:
            return False
        return not note.labels or not labels.isdisjoint(note.labels)

    def with_own_notes(pin: LockedPin) -> LockedPin:
        return pin._replace(notes=[note._replace(labels=()) for note in pin.notes if is_true(note)])

    own = [pin for pin in stored.pins if holds(pin.marker, interpreter.markers)]
    if not is_known:
        # Of two pins on one project, the later counts.
        own = [pin._replace(artifacts=(), hashes=frozenset()) for pin in (*stored.pins, *own)]
    pins, conda = (list(map(with_own_notes, pins)) for pins in (own, stored.conda))
    return stored._replace(pins=pins, conda=conda, is_for_others=not is_known)
