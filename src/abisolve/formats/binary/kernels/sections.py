"""The sections that hold GPU kernels. Only the section table names them, and no loader reads that."""

import re
import struct
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from abisolve.formats.binary.pe.headers import read_headers
from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.model.errors import CorruptError
from abisolve.model.facts import BinaryFormat

Vendor = Literal["cuda", "hip"]
# PE cuts a section's name to eight letters.
_NAMES: dict[str, Vendor] = {".nv_fatbin": "cuda", ".nv_fatb": "cuda", ".hip_fatbin": "hip", ".hip_fat": "hip"}
_SMALLEST_STEP = 256 << 10
_LARGEST_STEP = 16 << 20
_NOT_ZERO = re.compile(rb"[^\0]")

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
        found = [(name, offset, size) for name, offset, size in _sections(image, binary_format) if name in _NAMES]
    except CorruptError:
        return []
    return [KernelSection(_NAMES[name], offset, size) for name, offset, size in found if offset + size <= image.size]


def _sections(image: Image, binary_format: BinaryFormat | None) -> Iterator[tuple[str, int, int]]:
    """The name, the offset and the size of each section of code or data."""
    if binary_format == "elf":
        yield from _elf_sections(image)
    elif binary_format == "pe":
        yield from ((section.name, section.offset, section.size) for section in read_headers(image).sections)


def _elf_sections(image: Image) -> Iterator[tuple[str, int, int]]:
    identity, start, entry_size, count, names_at = _HEADER.unpack(read_exactly(image, 0, _HEADER.size, "ELF header"))
    if identity != _64_BIT_LITTLE or entry_size != _SECTION.size or names_at >= count:
        return
    sections = list(_SECTION.iter_unpack(read_exactly(image, start, count * _SECTION.size, "section table")))
    _, _, offset, size = sections[names_at]
    names = read_exactly(image, offset, min(size, _MAX_NAMES_BYTES), "table of section names")
    for name, kind, offset, size in sections:
        if kind == _HAS_CONTENTS:
            yield names[name : name + _MAX_NAME].partition(b"\0")[0].decode("latin-1"), offset, size


class Cursor:
    """Reads a section in steps that grow, since each may cost a request. Positions count from its start."""

    def __init__(self, image: Image, section: KernelSection) -> None:
        self._image, self._offset = image, section.offset
        self.size = section.size
        self._start, self._data = 0, b""

    def read(self, position: int, size: int) -> bytes:
        """Up to `size` bytes. There are fewer at the end of the section."""
        size = min(size, self.size - position)
        if size <= 0:
            return b""
        if not self._start <= position <= self._start + len(self._data) - size:
            step = min(max(position // 2, _SMALLEST_STEP), _LARGEST_STEP, self.size - position)
            self._start, self._data = position, self._image.read(self._offset + position, max(size, step))
        return self._data[position - self._start : position - self._start + size]

    def unpack(self, layout: struct.Struct, position: int) -> tuple[Any, ...]:
        """The fields of a record."""
        data = self.read(position, layout.size)
        if len(data) < layout.size:
            raise CorruptError("its section of GPU kernels ends within a header")
        return layout.unpack(data)

    def after_padding(self, position: int) -> int:
        """The first position from this one on whose byte is not zero, or the end."""
        while data := self.read(position, 4096):
            if found := _NOT_ZERO.search(data):
                return position + found.start()
            position += len(data)
        return self.size
