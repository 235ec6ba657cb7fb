"""The search for the newest versions that pass a trial, when a solution fails it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.data.project_names import MODULE_PROJECTS
from abisolve.environment.install.installer import InstallError
from abisolve.model.errors import Refusal
from abisolve.model.filenames import normal_name
from abisolve.model.files import PackageFile
from abisolve.model.trial_results import SMOKE, Failure, NoWorkingVersions, TrialResult, Unsettled
from abisolve.resolve.problem import Conflict, Move
from abisolve.solve.limits import Limits, Range
from abisolve.solve.solver import Solved
from abisolve.trial.possible_causes import PossibleCause, VersionChange, changes_to_try, possible_causes
from abisolve.trial.runner import TrialRunner
from abisolve.trial.verification import Checks

MAX_TRIALS = 30  # in the search for versions that work. The bisection for newer ones is short, and is not limited
_FOR_A_SIDE_MODULE = 4  # changes; each of these trials loads all of a package's objects
_FOLLOWERS = 3  # that are tried when raising a hold uncovers another failure
_DEPTH = 5  # failures that lie one behind the other


class TrialListener(Protocol):
    """Hears of each trial of other releases."""

    def started(self, releases: Sequence[PackageFile]) -> None: ...

    def ended(self, releases: Sequence[PackageFile]) -> None: ...

    def observed(self, releases: Sequence[PackageFile], failures: Sequence[Failure]) -> None: ...

    def not_installable(self, releases: Sequence[PackageFile]) -> None: ...


class Mended(NamedTuple):
    """A solution that passed its trial."""

    solved: Solved
    found: TrialResult  # the failures that are left are excused, or are of side modules
    moves: Mapping[str, Move]


class _Hold(NamedTuple):
    """A limit on one project, and the failure that called for it."""

    cause: PossibleCause
    version: Version
    failure: Failure

    @property
    def limit(self) -> SpecifierSet:
        """A ceiling if the version is older than the one that failed, and otherwise a floor."""
        return SpecifierSet(f"{'<=' if self.version < self.cause.file.version else '>='}{self.version.public}")

    @property
    def move(self) -> Move:
        """The move away from the release that failed, from which the lock's note is made."""
        before, user = self.cause.file, self.cause.user
        files = (user, before) if user else (before,)
        return Move(before, Conflict(files, (self.failure.as_fault([file.name for file in files]),)))


class _State(NamedTuple):
    """A solution under some holds, with the failures that count in it."""

    holds: Mapping[str, _Hold]
    solved: Solved
    failures: Sequence[Failure]

    @property
    def files(self) -> Mapping[str, PackageFile]:
        """The solution's files."""
        return self.solved.solution.selection.files

    @property
    def moves(self) -> dict[str, Move]:
        """The moves of the held projects that are still in the solution, and at another release."""
        return {
            name: hold.move
            for name, hold in self.holds.items()
            if self.files.get(name, hold.cause.file) != hold.cause.file
        }


def mend(
    runner: TrialRunner,
    solved: Solved,
    smoke: str | None,
    strict: bool,
    listener: TrialListener,
) -> Mended:
    """Try a solution, and move versions until it passes. Raise NoWorkingVersions or Unsettled if none does.

    A side module that nothing mends is given up, and what the machine lacks is passed over, unless `strict`.
    """
    requested = tuple(sorted({normal_name(line.requirement.name) for line in solved.problem.requirements}))
    checks = Checks(requested, smoke)
    try:
        return _Search(runner, solved.within, checks, strict, listener).run(solved)
    except (NoWorkingVersions, Unsettled):
        if not runner.has_used_cache:
            raise
    # The cache lacks the errors' texts, and a failure may rest on something that it cannot see, such as a file.
    runner.may_use_cache = False
    return _Search(runner, solved.within, checks, strict, listener).run(solved)


