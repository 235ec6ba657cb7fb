"""The headers and the section table of a PE file."""

import struct
from typing import NamedTuple

from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.formats.binary.symbol_names import decoded
from abisolve.formats.size_limits import check_count
from abisolve.model.errors import CorruptError, UnloadableError

# Positions among the data directories.
EXPORTS, IMPORTS, EXCEPTIONS, RELOCATIONS, DELAY_IMPORTS, CLR_HEADER = 0, 1, 3, 5, 13, 14
EXECUTABLE, WRITABLE = 0x20000000, 0x80000000  # flags of a section

_MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64", 0x14C: "i686", 0x1C4: "armv7l"}
_FILE_HEADER = struct.Struct("<4sHH12xHH")
# By its magic: the image base, the sections' alignment, the headers' size and the count of data directories.
_OPTIONAL_HEADERS = {b"\x0b\x01": struct.Struct("<28xII24xI28xI"), b"\x0b\x02": struct.Struct("<24xQI24xI44xI")}
_SECTION = struct.Struct("<8sIIII12xI")
_DIRECTORY_COUNT = 16
_IS_IMAGE = 0x2
_SECTOR, _PAGE = 512, 4096
_MAX_SECTIONS = 1024


class Section(NamedTuple):
    """A range of memory that the loader maps. Its first `size` bytes come from the file, and the rest are zeros."""

    name: str
    address: int  # as every address here, from the start of the image
    offset: int
    size: int
    memory_size: int
    flags: int


class Directory(NamedTuple):
    """Where one of the loader's tables is. The address of an absent one is 0."""

    address: int
    size: int


class Headers(NamedTuple):
    """What the start of a PE file says."""

    machine: str
    is_64_bit: bool
    base: int  # the address that it was linked for, which the pointers in its data include
    size: int  # of the headers, which are mapped at address 0
    directories: list[Directory]
    sections: list[Section]
    linker: tuple[int, int]  # its version. Microsoft's is that of the compiler and the C++ library, such as 14.40


def read_headers(image: Image) -> Headers:
    """The headers of a DLL or an executable. Raise UnloadableError where Windows would refuse them."""
    start = int.from_bytes(read_exactly(image, 0, 64, "DOS header")[60:], "little")
    fields = _FILE_HEADER.unpack(read_exactly(image, start, _FILE_HEADER.size, "PE header"))
    signature, machine, section_count, optional_size, flags = fields
    if signature != b"PE\0\0":
        raise UnloadableError("it has a DOS header and no PE header")
    if not flags & _IS_IMAGE:
        raise UnloadableError("it is a PE file that is not marked as an image, which cannot be loaded")
    check_count(section_count, _MAX_SECTIONS, "sections")
    rest = read_exactly(image, start + _FILE_HEADER.size, optional_size + section_count * _SECTION.size, "PE header")
    layout = _OPTIONAL_HEADERS.get(rest[:2])
    if not layout:
        raise UnloadableError("its optional header is neither PE32 nor PE32+")
    if optional_size < layout.size:
        raise CorruptError("its optional header is too short")
    base, alignment, headers_size, directory_count = layout.unpack_from(rest)
    if not alignment:
        raise UnloadableError("its sections have no alignment")

    table = rest[layout.size : optional_size][: 8 * min(directory_count, _DIRECTORY_COUNT)]
    directories = [Directory(*pair) for pair in struct.iter_unpack("<II", table.ljust(8 * _DIRECTORY_COUNT, b"\0"))]
    sections = [_section(alignment, *row) for row in _SECTION.iter_unpack(rest[optional_size:])]
    end = max((section.offset + section.size for section in sections if section.size), default=0)
    if end > image.size:
        # Wine forgives a last sector that is not whole.
        error = UnloadableError if end > _round_up(image.size, _SECTOR) else CorruptError
        raise error("it is cut short: a section lies beyond the end of the file")
    name = _MACHINES.get(machine, f"machine-{machine:#x}")
    return Headers(name, rest[1] == 2, base, min(headers_size, image.size), directories, sections, (rest[2], rest[3]))


def _section(
    alignment: int, name: bytes, memory_size: int, address: int, size: int, offset: int, flags: int
) -> Section:
    memory_size = _round_up(memory_size or size, alignment)
    skipped = offset % _SECTOR if alignment >= _PAGE else 0  # the loader maps from the start of a sector
    size = min(size + skipped, memory_size) if offset and size else 0
    return Section(decoded(name.rstrip(b"\0")), address, offset - skipped, size, memory_size, flags)


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
