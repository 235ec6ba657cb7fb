"""Plan a change to a project: which bounds come and go, and which old pins are upgraded. Nothing here writes."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence

from packaging.markers import Marker

from abisolve.model.bounds import CODE, LOCKED, NO_FILE, SMOKE, TRIAL, Bound, Changes, NotMoved
from abisolve.model.faults import YOUR_CODE
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Cause
from abisolve.projects.forecast import Forecast
from abisolve.projects.lacking_files import bounds_for_files
from abisolve.projects.loosest_bounds import lost_to_providers, needed_bounds, with_users
from abisolve.projects.project import SOME_RELEASE, LockedEnvironment, Project

_KNOWN_TAGS = {CODE, LOCKED, NO_FILE, TRIAL, SMOKE}
# By environment, the packages that the manager has been seen not to move beyond these files.
Stuck = Mapping[str, Mapping[str, PackageFile]]


def give_up_scripts(project: Project) -> None:
    """Note the scripts that the newest solution does not meet. No bound is looked for on their account."""
    for locked in project.environments:
        warnings = Forecast(project, locked, removable_bounds(project)).linking(()).solution.report.warnings
        unmet = (fault for fault in warnings if fault.package == YOUR_CODE)
        binding = (fault for fault in unmet if fault.cause and fault.cause.kind is not Cause.CODE_MAY_NEED)
        project.given_up.update(
            (name, fault.root) for fault in binding for name in (*fault.providers, fault.add) if name
        )
    project.judge()


def plan_bounds(project: Project, stuck: Stuck, may_add: bool) -> Changes:
    """The change to the manifest's bounds that makes the manager's newest answer link.

    Unless `may_add`, a lock that links gets new bounds only in place of one that goes, or to save a module.
    """
    may_add = may_add or bool(project.faulty)
    earlier = removable_bounds(project)
    needed: list[Bound] = []
    is_saving = False
    for locked in project.environments:
        lost = lost_to_providers(locked.assessment)
        if may_add or lost or any(bound.environment == locked.name for bound in earlier):
            # The holders that the manager did not move in an earlier run count as stuck too.
            tagged = [bound for bound in earlier if LOCKED in bound.tags and bound.environment == locked.name]
            holders = {bound.holder.name for bound in tagged if bound.holder}
            held = {name: file for name, file in locked.by_name.items() if name in holders}
            held.update(stuck.get(locked.name, {}))
            limits = [Bound(name, f"<={file.release.partition('+')[0]}", file.is_conda) for name, file in held.items()]
            forecast = Forecast(project, locked, earlier)
            for_links = needed_bounds(forecast, limits)
            for bound in (*bounds_for_files(forecast, locked, earlier, [*limits, *for_links]), *for_links):
                is_saving |= any(bound.name in f.providers for f in lost) and not bound.admits(
                    locked.by_name.get(bound.name)
                )
                is_held = bound.name in held or (bound.holder and bound.holder.name in held)
                tags = bound.tags.union([LOCKED] if is_held else [])
                needed.append(with_scope(bound._replace(tags=tags), project, locked))
    needed = one_per_package(needed)
    removed = [bound for bound in earlier if not any(_serves(bound, other) for other in needed)]
    if not (removed or may_add or is_saving):
        return Changes()
    added = [bound for bound in needed if not any(_serves(other, bound) for other in earlier)]
    return replacing_stored(Changes(added, removed), project.manager.bounds())


def more_stuck(project: Project, stuck: Stuck) -> Stuck:
    """Add the packages whose faults an upgrade has left to those that are stuck. Raise NotMoved if none is new."""
    if all(locked.involved.items() <= stuck.get(locked.name, {}).items() for locked in project.faulty):
        raise NotMoved(project.manager.title, [locked.assessment for locked in project.faulty])
    return {**stuck, **{locked.name: {**stuck.get(locked.name, {}), **locked.involved} for locked in project.faulty}}


def preview(project: Project, may_add: bool) -> Changes:
    """The bounds that `fix` would start with, and the packages that it would then still have to upgrade."""
    changes = plan_bounds(project, {}, may_add)
    upgraded = {name for locked in project.faulty for name in _outdated(project, locked, changes)}
    return changes._replace(upgraded=sorted(upgraded))


def _outdated(project: Project, locked: LockedEnvironment, changes: Changes) -> list[str]:
    """The packages of each fault that no new bound moves, if they have newer releases."""
    bounds = [bound for bound in changes.added if bound.environment == locked.name]
    moving = {bound.name for bound in bounds if not bound.admits(locked.by_name.get(bound.name))}
    moving |= {file.name for name, file in locked.by_name.items() if name in moving}
    left = locked._replace(faults=[fault for fault in locked.faults if moving.isdisjoint([*fault.involved, fault.add])])
    if not left.faults:
        return []
    newest = Forecast(project, locked, changes.removed).by_versions(bounds).files
    return [name for name, file in left.involved.items() if _differs(file, newest)]


def outdated_with_users(project: Project, locked: LockedEnvironment) -> set[str]:
    """The packages of an environment's faults and those that depend on them, if they have newer releases."""
    newest = Forecast(project, locked).by_versions(())
    users = [user for name in locked.pinned.lacking for user in locked.users_of(name)]  # they may do without it now
    names = with_users([*(file.name for file in locked.involved.values()), *users], newest)
    return {name for name, file in locked.by_name.items() if file.name in names and _differs(file, newest.files)}


