"""The bounds that only a trial can find: the lock is installed and imported, and versions move until that works."""

from collections.abc import Sequence

from abisolve.model.bounds import SMOKE, TRIAL, Bound, Changes, Holder
from abisolve.model.lock import LockedPin
from abisolve.model.remarks import Remark
from abisolve.projects.fixing.bound_changes import merged, open_bounds, placed, superseding
from abisolve.projects.fixing.judged_project import Locked, Project
from abisolve.projects.fixing.loosest_bounds import ceiling, explained
from abisolve.reporting.fix_messages import UNDECLARED_REASON
from abisolve.reporting.trial_messages import TrialLog, trial_notices
from abisolve.solve.locking.limits import limited_solver
from abisolve.trial.bench import Bench
from abisolve.trial.search import mend


def plan_by_trial(
    project: Project, bench: Bench, environments: Sequence[Locked], smoke: str | None, reconsider: bool
) -> tuple[Changes, list[Remark]]:
    """The changes that make each environment pass its trial, and notices on what the trials showed.

    With `reconsider`, the trial starts without the bounds of earlier trials, and those that it does not need go.
    """
    tags = frozenset([TRIAL, SMOKE] if smoke else [TRIAL])
    earlier = [bound for bound in open_bounds(project, environments, tags) if TRIAL in bound.tags] if reconsider else []
    needed: list[Bound] = []
    upgraded: list[str] = []
    notices: list[Remark] = []
    for locked in environments:
        forecast, free = project.forecast(locked, earlier), {bound.name for bound in earlier}
        files = {name: file for name, file in locked.pinned.files.items() if name not in free}
        pins = {
            name: LockedPin(name, file.release, hashes=frozenset(filter(None, [file.sha256])))
            for name, file in files.items()
        }
        first = forecast.by_versions((), pins)
        solve_within = limited_solver(project.session, forecast.inputs((), pins), first)
        best, found, moves = mend(bench, first, solve_within, smoke, forecast.strict, TrialLog(project.session.report))
        chosen, own = best.solution.selection.files, []
        for name, (before, conflict) in moves.items():
            if chosen[name].version > before.version:
                upgraded.append(name)
                continue
            bound = Bound(name, ceiling(chosen[name], forecast.releases_after(chosen[name], best)))
            own.append(explained(bound, name, conflict.faults[0], {file.name: file for file in conflict.files}))
        for user, name in best.undeclared:
            holder = Holder(user, chosen[user].release)
            own.append(Bound(name, "", is_dependency=True, holder=holder, reason=UNDECLARED_REASON))
        needed += [placed(bound._replace(tags=tags), project, locked) for bound in own]
        notices += trial_notices(found)
    needed = merged(needed)
    added = [bound for bound in needed if not any(map(bound.is_like, earlier))]
    removed = [bound for bound in earlier if not any(map(bound.is_like, needed))]
    return superseding(Changes(added, removed, upgraded), project.manager.bounds()), notices
