"""A module that its package imports with no guard is a fault, though `import package` does not reach it."""

from pathlib import Path

import pytest

from kit import real
from kit.native import SUFFIX, module
from kit.wheels import core, package

PLAIN = "from demo import _fast"
TRY = "try:\n    {}\nexcept ImportError:\n    pass"


def demo(files, version="1.0", uses="core_b", needs=("libcore.so",)):
    """A package whose `_fast` needs core 2 or 3."""
    sources = {f"demo/{path}": text for path, text in files.items()}
    fast = {f"demo/_fast{SUFFIX}": module("_fast", uses, needs)}
    return package("demo", version, module(), sources | fast, requires=["core"], before="import core")


def environment(*dists):
    Path("wheels.txt").write_text("".join(f"{dist.save(Path.cwd() / 'wheels')}\n" for dist in dists))
    return real.environment(Path.cwd() / "env", "wheels.txt")


UNGUARDED = {
    "a module": {"table.py": PLAIN},
    "a subpackage": {"table/__init__.py": "from .ops import *", "table/ops.py": "from .. import (  # (c)\n_fast)"},
    "through a private module": {"table.py": "from . import _impl", "_impl.py": "import demo._fast as fast"},
    "raised again": {"table.py": f"try:\n    {PLAIN}\nexcept ImportError as error:\n    raise OSError from error"},
    "another error is caught": {"table.py": f"try:\n    {PLAIN}\nexcept KeyError:\n    pass"},
    "swig": {"table.py": "if __package__:\n    from . import _fast\nelse:\n    import _fast"},
    "this platform": {"table.py": f"import sys\nif sys.platform != 'win32':\n    {PLAIN}"},
    "import_module": {"table.py": "import importlib\nfast = importlib.import_module('demo._fast')"},
    "tried elsewhere too": {"table.py": PLAIN, "other.py": TRY.format(PLAIN)},
}
GUARDED = {
    "try": {"table.py": TRY.format(PLAIN)},
    "suppress": {"table.py": f"import contextlib\nwith contextlib.suppress(ImportError):\n    {PLAIN}"},
    "a wrapper that is tried": {"table.py": TRY.format("from . import speedups"), "speedups.py": PLAIN},
    "a subpackage that is tried": {
        "table.py": TRY.format("from . import gpu"),
        "gpu/__init__.py": "from . import ops",
        "gpu/ops.py": f"import demo.gpu\n{PLAIN}",
    },
    "a function": {"table.py": f"def fast():\n    {PLAIN}"},
    "a condition": {"table.py": f"import os\nif os.environ.get('DEMO_FAST'):\n    {PLAIN}"},
    "another platform": {"table.py": f"import sys\nif sys.platform == 'win32':\n    {PLAIN}"},
    "type checking": {"table.py": f"import typing\nif typing.TYPE_CHECKING:\n    {PLAIN}"},
    "tests": {"table.py": "", "tests/test_fast.py": PLAIN, "conftest.py": PLAIN},
    "a helper of tests": {"table.py": "", "_helper.py": PLAIN, "tests/test_fast.py": "import demo._helper"},
}


@pytest.mark.parametrize("files", [*UNGUARDED.values(), *GUARDED.values()], ids=[*UNGUARDED, *GUARDED])
def test_it_is_a_fault_exactly_if_a_real_import_fails(check, tmp_path, files):
    dists = [demo(files), core("4.0", "core_c")]
    fails = real.python("import demo.table", real.unpack(dists, tmp_path / "site")) is not None
    assert fails == (files in UNGUARDED.values())
    assert [fault["status"] for fault in check(dists).json["faults"]] == ["error" if fails else "lost"]


@pytest.fixture
def table(cores):
    cores.add(demo({"table.py": PLAIN}))
    return cores


def test_lock_refuses_and_names_both_ways_out(table, lock, refused):
    said = refused(1, "demo\ncore==4.0")
    assert ("write core==3.0" in said, "--allow-unlinked demo" in said) == (True, True)
    assert lock("demo\ncore==4.0", "--allow-unlinked", "demo").pins["core"] == "4.0"
    assert lock("demo\ncore", "--upgrade").runs("import demo.table")


def test_check_of_a_lock_and_of_an_environment(table, abisolve):
    python = environment(demo({"table.py": PLAIN}), core("4.0", "core_c"))
    # An earlier release wrote such a note.
    Path("pins.txt").write_text(f"core==4.0\ndemo==1.0\n    # abisolve: lost: demo/_fast{SUFFIX}: it needs a symbol\n")
    for subject in ("pins.txt", f"--python={python}"):
        outcome = abisolve("check", subject)
        assert (outcome.code, "--allow-unlinked demo" in outcome.out) == (1, True)
        assert abisolve("check", subject, "--allow-unlinked", "demo").code == 0


def test_install_neither_brings_the_fault_nor_leaves_it(table, abisolve):
    python = environment(core("4.0", "core_c"))
    assert abisolve("install", f"--python={python}", "demo", "core==4.0").code == 1
    assert abisolve("install", f"--python={python}", "demo", "core==4.0", "--allow-unlinked", "demo").code == 0
    assert abisolve("install", f"--python={python}", "demo").code == 0
    assert abisolve("check", f"--python={python}", "--strict").code == 0


@pytest.mark.parametrize(
    "needs", [{"uses": "core_never"}, {"uses": "", "needs": ["libabsent.so.1"]}, {"uses": "nowhere", "needs": []}]
)
def test_what_no_versions_would_save_is_only_lost(cores, lock, abisolve, needs):
    cores.add(demo({"table.py": PLAIN}, **needs))
    assert lock("demo\ncore==4.0").code == 0
    Path("pins.txt").write_text("core==4.0\ndemo==1.0\n")
    assert [abisolve("check", name).code for name in ("requirements.txt", "pins.txt")] == [0, 0]


def test_install_goes_on_beside_a_module_that_no_versions_would_save(cores, abisolve):
    cores.add(demo({"table.py": PLAIN}, uses="core_never"))
    python = environment(core("4.0", "core_c"))
    assert [abisolve("install", f"--python={python}", "demo").code for _ in range(2)] == [0, 0]


def test_another_release_of_the_package_itself_may_save_it(cores, lock, abisolve):
    cores.add(demo({"table.py": PLAIN}, "1.0", "", ()), demo({"table.py": PLAIN}, "2.0", "nowhere", ()))
    assert "write demo==1.0" in lock("demo==2.0").err
    Path("pins.txt").write_text("core==4.0\ndemo==2.0\n")
    assert abisolve("check", "pins.txt").code == 1


def test_a_module_that_is_lost_anyway_does_not_hide_one_that_is_not(cores, lock):
    files = {"table.py": PLAIN, "extra.py": "from . import _extra"}
    cores.add(demo(files | {f"_extra{SUFFIX}": module("_extra", "core_never", ["libcore.so"])}))
    outcome = lock("demo\ncore==4.0")
    assert (outcome.code, "write core==3.0" in outcome.err) == (1, True)
    assert lock("demo").runs("import demo.table")
