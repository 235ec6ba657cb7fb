"""Solve the pip side of a request, for one target."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import Version

from abisolve.files.inputs.applicable_lines import exact_versions, for_target, user_requirements
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile
from abisolve.model.faults import Assessment, LinkReport
from abisolve.model.filenames import parse_version
from abisolve.model.files import PackageFile
from abisolve.model.installation import InstallPlan, is_installed
from abisolve.model.lock import LockedPin, Note, NoteKind
from abisolve.model.remarks import Doubt, Remark
from abisolve.model.target import Target
from abisolve.model.urls import at_commit
from abisolve.packages.repositories import open_repository
from abisolve.packages.repository import Repository
from abisolve.packages.session import Session
from abisolve.reporting.install_plans import needs_permission
from abisolve.reporting.log import decision_log
from abisolve.resolve.problem import Pin, Problem, Solution
from abisolve.resolve.solver import solve
from abisolve.solve.linking.assessment import assess_files
from abisolve.solve.linking.linker import Linker, linker_for, unchecked
from abisolve.solve.locking.request_inputs import Inputs

if TYPE_CHECKING:
    from abisolve.solve.conda.prefix import CondaSide


class Solved(NamedTuple):
    """A solution, with what it was solved from."""

    target: Target
    given: RequirementsFile  # the lines that apply to the target
    repository: Repository
    problem: Problem
    solution: Solution
    assessment: Assessment
    notices: tuple[Remark, ...] = ()
    conda: CondaSide | None = None
    plan: InstallPlan | None = None  # what changes, if it was solved on top of an environment
    linker: Linker | None = None
    alone: Mapping[str, PackageFile] = {}  # what the target gave up in order to agree with others
    forks: Mapping[str, Sequence[Note]] = {}  # by project, why it does not have the other targets' versions

    @property
    def undeclared(self) -> list[tuple[str, str]]:
        """Each locked project that imports another without requiring it, with that other."""
        pairs = ((user, name) for user, names in self.problem.undeclared.items() for name in names)
        return sorted(pair for pair in pairs if pair[0] in self.solution.selection.files)


def solve_wheels(
    session: Session,
    inputs: Inputs,
    target: Target,
    amend: Callable[[Problem], Problem] = lambda problem: problem,
    hints: bool = True,
    like: Solved | None = None,
) -> Solved:
    """Solve a request. Raise Unsolvable if that cannot be done.

    `amend` adds to the problem: a conda side, or the limits that trials call for. `like` is a solution for the same
    target and sources, whose pages, metadata and verdicts are used again.
    """
    given = for_target(inputs.given, target.markers)
    lines = [*given.requirements, *given.constraints, *given.overrides]
    _keep_commits(lines, inputs.kept.values())
    installed = inputs.keeping.inventory.packages.values() if inputs.keeping else ()
    if like:
        repository = like.repository
    else:
        repository = open_repository(session, inputs.sources, target, exact_versions(lines), installed)
    problem = amend(_problem(inputs, given, repository, target))
    if inputs.keeping:
        from abisolve.solve.on_top.fewest_changes import solve_on_top

        solution, plan, linker, forbidden, obstacle = solve_on_top(problem, repository, target, inputs.keeping, hints)
        if forbidden:
            raise needs_permission(plan, solution, forbidden, obstacle, inputs.keeping.flag)
    else:
        # Conda's torch is of no backend of PyTorch's index.
        judged = target.with_backend(None) if problem.installed else target
        linker = like.linker if like else linker_for(repository, judged)
        source = inputs.narrowed(repository) if inputs.narrowed else repository
        solution, plan = solve(problem, source, linker, hints, decision_log(repository)), None
    files, report = solution.selection.files, solution.report
    repository.refuse_undated_indexes(files.values())
    if target.unchecked and target.unchecked.kind is not Doubt.NO_ABI:
        coming = filterfalse(is_installed, files.values())
        report = LinkReport(unknown=unchecked(coming, repository.is_pure, target.unchecked))
    assessment = assess_files(report, files, target, linker, is_given_up=lambda fault: True)
    return Solved(target, given, repository, problem, solution, assessment, plan=plan, linker=linker)


def _keep_commits(lines: Iterable[RequirementLine], kept: Iterable[LockedPin]) -> None:
    """A repository stays at the commit that the earlier lock took from the same branch."""
    commits = {note.text: note.subject for pin in kept for note in pin.notes if note.kind is NoteKind.COMMIT}
    for line in lines:
        if line.requirement.url and line.written in commits:
            line.requirement.url = at_commit(line.requirement.url, commits[line.written])


def _undeclared(inputs: Inputs) -> dict[str, list[str]]:
    """The imports that earlier trials found to be undeclared. They outlast an upgrade."""
    found = defaultdict(list)
    for name, pin in inputs.earlier.items():
        for user in pin.subjects(NoteKind.UNDECLARED):
            found[user].append(name)
    return dict(found)


def _problem(inputs: Inputs, given: RequirementsFile, repository: Repository, target: Target) -> Problem:
    return Problem(
        requirements=user_requirements(given.requirements, repository),
        constraints=user_requirements(given.constraints, repository),
        overrides=user_requirements(given.overrides, repository),
        markers=target.markers,
        pins={
            name: Pin(parse_version(pin.version) or Version("0"), pin.all_hashes) for name, pin in inputs.kept.items()
        },
        upgraded=inputs.upgraded,
        undeclared=_undeclared(inputs),
        prereleases="--pre" in inputs.sources.switches,
        allow_unlinked=target.allow_unlinked,
    )
