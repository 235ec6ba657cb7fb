"""From a solution that fails its trial to the newest one that passes."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.data.project_names import MODULE_PROJECTS
from abisolve.environment.install.installer import InstallError
from abisolve.model.errors import NoSolutionError
from abisolve.model.filenames import normal_name
from abisolve.model.files import PackageFile
from abisolve.model.trial_results import SMOKE, Failure, Limits, Observation
from abisolve.reporting.trial_messages import given_up, no_remedy, not_excused, trial_line, trial_move, unsettled
from abisolve.resolve.problem import Move
from abisolve.trial.bench import Bench
from abisolve.trial.suspects import Remedy, Solved, Suspect, remedies, suspects_of
from abisolve.trial.verification import Checks

S = TypeVar("S", bound=Solved)
MAX_TRIALS = 30  # in the search for versions that work. The bisection for newer ones is short, and is not limited
_FOR_A_SIDE_MODULE = 4  # remedies; each of these trials loads all of a package's objects
_FOLLOWERS = 3  # that are tried when raising a hold uncovers another failure
_DEPTH = 5  # failures that lie one behind the other
_log = logging.getLogger("abisolve.trial")


class Mended(NamedTuple, Generic[S]):
    """A solution that passed its trial."""

    solved: S
    found: Observation  # the failures that are left are excused, or are of side modules
    moves: Mapping[str, Move]


class _Hold(NamedTuple):
    """A limit on one project, and the failure that called for it."""

    suspect: Suspect
    version: Version
    failure: Failure

    @property
    def limit(self) -> SpecifierSet:
        """A ceiling if the version is older than the one that failed, and otherwise a floor."""
        return SpecifierSet(f"{'<=' if self.version < self.suspect.file.version else '>='}{self.version.public}")


class _State(NamedTuple, Generic[S]):
    """A solution under some holds, with the failures that count in it."""

    holds: Mapping[str, _Hold]
    solved: S
    failures: Sequence[Failure]

    @property
    def files(self) -> Mapping[str, PackageFile]:
        """The solution's files."""
        return self.solved.solution.selection.files


def mend(
    bench: Bench,
    solved: S,
    solve_within: Callable[[Limits], S | None],
    smoke: str | None = None,
    strict: bool = False,
) -> Mended[S]:
    """Try a solution, and move versions until it passes. Raise NoSolutionError if none does.

    `solve_within` solves the same request with further limits on some projects, or gives None. A side module that
    nothing mends is given up, and what the machine lacks is passed over, unless `strict`.
    """
    requested = tuple(sorted({normal_name(line.requirement.name) for line in solved.problem.requirements}))
    checks = Checks(requested, smoke)
    try:
        return _Mender(bench, solve_within, checks, strict).run(solved)
    except NoSolutionError:
        if not bench.has_replayed:
            raise
    # The cache lacks the errors' texts, and a failure may rest on something that it cannot see, such as a file.
    bench.may_replay = False
    return _Mender(bench, solve_within, checks, strict).run(solved)


