"""The fewest and loosest bounds under which the newest versions that a manager would lock also link.

The *goal* is the newest set that links, and the *answer* is what the manager would lock. While the answer has a fault,
one package of that fault is bounded towards the goal. Then each bound that the others make needless is dropped.
"""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from abisolve.model.bounds import CODE, BeyondBounds, Bound, Holder
from abisolve.model.errors import NoSolutionError, Refusal
from abisolve.model.faults import YOUR_CODE, Assessment, Fault, most_telling
from abisolve.model.package_file import FileKind, PackageFile
from abisolve.projects.forecast import Forecast
from abisolve.projects.project import Project, name_of
from abisolve.solve.solver import Solved
from abisolve.util.graphs import breadth_first

_MAX_BOUNDS = 40


def needed_bounds(forecast: Forecast, limits: Sequence[Bound]) -> list[Bound]:
    """The bounds that are needed besides some limits. Raise a Refusal if none would do."""
    answer = forecast.by_versions(limits)
    if not (forecast.project.to_mend(answer.assessment) or lost_to_providers(answer.assessment)):
        return []
    goal = forecast.linking(limits)

    def to_mend(answer: Solved) -> list[Fault]:
        return forecast.project.to_mend(answer.assessment) or _saved_in(goal, answer)

    bounds: list[Bound] = []
    while faults := to_mend(answer):
        bound = _towards(goal, answer, faults, forecast)
        if bound is None:
            bound, goal = _without_release(goal, answer, faults[0], forecast, [*limits, *bounds])
        if bound is None or len(bounds) == _MAX_BOUNDS or bound.is_among(bounds):
            raise BeyondBounds(answer.assessment, faults, answer.files, goal.files)
        bounds.append(bound)
        answer = forecast.by_versions([*limits, *bounds])
    for bound in bounds[:-1]:  # without the last, there was a fault
        others = [other for other in bounds if other is not bound]
        if not to_mend(forecast.by_versions([*limits, *others])):
            bounds = others
    return _with_limits_on_imports(bounds)


def lost_to_providers(assessment: Assessment) -> list[Fault]:
    """The faults of Python modules that their packages can do without, and that a bound on a provider may save."""
    return [fault for fault in assessment.lost if not fault.is_native and fault.providers]


def _saved_in(goal: Solved, answer: Solved) -> list[Fault]:
    """Those of an answer's lost modules that the goal has saved, by another release of their providers alone."""
    still_lost = {(fault.package, fault.failing_object) for fault in goal.assessment.lost}
    moved = {name for name, file in answer.files.items() if _public(goal.files.get(name, file)) != _public(file)}
    faults = (f for f in lost_to_providers(answer.assessment) if (f.package, f.failing_object) not in still_lost)
    return [f for f in faults if f.package in goal.files.keys() - moved and moved.issuperset(f.providers)]


def _with_limits_on_imports(bounds: Sequence[Bound]) -> list[Bound]:
    """The bounds, where the limit on a project that is added for its modules is that dependency: `setuptools<82`."""
    added = {bound.name for bound in bounds if bound.is_imported}
    limited = {bound.name for bound in bounds if bound.specifier}
    kept = (bound for bound in bounds if bound.specifier or bound.name not in added & limited)
    return [bound._replace(is_dependency=True, is_imported=True) if bound.name in added else bound for bound in kept]


def ceiling(file: PackageFile, later: Sequence[str]) -> str:
    """The loosest specifier that admits a file, and none of the later releases."""
    if not later:
        return f"<={file.release.partition('+')[0]}"
    return "<" + (re.sub(r"(\.0)+$", "", later[0]) if re.fullmatch(r"[\d.]+", later[0]) else later[0])


def with_reason(bound: Bound, name: str, fault: Fault, files: Mapping[str, PackageFile], project: Project) -> Bound:
    """A bound on the package `name` of a solve, with its holder and its reason."""
    others = [other for other in fault.involved if other != name and other in files]
    holder = files[fault.package if fault.package in others else others[-1]] if others else None
    reason = project.reason(fault, {name: file.release for name, file in files.items()})
    # A module that only the user's code imports is no root in a run without that code.
    if project.target.code and not fault.is_native and (fault.root or fault.add):
        bound = bound._replace(tags=bound.tags | {CODE})
    return bound._replace(holder=Holder(name_of(holder), holder.release) if holder else None, reason=reason)


def _towards(goal: Solved, answer: Solved, faults: Sequence[Fault], forecast: Forecast) -> Bound | None:
    """The best bound that takes one package of a fault from the manager's answer to the goal's version."""
    wanted, files = goal.files, answer.files
    for fault in most_telling(faults, len(faults)):
        if fault.add and fault.add in wanted and fault.add not in files:
            bound = Bound(fault.add, "", is_dependency=True, is_imported=not fault.is_native)
            return with_reason(bound, fault.add, fault, files, forecast.project)
        for name in with_users(fault.involved[::-1], answer):
            bad, good = files[name], wanted.get(name)
            if good is None or good.kind is FileKind.CONDA_COMPANION:
                continue
            # A bound in the pip section keeps pip from overwriting conda's package.
            is_overwritten = good.is_conda and forecast.project.manager.pip_replaces_conda
            if (good.is_conda != bad.is_conda and not is_overwritten) or _public(good) == _public(bad):
                continue
            later = forecast.releases_after(good if bad.is_conda else replace(bad, version=good.version), goal)
            is_too_new = _public(bad) in later or bad.version > good.version
            specifier = ceiling(good, later) if is_too_new else f">={_public(_oldest_with(fault, answer, good, goal))}"
            return with_reason(Bound(name_of(bad), specifier, bad.is_conda), name, fault, files, forecast.project)
    return None


def _oldest_with(fault: Fault, answer: Solved, good: PackageFile, goal: Solved) -> PackageFile:
    """The release of a provider that brought a fault's Python names. For any other fault, the goal's release."""
    if fault.package == YOUR_CODE and fault.cause:
        floor = dict(fault.cause.values).get("bound", "").partition(f"{good.name}>=")[2]
        return replace(good, version=Version(floor)) if floor else good
    if fault.is_native or fault.providers != (good.name,) or not (linker := goal.linker):
        return good
    user, project = answer.files[fault.package], goal.repository.project(good.name)
    between = (v for v in sorted(project.versions) if answer.files[good.name].version < v < good.version)
    files = [*filter(None, (project.any_wheel(version) for version in between if not version.is_prerelease)), good]
    first = bisect_left(files, True, hi=len(files) - 1, key=lambda file: not linker.names.again(fault, user, file))
    return files[first]


def _without_release(
    goal: Solved, answer: Solved, fault: Fault, forecast: Forecast, bounds: Sequence[Bound]
) -> tuple[Bound | None, Solved]:
    """A `!=` bound and a new goal, for when the old goal differs only in another file of the release that fails."""
    files = answer.files
    for name in fault.involved:
        bad = files[name]
        if bad != goal.files.get(name) and bad.kind is not FileKind.CONDA_COMPANION:
            bound = Bound(name_of(bad), f"!={_public(bad)}", bad.is_conda)
            bound = with_reason(bound, name, fault, files, forecast.project)
            with suppress(NoSolutionError, Refusal):
                return bound, forecast.linking([*bounds, bound])
    return None, goal


def with_users(names: Sequence[str], solved: Solved) -> list[str]:
    """Some packages, and then those that bring them in, nearest first."""
    requires = solved.solution.selection.requires
    return breadth_first(names, lambda name: (user for user, needs in requires.items() if name in needs))


def _public(file: PackageFile) -> str:
    return file.conda_version or file.version.public
