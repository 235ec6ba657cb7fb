"""What a relock changed, in words."""

from abisolve.model.change import Change
from abisolve.model.results import PinChange
from abisolve.reporting.wordings import worded


def public_change(change: Change) -> PinChange:
    """A change as the API returns it."""
    return PinChange(name=change.name, before=change.before, after=change.after, reason=worded(change.reason))


def change_line(change: PinChange) -> str:
    """Such as `- six 1.16.0: nothing requires it now`. It starts with + for a new package, and ~ for one that moved."""
    if change.before is None:
        return f"+ {change.name} {change.after}: {change.reason}"
    if change.after is None:
        return f"- {change.name} {change.before}: {change.reason}"
    versions = change.after if change.before == change.after else f"{change.before} -> {change.after}"
    return f"~ {change.name} {versions}: {change.reason}"
