"""`check`, `explain` and `install` agree about an installed package whose dependency is absent."""

import subprocess

import pytest

from kit.environments import Environment
from kit.wheels import addon, core, wheel

ABSENT = "needs libcore.so, and core, which it requires, is not among the packages"


@pytest.fixture
def without_core(index):
    """As `pip install --no-deps addon` leaves it. The newest `core` has renamed the library that `addon` needs."""
    extension = addon("1.0", "core_a")
    index.add(extension, core("1.0", "core_a"), core("2.0", "core_a", soname="libcore.so.2"), wheel("plain"))
    return Environment("env", extension, installer="pip")


def test_install_adds_a_release_of_the_dependency_that_has_the_library(without_core, install):
    assert install(without_core, "addon").code == 0
    assert without_core.error("import addon") is None
    assert without_core.versions == {"addon": "1.0", "core": "1.0"}


def test_the_repair_that_check_offers_mends_it(without_core, abisolve):
    report = abisolve("check", "--python", without_core.folder, "--json").json
    assert ABSENT in report["explanation"]
    subprocess.run(report["repair"], shell=True, check=True, capture_output=True)
    assert without_core.error("import addon") is None


def test_an_unrelated_install_warns_of_the_fault_that_check_finds(without_core, install):
    outcome = install(without_core, "plain")
    assert outcome.code == 0
    assert "warning: broken before, and left so: addon 1.0: " in outcome.out
    assert ABSENT in outcome.out
    assert "system requirement" not in outcome.out
    assert without_core.versions == {"addon": "1.0", "plain": "1.0"}
