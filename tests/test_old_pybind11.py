"""Modules with a pybind11 from before NumPy 2.

The signatures are those that pybind11 2.11 writes. benchmarks/old_pybind11.py makes the real calls behind each outcome.
"""

import json

import pytest

from kit.native import SUFFIX, module
from kit.wheels import package, wheel

OLD = "numpy.core.multiarray", "_ARRAY_API"
VECTOR = "({numpy.ndarray[numpy.float64[m, 1]]}) -> float"
MATRIX = "({%}, {numpy.ndarray[float64[3, 3]]}) -> None"
REFERENCE = "({numpy.ndarray[numpy.float64[m, n], flags.f_contiguous]}) -> float"
MAKER = "() -> numpy.ndarray[numpy.float64]"


@pytest.fixture
def offer(index):
    for version, core, day in (("1.26.4", "core", "2024-02-01"), ("2.1.0", "_core", "2024-08-01")):
        files = {f"numpy/{core}/_multiarray_umath{SUFFIX}": module("_multiarray_umath")}
        index.add(wheel("numpy", version, files, upload_time=f"{day}T00:00:00Z"))

    def add(*strings, requires=("numpy",), **page):
        code = "".join(f"const char *text{number} = {json.dumps(text)};" for number, text in enumerate(strings))
        index.add(package("demo", ext=module(uses="PyImport_ImportModule", code=code), requires=requires, **page))

    return add


@pytest.mark.parametrize(
    ("signatures", "numpy", "code"),
    [
        ([VECTOR], "1.26.4", 1),
        ([MATRIX, REFERENCE], "1.26.4", 1),
        (["() -> scipy.sparse.csc_matrix[numpy.float64]"], "1.26.4", 1),
        ([MAKER], "1.26.4", 0),
        (["({numpy.ndarray[numpy.float64]}) -> %"], "1.26.4", 0),
        ([VECTOR, REFERENCE], "2.1.0", 0),
        (["() -> numpy.ndarray[numpy.float64[3, 1]]"], "2.1.0", 0),
        (["({numpy.ndarray[numpy.float64]}) -> None"], "2.1.0", 0),
        (["As in f(a: numpy.ndarray[numpy.float64[3, 3]]) -> float"], "2.1.0", 0),
        ([VECTOR, MAKER, "numpy._core"], "2.1.0", 0),
    ],
)
def test_numpy_moves_for_what_misreads_and_only_a_sure_sign_refuses(offer, lock, signatures, numpy, code):
    offer(*OLD, *signatures)
    outcome = lock("demo")
    assert (outcome.pins["numpy"], "on a guess" in outcome.err) == (numpy, numpy == "1.26.4" and code == 0)
    assert lock("demo\nnumpy>=2").code == code


@pytest.mark.parametrize(
    ("signature", "day", "numpy"),
    [(MAKER, "2024-03-01", "1.26.4"), (MAKER, "2025-03-01", "2.1.0"), (MATRIX, "2025-03-01", "1.26.4")],
)
def test_a_wheel_from_the_time_of_numpy_2_is_no_ground_for_a_guess(offer, lock, signature, day, numpy):
    offer(*OLD, signature, upload_time=f"{day}T00:00:00Z")
    assert lock("demo").pins["numpy"] == numpy


def test_a_guess_that_cannot_be_followed_is_a_warning(offer, lock):
    offer(*OLD, MAKER)
    assert "often have wrong values under numpy 2.1.0" in lock("demo\nnumpy>=2").err


@pytest.mark.parametrize(("signature", "numpy"), [(MATRIX, "1.26.4"), (MAKER, "2.1.0")])
def test_a_package_that_does_not_ask_for_numpy_is_no_ground_for_a_guess(offer, lock, signature, numpy):
    offer(*OLD, signature, requires=())
    assert lock("demo\nnumpy").pins["numpy"] == numpy
