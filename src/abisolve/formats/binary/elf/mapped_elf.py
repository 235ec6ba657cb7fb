"""The code and the data of an ELF object, by load address."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from abisolve.formats.binary.elf.address_space import AddressSpace, Segment
from abisolve.formats.binary.elf.dynamic_tables import read_dynamic, read_headers
from abisolve.formats.binary.mapped_object import MAX_ENTRIES, MappedObject, Region
from abisolve.formats.binary.random_access import Image, MemoryImage
from abisolve.model.errors import CorruptError

_EXECUTE, _WRITE = 1, 2
_RELOCATION = struct.Struct("<QIIq")
_FRAME_TABLE = b"\x01\x1b\x03\x3b"  # version 1, with the encodings that every linker uses


class _Machine(NamedTuple):
    """A machine's name, and its numbers for the kinds of relocation."""

    name: str
    slots: tuple[int, int]  # GLOB_DAT and JUMP_SLOT
    relative: int


_MACHINES = {"EM_X86_64": _Machine("x86_64", (6, 7), 8), "EM_AARCH64": _Machine("aarch64", (1025, 1026), 1027)}


class MappedElf(MappedObject):
    """A little-endian 64-bit ELF object."""

    format = "elf"

    def __init__(self, image: Image) -> None:
        """Raise CorruptError for anything but an x86-64 or arm64 object within the limits."""
        header, programs = read_headers(image, is_64_bit=True, little=True)
        if header.e_machine not in _MACHINES:
            raise CorruptError("its code cannot be read")
        self._kinds = _MACHINES[header.e_machine]
        regions = [
            Region(p.p_vaddr, p.p_offset, p.p_filesz, bool(p.p_flags & _EXECUTE), bool(p.p_flags & _WRITE))
            for p in programs
            if p.p_type == "PT_LOAD"
        ]
        super().__init__(image, self._kinds.name, regions)
        self._tags: dict[str, int] = {}
        if dynamic := next((p for p in programs if p.p_type == "PT_DYNAMIC"), None):
            data = self.read(dynamic.p_vaddr, dynamic.p_filesz)
            space = AddressSpace(MemoryImage(data), [Segment(dynamic.p_vaddr, 0, len(data))], "<", is_64_bit=True)
            self._tags = dict(read_dynamic(space, [dynamic]))
        self._frames: int = next((p.p_vaddr for p in programs if p.p_type == "PT_GNU_EH_FRAME"), 0)

    @cached_property
    def pointers(self) -> dict[int, int]:
        relative = self._kinds.relative
        return {place: addend for place, kind, _, addend in self._relocations() if kind == relative}

    def _slots(self) -> Iterator[tuple[int, str, bool]]:
        symbols, strings = self._tags.get("DT_SYMTAB", 0), self._tags.get("DT_STRTAB", 0)
        for place, kind, number, _ in self._relocations(self._tags.get("DT_RELACOUNT", 0)):
            if kind in self._kinds.slots:
                entry = self.read(symbols + 24 * number, 8)
                if name := self.string(strings + int.from_bytes(entry[:4], "little"), 256):
                    yield place, name, any(entry[6:])

    def _function_starts(self) -> list[int]:
        header = self.read(self._frames, 12)
        if not header.startswith(_FRAME_TABLE):
            return []
        table = self.read(self._frames + 12, 8 * min(int.from_bytes(header[8:], "little"), MAX_ENTRIES))
        return [self._frames + start for (start,) in struct.iter_unpack("<i4x", table[: len(table) // 8 * 8])]

    def _relocations(self, skipped: int = 0) -> Iterator[tuple[int, int, int, int]]:
        """Each relocation's place, kind, symbol and addend, but for some at the start."""
        for start, length, skip in (("DT_RELA", "DT_RELASZ", skipped), ("DT_JMPREL", "DT_PLTRELSZ", 0)):
            table = self.read(self._tags.get(start, -1), self._tags.get(length, 0))[skip * _RELOCATION.size :]
            if len(table) > MAX_ENTRIES * _RELOCATION.size:
                raise CorruptError(f"it has more than the limit of {MAX_ENTRIES:,} relocations")
            yield from _RELOCATION.iter_unpack(table[: len(table) // _RELOCATION.size * _RELOCATION.size])
