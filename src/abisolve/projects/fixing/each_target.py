"""Mend a project for several targets. Each `Project` is the same manifest and lock, as one target sees them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from abisolve.model.bounds import Bound, Changes
from abisolve.model.errors import AbisolveError
from abisolve.projects.fixing.bound_changes import merged
from abisolve.projects.fixing.judged_project import Locked, Project
from abisolve.projects.fixing.relocking import make_link, preview
from abisolve.projects.fixing.restoring import Snapshot
from abisolve.reporting.fix_messages import unmoved
from abisolve.reporting.team_locks import target_note
from abisolve.solve.locking.all_targets import for_each_target

_MAX_ROUNDS = 4


def judge_each(projects: Sequence[Project]) -> list[list[Locked]]:
    """The environments of the lock on each target."""
    return for_each_target([project.target for project in projects], lambda at: projects[at].judge())


def make_each_link(
    projects: Sequence[Project], judged: Sequence[list[Locked]], stored: Sequence[Bound]
) -> list[list[Locked]]:
    """Mend the lock for each target in turn, and go round again while that changes what another has seen.

    Once one of the `stored` bounds is gone, each target is asked whether it needs that bound itself.
    """
    manager, found = projects[0].manager, list(judged)
    waiting = list(range(len(projects)))
    for _ in range(_MAX_ROUNDS * len(projects)):
        at = waiting.pop(0)
        before, kept = Snapshot(projects[at]), manager.bounds()
        has_lost = not all(any(map(bound.is_like, kept)) for bound in stored)
        with _naming(projects, at):
            found[at] = make_link(projects[at], found[at], may_add=has_lost)
        if before.changed and projects[1:]:
            found, waiting = judge_each(projects), [*range(at + 1, len(projects)), *range(at)]
        if not waiting:
            return found
    faulty = [own.assessment for environments in found for own in environments if own.faults]
    raise unmoved(manager.title, faulty)


def preview_each(projects: Sequence[Project], judged: Sequence[Sequence[Locked]], may_add: bool) -> Changes:
    """The changes that `make_each_link` would start with, on all targets together."""
    found = for_each_target([own.target for own in projects], lambda at: preview(projects[at], judged[at], may_add))
    if not found[1:]:
        return found[0]
    return Changes(
        added=merged(bound for own in found for bound in own.added),
        removed=list(dict.fromkeys(bound for own in found for bound in own.removed)),
        upgraded=sorted({name for own in found for name in own.upgraded}),
    )


@contextmanager
def _naming(projects: Sequence[Project], position: int) -> Iterator[None]:
    """Have an error say which target it is for, if there are several."""
    try:
        yield
    except AbisolveError as error:
        if projects[1:]:
            error.add_note(target_note(projects[position].target))
        raise
