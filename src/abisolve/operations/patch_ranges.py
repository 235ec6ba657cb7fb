"""A lock for patch releases of one Python that no single set of versions serves.

An export of uv's or Poetry's may have `cryptography==43.0.3` before 3.9.2 and a later one from there on. The request is
then solved for each range of patch releases, and a project that differs gets an entry for each.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from abisolve.model.errors import FailedTrialError, NoSolutionError, NoWheelsError
from abisolve.model.lock import Lock
from abisolve.model.open_markers import (
    Condition,
    as_marker,
    both,
    condition_of,
    either,
    is_patch_open,
    may_hold,
    within_patches,
)
from abisolve.model.target import Target
from abisolve.reporting.target_messages import every_patch_note
from abisolve.solve.request_inputs import TargetInputs
from abisolve.util.grouping import grouped

_END = 40  # no Python has had as many patch releases, so a range that ends here is open


def by_patch_ranges(read: Sequence[TargetInputs], solve: Callable[[Sequence[TargetInputs]], list[Lock]]) -> list[Lock]:
    """The lock of each target, from as few ranges of patch releases as it takes. Mostly that is one."""

    def fails(patches: range) -> bool:
        try:
            solve([_narrowed(one, patches) for one in read])
        except NoSolutionError:
            return True
        return False

    targets = [one.target for one in read if not one.inputs.environment_file]  # conda chooses one patch release
    pythons = [target.interpreter for target in targets if is_patch_open(target.markers)]
    solved: dict[range, list[Lock]] = {}
    patches = range(_END)
    while patches:
        try:
            is_whole = len(patches) == _END
            solved[patches] = solve(read if is_whole else [_narrowed(one, patches) for one in read])
            patches = range(patches.stop, _END)
        except NoSolutionError as error:
            if not pythons or error.faults or error.gave_up or isinstance(error, NoWheelsError | FailedTrialError):
                raise
            if len(patches) == 1 or fails(patches[:1]):
                error.add_note(every_patch_note(pythons[0]))
                raise
            shorter = [patches[:count] for count in range(1, len(patches))]
            patches = shorter[bisect_left(shorter, True, 1, key=fails) - 1]
    if len(solved) == 1:
        return solved[range(_END)]
    return [_joined(one.target, {key: locks[at] for key, locks in solved.items()}) for at, one in enumerate(read)]


def _narrowed(read: TargetInputs, patches: range) -> TargetInputs:
    """One target's inputs for some of its patch releases, with the earlier pins that are for those."""
    markers = within_patches(read.target.markers, patches)
    target = replace(read.target, interpreter=replace(read.target.interpreter, markers=markers))
    pins = [pin for pin in read.earlier.pins if may_hold(pin.marker, markers)]
    inputs = read.inputs._replace(earlier={pin.name: pin for pin in pins})
    return read._replace(target=target, earlier=read.earlier._replace(pins=pins), inputs=inputs)


def _joined(target: Target, by_range: dict[range, Lock]) -> Lock:
    """One target's lock, from that of each range. Its report is that of the first."""
    ranges = [(domain, lock) for patches, lock in by_range.items() if (domain := _domain(target, patches))]
    by_file = grouped((entry.file, (domain, entry)) for domain, lock in ranges for entry in lock.wheels)
    entries = []
    for found in by_file.values():
        entry = found[0][1]
        if len(found) < len(ranges) or any(other.condition != entry.condition for _, other in found):
            condition = either(both(domain, other.condition) for domain, other in found)
            entry = entry._replace(condition=condition, marker=as_marker(condition))
        entries.append(entry)
    first = ranges[0][1]
    return replace(
        first,
        wheels=tuple(sorted(entries, key=lambda entry: entry.name)),
        changes=tuple(dict.fromkeys(change for _, lock in ranges for change in lock.changes)),
    )


def _domain(target: Target, patches: range) -> Condition:
    """The condition that a target's machine has one of these patch releases."""
    minor = target.markers["python_version"]
    upper = f" and python_full_version < '{minor}.{patches.stop}'" if patches.stop < _END else ""
    return condition_of(f"python_full_version >= '{minor}.{patches.start}'{upper}", target.markers)
