"""One target of a lock, solved again so that it agrees with the others."""

from collections.abc import Callable, Collection
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.model.errors import Refusal
from abisolve.model.filenames import CONDA_PREFIX, parse_version
from abisolve.model.install_refusals import Unproved
from abisolve.model.remarks import Remark
from abisolve.model.target import Target
from abisolve.resolve.problem import Move
from abisolve.solve.limits import LimitedSource, Limits, Release, release_of
from abisolve.solve.pins.pin_changes import excluding
from abisolve.solve.several_targets.agreement import Allowed, Releases
from abisolve.solve.several_targets.forecast import Forecaster
from abisolve.solve.solver import Solved, WheelSolver
from abisolve.util.caching import cached_method

OnSolve = Callable[[Target, Allowed], object]


class Obstacle(Enum):
    """What keeps a target from a release that others have, where no requirement, file or fault says it."""

    NOT_IN_CHANNELS = auto()
    POORER_FILE = auto()
    MORE_DOUBTS = auto()
    NO_SOLUTION = auto()
    PINNED = auto()  # it could take the release, and keeps the earlier lock's
    NO_GAIN = auto()  # it could take the release, and then other versions would differ


class TargetSolver:
    """One target, which remembers its solution within each set of limits. It is a `Member` of the search."""

    def __init__(self, alone: Solved, taken: Collection[tuple[str, Version]], on_solve: OnSolve) -> None:
        """`alone` is its solution with no limits. `taken` are the releases that any target has in such a one."""
        self._alone, self._on_solve = alone, on_solve
        self._limits = Limits(earlier=alone.files, taken=taken)
        self._source = LimitedSource(alone.repository, self._limits)
        self._outcomes: dict[object, Solved | Refusal | Obstacle] = {frozenset(): alone}
        self._forecasts: dict[object, Solved | Refusal] = {}
        self.may_forecast = isinstance(alone.solver, WheelSolver) and bool(alone.tried)  # none with prebuilt wheels
        self.pins: Releases = {name: _pinned_release(name, pin.version) for name, pin in alone.inputs.kept.items()}

    def releases(self, limits: Allowed) -> Releases | None:
        outcome = self._expected(limits)
        return releases_of(outcome) if isinstance(outcome, Solved) else None

    def was_right(self, limits: Allowed) -> bool:
        """Whether a real solve gives the releases that were expected within some limits."""
        expected, outcome = self.releases(limits), self._outcome(limits)
        return isinstance(outcome, Solved) and releases_of(outcome) == expected

    def offers(self, name: str, limits: Allowed) -> Collection[Release]:
        if name.startswith(CONDA_PREFIX):
            return self._conda_offers(name)
        solved = self._solved(limits)
        chosen, source = solved.files[name], LimitedSource(solved.repository, self._limits)
        versions = source.versions(name) if chosen.source else ()  # a URL leaves no choice
        usable = (v for v in versions if any(file.yanked is None for file in source.files(name, v)))
        return set(map(release_of, [chosen.version, *usable]))

    def obstacle(self, name: str, release: Release, locked: Solved) -> Obstacle | Remark | Refusal | None:
        """What keeps the target from a release that its `locked` solution lacks. None if it could take it."""
        if name.startswith(CONDA_PREFIX):
            if release not in self._conda_offers(name):
                return Obstacle.NOT_IN_CHANNELS
        elif reason := excluding(name, release, locked) or self._why_not_offered(name, release):
            return reason
        outcome = self._expected({name: frozenset([release])})
        if not isinstance(outcome, Solved):
            return outcome
        return None if name in releases_of(outcome) else Obstacle.NO_SOLUTION

    def final(self, limits: Allowed) -> Solved:
        """The solution within some limits, with the first solve's reasons for its moves wherever they still hold."""
        solved, alone = self._solved(limits), self._alone
        before, after = alone.files, solved.files

        def still_holds(name: str, move: Move) -> bool:
            names = [name, *(file.name for file in move.conflict.files)]
            return all(before.get(other) == after.get(other) for other in names)

        moves = {name: move for name, move in alone.solution.moves.items() if still_holds(name, move)}
        moved = {name: file for name, file in before.items() if name in after and after[name].release != file.release}
        solution = replace(solved.solution, moves={**solved.solution.moves, **moves})
        return solved._replace(solution=solution, notices=alone.notices, alone=moved)

    def _why_not_offered(self, name: str, release: Version) -> Obstacle | Remark | None:
        repository = self._alone.repository
        versions = [version for version in repository.versions(name) if release_of(version) == release]
        if not any(repository.files(name, version) for version in versions):
            return repository.why_none(name, SpecifierSet(f"=={release}"))
        return None if any(self._source.files(name, version) for version in versions) else Obstacle.POORER_FILE

    def _solved(self, limits: Allowed) -> Solved:
        outcome = self._expected(limits)
        assert isinstance(outcome, Solved)
        return outcome

    def _expected(self, limits: Allowed) -> Solved | Refusal | Obstacle:
        """As `_outcome`, but a forecast where there is one and no solve has been made."""
        key = frozenset(limits.items())
        if key in self._outcomes or not self.may_forecast:
            return self._outcome(limits)
        if forecast := self._forecasts.get(key) or self._forecaster.outcome(limits):
            return self._forecasts.setdefault(key, forecast)
        if isinstance(outcome := self._outcome(limits), Solved):
            self._forecaster.note(limits, outcome)
        return outcome

    @cached_property
    def _forecaster(self) -> Forecaster:
        return Forecaster(self._alone, self._source)

    def _outcome(self, limits: Allowed) -> Solved | Refusal | Obstacle:
        """The solution within some limits, or why there is none. One with more doubts than the first is of no use."""
        key = frozenset(limits.items())
        if key not in self._outcomes:
            self._on_solve(self._alone.target, limits)
            outcome = self._alone.within(self._limits._replace(releases=limits))
            has_new_doubts = isinstance(outcome, Solved) and not _doubts(outcome) <= _doubts(self._alone)
            self._outcomes[key] = Obstacle.MORE_DOUBTS if has_new_doubts or isinstance(outcome, Unproved) else outcome
        return self._outcomes[key]

    @cached_method
    def _conda_offers(self, name: str) -> set[Release]:
        from abisolve.solve.conda_and_pip import channels_of  # most requests need none of conda's code

        alone = self._alone
        channels = channels_of(alone.repository.session, alone.inputs, alone.target)
        records = channels.matching(CondaSpec(name.removeprefix(CONDA_PREFIX), ""))
        return {_conda_release(record.version) for record in records}


