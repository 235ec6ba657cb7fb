"""Environment markers that tell the targets of a lock apart.

The markers of one project's entries are the leaves of one decision tree. So on any machine, a target or not, at most
one of them holds, and exactly one if every target has the project.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, groupby

from packaging.version import Version

from abisolve.model.open_markers import ALWAYS, NEVER, Condition, as_marker, condition_of
from abisolve.util.grouping import grouped

Markers = Mapping[str, str]
# The targets of one run differ in these. Every other marker follows from them.
KEYS = ("sys_platform", "python_version", "platform_machine")

_Row = tuple[Markers, int | None]  # a target, and the number of its entry if it has one
_Tree = tuple[tuple[tuple[str, ...], int | None], ...]  # each entry, after the comparisons that lead to it


def look_alikes(targets: Sequence[Markers]) -> list[list[int]]:
    """The positions of the targets, in groups that no marker tells apart, such as glibc and musl, or 3.13 and 3.13t."""
    return list(grouped((tuple(markers[key] for key in KEYS), at) for at, markers in enumerate(targets)).values())


def markers_for(groups: Sequence[Sequence[int]], targets: Sequence[Markers]) -> list[str]:
    """A marker for each group of positions among the targets. A group of all targets gets an empty one.

    Targets that are `look_alikes` must be in the same group.
    """
    numbers = {position: number for number, group in enumerate(groups) for position in group}
    rows = [(markers, numbers.get(position)) for position, markers in enumerate(targets)]
    choices = (keys for count in range(len(KEYS) + 1) for keys in combinations(KEYS, count))
    tree = _tree(rows, next(keys for keys in choices if _suffice(keys, rows)))
    return [
        _joined([" and ".join(comparisons) for comparisons, entry in tree if entry == number], "or")
        for number in range(len(groups))
    ]


def conditional_markers(groups: Sequence[Mapping[int, Condition]], targets: Sequence[Markers]) -> list[str]:
    """As `markers_for`, where a target may need its entry only under a condition, such as on some patch releases."""
    plain = markers_for([list(group) for group in groups], targets)

    def marker_of(number: int) -> str:
        group = groups[number]
        conditions = sorted(set(group.values()) - {ALWAYS}, key=as_marker)
        if not conditions:
            return plain[number]
        # Mostly one marker of a package's says it all, as `python_full_version < '3.11.3'` does for 3.10 to 3.12.
        text = as_marker(conditions[0])
        agrees = [condition_of(text, target) == group.get(at, NEVER) for at, target in enumerate(targets)]
        if all(agrees[at] for at in group):
            return text if all(agrees) and len(groups) == 1 else _joined([plain[number], text], "and")
        # Otherwise the targets with each condition get a marker, as if they had an entry to themselves.
        parts = grouped((group[at], at) for at in sorted(group, key=lambda at: as_marker(group[at])))
        others = [list(other) for other in groups if other is not group]
        pairs = zip(markers_for([*parts.values(), *others], targets), parts, strict=False)
        return _joined([_joined([part, as_marker(condition)], "and") for part, condition in pairs], "or")

    return list(map(marker_of, range(len(groups))))


def _joined(markers: Sequence[str], word: str) -> str:
    """Markers joined by `and` or `or`, in brackets where they hold the other word. Empty ones are left out."""
    parts = list(filter(None, markers))
    other = " or " if word == "and" else " and "
    return f" {word} ".join(f"({part})" if len(parts) > 1 and other in part else part for part in parts)


def _suffice(keys: Sequence[str], rows: Sequence[_Row]) -> bool:
    """Whether targets that are the same in these markers have the same entry."""
    pairs = {(tuple(markers[key] for key in keys), entry) for markers, entry in rows}
    return len(pairs) == len({values for values, _ in pairs})


def _tree(rows: Sequence[_Row], keys: Sequence[str]) -> _Tree:
    """The decision tree that leads each target to its entry by these markers, asked in this order."""
    if len({entry for _, entry in rows}) == 1:
        return (((), rows[0][1]),)
    key, *rest = keys
    values = dict.fromkeys(markers[key] for markers, _ in rows)
    below = {value: _tree([row for row in rows if row[0][key] == value], rest) for value in values}
    branches = _by_range(key, below) if key == "python_version" else _by_name(key, below)
    return tuple((first + comparisons, entry) for first, tree in branches for comparisons, entry in tree)


def _by_range(key: str, below: Mapping[str, _Tree]) -> Iterator[tuple[tuple[str, ...], _Tree]]:
    """A branch for each run of versions that lead to the same. The first and the last are open-ended."""
    starts = [next(run) for _, run in groupby(sorted(below, key=Version), below.get)]
    for at, start in enumerate(starts):
        lower = [f"{key} >= '{start}'"] if at else []
        upper = [f"{key} < '{end}'" for end in starts[at + 1 : at + 2]]
        yield (*lower, *upper), below[start]


def _by_name(key: str, below: Mapping[str, _Tree]) -> Iterator[tuple[tuple[str, ...], _Tree]]:
    """A branch for each value. Those that lead to the commonest outcome share one, which takes all other values too."""
    trees = list(below.values())
    usual = max(trees, key=lambda tree: (trees.count(tree), tree == (((), None),)))
    named = {value: tree for value, tree in below.items() if tree != usual}
    yield tuple(f"{key} != '{value}'" for value in named), usual
    yield from (((f"{key} == '{value}'",), tree) for value, tree in named.items())
