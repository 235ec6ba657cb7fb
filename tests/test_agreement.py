"""The search for common versions, and the markers of a lock for several targets, against brute force."""

from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.markers import Marker

from abisolve.files.lockfile.target_markers import KEYS, markers_for
from abisolve.solve.several_targets.agreement import agree

NAMES = "a", "b"
SOLUTIONS = st.sets(st.tuples(*[st.integers(1, 4)] * len(NAMES)), min_size=1, max_size=8)


class Target:
    """A target whose every solution is listed. It takes the newest that the limits allow."""

    def __init__(self, solutions):
        self.solutions, self.pins = (
            [dict(zip(NAMES, solution, strict=True)) for solution in sorted(solutions, reverse=True)],
            {},
        )

    def releases(self, limits):
        return next(
            (solution for solution in self.solutions if all(solution[name] in limits[name] for name in limits)), None
        )

    def offers(self, name, limits):
        return {solution[name] for solution in self.solutions}


def forks(chosen):
    return {name for name in NAMES if len({solution[name] for solution in chosen}) > 1}


@settings(max_examples=300)
@given(st.lists(SOLUTIONS, min_size=2, max_size=3))
def test_no_other_choice_has_only_some_of_the_forks(listed):
    targets = list(map(Target, listed))
    limits, unsettled = agree(targets, [[at] for at in range(len(targets))], NAMES, ())
    found = forks([target.releases(limit) for target, limit in zip(targets, limits, strict=True)])
    assert not unsettled
    assert not any(forks(other) < found for other in product(*(target.solutions for target in targets)))


MACHINES = [
    dict(zip(KEYS, values, strict=True))
    for values in product(["linux", "darwin", "win32"], ["3.9", "3.10", "3.13"], ["x86_64", "arm64"])
]


@given(st.dictionaries(st.sampled_from(range(len(MACHINES))), st.integers(0, 3), min_size=2))
def test_a_marker_holds_on_its_targets_alone_and_no_machine_gets_two_entries(entries):
    """`entries` has the number of each target's entry, or 0 for none."""
    targets, numbers = [MACHINES[at] for at in entries], list(entries.values())
    groups = [[at for at, given in enumerate(numbers) if given == number] for number in sorted(set(numbers) - {0})]
    markers = [Marker(text or "os_name != ''") for text in markers_for(groups, targets)]
    assert [[at for at, values in enumerate(targets) if marker.evaluate(values)] for marker in markers] == groups
    for machine in [*MACHINES, dict(zip(KEYS, ["freebsd14", "3.11", "riscv64"], strict=True))]:
        assert sum(marker.evaluate(machine) for marker in markers) in ((0, 1) if 0 in numbers else (1,))
