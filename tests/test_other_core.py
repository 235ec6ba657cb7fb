"""Long computations go to child processes, which are kept for the next one and never change a result."""

import os
import signal

import pytest

from abisolve.util import other_core
from abisolve.util.other_core import computed, stop_children
from kit.wheels import wheel

LARGE = 4 << 20


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(other_core, "_CORES", 2)
    stop_children()
    yield
    stop_children()


def test_small_work_stays_here_until_a_child_pays_and_then_shares_one():
    places = [computed(os.getpid, tuple, 600_000) for _ in range(6)]
    assert places[:3] == [os.getpid()] * 3
    assert len(set(places[3:]) - {os.getpid()}) == 1
    stop_children()
    with pytest.raises(ProcessLookupError):
        os.kill(places[-1], 0)


def test_the_work_of_a_child_that_died_is_done_here():
    os.kill(computed(os.getpid, tuple, LARGE), signal.SIGKILL)
    assert computed(sum, lambda: ([1, 2],), LARGE) == 3
    assert computed(os.getpid, tuple, LARGE) != os.getpid()


def test_an_error_in_a_child_is_raised_here():
    with pytest.raises(ValueError, match="invalid literal"):
        computed(int, lambda: ("x",), LARGE)


def test_a_child_finds_a_dropped_name_and_ends_with_the_lock(index, lock, monkeypatch):
    started, start = [], other_core._start
    monkeypatch.setattr(other_core, "_start", lambda: started.append(start()) or started[-1])
    filler = {f"app/data{number}.py": "# filler\n" * 100_000 for number in range(3)}
    index.add(wheel("app", files={"app/__init__.py": "from base import old", **filler}, requires=["base"]))
    index.add(wheel("base", "1.0", {"base.py": "old = 1"}), wheel("base", "2.0", {"base.py": "new = 1"}))
    assert lock("app").pins["base"] == "1.0"
    assert {child.poll() is not None for child in started} == {True}
