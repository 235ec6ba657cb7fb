"""The bounds that keep a manager from a release which has no file for the target.

Poetry, PDM and uv lock for every system, and so take pyworld 0.3.6, which has only wheels for Windows. Our solver
passes over such a release, so its forecast shows no fault. The bound comes when the lock really has that release.
"""

from collections.abc import Iterator, Sequence

from packaging.version import Version

from abisolve.model.bounds import NO_FILE, Bound
from abisolve.model.filenames import is_platform_wheel
from abisolve.model.package_file import PackageFile
from abisolve.projects.forecast import Forecast
from abisolve.projects.loosest_bounds import ceiling, with_reason
from abisolve.projects.project import LockedEnvironment
from abisolve.solve.solver import Solved
from abisolve.util.graphs import breadth_first


def bounds_for_files(
    forecast: Forecast, locked: LockedEnvironment, earlier: Sequence[Bound], limits: Sequence[Bound]
) -> Iterator[Bound]:
    """Those of the `earlier` bounds of this kind that are still needed, and one for each release that lacks a file."""
    stored = [bound for bound in earlier if NO_FILE in bound.tags and bound.environment == locked.name]
    faults = [fault for fault in locked.faults if fault.package in locked.pinned.lacking]
    if not (stored or faults):
        return
    answer, files, project = forecast.by_versions(limits), locked.pinned.files, forecast.project
    for bound in stored:
        later = forecast.releases_after(good, answer) if (good := answer.files.get(bound.name)) else []
        # With a holder, the releases that it rules out have files, and need a package that has none.
        if good and later and (bound.holder or not answer.repository.files(good.name, Version(later[0]))):
            yield bound._replace(specifier=ceiling(good, later), tags=frozenset([NO_FILE]), line=None)
    for fault in faults:
        # If no release of it has a file, one of its users goes back to where it did without.
        names = breadth_first([fault.package], locked.users_of)
        good = next((answer.files[name] for name in names if _is_moved(files[name], answer)), None)
        if good and good.version < files[good.name].version:
            bound = Bound(good.name, ceiling(good, forecast.releases_after(good, answer)), tags=frozenset([NO_FILE]))
            bound = with_reason(bound, good.name, fault, files, project)
            # A release with only platform wheels may in its turn have no file for other systems.
            is_portable = not all(map(is_platform_wheel, answer.repository.project(good.name).filenames(good.version)))
            yield bound if is_portable else project.for_target_alone(bound)


def _is_moved(file: PackageFile, answer: Solved) -> bool:
    return not (other := answer.files.get(file.name, file)).is_tree and other.version != file.version
