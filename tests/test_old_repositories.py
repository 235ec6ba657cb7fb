"""Pins that have wheels only for other Pythons, `--python-version auto`, and a `-P` that moves nothing."""

import io
import platform
import sys
from pathlib import Path

import pytest

from abisolve.operations import newest_python
from kit.native import module
from kit.wheels import addon, buildable, metadata, sdist, tree, wheel

LINUX = f"manylinux_2_17_{platform.machine()}"
HERE = sys.version_info.minor
AUTO = "--python-version", "auto"
GOES_ON = """
class Build(build_ext):
    def run(self):
        try:
            build_ext.run(self)
        except Exception as error:
            print(error)
"""


def wheels(name, version, minors, requires=(), system=LINUX, **page):
    return [wheel(name, version, None, requires, tag=f"cp3{n}-cp3{n}-{system}", **page) for n in minors]


def native_sdist(name, version, **files):
    """An sdist whose requirements take a build, which leaves a mark."""
    mark = f"open({str(Path('built').absolute())!r}, 'w').close()"
    return sdist(name, version, files=buildable(name, prelude=mark, version=version) | {"ext.c": ""} | files)


def stated_sdist(name, version, files):
    return sdist(name, version, files={"PKG-INFO": metadata(name, version)} | files)


@pytest.fixture
def old(index):
    index.add(*wheels("array", "1.0", [8, 9, 10]), native_sdist("array", "1.0"), *wheels("array", "2.0", [10, HERE]))
    index.add(*wheels("tensor", "1.0", [9, 10]), wheel("app", requires=["array<2"]))
    return index


def python_of(outcome):
    return outcome.text.partition("CPython ")[2].split()[0]


def test_pins_without_wheels_end_before_any_build(old, refused):
    said = refused(1, "array==1.0\ntensor==1.0")
    assert f"array 1.0 and tensor 1.0 have no wheels for Python 3.{HERE}; these have wheels for 3.9 and 3.10\n" in said
    assert "requirements.in:1 requires array==1.0: wheels for 3.8, 3.9 and 3.10" in said
    assert "--python-version auto" in said
    assert "--no-binary" not in said  # tensor has no sdist
    assert "patch release" not in refused(1, "tensor", "--python-version", "3.12")
    assert "app 1.0 requires array<2" in refused(1, "app")
    assert not Path("built").exists()


@pytest.mark.parametrize("options", [(), AUTO])
def test_a_request_that_no_python_meets_builds_nothing_either(old, refused, options):
    old.add(*wheels("win32", "1.0", [9, 10], system="win_amd64"))
    assert "each file of win32 1.0 is for another" in refused(1, "array==1.0\nwin32==1.0", *options)
    assert not Path("built").exists()


def test_a_repository_with_only_a_requirements_txt_keeps_it(old, abisolve):
    Path("requirements.txt").write_text("array==1.0\n")
    command = abisolve("lock").err.split("`")[1].split()[1:]
    assert abisolve(*command, *AUTO).code == abisolve("check", "requirements.lock").code == 0
    assert Path("requirements.txt").read_text() == "array==1.0\n"


def test_the_way_to_compile_all_the_same_works(old, lock):
    assert "--no-binary array" in lock("array==1.0").err
    assert lock("array==1.0", "--no-binary", "array").pins == {"array": "1.0"}
    assert Path("built").exists()
    assert lock("array==1.0").pins == {"array": "1.0"}  # the lock has accepted it


def test_another_tools_lock_is_told_how_to_move(old, lock):
    Path("requirements.txt").write_text("array==1.0\n")
    assert "-P array" in lock("array").err
    assert python_of(lock("array", *AUTO)) == "3.10"
    assert lock("array", "--python-version", f"3.{HERE}", "-P", "array").pins == {"array": "2.0"}


@pytest.mark.parametrize(
    ("line", "system", "files"),
    [
        ("lib", LINUX, {"ext.c": ""}),  # no other release would do better
        ("lib==1.0", "win_amd64", {"ext.c": ""}),  # every Linux compiles it
        ("lib==1.0", LINUX, {"setup.py": "setup()"}),
        ("lib==1.0", LINUX, {"ext.c": "", "setup.py": "setup(ext_modules=[Extension('e', optional=True)])"}),
        ("lib==1.0", LINUX, {"ext.c": "", "setup.py": GOES_ON}),
    ],
)
def test_an_sdist_that_pip_would_install_is_still_locked(index, lock, line, system, files):
    index.add(*wheels("lib", "1.0", [9], system=system), stated_sdist("lib", "1.0", files))
    assert lock(line).pins == {"lib": "1.0"}


