"""Plan which prebuilt wheels a manifest names as sources, and the bounds that those need. Nothing here writes.

It needs no lock, since a manager often cannot make one until it has the wheel in place of the sdist.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from abisolve.model.bounds import LOCKED, PREBUILT, PREBUILT_FROM, Bound, Changes
from abisolve.model.errors import AbisolveError, NoSolutionError, Refusal
from abisolve.model.filenames import is_platform_wheel
from abisolve.model.remarks import Ignored
from abisolve.model.request import Settings
from abisolve.projects.forecast import Forecast
from abisolve.projects.loosest_bounds import needed_bounds
from abisolve.projects.planning import one_per_package, removable_bounds, replacing_stored, with_scope
from abisolve.projects.project import LockedEnvironment, Project
from abisolve.solve.solver import Solved

_MARKERS = ("sys_platform", "platform_machine", "python_version")
_WHY_NO_WHEEL = (Ignored.NO_PREBUILT, Ignored.PRIVATE_PROJECT)
_FAILURES = (AbisolveError, Refusal)


class _Place(NamedTuple):
    """One environment of a project on one target."""

    project: Project
    locked: LockedEnvironment

    @property
    def target(self) -> str:
        return self.project.manager.target_tag(self.project.target.interpreter)

    def has(self, bound: Bound) -> bool:
        return (bound.target, bound.environment) == (self.target, self.locked.name)


def plan_sources(projects: Sequence[Project], settings: Settings) -> Changes:
    """The changes that give each target its prebuilt wheels. `settings` say which pages the user has asked for.

    With none, the sources stay while they serve. Only then are the pages that their marks name asked again.
    """
    stored = projects[0].manager.bounds()
    prebuilt = [bound for bound in stored if bound.is_for_prebuilt]
    if settings.prebuilt is False:
        return Changes(removed=prebuilt)
    asked = {PREBUILT_FROM + name for name in settings.prebuilt_from} | ({PREBUILT} if settings.prebuilt else set())
    tags = frozenset(asked.union(*(bound.tags for bound in prebuilt)))
    if not tags:
        return Changes()
    projects = [replace(project, environments=_environments(project)) for project in projects]
    places = [_Place(project, locked) for project in projects for locked in project.environments]
    earlier = [bound for bound in prebuilt if any(place.has(bound) for place in places)]
    earlier += dict.fromkeys(b for project in projects for b in removable_bounds(project) if LOCKED not in b.tags)

    # Targets share their bounds, so one that holds torch back sends the others to look for wheels again.
    limits: list[Bound] = []
    while True:
        sources, bounds = [], list(limits)
        for place in places:
            its_limits = [bound for bound in limits if bound.environment == place.locked.name]
            forecast, found = _wheels(place, earlier, its_limits, tags, is_asked=bool(asked))
            sources += found
            needed = needed_bounds(forecast, [*found, *its_limits]) if found else ()
            bounds += (with_scope(bound, *place) for bound in needed)
        if len(places) == 1 or all(bound.is_among(limits) for bound in bounds):
            break
        limits = one_per_package(bounds)
    sources = _agreed(sources)
    if (manager := projects[0].manager).locks_one_url:
        names = [bound.name for bound in sources]
        if twice := next((name for name in names if names.count(name) > 1), None):
            message = f"{manager.title} locks one URL for {twice}, and each of these targets needs another wheel"
            raise NoSolutionError(message, "name one target, or use `abisolve lock --prebuilt`")
        earlier += [bound for bound in prebuilt if bound.name in names and bound not in earlier]
    return _changes(sources, one_per_package(bounds), earlier, stored)


def _changes(sources: list[Bound], bounds: list[Bound], earlier: Sequence[Bound], stored: Sequence[Bound]) -> Changes:
    """What turns the `earlier` lines into these. With the same sources as before, the bounds are not this plan's."""
    added = [bound for bound in (*sources, *bounds) if not bound.is_among(earlier)]
    removed = [bound for bound in earlier if not bound.is_among([*sources, *bounds])]
    if not any(bound.is_for_prebuilt for bound in (*added, *removed)):
        return Changes()
    return replacing_stored(Changes(added, removed), stored)


