"""From a solution for a whole environment to what it changes there, and why."""

from collections.abc import Iterable, Iterator, Mapping

from packaging.requirements import Requirement

from abisolve.environment.inventory import Inventory
from abisolve.model.faults import YOUR_CODE, Fault, LinkReport, Unknown
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.installation import HeldBack, InstallPlan, Provenance, StatedRequirement, Why
from abisolve.model.lock import Change
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Remark
from abisolve.model.requires_dist import all_of, is_exact, requirements_of
from abisolve.packages.repository import Repository
from abisolve.resolve.problem import Problem, Solution


class InstallPlanner:
    """Works out the plan of one solution."""

    def __init__(self, solution: Solution, problem: Problem, repository: Repository, inventory: Inventory) -> None:
        self._solution, self._problem, self._repository = solution, problem, repository
        self._files = files = solution.selection.files
        self._staying = {name: file for name, file in files.items() if file.is_installed}
        self._added = [name for name in files if name not in inventory.packages]
        installed = inventory.packages
        self._replaced = {name: installed[name].file for name in sorted(installed) if name not in self._staying}

    def plan(
        self, lost_builds: Mapping[str, Provenance], needed: Iterable[str], damaged: Mapping[str, Fault]
    ) -> InstallPlan:
        """`needed` are the projects that the request needs. `damaged` has the fault of each that has lost files."""
        coming = {name: self._files[name] for name in (*self._added, *self._replaced)}
        changes, pinned = [], set()
        for name, file in coming.items():
            before, need = self._replaced.get(name), self._deciding_need(name)
            reason = self._reason(name, need, damaged.get(name))
            changes.append(Change(name, before.release if before else None, file.release, reason))
            if need and need.package in coming.values() and is_exact(need.requirement.specifier):
                pinned.add(name)

        kept, requires = sorted(self._staying.keys() & needed), self._solution.selection.requires
        below = {other for name in kept if not name.startswith(CONDA_PREFIX) for other in requires[name]}
        nearest_first = [self._files[name] for name in sorted(kept, key=lambda name: name in below)]
        requested = dict.fromkeys(normal_name(line.requirement.name) for line in self._problem.requirements)
        held_back = list(filter(None, map(self._held_back, requested)))
        return InstallPlan(changes, coming, self._replaced, lost_builds, pinned, set(damaged), nearest_first, held_back)

    def _deciding_need(self, name: str) -> StatedRequirement | None:
        """The requirement that rules out an installed distribution or, for a new project, the one that pins it."""
        needs = self._requirements_on(name)
        if name not in self._replaced:
            return next((need for need in needs if is_exact(need.requirement.specifier)), None)
        against = [need for need in needs if not _admits(need.requirement, self._replaced[name])]
        return min(against, key=self._is_effect, default=None)

    def _is_effect(self, need: StatedRequirement) -> bool:
        """Whether a requirement is that of a replaced package, and so perhaps only an effect of the request."""
        return need.package is not None and need.package.name in self._replaced

    def _reason(self, name: str, need: StatedRequirement | None, damage: Fault | None) -> Remark:
        """The requirement or the fault that calls for a change. Of several, the one nearest to the request."""
        if need and not self._is_effect(need):
            return Why.REQUIRED(need=need)
        move = self._solution.moves.get(name)
        if move and any(file.name == name for file in move.conflict.files):
            return Why.DOES_NOT_LINK(conflict=move.conflict)
        if damage:
            return Why.LOST_FILES(fault=damage)
        if (present := self._problem.on_disk.get(name)) and present.is_broken:
            return Why.BUILT_AGAIN()
        if name in self._replaced and (unmet := self._first_unmet(self._replaced[name], self._files)):
            return Why.REQUIRES_OLD(requirement=unmet)
        if need:
            return Why.FOLLOWS(cause=Why.REQUIRED(need=need))
        return Why.FOLLOWS(cause=Why.DOES_NOT_LINK(conflict=move.conflict) if move else None)

    def _requirements_on(self, name: str) -> Iterator[StatedRequirement]:
        """Each requirement on a project. The user's come first."""
        problem, (files, requires, extras) = self._problem, self._solution.selection
        for line in (*problem.requirements, *problem.constraints, *problem.overrides):
            if normal_name(line.requirement.name) == name:
                yield StatedRequirement(line.requirement, place=line.place)
        for user in (files[other] for other in files if name in requires[other]):
            needs = requirements_of(self._repository.metadata(user), ["", *extras[user.name]], problem.markers)
            yield from (StatedRequirement(need, package=user) for need in needs if need.name == name)

    def _held_back(self, name: str) -> HeldBack | None:
        """The newest release that the user allows of a requested project, if it gets an older one for no link."""
        problem, repository, file = self._problem, self._repository, self._files[name]
        is_pinned = name in problem.pins and problem.pins[name].version == file.version
        is_from_an_index = file.source or (file.is_installed and name in problem.upgraded)
        if not is_from_an_index or is_pinned or name in self._solution.moves:
            return None
        lines = (*problem.requirements, *problem.constraints)
        specifier = all_of(line.requirement.specifier for line in lines if normal_name(line.requirement.name) == name)
        newer = (version for version in specifier.filter(repository.versions(name)) if version > file.version)
        newest = next((one for version in newer for one in repository.files(name, version) if one.yanked is None), None)
        if newest is None:
            return None
        # An sdist is not built just to say why it was passed over.
        unmet = self._first_unmet(newest, self._staying) if newest.is_wheel else None
        return HeldBack(file, newest, unmet, self._staying[unmet.name] if unmet else None)

    def _first_unmet(self, file: PackageFile, files: Mapping[str, PackageFile]) -> Requirement | None:
        """A requirement of a file that rules out one of the chosen `files`."""
        needs = requirements_of(self._repository.metadata(file), (), self._problem.markers)
        return next((need for need in needs if need.name in files and not _admits(need, files[need.name])), None)


def _admits(requirement: Requirement, file: PackageFile) -> bool:
    return not requirement.url and requirement.specifier.contains(file.version, prereleases=True)


def relevant_part(report: LinkReport, plan: InstallPlan, before: LinkReport, unknown: Iterable[Unknown]) -> LinkReport:
    """A report on a whole environment, without what was already true of packages that the request does not touch."""
    kept = {file.name for file in plan.kept}
    names = kept.union(plan.files, [YOUR_CODE])
    return LinkReport(
        objects=tuple(entry for entry in report.objects if entry.distribution in names),
        faults=report.faults,
        system=tuple(need for need in report.system if need.package in names or need not in before.system),
        unknown=(
            *(item for item in report.unknown if item.package in names),
            *(item for item in unknown if item.package in kept),
        ),
        warnings=tuple(fault for fault in report.warnings if fault.package in names or fault not in before.warnings),
    )
