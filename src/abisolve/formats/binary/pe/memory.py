"""The bytes of a PE file by the addresses at which they are loaded, read on demand."""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from abisolve.formats.binary.pe.headers import Headers, Section
from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.formats.binary.symbol_names import decoded, name_allowance
from abisolve.model.errors import CorruptError

_FIRST_STEP, _LARGEST_STEP = 4 << 10, 1 << 20


class Memory:
    """The bytes at each address.

    Names and lists have no stated length, so they are read in growing steps. A step never starts before what is
    asked for: in a compressed file, going further back from the end means fetching more.
    """

    def __init__(self, image: Image, headers: Headers) -> None:
        self._image = image
        mapped = [Section("", 0, 0, headers.size, headers.size, 0), *headers.sections]
        self._sections = sorted(mapped, key=lambda section: section.address)
        self._starts = [section.address for section in self._sections]
        self._window_start, self._window = 0, b""
        self._allowance = name_allowance(image.size)

    def read(self, address: int, size: int, what: str) -> bytes:
        """The bytes at an address. `what` names them in errors."""
        self._spend(size)
        parts = []
        while size:
            at = self._reach(address, size, what)
            parts.append(self._window[at : at + size])
            address += len(parts[-1])
            size -= len(parts[-1])
        return b"".join(parts)

    def records(self, layout: str, address: int, what: str) -> Iterator[tuple[int, ...]]:
        """The records of a `struct` layout from an address on. The caller stops at the one that ends the list."""
        record = struct.Struct(layout)
        while True:
            yield record.unpack(self.read(address, record.size, what))
            address += record.size

    def name(self, address: int, what: str) -> str:
        """The C string at an address, of any length."""
        parts = []
        end = -1
        while end < 0:
            at = self._reach(address, 1, what)
            end = self._window.find(b"\0", at)
            parts.append(self._window[at:end] if end >= 0 else self._window[at:])
            self._spend(len(parts[-1]) + 1)
            address += len(parts[-1])
        return decoded(b"".join(parts))

    def names(self, addresses: Sequence[int], what: str) -> dict[int, str]:
        """The C string at each address. They are read in order, since a compressed file is slow to go back in."""
        return {address: self.name(address, what) for address in sorted(addresses)}

    def _reach(self, address: int, size: int, what: str) -> int:
        """Bring an address into the window, and return its position there."""
        if 0 <= address - self._window_start < len(self._window):
            return address - self._window_start
        section = self._sections[bisect_right(self._starts, address) - 1]
        at = address - section.address
        if not 0 <= at < section.memory_size:
            raise CorruptError(f"its {what} is in no section")
        follows_on = address == self._window_start + len(self._window)
        size = max(size, _FIRST_STEP, min(2 * len(self._window), _LARGEST_STEP) if follows_on else 0)
        if at < section.size:
            self._window = read_exactly(self._image, section.offset + at, min(size, section.size - at), what)
        else:
            self._window = bytes(min(size, section.memory_size - at))
        if not self._window:
            raise CorruptError(f"its {what} lies beyond the end of the file")
        self._window_start = address
        return 0

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise CorruptError("its tables are many times longer than the file that holds them")
