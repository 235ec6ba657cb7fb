"""Read an ELF file's libraries, exports and imports.

The symbol table is decoded in bulk: pyelftools' parsing of each symbol is about 80 times slower.
"""

import struct
import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat

from abisolve.formats.binary.elf.headers import EXECUTE, ElfFile
from abisolve.formats.binary.random_access import Image
from abisolve.formats.binary.symbol_names import Strings, module_names
from abisolve.formats.size_limits import MAX_SYMBOLS, check_count
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject, VersionNeed
from abisolve.model.symbols import HIDDEN, NEED_SHIFT, NOT_DEFAULT, UNUSED, VERSIONED, WEAK, SymbolTable

_Tags = Mapping[str, int]  # the dynamic section

_LOCAL, _WEAK = 0, 2
_INVISIBLE = (1, 2)  # STV_INTERNAL, STV_HIDDEN
_OLDEST_VERSION = 2
_DT_RELA = 7
_RELOCATIONS_PER_READ = 100_000
_NAMES_TO_VERIFY = 16

_INDEX_MASK = 0x7FFF
_BASE_VERSION, _WEAK_VERSION = 1, 2  # flags of a version node
_MAX_VERSIONS = 4000


def read_object(image: Image) -> SharedObject:
    """Read one shared object or dynamic executable. Raise CorruptError for anything else."""
    elf = ElfFile(image)
    entries = elf.dynamic_entries(lambda address, size: elf.read(address, size, "dynamic section"))
    tags = dict(entries)
    if not {"DT_STRTAB", "DT_STRSZ", "DT_SYMTAB"} <= tags.keys():
        raise CorruptError("its dynamic section names no symbol or string table")

    strings = Strings(elf.read(tags["DT_STRTAB"], tags["DT_STRSZ"], "string table"))
    definitions = _read_definitions(elf, tags, strings)
    needs = _read_needs(elf, tags, strings)
    exports, imports = _read_symbols(elf, tags, strings, definitions, needs)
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


