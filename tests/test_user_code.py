"""`--code` makes the user's scripts roots. Running them on the installed lock is the judge."""

import json
from pathlib import Path

import pytest

from abisolve.facts.extract.names.platforms import platform_bit
from abisolve.facts.extract.names.script_needs import ScriptNeeds
from abisolve.solve.solver import WheelSolver
from kit.environments import Environment
from kit.managers import Project, bounds
from kit.wheels import addon, sdist, tree, wheel

LAZY = "def __getattr__(name):\n    if name in _TABLE:\n        return 1\n    raise AttributeError(name)\n_TABLE = {}\n"


def library(version, names, name="lib", **more):
    return wheel(name, version, {f"{name}/__init__.py": "".join(f"{each} = 1\n" for each in names.split())}, **more)


def write(**scripts):
    tree(Path.cwd(), {f"{name.replace('__', '/')}.py": code for name, code in scripts.items()})


def running(*paths):
    steps = "sys.path.insert(0, os.path.dirname(path)); runpy.run_path(path, run_name='__main__')"
    return f"import os, runpy, sys\nfor path in {[str(Path(path).absolute()) for path in paths]}: {steps}"


@pytest.fixture
def lib(index):
    index.add(library("1.0", "ancient old"), library("2.0", "old"), library("2.1", "old"), library("3.0", "new"))
    return index


@pytest.mark.parametrize(
    ("code", "needs"),
    [
        ("import a\nif __name__ == '__main__':\n    a.b\nelse:\n    a.c", {"a": 2, "a:b": 2}),
        ("import a\nfor x in y:\n    with open(x):\n        a.b", {"a": 2, "a:b": 2}),
        ("import a\ndef f():\n    from a import b\n    a.c", {"a": 2, "a:b": 1, "a:c": 0}),
        ("if args.plot:\n    import a", {"a": 0}),
        ("try:\n    import a\nexcept ImportError:\n    import b", {}),
        ("try:\n    import a\nexcept KeyboardInterrupt:\n    pass", {"a": 2}),
        ("with suppress(Exception):\n    import a", {}),
        (
            "import a\nx = a.b if hasattr(a, 'b') else a.c\nif a.__version__ < '2':\n    a.d",
            {"a": 2, "a:__version__": 2},
        ),
        ("import a\ndef f():\n    if hasattr(a, 'b'):\n        return a.b\n    return a.c", {"a": 2}),
        ("import sys\nif sys.platform == 'win32':\n    import a\nif TYPE_CHECKING:\n    import b", {}),
        ("from a import b\nb = b.load()\nb.c\nfrom . import d\nd.e", {"a:b": 2}),
        ("import a\nprint 'Python 2'", {}),
    ],
)
def test_what_a_script_needs(code, needs):
    assert ScriptNeeds("a.py", code.encode(), platform_bit("linux", 12)).needs == needs


def test_a_script_holds_its_provider_and_check_agrees(lib, lock, abisolve):
    write(train="import lib\nif __name__ == '__main__':\n    lib.old")
    assert lock("lib").pins == {"lib": "3.0"}
    checked = abisolve("check", "requirements.txt", "--code", "train.py", "--json")
    [fault] = checked.json["faults"]
    assert (checked.code, fault["path"], fault["status"], fault["symbols"]) == (1, "train.py", "error", ["lib.old"])

    outcome = lock("lib", "--code", "train.py")
    assert (outcome.pins, outcome.runs(running("train.py"))) == ({"lib": "2.1"}, True)
    assert "moved: lib 2.1 (not 3.0), held by train.py" in outcome.err
    assert "held by train.py: not 3.0, where train.py needs lib.old, which lib 3.0 lacks" in (text := outcome.text)
    assert (abisolve("check", "requirements.txt").code, lock("lib").text) == (0, text)

    write(train="from lib import new")  # the kept pin has to go up
    assert lock("lib").pins == {"lib": "3.0"}


def test_releases_with_no_wheel_do_not_hide_the_one_that_has_a_name(index, lock):
    index.add(library("0.1", ""), library("1.0", "old"), sdist("lib", "1.1"), library("2.0", ""), library("3.0", ""))
    write(train="from lib import old")
    assert lock("lib", "--code", "train.py").pins == {"lib": "1.0"}


