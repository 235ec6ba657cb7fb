"""Solve a request on top of an environment, so that as little of it as possible is replaced.

Every installed distribution is part of the solve, and at first none may change. A refusal names those that took part
in it. They are set free, and the request is solved again. Each that was then replaced gets one more chance to stay.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from packaging.requirements import Requirement

from abisolve.environment.collisions import collisions
from abisolve.environment.inventory import Inventory
from abisolve.environment.missing_files import missing_file_faults, with_missing_files
from abisolve.environment.same_build import fingerprints
from abisolve.model.faults import Assessment
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.installation import Collision, InstallPlan, Provenance, is_installed
from abisolve.model.requires import is_exact, requirements_of
from abisolve.model.target import Target
from abisolve.packages.repository import Repository
from abisolve.reporting.install_plans import lost_for_good
from abisolve.reporting.log import decision_log
from abisolve.resolve.guide import reachable
from abisolve.resolve.problem import OnDisk, Pin, Problem, Selection, Solution
from abisolve.resolve.refusal import Unsolvable
from abisolve.resolve.solver import other_versions, solve
from abisolve.solve.linking.assessment import assess_files
from abisolve.solve.linking.linker import Linker, linker_for
from abisolve.solve.on_top.install_plan import plan_of, relevant_part
from abisolve.solve.on_top.old_faults import TolerantLinker

_OWN_PROJECTS = Provenance.EDITABLE, Provenance.DIRECT


class Keeping(NamedTuple):
    """An environment whose distributions are to stay, and the user's exceptions to that."""

    inventory: Inventory
    replaceable: Collection[str] = ()  # these may go even if no index could give them back
    flag: str = "--allow-replace"  # the option by which the user adds to them
    rather_replaced: Collection[str] | None = None  # of two changes of one size, these go; by default, those requested
    mended: Collection[tuple[str, str]] = ()  # a package and its object that must link, though it could do without
    hashed: Collection[str] | None = None  # under --require-hashes, the projects whose hashes the user gave


class OnTop(NamedTuple):
    """A solution for a whole environment. Its report leaves out what the request does not touch."""

    solution: Solution
    plan: InstallPlan
    linker: Linker | None
    forbidden: Sequence[str]  # the replaced projects that need the user's permission, and lack it
    obstacle: Unsolvable | None  # why there is no solution without them


def solve_on_top(problem: Problem, repository: Repository, target: Target, keeping: Keeping, hints: bool) -> OnTop:
    """The solution that replaces least. `repository` must offer the installed distributions.

    Raise Unsolvable if there is none.
    """
    return _Keeper(problem, repository, keeping.inventory.as_target(target), keeping).run(hints)


def with_provenance(collision: Collision, inventory: Inventory, repository: Repository) -> Collision:
    """A collision, with where the overwritten files came from if no index could give them back."""
    if collision.before is None:
        return collision._replace(lost_build=Provenance.UNRECORDED)
    is_lost = inventory.index_file(collision.before.name, repository) is None
    return collision._replace(lost_build=inventory.packages[collision.before.name].provenance if is_lost else None)


def forbidden_owners(found: Iterable[Collision], keeping: Keeping) -> list[str]:
    """The owners of overwritten files that need the user's permission, and lack it."""
    return sorted({collision.owner for collision in found if collision.lost_build}.difference(keeping.replaceable))


