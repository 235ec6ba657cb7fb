"""What a module with a pybind11 older than 2.12 does with arrays, told by the signatures of its functions.

NumPy 2 moved two things that such a module uses. `PyArray_CopyInto` left a null pointer behind, so taking an Eigen
matrix by value crashes. An item's size now reads as 0, so an array that is made without strides repeats its first item.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from abisolve.facts.extract.numpy_use import NumpyUse
from abisolve.facts.extract.package_contents import Contents
from abisolve.formats.binary.shared_object import loaded_chunks
from abisolve.model.package import Package

_STEP = 4 << 20
_MAX_SIGNATURE = 4096
_FROM_ARROW = re.compile(rb"\) -> ([^\0]{0,4096})")
_EIGEN = re.compile(rb"numpy\.ndarray\[[\w.]+\[(\w+), (\w+)\](, flags)?")
_OTHER_ARRAY = re.compile(rb"numpy\.ndarray(?!\[[\w.]+\[)")
_SPARSE = re.compile(rb"scipy\.sparse\.cs[cr]_matrix\[")


class ArraySignatures(NamedTuple):
    """What the signatures of one module say of it under NumPy 2."""

    # fails     it takes Eigen matrices by value, or returns sparse ones, which are made without strides
    # may-fail  it makes arrays; whether it gives their strides leaves no sign in the file
    outcome: Literal["fails", "may-fail", ""] = ""


def modules(package: Package) -> list[str]:
    """The objects with bindings that know only NumPy 1."""
    return sorted(package.fact(NumpyUse).at_use)


def extract(contents: Contents) -> ArraySignatures:
    """Read the signatures that pybind11 keeps for docstrings, such as `({numpy.ndarray[numpy.int32]}) -> int`."""
    with contents.files.open(contents.path) as image:
        signatures = {found for data in loaded_chunks(image, _STEP, _MAX_SIGNATURE) for found in _signatures(data)}
    parameters = b"\n".join(taken for taken, _ in signatures)
    results = b"\n".join(returned for _, returned in signatures)
    shapes = _EIGEN.findall(parameters)
    eigen = {"reference" if flags else "vector" if b"1" in sides else "matrix" for *sides, flags in shapes}
    # A constant reference to a vector works, and has the signature of a vector by value. Other references have flags.
    if _SPARSE.search(results) or "matrix" in eigen or eigen == {"vector"}:
        return ArraySignatures("fails")
    # An array may also be returned inside an object, which the signature shows as `%`.
    makes_arrays = _OTHER_ARRAY.search(results) or (_OTHER_ARRAY.search(parameters) and b"%" in results)
    return ArraySignatures("may-fail" if makes_arrays else "")


def _signatures(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The parameters and the result of each signature. A docstring that quotes one has no braces around its types."""
    for match in _FROM_ARROW.finditer(data):
        parameters = data[max(0, match.start() - _MAX_SIGNATURE) : match.start()].rpartition(b"\0")[2]
        if parameters.endswith(b"}") or parameters == b"(":
            yield parameters, match[1]
