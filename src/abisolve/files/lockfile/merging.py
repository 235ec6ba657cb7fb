"""The entries of one file for several targets, from the lock of each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from abisolve.files.lockfile.markers import conditional_markers, look_alikes
from abisolve.files.lockfile.target_names import labels_for
from abisolve.model.errors import Refusal
from abisolve.model.lock import Lock, LockEntry, Note
from abisolve.model.open_markers import Condition, either
from abisolve.model.target import Target
from abisolve.reporting.team_locks import not_told_apart


@dataclass(eq=False)
class NotToldApart(Refusal):
    """Targets that no marker tells apart need different entries for a project."""

    name: str
    entries: Sequence[tuple[Target, LockEntry | None]]  # None where a target does not have the project


class Placed(NamedTuple):
    """An entry of the lock at some position."""

    position: int
    lock: Lock
    entry: LockEntry


class SharedEntry(NamedTuple):
    """One project as some targets install it, which a format can write as one entry."""

    placed: Sequence[Placed]
    marker: str  # empty if it is for every target
    notes: tuple[Note, ...]
    via: tuple[str, ...]


def shared_entries(locks: Sequence[Lock], can_join: Callable[[Sequence[Placed]], bool]) -> Iterator[SharedEntry]:
    """The fewest entries, by name. `can_join` says whether one entry would give each target its own file.

    Raise NoSolutionError if targets that no marker tells apart need different entries.
    """
    markers = [lock.target.markers for lock in locks]
    tables = list(map(_by_name, locks))
    for key in sorted(set().union(*tables)):
        groups: list[list[Placed]] = []
        conditions: dict[int, Condition] = {}
        for alike in look_alikes(markers):
            own = [Placed(at, locks[at], tables[at][key]) for at in alike if key in tables[at]]
            if not own:
                continue
            if len(own) < len(alike) or not can_join(own):
                raise not_told_apart(key[0], [(locks[at].target, tables[at].get(key)) for at in alike])
            conditions |= dict.fromkeys(alike, either(placed.entry.condition for placed in own))
            if group := next((group for group in groups if can_join([*group, *own])), None):
                group += own
            else:
                groups.append(own)
        positions = [{placed.position: conditions[placed.position] for placed in group} for group in groups]
        for group, marker in zip(groups, conditional_markers(positions, markers), strict=True):
            group.sort(key=lambda placed: placed.position)
            via = tuple(sorted({source for placed in group for source in placed.entry.via}))
            yield SharedEntry(group, marker, _notes(group, locks), via)


def _by_name(lock: Lock) -> dict[tuple[str, int], LockEntry]:
    """A lock's entries, by their names and a count. A project has several if patch releases need different versions."""
    projects = groupby(sorted(lock.wheels, key=lambda entry: entry.name), lambda entry: entry.name)
    return {(name, number): entry for name, entries in projects for number, entry in enumerate(entries)}


def _notes(group: Sequence[Placed], locks: Sequence[Lock]) -> tuple[Note, ...]:
    """Each note once, with the targets that it is about."""
    about: dict[Note, list[int]] = {}
    for placed in group:
        for note in placed.entry.notes:
            about.setdefault(note, []).append(placed.position)
    targets = [lock.target for lock in locks]
    return tuple(note._replace(labels=labels_for(positions, targets)) for note, positions in about.items())
