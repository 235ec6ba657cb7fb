"""A few small real packages from pip's default index. Run with `pytest -m registry`."""

import platform
import sys

import pytest

pytestmark = [
    pytest.mark.registry,
    pytest.mark.skipif(platform.machine() != "x86_64" or sys.version_info >= (3, 14), reason="no such wheels"),
]
CUTOFF = "--exclude-newer=2026-12-24"


def test_two_wheels_with_one_soname(lock):
    outcome = lock("ortools==9.14.6206\nhighspy<1.16", CUTOFF)
    assert "moved: highspy" in outcome.err
    assert outcome.runs("import highspy; from ortools.linear_solver import pywraplp")


def test_a_sound_request_is_left_alone(lock):
    plain = lock("lxml\npillow", CUTOFF, "--no-abi").pins
    outcome = lock("lxml\npillow", CUTOFF, "-U")
    assert outcome.pins == plain
    assert outcome.runs("import lxml.etree, PIL.Image")


def test_a_wheel_for_another_machine(abisolve):
    target = "--python-version=3.12", "--platform=manylinux2014_aarch64"
    (entry,) = abisolve("inspect", "markupsafe==3.0.2", *target, "--json").json["objects"]
    assert (entry["machine"], "PyInit__speedups" in entry["exports"]) == ("aarch64", True)
