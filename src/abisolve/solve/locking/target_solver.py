"""One target's part of a lock, and the further solves that make it agree with the others."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.files.inputs.environment_yml import CondaSpec, EnvironmentFile
from abisolve.model.errors import InputError, NoSolutionError
from abisolve.model.filenames import CONDA_PREFIX, parse_version
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.reporting import forks
from abisolve.reporting.refusals import no_solution
from abisolve.reporting.team_locks import limits_line
from abisolve.reporting.wordings import worded
from abisolve.resolve.problem import Move
from abisolve.resolve.refusal import Unsolvable
from abisolve.solve.locking.agreement import Limits, Release, Releases
from abisolve.solve.locking.narrowing import NarrowedSource, release_of
from abisolve.solve.locking.pin_changes import excluding
from abisolve.solve.locking.pip_side import Solved, solve_wheels
from abisolve.solve.locking.request_inputs import Inputs

_log = logging.getLogger("abisolve.solve.locking")


class Share(NamedTuple):
    """One target's part of a lock."""

    inputs: Inputs
    solved: Solved
    machine: Target  # as it was before the solve, with no conda environment on it
    environment_file: EnvironmentFile | None = None


class TargetSolver:
    """One target, solved within whatever limits it is given. It is a `Member` of the search for agreement."""

    def __init__(self, session: Session, share: Share, taken: Collection[tuple[str, Version]]) -> None:
        self._session, self._share, self._alone = session, share, share.solved
        self._narrowed = partial(NarrowedSource, alone=share.solved.solution.selection.files, taken=taken)
        # For each set of limits, its solution or the reason that there is none.
        self._outcomes: dict[object, Solved | str] = {frozenset(): share.solved}
        self._conda_offers = cache(self._offered_by_conda)
        kept = share.inputs.kept
        self.pins: Releases = {
            name: _conda_release(pin.version) if name.startswith(CONDA_PREFIX) else _wheel_release(pin.version)
            for name, pin in kept.items()
        }

    def releases(self, limits: Limits) -> Releases | None:
        solved = self._within(limits)
        return solved and releases_of(solved)

    def offers(self, name: str, limits: Limits) -> Collection[Release]:
        if name.startswith(CONDA_PREFIX):
            return self._conda_offers(name.removeprefix(CONDA_PREFIX))
        solved = self._within(limits)
        assert solved is not None
        own, source = solved.solution.selection.files[name], self._narrowed(solved.repository, limits={})
        versions = source.versions(name) if own.source else ()  # a URL leaves no choice
        usable = (v for v in versions if any(file.yanked is None for file in source.files(name, v)))
        return set(map(release_of, [own.version, *usable]))

    def obstacle(self, name: str, release: Release, locked: Solved) -> str | None:
        """What keeps the target from a release that its `locked` solution lacks. None if it could take it."""
        if name.startswith(CONDA_PREFIX):
            if release not in self._conda_offers(name.removeprefix(CONDA_PREFIX)):
                return forks.NOT_IN_CHANNELS
        elif requirement := excluding(name, release, locked):
            return worded(requirement)
        elif reason := self._why_not_offered(name, release):
            return reason
        outcome = self._outcome({name: frozenset([release])})
        if isinstance(outcome, str):
            return outcome
        return None if name in releases_of(outcome) else forks.NO_SET

    def share(self, limits: Limits) -> Share:
        """The share within some limits, with the reasons of the first solve wherever they still hold."""
        solved, alone = self._within(limits), self._alone
        assert solved is not None
        before, after = alone.solution.selection.files, solved.solution.selection.files

        def still_holds(name: str, move: Move) -> bool:
            names = [name, *(file.name for file in move.conflict.files)]
            return all(before.get(other) == after.get(other) for other in names)

        moves = {name: move for name, move in alone.solution.moves.items() if still_holds(name, move)}
        moved = {name: own for name, own in before.items() if name in after and after[name].release != own.release}
        solution = replace(solved.solution, moves={**solved.solution.moves, **moves})
        return self._share._replace(solved=solved._replace(solution=solution, notices=alone.notices, alone=moved))

    def _why_not_offered(self, name: str, release: Version) -> str | None:
        repository = self._alone.repository
        versions = [version for version in repository.versions(name) if release_of(version) == release]
        if not any(repository.files(name, version) for version in versions):
            return worded(repository.why_none(name, SpecifierSet(f"=={release}")))
        source = self._narrowed(repository, limits={})
        return None if any(source.files(name, version) for version in versions) else forks.POORER_FILE

    def _within(self, limits: Limits) -> Solved | None:
        outcome = self._outcome(limits)
        return None if isinstance(outcome, str) else outcome

    def _outcome(self, limits: Limits) -> Solved | str:
        """The solution within some limits, or why there is none. One that is more in doubt than the first is none."""
        key = frozenset(limits.items())
        if key not in self._outcomes:
            _log.info("%s", limits_line(self._alone.target, limits))
            try:
                solved = self._solve(limits)
                is_sound = not solved.assessment.errors and _doubts(solved) <= _doubts(self._alone)
                self._outcomes[key] = solved if is_sound else forks.MORE_DOUBTS
            except Unsolvable as refusal:
                self._outcomes[key] = forks.refusal_reason(no_solution(refusal))
            except NoSolutionError as error:
                self._outcomes[key] = forks.refusal_reason(error)
            except InputError:  # an old sdist whose metadata cannot be built
                self._outcomes[key] = forks.NO_SET
        return self._outcomes[key]

    def _solve(self, limits: Limits) -> Solved:
        inputs, alone, machine, file = self._share
        inputs = inputs._replace(narrowed=partial(self._narrowed, limits=limits))
        if file is None:
            return solve_wheels(self._session, inputs, alone.target, hints=False, like=alone)
        from abisolve.solve.locking.conda_and_pip import solve_mixed

        specs = [
            CondaSpec(f"{name.removeprefix(CONDA_PREFIX)} {'|'.join(f'=={own}' for own in sorted(releases))}", "")
            for name, releases in limits.items()
            if name.startswith(CONDA_PREFIX) and releases
        ]
        file = file._replace(constraints=[*file.constraints, *specs])
        return solve_mixed(self._session, inputs, file, machine.with_backend(alone.target.backend))

    def _offered_by_conda(self, name: str) -> set[Release]:
        from abisolve.solve.locking.conda_and_pip import channels_of

        inputs, _, machine, file = self._share
        assert file is not None
        channels = channels_of(self._session, file, Path(inputs.request.sources[0]).parent, machine)
        return {_conda_release(record.version) for record in channels.matching(CondaSpec(name, ""))}


def releases_of(solved: Solved) -> dict[str, Release]:
    """The release of each project of a solution. A conda package's name has CONDA_PREFIX."""
    records = solved.conda.records if solved.conda else ()
    return wheel_releases(solved) | {CONDA_PREFIX + own.name: _conda_release(own.version) for own in records}


def wheel_releases(solved: Solved) -> dict[str, Release]:
    """The same for its pip side alone."""
    files = solved.solution.selection.files
    return {name: release_of(file.version) for name, file in files.items() if not file.is_conda}


def _wheel_release(text: str) -> Release:
    return release_of(parse_version(text) or Version("0"))


def _conda_release(text: str) -> Release:
    import rattler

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
