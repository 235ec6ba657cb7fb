"""Which of a manifest's bounds go, and which come."""

from collections.abc import Iterable, Mapping, Sequence

from packaging.markers import Marker

from abisolve.model.bounds import LOCKED, SMOKE, TRIAL, Bound, Changes
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.files import PackageFile
from abisolve.projects.fixing.judged_project import Locked, Project
from abisolve.projects.fixing.loosest_bounds import needed_bounds

_KNOWN_TAGS = {LOCKED, TRIAL, SMOKE}
# By environment, the packages that the manager has been seen not to move beyond these files.
Stuck = Mapping[str, Mapping[str, PackageFile]]


def open_bounds(project: Project, environments: Sequence[Locked], tags: Iterable[str] = ()) -> list[Bound]:
    """The bounds in the manifest that this run can tell the need of. `tags` are those of the trials that it makes.

    One from another target or from a trial stays for as long as the release that called for it is in the lock.
    """
    target = project.manager.target_tag(project.target.interpreter)
    releases = {release for own in environments for release in own.pinned.stored.releases}
    names = {own.name for own in environments}

    def is_open(bound: Bound) -> bool:
        if bound.environment not in names or not bound.tags <= _KNOWN_TAGS:
            return False
        if bound.holder and (normal_name(bound.holder.name), bound.holder.version) not in releases:
            return True
        return bound.target == target and bound.tags <= {LOCKED, *tags}

    return list(filter(is_open, project.manager.bounds()))


def plan(project: Project, environments: Sequence[Locked], stuck: Stuck, may_add: bool) -> Changes:
    """The change to the manifest's bounds that makes the manager's newest answer link.

    Unless `may_add`, a manifest whose bounds are all needed stays as it is.
    """
    own = open_bounds(project, environments)
    if not (own or may_add):
        return Changes()
    needed: list[Bound] = []
    for locked in environments:
        if may_add or any(bound.environment == locked.name for bound in own):
            held = _held(locked, own) | dict(stuck.get(locked.name, {}))
            limits = [Bound(name, f"<={file.release.partition('+')[0]}", file.is_conda) for name, file in held.items()]
            for bound in needed_bounds(project.forecast(locked, own), limits):
                is_held = bound.name in held or (bound.holder and bound.holder.name in held)
                tags = frozenset([LOCKED] if is_held else [])
                needed.append(placed(bound._replace(tags=tags), project, locked))
    needed = merged(needed)
    removed = [bound for bound in own if not any(_serves(bound, other) for other in needed)]
    if not (removed or may_add):
        return Changes()
    added = [bound for bound in needed if not any(_serves(other, bound) for other in own)]
    return superseding(Changes(added, removed), project.manager.bounds())


def placed(bound: Bound, project: Project, locked: Locked) -> Bound:
    """A bound with the environment, the target and the marker that it is written with."""
    manager, stored = project.manager, locked.pinned.stored
    pin = next((pin for pin in stored.pins if pin.name == bound.name), None)
    target = manager.target_tag(project.target.interpreter)
    bound = bound._replace(environment=locked.name, target=target, marker=manager.marker_for(pin))
    # Where the lock has other releases of the holder for other targets, nothing is known of those.
    holder = normal_name(bound.holder.name) if bound.holder else None
    is_forked = len({version.partition("+")[0] for name, version in stored.releases if name == holder}) > 1
    if is_forked:
        return for_target_alone(bound, project)
    if bound.is_dependency and not bound.tags & {TRIAL, SMOKE} and not manager.has_environments:
        return bound._replace(marker=f"sys_platform == '{project.target.markers['sys_platform']}'")  # a library
    return bound


def for_target_alone(bound: Bound, project: Project) -> Bound:
    """A bound with a marker for the target's Python and system."""
    if project.manager.has_environments:
        return bound
    markers = project.target.markers
    return bound._replace(
        marker=" and ".join(f"{key} == '{markers[key]}'" for key in ("python_version", "sys_platform"))
    )


def merged(bounds: Iterable[Bound]) -> list[Bound]:
    """One bound for each package, since a table has room for no more."""
    found: dict[object, Bound] = {}
    for bound in bounds:
        other = found.get(bound.subject)
        found[bound.subject] = _joined(other, bound) if other else bound
    return list(found.values())


def superseding(changes: Changes, stored: Sequence[Bound]) -> Changes:
    """The changes, with each bound that stays joined into a new one on the same package."""
    added, removed = [], list(changes.removed)
    for bound in changes.added:
        for other in stored:
            if other not in removed and other.subject == bound.subject and other.tags <= _KNOWN_TAGS:
                bound = _joined(other, bound)
                removed.append(other)
        added.append(bound)
    return changes._replace(added=added, removed=removed)


def _joined(first: Bound, second: Bound) -> Bound:
    """A bound that holds wherever either does. It has the holder and the reason of the one with the lower ceiling."""
    # Of two that say the same, the second is the newer.
    sources = {clause: bound for bound in (first, second) for clause in bound.specifier.split(",") if clause}
    ceilings = {
        clause: (version, clause.startswith("<="))
        for clause in sources
        if clause.startswith("<") and (version := parse_version(clause.lstrip("<=")))
    }
    lowest = min(reversed(ceilings), key=ceilings.__getitem__, default="")
    parts = [clause for clause in sources if clause == lowest or clause not in ceilings]
    chosen = sources.get(lowest, second)
    markers = list(dict.fromkeys(str(Marker(own.marker)) if own.marker else "" for own in (first, second)))
    marker = (" or ".join(markers).replace('"', "'") if markers[1:] else second.marker) if all(markers) else ""
    return chosen._replace(specifier=",".join(parts), marker=marker, tags=first.tags | second.tags, line=None)


def _held(locked: Locked, bounds: Sequence[Bound]) -> dict[str, PackageFile]:
    """The holders that the manager was seen not to move in an earlier run."""
    tagged = [bound for bound in bounds if LOCKED in bound.tags and bound.environment == locked.name]
    names = {bound.holder.name for bound in tagged if bound.holder}
    return {name: file for name, file in locked.by_name.items() if name in names}


def _serves(stored: Bound, needed: Bound) -> bool:
    """Whether a line of the manifest can stay as it is for a bound that is needed."""
    return stored.is_like(needed) and needed.tags <= stored.tags
