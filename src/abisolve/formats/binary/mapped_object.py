"""The code and the data of an object, by load address. Each binary format has a subclass."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.formats.size_limits import check_count, check_size
from abisolve.model.facts import BinaryFormat

MAX_MAPPED_BYTES = 64 << 20
MAX_ENTRIES = 500_000  # in a table of functions or relocations
_MAX_REGIONS = 96
_MAX_STRING = 4096


class Region(NamedTuple):
    """A segment or a section that the loader maps."""

    address: int
    offset: int  # in the file
    size: int
    is_code: bool
    is_writable: bool


class MappedObject(ABC):
    """An object's loaded regions, held in memory. Its debug sections are not read."""

    format: BinaryFormat

    def __init__(self, image: Image, machine: str, regions: Sequence[Region]) -> None:
        """Raise CorruptError for an object beyond the limits."""
        check_count(len(regions), _MAX_REGIONS, "segments")
        check_size(sum(region.size for region in regions), MAX_MAPPED_BYTES, "its segments are")
        self.machine = machine
        self._regions = regions
        self._contents = [(start, read_exactly(image, at, size, "segment")) for start, at, size, _, _ in regions]

    @property
    @abstractmethod
    def pointers(self) -> dict[int, int]:
        """The addresses that hold a pointer into the object itself, each with its target."""

    @cached_property
    def imported(self) -> dict[int, str]:
        """The addresses that the loader fills with another object's symbol, each with its name."""
        return {place: name for place, name, is_defined in self._slots() if not is_defined}

    @cached_property
    def symbol_slots(self) -> dict[int, str]:
        """As `imported`, and also those of symbols that the object defines, which another object may override."""
        return {place: name for place, name, _ in self._slots()}

    @abstractmethod
    def _slots(self) -> Iterator[tuple[int, str, bool]]:
        """Each address that the loader fills with a symbol, its name, and whether the object defines that itself."""

    @abstractmethod
    def _function_starts(self) -> list[int]:
        """The addresses at which the object's tables say that a function starts."""

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes at an address. Outside the regions there are none."""
        for start, data in self._contents:
            if 0 <= address - start < len(data):
                return data[address - start : address - start + size]
        return b""

    def string(self, address: int, limit: int = _MAX_STRING) -> str | None:
        """The C string at an address, if there is one within the limit."""
        for start, data in self._contents:
            if 0 <= (at := address - start) < len(data):
                end = data.find(b"\0", at, at + limit)
                return data[at:end].decode("utf-8", "replace") if end >= 0 else None
        return None

    def code(self) -> list[range]:
        """The addresses of each executable region."""
        return [range(start, start + size) for start, _, size, is_code, _ in self._regions if is_code]

    def constants(self) -> list[tuple[int, bytes]]:
        """The address and the bytes of each region that cannot be written. Some linkers put the code in it too."""
        return [part for part, region in zip(self._contents, self._regions, strict=True) if not region.is_writable]

    def function_at(self, address: int) -> range:
        """The addresses of the function that contains an address. Empty if the object does not say."""
        starts = self._starts
        after = bisect_right(starts, address)
        if not after:
            return range(0)
        ends = (span.stop for span in self.code() if address in span)
        return range(starts[after - 1], starts[after] if after < len(starts) else next(ends, 0))

    @cached_property
    def _starts(self) -> list[int]:
        return sorted(self._function_starts())
