"""Interpreters of other systems: those that are only described, against those that can be run here."""

import json
from pathlib import Path

import pytest

from abisolve.targets import interpreter, interpreter_script
from abisolve.targets.platforms import parse_platform
from kit import wine


def described(version, platform):
    return interpreter.adjusted(interpreter.running(), version, parse_platform(platform))


@pytest.mark.parametrize(
    ("version", "platform", "suffixes"),
    [
        ("3.11", "win_amd64", ".cp311-win_amd64.pyd .pyd"),
        ("3.7", "win32", ".cp37-win32.pyd .pyd"),
        ("3.13t", "win_arm64", ".cp313t-win_arm64.pyd .pyd"),
        ("3.11", "macosx_14_0_arm64", ".cpython-311-darwin.so .abi3.so .so"),
        ("3.7", "macosx_10_15_x86_64", ".cpython-37m-darwin.so .abi3.so .so"),
        ("3.11", "musllinux_1_2_x86_64", ".cpython-311-x86_64-linux-musl.so .abi3.so .so"),
        ("3.10", "musllinux_1_2_x86_64", ".cpython-310-x86_64-linux-gnu.so .abi3.so .so"),
        ("3.12", "musllinux_1_2_armv7l", ".cpython-312-arm-linux-musleabihf.so .abi3.so .so"),
        ("3.12", "manylinux_2_28_i686", ".cpython-312-i386-linux-gnu.so .abi3.so .so"),
    ],
)
def test_module_suffixes(version, platform, suffixes):
    assert described(version, platform).suffixes == tuple(suffixes.split())


@pytest.mark.parametrize(
    ("built_for", "machine", "libc", "macos", "best"),
    [
        ("macosx-10.9-universal2", "arm64", None, "15.3.1", "macosx_15_0_arm64"),
        ("macosx-10.9-x86_64", "x86_64", None, "10.15.7", "macosx_10_15_x86_64"),
        ("linux-aarch64", "aarch64", "musl 1.2", "", "musllinux_1_2_aarch64"),
        ("win32", "AMD64", None, "", "win32"),
        ("win-amd64", "ARM64", None, "", "win_amd64"),
    ],
)
def test_the_platform_is_that_of_the_wheels_which_it_takes(built_for, machine, libc, macos, best):
    facts = interpreter_script.describe() | {"platform": built_for, "libc": libc, "macos": macos}
    facts["markers"]["platform_machine"] = machine
    assert interpreter._from_probe(facts).platform == parse_platform(best)


def test_a_described_windows_python_is_like_the_real_one():
    real = interpreter._from_probe(json.loads(wine.run_python(Path(interpreter_script.__file__).read_text()).out))
    like = described(str(real.version), "windows")
    assert (like.suffixes, like.platform, like.tags) == (real.suffixes, real.platform, real.tags)
    assert like.markers == real.markers | {"platform_release": "", "platform_version": ""}
