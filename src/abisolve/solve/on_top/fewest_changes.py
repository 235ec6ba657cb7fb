"""Solve a request on top of an environment, so that as little of it as possible is replaced.

Every installed distribution is part of the solve, and at first none may change. A refusal names those that took part
in it. They are set free, and the request is solved again. Each that was then replaced gets one more chance to stay.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

from abisolve.data.project_names import TORCH
from abisolve.environment.collisions import wheel_collisions
from abisolve.environment.missing_files import with_missing_files
from abisolve.model.errors import Refusal
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.install_refusals import LostForGood, NeedsPermission
from abisolve.model.installation import Installed, Provenance
from abisolve.model.requires_dist import is_exact, requirements_of
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.resolve.problem import OnDisk, Pin, Selection
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.solve.lacking_toolkit import ToolkitSolver
from abisolve.solve.limits import Limits
from abisolve.solve.missing_wheels import stopping_at_old_pins
from abisolve.solve.on_top.install_plan import InstallPlanner, relevant_part
from abisolve.solve.on_top.old_faults import TolerantLinker, assess_before, faults_by_package
from abisolve.solve.request_inputs import Inputs
from abisolve.solve.solver import Solved, WheelSolver, or_raise
from abisolve.util.graphs import reachable

_USERS_PROJECTS = Provenance.EDITABLE, Provenance.DIRECT


class KeepingSolver:
    """The `Solver` for a request on top of `inputs.keeping`. A solution is for the whole environment, and has a plan.

    Its report leaves out what the request does not touch.
    """

    def __init__(self, session: Session, inputs: Inputs, target: Target) -> None:
        self._wheels = ToolkitSolver(session, inputs, target)

    def solve(self, limits: Limits, hints: bool = False) -> Solved | Refusal:
        try:
            return _Search(self._wheels, limits).run(hints)._replace(solver=self)
        except Refusal as refusal:
            return refusal


def _is_proof(refusal: Unsolvable) -> bool:
    """Whether a refusal holds in every solve. A presumed conflict may be wrong, and a side module may be given up."""
    linker = refusal.learned.linker
    return not refusal.gave_up and all(
        not (conflict.presumed and fault.is_native) and linker.import_role(conflict.files[0], fault.root) == "main"
        for conflict in refusal.conflicts
        for fault in conflict.faults
    )


class _Search:
    """The solves of one request, each with another set of installed distributions that are `free` to change."""

    def __init__(self, wheels: WheelSolver, limits: Limits) -> None:
        keeping = wheels.inputs.keeping
        assert keeping is not None
        target = keeping.inventory.as_target(wheels.target)
        self._wheels, self._keeping = wheels, keeping
        self._limits = limits if keeping.builds_old_pins else stopping_at_old_pins(wheels, limits)
        self._problem = problem = wheels.problem(limits)
        self._repository = repository = wheels.repository
        for name in keeping.private:
            repository.withhold(name)
        self._installed = keeping.inventory.packages
        self._requested = {normal_name(line.requirement.name) for line in problem.requirements}
        self._needed = set(self._requested)  # with their dependencies, as those come to light
        self._doomed: set[str] = set()  # those that a refusal has shown to be in no solution
        self._lost_build = cache(self._find_lost_build)
        self._before = assess_before(keeping.inventory, repository, target)
        self._damaged = faults_by_package(self._before, Installed.MISSING_FILES)
        self._linker: TolerantLinker | None = None
        if target.host:
            self._linker = TolerantLinker(
                repository, target, keeping.inventory, self._before, self._requested, keeping.mended
            )

    def run(self, hints: bool) -> Solved:
        free = self._with_exact_dependencies(self._installed.keys() & self._problem.upgraded, firm=())
        obstacle = None
        try:
            solved = self._freeing(free, firm=set(), spare_builds=True)
        except Unsolvable as refusal:
            obstacle = refusal
            for name in sorted(refusal.projects & self._needed & self._damaged.keys()):
                if not self._repository.project(name).versions:
                    raise LostForGood(self._damaged[name], self._installed[name].file) from None
            solved = self._freeing(free, firm=set(), spare_builds=False, hints=hints)
        return self._with_plan(self._with_fewer_replacements(solved), obstacle)

    def _with_plan(self, solved: Solved, obstacle: Unsolvable | None) -> Solved:
        """A solution with its plan. `obstacle` is why there is none that spares the builds which no index has."""
        solution, selection = solved.solution, solved.solution.selection
        lost = {name: self._lost_build(name) for name in self._replaced(solved)}
        needed = self._needed_in(selection)
        protected = filter(self._is_protected, lost)
        # What an index has under the name of the user's own project is no replacement to propose.
        if obstacle and any(lost[name] in _USERS_PROJECTS and name not in needed for name in protected):
            raise obstacle
        planner = InstallPlanner(
            solution, replace(self._problem, on_disk=solved.problem.on_disk), self._repository, self._keeping.inventory
        )
        plan = planner.plan({name: origin for name, origin in lost.items() if origin}, needed, self._damaged)
        if self._linker:
            plan = plan._replace(
                old_faults=self._linker.old_faults(selection.files, selection.requires),
                leftovers=list(self._linker.leftovers(selection.files, selection.requires, needed).items()),
            )
        overwritten = wheel_collisions(plan, self._keeping.inventory, self._repository)
        damage = [fault for name, fault in self._damaged.items() if name not in lost]
        plan = plan._replace(collisions=overwritten, old_faults=[*damage, *plan.old_faults])
        report = with_missing_files(solution.report, damage)._replace(faults=solution.report.faults)
        report = relevant_part(report, plan, self._before.report, self._keeping.inventory.unknown)
        solution = replace(solution, report=report)
        if self._keeping.flag and (forbidden := plan.needing_permission(self._keeping.replaceable)):
            faulty = obstacle if obstacle and obstacle.conflicts else None
            raise NeedsPermission(plan, forbidden, faulty, self._keeping.flag)
        assessment = self._wheels.assess(solution, self._linker)
        return solved._replace(problem=self._problem, solution=solution, assessment=assessment, plan=plan)

    def _freeing(
        self, free: set[str], firm: set[str], spare_builds: bool, hints: bool = False, most: float = math.inf
    ) -> Solved:
        """Solve, and set free whatever stands in the way, except the `firm`. Raise Unsolvable if that does not help.

        With `spare_builds`, a build that no index could give back is firm too. Each refusal shows that one more
        distribution must be replaced, and it gives up once those are more than `most`.
        """
        while True:
            try:
                return self._solve(free, hints=False)
            except Unsolvable as refusal:
                blamed = (refusal.projects & self._installed.keys()) - free
                if len(blamed) == 1 and _is_proof(refusal):
                    self._doomed |= blamed
                more = {name for name in blamed - firm if not (spare_builds and self._is_protected(name))}
                most -= 1
                if most < 0 or not (more or hints):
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

    def _with_fewer_replacements(self, best: Solved) -> Solved:
        """Try to keep each replaced distribution at the cost of others, and take what is cheaper."""
        firm: set[str] = set()
        tried = set(self._problem.upgraded)
        while waiting := sorted(
            self._replaced(best) - tried - self._doomed, key=lambda name: (not self._lost_build(name), name)
        ):
            name, replaced = waiting[0], self._replaced(best)
            tried.add(name)
            # torch pins a dozen of NVIDIA's wheels. They go because it does, so it is the one to try.
            is_required = any(name in best.solution.selection.requires[other] for other in replaced)
            if self._lost_build(name) or name in best.solution.moves or not is_required:
                with suppress(Unsolvable):
                    spare_builds = not any(map(self._is_protected, replaced))
                    most = math.inf if any(map(self._lost_build, replaced)) else len(replaced)
                    other = self._freeing(replaced - {name}, firm | {name}, spare_builds, most=most)
                    if self._cost(other) < self._cost(best):
                        best, firm = other, firm | {name}
        return best

    def _cost(self, solved: Solved) -> tuple[int, ...]:
        """A key by which the better of two solutions is the smaller."""
        replaced, rather = self._replaced(solved), self._keeping.rather_replaced
        return (
            sum(map(self._is_protected, replaced)),
            sum(self._lost_build(name) is not None for name in replaced),
            len(replaced),
            len(replaced.difference(self._requested if rather is None else rather)),
        )

    def _solve(self, free: Collection[str], hints: bool) -> Solved:
        """One solve. It is repeated if the request turns out to need more of what is installed, which must be sound."""
        staying = (package for name, package in self._installed.items() if name not in self._problem.upgraded)
        pins = {package.name: Pin(package.file.version) for package in staying}
        while True:
            if self._linker:
                self._linker.needed = self._needed
            limits = self._limits._replace(pins=pins, on_disk=self._on_disk(free, self._needed))
            solved = or_raise(self._wheels.solve(limits, hints, self._linker))
            needed = self._needed_in(solved.solution.selection) & self._installed.keys()
            # Conda's own libraries are for conda to mend.
            more = {name for name in needed - self._needed if not name.startswith(CONDA_PREFIX)}
            if not more:
                return solved
            self._needed |= more

    def _needed_in(self, selection: Selection) -> set[str]:
        """The requested projects, with all that they require or link against. torch-xla does not declare its torch."""
        declared = reachable(self._requested, selection.requires)
        linked = self._linker.imported_before(declared, selection) if self._linker else ()
        return reachable([*declared, *linked], selection.requires)

    def _on_disk(self, free: Collection[str], needed: Collection[str]) -> Mapping[str, OnDisk]:
        """The installed distributions. One that has lost files is installed again if the request needs it."""
        found = {}
        for name, package in self._installed.items():
            is_broken = (name in needed and name in self._damaged) or name in self._limits.rebuilt
            is_fixed = name not in free and not is_broken
            found[name] = OnDisk(package.file, is_fixed, name in needed, package.depends, is_broken)
        return found

    def _replaced(self, solved: Solved) -> set[str]:
        """The installed distributions that a solution does not keep."""
        return {name for name in self._installed if not solved.files[name].is_installed}

    def _is_protected(self, name: str) -> bool:
        """Whether it takes the user's word to replace a distribution."""
        return name not in self._keeping.replaceable and self._lost_build(name) is not None

    def _find_lost_build(self, name: str) -> Provenance | None:
        """Where a distribution came from, if neither an index nor the request could give it back."""
        package, repository = self._installed[name], self._repository
        if name in self._limits.rebuilt:
            return None
        for requirement in (line.requirement for line in self._problem.requirements):
            if requirement.url and normal_name(requirement.name) == name:
                file = repository.direct(name, requirement.url)
                is_rival = file.is_wheel and file.version.public == package.file.version.public
                if package.came_from(file) or (
                    is_rival and self._keeping.inventory.is_build_of(name, file, repository)
                ):
                    return None
        is_replaceable = self._keeping.inventory.index_file(name, repository) or self._has_prebuilt(name)
        return None if is_replaceable else package.provenance

    def _has_prebuilt(self, name: str) -> bool:
        """Whether a publisher's page has an installed build, or a wheel to replace one that is requested and fails."""
        package, torch = self._installed[name], self._installed.get(TORCH)
        if package.provenance not in (Provenance.INDEX, Provenance.DIRECT):
            return False
        wheels = self._wheels.prebuilt_beside(name, torch.file if torch else None, self._limits)
        if name in self._requested and any(fault.package == name for fault in self._before.report.faults):
            return bool(wheels)
        rivals = (wheel for wheel in wheels if wheel.version.public == package.file.version.public)
        return any(self._keeping.inventory.is_build_of(name, wheel, self._repository) for wheel in rivals)
