"""Read which GPUs an object has kernels for.

Each source file leaves one container in the section, with an entry for each architecture. NVIDIA's containers are fat
binaries, and AMD's are offload bundles. Only the section table names these sections, and no loader reads that.
"""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from abisolve.formats.binary.pe.headers import read_headers
from abisolve.formats.binary.random_access import Image, format_of, read_exactly
from abisolve.model.accelerators import KernelCode
from abisolve.model.errors import CorruptError
from abisolve.model.facts import BinaryFormat
from abisolve.util import zstd
from abisolve.util.deflate import zlib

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

_SMALLEST_STEP, _LARGEST_STEP = 256 << 10, 16 << 20
_NOT_ZERO = re.compile(rb"[^\0]")
_MAX_KINDS = 1000  # of code in one object

# NVIDIA's fat binaries.
_FAT_MAGIC = 0xBA55ED50
_FAT_HEADER = struct.Struct("<I2xHQ")  # the magic, and the sizes of its header and of its entries
# The kind; the sizes of its header and its payload; the minor and major version of its code; its architecture; flags.
_FAT_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_PTX, _CUBIN = 1, 2
_ZSTD, _ONE_ARCHITECTURE, _ONE_FAMILY = 0x8000, 0x100000, 0x200000
_FIRST_WITH_ZSTD = (12, 4)

# AMD's kernels, in clang's offload bundles.
_PLAIN, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_BUNDLE_HEADER = struct.Struct("<24sQ")
_BUNDLE_ENTRY = struct.Struct("<QQQ")  # the offset and size of its code, and the length of its name
_METHOD = struct.Struct("<4xHH")  # the version of the header, and the compression
# By that version, the whole header, with the size of the compressed bundle. Version 1 does not give the size.
_SIZES = {2: struct.Struct("<8xI12x"), 3: struct.Struct("<8xQ16x")}
_VERSION_1_BYTES = 20
_ZLIB = 0
_TABLE_BYTES = 64 << 10  # the most that the list of entries may take
_PACKED_TABLE_BYTES = 256 << 10  # more than zstd's first block
# As in hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+, where what follows the colon is a feature.
_TARGET = re.compile(rb"-(gfx[0-9a-f]{3,4}|gfx[\d-]{1,6}generic|amdgcnspirv)(?::|$)")


class KernelSection(NamedTuple):
    vendor: Vendor
    offset: int
    size: int


def kernel_sections(image: Image, binary_format: BinaryFormat | None) -> list[KernelSection]:
    """An object's sections of kernels. One whose section table is gone or damaged still loads, and shows none."""
    found = named_sections(image, binary_format)
    return [KernelSection(_NAMES[name], offset, size) for name, offset, size in found if name in _NAMES]


def named_sections(image: Image, binary_format: BinaryFormat | None) -> list[tuple[str, int, int]]:
    """The name, the offset and the size of each section of an ELF or PE file that lies within it."""
    found = []
    with suppress(CorruptError):
        if binary_format == "elf":
            found = list(_elf_sections(image))
        elif binary_format == "pe":
            found = [(section.name, section.offset, section.size) for section in read_headers(image).sections]
    return [(name, offset, size) for name, offset, size in found if offset + size <= image.size]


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


def read_kernels(image: Image, sample_bytes: int | None) -> tuple[set[KernelCode], bool]:
    """Each kind of code in an object, and whether that is all of them.

    A section has no table of contents, so only a walk to its end shows all. With `sample_bytes`, the walk stops at the
    first container that starts later. It also stops at whatever cannot be read.
    """
    found: set[KernelCode] = set()
    is_whole = True
    for section in kernel_sections(image, format_of(image)):
        read = _read_fat_binary if section.vendor == "cuda" else _read_bundle
        cursor = _Cursor(image, section)
        limit = min(sample_bytes or section.size, section.size)
        position = cursor.after_padding(0)
        while position < limit and len(found) < _MAX_KINDS:
            try:
                codes, end = read(cursor, position)
            except CorruptError:
                break
            found.update(codes[:_MAX_KINDS])
            if end is None or end > section.size:
                break
            position = cursor.after_padding(end)
        is_whole &= position == section.size
    return found, is_whole


class _Cursor:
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


