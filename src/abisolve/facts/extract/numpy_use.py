"""Which NumPy a wheel's objects were built for, told by the strings that its headers and binding tools leave."""

from typing import NamedTuple

from abisolve.data.project_names import NUMPY
from abisolve.facts.extract.package_contents import Contents
from abisolve.formats.binary.random_access import Image
from abisolve.formats.binary.shared_object import loaded_chunks
from abisolve.model.facts import SharedObject
from abisolve.model.filenames import parse_version
from abisolve.model.requires_dist import requirements_on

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


class NumpyUse(NamedTuple):
    """The objects that know only NumPy 1, by when they would fail under NumPy 2."""

    at_import: frozenset[str] = frozenset()
    at_use: frozenset[str] = frozenset()


def extract(contents: Contents) -> NumpyUse:
    """Search a package's objects for the signs of NumPy 1.

    One wheel is built with one NumPy, so the first sign of version 2's headers settles it.
    """
    package, at_import, at_use = contents.package, set(), set()
    paths = _worth_reading(contents)
    package.prefetch(paths)
    for path in paths:
        # NumPy's C API is reached through an import, and leaves no symbol.
        facts = package.object(path)
        if not isinstance(facts, SharedObject) or facts.imports.without(_IMPORTS) == _IMPORTS:
            continue
        with contents.files.open(path) as image:
            found = _signs_in(image)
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


def _signs_in(image: Image) -> set[bytes]:
    found: set[bytes] = set()
    for data in loaded_chunks(image, _STEP, _OVERLAP):
        found.update(sign for sign in _SIGNS if sign not in found and sign in data)
        if {_NEW_HEADERS, _IMPORT_ARRAY} <= found:
            break
    return found


def _worth_reading(contents: Contents) -> list[str]:
    """The objects to search, smallest first. A large one is searched only if its package requires NumPy."""
    needs = requirements_on(contents.package.metadata, NUMPY)
    for requirement, has_marker in needs:
        lowest = (parse_version(part.version) for part in requirement.specifier if part.operator in (">=", ">"))
        if not has_marker and any(version and version.major >= 2 for version in lowest):
            return []
    sizes = contents.files.file_sizes()
    paths = (path for path in contents.package.listing.objects if needs or sizes[path] <= _LARGE)
    return sorted(paths, key=lambda path: (sizes[path], path))
