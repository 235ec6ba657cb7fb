"""The bytes of an ELF file, by the addresses at which they are loaded."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.model.errors import CorruptError


class Segment(NamedTuple):
    """A PT_LOAD segment: its address, and where its bytes are in the file."""

    address: int
    offset: int
    size: int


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
