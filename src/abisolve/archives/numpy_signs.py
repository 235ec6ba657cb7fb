"""Which NumPy a wheel's objects were built for, told by the strings that its headers and binding tools leave."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping

from abisolve.elf.image import Image
from abisolve.facts import Metadata, NumpyUse, ObjectFacts, SharedObject

_STEP = 4 << 20
_LARGE = 128 << 20
_OVERLAP = 64
_NEW = b"numpy._core"  # NumPy 2's headers, and the pybind11, nanobind and rust-numpy that know of it
_NEW_HEADERS = b"numpy._core._multiarray_umath"
_OLD = b"numpy.core"
_IMPORT_ARRAY = b"_ARRAY_API is NULL pointer"  # C, f2py and Cython: import_array() at import
_TYPE_CHECK = b"flatiter"  # Cython's `cimport numpy` compares the size of dtype at import, with or without that
_TABLE = b"_ARRAY_API"  # pybind11 and rust-numpy fetch it at the first use of an array
_SIGNS = _NEW, _NEW_HEADERS, _OLD, _IMPORT_ARRAY, _TYPE_CHECK, _TABLE
_IMPORTS = frozenset({"PyImport_ImportModule", "PyImport_Import", "PyImport_ImportModuleLevelObject"})


def may_use_numpy(facts: ObjectFacts) -> bool:
    """Its C API is reached through an import, and leaves no symbol of its own."""
    return isinstance(facts, SharedObject) and facts.imports.without(_IMPORTS) != _IMPORTS


def read_numpy_use(paths: Iterable[str], open_object: Callable[[str], Image]) -> NumpyUse:
    """One wheel is built with one NumPy, so the first sign of version 2's headers settles it."""
    at_import, at_use = set(), set()
    for path in paths:
        found = _signs(open_object(path))
        if _NEW_HEADERS in found and _IMPORT_ARRAY in found:
            break
        if _OLD in found and _IMPORT_ARRAY in found:
            at_import.add(path)
        elif _OLD in found and _NEW not in found:
            if _TYPE_CHECK in found:
                at_import.add(path)
            elif _TABLE in found:
                at_use.add(path)
    return NumpyUse(frozenset(at_import), frozenset(at_use))


def _signs(image: Image) -> set[bytes]:
    found: set[bytes] = set()
    carried = b""
    for offset in range(0, image.size, _STEP):
        data = carried + image.read(offset, min(_STEP, image.size - offset))
        found.update(sign for sign in _SIGNS if sign not in found and sign in data)
        if {_NEW_HEADERS, _IMPORT_ARRAY} <= found:
            break
        carried = data[-_OVERLAP:]
    return found


def worth_reading(sizes: Mapping[str, int], metadata: Metadata) -> list[str]:
    """The strings lie in the middle of a library, so a large one is read only if its package speaks of NumPy."""
    lines = [line for line in metadata.requires if re.match(r"(?i)numpy(?![\w.-])", line)]
    if lines and all(re.search(r">=?\s*[2-9]", line.partition(";")[0]) for line in lines):
        return []
    return sorted(
        (path for path, size in sizes.items() if lines or size <= _LARGE), key=lambda path: (sizes[path], path)
    )