def _differs(file: PackageFile, others: Mapping[str, PackageFile]) -> bool:
    return others.get(file.name, file).version != file.version


def removable_bounds(project: Project, tags: Iterable[str] = ()) -> list[Bound]:
    """The bounds in the manifest that this run may remove if they are not needed. `tags` say which trials it runs.

    A bound from another target, a trial that is not run or code that is not read stays while its holder is in the lock.
    """
    target = project.manager.target_tag(project.target.interpreter)
    releases = {release for locked in project.environments for release in project.releases(locked)}
    names = {locked.name for locked in project.environments}

    def is_removable(bound: Bound) -> bool:
        if bound.environment not in names or not bound.tags <= _KNOWN_TAGS:
            return False
        if bound.holder and (normal_name(bound.holder.name), bound.holder.version) not in releases:
            return True
        # Its reason starts with the script. A run that reads other scripts cannot tell whether that one is still met.
        script = re.split(r" (?:needs|imports|\(and) ", bound.reason)[0] if CODE in bound.tags else ""
        if script not in project.target.code.sources and os.path.isfile(script):
            return False
        return bound.target == target and bound.tags <= {LOCKED, NO_FILE, *tags, *[CODE] * bool(project.target.code)}

    return list(filter(is_removable, project.manager.bounds()))


def with_scope(bound: Bound, project: Project, locked: LockedEnvironment) -> Bound:
    """A bound with the environment, the target and the marker that it is written with."""
    manager, stored = project.manager, locked.pinned.stored
    pin = next((pin for pin in stored.pins if pin.name == bound.name), None)
    target = manager.target_tag(project.target.interpreter)
    bound = bound._replace(environment=locked.name, target=target, marker=bound.marker or manager.marker_for(pin))
    # Where the lock has other releases of the holder for other targets, nothing is known of those.
    holder, releases = normal_name(bound.holder.name) if bound.holder else None, project.releases(locked)
    versions = {version.partition("+")[0] for name, version in releases if name == holder}
    if len(versions) > 1 or (bound.name, SOME_RELEASE) in releases:
        return project.for_target_alone(bound)
    if bound.is_dependency and not (bound.is_imported or bound.tags & {TRIAL, SMOKE} or manager.has_environments):
        return bound._replace(marker=f"sys_platform == '{project.target.markers['sys_platform']}'")  # a library
    return bound


def one_per_package(bounds: Iterable[Bound]) -> list[Bound]:
    """One bound for each package, since a table has room for no more."""
    found: dict[object, Bound] = {}
    for bound in bounds:
        found[bound.subject] = _joined(found[bound.subject], bound) if bound.subject in found else bound
    return list(found.values())


def replacing_stored(changes: Changes, stored: Sequence[Bound]) -> Changes:
    """The changes, where a new bound absorbs and replaces any on the same package that would stay."""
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
    markers = list(dict.fromkeys(str(Marker(bound.marker)) if bound.marker else "" for bound in (first, second)))
    marker = (" or ".join(markers).replace('"', "'") if len(markers) > 1 else second.marker) if all(markers) else ""
    return chosen._replace(specifier=",".join(parts), marker=marker, tags=first.tags | second.tags, line=None)


def _serves(stored: Bound, needed: Bound) -> bool:
    """Whether a line of the manifest can stay as it is for a bound that is needed."""
    return stored.is_among([needed]) and needed.tags <= stored.tags
