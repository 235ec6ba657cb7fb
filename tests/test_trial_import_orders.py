"""Failures that a trial sees only when two packages are imported in one process."""

import pytest

from kit.native import SUFFIX, library, module
from kit.wheels import package


def by_ctypes(name, version, defines, needs):
    """A package whose lazy part opens its own copy of a library and then a user of that, where no model sees it."""
    load = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'user.dat'))"
    files = {
        f"{name}/part/__init__.py": load,
        f"{name}/part/fast{SUFFIX}": module("fast"),
        f"{name}/part/user.dat": library(uses=needs, needs=["libtwin.so.1"], runpath="$ORIGIN"),
        f"{name}/part/libtwin.so.1": library("libtwin.so.1", defines),
    }
    return package(name, version, files=files)


def test_a_library_that_another_package_has_loaded_first(index, lock, abisolve):
    """`aaa` and `zzz` have the good copy, so it is not enough to import all in one order and then in the other."""
    index.add(by_ctypes("older", "1.0", "old", "old"), by_ctypes("newer", "1.0", "old new", "new"))
    index.add(by_ctypes("aaa", "1.0", "old new", "old"), by_ctypes("zzz", "1.0", "old new", "old"))
    assert lock("aaa\nnewer\nolder\nzzz").runs("import newer.part, older.part")
    outcome = abisolve("verify", "requirements.txt", "--json")
    (failure,) = outcome.json["failures"]
    assert (outcome.code, failure["path"], failure["providers"]) == (1, "newer.part.fast", ["older"])
    assert failure["error"].startswith("after `import older.part.fast`: OSError")
    assert outcome.json["false_alarms"] == []


def test_two_copies_that_serve_each_other_are_no_fault(index, lock):
    index.add(by_ctypes("one", "1.0", "old", "old"), by_ctypes("two", "1.0", "old new", "old"))
    assert lock("one\ntwo", "--verify", "--strict").code == 0


@pytest.mark.parametrize(("first", "second"), [("aaa", "zzz"), ("zzz", "aaa")])
def test_a_clash_in_either_order_is_mended(index, lock, first, second):
    index.add(package(first, "1.0"), package(first, "2.0", before="os.taken = True"), package("middle"))
    index.add(package(second, before="if hasattr(os, 'taken'): os.abort()"))
    outcome = lock("aaa\nmiddle\nzzz", "--verify")
    assert outcome.pins == {first: "1.0", "middle": "1.0", second: "1.0"}
    assert f"`import {first}, {second}` was seen to fail" in outcome.text


def test_a_clash_that_nothing_mends_can_be_allowed(index, lock, refused):
    index.add(*(package(name, before="assert not hasattr(os, 'taken'); os.taken = True") for name in ("one", "two")))
    assert "`import one, two` fails" in refused(1, "one\ntwo", "--verify")
    assert lock("one\ntwo", "--verify", "--strict", "--allow-unlinked=one", "--allow-unlinked=two").code == 0


def test_python_code_that_insists_on_an_order_is_only_told_of(index, lock):
    """setuptools raises an AssertionError after `import pip`."""
    index.add(package("one", before="os.taken = True"), package("two", before="assert not hasattr(os, 'taken')"))
    outcome = lock("one\ntwo", "--verify")
    assert (outcome.code, "and not in the other: after `import one`: AssertionError" in outcome.err) == (0, True)


def test_the_orders_take_two_more_processes(index, lock, abisolve, tmp_path):
    names, log = [f"app{number}" for number in range(6)], tmp_path / "processes"
    index.add(*(package(name, before=f"print(os.getpid(), file=open({str(log)!r}, 'a'))") for name in names))
    lock("\n".join(names))
    assert abisolve("verify", "requirements.txt").code == 0
    assert len(set(log.read_text().split())) == len(names) + 2