class _Search:
    """One search for versions that pass.

    A trial of everything finds the failures. The search then tries only the packages that have failed so far.
    """

    def __init__(
        self,
        runner: TrialRunner,
        solve: Callable[[Limits], Solved | Refusal],
        checks: Checks,
        strict: bool,
        listener: TrialListener,
    ) -> None:
        self._runner = runner
        self._solve_within = solve
        self._all_checks = checks
        self._strict = strict
        self._listener = listener
        self._watched: list[Failure] = []  # all that have been seen, and are to be mended
        self._given_up: set[tuple[str, str]] = set()  # the side modules that nothing mends
        self._tried: list[PackageFile] = []  # against the present failures
        self._trials_left = MAX_TRIALS
        self._undeclared: list[tuple[str, str]] = []  # each a project, and another that it imports

    def run(self, solved: Solved) -> Mended:
        state = _State({}, solved, ())
        while True:
            # Loading each object takes far longer than the imports, and is of no use until they work.
            found = self._observe(state.solved, self._all_checks._replace(objects=False))
            if not self._counted(found):
                found = self._observe(state.solved, self._all_checks)
            if not (failures := self._counted(found)):
                if left := [failure for failure in found.unsettled if self._is_forbidden(failure)]:
                    raise Unsettled(left, state.files)
                return Mended(state.solved, found, state.moves)
            if self._add_undeclared(failures, state.files) and (completed := self._solve(state.holds)):
                state = state._replace(solved=completed)
                continue
            self._watched += failures
            state, self._tried = state._replace(failures=failures), []
            if mended := self._search(state, {_signature(failures[0])}):
                state = self._relaxed(mended)
            elif sides := [failure for failure in failures if failure.is_side_module and not self._strict]:
                self._given_up |= {failure.where for failure in sides}
                self._watched = [failure for failure in self._watched if failure not in sides]
            else:
                raise self._no_working_versions(state)

    def _no_working_versions(self, state: _State) -> NoWorkingVersions:
        causes = {cause.file.name for cause in possible_causes(state.failures[0], state.solved)}
        problem = state.solved.problem
        in_the_way = [
            (line.place, line.requirement)
            for line in (*problem.requirements, *problem.constraints, *problem.overrides)
            if normal_name(line.requirement.name) in causes and line.requirement.specifier
        ]
        max_trials = MAX_TRIALS if self._trials_left <= 0 else None
        return NoWorkingVersions(state.failures, state.files, self._tried, in_the_way, max_trials)

    def _solve(self, holds: Mapping[str, _Hold]) -> Solved | None:
        ranges = [Range(name, str(hold.limit), "a trial") for name, hold in holds.items()]
        outcome = self._solve_within(Limits(ranges, undeclared=tuple(self._undeclared)))
        return outcome if isinstance(outcome, Solved) else None

    def _add_undeclared(self, failures: Sequence[Failure], files: Mapping[str, PackageFile]) -> bool:
        """Note the absent modules whose projects are known, for each later solution. Say if there are any."""
        count = len(self._undeclared)
        for failure in failures:
            project = MODULE_PROJECTS.get(failure.absent or "")
            if project and project not in files and failure.traceback and not failure.is_side_module:
                self._undeclared += {(failure.traceback[0], project)}.difference(self._undeclared)
        return len(self._undeclared) > count

    def _observe(self, solved: Solved, checks: Checks) -> TrialResult:
        solution = solved.solution
        return self._runner.run(list(solution.selection.files.values()), solution.report, checks)

    def _counted(self, found: TrialResult) -> list[Failure]:
        """The failures that another choice of files should mend, with those of side modules last."""

        def counts(failure: Failure) -> bool:
            if failure.want or failure.where in self._given_up:
                return False
            if failure.is_object:
                return failure.is_abi and failure.predicted == "links"  # the solver has weighed the others
            return not self._is_allowed(failure)

        # The shortest traceback is nearest to the cause: if scipy does not import, neither does what imports it.
        return sorted(
            filter(counts, found.failures), key=lambda failure: (failure.is_side_module, len(failure.traceback))
        )

    def _is_allowed(self, failure: Failure) -> bool:
        """Whether `--allow-unlinked` covers a failure. It never covers the smoke line."""
        allowed = {name for name, _ in self._runner.target.allow_unlinked}
        is_of_links = failure.predicted == "fails" or bool(failure.imported_before)
        return failure.subject != SMOKE and is_of_links and not allowed.isdisjoint(failure.traceback)

    def _is_forbidden(self, failure: Failure) -> bool:
        """Whether a failure that moves no version still ends the run."""
        return failure.subject == SMOKE or (self._strict and not self._is_allowed(failure))

    def _search(self, state: _State, seen: set[object], depth: int = 0) -> _State | None:
        """A state with no failures. A change that uncovers another failure is followed, depth first."""
        if self._add_undeclared(state.failures, state.files):
            completed = self._with_holds(state, state.holds)
            return self._search(completed, seen, depth) if completed and completed.failures else completed
        failure = state.failures[0]
        for change in islice(
            changes_to_try(failure, state.solved), _FOR_A_SIDE_MODULE if failure.is_side_module else None
        ):
            if self._trials_left <= 0:
                return None
            after = self._apply(state, change, failure)
            if after is None:
                continue
            if not after.failures:
                return after
            remaining = set(map(_signature, after.failures))
            if _signature(failure) in remaining:
                continue
            # With fewer failures the change is plainly right, so what is left is not this failure's doing.
            if remaining < set(map(_signature, state.failures)):
                return self._search(after, seen, depth)
            if depth < _DEPTH and _signature(after.failures[0]) not in seen:
                seen.add(_signature(after.failures[0]))
                if mended := self._search(after, seen, depth + 1):
                    return mended
        return None

    def _apply(self, state: _State, change: VersionChange, failure: Failure) -> _State | None:
        """The state after a change. If that has no solution, the nearest to it that has one."""
        while True:
            holds = {cause.file.name: _Hold(cause, version, failure) for cause, version in change}
            solved = self._solve({**state.holds, **holds})
            files = solved.solution.selection.files if solved else {}
            # A limit is no way to be rid of the package that fails, or to change it unnoticed.
            kept = [name for name in (failure.package, *failure.traceback[-1:]) if name and name not in holds]
            if solved and all(files.get(name) == state.files.get(name) for name in kept):
                self._trials_left -= 1
                self._tried += [files[name] for name in holds if name in files]
                return self._trial({**state.holds, **holds}, solved)
            cause, version = change[0]
            later = [other.version for other in cause.older if other.version > version]
            if len(change) > 1 or not later:
                return None
            change = [(cause, later[len(later) // 2])]

    def _trial(self, holds: Mapping[str, _Hold], solved: Solved) -> _State | None:
        """Try the packages that have failed so far. None if the solution cannot be installed, or proves nothing."""
        files = solved.solution.selection.files
        earlier = {package for failure in self._watched for package, _ in failure.imported_before}
        names = tuple(sorted({failure.package for failure in self._watched} | earlier))
        objects = bool(earlier) or any(failure.is_object for failure in self._watched)
        checks = self._all_checks._replace(only=names, objects=objects)
        held = [files[name] for name in holds if name in files]
        self._listener.started(held)
        try:
            found = self._observe(solved, checks)
        except InstallError:
            self._listener.not_installable(held)
            return None
        finally:
            self._listener.ended(held)
        failures = self._counted(found)
        self._listener.observed(held, failures)
        return _State(holds, solved, failures) if failures or self._is_proof(found, holds, files) else None

    def _is_proof(self, found: TrialResult, held: Collection[str], locked: Collection[str]) -> bool:
        """Whether the absence of failures shows anything.

        It does not if an import hangs, if a release has nothing to import, or if a held release itself stops for
        something that the machine lacks.
        """
        stopped = [failure for failure in found.failures if not failure.is_object and failure.want != "optional"]
        for failure in stopped:
            if failure.want in ("time", "memory") or any(name in held for name in failure.traceback[:1]):
                return False
        expected = {one.package for one in self._watched if one.package in locked and not one.is_object}
        return expected <= {*found.imported, *(failure.package for failure in stopped)}

    def _with_holds(self, state: _State, holds: Mapping[str, _Hold]) -> _State | None:
        """The state under other holds. None if they would take a package that has failed to an older release."""
        solved = self._solve(holds)
        if solved is None:
            return None
        files = solved.solution.selection.files
        names = {failure.package for failure in self._watched} & files.keys() & state.files.keys()
        if any(files[name].version < state.files[name].version for name in names - state.holds.keys()):
            return None
        return self._trial(holds, solved)

    def _relaxed(self, state: _State) -> _State:
        """Drop each hold that is not needed, and raise the others to the newest release that works."""
        for name in list(state.holds):
            if len(state.holds) > 1:
                after = self._with_holds(state, {other: hold for other, hold in state.holds.items() if other != name})
                state = after if after and not after.failures else state
        done: set[str] = set()
        while name := next((name for name in state.holds if name not in done), ""):
            done.add(name)
            hold = state.holds[name]
            between = [other.version for other in hold.cause.older if other.version > hold.version]
            while between:
                middle = len(between) // 2
                if better := self._raised(state, name, between[middle]):
                    state, between = better, between[middle + 1 :]
                else:
                    between = between[:middle]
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
        if _signature(failure) == _signature(hold.failure):
            return None
        followers = [
            _Hold(cause, was.version, failure)
            for cause in possible_causes(failure, after.solved)
            if (was := state.files.get(cause.file.name)) and was.version < cause.file.version
            if was.name not in state.holds
        ]
        for follower in followers[:_FOLLOWERS]:
            held = self._with_holds(state, {**after.holds, follower.cause.file.name: follower})
            # If it only takes the raised project back again, nothing is gained.
            if held and not held.failures and held.files.get(name) == after.files.get(name):
                return held
        return None


def _signature(failure: Failure) -> object:
    """What two trials have in common if they fail in the same way."""
    return failure.where, failure.fingerprint