def test_a_notebook_carries_on_after_a_failing_cell(lib, lock):
    cells = ["%matplotlib inline\nfrom lib import typo", "raise Stop", "x = = 1", "import lib", "lib.old"]
    Path("a.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]}))
    outcome = lock("lib", "--code", "a.ipynb")
    assert outcome.pins == {"lib": "2.1"}
    assert "a.ipynb needs lib.typo, which lib 2.1 lacks; no release was found" in outcome.err


def test_most_scripts_are_met_and_the_rest_are_named(lib, lock, abisolve):
    write(a="from lib import old", b="from lib import old", c="from lib import new", d="from lib import ancient, typo")
    write(e="import lib\nprint 'Python 2'", f="def f(:")
    outcome = lock("lib", "--code", ".")
    assert (outcome.pins, outcome.runs(running("a.py", "b.py"))) == ({"lib": "2.1"}, True)
    assert "warning: c.py needs lib.new, which lib 2.1 lacks; that takes lib>=3.0" in outcome.err
    assert "warning: d.py needs lib.typo" in outcome.err
    assert "e.py (and 1 more) is not valid Python 3" in outcome.err
    assert abisolve("check", "requirements.txt").code == 0
    assert lock("lib", "--code=a.py", "--code=c.py", "--upgrade").pins == {"lib": "3.0"}


def test_few_of_many_releases_are_read(index, lock):
    index.add(*(library(f"{number}.0", "old" if number < 40 else "new") for number in range(1, 151)))
    write(a="from lib import old", b="from lib import typo")
    assert lock("lib", "--code", ".").pins == {"lib": "39.0"}
    assert len({request.path for request in index.log if request.path.endswith(".whl")}) < 30


def test_scripts_that_want_the_same_cost_one_solve(lib, lock, monkeypatch):
    solves, real = [], WheelSolver.solve
    monkeypatch.setattr(WheelSolver, "solve", lambda *given, **more: solves.append(1) or real(*given, **more))
    write(**{f"script{number}": "from lib import old" for number in range(20)})
    assert (lock("lib>=3", "--code", ".").pins, len(solves)) == ({"lib": "3.0"}, 2)


def test_a_pin_refuses_a_named_script_and_gives_up_one_in_a_folder(lib, lock, refused, abisolve):
    write(train="from lib import old")
    error = refused(1, "lib>=3", "--code", "train.py")
    assert "train.py needs lib.old, which lib 3.0 lacks" in error
    assert "warning: train.py needs lib.old" in lock("lib>=3", "--code", ".").err
    assert abisolve("check", "requirements.txt").code == 0
    assert lock("lib>=3", "--code", ".", "--strict").code == 1


def test_an_sdist_is_no_cure_and_other_scripts_are_still_met(lib, lock):
    lib.add(library("1.0", "old", "far", tag="cp27-cp27m-win32"), sdist("far", "1.0"), library("2.0", "", "far"))
    write(a="from far import old", b="from lib import old")
    assert "that takes far<2, which has no wheel for the target" in lock("far", "--code", "a.py").err
    assert lock("lib\nfar", "--code", ".").pins == {"far": "2.0", "lib": "2.1"}


def test_a_module_that_makes_names_needs_a_witness(index, lock):
    index.add(library("1.0", "old"), wheel("lib", "2.0", {"lib/__init__.py": LAZY}))
    write(a="import lib\nlib.unheard_of")
    outcome = lock("lib", "--code", ".")
    assert (outcome.pins, "warning" in outcome.err) == ({"lib": "2.0"}, False)
    write(a="import lib\nlib.old")
    assert lock("lib").pins == {"lib": "1.0"}


def test_in_a_function_an_import_moves_a_pin_and_an_attribute_warns(lib, lock):
    write(a="import lib\ndef f():\n    return lib.old + lib.ancient", b="import lib\nlib.patched = 1\nlib.patched")
    outcome = lock("lib", "--code", ".")
    assert (outcome.pins, outcome.err.count("warning")) == ({"lib": "3.0"}, 1)
    assert "if that runs, add lib<2" in outcome.err
    write(a="def f():\n    from lib import old\nf()")
    assert lock("lib").runs(running("a.py", "b.py"))


def test_a_module_that_a_script_imports_is_a_root(lib, lock):
    files = {"top/__init__.py": "", "top/_deep/__init__.py": "", "top/_deep/api.py": "from lib import old"}
    lib.add(wheel("top", "1.0", files, requires=["lib"]))
    write(a="import top._deep.api")
    assert lock("top").pins["lib"] == "3.0"
    assert lock("top", "--code", "a.py").runs(running("a.py"))


def test_absent_modules_are_one_warning_or_are_added(lib, lock):
    lib.add(wheel("setuptools", "81", {"pkg_resources/__init__.py": ""}), library("82", "", "setuptools"))
    write(a="import pkg_resources", b="import cv2, imp\nfrom wandb import init", setup="import Cython, yaml")
    write(tests__test_a="import pytest", docs__conf="import sphinx")
    outcome = lock("lib", "--code", ".", "--python-version", "3.12")
    assert outcome.pins == {"lib": "3.0", "setuptools": "81"}
    warnings = [line.strip() for line in outcome.err.splitlines() if "warning" in line]
    assert warnings == [
        "warning: b.py imports cv2 and wandb, which none of the wheels has",
        "warning: b.py needs imp, and Python 3.11 is the last to have that",
    ]
    assert outcome.runs(running("a.py"))


def test_the_users_modules_come_first_and_are_followed(lib, lock):
    lib.add(library("1.0", "load", "datasets"), library("2.0", "", "datasets"))
    write(app__train="import parser, utils.io\nfrom datasets import load", app__parser="", app__datasets="load = 1")
    write(app__utils__io="from . import more", app__utils__more="from lib import old", app__dead="import gone")
    Path("app/lib").mkdir()  # a bare folder does not hide a package
    outcome = lock("lib\ndatasets", "--code", "app/train.py")
    assert (outcome.pins, "warning" in outcome.err) == ({"datasets": "2.0", "lib": "2.1"}, False)
    assert outcome.runs(running("app/train.py"))


def test_an_environment_is_checked_and_mended(lib, install, abisolve):
    lib.add(wheel("other"))
    write(train="from lib import old")
    environment = Environment("env", library("3.0", "new"))
    checked = abisolve("check", "--python", environment.folder, "--code", ".")
    assert (checked.code, "train.py needs lib.old" in checked.out) == (1, True)
    assert "lib==2.1" in checked.out + checked.err
    assert install(environment, "other", "--code", ".").code == 0
    assert (environment.versions["lib"], environment.error(running("train.py"))) == ("2.1", None)
    assert abisolve("check", "--python", environment.folder, "--code", ".").code == 0


def test_fix_offers_the_option_and_keeps_its_bound_while_it_is_needed(lib, abisolve, monkeypatch):
    lib.add(library("1.0", "old", "far"), library("2.0", "", "far"))
    project = Project("uv", lib, monkeypatch)
    project.write("lib", "far>=2")
    project.run("lock")
    write(train="from lib import old", dead="from far import old", other="")
    assert "`abisolve fix --code .` mends that" in abisolve("fix").err
    assert bounds(abisolve("fix", "--code", ".", "--json")) == {"lib<3": "added"}
    assert ", code): held by your code: train.py needs lib.old" in project.manifest.read_text()
    assert project.import_error(running("train.py")) is None
    for options in ((), ("--code", "."), ("--code", "other.py")):
        assert bounds(abisolve("fix", "--json", *options)) == {"lib<3": "kept"}
    write(train="import lib")
    assert bounds(abisolve("fix", "--code", ".", "--json")) == {"lib<3": "removed"}


def test_code_that_cannot_be_judged_is_not_passed_over_silently(lib, cores, lock, abisolve):
    write(train="from lib import old")
    assert "left out of --code: everything" in lock("lib", "--code", ".", "--no-abi").err
    path = addon("1.0", "core_c").save(Path("wheels"))
    outcome = abisolve("check", path, "--against", "core", "--code", ".")
    assert "left out of --code: everything" in outcome.out + outcome.err
