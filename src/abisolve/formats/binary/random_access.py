"""Random access to the bytes of a binary file."""

import struct
from collections.abc import Iterator
from typing import Any, Protocol

from abisolve.formats.size_limits import MAX_TABLE_BYTES, check_size
from abisolve.model.errors import UnloadableError
from abisolve.model.facts import BinaryFormat

_MAGIC: dict[BinaryFormat, tuple[bytes, ...]] = {
    "elf": (b"\x7fELF",),
    "macho": tuple(map(bytes.fromhex, ("cffaedfe", "cefaedfe", "feedfacf", "feedface", "cafebabe", "cafebabf"))),
    "pe": (b"MZ",),
}


class Image(Protocol):
    """Random access to one file's bytes, wherever they are."""

    @property
    def size(self) -> int:
        """The file's length in bytes."""

    def read(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes from an offset."""


class MemoryImage:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


def read_exactly(image: Image, offset: int, size: int, what: str) -> bytes:
    """The bytes of a table that must lie within the file. `what` names it in errors."""
    check_size(size, MAX_TABLE_BYTES, f"its {what} is")
    if offset + size > image.size:
        raise UnloadableError(f"its {what} lies beyond the end of the file")
    return image.read(offset, size) if size else b""


def chunks(image: Image, step: int, overlap: int, part: range | None = None) -> Iterator[bytes]:
    """A file's bytes, or those of one part, in pieces. Each starts with the last `overlap` bytes of the one before."""
    data = b""
    part = range(image.size) if part is None else part
    for offset in part[::step]:
        data = data[-overlap:] + image.read(offset, min(step, part.stop - offset))
        yield data


def format_of(image: Image) -> BinaryFormat | None:
    """The format that a file's first bytes claim."""
    start = image.read(0, min(4, image.size))
    return next((name for name, magic in _MAGIC.items() if start.startswith(magic)), None)


def whole_records(layout: str, table: bytes) -> Iterator[tuple[Any, ...]]:
    """The fields of each record in a table of one `struct` layout. A last record that is cut short is left out."""
    return struct.iter_unpack(layout, table[: len(table) - len(table) % struct.calcsize(layout)])
