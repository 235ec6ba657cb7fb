"""From a solution for a whole environment to what it changes there, and why."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from abisolve.environment.inventory import Inventory
from abisolve.model.change import Change
from abisolve.model.faults import Fault, LinkReport, Unknown
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.files import PackageFile
from abisolve.model.installation import HeldBack, InstallPlan, Need, Provenance, Why, is_installed
from abisolve.model.remarks import Remark
from abisolve.model.requires import is_exact, requirements_of
from abisolve.packages.repository import Repository
from abisolve.resolve.problem import Problem, Solution


def plan_of(
    solution: Solution,
    problem: Problem,
    repository: Repository,
    inventory: Inventory,
    lost: Mapping[str, Provenance | None],
    needed: Iterable[str],
    damaged: Mapping[str, Fault],
) -> InstallPlan:
    """The changes that turn an environment into a solution. `needed` are the projects that the request needs.

    `lost` has each replaced project, with its provenance if no index could give it back.
    `damaged` has the fault of each installed project that has lost files.
    """
    files, requires, _ = solution.selection
    replaced = {name: inventory.packages[name].file for name in sorted(lost)}
    coming = {name: files[name] for name in (*(name for name in files if name not in inventory.packages), *replaced)}
    changes, pinned = [], set()
    for name, file in coming.items():
        before = replaced.get(name)
        need = _deciding_need(_requirements_on(name, solution, problem, repository), before, replaced)
        unmet = _first_unmet(before, files, problem, repository) if before else None
        reason = _reason(name, need, solution, replaced, damaged.get(name), unmet)
        changes.append(Change(name, before.release if before else None, file.release, reason))
        if need and need.package in coming.values() and is_exact(need.requirement.specifier):
            pinned.add(name)

    kept = [files[name] for name in sorted(needed) if is_installed(files[name])]
    below = {name for file in kept if not file.name.startswith(CONDA_PREFIX) for name in requires[file.name]}
    kept.sort(key=lambda file: file.name in below)
    requested = dict.fromkeys(normal_name(line.requirement.name) for line in problem.requirements)
    held_back = (_held_back(files[name], solution, problem, repository) for name in requested)
    lost_builds = {name: provenance for name, provenance in lost.items() if provenance}
    return InstallPlan(
        changes, coming, replaced, lost_builds, pinned, set(damaged), kept, list(filter(None, held_back))
    )


def _deciding_need(needs: Iterable[Need], before: PackageFile | None, replaced: Collection[str]) -> Need | None:
    """The requirement that rules out an installed distribution or, for a new project, the one that pins it."""
    if before is None:
        return next((need for need in needs if is_exact(need.requirement.specifier)), None)
    against = [need for need in needs if not _admits(need.requirement, before)]
    # The user's line, or a new package's, is a cause. That of another replaced package may be just an effect.
    return min(against, key=lambda need: _is_effect(need, replaced), default=None)


def _is_effect(need: Need, replaced: Collection[str]) -> bool:
    return need.package is not None and need.package.name in replaced


def _reason(
    name: str,
    need: Need | None,
    solution: Solution,
    replaced: Collection[str],
    damage: Fault | None,
    unmet: Requirement | None,
) -> Remark:
    """The requirement or the fault that calls for a change. Of several, the one nearest to the request."""
    if need and not _is_effect(need, replaced):
        return Why.REQUIRED(need=need)
    move = solution.moves.get(name)
    if move and any(file.name == name for file in move.conflict.files):
        return Why.DOES_NOT_LINK(conflict=move.conflict)
    if damage:
        return Why.LOST_FILES(fault=damage)
    if unmet:
        return Why.REQUIRES_OLD(requirement=unmet)
    return Why.FOLLOWS(need=need, conflict=move and move.conflict)


def relevant_part(report: LinkReport, plan: InstallPlan, before: LinkReport, unknown: Iterable[Unknown]) -> LinkReport:
    """A report on a whole environment, without what was already true of packages that the request does not touch."""
    kept = {file.name for file in plan.kept}
    names = kept.union(plan.files)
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


def _requirements_on(name: str, solution: Solution, problem: Problem, repository: Repository) -> Iterator[Need]:
    """Each requirement on a project. The user's come first."""
    for line in (*problem.requirements, *problem.constraints, *problem.overrides):
        if normal_name(line.requirement.name) == name:
            yield Need(line.requirement, place=line.place)
    files, requires, extras = solution.selection
    for user in (files[other] for other in files if name in requires[other]):
        needs = requirements_of(repository.metadata(user), ["", *extras[user.name]], problem.markers)
        yield from (Need(need, package=user) for need in needs if need.name == name)


def _held_back(file: PackageFile, solution: Solution, problem: Problem, repository: Repository) -> HeldBack | None:
    """The newest release that the user allows of a requested project, if it gets an older one and no link says why."""
    is_pinned = file.name in problem.pins and problem.pins[file.name].version == file.version
    is_from_an_index = file.source or (is_installed(file) and file.name in problem.upgraded)
    if not is_from_an_index or is_pinned or file.name in solution.moves:
        return None
    lines = (*problem.requirements, *problem.constraints)
    limits = [line.requirement.specifier for line in lines if normal_name(line.requirement.name) == file.name]
    specifier = SpecifierSet([part for limit in limits for part in limit])
    newer = (version for version in specifier.filter(repository.versions(file.name)) if version > file.version)
    offered = (one for version in newer for one in repository.files(file.name, version) if one.yanked is None)
    newest = next(offered, None)
    if newest is None:
        return None
    staying = {name: chosen for name, chosen in solution.selection.files.items() if is_installed(chosen)}
    # An sdist is not built just to say why it was passed over.
    unmet = _first_unmet(newest, staying, problem, repository) if newest.is_wheel else None
    return HeldBack(file, newest, unmet, staying[unmet.name] if unmet else None)


def _first_unmet(
    file: PackageFile, files: Mapping[str, PackageFile], problem: Problem, repository: Repository
) -> Requirement | None:
    """A requirement of a file that rules out one of the chosen `files`."""
    needs = requirements_of(repository.metadata(file), (), problem.markers)
    return next((need for need in needs if need.name in files and not _admits(need, files[need.name])), None)


def _admits(requirement: Requirement, file: PackageFile) -> bool:
    return not requirement.url and requirement.specifier.contains(file.version, prereleases=True)