def _read_symbols(
    elf: ElfFile, tags: _Tags, strings: Strings, definitions: Mapping[int, str], needs: Mapping[int, VersionNeed]
) -> tuple[SymbolTable, SymbolTable]:
    """Return the exports and the imports."""
    first_hashed, hashes = _read_hash_table(elf, tags)
    used = _relocated_symbols(elf, tags)
    # An object that exports nothing has an empty GNU hash table, which does not give the count.
    count = max(first_hashed + len(hashes), max(used, default=0) + 1)
    check_count(count, MAX_SYMBOLS, "symbols")

    record = struct.Struct(elf.order + ("IBBH16x" if elf.is_64_bit else "I8xBBH"))
    table = elf.read(tags["DT_SYMTAB"], count * record.size, "symbol table")
    for position in range(0, len(hashes), len(hashes) // _NAMES_TO_VERIFY + 1):
        name = strings.raw(record.unpack_from(table, (first_hashed + position) * record.size)[0])
        if _gnu_hash(name) | 1 != hashes[position] | 1:
            raise CorruptError("its symbol names do not match its hash table")
    versions: Iterable[int] = repeat(1, count)
    if "DT_VERSYM" in tags:
        versions = _numbers(elf, "H", elf.read(tags["DT_VERSYM"], 2 * count, "symbol version table"))

    need_positions = {index: position for position, index in enumerate(needs)}
    # An executable defines its copies of a library's data under the version that it needs.
    version_names = {index: need.version for index, need in needs.items()} | dict(definitions)
    exports, imports = {}, {}
    for number, (fields, version) in enumerate(zip(record.iter_unpack(table), versions, strict=True)):
        offset, info, other, section = fields
        binding = info >> 4
        if binding == _LOCAL or not offset or other & 3 in _INVISIBLE:
            continue
        symbol = strings.at(offset)
        mark = WEAK if binding == _WEAK else 0
        index = version & _INDEX_MASK
        if index in version_names:
            symbol = f"{symbol}@{version_names[index]}"
            mark |= VERSIONED
        if section:
            # glibc lets an unversioned import bind to the oldest version even if that is hidden.
            if version > index >= _OLDEST_VERSION:
                mark |= NOT_DEFAULT if index == _OLDEST_VERSION else HIDDEN
            exports[symbol] = mark
        else:
            mark |= need_positions.get(index, 0) << NEED_SHIFT
            imports[symbol] = mark if number in used else mark | UNUSED
    return SymbolTable.of(exports), SymbolTable.of(imports)


def _numbers(elf: ElfFile, code: str, data: bytes) -> "array[int]":
    numbers = array(code)
    numbers.frombytes(data[: len(data) - len(data) % numbers.itemsize])
    if (elf.order == "<") != (sys.byteorder == "little"):
        numbers.byteswap()
    return numbers


def _gnu_hash(name: str) -> int:
    value = 5381
    for character in name:
        value = (value * 33 + ord(character)) & 0xFFFFFFFF
    return value


def _read_hash_table(elf: ElfFile, tags: _Tags) -> tuple[int, Sequence[int]]:
    """Return the number of symbols that have no GNU hash, and the hashes of those that follow."""
    what = "symbol hash table"
    if "DT_GNU_HASH" not in tags:
        return (elf.unpack("II", tags["DT_HASH"], what)[1] if "DT_HASH" in tags else 0), ()
    bucket_count, first, bloom_words, _ = elf.unpack("IIII", tags["DT_GNU_HASH"], what)
    buckets = tags["DT_GNU_HASH"] + 16 + bloom_words * (8 if elf.is_64_bit else 4)
    last = max(_numbers(elf, "I", elf.read(buckets, 4 * bucket_count, what)), default=0)
    if not last or last < first:
        return first, ()
    chains = buckets + 4 * bucket_count
    hashes = _numbers(elf, "I", elf.read(chains, 4 * (last - first + 1), what))
    while not hashes[-1] & 1 and len(hashes) <= MAX_SYMBOLS:
        hashes.extend(elf.unpack("I", chains + 4 * len(hashes), what))
    return first, hashes


def _relocated_symbols(elf: ElfFile, tags: _Tags) -> set[int]:
    """The symbols that some relocation refers to. The linker can leave others behind, to no effect."""
    used: set[int] = set()
    for start, length, relative, words in (
        ("DT_RELA", "DT_RELASZ", "DT_RELACOUNT", 3),
        ("DT_REL", "DT_RELSZ", "DT_RELCOUNT", 2),
        ("DT_JMPREL", "DT_PLTRELSZ", "none", 3 if tags.get("DT_PLTREL") == _DT_RELA else 2),
    ):
        if start not in tags:
            continue
        size = words * (8 if elf.is_64_bit else 4)
        end = tags[start] + tags.get(length, 0)
        step = size * _RELOCATIONS_PER_READ
        for address in range(tags[start] + size * tags.get(relative, 0), end, step):
            data = elf.read(address, min(step, end - address), "relocation table")
            infos = set(_numbers(elf, "Q" if elf.is_64_bit else "I", data)[1::words])
            used.update(info >> (32 if elf.is_64_bit else 8) for info in infos)
            if len(used) > MAX_SYMBOLS:
                return used
    return used


def _chain(elf: ElfFile, address: int, layout: str, what: str) -> Iterator[tuple[int, ...]]:
    """Walk records whose last field is the distance to the next. Yield each with its address first."""
    for _ in range(_MAX_VERSIONS):
        *fields, step = elf.unpack(layout, address, what)
        yield address, *fields
        if not step:
            return
        address += step
    raise CorruptError(f"its {what} has more than {_MAX_VERSIONS} entries")


def _read_definitions(elf: ElfFile, tags: _Tags, strings: Strings) -> dict[int, str]:
    """Version names by index. The base entry, which only repeats the soname, is left out."""
    if "DT_VERDEF" not in tags:
        return {}
    what = "version definition table"
    return {
        index & _INDEX_MASK: strings.at(elf.unpack("I", address + first, what)[0])
        for address, _, flags, index, _, _, first in _chain(elf, tags["DT_VERDEF"], "HHHHIII", what)
        if not flags & _BASE_VERSION
    }


def _read_needs(elf: ElfFile, tags: _Tags, strings: Strings) -> dict[int, VersionNeed]:
    """The version nodes that an object needs, by index."""
    needs: dict[int, VersionNeed] = {}
    if "DT_VERNEED" not in tags:
        return needs
    what = "version need table"
    seen = 0
    for address, _, _, library, first in _chain(elf, tags["DT_VERNEED"], "HHIII", what):
        for _, _, flags, index, name in _chain(elf, address + first, "IHHII", what):
            needs[index & _INDEX_MASK] = VersionNeed(strings.at(library), strings.at(name), bool(flags & _WEAK_VERSION))
            seen += 1
        if seen > _MAX_VERSIONS:
            raise CorruptError(f"its {what} has more than {_MAX_VERSIONS} entries")
    return needs