class _Mender(Generic[S]):
    """A whole trial finds the failures. The search then tries only the packages that have failed so far."""

    def __init__(self, bench: Bench, solve: Callable[[Limits], S | None], checks: Checks, strict: bool) -> None:
        self._bench = bench
        self._solve_within = solve
        self._whole = checks
        self._strict = strict
        self._watched: list[Failure] = []
        self._given_up: set[tuple[str, str]] = set()
        self._tried: list[PackageFile] = []
        self._left = MAX_TRIALS
        self._undeclared: list[tuple[str, str]] = []

    def run(self, solved: S) -> Mended[S]:
        state = _State({}, solved, ())
        while True:
            # Loading each object takes far longer than the imports, and is of no use until they work.
            found = self._observe(state.solved, self._whole._replace(objects=False))
            if not self._counted(found):
                found = self._observe(state.solved, self._whole)
            if not (failures := self._counted(found)):
                if left := [failure for failure in unsettled(found) if self._is_forbidden(failure)]:
                    raise not_excused(left, state.files)
                return Mended(state.solved, found, self._moves(state))
            if self._declare(failures, state.files) and (completed := self._solve(state.holds)):
                state = state._replace(solved=completed)
                continue
            self._watched += failures
            state, self._tried = state._replace(failures=failures), []
            if mended := self._search(state, {_signature(failures[0])}):
                state = self._relaxed(mended)
            elif sides := [failure for failure in failures if failure.is_side and not self._strict]:
                self._given_up |= {_identity(failure) for failure in sides}
                self._watched = [failure for failure in self._watched if failure not in sides]
            else:
                suspects = [suspect.file for suspect in suspects_of(failures[0], state.solved)]
                limit = MAX_TRIALS if self._left <= 0 else None
                raise no_remedy(failures, state.files, suspects, self._tried, state.solved.problem, limit)

    def _solve(self, holds: Mapping[str, _Hold]) -> S | None:
        return self._solve_within(Limits({name: hold.limit for name, hold in holds.items()}, tuple(self._undeclared)))

    def _declare(self, failures: Sequence[Failure], files: Mapping[str, PackageFile]) -> bool:
        """Note the absent modules whose projects are known, for each later solution. Say if there are any."""
        count = len(self._undeclared)
        for failure in failures:
            project = MODULE_PROJECTS.get(failure.absent or "")
            if project and project not in files and failure.trail and not failure.is_side:
                self._undeclared += {(failure.trail[0], project)}.difference(self._undeclared)
        return len(self._undeclared) > count

    def _observe(self, solved: S, checks: Checks) -> Observation:
        solution = solved.solution
        return self._bench.observe(list(solution.selection.files.values()), solution.report, checks)

    def _counted(self, found: Observation) -> list[Failure]:
        """The failures that another choice of files should mend, with those of side modules last."""

        def counts(failure: Failure) -> bool:
            if failure.want or _identity(failure) in self._given_up:
                return False
            if failure.is_object:
                return failure.is_abi and failure.predicted == "links"  # the solver has weighed the others
            return not self._is_allowed(failure)

        # The shortest trail is nearest to the cause: if scipy does not import, neither does what imports it.
        return sorted(filter(counts, found.failures), key=lambda failure: (failure.is_side, len(failure.trail)))

    def _is_allowed(self, failure: Failure) -> bool:
        """Whether `--allow-unlinked` covers a failure. It never covers the smoke line."""
        allowed = {name for name, _ in self._bench.target.allow_unlinked}
        is_of_links = failure.predicted == "fails" or bool(failure.after)
        return failure.subject != SMOKE and is_of_links and not allowed.isdisjoint(failure.trail)

    def _is_forbidden(self, failure: Failure) -> bool:
        """Whether a failure that moves no version still ends the run."""
        return failure.subject == SMOKE or (self._strict and not self._is_allowed(failure))

    def _search(self, state: _State[S], seen: set[object], depth: int = 0) -> _State[S] | None:
        """A state with no failures. A change that uncovers another failure is followed, depth first."""
        if self._declare(state.failures, state.files):
            completed = self._under(state, state.holds)
            return self._search(completed, seen, depth) if completed and completed.failures else completed
        failure = state.failures[0]
        for remedy in islice(remedies(failure, state.solved), _FOR_A_SIDE_MODULE if failure.is_side else None):
            if self._left <= 0:
                return None
            after = self._apply(state, remedy, failure)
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

    def _apply(self, state: _State[S], remedy: Remedy, failure: Failure) -> _State[S] | None:
        """The state after a remedy. If that has no solution, the nearest to it that has one."""
        while True:
            holds = {suspect.file.name: _Hold(suspect, version, failure) for suspect, version in remedy}
            solved = self._solve({**state.holds, **holds})
            files = solved.solution.selection.files if solved else {}
            # A limit is no way to be rid of the package that fails, or to change it unnoticed.
            kept = [name for name in (failure.package, *failure.trail[-1:]) if name and name not in holds]
            if solved and all(files.get(name) == state.files.get(name) for name in kept):
                self._left -= 1
                self._tried += [files[name] for name in holds if name in files]
                return self._trial({**state.holds, **holds}, solved)
            suspect, version = remedy[0]
            later = [other.version for other in suspect.older if other.version > version]
            if len(remedy) > 1 or not later:
                return None
            remedy = [(suspect, later[len(later) // 2])]

    def _trial(self, holds: Mapping[str, _Hold], solved: S) -> _State[S] | None:
        """Try the packages that have failed so far. None if the solution cannot be installed, or proves nothing."""
        files = solved.solution.selection.files
        earlier = {package for failure in self._watched for package, _ in failure.after}
        names = tuple(sorted({failure.package for failure in self._watched} | earlier))
        objects = bool(earlier) or any(failure.is_object for failure in self._watched)
        checks = self._whole._replace(only=names, objects=objects)
        held = [files[name] for name in holds if name in files]
        task = trial_line(held)
        self._bench.session.report(task, 0, 1)
        try:
            found = self._observe(solved, checks)
        except InstallError:
            _log.info("%s", given_up(held))
            return None
        finally:
            self._bench.session.report(task, 1, 1)
        failures = self._counted(found)
        _log.info("%s", trial_line(held, failures))
        return _State(holds, solved, failures) if failures or self._is_proof(found, holds, files) else None

    def _is_proof(self, found: Observation, held: Collection[str], locked: Collection[str]) -> bool:
        """Whether the absence of failures shows anything.

        It does not if an import hangs, if a release has nothing to import, or if a held release itself stops for
        something that the machine lacks.
        """
        stopped = [failure for failure in found.failures if not failure.is_object and failure.want != "optional"]
        for failure in stopped:
            if failure.want in ("time", "memory") or any(name in held for name in failure.trail[:1]):
                return False
        expected = {one.package for one in self._watched if one.package in locked and not one.is_object}
        return expected <= {*found.imported, *(failure.package for failure in stopped)}

    def _under(self, state: _State[S], holds: Mapping[str, _Hold]) -> _State[S] | None:
        """The state under other holds, unless they set a package that has failed further back."""
        solved = self._solve(holds)
        if solved is None:
            return None
        files = solved.solution.selection.files
        names = {failure.package for failure in self._watched} & files.keys() & state.files.keys()
        if any(files[name].version < state.files[name].version for name in names - state.holds.keys()):
            return None
        return self._trial(holds, solved)

    def _relaxed(self, state: _State[S]) -> _State[S]:
        """Drop each hold that is not needed, and raise the others to the newest release that works."""
        for name in list(state.holds):
            if len(state.holds) > 1:
                after = self._under(state, {other: hold for other, hold in state.holds.items() if other != name})
                state = after if after and not after.failures else state
        done: set[str] = set()
        while name := next((name for name in state.holds if name not in done), ""):
            done.add(name)
            hold = state.holds[name]
            between = [other.version for other in hold.suspect.older if other.version > hold.version]
            while between:
                middle = len(between) // 2
                if better := self._raised(state, name, between[middle]):
                    state, between = better, between[middle + 1 :]
                else:
                    between = between[:middle]
        return state

    def _raised(self, state: _State[S], name: str, version: Version) -> _State[S] | None:
        """The state with one hold raised, if that works.

        An old SciPy keeps pandas old too, and so may hide a failure that is pandas's. pandas then gets its own hold.
        """
        hold = state.holds[name]
        after = self._under(state, {**state.holds, name: hold._replace(version=version)})
        if after is None or not after.failures:
            return after
        failure = after.failures[0]
        if _signature(failure) == _signature(hold.failure):
            return None
        followers = [
            _Hold(suspect, was.version, failure)
            for suspect in suspects_of(failure, after.solved)
            if (was := state.files.get(suspect.file.name)) and was.version < suspect.file.version
            if was.name not in state.holds
        ]
        for follower in followers[:_FOLLOWERS]:
            held = self._under(state, {**after.holds, follower.suspect.file.name: follower})
            # If it only takes the raised project back again, nothing is gained.
            if held and not held.failures and held.files.get(name) == after.files.get(name):
                return held
        return None

    def _moves(self, state: _State[S]) -> dict[str, Move]:
        return {
            name: trial_move(hold.suspect.file, hold.suspect.user, hold.failure)
            for name, hold in state.holds.items()
            if state.files.get(name, hold.suspect.file) != hold.suspect.file
        }


def _identity(failure: Failure) -> tuple[str, str]:
    return failure.package, failure.subject


def _signature(failure: Failure) -> object:
    """What two trials have in common if they fail in the same way."""
    return _identity(failure), failure.fingerprint
