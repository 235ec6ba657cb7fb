"""`solve(limits)`, on which every strategy stands, and the solution that it returns.

A strategy solves one request many times, each time under other limits. `WheelSolver` does one such solve. A strategy
that serves other strategies, as those for conda and for an installed environment do, is a `Solver` in its turn.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from packaging.requirements import Requirement
from packaging.version import Version

from abisolve.files.inputs.applicable_lines import direct_file, exact_versions, for_target, user_requirements
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile
from abisolve.model.errors import InputError, Refusal
from abisolve.model.faults import Assessment, LinkReport
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.install_refusals import Unproved
from abisolve.model.installation import InstallPlan
from abisolve.model.lock import LockedPin, NoteKind
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Doubt, Remark
from abisolve.model.target import Target
from abisolve.model.urls import at_commit
from abisolve.packages.repository import Repository, open_repository
from abisolve.packages.session import Session
from abisolve.resolve.problem import OnDisk, Pin, Problem, Solution, UserRequirement
from abisolve.resolve.resolver import solve
from abisolve.solve.limits import LimitedSource, Limits, release_of
from abisolve.solve.linking.assessment import assess_files
from abisolve.solve.linking.linker import Linker, linker_for, unchecked
from abisolve.solve.request_inputs import Inputs
from abisolve.util.grouping import grouped

if TYPE_CHECKING:
    from abisolve.solve.conda.prefix import CondaSide


class Solver(Protocol):
    """One request for one target, which can be solved any number of times."""

    def solve(self, limits: Limits, hints: bool = False) -> Solved | Refusal:
        """The best solution within some limits. With `hints`, a refusal has a change that would give a solution."""


class Solved(NamedTuple):
    """The solution for one target, with what it was solved from."""

    solver: Solver
    inputs: Inputs
    target: Target
    given: RequirementsFile  # the lines that apply to the target
    repository: Repository
    linker: Linker | None
    problem: Problem
    solution: Solution
    assessment: Assessment
    notices: tuple[Remark, ...] = ()
    conda: CondaSide | None = None
    plan: InstallPlan | None = None  # what changes, if it was solved on top of an environment
    alone: Mapping[str, PackageFile] = {}  # the files that it had before it was made to agree with other targets
    prebuilt: Mapping[str, str] = {}  # by project, the page of the rule that gave its wheel
    tried: Collection[PackageFile] = ()  # the files whose requirements the search read

    @property
    def files(self) -> Mapping[str, PackageFile]:
        """The chosen file of each project."""
        return self.solution.selection.files

    @property
    def undeclared(self) -> list[tuple[str, str]]:
        """Each locked project that imports another without requiring it, with that other."""
        pairs = ((user, name) for user, names in self.problem.undeclared.items() for name in names)
        return sorted(pair for pair in pairs if pair[0] in self.files)

    def lines_by_project(self) -> dict[str, list[RequirementLine]]:
        """The user's requirement lines by project. They have the hashes and the build settings."""

        def project(line: RequirementLine) -> str:
            need = line.requirement
            return direct_file(line, self.repository).name if need.url else normal_name(need.name)

        return grouped((project(line), line) for line in (*self.given.requirements, *self.given.constraints))

    def to_build(self) -> list[PackageFile]:
        """The sources that are to be compiled against the other files. An editable stays one."""
        sources = [file for file in self.files.values() if not (file.is_binary or file.is_conda)]
        if not (sources and self.inputs.builds):
            return []
        editables = {name for name, lines in self.lines_by_project().items() if any(line.editable for line in lines)}
        # The wheel of a pure source shows the names that it needs. A dry run of an install does without.
        request = self.inputs.request
        takes_pure = request.wheel_dir is not None or (self.inputs.keeping and not request.dry_run)
        wanted = (file for file in sources if file.name not in editables)
        return [file for file in wanted if takes_pure or not self.repository.is_pure(file)]

    def proved(self) -> Solved | Refusal:
        """This solution, or a refusal if it has an error or a doubt that `--strict` forbids."""
        is_doubted = self.inputs.request.settings.strict and self.assessment.has_doubts
        return Unproved(self.assessment) if self.assessment.errors or is_doubted else self

    def within(self, limits: Limits) -> Solved | Refusal:
        """A proved solution of the same request under more limits, in which no wheel gives way to an sdist."""
        try:
            outcome = self.solver.solve(limits._replace(earlier=self.files))
        except InputError:  # it came to an old sdist whose metadata cannot be built
            return Refusal()
        return outcome.proved() if isinstance(outcome, Solved) else outcome


