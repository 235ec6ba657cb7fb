"""Ranges of versions in Poetry's syntax, such as `^1.2 || ^3`, as PEP 440 specifiers. poetry-core parses them."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

from packaging.version import Version

_WIDEST_GAP = 50


class Translation(NamedTuple):
    """A specifier that admits all that a range does."""

    specifier: str
    is_exact: bool = True  # it admits nothing else


def to_pep_440(text: str) -> Translation:
    """A range as a specifier. Raise ValueError if it is malformed or empty.

    PEP 440 has no `||`. A gap of whole series can be spelt all the same: `^1 || ^3` is `>=1,<4,!=2.*`.
    """
    from poetry.core.constraints.version import parse_constraint  # imported late: only Poetry's files need it

    constraint: Any = parse_constraint(text.strip() or "*")
    if constraint.is_empty():
        raise ValueError(f"no version is within {text}")
    if constraint.is_any():
        return Translation("")
    if "||" not in (spelt := str(constraint)):
        return Translation(f"=={spelt}" if spelt[0].isdigit() else _without_dev(spelt, text))
    first, last = constraint.ranges[0], constraint.ranges[-1]
    ends = [f"{'>=' if first.include_min else '>'}{first.min}"] if first.min else []
    ends += [f"{'<=' if last.include_max else '<'}{last.max}"] if last.max else []
    gaps = [_gap(lower, upper) for lower, upper in pairwise(constraint.ranges)]
    return Translation(_without_dev(",".join([*ends, *filter(None, gaps)]), text), None not in gaps)


def _without_dev(specifier: str, written: str) -> str:
    """A range that came from `3.*` starts at 3.dev0, which in a specifier would ask for pre-releases."""
    return specifier if "dev" in written else specifier.replace(".dev0", "")


def _gap(lower: Any, upper: Any) -> str | None:
    """The exclusions for what lies between two ranges, or None if they cannot be spelt."""
    if lower.max == upper.min:
        return "" if lower.include_max or upper.include_min else f"!={lower.max}"
    start, end = (Version(str(version)).release for version in (lower.max, upper.min))
    size = max(len(re.sub(r"(\.0)+$", "", ".".join(map(str, release))).split(".")) for release in (start, end))
    start, end = ((*release, *[0] * size)[:size] for release in (start, end))
    if lower.include_max or not upper.include_min or start[:-1] != end[:-1] or end[-1] - start[-1] > _WIDEST_GAP:
        return None
    return ",".join(f"!={'.'.join(map(str, (*start[:-1], number)))}.*" for number in range(start[-1], end[-1]))
