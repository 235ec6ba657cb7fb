"""The sections that hold GPU kernels. Only the section table names them, and no loader reads that."""

import struct
from collections.abc import Iterator
from typing import Literal, NamedTuple

from abisolve.formats.binary.pe.headers import read_headers
from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.model.errors import CorruptError
from abisolve.model.facts import BinaryFormat

Vendor = Literal["cuda", "hip"]
# PE cuts a section's name to eight letters.
_NAMES: dict[str, Vendor] = {".nv_fatbin": "cuda", ".nv_fatb": "cuda", ".hip_fatbin": "hip", ".hip_fat": "hip"}

# ELF's section table. No GPU toolkit builds for any other class or byte order.
_64_BIT_LITTLE = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<6s34xQ10xHHH")
_SECTION = struct.Struct("<II16xQQ24x")
_HAS_CONTENTS = 1  # SHT_PROGBITS
_MAX_NAME = 64
_MAX_NAMES_BYTES = 1 << 20


class KernelSection(NamedTuple):
    """A section of a file that holds kernels."""

    vendor: Vendor
    offset: int
    size: int


def kernel_sections(image: Image, binary_format: BinaryFormat | None) -> list[KernelSection]:
    """An object's sections of kernels. One whose section table is gone or damaged still loads, and shows none."""
    try:
        if binary_format == "elf":
            found = list(_elf_sections(image))
        elif binary_format == "pe":
            found = [(section.name, section.offset, section.size) for section in read_headers(image).sections]
        else:
            return []
    except CorruptError:
        return []
    return [
        KernelSection(_NAMES[name], offset, size)
        for name, offset, size in found
        if name in _NAMES and offset + size <= image.size
    ]


def _elf_sections(image: Image) -> Iterator[tuple[str, int, int]]:
    """The name, the offset and the size of each section of code or data."""
    identity, start, entry_size, count, names_at = _HEADER.unpack(read_exactly(image, 0, _HEADER.size, "ELF header"))
    if identity != _64_BIT_LITTLE or entry_size != _SECTION.size or names_at >= count:
        return
    sections = list(_SECTION.iter_unpack(read_exactly(image, start, count * _SECTION.size, "section table")))
    _, _, offset, size = sections[names_at]
    names = read_exactly(image, offset, min(size, _MAX_NAMES_BYTES), "table of section names")
    for name, kind, offset, size in sections:
        if kind == _HAS_CONTENTS:
            yield names[name : name + _MAX_NAME].partition(b"\0")[0].decode("latin-1"), offset, size
