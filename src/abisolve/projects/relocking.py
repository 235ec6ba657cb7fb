"""Change a project's files: write its manifest, have its manager lock again, or put both files back."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from abisolve.model.bounds import Changes
from abisolve.model.errors import NoSolutionError, Refusal
from abisolve.projects.planning import outdated_with_users
from abisolve.projects.project import Project

_CANNOT_LOCK = (NoSolutionError, Refusal)  # the manager has failed, or has taken packages from other sources
_log = logging.getLogger("abisolve.projects")


class Snapshot:
    """A project's manifest and lock at one time. The lock may be absent."""

    def __init__(self, project: Project) -> None:
        manager, self._interpreter = project.manager, project.target.interpreter
        self._manager, self._bounds = manager, manager.bounds()
        self._files = (manager.watched_manifest, manager.watched_lock)
        self._contents = {file: file.contents() for file in self._files}
        self._edits = {file: len(file.edits()) for file in self._files}

    @property
    def changed(self) -> bool:
        """Whether either file now differs."""
        return any(file.contents() != data for file, data in self._contents.items())

    @property
    def edited(self) -> list[Path]:
        """The files that someone else has changed since."""
        return [file.path for file, count in self._edits.items() if len(file.edits()) > count]

    def restore(self) -> None:
        """Undo abisolve's changes, and keep anyone else's."""
        (manifest, lock), edited = self._files, self.edited
        lock.put_back(lock.edits()[-1] if lock.path in edited else self._contents[lock])
        if manifest.path not in edited:
            manifest.put_back(self._contents[manifest])
            return
        manager, now = self._manager, self._manager.bounds()
        added = [bound for bound in now if bound.is_among(manager.rewritten) and not bound.is_among(self._bounds)]
        removed = [bound for bound in self._bounds if bound.is_among(manager.rewritten) and not bound.is_among(now)]
        manager.rewrite(added, removed, self._interpreter)


def apply(project: Project, changes: Changes) -> None:
    """Make some changes, and judge the lock that the manager then writes."""
    for line in project.change_lines(changes):
        _log.info("%s", line)
    if changes.added or changes.removed:
        snapshot = Snapshot(project)
        try:
            _relock_with(project, changes)
        except _CANNOT_LOCK:
            # The manager locks for every Python and system, and another of them may need what a bound rules out.
            narrow = list(map(project.for_target_alone, changes.added))
            if narrow == list(changes.added):
                raise
            snapshot.restore()
            _relock_with(project, changes._replace(added=narrow))
    if changes.upgraded:
        _run_manager(project, partial(project.upgrade, changes.upgraded))
    if any(changes):
        project.judge()


def change_sources(project: Project, changes: Changes) -> None:
    """Write sources with their bounds, and have the manager lock. It is not run before they are all there."""
    for line in project.change_lines(changes):
        _log.info("%s", line)
    snapshot = Snapshot(project)
    try:
        _relock_with(project, changes, is_mending=False)
    except _CANNOT_LOCK as error:
        # No index may have the project at all, and then other systems have nothing else to lock.
        wide = [bound._replace(marker="") if bound.url else bound for bound in changes.added]
        names = [bound.name for bound in project.manager.bounds() if bound.url]
        if wide == list(changes.added) or len(set(names)) < len(names):
            raise
        snapshot.restore()
        try:
            _relock_with(project, changes._replace(added=wide), is_mending=False)
        except _CANNOT_LOCK:
            raise error from None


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
    if project.is_up_to_date():
        return
    follow_manifest = partial(project.relock, is_mending=False)
    try:
        _run_manager(project, follow_manifest)
    except _CANNOT_LOCK:
        if not (bounds := [bound for bound in manager.bounds() if not bound.is_for_prebuilt]):
            raise
        manager.rewrite(bounds, (), project.target.interpreter)
        _run_manager(project, follow_manifest)
        # Those that the new lock meets were not in the way. The plan says whether they are still needed.
        for each in projects:
            each.judge()
            files = {(locked.name, name): file for locked in each.environments for name, file in locked.by_name.items()}
            bounds = [bound for bound in bounds if bound.admits(files.get((bound.environment, bound.name)))]
        if bounds:
            manager.rewrite((), bounds, project.target.interpreter)
            _run_manager(project, project.relock)


def _relock_with(project: Project, changes: Changes, is_mending: bool = True) -> None:
    project.manager.rewrite(changes.removed, changes.added, project.target.interpreter)
    try:
        _run_manager(project, partial(project.relock, is_mending))
    except _CANNOT_LOCK as error:
        for line in project.change_lines(changes):
            error.add_note(line)
        raise


def _run_manager(project: Project, command: Callable[[], None]) -> None:
    with project.session.working_on(f"locking with {project.manager.title}"):
        command()