def test_a_setup_py_that_raises_the_compilers_error_again_needs_a_compiler(index, refused):
    index.add(
        *wheels("lib", "1.0", [9]), stated_sdist("lib", "1.0", {"ext.c": "", "setup.py": f"{GOES_ON}{'raise':>17}"})
    )
    assert "it has wheels for 3.9" in refused(1, "lib==1.0")


def test_auto_takes_a_python_of_this_machine_for_a_trial(index, lock, monkeypatch):
    monkeypatch.setattr(newest_python, "installed_pythons", lambda: [(HERE, sys.executable)])
    index.add(*wheels("lib", "1.0", [HERE, HERE + 1]))
    assert python_of(lock("lib", *AUTO, "--verify")) == f"3.{HERE}"


def test_a_failed_build_names_the_pythons_that_need_none(index, refused):
    index.add(*wheels("lib", "1.0", [9, 10]), sdist("lib", files=buildable("lib", prelude="raise SystemExit(1)")))
    assert "lib 1.0 has wheels for Python 3.9 and 3.10; see --python-version auto" in refused(2, "lib")


def test_a_release_that_the_solve_leaves_behind_stops_nothing(old, lock):
    old.add(wheel("tool", "2.0", requires=["array==1.0", "zlib>1"]), wheel("tool", "1.0"), wheel("zlib"))
    assert lock("tool").pins == {"tool": "1.0"}


def test_auto_takes_the_newest_and_stays_with_it(old, lock, abisolve):
    first = lock("app", *AUTO)
    text = first.text
    assert (python_of(first), first.pins["array"]) == ("3.10", "1.0")
    assert "the newest that has wheels of array 1.0" in first.err
    assert "CPython 3.10" in abisolve("check", "requirements.txt").err
    assert abisolve("check", "requirements.txt", *AUTO).code == 0
    old.add(*wheels("array", "1.0", [12]))
    assert lock("app").text == lock("app", *AUTO).text == text
    assert python_of(lock("app", "-U")) == "3.12"
    assert python_of(lock("array==2.0")) == f"3.{HERE}"
    assert not Path("built").exists()


def test_auto_starts_at_the_patch_release_that_a_pin_needs(old, lock, abisolve):
    old.add(*wheels("frame", "1.0", [10, 11], requires_python=">=3.10.2"))
    first = lock("tensor\nframe", *AUTO)
    text = first.text
    assert "it has to be 3.10.2 or later" in first.err
    assert abisolve("check", "requirements.txt").code == 0
    assert lock("tensor\nframe").text == lock("tensor\nframe", *AUTO).text == text


def test_auto_takes_one_python_for_all_platforms(old, lock):
    old.add(*wheels("tensor", "1.0", [9], system="win_amd64"))
    outcome = lock("tensor", *AUTO, "--platforms", f"{LINUX},windows")
    assert "the Python is 3.9, the newest that has wheels of tensor 1.0" in outcome.err


def test_auto_keeps_within_the_project(old, abisolve):
    tree(Path(), {"pyproject.toml": '[project]\nname="p"\nversion="1"\nrequires-python="<3.10"\ndependencies=["app"]'})
    outcome = abisolve("lock", *AUTO)
    assert python_of(outcome) == "3.9"
    assert "the newest that pyproject.toml allows" in outcome.err


def test_auto_does_not_go_back_to_an_ancient_release_for_a_newer_python(old, abisolve, monkeypatch):
    old.add(wheel("tensor", "0.1"), wheel("vision", "0.1"), wheel("vision", "2.0", requires=["tensor"]))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"vision\n")))
    outcome = abisolve("lock", "-", "-o", "requirements.txt", *AUTO)
    assert (python_of(outcome), outcome.pins) == ("3.10", {"vision": "2.0", "tensor": "1.0"})


@pytest.mark.parametrize("place", ["package", "script"])
def test_auto_passes_over_a_python_that_dropped_what_is_imported(index, lock, place):
    code = "from collections import Mapping\n"
    index.add(wheel("lib", files={"lib/__init__.py": code * (place == "package")}))
    tree(Path(), {"main.py": code * (place == "script")})
    outcome = lock("lib", *AUTO, "--code", ".")
    assert python_of(outcome) == "3.9"
    assert "the newest that works, since on 3." in outcome.err


