"""Random access to a native file's bytes, by offset or by load address."""

import struct
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from abisolve.model.errors import CorruptError, UnloadableError

MAX_TABLE_BYTES = 256 << 20
MAX_SYMBOLS = 2_000_000


class Image(Protocol):
    """Random access to one file's bytes, wherever they are."""

    @property
    def size(self) -> int:
        """The file's length in bytes."""

    def read(self, offset: int, size: int) -> bytes:
        """`size` bytes from an offset."""


class MemoryImage:
    """An `Image` of bytes in memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class Segment(NamedTuple):
    """A PT_LOAD segment: its address, and where its bytes are in the file."""

    address: int
    offset: int
    size: int


def read_exactly(image: Image, offset: int, size: int, what: str) -> bytes:
    """The bytes of a table that must lie within the file. `what` names it in errors."""
    if size > MAX_TABLE_BYTES:
        raise CorruptError(f"its {what} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
    if offset + size > image.size:
        raise UnloadableError(f"its {what} lies beyond the end of the file")
    return image.read(offset, size) if size else b""


class AddressSpace:
    """The file as the loader maps it. Section headers play no part: strip and patchelf may spoil them."""

    def __init__(self, image: Image, segments: Sequence[Segment], order: str, is_64_bit: bool) -> None:
        self._image = image
        self._segments = segments
        self.order = order
        self.is_64_bit = is_64_bit

    def _locate(self, address: int, what: str) -> int:
        # A later segment is mapped over an earlier one.
        for start, offset, size in reversed(self._segments):
            if start <= address < start + size:
                return offset + address - start
        raise CorruptError(f"its {what} is in no loaded segment")

    def read(self, address: int, size: int, what: str) -> bytes:
        """The bytes at a load address. `what` names them in errors."""
        return read_exactly(self._image, self._locate(address, what), size, what) if size else b""

    def unpack(self, layout: str, address: int, what: str) -> tuple[int, ...]:
        """The fields of a `struct` layout at a load address, in the file's byte order."""
        record = struct.Struct(self.order + layout)
        return record.unpack(self.read(address, record.size, what))
