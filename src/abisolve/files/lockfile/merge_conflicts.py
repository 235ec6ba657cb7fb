"""The markers that a merge with conflicts leaves in a lock."""

import re
from pathlib import Path

from abisolve.model.errors import InputError

_CONFLICT = re.compile(r"(?ms)^<{7}(?: [^\n]*)?\r?\n(.*?)^[=|]{7}.*?^>{7}[^\n]*\n?")
_MARKER = re.compile(r"(?m)^(?:<{7}|={7}|>{7})(?= |\r?$)")


def has_conflict(text: str) -> bool:
    """Whether a merge left its markers in a text."""
    return bool(_MARKER.search(text))


def refuse_conflict(text: str, path: Path) -> None:
    """Raise InputError at the first marker of a merge conflict."""
    if marker := _MARKER.search(text):
        place = f"{path}:{text.count(chr(10), 0, marker.start()) + 1}"
        raise InputError("this is a merge conflict; settle it, or make the lock anew with `abisolve lock -U`", place)


def first_side(text: str) -> str:
    """A text with each merge conflict settled for the side that comes first."""
    return _CONFLICT.sub(r"\1", text)
