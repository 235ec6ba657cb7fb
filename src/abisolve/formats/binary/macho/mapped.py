"""The code and the data of a thin Mach-O file, or of one slice, by load address."""

import struct
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from abisolve.formats.binary.image import Image, Segment
from abisolve.formats.binary.macho import headers as macho
from abisolve.formats.binary.macho.encoding import read_number
from abisolve.formats.binary.macho.rebases import chained_rebases, opcode_rebases
from abisolve.formats.binary.mapped import MAX_ENTRIES, MappedObject, Region
from abisolve.model.errors import CorruptError

_WRITE, _EXECUTE = 2, 4
_TABLES = "__LINKEDIT"
_POINTER_SECTIONS = (6, 7)  # S_NON_LAZY_SYMBOL_POINTERS and S_LAZY_SYMBOL_POINTERS
_SYMBOL_BYTES = 16
_SYMBOL_TYPE = 0x0E  # these bits are clear for one that is not defined


class MappedMacho(MappedObject):
    """A little-endian 64-bit Mach-O file."""

    format = "macho"

    def __init__(self, image: Image) -> None:
        """Raise CorruptError for any other file, and for one beyond the limits."""
        self._headers = headers = macho.read_headers(image)
        if not headers.is_64_bit or headers.order != "<":
            raise CorruptError("its code cannot be read")
        segments = [own for own in headers.segments if own.size and own.name != "__DWARF"]
        regions = [
            # The loader's tables are no constants: they hold every symbol's name.
            Region(Segment(address, offset, size), bool(flags & _EXECUTE), bool(flags & _WRITE) or name == _TABLES)
            for name, address, offset, size, flags, _ in segments
        ]
        super().__init__(image, headers.machine, regions)
        self._base = next((own.address for own in segments if not own.offset), 0)
        self._tables = next((own.address - own.offset for own in segments if own.name == _TABLES), 0)

    @cached_property
    def pointers(self) -> dict[int, int]:
        found: Iterator[tuple[int, int | None]]
        if fixups := self._table(macho.LC_DYLD_CHAINED_FIXUPS):
            found = chained_rebases(fixups, self._base, self._word)
        else:
            opcodes = self._table(macho.LC_DYLD_INFO, macho.LC_DYLD_INFO_ONLY)[: 4 * MAX_ENTRIES]
            places = opcode_rebases(opcodes, [own.address for own in self._headers.segments])
            found = ((place, self._word(place)) for place in places)
        pairs = list(islice(found, MAX_ENTRIES))
        if len(pairs) == MAX_ENTRIES:
            raise CorruptError(f"it has more than the limit of {MAX_ENTRIES:,} relocations")
        return {place: target for place, target in pairs if target is not None}

    @cached_property
    def imported(self) -> dict[int, str]:
        return {
            place: name for place, name, is_defined in islice(self._slots(), MAX_ENTRIES) if name and not is_defined
        }

    @cached_property
    def symbol_slots(self) -> dict[int, str]:
        return {place: name for place, name, _ in islice(self._slots(), MAX_ENTRIES) if name}

    def _slots(self) -> Iterator[tuple[int, str, bool]]:
        """Each pointer to a symbol, by the table of indirect symbols, which linkers write with either kind of bind."""
        table, indirect = self._headers.first(macho.LC_SYMTAB), self._headers.first(macho.LC_DYSYMTAB)
        if not table or not indirect:
            return
        symbols, count, strings = table.unpack("III")
        start, length = indirect.unpack("II", 56)
        for section in (own for segment in self._headers.segments for own in segment.sections):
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
        sections = (own for segment in self._headers.segments for own in segment.sections)
        return starts[1:] + [own.address + own.size for own in sections if starts[-1] - own.address in range(own.size)]

    def _table(self, *kinds: int) -> bytes:
        """The first table that a command of these kinds points to."""
        command = self._headers.first(*kinds)
        offset, size = command.unpack("II") if command else (0, 0)
        return self.read(self._tables + offset, size)

    def _word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")