def or_raise(outcome: Solved | Refusal) -> Solved:
    """The solution of an outcome. A refusal is raised."""
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


class WheelSolver:
    """The `Solver` for wheels, sdists and source trees. Its solves share their pages, metadata and verdicts."""

    def __init__(self, session: Session, inputs: Inputs, target: Target) -> None:
        self.inputs, self.target = inputs, target
        self._given = given = for_target(inputs.given, target.markers)
        lines = [*given.requirements, *given.constraints, *given.overrides]
        _keep_commits(lines, inputs.kept.values())
        installed = inputs.keeping.inventory.packages.values() if inputs.keeping else ()
        self.repository = open_repository(session, inputs.sources, target, exact_versions(lines), installed)
        # Conda's torch is of no backend of PyTorch's index.
        judged_for = target.with_backend(None) if inputs.environment_file else target
        requested = {normal_name(line.requirement.name) for line in given.requirements}
        self._linker = linker_for(self.repository, judged_for, requested)
        self._reporter = session.decision_log(self.repository) if session.decision_log else None
        self._installed_needs: dict[Any, Any] = {}

    def solve(self, limits: Limits, hints: bool = False, linker: Linker | None = None) -> Solved | Refusal:
        """As `Solver.solve`. A `linker` takes the place of the usual one."""
        problem, linker = self.problem(limits), linker or self._linker
        source = LimitedSource(self.repository, limits)
        try:
            solution, pages, notices = self._search(problem, limits, source, linker, hints)
        except Refusal as refusal:
            return refusal
        finally:
            if self._reporter:
                self._reporter.flush()
        self.repository.refuse_undated_indexes(solution.selection.files.values())
        assessment = self.assess(solution, linker)
        return Solved(
            self, self.inputs, self.target, self._given, self.repository, linker, problem, solution, assessment
        )._replace(notices=notices, prebuilt=pages, tried=source.tried)

    def _search(
        self, problem: Problem, limits: Limits, source: LimitedSource, linker: Linker | None, hints: bool
    ) -> tuple[Solution, Mapping[str, str], tuple[Remark, ...]]:
        """A solution, with the pages of its prebuilt wheels and the notices on those."""
        if not _may_take_prebuilt(self.inputs):
            return solve(problem, source, linker, hints, self._reporter), {}, ()
        from abisolve.solve.prebuilt.search import Setting, solve_with_prebuilt  # most requests read no such page

        setting = Setting(self.inputs, self.repository, self.target, linker, problem, limits, self._reporter)
        return solve_with_prebuilt(setting, hints)

    def prebuilt_beside(self, name: str, torch: PackageFile | None, limits: Limits) -> Sequence[PackageFile]:
        """The wheels of a project, on the pages that the request allows, that may suit one torch."""
        if not _may_take_prebuilt(self.inputs):
            return ()
        from abisolve.solve.prebuilt.search import Setting, wheels_beside  # as in `_search`

        setting = Setting(self.inputs, self.repository, self.target, self._linker, self.problem(limits), limits, None)
        return wheels_beside(setting, name, torch)

    def assess(self, solution: Solution, linker: Linker | None) -> Assessment:
        """A solution's faults, sorted by how bad they are."""
        files, report, why = solution.selection.files, solution.report, self.target.unchecked
        if why and why.kind is not Doubt.NO_ABI:
            coming = (file for file in files.values() if not file.is_installed)
            report = LinkReport(unknown=unchecked(coming, self.repository.is_pure, why))
        return assess_files(report, files, self.target, linker, is_given_up=lambda fault: True)

    def problem(self, limits: Limits) -> Problem:
        """The request and some limits, in the form that the search takes."""
        inputs, given, repository = self.inputs, self._given, self.repository
        requirements = user_requirements(given.requirements, repository)
        constraints = user_requirements(given.constraints, repository)
        for name, specifier, place, is_conda, is_required in limits.ranges:
            if not is_conda:
                line = UserRequirement(Requirement(name + specifier), place)
                (requirements if is_required else constraints).append(line)
        if built := {file.name for file in limits.built}:  # their hashes were those of the sources
            for lines in (requirements, constraints):
                lines[:] = [_without_hashes(line, built) for line in lines]
        pins = {
            name: Pin(_version_to_keep(pin), pin.all_hashes)
            for name, pin in inputs.kept.items()
            if name not in limits.conda_files
        }
        return Problem(
            requirements=requirements,
            constraints=[line for line in constraints if _applies(line.requirement, limits.on_disk)],
            overrides=user_requirements(given.overrides, repository),
            markers=self.target.markers,
            pins={**pins, **limits.pins},
            upgraded=inputs.upgraded,
            undeclared=_undeclared(inputs, limits),
            prereleases="--pre" in inputs.sources.switches,
            allow_unlinked=self.target.allow_unlinked,
            conda_files=limits.conda_files,
            conda_requires=limits.conda_requires,
            keeps_conda_modules=limits.keeps_conda_modules,
            replaces_conda=limits.replaces_conda,
            on_disk=limits.on_disk,
            installed_needs=self._installed_needs,
            hashed=inputs.keeping.hashed if inputs.keeping else None,
        )


