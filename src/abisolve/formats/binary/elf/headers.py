"""The headers and the dynamic section of an ELF file, and its bytes by the addresses at which they are loaded."""

import struct
from collections.abc import Callable
from functools import cache
from itertools import takewhile
from typing import Any

from elftools.construct import ConstructError
from elftools.elf.enums import ENUM_D_TAG_COMMON
from elftools.elf.structs import ELFStructs

from abisolve.formats.binary.random_access import Image, read_exactly, whole_records
from abisolve.model.errors import CorruptError, NotBinaryError, UnloadableError

EXECUTE, WRITE = 1, 2  # flags of a program header
_TAG_NAMES = {number: name for name, number in ENUM_D_TAG_COMMON.items() if isinstance(number, int)}
_MAX_DYNAMIC_BYTES = 1 << 20
# As wheel tags name them.
_MACHINES = {
    ("EM_X86_64", True, True): "x86_64",
    ("EM_AARCH64", True, True): "aarch64",
    ("EM_386", False, True): "i686",
    ("EM_ARM", False, True): "armv7l",
    ("EM_PPC64", True, True): "ppc64le",
    ("EM_PPC64", True, False): "ppc64",
    ("EM_S390", True, False): "s390x",
    ("EM_RISCV", True, True): "riscv64",
    ("EM_LOONGARCH", True, True): "loongarch64",
}


class ElfFile:
    """A shared object or an executable, as the loader maps it. Section headers, which strip may damage, are unused."""

    def __init__(self, image: Image) -> None:
        """Read its headers. Raise UnloadableError where the loader would refuse them."""
        identity = image.read(0, min(6, image.size))
        if identity[:4] != b"\x7fELF":
            raise NotBinaryError("it is not an ELF file")
        if len(identity) < 6 or identity[4] not in (1, 2) or identity[5] not in (1, 2):
            raise UnloadableError("its ELF header names no valid class or byte order")
        self._image = image
        self.is_64_bit, little = identity[4] == 2, identity[5] == 1
        self.order = "<" if little else ">"
        header, self._programs = _read_headers(image, self.is_64_bit, little)
        self.machine = _MACHINES.get((header.e_machine, self.is_64_bit, little), str(header.e_machine).lower())
        self._segments = [(load.p_vaddr, load.p_offset, load.p_filesz) for load in self.programs("PT_LOAD")]
        if any(offset + size > image.size for _, offset, size in self._segments):
            raise UnloadableError("it is cut short: a loaded segment lies beyond the end of the file")

    def programs(self, kind: str) -> list[Any]:
        """The program headers of one type, such as `PT_LOAD`."""
        return [program for program in self._programs if program.p_type == kind]

    def read(self, address: int, size: int, what: str) -> bytes:
        """The bytes at a load address. `what` names them in errors."""
        if not size:
            return b""
        # A later segment is mapped over an earlier one.
        for start, offset, length in reversed(self._segments):
            if start <= address < start + length:
                return read_exactly(self._image, offset + address - start, size, what)
        raise CorruptError(f"its {what} is in no loaded segment")

    def unpack(self, layout: str, address: int, what: str) -> tuple[int, ...]:
        """The fields of a `struct` layout at a load address, in the file's byte order."""
        record = struct.Struct(self.order + layout)
        return record.unpack(self.read(address, record.size, what))

    def dynamic_entries(self, read: Callable[[int, int], bytes]) -> list[tuple[str, int]]:
        """The name and the value of each entry in the dynamic section. `read` gives the bytes at a load address."""
        dynamic = [program for program in self.programs("PT_DYNAMIC") if program.p_filesz]
        if not dynamic:
            raise UnloadableError("it has no dynamic section")
        layout, size = self.order + ("QQ" if self.is_64_bit else "II"), min(dynamic[-1].p_filesz, _MAX_DYNAMIC_BYTES)
        entries = whole_records(layout, read(dynamic[-1].p_vaddr, size - size % struct.calcsize(layout)))
        return [(_TAG_NAMES.get(tag, ""), value) for tag, value in takewhile(lambda entry: entry[0], entries)]


@cache
def _structs(is_64_bit: bool, little: bool) -> Any:
    structs = ELFStructs(little_endian=little, elfclass=64 if is_64_bit else 32)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


def _read_headers(image: Image, is_64_bit: bool, little: bool) -> tuple[Any, list[Any]]:
    structs = _structs(is_64_bit, little)
    try:
        header = structs.Elf_Ehdr.parse(read_exactly(image, 0, structs.Elf_Ehdr.sizeof(), "ELF header"))
        if header.e_type not in ("ET_DYN", "ET_EXEC"):
            raise UnloadableError(f"it is an ELF file of type {header.e_type}, which cannot be loaded")
        size = structs.Elf_Phdr.sizeof()
        if header.e_phentsize != size:
            raise UnloadableError("its program headers have the wrong size")
        table = read_exactly(image, header.e_phoff, size * header.e_phnum, "program header table")
        return header, [structs.Elf_Phdr.parse(table[at : at + size]) for at in range(0, len(table), size)]
    except ConstructError as error:
        raise CorruptError(f"its ELF headers are malformed ({error})") from error
