"""The fewest and loosest bounds under which a manager's newest answer links.

The solver gives the newest set that links. For as long as the manager's answer has a fault, one package of that fault
is bounded towards that set. Then each bound that the others make needless is dropped.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from abisolve.model.bounds import Bound, Holder
from abisolve.model.errors import NoSolutionError
from abisolve.model.faults import Fault
from abisolve.model.files import FileKind, PackageFile
from abisolve.projects.fixing.forecast import Forecast, name_of, to_mend
from abisolve.reporting.fault_messages import fault_summary, most_telling
from abisolve.reporting.fix_messages import beyond_bounds
from abisolve.solve.locking.pip_side import Solved

_MAX_BOUNDS = 40


def needed_bounds(forecast: Forecast, limits: Sequence[Bound] = ()) -> list[Bound]:
    """The bounds that are needed besides some limits. Raise NoSolutionError if none would do."""
    outcome = forecast.by_versions(limits)
    if not to_mend(outcome.assessment, forecast.strict):
        return []
    goal = forecast.linking(limits)
    bounds: list[Bound] = []
    while faults := to_mend(outcome.assessment, forecast.strict):
        bound = next(_towards(goal, outcome, faults, forecast), None)
        if bound is None:
            bound, goal = _without_release(goal, outcome, faults, forecast, [*limits, *bounds])
        if len(bounds) == _MAX_BOUNDS or any(map(bound.is_like, bounds)):
            raise beyond_bounds(outcome.assessment, faults, _files(outcome), _files(goal))
        bounds.append(bound)
        outcome = forecast.by_versions([*limits, *bounds])
    for bound in bounds[:-1]:  # without the last, there was a fault
        others = [other for other in bounds if other is not bound]
        if not to_mend(forecast.by_versions([*limits, *others]).assessment, forecast.strict):
            bounds = others
    return bounds


def ceiling(file: PackageFile, later: Sequence[str]) -> str:
    """The loosest specifier that admits a file, and none of the later releases."""
    if not later:
        return f"<={file.release.partition('+')[0]}"
    return "<" + (re.sub(r"(\.0)+$", "", later[0]) if re.fullmatch(r"[\d.]+", later[0]) else later[0])


def explained(bound: Bound, name: str, fault: Fault, files: Mapping[str, PackageFile]) -> Bound:
    """A bound on the package `name` of a solve, with its holder and its reason."""
    others = [other for other in fault.involved if other != name and other in files]
    holder = files[fault.package if fault.package in others else others[-1]] if others else None
    reason = fault_summary(fault, {name: file.release for name, file in files.items()})
    return bound._replace(holder=Holder(name_of(holder), holder.release) if holder else None, reason=reason)


def _towards(goal: Solved, outcome: Solved, faults: Sequence[Fault], forecast: Forecast) -> Iterator[Bound]:
    """Bounds that would each take one package of a fault to where the goal has it, the best first."""
    wanted, files = _files(goal), _files(outcome)
    for fault in most_telling(faults, len(faults)):
        if fault.add and fault.add in wanted and fault.add not in files:
            yield explained(Bound(fault.add, "", is_dependency=True), fault.add, fault, files)
        for name in with_users(fault.involved[::-1], outcome):
            own, good = files[name], wanted.get(name)
            if good is None or good.is_conda != own.is_conda or _public(good) == _public(own):
                continue
            if good.kind is FileKind.CONDA_COMPANION:
                continue
            later = forecast.releases_after(good, goal)
            specifier = (
                ceiling(good, later) if _public(own) in later or own.version > good.version else f">={_public(good)}"
            )
            yield explained(Bound(name_of(good), specifier, good.is_conda), name, fault, files)


def _without_release(
    goal: Solved, outcome: Solved, faults: Sequence[Fault], forecast: Forecast, bounds: Sequence[Bound]
) -> tuple[Bound, Solved]:
    """A bound against the release that fails, and the new goal. The old one has another file of that same release."""
    fault, files = faults[0], _files(outcome)
    for name in fault.involved:
        own = files[name]
        if own != _files(goal).get(name) and own.kind is not FileKind.CONDA_COMPANION:
            bound = explained(Bound(name_of(own), f"!={_public(own)}", own.is_conda), name, fault, files)
            try:
                return bound, forecast.linking([*bounds, bound])
            except NoSolutionError:
                continue
    raise beyond_bounds(outcome.assessment, faults, files, _files(goal))


def with_users(names: Sequence[str], solved: Solved) -> list[str]:
    """Some packages, and then those that bring them in, nearest first."""
    found, requires = list(names), solved.solution.selection.requires
    for name in found:
        found += [user for user, needs in requires.items() if name in needs and user not in found]
    return found


def _files(solved: Solved) -> Mapping[str, PackageFile]:
    return solved.solution.selection.files


def _public(file: PackageFile) -> str:
    return file.conda_version or file.version.public
