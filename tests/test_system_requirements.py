"""A library that is left to the system comes with the command that installs it."""

import platform
import shlex

import pytest

from abisolve.targets import target_choice
from kit.native import library, module
from kit.wheels import package

PLATFORM = "--platform", f"manylinux_2_28_{platform.machine()}"


def needing(index, *sonames):
    index.add(package("app", ext=module(needs=sonames)))


def test_what_manylinux_assumes_is_listed_for_another_machine(index, lock):
    needing(index, "libGL.so.1", "libglib-2.0.so.0", "libgthread-2.0.so.0")
    outcome = lock("app", *PLATFORM, "--strict", "--json")
    assert outcome.json["system_commands"] == [
        "apt-get install -y libgl1 libglib2.0-0",
        "dnf install -y mesa-libGL glib2",
    ]
    assert "to install with apt: apt-get install -y libgl1 libglib2.0-0\n" in outcome.err
    assert "needs from the system: libGL.so.1, libglib-2.0.so.0, libgthread-2.0.so.0" in outcome.text


def test_the_list_is_whole_and_says_nothing_of_this_host(index, lock):
    sonames = [f"libown{number}.so.1" for number in range(12)]
    needing(index, *sonames, "libcuda.so.1", "libodbc.so.2")
    outcome = lock("app", *PLATFORM, "--json")
    apt, dnf = map(shlex.split, outcome.json["system_commands"])
    assert apt[3:] == ["libodbc2"]
    assert set(dnf[3:]) == {"unixODBC", *(f"{soname}()(64bit)" for soname in sonames)}
    (unknown,) = (line for line in outcome.err.splitlines() if "no apt package is known" in line)
    assert all(soname in unknown for soname in sonames)
    (driver,) = (line for line in outcome.err.splitlines() if "libcuda" in line or "driver" in line)
    assert driver == "  a GPU needs NVIDIA's driver (libcuda.so.1, for app)"
    assert "host" not in outcome.err
    assert "dnf install" in lock("app", *PLATFORM, "--strict").err


def test_several_targets_name_the_driver_once(index, lock, abisolve):
    needing(index, "libcuda.so.1")
    locked = lock("app", "--platforms", f"{PLATFORM[1]},{PLATFORM[1].replace('28', '31')}")
    checked = abisolve("check", "requirements.txt")
    assert [(one.out + one.err).count("driver") for one in (locked, checked)] == [1, 1]


def test_a_package_that_chooses_among_versions_of_ffmpeg_needs_any(index, lock):
    builds = {}
    for version in (6, 7):
        name, needs = f"libtorchcodec{version}.so", [f"libavcodec.so.{54 + version}", f"libavutil.so.{52 + version}"]
        builds[f"torchcodec/{name}"] = library(name, "decode", needs=needs)
    index.add(package("torchcodec", files=builds))
    outcome = lock("torchcodec", *PLATFORM)
    assert (
        "system requirement: FFmpeg (for torchcodec)\n  to install with apt: apt-get install -y ffmpeg\n" in outcome.err
    )
    assert "libav" not in outcome.err + outcome.text + lock("torchcodec", *PLATFORM, "-q").err
    assert "only FFmpeg" not in outcome.err


@pytest.mark.parametrize(("number", "is_debians"), [(59, True), (61, False)])
def test_a_package_for_one_version_of_ffmpeg_names_it(index, lock, number, is_debians):
    needing(index, f"libavcodec.so.{number}", f"libavformat.so.{number}")
    said = lock("app", *PLATFORM).err
    assert f"FFmpeg {number - 54} (for app)" in said
    assert ("only FFmpeg 7 will do for app, and Debian 12 has 5" not in said) == is_debians


@pytest.mark.parametrize(
    ("managers", "expected"),
    [(("apk",), ["apk add 'so:lib;rm.so.1'"]), ((), ["dnf install -y 'lib;rm.so.1()(64bit)'"])],
)
def test_this_machine_gets_its_own_managers_command_for_what_it_lacks(index, lock, monkeypatch, managers, expected):
    monkeypatch.setattr(target_choice, "package_managers", lambda: managers)
    needing(index, "lib;rm.so.1", "libgomp.so.1")
    assert lock("app", "--json").json["system_commands"] == expected