@pytest.mark.parametrize(("line", "expected"), [("lib", "3.9"), ("lib>=2", "3.12")])
def test_auto_goes_back_for_the_release_that_a_script_needs(index, lock, line, expected):
    for version, code, minors in (("1.0", "def old(): ...", [8, 9]), ("2.0", "", [8, 9, 10, 11, 12])):
        index.add(*(wheel("lib", version, {"lib/__init__.py": code}, tag=f"cp3{n}-cp3{n}-{LINUX}") for n in minors))
    tree(Path(), {"main.py": "from lib import old\n"})
    outcome = lock(line, *AUTO, "--code", ".", "-v")
    assert python_of(outcome) == expected
    assert "Python 3.8:" not in outcome.err
    assert "Python 3.11:" not in outcome.err


def test_python_3_15_loads_modules_of_the_free_threaded_stable_abi(index, lock):
    files = {"lib/__init__.py": "from . import _ext", "lib/_ext.abi3t.so": module()}
    index.add(wheel("lib", files=files, tag=f"cp315-abi3.abi3t-{LINUX}"))
    assert lock("lib", "--python-version", "3.15").pins == {"lib": "1.0"}


def test_auto_says_so_if_no_python_has_them_all(old, refused):
    old.add(*wheels("late", "1.0", [12]))
    said = refused(1, "tensor==1.0\nlate==1.0", *AUTO)
    assert "no Python has them all" in said
    assert "give --python-version" not in said
    assert "no project named absent" in refused(1, "absent", *AUTO)


def test_auto_tells_the_fault_on_a_python_that_has_the_wheels(old, refused):
    old.add(wheel("base"), wheel("user", files={"user/__init__.py": "from base import gone"}, requires=["base"]))
    old.add(wheel("base", "0.1", {"base/__init__.py": "gone = 1"}))
    assert "base.gone" in refused(1, "tensor==1.0\nuser\nbase==1.0", *AUTO)


def test_only_lock_takes_auto(old, abisolve):
    Path("pins.txt").write_text("array==2.0\n")
    outcome = abisolve("check", "pins.txt", *AUTO)
    assert (outcome.code, "is for `abisolve lock`" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("request_text", "expected"),
    [
        ("core<3", "core 2.0 is held by requirements.in:1, which requires core<3"),
        ("core\n-c constraints.txt", "core 2.0 is held by constraints.txt:1, which requires core==2.0"),
        ("user==1.0", "core 2.0 is held by user 1.0, which requires core==2.0; requirements.in:1 requires user==1.0"),
        ("addon", "core 3.0 is held by addon 1.0: not 4.0, where"),
        ("core", "core 4.0 is the newest"),
    ],
)
def test_an_upgrade_that_moves_nothing_names_the_holder(cores, lock, request_text, expected):
    cores.add(addon("1.0", "core_b"), wheel("user", requires=["core==2.0"]), wheel("user", "2.0", requires=["core"]))
    Path("constraints.txt").write_text("core==2.0\n")
    assert "not upgraded" not in lock(request_text).err
    assert f"not upgraded: {expected}" in lock(request_text, "-P", "core").err


def test_an_upgrade_that_another_pin_holds_says_what_to_add(index, lock):
    index.add(wheel("base"), wheel("user", requires=["base<2"]))
    lock("user")
    index.add(wheel("base", "2.0"), wheel("user", "2.0", requires=["base"]), wheel("base", "3.0", requires_python="<3"))
    assert "held by user 1.0, which requires base<2; add -P user" in lock("user", "-P", "base", "-q").err
    assert "not upgraded" not in lock("user", "-P", "base", "-P", "user").err
    assert "each file of base 3.0 requires Python <3" in lock("user", "-P", "base").err


def test_an_upgrade_whose_newer_releases_ask_for_more(index, lock):
    index.add(wheel("base"), wheel("base", "2.0"), wheel("user"), wheel("user", "2.0", requires=["base>=2"]))
    lock("base<2\nuser")
    said = lock("base<2\nuser", "-P", "user").err
    assert "user 1.0 is held by base<2 at requirements.in:1:\n    user 2.0: requires base>=2" in said
    index.add(wheel("rival", requires=["base<2"]))
    lock("rival\nuser")
    index.add(wheel("rival", "2.0"))
    assert "held by the lock's base 1.0 and rival 1.0; add -P base -P rival" in lock("rival\nuser", "-P", "user").err
