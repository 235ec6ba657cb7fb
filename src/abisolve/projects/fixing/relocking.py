"""Change a project until its lock links. The manager makes each lock, and each is judged as it stands."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

from abisolve.model.bounds import Changes
from abisolve.model.errors import NoSolutionError
from abisolve.model.files import PackageFile
from abisolve.projects.fixing.bound_changes import for_target_alone, plan
from abisolve.projects.fixing.judged_project import Locked, Project
from abisolve.projects.fixing.loosest_bounds import with_users
from abisolve.projects.fixing.restoring import Snapshot
from abisolve.reporting.fix_messages import change_lines, relock_task, unmoved

_MAX_ROUNDS = 6
_log = logging.getLogger("abisolve.projects.fixing")


def bring_up_to_date(projects: Sequence[Project]) -> None:
    """Have the manager lock the manifest, unless it has. A bound of abisolve's own gives way to the user's changes."""
    project, manager = projects[0], projects[0].manager
    if manager.is_up_to_date():
        return
    follow_user = partial(project.run, relock_task(manager.title), partial(manager.relock, is_mending=False))
    try:
        follow_user()
    except NoSolutionError:
        if not (bounds := manager.bounds()):
            raise
        manager.rewrite(bounds, (), project.target.interpreter)
        follow_user()
        # Those that the new lock meets were not in the way. The plan says whether they are still needed.
        harmless = bounds
        for environments in map(Project.judge, projects):
            locked = {(own.name, name): file for own in environments for name, file in own.by_name.items()}
            harmless = [bound for bound in harmless if bound.admits(locked.get((bound.environment, bound.name)))]
        if harmless:
            manager.rewrite((), harmless, project.target.interpreter)
            project.run(relock_task(manager.title), manager.relock)


def make_link(project: Project, environments: list[Locked], may_add: bool = False) -> list[Locked]:
    """Mend a lock that was judged, and give the judgment of the last one. Raise NoSolutionError if none links.

    The bounds are those that the manager's newest answer needs. A fault that is left is then that of old pins, which
    are upgraded. If the manager does not move them, the next round takes them as they are.
    """
    stuck: dict[str, dict[str, PackageFile]] = {}
    for _ in range(_MAX_ROUNDS):
        may_add = may_add or has_faults(environments)
        environments = apply(project, plan(project, environments, stuck, may_add), environments)
        if has_faults(environments):
            environments = _upgrade(project, environments)
        if not has_faults(environments):
            return environments
        if all(own.involved.items() <= stuck.get(own.name, {}).items() for own in environments):
            break
        for own in environments:
            stuck[own.name] = stuck.get(own.name, {}) | own.involved
    raise unmoved(project.manager.title, [own.assessment for own in environments if own.faults])


def _upgrade(project: Project, environments: list[Locked]) -> list[Locked]:
    """Upgrade the packages of each fault. If that is not enough, try it with those that may be holding them back."""
    names = {name for own in environments for name in own.involved}
    environments = apply(project, Changes(upgraded=sorted(names)), environments)
    users: set[str] = set()
    for own in (own for own in environments if own.faults):
        newest = project.forecast(own, ()).by_versions(())
        files = newest.solution.selection.files
        above = with_users([file.name for file in own.involved.values()], newest)
        users |= {name for name, file in own.by_name.items() if file.name in above and _differs(file, files)}
    if users <= names:
        return environments
    snapshot = Snapshot(project)
    wider = apply(project, Changes(upgraded=sorted(names | users)), environments)
    if sum(len(own.faults) for own in wider) < sum(len(own.faults) for own in environments):
        return wider
    snapshot.restore()
    return environments


def _differs(file: PackageFile, others: Mapping[str, PackageFile]) -> bool:
    return others.get(file.name, file).version != file.version


def has_faults(environments: Sequence[Locked]) -> bool:
    """Whether there is anything to mend."""
    return any(own.faults for own in environments)


def apply(project: Project, changes: Changes, environments: list[Locked]) -> list[Locked]:
    """Make some changes, and give the judgment of the lock that the manager then writes."""
    manager = project.manager
    for line in change_lines(changes, str(manager.manifest), is_done=False):
        _log.info("%s", line)
    if changes.added or changes.removed:
        snapshot = Snapshot(project)
        try:
            _relock_with(project, changes)
        except NoSolutionError:
            # The manager locks for every Python and system, and another of them may need what a bound rules out.
            narrow = [for_target_alone(bound, project) for bound in changes.added]
            if narrow == list(changes.added):
                raise
            snapshot.restore()
            _relock_with(project, changes._replace(added=narrow))
    if changes.upgraded:
        project.run(relock_task(manager.title), partial(manager.upgrade, changes.upgraded))
    return project.judge() if any(changes) else environments


def _relock_with(project: Project, changes: Changes) -> None:
    manager = project.manager
    manager.rewrite(changes.removed, changes.added, project.target.interpreter)
    try:
        project.run(relock_task(manager.title), manager.relock)
    except NoSolutionError as error:
        for line in change_lines(changes, str(manager.manifest), is_done=False):
            error.add_note(line)
        raise


def preview(project: Project, environments: Sequence[Locked], may_add: bool) -> Changes:
    """The changes that `make_link` would start with. The manager is not run."""
    changes = plan(project, environments, {}, may_add or has_faults(environments))
    upgraded = {name for own in environments if own.faults for name in _outdated(project, own, changes)}
    return changes._replace(upgraded=sorted(upgraded))


def _outdated(project: Project, locked: Locked, changes: Changes) -> list[str]:
    """The packages that would still have to be upgraded: those of each fault that no new bound moves."""
    bounds = [bound for bound in changes.added if bound.environment == locked.name]
    moving = {bound.name for bound in bounds if not bound.admits(locked.by_name.get(bound.name))}
    moving |= {file.name for name, file in locked.by_name.items() if name in moving}
    left = locked._replace(faults=[fault for fault in locked.faults if moving.isdisjoint([*fault.involved, fault.add])])
    if not left.faults:
        return []
    newest = project.forecast(locked, changes.removed).by_versions(bounds).solution.selection.files
    return [name for name, file in left.involved.items() if _differs(file, newest)]
