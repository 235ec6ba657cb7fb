"""The symbol table. dyld binds from it only in a file that is linked for Mac OS X 10.5 or older, which has no other."""

import struct

from abisolve.formats.binary.macho.binds import FLAT_LOOKUP, MAIN_EXECUTABLE, Bind
from abisolve.formats.binary.macho.export_trie import Exports
from abisolve.formats.binary.macho.headers import LC_DYSYMTAB, LC_SYMTAB, Headers
from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.formats.binary.symbol_names import Strings
from abisolve.formats.size_limits import MAX_SYMBOLS, check_count
from abisolve.model.errors import CorruptError
from abisolve.model.symbols import WEAK

_DEFINED, _UNDEFINED = 1, 2  # groups of symbols, after the local ones
_WEAK_REFERENCE, _WEAK_DEFINITION = 0x40, 0x80
_SPECIAL_ORDINALS = {0xFE: FLAT_LOOKUP, 0xFF: MAIN_EXECUTABLE}
_LAST_NAME_BYTES = 1 << 20


def defined_symbols(image: Image, headers: Headers) -> Exports:
    """The external symbols that the file defines."""
    marks = {name: WEAK if flags & _WEAK_DEFINITION else 0 for name, flags in _read_group(image, headers, _DEFINED)}
    return Exports(marks, {})


def undefined_symbols(image: Image, headers: Headers) -> list[Bind]:
    """The symbols that the file uses, each with the library in which the linker found it."""

    def ordinal(flags: int) -> int:
        return FLAT_LOOKUP if headers.has_flat_namespace else _SPECIAL_ORDINALS.get(flags >> 8, flags >> 8)

    entries = _read_group(image, headers, _UNDEFINED)
    return [Bind(name, ordinal(flags), bool(flags & _WEAK_REFERENCE)) for name, flags in entries]


def _read_group(image: Image, headers: Headers, group: int) -> list[tuple[str, int]]:
    """The name and the flags of each symbol in a group."""
    table, groups = headers.first(LC_SYMTAB), headers.first(LC_DYSYMTAB)
    if not table or not groups:
        raise CorruptError("its load commands name no symbol table")
    table_offset, total, strings_offset, strings_size = table.unpack("4I")
    first, count = groups.unpack("II", 8 + 8 * group)
    if not count:
        return []
    check_count(count, MAX_SYMBOLS, "symbols")
    if first + count > total:
        raise CorruptError("its external symbols lie outside its symbol table")
    record = struct.Struct(headers.order + ("I2xH8x" if headers.is_64_bit else "I2xH4x"))
    data = read_exactly(image, table_offset + first * record.size, count * record.size, "symbol table")
    entries = list(record.iter_unpack(data))
    # A group's names lie together, and most of the string table is the local symbols'.
    start, end = min(min(entries)[0], strings_size), min(max(entries)[0] + _LAST_NAME_BYTES, strings_size)
    strings = Strings(read_exactly(image, strings_offset + start, end - start, "string table"))
    return [(strings.at(offset - start).removeprefix("_"), flags) for offset, flags in entries]
