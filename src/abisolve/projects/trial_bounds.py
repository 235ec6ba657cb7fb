"""The bounds that only a trial can find: the lock is installed and imported, and versions move until that works."""

from collections.abc import Sequence

from abisolve.model.bounds import SMOKE, TRIAL, Bound, Changes, Holder, NotMoved
from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.lock import LockedPin
from abisolve.model.trial_results import TrialResult
from abisolve.projects.forecast import Forecast
from abisolve.projects.loosest_bounds import ceiling, with_reason
from abisolve.projects.planning import one_per_package, removable_bounds, replacing_stored, with_scope
from abisolve.projects.project import LockedEnvironment, Project, name_of
from abisolve.solve.solver import Solved, Solver, WheelSolver
from abisolve.trial.runner import TrialRunner
from abisolve.trial.version_search import TrialLog, find_working_versions

_UNDECLARED_REASON = "a trial showed that it imports this, and its metadata does not say so"


class TrialPlanner:
    """Plans the changes that make each environment of a project pass its trial."""

    def __init__(self, project: Project, runner: TrialRunner, smoke: str | None, log: TrialLog) -> None:
        self._project, self._runner, self._smoke, self._log = project, runner, smoke, log
        self._tags = frozenset([TRIAL, SMOKE] if smoke else [TRIAL])
        self._planned: list[Changes] = []
        self.results: list[TrialResult] = []  # what the latest plan's trial of each environment showed

    def next_changes(self) -> Changes:
        """The next changes to apply. There are none once the lock passes as it is.

        Raise NotMoved if the manager has not followed an earlier plan.
        """
        changes = Changes() if self._planned else self.plan_afresh()
        if not any(changes):
            changes = self._plan(without=())
        if changes in self._planned:
            raise NotMoved(self._project.manager.title, changes=changes)
        self._planned.append(changes)
        return changes

    def plan_afresh(self) -> Changes:
        """A plan that starts without the bounds of earlier trials, and removes those that it does not need."""
        return self._plan([bound for bound in removable_bounds(self._project, self._tags) if TRIAL in bound.tags])

    def _plan(self, without: Sequence[Bound]) -> Changes:
        self.results = []
        plans = [self._try(locked, without) for locked in self._project.environments]
        needed = one_per_package(bound for plan in plans for bound in plan.added)
        changes = Changes(
            added=[bound for bound in needed if not bound.is_among(without)],
            removed=[bound for bound in without if not bound.is_among(needed)],
            upgraded=[name for plan in plans for name in plan.upgraded],
        )
        return replacing_stored(changes, self._project.manager.bounds())

    def _try(self, locked: LockedEnvironment, without: Sequence[Bound]) -> Changes:
        """The bounds and upgrades that one environment needs, starting from its pins."""
        project, free = self._project, {bound.name for bound in without}
        pins = {
            name: LockedPin(name, file.release, hashes=frozenset(filter(None, [file.sha256])))
            for name, file in locked.pinned.files.items()
            if name not in free and not file.is_conda
        }
        pins |= {CONDA_PREFIX + pin.name: pin for pin in locked.pinned.stored.conda if pin.name not in free}
        forecast = Forecast(project, locked, without)
        first = forecast.by_versions((), pins)
        # The manager's answer ignores links, and the solutions that follow a failed trial must not.
        first = first._replace(solver=_linking_solver(project, first))
        self._runner.build_with(first.inputs.sources)
        best, result, moves = find_working_versions(self._runner, first, self._smoke, self._log)
        self.results.append(result)
        chosen, bounds, upgraded = best.files, [], []
        for name, (before, conflict) in moves.items():
            if chosen[name].version > before.version:
                upgraded.append(name_of(before))
                continue
            file = chosen[name]
            bound = Bound(name_of(file), ceiling(file, forecast.releases_after(file, best)), file.is_conda)
            files = {file.name: file for file in conflict.files}
            bounds.append(with_reason(bound, name, conflict.faults[0], files, project))
        for user, name in best.undeclared:
            holder = Holder(user, chosen[user].release)
            bounds.append(Bound(name, "", is_dependency=True, holder=holder, reason=_UNDECLARED_REASON))
        return Changes([with_scope(bound._replace(tags=self._tags), project, locked) for bound in bounds], (), upgraded)


def _linking_solver(project: Project, first: Solved) -> Solver:
    """The solver of a forecast's request that does judge links."""
    if first.conda is None:
        return WheelSolver(project.session, first.inputs, first.target)
    from abisolve.solve.conda_and_pip import CondaSolver  # most projects need none of conda's code

    return CondaSolver(project.session, first.inputs, first.conda.channels, project.target)
