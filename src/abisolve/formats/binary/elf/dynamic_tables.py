"""Read an ELF file's libraries, exports and imports."""

from abisolve.formats.binary.elf.dynamic_symbols import read_symbols
from abisolve.formats.binary.elf.headers import EXECUTE, ElfFile
from abisolve.formats.binary.elf.symbol_versions import read_definitions, read_needs
from abisolve.formats.binary.random_access import Image
from abisolve.formats.binary.symbol_names import Strings, module_names
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject


def read_object(image: Image) -> SharedObject:
    """Read one shared object or dynamic executable. Raise CorruptError for anything else."""
    elf = ElfFile(image)
    entries = elf.dynamic_entries(lambda address, size: elf.read(address, size, "dynamic section"))
    tags = dict(entries)
    if not {"DT_STRTAB", "DT_STRSZ", "DT_SYMTAB"} <= tags.keys():
        raise CorruptError("its dynamic section names no symbol or string table")

    strings = Strings(elf.read(tags["DT_STRTAB"], tags["DT_STRSZ"], "string table"))
    definitions = read_definitions(elf, tags, strings)
    needs = read_needs(elf, tags, strings)
    exports, imports = read_symbols(elf, tags, strings, definitions, needs)
    stack = elf.programs("PT_GNU_STACK")

    def search_path(tag: str) -> tuple[str, ...]:
        return tuple(filter(None, strings.at(tags[tag]).split(":"))) if tag in tags else ()

    return SharedObject(
        machine=elf.machine,
        soname=strings.at(tags["DT_SONAME"]) if "DT_SONAME" in tags else None,
        needed=tuple(strings.at(value) for tag, value in entries if tag in ("DT_NEEDED", "DT_FILTER")),
        rpath=search_path("DT_RPATH"),
        runpath=search_path("DT_RUNPATH") if "DT_RUNPATH" in tags else None,
        version_definitions=tuple(definitions.values()),
        version_needs=tuple(needs.values()),
        has_version_table="DT_VERSYM" in tags,
        # With no PT_GNU_STACK the ABI's default holds, and on x86 that is an executable stack.
        executable_stack=bool(stack[-1].p_flags & EXECUTE) if stack else elf.machine in ("x86_64", "i686"),
        modules=module_names(exports),
        exports=exports,
        imports=imports,
    )
