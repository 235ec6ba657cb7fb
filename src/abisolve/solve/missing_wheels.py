"""The releases of a request that have wheels for other versions of Python, and none for the target's.

The sdist of such a release mostly predates the target's Python, and its build fails after minutes. So they are looked
for by a solve of versions alone, which builds no sdist and judges no links.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from abisolve.environment.building.source_metadata import stated_metadata
from abisolve.model.errors import InputError, Refusal
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import is_exact
from abisolve.model.target import Target
from abisolve.packages.pure_sdists import needs_compiler
from abisolve.packages.repository import Repository, archive_of
from abisolve.resolve.candidates import CandidateFinder
from abisolve.resolve.problem import Problem, Selection
from abisolve.resolve.reasons import Reporter
from abisolve.resolve.resolvelib_types import Information
from abisolve.resolve.resolver import solve_with
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.solve.limits import LimitedSource, Limits
from abisolve.solve.solver import Solved, WheelSolver
from abisolve.util.words import listed

_NOTES = 3


class MissingWheel(NamedTuple):
    """A release that the request leads to, and that has wheels only for other versions of Python."""

    file: PackageFile  # its sdist, or else one of those wheels
    pythons: tuple[int, ...]  # the minor versions that it has wheels for
    asked: Information | None  # the requirement that leads to it; None if only the earlier lock does
    is_held: bool  # it is pinned, or something keeps its project below the newest release


class NoWheels(Refusal):
    """Some releases have wheels for other versions of Python, and none for the target's."""

    def __init__(self, target: Target, missing: Sequence[MissingWheel]) -> None:
        self.target, self.missing = target, missing


class _WouldBuild(Exception):
    """A solve has come to the sdist of a release that has wheels for other versions of Python."""


def solve_or_name_wheels(solver: WheelSolver, limits: Limits) -> Solved | Refusal:
    """The best solution, unless the request holds releases whose wheels are all for other versions of Python.

    A project's newest release is still compiled if nothing pins it, since no other release would do better.
    """
    inputs = solver.inputs
    if inputs.compiled is None or solver.target.markers["implementation_name"] != "cpython":
        return solver.solve(limits, hints=True)

    def stop(repository: Repository, file: PackageFile) -> bool:
        if not inputs.builds and _other_pythons(repository, file):
            raise _WouldBuild
        return False

    try:
        outcome: Solved | Refusal | None = solver.solve(limits._replace(is_placeholder=stop), hints=True)
    except _WouldBuild:
        outcome = None
    if outcome and not (isinstance(outcome, Unsolvable) and not outcome.faults):
        return outcome
    problem = solver.problem(limits)
    found = outcome or survey(solver, problem, any_python=False)
    if not isinstance(found, Survey):  # it may be for want of wheels. The earlier lock's pins would have given way
        found = survey(solver, replace(problem, pins={}), any_python=True)
    if isinstance(found, Survey) and (missing := _in_the_way(solver, found.missing)):
        return NoWheels(solver.target, missing)
    if outcome := outcome or (found if isinstance(found, Refusal) else None):
        return outcome
    try:
        return solver.solve(limits, hints=True)
    except InputError as error:  # one of those sdists may have failed to build
        for one in found.missing[:_NOTES] if isinstance(found, Survey) else ():
            pythons = listed([f"3.{minor}" for minor in one.pythons])
            error.add_note(f"{one.file} has wheels for Python {pythons}; see --python-version auto")
        raise


def stopping_at_old_pins(solver: WheelSolver, limits: Limits) -> Limits:
    """Limits under which a solve raises NoWheels when it comes to such an sdist, which an installed build may spare."""

    def stop(repository: Repository, file: PackageFile) -> bool:
        found = _other_pythons(repository, file) and survey(solver, solver.problem(limits), any_python=False)
        missing = [one for one in found.missing if one.file == file] if isinstance(found, Survey) else []
        if missing and missing[0].is_held and needs_compiler(archive_of(repository.session, file)):
            raise NoWheels(solver.target, missing)
        return False

    return limits._replace(is_placeholder=stop) if solver.target.markers["implementation_name"] == "cpython" else limits