def _read_fat_binary(cursor: _Cursor, position: int) -> tuple[list[KernelCode], int]:
    """The code in the container at a position, and where the container ends."""
    magic, header_size, size = cursor.unpack(_FAT_HEADER, position)
    end = position + header_size + size
    if magic != _FAT_MAGIC or header_size < _FAT_HEADER.size or end > cursor.size:
        raise CorruptError("its section of CUDA kernels holds something other than fat binaries")
    found: dict[KernelCode, None] = {}
    position += header_size
    while position < end:
        kind, header_size, size, minor, major, number, flags = cursor.unpack(_FAT_ENTRY, position)
        if header_size < _FAT_ENTRY.size:
            raise CorruptError("an entry among its CUDA kernels has no whole header")
        if kind in (_PTX, _CUBIN):
            found[_cuda_code(kind, (major, minor), number, flags)] = None
        position += header_size + size
    return list(found), end


def _cuda_code(kind: int, version: tuple[int, int], number: int, flags: int) -> KernelCode:
    suffix = "a" if flags & _ONE_ARCHITECTURE else "f" if flags & _ONE_FAMILY else ""
    needs = _cuda_of_ptx(version) if kind == _PTX else (_cuda_of_cubin(version, number), 0)
    if flags & _ZSTD:
        needs = max(needs, _FIRST_WITH_ZSTD)
    return KernelCode(f"{'compute' if kind == _PTX else 'sm'}_{number}{suffix}", needs)


def _cuda_of_ptx(version: tuple[int, int]) -> tuple[int, int]:
    """The first CUDA that knows a version of PTX. PTX 7.0 came with CUDA 11.0, and 8.5 served both 12.5 and 12.6."""
    major, minor = version
    if major < 7:
        return 0, 0
    return major + 4, minor + 1 if major == 8 and minor > 5 else minor


def _cuda_of_cubin(version: tuple[int, int], number: int) -> int:
    """The first major version of CUDA that can have written a cubin, or 0 if it does not show.

    CUDA 12.8 brought the format 1.8 for sm_100 and later, and CUDA 13 uses it for all.
    """
    if version < (1, 8):
        return 0
    return 12 if number >= 100 else 13


def _read_bundle(cursor: _Cursor, position: int) -> tuple[list[KernelCode], int | None]:
    """The code in the bundle at a position, and where the bundle ends. None if that is not recorded."""
    if cursor.read(position, len(_COMPRESSED)) != _COMPRESSED:
        found, size = _read_bundle_table(cursor.read(position, _TABLE_BYTES))
        return found, position + size
    version, method = cursor.unpack(_METHOD, position)
    if version == 1:
        return _read_packed_table(cursor.read(position + _VERSION_1_BYTES, _PACKED_TABLE_BYTES), method), None
    if version not in _SIZES or (size := cursor.unpack(_SIZES[version], position)[0]) <= _SIZES[version].size:
        raise CorruptError("a compressed bundle of its HIP kernels has an unknown header")
    skipped = _SIZES[version].size
    packed = cursor.read(position + skipped, min(size - skipped, _PACKED_TABLE_BYTES))
    return _read_packed_table(packed, method), position + size


def _read_packed_table(packed: bytes, method: int) -> list[KernelCode]:
    """The code that the first bytes of a compressed bundle list."""
    try:
        start = (zlib.decompressobj().decompress if method == _ZLIB else zstd.start_of)(packed, _TABLE_BYTES)
    except (zlib.error, ValueError) as error:
        raise CorruptError(f"a bundle of its HIP kernels cannot be decompressed ({error})") from error
    return _read_bundle_table(start)[0]


def _read_bundle_table(data: bytes) -> tuple[list[KernelCode], int]:
    """The code that a bundle's first bytes list, and the bundle's size."""
    stream, found, end = io.BytesIO(data), [], 0
    try:
        magic, count = _BUNDLE_HEADER.unpack(stream.read(_BUNDLE_HEADER.size))
        if magic != _PLAIN:
            raise CorruptError("its section of HIP kernels holds something other than offload bundles")
        for _ in range(count):
            offset, size, length = _BUNDLE_ENTRY.unpack(stream.read(_BUNDLE_ENTRY.size))
            if target := _TARGET.search(stream.read(min(length, _TABLE_BYTES))):
                found.append(KernelCode(target[1].decode()))
            end = max(end, offset + size)
    except struct.error as error:
        raise CorruptError("a bundle of its HIP kernels ends within its list of entries") from error
    return found, max(end, stream.tell())