def _version_to_keep(pin: LockedPin) -> Version:
    """A pin's version as an index has it. A build may have added a local part to that of its sdist."""
    version = parse_version(pin.version) or Version("0")
    return release_of(version) if pin.subjects(NoteKind.BUILT) else version


def _without_hashes(line: UserRequirement, names: set[str]) -> UserRequirement:
    return line._replace(hashes=frozenset()) if normal_name(line.requirement.name) in names else line


def _may_take_prebuilt(inputs: Inputs) -> bool:
    """Whether the options or the earlier lock name any page of a publisher."""
    settings = inputs.sources.settings
    is_noted = any(note.kind is NoteKind.PREBUILT for pin in inputs.earlier.values() for note in pin.notes)
    return bool(settings.prebuilt or settings.prebuilt_from or (is_noted and settings.prebuilt is None))


def _keep_commits(lines: Iterable[RequirementLine], kept: Iterable[LockedPin]) -> None:
    """Keep each repository at the commit that the earlier lock took from the same branch."""
    commits = {note.text: note.subject for pin in kept for note in pin.notes if note.kind is NoteKind.COMMIT}
    for line in lines:
        if line.requirement.url and line.written in commits:
            line.requirement.url = at_commit(line.requirement.url, commits[line.written])


def _applies(constraint: Requirement, on_disk: Mapping[str, OnDisk]) -> bool:
    """Whether a constraint counts. It does not for an installed package that breaks it already and is not needed."""
    installed = on_disk.get(normal_name(constraint.name))
    if installed is None or installed.is_needed:
        return True
    return not constraint.url and constraint.specifier.contains(installed.file.version, prereleases=True)


def _undeclared(inputs: Inputs, limits: Limits) -> dict[str, list[str]]:
    """By project, the imports that trials found to be undeclared. Those of earlier trials outlast an upgrade."""
    earlier = [(user, name) for name, pin in inputs.earlier.items() for user in pin.subjects(NoteKind.UNDECLARED)]
    return grouped((*earlier, *limits.undeclared))
