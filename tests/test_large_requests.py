"""The work of an install among many distributions, and of a lock with many forks. It is counted, never timed."""

import re
from collections import Counter
from pathlib import Path

import pytest

from abisolve.resolve import complete_search
from abisolve.solve.linking.linker import Linker
from abisolve.solve.several_targets.forecast import Forecaster
from abisolve.solve.solver import WheelSolver
from kit import crowds
from kit.environments import Environment
from kit.wheels import wheel


@pytest.fixture
def calls(monkeypatch):
    """How many solves there were, how many whole sets were judged, and how many steps the complete search took."""
    counts = Counter()

    def count(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **more: counts.update([name]) or method(*given, **more))

    count(WheelSolver, "solve"), count(Linker, "links"), count(complete_search._Resolution, "_attempt_to_pin_criterion")
    return counts


@pytest.mark.parametrize("cause", ["pins", "symbols"])
def test_the_search_does_not_grow_with_the_environment(index, install, calls, cause):
    counts = []
    for size in (5, 15):
        crowd = crowds.crowd(cause, size, replaced=4, linked=True)
        index.add(*crowd.installed, *crowd.others)
        calls.clear()
        lines = install(Environment(f"env{size}", *crowd.installed), "-n", "app").out.splitlines()
        assert {line.split()[1] for line in lines if line.startswith("replace ")} == crowd.replaced
        counts.append(dict(calls))
    assert counts[0] == counts[1]
    assert counts[0]["solve"] <= len(crowd.replaced) + 2


def test_a_pin_that_no_release_of_a_dependent_allows_is_given_up_at_once(index, install, calls):
    crowd, steps = crowds.crowd("names", 3, replaced=2), []
    index.add(*crowd.installed, *crowd.others, wheel("rest0", "2.0"))
    environment = Environment("env", *crowd.installed)
    for name, releases in (("few", 2), ("many", 8)):
        index.add(*(wheel(name, f"{n}.0", requires=["rest0>=2"]) for n in range(releases)))
        calls.clear()
        assert install(environment, "-n", "app", name).out.endswith("add 2 packages and replace 3\n")
        steps.append(calls["_attempt_to_pin_criterion"])
    assert steps[0] == steps[1]


def test_each_of_several_distributions_with_the_same_cap_is_replaced(index, install):
    old, new = ([wheel(name, f"{n}.0", requires=[f"core<{n + 1}"]) for name in "abc"] for n in (1, 2))
    index.add(*old, *new, wheel("core", "1.0"), wheel("core", "2.0"))
    environment = Environment("env", wheel("core", "1.0"), *old)
    assert install(environment, "-n", "core>=2").out.endswith("it would add 0 packages and replace 4\n")


FOUR_TARGETS = "--platforms=macos,windows", "--python-versions=3.10,3.12"


def without_forecasts(lock, monkeypatch, request, *options):
    """The lock that full solves alone give."""
    Path("requirements.txt").unlink()
    monkeypatch.setattr(Forecaster, "outcome", lambda *_: None)
    return lock(request, *options, "--cache-dir=other").text


@pytest.mark.parametrize("shape", ["chain", "app"])
def test_a_target_is_solved_twice_however_many_forks_there_are(index, lock, calls, monkeypatch, shape):
    dists, request = crowds.forked(list(crowds.FORKS), forks=6, size=6, shape=shape)
    index.add(*dists)
    text = lock(request, *FOUR_TARGETS).text
    assert calls["solve"] <= 2 * 4
    assert text == without_forecasts(lock, monkeypatch, request, *FOUR_TARGETS)


@pytest.mark.parametrize("is_misled", [False, True])
def test_a_fork_stays_if_the_older_release_does_not_import(index, lock, monkeypatch, is_misled):
    """Python 3.11 has no binhex. A forecast that misses it costs time, and does not reach the lock."""
    if is_misled:
        monkeypatch.setattr(Forecaster, "_is_sound", lambda *_: True)
    index.add(wheel("app", "1.0", {"app/__init__.py": "import binhex"}), wheel("app", "2.0", requires_python=">=3.11"))
    assert re.findall(r"^app==(\S+)", lock("app", "--python-versions=3.10,3.11").text, re.M) == ["1.0", "2.0"]
