"""The search for the newest versions that pass a trial, when a solution fails it.

A *hold* keeps one project away from the release that may have caused a failure. The search adds holds, solves again and
tries the new solution, until one passes. It then drops the holds that are not needed, and raises the others.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from packaging.version import Version

from abisolve.data.project_names import MODULE_PROJECTS
from abisolve.environment.install.installer import InstallError
from abisolve.model.filenames import normal_name
from abisolve.model.package_file import PackageFile
from abisolve.model.trial_results import SMOKE, Failure, NoWorkingVersions, TrialResult, Unsettled
from abisolve.resolve.fallbacks import is_fallback
from abisolve.resolve.problem import Move
from abisolve.solve.limits import Limits
from abisolve.solve.solver import Solved
from abisolve.trial.checks import Checks
from abisolve.trial.possible_causes import Hold, holds_to_try, possible_causes
from abisolve.trial.runner import TrialRunner
from abisolve.util.grouping import unique
from abisolve.util.words import listed

MAX_TRIALS = 30  # to find versions that work. The bisection for newer ones that follows is short, and is not limited
_MAX_IN_VAIN = 8  # trials for side modules that they did not mend; no further side module gets any
_MAX_EXTRA_HOLDS = 3  # that are tried when raising one hold uncovers another failure
_MAX_DEPTH = 5  # failures that each show only once the one before is mended

# A solution that passed, the result of its trial, and how each held project differs from the solution that failed.
Passed = tuple[Solved, TrialResult, Mapping[str, Move]]
# Is told of each trial: the held releases or, for a whole trial, the count of packages; and then the failures, or None
# if the set could not be installed.
TrialLog = Callable[[Sequence[PackageFile] | int, Sequence[Failure] | None], None]


class _State(NamedTuple):
    """A solution under some holds, with the failures that count in it."""

    holds: Mapping[str, Hold]
    solved: Solved
    failures: Sequence[Failure]


def find_working_versions(runner: TrialRunner, solved: Solved, smoke: str | None, log: TrialLog) -> Passed:
    """Try a solution, and move versions until it passes. Raise NoWorkingVersions or Unsettled if none does.

    Unless `--strict` is given, two things may still fail: a side module that no version mends, and code that needs
    something which this machine lacks.
    """
    try:
        return _Search(runner, solved, smoke, log).run()
    except (NoWorkingVersions, Unsettled):
        if not runner.has_used_cache:
            raise
    # Before refusing, run the trials afresh: the cache lacks the errors' texts, and cannot see all that they depend on.
    runner.may_use_cache = False
    return _Search(runner, solved, smoke, log).run()


class _Search:
    """One search for versions that pass.

    A whole trial finds the failures. The search then tries only the packages that have failed so far.
    """

    def __init__(self, runner: TrialRunner, first: Solved, smoke: str | None, log: TrialLog) -> None:
        self._runner, self._first, self._log = runner, first, log
        self._all_checks = Checks.of_request(first, smoke)
        self._strict = first.inputs.request.settings.strict
        self._to_mend: list[Failure] = []  # all failures so far, less those of side modules that were given up
        self._given_up: set[tuple[str, str]] = set()  # the side modules that nothing mends
        self._tried: list[PackageFile] = []  # the releases that were tried for the present failures
        self._waiting: set[tuple[str, str]] = set()  # the side modules that fail too, and have their turn later
        self._trials_left, self._spent_in_vain = MAX_TRIALS, 0
        self._undeclared: list[tuple[str, str]] = []  # each a project, and another that it imports
        self._done: set[object] = set()  # the trials so far. Other holds often lead to the same files

    def run(self) -> Passed:
        """Try a whole solution and mend its failures, until a whole trial passes."""
        state = _State({}, self._first, ())
        while True:
            result = self._whole_trial(state)
            if not (failures := self._mendable(result)):
                return self._passed(state, result)
            if self._add_undeclared(failures, state.solved.files) and (completed := self._solve(state.holds)):
                state = state._replace(solved=completed)
                continue
            chosen = self._to_mend_now(failures)
            self._waiting = {failure.where for failure in failures if failure not in chosen}
            self._to_mend += chosen
            state, self._tried = state._replace(failures=chosen), []
            may_stay = self._may_stay(chosen[0])
            is_worth_it = not may_stay or self._spent_in_vain < _MAX_IN_VAIN
            left = self._trials_left
            if is_worth_it and (mended := self._search(state, {chosen[0].signature})):
                state = self._loosened(mended)
            elif may_stay:
                self._spent_in_vain += left - self._trials_left
                self._given_up |= {failure.where for failure in chosen}
                self._to_mend = [failure for failure in self._to_mend if failure not in chosen]
            else:
                raise self._no_working_versions(state)

    def _may_stay(self, failure: Failure) -> bool:
        """Whether a failure that nothing mends still allows a lock. Sound packages have stale public modules."""
        return failure.is_side_module and (not self._strict or (failure.is_vague and not failure.script))

    def _to_mend_now(self, failures: Sequence[Failure]) -> list[Failure]:
        """All the failures that must be mended or, if there is none, one of a side module and those like it."""
        first = failures[0]
        if needed := [failure for failure in failures if not self._may_stay(failure)]:
            return needed
        if first.is_object:
            return [failure for failure in failures if failure.is_object and failure.package == first.package]
        return [failure for failure in failures if failure.fingerprint == first.fingerprint]

    def _whole_trial(self, state: _State) -> TrialResult:
        """Run all the checks. They take far longer than the requested imports, and are of no use until those work."""
        solved, checks = state.solved, self._all_checks
        first = checks._replace(only=("", *checks.requested), objects=False)
        result = TrialResult() if state.holds else self._run_checks(solved, first)
        if failures := self._mendable(result):
            # If scipy does not import by itself, the fault is not that of the package which imports it.
            inner = (name for failure in failures for name in failure.traceback[:1])
            checks = first._replace(only=unique([*(first.only or ()), *inner]))
        result = self._run_checks(solved, checks)
        given_up = [failure for failure in result.unsettled if failure.where in self._given_up]
        self._tell(solved, checks, len(solved.files), self._mendable(result) or given_up)
        return result

    def _tell(
        self, solved: Solved, checks: Checks, subject: Sequence[PackageFile] | int, failures: Sequence[Failure] | None
    ) -> None:
        """Log a trial, unless it is one that was run before."""
        if (trial := (frozenset(solved.files.values()), checks)) not in self._done:
            self._done.add(trial)
            self._log(subject, failures)

    def _passed(self, state: _State, result: TrialResult) -> Passed:
        """The end of the search, unless a failure that no version causes is the smoke line's, or `--strict` is on."""
        files, counted = state.solved.files, [failure for failure in result.unsettled if not self._is_allowed(failure)]
        if forbidden := [one for one in counted if one.subject == SMOKE or (self._strict and not self._may_stay(one))]:
            raise Unsettled(forbidden, files)
        moved = {name: hold for name, hold in state.holds.items() if name in files and files[name] != hold.cause.file}
        pure = tuple(str(files[name]) for name, hold in moved.items() if is_fallback(files[name], hold.cause.file))
        return state.solved, result._replace(pure_wheels=pure), {name: hold.move for name, hold in moved.items()}

    def _no_working_versions(self, state: _State) -> NoWorkingVersions:
        causes = {cause.file.name for cause in possible_causes(state.failures[0], state.solved)}
        user_limits = [
            (line.place, line.requirement)
            for line in state.solved.problem.user_lines
            if normal_name(line.requirement.name) in causes and line.requirement.specifier
        ]
        max_trials = MAX_TRIALS if self._trials_left <= 0 else None
        return NoWorkingVersions(state.failures, state.solved.files, self._tried, user_limits, max_trials)

    def _solve(self, holds: Mapping[str, Hold]) -> Solved | None:
        limits = Limits([hold.range for hold in holds.values()], undeclared=tuple(self._undeclared))
        outcome = self._first.within(limits)
        return outcome if isinstance(outcome, Solved) else None

    def _add_undeclared(self, failures: Sequence[Failure], files: Mapping[str, PackageFile]) -> bool:
        """Have later solutions include the projects of the absent modules, where known. Return whether any is new."""
        count = len(self._undeclared)
        for failure in failures:
            project = MODULE_PROJECTS.get(failure.absent or "")
            if project and project not in files and failure.traceback and not failure.is_object:
                self._undeclared += {(failure.traceback[0], project)}.difference(self._undeclared)
        return len(self._undeclared) > count

    def _run_checks(self, solved: Solved, checks: Checks) -> TrialResult:
        return self._runner.run(solved.files.values(), solved.solution.report, checks)

    def _mendable(self, result: TrialResult) -> list[Failure]:
        """The failures that another choice of files should mend, with those of side modules last."""

        def is_mendable(failure: Failure) -> bool:
            if failure.want or failure.is_foreseen or failure.where in self._given_up:
                return False
            if failure.is_object:
                return failure.is_abi and failure.predicted == "links"  # the solver has weighed the others
            return not self._is_allowed(failure)

        failures = filter(is_mendable, result.failures)
        # The shortest traceback is nearest to the cause: if scipy does not import, neither does what imports it.
        return sorted(failures, key=lambda failure: (failure.is_side_module, len(failure.traceback)))

    def _is_allowed(self, failure: Failure) -> bool:
        """Whether `--allow-unlinked` covers a failure. It never covers the smoke line."""
        allowed = {name for name, _ in self._runner.target.allow_unlinked}
        is_of_links = failure.predicted == "fails" or bool(failure.imported_before)
        may_be_allowed = is_of_links or failure.is_beyond_the_import
        return failure.subject != SMOKE and may_be_allowed and not allowed.isdisjoint(failure.traceback)

    def _search(self, state: _State, seen: set[object], depth: int = 0) -> _State | None:
        """A state with no failures. A change that uncovers another failure is followed, depth first."""
        if self._add_undeclared(state.failures, state.solved.files):
            completed = self._with_holds(state, state.holds)
            return self._search(completed, seen, depth) if completed and completed.failures else completed
        failure, too_new = state.failures[0], dict[str, Version]()
        for holds in holds_to_try(failure, state.solved):
            if self._trials_left <= 0:
                return None
            name, version = holds[0].cause.file.name, holds[0].version
            is_one_ceiling = len(holds) == 1 and version < holds[0].cause.file.version
            if is_one_ceiling and name in too_new and version < too_new[name]:
                holds = [holds[0]._replace(too_new=too_new[name])]
            after = self._with_new_holds(state, holds)
            if after is None:
                continue
            if failure.signature in _signatures(after):
                if is_one_ceiling:
                    too_new[name] = after.holds[name].version
                continue
            if not after.failures:
                return after
            # With fewer failures the change is plainly right, so what is left is not this failure's doing.
            if _signatures(after) < _signatures(state):
                return self._search(after, seen, depth)
            if depth < _MAX_DEPTH and after.failures[0].signature not in seen:
                seen.add(after.failures[0].signature)
                if mended := self._search(after, seen, depth + 1):
                    return mended
        return None

    def _with_new_holds(self, state: _State, holds: Sequence[Hold]) -> _State | None:
        """Try some more holds. If a single one has no solution, try it halfway up to the release that fails."""
        failure, new = state.failures[0], {hold.cause.file.name: hold for hold in holds}
        solved = self._solve({**state.holds, **new})
        # A hold on another package must not remove the package that fails, or change its version.
        kept = {failure.package, *failure.traceback[-1:]} - new.keys()
        if solved and all(_release(solved, name) == _release(state.solved, name) for name in kept):
            self._trials_left -= 1
            self._tried += [solved.files[name] for name in new if name in solved.files]
            return self._trial({**state.holds, **new}, solved)
        between = holds[0].between
        if len(holds) > 1 or not between:
            return None
        return self._with_new_holds(state, [holds[0]._replace(version=between[len(between) // 2])])

    def _trial(self, holds: Mapping[str, Hold], solved: Solved) -> _State | None:
        """Try the packages that have failed so far. None if the solution cannot be installed, or proves nothing."""
        files = solved.files
        earlier = {package for failure in self._to_mend for package, _ in failure.imported_before}
        names = tuple(sorted({failure.package for failure in self._to_mend} | earlier))
        objects = bool(earlier) or any(failure.is_object for failure in self._to_mend)
        modules = tuple(failure.subject for failure in self._to_mend if failure.is_beyond_the_import)
        checks = self._all_checks._replace(only=names, objects=objects, modules=modules)
        held = [files[name] for name in holds if name in files]
        try:
            with self._runner.session.working_on(f"a trial with {listed(list(map(str, held)))}"):
                result = self._run_checks(solved, checks)
        except InstallError:
            self._tell(solved, checks, held, None)
            return None
        failures = [failure for failure in self._mendable(result) if failure.where not in self._waiting]
        self._tell(solved, checks, held, failures)
        return _State(holds, solved, failures) if failures or self._is_conclusive(result, holds, files) else None

    def _is_conclusive(self, result: TrialResult, held: Collection[str], locked: Collection[str]) -> bool:
        """Whether a trial with no failures shows that the holds work.

        It does not if an import hangs, if a release has nothing to import, or if a held release itself stops for
        something that the machine lacks.
        """
        stopped = [failure for failure in result.failures if not failure.is_object and failure.want != "optional"]
        for failure in stopped:
            if failure.want in ("time", "memory") or any(name in held for name in failure.traceback[:1]):
                return False
        expected = {failure.package for failure in self._to_mend if not failure.is_object}.intersection(locked)
        return expected <= {*result.imported, *(failure.package for failure in stopped)}

    def _with_holds(self, state: _State, holds: Mapping[str, Hold]) -> _State | None:
        """The state under other holds. None if they would take a package that has failed to an older release."""
        solved = self._solve(holds)
        if solved is None:
            return None
        files, before = solved.files, state.solved.files
        names = {failure.package for failure in self._to_mend} & files.keys() & before.keys()
        if any(files[name].version < before[name].version for name in names - state.holds.keys()):
            return None
        return self._trial(holds, solved)

    def _loosened(self, state: _State) -> _State:
        """Drop the holds that are not needed, and raise the others to the newest release that works."""
        state = self._without_needless(state, list(state.holds))
        done: set[str] = set()
        while name := next((name for name in state.holds if name not in done), ""):
            done.add(name)
            while (hold := state.holds[name]).between:
                lower = {**state.holds, name: hold._replace(too_new=hold.middle)}
                state = self._raised(state, name, hold.middle) or state._replace(holds=lower)
        return state

    def _without_needless(self, state: _State, names: Sequence[str]) -> _State:
        """Drop what can be dropped of some holds: all at once, or else by halves, the unlikelier half first."""
        rest = {name: hold for name, hold in state.holds.items() if name not in names}
        if rest and (after := self._with_holds(state, rest)) and not after.failures:
            return after
        half = len(names) // 2
        for part in (names[half:], names[:half]) if half else ():
            state = self._without_needless(state, part)
        return state

    def _raised(self, state: _State, name: str, version: Version) -> _State | None:
        """The state with one hold raised, if that works.

        An old SciPy keeps pandas old too, and so may hide a failure that is pandas's. pandas is then held too.
        """
        hold = state.holds[name]
        after = self._with_holds(state, {**state.holds, name: hold._replace(version=version)})
        if after is None or not after.failures:
            return after
        failure = after.failures[0]
        if failure.signature == hold.cause.failure.signature:
            return None
        extra_holds = [
            Hold(cause, was.version)
            for cause in possible_causes(failure, after.solved)
            if (was := state.solved.files.get(cause.file.name)) and was.version < cause.file.version
            if was.name not in state.holds
        ]
        for extra in extra_holds[:_MAX_EXTRA_HOLDS]:
            held = self._with_holds(state, {**after.holds, extra.cause.file.name: extra})
            # If it only takes the raised project back again, nothing is gained.
            if held and not held.failures and held.solved.files.get(name) == after.solved.files.get(name):
                return held
        return None


def _release(solved: Solved, name: str) -> Version | None:
    """A project's version in a solution. Its file may differ, as conda's builds for two releases of NumPy do."""
    return solved.files[name].version if name in solved.files else None


def _signatures(state: _State) -> set[object]:
    return {failure.signature for failure in state.failures}