def _environments(project: Project) -> Sequence[LockedEnvironment]:
    """The environments of the manifest, with what the lock says of them if it can still be read."""
    manager, judged = project.manager, replace(project, environments=())
    if manager.lock.is_file():
        with suppress(*_FAILURES):
            judged.judge()
    parts = manager.parts(project.target.interpreter)
    combinations = [locked.pinned.combination for locked in judged.environments]
    extras = {name for combination in combinations for name in combination.extras}
    groups = {name for combination in combinations for name in combination.groups}
    is_covered = groups == set(parts.groups) if manager.has_environments else groups >= set(parts.groups)
    if combinations and is_covered and extras >= set(parts.extras):
        return judged.environments
    return list(map(project.unlocked, parts.combinations()))


def _wheels(
    place: _Place, earlier: Sequence[Bound], limits: Sequence[Bound], tags: frozenset[str], is_asked: bool
) -> tuple[Forecast, list[Bound]]:
    """The sources for one environment, with a forecast that leaves the `earlier` lines out."""
    project, locked = place
    forecast = Forecast(project, locked, earlier)
    kept = None if is_asked else _still_serving(place, forecast, [b for b in earlier if b.is_for_prebuilt], limits)
    if kept is not None and not _lacks_a_wheel(place, forecast, [*kept, *limits]):
        return forecast, kept
    try:
        solved = forecast.with_prebuilt(limits, tags)
        project.notices.extend(notice for notice in solved.notices if notice.kind in _WHY_NO_WHEEL)
        return forecast, list(_sources(place, solved, tags))
    except _FAILURES:
        if kept is not None:  # it has an sdist where another target has a wheel, and can go on so
            return forecast, kept
        if not locked.pinned.stored.conda:
            raise
    # The user may have changed the manifest's Python since it was locked.
    return _wheels(_Place(project, project.unlocked(locked.pinned.combination)), earlier, limits, tags, is_asked)


def _still_serving(
    place: _Place, forecast: Forecast, stored: Sequence[Bound], limits: Sequence[Bound]
) -> list[Bound] | None:
    """Those of an environment's sources that are needed and that no index has caught up with. None if they fail."""
    if not (stored := list(filter(place.has, stored))):
        return []
    try:
        files = forecast.linking([*stored, *limits]).files
    except _FAILURES:
        return None
    wheels = [bound for bound in stored if bound.url and bound.name in files]
    with suppress(*_FAILURES):
        plain = forecast.linking(limits).files
        wheels = [b for b in wheels if not (b.name in plain and is_platform_wheel(plain[b.name].filename))]
    return [*wheels, *(bound for bound in stored if wheels and not bound.url)]


def _lacks_a_wheel(place: _Place, forecast: Forecast, bounds: Sequence[Bound]) -> bool:
    """Whether this target would compile a project that only other targets have a source for, as after a new Python."""
    sources = [bound for bound in place.project.manager.bounds() if bound.url]
    if not (names := {bound.name for bound in sources}.difference(b.name for b in sources if place.has(b))):
        return False
    try:
        return any(name in names and not file.is_binary for name, file in forecast.linking(bounds).files.items())
    except _FAILURES:
        return True


def _sources(place: _Place, solved: Solved, tags: frozenset[str]) -> Iterator[Bound]:
    """A source for each prebuilt wheel of a solution, and a bound on Python where the manager would move that."""
    markers, has_environments = solved.target.markers, place.project.manager.has_environments
    marker = "" if has_environments else " and ".join(f"{key} == '{markers[key]}'" for key in _MARKERS)
    scoped = Bound("", "", environment=place.locked.name, target=place.target, tags=tags)
    for name in solved.prebuilt:
        file = solved.files[name]
        requires = solved.repository.package(file).metadata.requires
        reason = f"a prebuilt wheel of {file} links"
        yield scoped._replace(name=name, url=file.url, marker=marker, reason=reason, requires=tuple(requires))
    if solved.prebuilt and has_environments:
        version = solved.target.interpreter.version
        specifier = f">=3.{version.minor},<3.{version.minor + 1}"
        yield scoped._replace(name="python", specifier=specifier, is_conda=True, reason="its prebuilt wheels need that")


def _agreed(sources: Sequence[Bound]) -> list[Bound]:
    """The sources, each once. Raise NoSolutionError if extras or groups that share one need different wheels."""
    found: dict[object, Bound] = {}
    for bound in sources:
        if not bound.is_among([first := found.setdefault(bound.subject, bound)]):
            message = f"parts of the project that are never installed together need both {first} and {bound}"
            raise NoSolutionError(message, "name each as a source of its own extra or group yourself")
    return list(found.values())