def _in_the_way(solver: WheelSolver, missing: Sequence[MissingWheel]) -> list[MissingWheel]:
    """Those that cannot be installed at all, or only by a compiler that the user has not asked for."""
    inputs, session = solver.inputs, solver.repository.session

    def is_in_the_way(one: MissingWheel) -> bool:
        if one.file.is_wheel:
            return True
        is_accepted = inputs.builds or (one.file.name, one.file.release) in (inputs.compiled or ())
        return one.is_held and not is_accepted and needs_compiler(archive_of(session, one.file))

    found = [one for one, stops in zip(missing, session.lookups.map(is_in_the_way, missing), strict=True) if stops]
    return [one for one in found if one.is_held] or found


class Survey(NamedTuple):
    """The versions that a request leads to, and those among them that lack a wheel."""

    selection: Selection
    missing: list[MissingWheel]


def survey(solver: WheelSolver, problem: Problem, *, any_python: bool) -> Survey | Refusal | None:
    """Solve by versions alone. With `any_python`, also take the releases that have no file at all for this Python.

    None if it fails on what an sdist states, since a build may give other requirements.
    """
    source, settings = _SurveyedSource(solver.repository, problem, any_python), solver.inputs.sources.settings
    # This solve does not read the pages of publishers (None) and of collections, which have more wheels.
    pages = [None] * bool(settings.prebuilt) + [*settings.prebuilt_from]
    finder = CandidateFinder(problem, source, Reporter())
    try:
        selection = solve_with(finder, None, hints=False).selection
    except Unsolvable as refusal:
        return refusal if source.unbuilt.isdisjoint(refusal.projects) and not pages else None
    missing, rules = _missing(solver.repository, finder, selection), solver.target.rules
    return Survey(selection, [one for one in missing if not any(rules.prebuilt(one.file.name, at) for at in pages)])


def _missing(repository: Repository, finder: CandidateFinder, selection: Selection) -> Iterator[MissingWheel]:
    files = selection.files
    asked: list[Information] = [Information(requirement, None) for requirement in finder.stated]
    for user, requirements in finder.known_dependencies.items():
        if files.get(user.file.name) == user.file:
            asked += (Information(other, user) for other in requirements if other.name != user.file.name)
    for name, file in files.items():
        if pythons := _other_pythons(repository, file):
            newest = max(
                (other for other in repository.versions(name) if not other.is_prerelease), default=file.version
            )
            on_it = [pair for pair in asked if pair.requirement.name == name]
            caps = [pair for pair in on_it if _caps(pair, newest)]
            pin = finder.problem.pins.get(name)
            is_kept = bool(pin and pin.version == file.version)
            cause = caps[0] if caps else None if is_kept else on_it[0]
            yield MissingWheel(file, pythons, cause, bool(caps) or is_kept or file.version < newest)


def _caps(pair: Information, newest: Version) -> bool:
    specifier = pair.requirement.specifier
    return is_exact(specifier) or not specifier.contains(newest, prereleases=True)


def _other_pythons(repository: Repository, file: PackageFile) -> tuple[int, ...]:
    """The versions of Python that a file's release has wheels for, if it has none for the target's."""
    if not file.source:
        return ()
    return tuple(repository.project(file.name).wheels_for_other_pythons(file.version))


class _SurveyedSource(LimitedSource):
    """A repository whose sdists require what they state, and whose releases that lack a wheel require nothing."""

    def __init__(self, repository: Repository, problem: Problem, any_python: bool) -> None:
        super().__init__(repository, Limits())
        self._any_python = any_python
        self.unbuilt: set[str] = set()  # the projects whose sdists were taken at their word
        self._pins = [line.requirement for line in problem.user_lines if is_exact(line.requirement.specifier)]

    def files(self, name: str, version: Version) -> Sequence[PackageFile]:
        if (files := super().files(name, version)) or not self._any_python:
            return files
        project = self._repository.project(name)
        wheels = project.wheels_for_other_pythons(version)
        # A release for later Pythons is simply passed over, unless the user has pinned it.
        is_pinned = any(normal_name(pin.name) == name for pin in self._pins)
        is_wanted = wheels and (is_pinned or max(wheels) < project.python.minor)
        return list(wheels.values()) if is_wanted else ()

    def metadata(self, file: PackageFile) -> Metadata:
        repository, nothing = self._repository, Metadata(file.name, file.release, None, (), ())
        if _other_pythons(repository, file):
            return nothing
        if file.is_wheel or not file.source:
            return repository.metadata(file)
        self.unbuilt.add(file.name)
        stated = stated_metadata(archive_of(repository.session, file)) or nothing
        return repository.sources.amendments.applied(stated._replace(name=file.name, version=file.release))