def releases_of(solved: Solved) -> dict[str, Release]:
    """The release of each project of a solution. A conda package's name has CONDA_PREFIX."""
    records = solved.conda.records if solved.conda else ()
    return wheel_releases(solved) | {CONDA_PREFIX + record.name: _conda_release(record.version) for record in records}


def wheel_releases(solved: Solved) -> dict[str, Release]:
    """The release of each project of a solution that is not a conda package."""
    return {name: release_of(file.version) for name, file in solved.files.items() if not file.is_conda}


def _pinned_release(name: str, text: str) -> Release:
    return _conda_release(text) if name.startswith(CONDA_PREFIX) else release_of(parse_version(text) or Version("0"))


def _conda_release(text: str) -> Release:
    import rattler  # in the extra `conda`

    return rattler.Version(text)


def _doubts(solved: Solved) -> set[tuple[str, str]]:
    """What a solution leaves unproved or gives up, each as a kind and the name of a package or a library."""
    assessment, report = solved.assessment, solved.assessment.report
    return {
        *(("lost", fault.package) for fault in (*assessment.lost, *assessment.allowed)),
        *(("warning", fault.package) for fault in report.warnings),
        *(("unknown", unknown.package) for unknown in report.unknown if not assessment.unchecked),
        *(("system", soname) for soname in assessment.system_requirements(present=False)),
        *(("pure", name) for name in solved.solution.pure),
    }
