"""Environment markers on a target that leaves some of their values open.

`--python-version 3.11` stands for each patch release, and `--platform` for each release of the system. A requirement
applies to such a target if it does on any of those machines, and the lock keeps the part of its marker that decides.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.version import Version

# A marker in normal form: an `or` of inner sets, each an `and` of comparisons such as `python_full_version < '3.11.3'`.
Condition = frozenset[frozenset[str]]
ALWAYS: Condition = frozenset([frozenset()])
NEVER: Condition = frozenset()

# Two keys that a target's markers may have besides the standard ones. The first lists the names of the markers that are
# left open, each of which has its lowest possible value. The second ends the range of patch releases.
OPEN = "open"
_LAST_PATCH = "last_patch"
PATCH_MARKERS = ("python_full_version", "implementation_version")
SYSTEM_MARKERS = ("platform_release", "platform_version")
# pip 24.1 to 25 crash on `platform_release >= '24'` where that is no version, as on most Linux, even after
# `sys_platform == 'darwin' and`. They do not where the operands stand the other way round.
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_parsed = lru_cache(maxsize=8192)(Marker)


def is_patch_open(markers: Mapping[str, str]) -> bool:
    """Whether a target stands for later patch releases of its Python too."""
    return PATCH_MARKERS[0] in markers.get(OPEN, "")


def lowest(markers: Mapping[str, str]) -> dict[str, str]:
    """The markers of the oldest machine that a target stands for."""
    return {name: value for name, value in markers.items() if name not in (OPEN, _LAST_PATCH)}


def within_patches(markers: Mapping[str, str], patches: range) -> Mapping[str, str]:
    """The markers of those of a target's machines that have one of these patch releases, or else of its oldest."""
    if not is_patch_open(markers):
        return markers
    first = max(patches.start, Version(markers["python_full_version"]).micro)
    release = dict.fromkeys(PATCH_MARKERS, f"{markers['python_version']}.{first}")
    return {**markers, **release, _LAST_PATCH: str(max(first, patches[-1]))}


def condition_of(marker: str, markers: Mapping[str, str], extra: str = "") -> Condition:
    """On which of a target's machines a marker holds. Raise packaging's errors for a marker that is malformed."""
    if not marker:
        return ALWAYS
    values = {**markers, "extra": extra}
    if any(name in marker for name in markers.get(OPEN, "").split()):
        return _of_tree(_parsed(marker)._markers, values)
    return ALWAYS if _parsed(marker).evaluate(values) else NEVER


def may_hold(marker: str, markers: Mapping[str, str], *, if_unknown: bool = True) -> bool:
    """Whether a locked pin's marker holds on any of a target's machines.

    `if_unknown` is the answer for a marker that cannot be evaluated, such as one on a pylock.toml's extras or groups.
    """
    try:
        return bool(condition_of(marker, markers))
    except (ValueError, KeyError, UndefinedComparison, UndefinedEnvironmentName):
        return if_unknown


def either(conditions: Iterable[Condition]) -> Condition:
    """The condition that any of these holds."""
    terms = NEVER.union(*conditions)
    return frozenset(term for term in terms if not any(other < term for other in terms))


def both(first: Condition, second: Condition) -> Condition:
    """The condition that these two hold."""
    return either([frozenset(one | other for one in first for other in second)])


def as_marker(condition: Condition) -> str:
    """A condition as the text of a marker, which is empty for ALWAYS."""
    return " or ".join(sorted(" and ".join(sorted(term)) for term in condition))


def _of_tree(tree: list[Any], values: Mapping[str, str]) -> Condition:
    """The condition of packaging's parsed marker: a list of comparisons, of such lists, and of `and` and `or`."""
    alternatives = [ALWAYS]
    for part in tree:
        if part == "or":
            alternatives.append(ALWAYS)
        elif part != "and":
            condition = _of_tree(part, values) if isinstance(part, list) else _of_comparison(part, values)
            alternatives[-1] = both(alternatives[-1], condition)
    return either(alternatives)


def _of_comparison(nodes: tuple[Any, ...], values: Mapping[str, str]) -> Condition:
    """The condition of one comparison. It is the comparison itself if the target's machines differ on it."""
    words = [node.serialize() for node in nodes]
    if words[0] == "platform_release" and words[1] in _MIRRORED:
        words = [words[2], _MIRRORED[words[1]], words[0]]
    text = " ".join(word if "'" in word else word.replace('"', "'") for word in words)
    name = next((word for word in words if word in values[OPEN].split()), None)
    if name is None:
        return ALWAYS if _parsed(text).evaluate(values) else NEVER
    outcomes = {_parsed(text).evaluate({**values, name: sample}) for sample in _samples(name, text, values)}
    return ALWAYS if outcomes == {True} else NEVER if outcomes == {False} else frozenset([frozenset([text])])


def _samples(name: str, comparison: str, values: Mapping[str, str]) -> list[str]:
    """Values of an open marker that show every outcome of a comparison. Empty if the marker's range is unknown."""
    if name in PATCH_MARKERS:
        last = f"{values['python_version']}.{values.get(_LAST_PATCH, 999)}"
    elif name == "platform_release" and values["sys_platform"] == "darwin":
        last = "999"
    else:
        return []
    named = re.findall(r"\d+(?:\.\d+)*", comparison)
    return [values[name], last, *(one for one in named if Version(values[name]) < Version(one) < Version(last))]
