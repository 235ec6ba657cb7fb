"""Read an ELF file's headers and dynamic section."""

import struct
from functools import cache
from typing import Any

from elftools.construct import ConstructError
from elftools.elf.enums import ENUM_D_TAG_COMMON
from elftools.elf.structs import ELFStructs

from abisolve.formats.binary.elf.address_space import AddressSpace, Segment
from abisolve.formats.binary.elf.dynamic_symbols import read_symbols
from abisolve.formats.binary.elf.symbol_versions import read_definitions, read_needs
from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.formats.binary.symbol_names import Strings, module_names
from abisolve.model.errors import CorruptError, NotBinaryError, UnloadableError
from abisolve.model.facts import SharedObject

_TAG_NAMES = {number: name for name, number in ENUM_D_TAG_COMMON.items() if isinstance(number, int)}
_MAX_DYNAMIC_BYTES = 1 << 20
_EXECUTE = 1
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


def read_object(image: Image) -> SharedObject:
    """Read one shared object or dynamic executable. Raise CorruptError for anything else."""
    identity = image.read(0, min(6, image.size))
    if identity[:4] != b"\x7fELF":
        raise NotBinaryError("it is not an ELF file")
    if len(identity) < 6 or identity[4] not in (1, 2) or identity[5] not in (1, 2):
        raise UnloadableError("its ELF header names no valid class or byte order")
    is_64_bit, little = identity[4] == 2, identity[5] == 1
    header, programs = read_headers(image, is_64_bit, little)

    segments = [Segment(p.p_vaddr, p.p_offset, p.p_filesz) for p in programs if p.p_type == "PT_LOAD"]
    if any(segment.offset + segment.size > image.size for segment in segments):
        raise UnloadableError("it is cut short: a loaded segment lies beyond the end of the file")
    space = AddressSpace(image, segments, "<" if little else ">", is_64_bit)
    entries = read_dynamic(space, programs)
    tags = dict(entries)
    if not {"DT_STRTAB", "DT_STRSZ", "DT_SYMTAB"} <= tags.keys():
        raise CorruptError("its dynamic section names no symbol or string table")

    strings = Strings(space.read(tags["DT_STRTAB"], tags["DT_STRSZ"], "string table"))
    definitions = read_definitions(space, tags, strings)
    needs = read_needs(space, tags, strings)
    exports, imports = read_symbols(space, tags, strings, definitions, needs)
    machine = _MACHINES.get((header.e_machine, is_64_bit, little), str(header.e_machine).lower())
    stack = [p.p_flags for p in programs if p.p_type == "PT_GNU_STACK"]

    def search_path(tag: str) -> tuple[str, ...]:
        return tuple(filter(None, strings.at(tags[tag]).split(":"))) if tag in tags else ()

    return SharedObject(
        machine=machine,
        soname=strings.at(tags["DT_SONAME"]) if "DT_SONAME" in tags else None,
        needed=tuple(strings.at(value) for tag, value in entries if tag in ("DT_NEEDED", "DT_FILTER")),
        rpath=search_path("DT_RPATH"),
        runpath=search_path("DT_RUNPATH") if "DT_RUNPATH" in tags else None,
        version_definitions=tuple(definitions.values()),
        version_needs=tuple(needs.values()),
        has_version_table="DT_VERSYM" in tags,
        # With no PT_GNU_STACK the ABI's default holds, and on x86 that is an executable stack.
        executable_stack=bool(stack[-1] & _EXECUTE) if stack else machine in ("x86_64", "i686"),
        modules=module_names(exports),
        exports=exports,
        imports=imports,
    )


@cache
def _structs(is_64_bit: bool, little: bool) -> Any:
    structs = ELFStructs(little_endian=little, elfclass=64 if is_64_bit else 32)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


def read_headers(image: Image, is_64_bit: bool, little: bool) -> tuple[Any, list[Any]]:
    """The ELF header and the program headers."""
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


def read_dynamic(space: AddressSpace, programs: list[Any]) -> list[tuple[str, int]]:
    """The name and the value of each entry in the dynamic section."""
    dynamic = [p for p in programs if p.p_type == "PT_DYNAMIC" and p.p_filesz]
    if not dynamic:
        raise UnloadableError("it has no dynamic section")
    entry = struct.Struct(space.order + ("QQ" if space.is_64_bit else "II"))
    size = min(dynamic[-1].p_filesz, _MAX_DYNAMIC_BYTES) // entry.size * entry.size
    entries = []
    for tag, value in entry.iter_unpack(space.read(dynamic[-1].p_vaddr, size, "dynamic section")):
        if tag == 0:
            break
        entries.append((_TAG_NAMES.get(tag, ""), value))
    return entries