class _Keeper:
    """Runs the solves of one request, each with another set of installed distributions that are `free` to change."""

    def __init__(self, problem: Problem, repository: Repository, target: Target, keeping: Keeping) -> None:
        self._problem = problem
        self._repository = repository
        self._keeping = keeping
        self._installed = keeping.inventory.packages
        self._requested = {normal_name(line.requirement.name) for line in problem.requirements}
        self._needed = set(self._requested)  # with their dependencies, as those come to light
        self._log = decision_log(repository)
        self._lost_build = cache(self._find_lost_build)
        self._before = self._assessed_as_it_is(target)
        damage = missing_file_faults(self._installed.values(), self._before.report, target.allow_unlinked)
        self._damaged = {fault.package: fault for fault in damage}
        self._linker: TolerantLinker | None = None
        if target.host:
            self._linker = TolerantLinker(repository, target, keeping.inventory, self._before, keeping.mended)

    def run(self, hints: bool) -> OnTop:
        free = self._with_exact_dependencies(self._installed.keys() & self._problem.upgraded, firm=())
        obstacle = None
        try:
            solution = self._freeing(free, firm=set(), spare_builds=True)
        except Unsolvable as refusal:
            obstacle = refusal
            for name in sorted(refusal.projects & self._needed & self._damaged.keys()):
                if not self._repository.project(name).versions:
                    raise lost_for_good(self._damaged[name], self._installed[name].file) from None
            solution = self._freeing(free, firm=set(), spare_builds=False, hints=hints)
        solution = self._with_fewer_replacements(solution)

        selection = solution.selection
        lost = {name: self._lost_build(name) for name in self._replaced(solution)}
        needed = self._needed_in(selection)
        forbidden = sorted(filter(self._is_protected, lost))
        # What an index has under the name of the user's own project is no replacement to propose.
        if obstacle and any(lost[name] in _OWN_PROJECTS and name not in needed for name in forbidden):
            raise obstacle
        plan = plan_of(solution, self._problem, self._repository, self._keeping.inventory, lost, needed)
        if self._linker:
            plan = plan._replace(
                old_faults=self._linker.old_faults(selection.files, selection.requires),
                leftovers=list(self._linker.leftovers.among(selection.files, selection.requires, needed).items()),
            )
        overwritten = list(self._collisions(plan))
        forbidden += forbidden_owners(overwritten, self._keeping)
        damage = [fault for name, fault in self._damaged.items() if name not in lost]
        plan = plan._replace(collisions=overwritten, old_faults=[*damage, *plan.old_faults])
        changes = [change._replace(damage=self._damaged.get(change.file.name)) for change in plan.changes]
        plan = plan._replace(changes=changes)
        report = with_missing_files(solution.report, damage)._replace(faults=solution.report.faults)
        report = relevant_part(report, plan, self._before.report, self._keeping.inventory.unknown)
        return OnTop(replace(solution, report=report), plan, self._linker, forbidden, obstacle)

    def _collisions(self, plan: InstallPlan) -> Iterator[Collision]:
        """What the plan's wheels would overwrite. What an sdist installs is known only once it is built."""
        session, inventory = self._repository.session, self._keeping.inventory
        wheels = [change.file for change in plan.changes if change.file.is_wheel]
        for file, members in zip(wheels, session.lookups.map(partial(fingerprints, session), wheels), strict=True):
            for found in collisions(file, members, members.__getitem__, inventory, plan.projects_leaving):
                yield with_provenance(found, inventory, self._repository)

    def _assessed_as_it_is(self, target: Target) -> Assessment:
        """The faults that the environment has already."""
        unchanged = Problem((), self._problem.markers, on_disk=self._on_disk(free=(), needed=()))
        linker, selection = linker_for(self._repository, target), solve(unchanged, self._repository, None).selection
        report = linker.check(selection.files, selection.requires) if linker else Solution(selection).report
        others = other_versions(self._repository, linker, self._problem.markers) if linker else None
        would_save = partial(others.would_save, files=selection.files) if others else lambda fault: None
        return assess_files(report, selection.files, target, linker, lambda fault: False, would_save)

    def _freeing(self, free: set[str], firm: set[str], spare_builds: bool, hints: bool = False) -> Solution:
        """Solve, and set free whatever stands in the way, except the `firm`. Raise Unsolvable if that does not help.

        With `spare_builds`, a build that no index could give back is firm too.
        """
        while True:
            try:
                return self._solve(free, hints=False)
            except Unsolvable as refusal:
                blamed = (refusal.projects & self._installed.keys()) - free - firm
                more = {name for name in blamed if not (spare_builds and self._is_protected(name))}
                if not more and not hints:
                    raise
            if not more:
                return self._solve(free, hints=True)
            free = free | self._with_exact_dependencies(more, firm)

    def _with_exact_dependencies(self, names: set[str], firm: Collection[str]) -> set[str]:
        """These distributions, with those that they pin. torch pins a dozen, and each would cost a refusal."""
        markers = self._problem.markers
        needs = (need for name in names for need in requirements_of(self._installed[name].metadata, (), markers))
        pinned = {need.name for need in needs if is_exact(need.specifier)} & self._installed.keys()
        return names | {name for name in pinned if name not in firm and not self._is_protected(name)}

    def _with_fewer_replacements(self, best: Solution) -> Solution:
        """Try to keep each replaced distribution at the cost of others, and take what is cheaper."""
        firm: set[str] = set()
        tried = set(self._problem.upgraded)
        while waiting := sorted(self._replaced(best) - tried, key=lambda name: (not self._lost_build(name), name)):
            name, replaced = waiting[0], self._replaced(best)
            tried.add(name)
            # torch pins a dozen of NVIDIA's wheels. They go because it does, so it is the one to try.
            if self._lost_build(name) or not self._follows_another(name, replaced, best):
                with suppress(Unsolvable):
                    spare_builds = not any(map(self._is_protected, replaced))
                    other = self._freeing(replaced - {name}, firm | {name}, spare_builds)
                    if self._cost(other) < self._cost(best):
                        best, firm = other, firm | {name}
        return best

    def _follows_another(self, name: str, replaced: Collection[str], solution: Solution) -> bool:
        """Whether a replaced distribution is only a dependency of another that is replaced."""
        return name not in solution.moves and any(name in solution.selection.requires[other] for other in replaced)

    def _cost(self, solution: Solution) -> tuple[int, ...]:
        """A key by which the better of two solutions is the smaller."""
        replaced, rather = self._replaced(solution), self._keeping.rather_replaced
        return (
            sum(map(self._is_protected, replaced)),
            sum(self._lost_build(name) is not None for name in replaced),
            len(replaced),
            len(replaced.difference(self._requested if rather is None else rather)),
        )

    def _solve(self, free: Collection[str], hints: bool) -> Solution:
        """One solve. It is repeated if the request turns out to need more of what is installed, which must be sound."""
        while True:
            if self._linker:
                self._linker.needed = self._needed
            solution = solve(self._amended(free), self._repository, self._linker, hints, self._log)
            needed = self._needed_in(solution.selection) & self._installed.keys()
            # Conda's own libraries are for conda to mend.
            more = {name for name in needed - self._needed if not name.startswith(CONDA_PREFIX)}
            if not more:
                return solution
            self._needed |= more

    def _needed_in(self, selection: Selection) -> set[str]:
        """The requested projects, with all that they require or link against. torch-xla does not declare its torch."""
        declared = reachable(self._requested, selection.requires)
        linked = self._linker.imported_before(declared, selection) if self._linker else ()
        return reachable([*declared, *linked], selection.requires)

    def _amended(self, free: Collection[str]) -> Problem:
        """The problem, with the environment in it."""
        problem, installed = self._problem, self._installed
        pins = {name: Pin(own.file.version) for name, own in installed.items() if name not in problem.upgraded}
        constraints = [line for line in problem.constraints if self._applies(line.requirement)]
        on_disk = self._on_disk(free, self._needed)
        pins, hashed = {**problem.pins, **pins}, self._keeping.hashed
        return replace(problem, constraints=constraints, pins=pins, on_disk=on_disk, hashed=hashed)

    def _applies(self, constraint: Requirement) -> bool:
        """Whether a constraint counts. It does not for a package that breaks it already and that is not needed."""
        own = self._installed.get(normal_name(constraint.name))
        if own is None or own.name in self._needed:
            return True
        return not constraint.url and constraint.specifier.contains(own.file.version, prereleases=True)

    def _on_disk(self, free: Collection[str], needed: Collection[str]) -> Mapping[str, OnDisk]:
        """The installed distributions. One that has lost files is installed again if the request needs it."""
        found = {}
        for name, package in self._installed.items():
            is_broken = name in needed and name in self._damaged
            is_fixed = name not in free and not is_broken
            found[name] = OnDisk(package.file, is_fixed, name in needed, package.depends, is_broken)
        return found

    def _replaced(self, solution: Solution) -> set[str]:
        """The installed distributions that a solution does not keep."""
        return {name for name in self._installed if not is_installed(solution.selection.files[name])}

    def _is_protected(self, name: str) -> bool:
        """Whether it takes the user's word to replace a distribution."""
        return name not in self._keeping.replaceable and self._lost_build(name) is not None

    def _find_lost_build(self, name: str) -> Provenance | None:
        """Where a distribution came from, if neither an index nor the request could give it back."""
        package, repository = self._installed[name], self._repository
        for requirement in (line.requirement for line in self._problem.requirements):
            if requirement.url and normal_name(requirement.name) == name:
                file = repository.direct(name, requirement.url)
                is_rival = file.is_wheel and file.version.public == package.file.version.public
                if package.came_from(file) or (
                    is_rival and self._keeping.inventory.is_build_of(name, file, repository)
                ):
                    return None
        return None if self._keeping.inventory.index_file(name, repository) else package.provenance
