"""A refusal says only what is true of the files and the target that it names."""

from pathlib import Path

import pytest

from kit.channels import VERSION, Channel, isolate, split_core
from kit.wheels import addon, core, sdist, wheel


def test_a_release_whose_wheel_fails_is_not_said_to_lack_native_code(index, refused):
    index.add(core("1.0", "core_a"), core("2.0", "core_b"), addon("1.0", "core_a"))
    index.add(sdist("core", "2.0"), sdist("addon", "1.0"))
    error = refused(1, "addon==1.0\ncore==2.0")
    assert ("needs 1 symbol" in error, "native code" in error, "sdist" in error) == (True, False, False), error


def test_nor_is_that_said_of_a_release_whose_wheel_was_ruled_out_by_its_requirements(index, refused):
    index.add(core("2.0", "core_b"), addon("3.0", "core_a"), addon("2.0", "core_b", requires=["core<2"]))
    index.add(sdist("addon", "2.0"))
    error = refused(1, "addon")
    assert ("addon 2.0: requires core<2" in error, "native code" in error) == (True, False), error


def test_only_releases_with_no_native_wheel_are_said_to_have_no_native_code(index, refused):
    index.add(core("2.0", "core_b"), addon("3.0", "core_a"), sdist("addon", "2.0"), wheel("addon", "1.0"))
    error = refused(1, "addon")
    assert [line for line in error.splitlines() if "native code" in line] == [
        "  addon 1.0 and 2.0: each has no native code that can be checked"
    ]


@pytest.mark.parametrize("options", [[], ["--platforms=linux,manylinux_2_28_aarch64"]])
@pytest.mark.parametrize("specs", ["pycore=2, {pip: [addon]}", "pycore=2, libcore=1"])
def test_a_conda_refusal_does_not_name_the_python_of_abisolve(index, abisolve, monkeypatch, tmp_path, specs, options):
    isolate(monkeypatch, tmp_path, index)
    Channel(index).add(*split_core("1.0", "core_a"), *split_core("2.0", "core_b"))
    index.add(addon("1.0", "core_a"))
    Path("environment.yml").write_text(f"channels: [main]\ndependencies: [{specs}]")
    outcome = abisolve("lock", *options)
    assert (outcome.code, " on manylinux" in outcome.err, "runs abisolve" in outcome.err) == (1, False, False)
    assert (f"started from have CPython {VERSION}" in outcome.err) == ("pip" in specs)
