"""The work of an install among many distributions, and of a lock with many forks. It is counted, never timed."""

from collections import Counter

import pytest

from abisolve.resolve.candidates import CandidateFinder
from abisolve.solve.linking.linker import Linker
from abisolve.solve.solver import WheelSolver
from kit import crowds
from kit.environments import Environment
from kit.wheels import wheel


@pytest.fixture
def calls(monkeypatch):
    """How many solves there were, how many whole sets were judged, and how often a project's files were looked for."""
    counts = Counter()

    def count(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **more: counts.update([name]) or method(*given, **more))

    count(WheelSolver, "solve"), count(Linker, "links"), count(CandidateFinder, "matches")
    return counts


@pytest.mark.parametrize("cause", ["pins", "symbols", "names"])
def test_the_search_does_not_grow_with_the_environment(index, install, calls, cause):
    counts = []
    for size in (6, 24):
        crowd = crowds.crowd(cause, size, replaced=4, linked=True)
        index.add(*crowd.installed, *crowd.others)
        calls.clear()
        lines = install(Environment(f"env{size}", *crowd.installed), "-n", "app").out.splitlines()
        assert {line.split()[1] for line in lines if line.startswith("replace ")} == crowd.replaced
        counts.append(dict(calls))
    assert counts[0] == counts[1]
    assert counts[0]["solve"] <= len(crowd.replaced) + 2


def test_each_of_several_distributions_with_the_same_cap_is_replaced(index, install):
    old, new = ([wheel(name, f"{n}.0", requires=[f"core<{n + 1}"]) for name in "abc"] for n in (1, 2))
    index.add(*old, *new, wheel("core", "1.0"), wheel("core", "2.0"))
    environment = Environment("env", wheel("core", "1.0"), *old)
    assert install(environment, "-n", "core>=2").out.endswith("it would add 0 packages and replace 4\n")
