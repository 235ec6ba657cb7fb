"""The code and the data of a DLL, by address from the start of its image."""

import struct
from collections.abc import Iterator
from functools import cached_property

from abisolve.formats.binary.mapped_object import MAX_ENTRIES, MappedObject, Region
from abisolve.formats.binary.pe.dynamic_tables import read_imports
from abisolve.formats.binary.pe.headers import EXCEPTIONS, EXECUTABLE, RELOCATIONS, WRITABLE, read_headers
from abisolve.formats.binary.pe.memory import Memory
from abisolve.formats.binary.random_access import Image, whole_records
from abisolve.formats.size_limits import check_count
from abisolve.model.errors import CorruptError

_DISCARDABLE = 0x02000000  # MinGW's debug sections, and the relocations
_DIR64 = 10
_CHAINED = 0x20  # in the first byte of a function's unwind information


class MappedPe(MappedObject):
    """An x86-64 DLL."""

    format = "pe"

    def __init__(self, image: Image) -> None:
        """Raise CorruptError for anything but an x86-64 DLL within the limits."""
        self._headers = headers = read_headers(image)
        if headers.machine != "x86_64" or not headers.is_64_bit:
            raise CorruptError("its code cannot be read")
        relocations = headers.directories[RELOCATIONS].address
        regions = [
            Region(address, offset, size, bool(flags & EXECUTABLE), bool(flags & WRITABLE))
            for _, address, offset, size, _, flags in headers.sections
            if not flags & _DISCARDABLE or address <= relocations < address + size
        ]
        super().__init__(image, headers.machine, regions)

    @cached_property
    def pointers(self) -> dict[int, int]:
        return {place: int.from_bytes(self.read(place, 8), "little") - self._headers.base for place in self._rebased()}

    def _slots(self) -> Iterator[tuple[int, str, bool]]:
        # Through `read`, since a compressed file is slow to go back in.
        sections = [section._replace(offset=section.address) for section in self._headers.sections]
        tables = read_imports(Memory(self, self._headers._replace(sections=sections)), self._headers)
        return ((dll.first_slot + 8 * at, name, False) for dll in tables for at, name in enumerate(dll.symbols))

    @property
    def size(self) -> int:
        """The length of the image in memory. With it, this is an `Image` whose offsets are addresses."""
        return max((section.address + section.size for section in self._headers.sections), default=0)

    def _rebased(self) -> Iterator[int]:
        """The places of the base relocations, which come in one block for each page."""
        table, at = self._table(RELOCATIONS, 2), 0
        while at + 8 <= len(table):
            page, size = struct.unpack_from("<II", table, at)
            block = table[at + 8 : at + size]
            entries = struct.unpack_from(f"<{len(block) // 2}H", block)
            yield from (page + (entry & 0xFFF) for entry in entries if entry >> 12 == _DIR64)
            at += max(size, 8)

    def _function_starts(self) -> list[int]:
        entries = whole_records("<I4xI", self._table(EXCEPTIONS, 12))
        # MSVC has an entry for each part of a function that saves more registers, chained to the first part's.
        return [start for start, unwind in entries if not int.from_bytes(self.read(unwind, 1)) & _CHAINED]

    def _table(self, directory: int, entry_size: int) -> bytes:
        table = self.read(*self._headers.directories[directory])
        check_count(len(table) // entry_size, MAX_ENTRIES, "functions or relocations")
        return table
