"""Which failures of a trial are put down to the machine, and what `--strict` does with those."""

from pathlib import Path

import pytest

from abisolve.model.target import Gpu
from abisolve.trial import failures
from kit.environments import Environment
from kit.wheels import addon, package, wheel

NO_DISPLAY = "raise RuntimeError('cannot open display')"
NO_GPU = "raise RuntimeError('CUDA is not available')"


@pytest.fixture(autouse=True)
def _bare_machine(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def verified(index, lock, abisolve, codes):
    """The excuse that `verify` gives to each of some imports. None for one that it calls a failure."""
    index.add(*(package(f"app{number}", before=code) for number, code in enumerate(codes)))
    lock("\n".join(f"app{number}" for number in range(len(codes))))
    found = abisolve("verify", "requirements.txt", "--json").json
    wants = {item["path"]: item["wants"] for item in found["untried"]}
    wants |= {item["path"]: None for item in found["failures"]}
    return {code: wants[f"app{number}"] for number, code in enumerate(codes)}


def test_a_word_is_no_excuse(index, lock, abisolve):
    expected = {
        "from json import DISPLAY": None,
        "from json import NoSuchDisplay": None,
        "os.cudaErrorNoDevice": None,
        "raise ValueError('DISPLAY must be one of table, list')": None,
        "raise ImportError('x.so: undefined symbol: cudaErrorNoDevice')": None,
        f"try: from json import gone\nexcept ImportError: {NO_GPU}": None,
        "raise OSError('libm.so.6: cannot open shared object file')": None,
        "raise OSError('could not find libm')": None,
        "raise OSError('library not found')": None,
        "ctypes.CDLL(here + '/libforgotten.so')": None,
        "ctypes.CDLL('libvendored-0a1b2c3d.so.1')": None,
        "os.environ['DISPLAY']": "display",
        NO_DISPLAY: "display",
        NO_GPU: "gpu",
        "raise ImportError('Unable to find zbar9 shared library')": "library",
    }
    assert verified(index, lock, abisolve, list(expected)) == expected


def test_what_the_machine_has_is_no_excuse(index, lock, abisolve, monkeypatch):
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(failures, "detected", lambda: Gpu("550.54", ("sm_90",), "detection"))
    expected = {
        NO_DISPLAY: None,
        NO_GPU: None,
        "raise RuntimeError('no GPU found')": None,
        "raise RuntimeError('No ROCm GPUs are available')": "gpu",
    }
    assert verified(index, lock, abisolve, list(expected)) == expected


def test_a_name_that_is_gone_is_mended_whatever_it_is_called(index, lock):
    index.add(package("base", "1.0", before="DISPLAY = 1"), package("base", "2.0"))
    index.add(package("app", before="from base import DISPLAY", requires=["base"]))
    assert lock("app", "--verify", "--strict").pins["base"] == "1.0"


@pytest.mark.parametrize("code", [NO_GPU, "import ctypes; ctypes.CDLL('libnowhere.so.1')"])
def test_the_check_of_the_user_is_never_excused(index, lock, refused, abisolve, code):
    index.add(package("app"))
    assert "the smoke line fails" in refused(1, "app", "--verify-with", code)
    lock("app")
    assert abisolve("verify", "requirements.txt", "--verify-with", code).code == 1


def test_nor_is_a_check_that_is_killed_or_runs_out_of_time(index, lock, refused, abisolve):
    index.add(package("app"))
    assert "the smoke line fails" in refused(1, "app", "--verify-with", "import os; os.kill(os.getpid(), 9)")
    lock("app")
    outcome = abisolve("verify", "requirements.txt", "--time-limit=1", "--verify-with", "import time; time.sleep(99)")
    assert outcome.code == 1


def test_nor_is_a_check_that_needs_what_is_allowed_not_to_link(cores, refused):
    cores.add(addon("1.0", "core_z"))
    error = refused(1, "addon\ncore==4.0", "--allow-unlinked=addon", "--verify-with", "import addon")
    assert "the smoke line fails" in error


def test_strict_refuses_what_is_not_settled(index, lock, refused, abisolve):
    index.add(
        package("app", before=NO_DISPLAY), wheel("kit", files={"one/__init__.py": "", "two/__init__.py": "import x"})
    )
    assert "--strict" in refused(1, "app", "--verify", "--strict")
    assert "No module named 'x'" in refused(1, "kit", "--verify", "--strict")
    assert "not settled" in lock("app", "--verify").err
    assert [abisolve("verify", "requirements.txt", *flags).code for flags in ([], ["--strict"])] == [0, 1]
    environment = Environment(Path("env"))
    assert abisolve("install", "--python", environment.python, "app", "--verify", "--strict").code == 1
