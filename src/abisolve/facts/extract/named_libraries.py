"""The libraries that an object names in its strings, as ctranslate2 names `libcublas.so.12` for `dlopen`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from abisolve.data.project_names import CUDA_RUNTIME_SONAME, CUDA_TOOLKIT
from abisolve.data.rules_file import load_rules
from abisolve.facts.extract.package_contents import Contents
from abisolve.formats.binary.kernel_code import named_sections
from abisolve.formats.binary.random_access import Image, format_of
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject
from abisolve.model.object_names import library_name, unhashed
from abisolve.model.package import Package
from abisolve.model.requires_dist import requirements_on
from abisolve.model.rules import Rules

_SECTIONS = (".rodata", ".rdata")
_MAX_SECTION_BYTES = 64 << 20
_MAX_DEPTH = 128 << 20  # from the nearer end of the file. All that lies between has to be downloaded
_OPENERS = ("dlopen", "LoadLibrary")
# The search is for the suffix, since a pattern that starts with a literal is many times as fast.
_SUFFIXES = re.compile(rb"\.so(?:\.[\d.]{0,20}(?:%[sd]|\{\})?)?(?=\0)"), re.compile(rb"\.dll(?=\0)")
_STEM = re.compile(rb"[\w%{}]+\Z")
_MAX_STEM = 64


class NamedLibraries(NamedTuple):
    """The names of libraries among the constant strings of one object."""

    whole: frozenset[str] = frozenset()  # each is a string by itself
    # Each ends a longer string: a path or a message. A linker keeps no second copy of such an end.
    endings: frozenset[str] = frozenset()


def worth_reading(package: Package, paths: list[str], rules: Rules) -> list[str]:
    """Those of some objects that have kernels and open libraries, where only their strings can tell for which CUDA.

    Strings cost a download, so an object that needs a CUDA runtime is left out. So is a package that names a toolkit's
    wheels among its requirements, as TensorFlow, cupy and xgboost do.
    """

    def may_open_toolkit(path: str) -> bool:
        facts = package.object(path)
        if not (isinstance(facts, SharedObject) and facts.kernel_bytes) or rules.is_toolkit(path):
            return False
        if any(re.match(CUDA_RUNTIME_SONAME, unhashed(library_name(name))) for name in facts.needed):
            return False
        return any(any(facts.imports.starting_with(name)) for name in _OPENERS)

    found = list(filter(may_open_toolkit, paths))
    projects = (CUDA_TOOLKIT, *rules.toolkit_projects) if found else ()
    return [] if any(requirements_on(package.metadata, name) for name in projects) else found


def to_crawl(package: Package) -> list[str]:
    """The objects whose strings a crawl reads."""
    return worth_reading(package, list(package.listing.objects), load_rules(()))


def extract(contents: Contents) -> NamedLibraries:
    """Search an object's constant strings. One whose section table is gone names nothing."""
    whole, endings = set[str](), set[str]()
    with contents.files.open(contents.path) as image, suppress(CorruptError):
        for data in _constants(image):
            for suffix in (match for pattern in _SUFFIXES for match in pattern.finditer(data)):
                if stem := _STEM.search(data, max(suffix.start() - _MAX_STEM, 0), suffix.start()):
                    is_whole = not b" " <= data[stem.start() - 1 : stem.start()] <= b"~"
                    (whole if is_whole else endings).add((stem[0] + suffix[0]).decode())
    return NamedLibraries(frozenset(whole), frozenset(endings - whole))


def _constants(image: Image) -> Iterator[bytes]:
    for name, offset, size in named_sections(image, format_of(image)):
        if name in _SECTIONS and size <= _MAX_SECTION_BYTES and min(offset, image.size - offset - size) <= _MAX_DEPTH:
            yield image.read(offset, size)
