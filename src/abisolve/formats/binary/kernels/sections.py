"""Where an object keeps its GPU kernels. Only the section table says so, and no loader reads that."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from abisolve.formats.binary.image import Image
from abisolve.model.errors import CorruptError
from abisolve.model.facts import BinaryFormat

Vendor = Literal["cuda", "hip"]
# PE cuts a section's name to eight letters.
_NAMES: dict[str, Vendor] = {".nv_fatbin": "cuda", ".nv_fatb": "cuda", ".hip_fatbin": "hip", ".hip_fat": "hip"}


class KernelSection(NamedTuple):
    """A stretch of a file that holds kernels."""

    vendor: Vendor
    offset: int
    size: int


def kernel_sections(image: Image, binary_format: BinaryFormat | None) -> list[KernelSection]:
    """An object's sections of kernels. One whose section table is gone or spoilt still loads, and shows none."""
    try:
        found = [(name, offset, size) for name, offset, size in _sections(image, binary_format) if name in _NAMES]
    except CorruptError:
        return []
    return [KernelSection(_NAMES[name], offset, size) for name, offset, size in found if offset + size <= image.size]


def _sections(image: Image, binary_format: BinaryFormat | None) -> Iterator[tuple[str, int, int]]:
    if binary_format == "elf":
        from abisolve.formats.binary.elf.sections import read_sections

        yield from read_sections(image)
    elif binary_format == "pe":
        from abisolve.formats.binary.pe.headers import read_headers

        yield from ((section.name, section.offset, section.size) for section in read_headers(image).sections)
