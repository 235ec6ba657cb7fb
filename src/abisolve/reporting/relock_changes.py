"""What a new lock changed, in words."""

from collections.abc import Collection

from abisolve.model.results import PinChange


def change_line(change: PinChange, all_targets: Collection[str]) -> str:
    """Such as `- six 1.16.0: nothing requires it now`. It starts with + for a new package, and ~ for one that moved.

    It ends with the targets that the change is for, unless it is for all.
    """
    sign = "+" if change.before is None else "-" if change.after is None else "~"
    versions = " -> ".join(dict.fromkeys(version for version in (change.before, change.after) if version is not None))
    targets = "" if len(change.targets) in (0, len(all_targets)) else f" (for {'; '.join(change.targets)})"
    return f"{sign} {change.name} {versions}: {change.reason}{targets}"
