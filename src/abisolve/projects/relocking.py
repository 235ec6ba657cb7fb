"""Apply changes to a project: write its manifest, have its manager lock again, and judge the new lock."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager

from abisolve.model.bounds import Changes
from abisolve.model.errors import NoSolutionError, Refusal
from abisolve.projects.planning import for_target_alone, outdated_with_users
from abisolve.projects.project import Project
from abisolve.projects.snapshot import Snapshot

_CANNOT_LOCK = (NoSolutionError, Refusal)  # the manager has failed, or has taken packages from other sources
_log = logging.getLogger("abisolve.projects")


def apply(project: Project, changes: Changes) -> None:
    """Make some changes, and judge the lock that the manager then writes."""
    for line in project.wording.lines(changes):
        _log.info("%s", line)
    if changes.added or changes.removed:
        snapshot = Snapshot(project)
        try:
            _relock_with(project, changes)
        except _CANNOT_LOCK:
            # The manager locks for every Python and system, and another of them may need what a bound rules out.
            narrow = [for_target_alone(bound, project) for bound in changes.added]
            if narrow == list(changes.added):
                raise
            snapshot.restore()
            _relock_with(project, changes._replace(added=narrow))
    if changes.upgraded:
        with _locking(project):
            project.manager.upgrade(changes.upgraded)
    if any(changes):
        project.judge()


def upgrade_faulty(project: Project) -> None:
    """Upgrade the packages of each fault. If that is not enough, try it with those that may be holding them back."""
    names = {name for locked in project.faulty for name in locked.involved}
    apply(project, Changes(upgraded=sorted(names)))
    users = {name for locked in project.faulty for name in outdated_with_users(project, locked)}
    if users <= names:
        return
    snapshot, before = Snapshot(project), project.environments
    apply(project, Changes(upgraded=sorted(names | users)))
    if sum(len(locked.faults) for locked in project.faulty) >= sum(len(locked.faults) for locked in before):
        snapshot.restore()
        project.environments = before


def bring_up_to_date(projects: Sequence[Project]) -> None:
    """Have the manager lock the manifest, unless it has. abisolve's bounds give way to the user's changes."""
    project, manager = projects[0], projects[0].manager
    if manager.is_up_to_date():
        return
    try:
        with _locking(project):
            manager.relock(is_mending=False)
    except _CANNOT_LOCK:
        if not (bounds := manager.bounds()):
            raise
        manager.rewrite(bounds, (), project.target.interpreter)
        with _locking(project):
            manager.relock(is_mending=False)
        # Those that the new lock meets were not in the way. The plan says whether they are still needed.
        for each in projects:
            each.judge()
            files = {(locked.name, name): file for locked in each.environments for name, file in locked.by_name.items()}
            bounds = [bound for bound in bounds if bound.admits(files.get((bound.environment, bound.name)))]
        if bounds:
            manager.rewrite((), bounds, project.target.interpreter)
            with _locking(project):
                manager.relock()


def _relock_with(project: Project, changes: Changes) -> None:
    project.manager.rewrite(changes.removed, changes.added, project.target.interpreter)
    try:
        with _locking(project):
            project.manager.relock()
    except _CANNOT_LOCK as error:
        for line in project.wording.lines(changes):
            error.add_note(line)
        raise


def _locking(project: Project) -> AbstractContextManager[None]:
    return project.session.working_on(f"locking with {project.manager.title}")
