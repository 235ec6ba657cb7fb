"""The comment that marks a line which abisolve wrote into a manifest. Users store it, so every release must read it.

    "numpy<2",  # abisolve(py3.11-linux-x86_64, trial): held by pandas 2.0.3: the reason, for people

The brackets hold the target, and then any tags. A release leaves a line alone if it does not know one of its tags.
"""

import logging
import re

from packaging.requirements import Requirement

from abisolve.model.bounds import Bound, Holder
from abisolve.model.faults import YOUR_CODE
from abisolve.model.filenames import normal_name
from abisolve.model.lock import A_TRIAL, THE_TARGET
from abisolve.util.words import printable

MARK = re.compile(
    r"#\s*abisolve\((?P<words>[^()]+)\):\s*(?P<verb>held|needed) by (?P<holder>\S+ \S+?):(?:\s+(?P<reason>.*?))?\s*$"
)


def spell_mark(bound: Bound) -> str:
    """The comment for a bound. Whatever a package has put into its words stays on the one line."""
    words, verb = ", ".join([bound.target, *sorted(bound.tags)]), "needed" if bound.is_dependency else "held"
    return printable(f"# abisolve({words}): {verb} by {bound.held_by}: {bound.reason}")


def bound_from(text: str) -> Bound:
    """The bound that a requirement states. Raise ValueError if the text is no requirement."""
    need = Requirement(text)
    return Bound(normal_name(need.name), str(need.specifier), marker=str(need.marker or ""), url=need.url or "")


def warn_of_stray_mark(path: object, line: int) -> None:
    message = "%s:%d: this line has abisolve's mark and is not one bound, so it is left as yours"
    logging.getLogger(__name__).warning(message, path, line)


def with_mark(bound: Bound, mark: re.Match[str]) -> Bound:
    """A bound with all that its comment says."""
    target, *tags = (word.strip() for word in mark["words"].split(","))
    return bound._replace(
        is_dependency=mark["verb"] == "needed",
        holder=None if mark["holder"] in (THE_TARGET, YOUR_CODE, A_TRIAL) else Holder(*mark["holder"].split(" ")),
        reason=mark["reason"] or "",
        target=target,
        tags=frozenset(tags),
    )
