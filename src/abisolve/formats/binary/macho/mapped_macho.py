"""The code and the data of a thin Mach-O file, or of one slice, by load address."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from abisolve.formats.binary.macho import headers as macho
from abisolve.formats.binary.macho.binds import read_number
from abisolve.formats.binary.mapped_object import MAX_ENTRIES, MappedObject, Region
from abisolve.formats.binary.random_access import Image
from abisolve.model.errors import CorruptError

_WRITE, _EXECUTE = 2, 4
_TABLES = "__LINKEDIT"
_POINTER_SECTIONS = (6, 7)  # S_NON_LAZY_SYMBOL_POINTERS and S_LAZY_SYMBOL_POINTERS
_SYMBOL_BYTES = 16
_SYMBOL_TYPE = 0x0E  # these bits are clear for one that is not defined

# A pointer that dyld adjusts to where the file is loaded is a rebase. They are listed as opcodes, or in chains.
_DONE, _SET_TYPE, _SET_PLACE, _ADVANCE, _SKIP, _FEW, _MANY, _ONE_AND_ADVANCE, _MANY_APART = range(9)
_OPERANDS = {_SET_TYPE: 0, _SET_PLACE: 1, _ADVANCE: 1, _SKIP: 0, _FEW: 0, _MANY: 1, _ONE_AND_ADVANCE: 1, _MANY_APART: 2}
_POINTER = 8
_WORD = 1 << 64  # an advance may wrap round, to go back
_ABSOLUTE, _FROM_BASE = 2, 6  # DYLD_CHAINED_PTR_64 and DYLD_CHAINED_PTR_64_OFFSET
_EMPTY_PAGE = 0xFFFF


class MappedMacho(MappedObject):
    """A little-endian 64-bit Mach-O file."""

    format = "macho"

    def __init__(self, image: Image) -> None:
        """Raise CorruptError for any other file, and for one beyond the limits."""
        self._headers = headers = macho.read_headers(image)
        if not headers.is_64_bit or headers.order != "<":
            raise CorruptError("its code cannot be read")
        segments = [segment for segment in headers.segments if segment.size and segment.name != "__DWARF"]
        regions = [
            # The loader's tables are no constants: they hold every symbol's name.
            Region(address, offset, size, bool(flags & _EXECUTE), bool(flags & _WRITE) or name == _TABLES)
            for name, address, offset, size, flags, _ in segments
        ]
        super().__init__(image, headers.machine, regions)
        self._sections = [section for segment in headers.segments for section in segment.sections]
        self._base = next((segment.address for segment in segments if not segment.offset), 0)
        self._tables = next((segment.address - segment.offset for segment in segments if segment.name == _TABLES), 0)

    @cached_property
    def pointers(self) -> dict[int, int]:
        found: Iterator[tuple[int, int | None]]
        if fixups := self._table(macho.LC_DYLD_CHAINED_FIXUPS):
            found = _chained_rebases(fixups, self._base, self._word)
        else:
            opcodes = self._table(macho.LC_DYLD_INFO, macho.LC_DYLD_INFO_ONLY)[: 4 * MAX_ENTRIES]
            places = _opcode_rebases(opcodes, [segment.address for segment in self._headers.segments])
            found = ((place, self._word(place)) for place in places)
        pairs = list(islice(found, MAX_ENTRIES))
        if len(pairs) == MAX_ENTRIES:
            raise CorruptError(f"it has more than the limit of {MAX_ENTRIES:,} relocations")
        return {place: target for place, target in pairs if target is not None}

    def _slots(self) -> Iterator[tuple[int, str, bool]]:
        return (slot for slot in islice(self._indirect_symbols(), MAX_ENTRIES) if slot[1])

    def _indirect_symbols(self) -> Iterator[tuple[int, str, bool]]:
        """Each pointer to a symbol, by the table of indirect symbols, which linkers write with either kind of bind."""
        table, indirect = self._headers.first(macho.LC_SYMTAB), self._headers.first(macho.LC_DYSYMTAB)
        if not table or not indirect:
            return
        symbols, count, strings = table.unpack("III")
        start, length = indirect.unpack("II", 56)
        for section in self._sections:
            if section.flags & 0xFF in _POINTER_SECTIONS:
                size = 4 * min(section.size // 8, max(length - section.first_indirect, 0), MAX_ENTRIES)
                numbers = self.read(self._tables + start + 4 * section.first_indirect, size)
                for at, number in enumerate(struct.unpack_from(f"<{len(numbers) // 4}I", numbers)):
                    entry = self._word(self._tables + symbols + _SYMBOL_BYTES * number)
                    name = self.string(self._tables + strings + (entry & 0xFFFFFFFF), 256) if number < count else None
                    yield section.address + 8 * at, (name or "").removeprefix("_"), bool(entry >> 32 & _SYMBOL_TYPE)

    def _function_starts(self) -> list[int]:
        table, at, starts = self._table(macho.LC_FUNCTION_STARTS), 0, [self._base]
        while at < len(table) and table[at] and len(starts) < MAX_ENTRIES:
            distance, at = read_number(table, at)
            starts.append(starts[-1] + distance)
        # The last function ends with its section, and not with the segment, which holds the strings too.
        ends = [part.address + part.size for part in self._sections if starts[-1] - part.address in range(part.size)]
        return starts[1:] + ends

    def _table(self, *kinds: int) -> bytes:
        """The first table that a command of these kinds points to."""
        command = self._headers.first(*kinds)
        offset, size = command.unpack("II") if command else (0, 0)
        return self.read(self._tables + offset, size)

    def _word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")


def _opcode_rebases(data: bytes, segments: Sequence[int]) -> Iterator[int]:
    """The place of each pointer in a stream of rebase opcodes. `segments` holds their addresses."""
    at = place = 0
    while at < len(data) and data[at] >> 4 != _DONE:
        opcode, immediate = divmod(data[at], 16)
        if opcode not in _OPERANDS or (opcode == _SET_PLACE and immediate >= len(segments)):
            raise CorruptError("its rebase opcodes are damaged")
        at, numbers = at + 1, [0, 0]
        for position in range(_OPERANDS[opcode]):
            numbers[position], at = read_number(data, at)
        if opcode == _SET_PLACE:
            place = segments[immediate] + numbers[0]
        elif opcode in (_ADVANCE, _SKIP):
            place = (place + (numbers[0] if opcode == _ADVANCE else immediate * _POINTER)) % _WORD
        elif opcode != _SET_TYPE:
            count, gap = {_FEW: (immediate, 0), _ONE_AND_ADVANCE: (1, numbers[0])}.get(opcode, numbers)
            for _ in range(count):
                yield place
                place = (place + _POINTER + gap) % _WORD


def _chained_rebases(data: bytes, base: int, word_at: Callable[[int], int]) -> Iterator[tuple[int, int | None]]:
    """The place of each fixup in the chains, with its target, or None if it is bound to a symbol.

    `base` is the address of the file's header. Each fixup holds the distance to the next one in its page.
    """
    for start, page_size, kind, pages in _chained_segments(data):
        if kind not in (_ABSOLUTE, _FROM_BASE):
            raise CorruptError("its chained fixups are in an unknown format")
        for number, first in enumerate(pages):
            place, distance = base + start + number * page_size + first, int(first != _EMPTY_PAGE)
            while distance:
                word = word_at(place)
                target = (word & (1 << 36) - 1) + (base if kind == _FROM_BASE else 0)
                yield place, None if word >> 63 else target
                distance = 4 * (word >> 51 & 0xFFF)
                place += distance


def _chained_segments(data: bytes) -> Iterator[tuple[int, int, int, Sequence[int]]]:
    """Each segment's distance from the base, its page size, its kind of pointer, and where each page's chain starts."""
    try:
        (starts,) = struct.unpack_from("<I", data, 4)
        (count,) = struct.unpack_from("<I", data, starts)
        for offset in filter(None, struct.unpack_from(f"<{min(count, 256)}I", data, starts + 4)):
            page_size, kind, start, pages = struct.unpack_from("<4xHHQ4xH", data, starts + offset)
            yield start, page_size, kind, struct.unpack_from(f"<{pages}H", data, starts + offset + 22)
    except struct.error:
        raise CorruptError("its chained fixups are cut short") from None
