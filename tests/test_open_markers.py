"""Markers that a described target does not fix, such as those on Python's patch release, stay in the lock."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.markers import Marker

from abisolve.files.lockfile.requirements_txt import read_pins
from abisolve.model.lock import LockedPin
from abisolve.targets import interpreter
from kit.wheels import addon, core, wheel

OLD = "python_full_version < '3.11.3'"
SEVERAL = "--platforms=linux,windows", "--python-versions=3.10,3.11,3.12"


@pytest.fixture
def running(monkeypatch):
    """Have abisolve run on some patch release of 3.11."""
    real = interpreter.running()

    def become(patch):
        markers = {**real.markers, "python_version": "3.11", "python_full_version": f"3.11.{patch}"}
        monkeypatch.setattr(interpreter, "running", lambda: replace(real, markers=markers))

    return become


def markers_in(path="requirements.txt"):
    text = Path(path).read_text()
    if path.endswith(".toml"):
        return {package["name"]: package.get("marker", "") for package in tomllib.loads(text)["packages"]}
    return {pin.name: pin.marker for pin in read_pins(text)}


def installed_on(version, system="linux", path="requirements.txt"):
    machine = {"python_full_version": version, "python_version": version.rpartition(".")[0], "sys_platform": system}
    return {name for name, marker in markers_in(path).items() if not marker or Marker(marker).evaluate(machine)}


@pytest.mark.parametrize(
    "options", [SEVERAL, ["--platforms=linux,macos"], ["--python-version=3.11"], ["--platform=windows"]]
)
def test_the_lock_is_the_same_from_any_patch_release(index, lock, running, options):
    index.add(wheel("redis", requires=[f"timeout; {OLD}"]), wheel("timeout", requires=["helper"]), wheel("helper"))
    index.add(wheel("picky", "1.0"), wheel("picky", "2.0", requires_python=">=3.11.4"))
    texts = []
    for patch in (1, 9):
        running(patch)
        texts.append(lock("redis\npicky", "-U", *options).text)
    assert (texts[0], "picky==2.0" in texts[0]) == (texts[1], False)
    assert markers_in() == {"helper": OLD, "picky": "", "redis": "", "timeout": OLD}


@pytest.mark.parametrize("path", ["requirements.txt", "pylock.toml"])
def test_each_machine_gets_what_pip_would_give_it(index, lock, path):
    needs = [
        "late; python_full_version >= '3.11.5'",
        f"both; {OLD} or sys_platform == 'win32'",
        f"tool[more]; {OLD}",
        "tool",
        "never; python_full_version < '3.10.0'",
    ]
    index.add(wheel("app", requires=needs), wheel("tool", requires=["part; extra == 'more'"]))
    index.add(*map(wheel, ("late", "both", "part", "mine")))
    assert lock("app\nmine; python_full_version == '3.11.4'", *SEVERAL, "-o", path).code == 0
    expected = {
        ("3.10.9", "linux"): {"both", "part"},
        ("3.11.2", "linux"): {"both", "part"},
        ("3.11.4", "linux"): {"mine"},
        ("3.11.4", "win32"): {"mine", "both"},
        ("3.11.5", "linux"): {"late"},
        ("3.12.0", "win32"): {"late", "both"},
    }
    assert {machine: installed_on(*machine, path) - {"app", "tool"} for machine in expected} == expected


def test_a_patch_release_that_is_named_or_that_the_project_starts_at(index, lock):
    index.add(wheel("redis", requires=[f"timeout; {OLD}"], requires_python=">=3.11.2"), wheel("timeout"))
    assert "--python-version 3.11.4" in lock("redis", "--python-version=3.11").err
    assert lock("redis", "--python-version=3.11.3").pins == {"redis": "1.0"}
    Path("pyproject.toml").write_text('[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.11.2"\n')
    assert lock("redis", "--python-version=3.11", "-o", "pylock.toml").code == 0
    assert markers_in("pylock.toml") == {"redis": "", "timeout": OLD}
    assert 'requires-python = ">=3.11.2,<3.12"' in Path("pylock.toml").read_text()


def test_the_release_of_the_system(index, lock):
    """pyobjc requires each framework from some release of macOS on. That of macOS 14 is 23."""
    needs = [f"{name}; platform_release {test}" for name, test in (("old", ">= '12'"), ("new", ">= '24'"))]
    index.add(wheel("objc", requires=[*needs, "gone; platform_release < '12'"]), wheel("old"), wheel("new"))
    index.add(wheel("wsl", requires=["old; 'microsoft' in platform_release"]))
    assert lock("objc", "--platform=macos").code == 0
    assert markers_in() == {"objc": "", "old": "", "new": "'24' <= platform_release"}
    assert lock("wsl", "--platform=linux").code == 0
    assert markers_in() == {"wsl": "", "old": "'microsoft' in platform_release"}


@pytest.mark.parametrize("path", ["requirements.txt", "pylock.toml"])
def test_a_pin_for_later_releases_is_kept_and_checked(index, lock, abisolve, path):
    index.add(wheel("app", requires=["addon; python_full_version >= '3.11.5'"]))
    index.add(core("1.0", "core_a"), addon("1.0", "core_a"))
    options = "--python-version=3.11", "--platform=linux", "-o", path
    assert lock("app", *options).code == 0
    index.add(core("2.0", "core_a"))
    assert lock("app", *options, "--check").code == 0
    assert "checked 3 shared objects" in abisolve("check", path).err


@pytest.mark.parametrize("path", ["requirements.txt", "pylock.toml"])
@pytest.mark.parametrize("options", [SEVERAL, ["--python-version=3.11"]])
def test_patch_releases_that_need_different_versions_get_a_pin_each(index, lock, abisolve, options, path):
    index.add(wheel("app", requires=[f"dep<2; {OLD}", "dep>=2; python_full_version >= '3.11.3'"]))
    index.add(wheel("dep", "1.0"), wheel("dep", "2.0", requires=["part"]), wheel("part"))
    assert lock("app", *options, "-o", path).code == 0
    text = Path(path).read_text()
    pins = list(read_pins(text)) if path.endswith(".txt") else [LockedPin(**row) for row in rows_of(text)]
    for version, expected in (("3.11.2", "app 1.0, dep 1.0"), ("3.11.3", "app 1.0, dep 2.0, part 1.0")):
        machine = {"python_full_version": version, "python_version": "3.11"}
        chosen = (pin for pin in pins if not pin.marker or Marker(pin.marker).evaluate(machine))
        assert ", ".join(f"{pin.name} {pin.version}" for pin in chosen) == expected
    assert markers_in(path)["app"] == ""
    index.add(wheel("dep", "1.5"), wheel("dep", "3.0"))
    assert [abisolve(*words).code for words in (["lock", "--check", "-o", path], ["check", path])] == [0, 0]


def test_the_pins_of_each_range_of_patch_releases_are_checked(index, abisolve):
    index.add(core("1.0", "core_a"), core("2.0", "core_b"), addon("1.0", "core_a"))
    Path("pins.txt").write_text(f"addon==1.0\ncore==1.0; {OLD}\ncore==2.0; python_full_version >= '3.11.3'")
    outcome = abisolve("check", "pins.txt", "--python-version=3.11")
    assert (outcome.code, outcome.out.startswith("with Python 3.11.3: addon 1.0 does not link")) == (1, True)


def rows_of(pylock):
    packages = tomllib.loads(pylock)["packages"]
    return [{key: package.get(key, "") for key in ("name", "version", "marker")} for package in packages]
