"""The code and the data of an ELF object, by load address."""

from collections.abc import Iterator
from functools import cached_property

from abisolve.formats.binary.elf.headers import EXECUTE, WRITE, ElfFile
from abisolve.formats.binary.mapped_object import MAX_ENTRIES, MappedObject, Region
from abisolve.formats.binary.random_access import Image, whole_records
from abisolve.formats.size_limits import check_count
from abisolve.model.errors import CorruptError

_RELOCATION_BYTES = 24
_FRAME_TABLE = b"\x01\x1b\x03\x3b"  # version 1, with the encodings that every linker uses
# Each machine's numbers for the relocations GLOB_DAT, JUMP_SLOT and RELATIVE.
_RELOCATION_KINDS = {"x86_64": (6, 7, 8), "aarch64": (1025, 1026, 1027)}


class MappedElf(MappedObject):
    """A little-endian 64-bit ELF object."""

    format = "elf"

    def __init__(self, image: Image) -> None:
        """Raise CorruptError for anything but an x86-64 or arm64 object within the limits."""
        elf = ElfFile(image)
        if elf.machine not in _RELOCATION_KINDS:
            raise CorruptError("its code cannot be read")
        *self._slot_kinds, self._relative = _RELOCATION_KINDS[elf.machine]
        regions = [
            Region(load.p_vaddr, load.p_offset, load.p_filesz, bool(load.p_flags & EXECUTE), bool(load.p_flags & WRITE))
            for load in elf.programs("PT_LOAD")
        ]
        super().__init__(image, elf.machine, regions)
        self._tags = dict(elf.dynamic_entries(self.read))  # from memory, since a compressed file is slow to go back in
        self._frames: int = next((program.p_vaddr for program in elf.programs("PT_GNU_EH_FRAME")), 0)

    @cached_property
    def pointers(self) -> dict[int, int]:
        return {place: addend for place, kind, _, addend in self._relocations() if kind == self._relative}

    def _slots(self) -> Iterator[tuple[int, str, bool]]:
        symbols, strings = self._tags.get("DT_SYMTAB", 0), self._tags.get("DT_STRTAB", 0)
        for place, kind, number, _ in self._relocations(self._tags.get("DT_RELACOUNT", 0)):
            if kind in self._slot_kinds:
                entry = self.read(symbols + 24 * number, 8)
                if name := self.string(strings + int.from_bytes(entry[:4], "little"), 256):
                    yield place, name, any(entry[6:])

    def _function_starts(self) -> list[int]:
        header = self.read(self._frames, 12)
        if not header.startswith(_FRAME_TABLE):
            return []
        table = self.read(self._frames + 12, 8 * min(int.from_bytes(header[8:], "little"), MAX_ENTRIES))
        return [self._frames + start for (start,) in whole_records("<i4x", table)]

    def _relocations(self, skipped: int = 0) -> Iterator[tuple[int, int, int, int]]:
        """Each relocation's place, kind, symbol and addend, without the first `skipped` of DT_RELA."""
        for start, length, skip in (("DT_RELA", "DT_RELASZ", skipped), ("DT_JMPREL", "DT_PLTRELSZ", 0)):
            table = self.read(self._tags.get(start, -1), self._tags.get(length, 0))[skip * _RELOCATION_BYTES :]
            check_count(len(table) // _RELOCATION_BYTES, MAX_ENTRIES, "relocations")
            yield from whole_records("<QIIq", table)
