"""The GPU architectures that each object has kernels for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeGuard

from abisolve.data.project_names import ARCHITECTURE_LISTS
from abisolve.data.rules_file import load_rules
from abisolve.facts.extract.package_contents import Contents
from abisolve.formats.binary.kernel_code import read_kernels
from abisolve.formats.binary.random_access import Image, chunks
from abisolve.model.accelerators import KernelCode
from abisolve.model.facts import ObjectFacts, SharedObject
from abisolve.model.object_names import library_name, unhashed
from abisolve.model.package import Package

SAMPLE_BYTES = 2 << 20
_STEP = 1 << 20
_OVERLAP = 1024
_NAME = rb"(?:(?:sm|compute)_\d{2,4}[af]?|gfx[0-9a-f]{3,4}(?::[a-z]{1,9}[+-]){0,2}|gfx[\d-]{1,6}generic|amdgcnspirv)"
# In torch 2.8 and 2.9, no NUL stands before the list: it follows a piece of another string.
_LIST = re.compile(rb"(%s(?: %s){0,63}) ?\0" % (_NAME, _NAME))


class Kernels(NamedTuple):
    """All the kernels of one object. To find them, their whole section is read."""

    # Each architecture, with the oldest CUDA whose driver can load some of its code.
    architectures: Mapping[str, Sequence[int]] = {}
    cuda: int = 0  # the major version of the newest CUDA that is seen to have compiled any of them
    is_whole: bool = False  # there are no others. A sample, or a section that cannot be read, proves no absence

    @property
    def codes(self) -> list[KernelCode]:
        """Each architecture with its version of CUDA."""
        return [KernelCode(name, (major, minor)) for name, (major, minor) in self.architectures.items()]


class KernelSample(Kernels):
    """The kernels at the start of their section. Most source files of a library are compiled for the same GPUs."""


class ArchitectureList(NamedTuple):
    """The architectures that a framework says it was compiled for, as `torch.cuda.get_arch_list()` gives them."""

    names: frozenset[str] = frozenset()


def extract_whole(contents: Contents) -> Kernels:
    """Walk all the kernels of an object, unless its sample has done so."""
    sample = contents.package.fact(KernelSample, contents.path)
    return Kernels(*sample) if sample.is_whole else _read(contents, None)


def extract_sample(contents: Contents) -> KernelSample:
    return KernelSample(*_read(contents, SAMPLE_BYTES))


def _read(contents: Contents, sample_bytes: int | None) -> Kernels:
    with contents.files.open(contents.path) as image:
        codes, is_whole = read_kernels(image, sample_bytes)
    oldest = {code.architecture: code.cuda for code in sorted(codes, reverse=True)}
    return Kernels(oldest, max((code.cuda[0] for code in codes), default=0), is_whole)


def extract_list(contents: Contents) -> ArchitectureList:
    """Find the string that lists architectures. A lone name counts only if there is no longer list."""
    with contents.files.open(contents.path) as image:
        return ArchitectureList(frozenset(name.partition(":")[0] for name in _list_in(image).decode().split()))


def _list_in(image: Image) -> bytes:
    lone: set[bytes] = set()
    for data in chunks(image, _STEP, _OVERLAP):
        for found in _LIST.finditer(data):
            if b" " in found[1]:
                return found[1]
            if data[found.start() - 1 : found.start()] == b"\0":
                lone.add(found[1])
    return lone.pop() if len(lone) == 1 else b""


def may_have_kernels(facts: ObjectFacts) -> TypeGuard[SharedObject]:
    """Whether an object has kernels, or that is not known."""
    return isinstance(facts, SharedObject) and facts.format != "macho" and facts.kernel_bytes != 0


def with_a_list(package: Package) -> list[str]:
    """The objects in which a framework lists its architectures."""
    return [path for path in package.listing.objects if library_name(path) in ARCHITECTURE_LISTS]


def to_sample(package: Package) -> Iterable[str]:
    """The objects whose first kernels a crawl reads. A toolkit's libraries are never judged by theirs."""
    rules = load_rules(())
    judged = (path for path in package.listing.objects if not rules.is_toolkit(unhashed(library_name(path))))
    return [path for path in judged if may_have_kernels(package.object(path))]


def to_read_whole(package: Package) -> Iterable[str]:
    """The objects that a crawl walks to the end. None if the package lists its architectures."""
    return () if with_a_list(package) else to_sample(package)
