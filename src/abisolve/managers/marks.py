"""The comment that marks a line which abisolve wrote into a manifest. Users store it, so every release must read it.

    "numpy<2",  # abisolve(py3.11-linux-x86_64, trial): held by pandas 2.0.3: the reason, for people

The brackets hold the target, and then any tags. A release leaves a line alone if it does not know one of its tags.
"""

import re

from abisolve.model.bounds import Bound, Holder
from abisolve.model.faults import YOUR_CODE
from abisolve.model.lock import THE_TARGET
from abisolve.util.words import printable

MARK = re.compile(
    r"#\s*abisolve\((?P<words>[^()]+)\):\s*(?P<verb>held|needed) by (?P<holder>\S+ \S+?):(?:\s+(?P<reason>.*?))?\s*$"
)


def spell_mark(bound: Bound) -> str:
    """The comment for a bound. Whatever a package has put into its words stays on the one line."""
    words, verb = ", ".join([bound.target, *sorted(bound.tags)]), "needed" if bound.is_dependency else "held"
    return printable(f"# abisolve({words}): {verb} by {bound.held_by}: {bound.reason}")


def with_mark(bound: Bound, mark: re.Match[str]) -> Bound:
    """A bound with all that its comment says."""
    target, *tags = (word.strip() for word in mark["words"].split(","))
    return bound._replace(
        is_dependency=mark["verb"] == "needed",
        holder=None if mark["holder"] in (THE_TARGET, YOUR_CODE) else Holder(*mark["holder"].split(" ")),
        reason=mark["reason"] or "",
        target=target,
        tags=frozenset(tags),
    )
