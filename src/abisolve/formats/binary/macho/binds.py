"""The symbols that dyld binds: from bind opcodes or, since macOS 12's linker, from chained fixups.

dyld's other tables encode numbers and names in the same way, and use the readers at the end of this module.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from abisolve.formats.binary.symbol_names import Strings, decoded
from abisolve.formats.size_limits import MAX_SYMBOLS, check_count, check_size
from abisolve.model.errors import CorruptError

# The ordinals that name no library. The libraries count from 1.
SELF, MAIN_EXECUTABLE, FLAT_LOOKUP, WEAK_LOOKUP = 0, -1, -2, -3

_DONE, _SET_ORDINAL, _SET_LARGE_ORDINAL, _SET_SPECIAL_ORDINAL, _SET_SYMBOL, _SET_TYPE, _SET_ADDEND = range(7)
_SET_PLACE, _ADVANCE, _BIND, _BIND_AND_ADVANCE, _BIND_AND_SKIP, _BIND_MANY, _THREADED = range(7, 14)
_OPERANDS = {_SET_TYPE: 0, _SET_ADDEND: 1, _SET_PLACE: 1, _ADVANCE: 1}  # how many numbers follow each opcode
_BIND_OPERANDS = {_BIND: 0, _BIND_AND_ADVANCE: 1, _BIND_AND_SKIP: 0, _BIND_MANY: 2}
_WEAK_IMPORT = 1
_MAX_OPCODE_BYTES = 16 << 20
# For each format of a chained import: its layout, the bits of its ordinal, and where its name's offset starts.
_CHAINED_FORMATS = {1: ("<I", 8, 9), 2: ("<I4x", 8, 9), 3: ("<Q8x", 16, 32)}


class Bind(NamedTuple):
    """A symbol that dyld looks up, and where."""

    symbol: str
    ordinal: int
    is_weak: bool


def opcode_binds(data: bytes, is_lazy: bool = False) -> set[Bind]:
    """What a stream of bind opcodes binds. In the lazy stream, DONE ends one entry and not the whole."""
    check_size(len(data), _MAX_OPCODE_BYTES, "its bind opcodes are")
    binds: set[Bind] = set()
    symbol, ordinal, is_weak, is_noted = None, SELF, False, False
    at = 0
    while at < len(data):
        opcode, immediate = divmod(data[at], 16)
        at += 1
        operands = 0
        if opcode in _BIND_OPERANDS:
            if symbol is None:
                raise CorruptError("its bind opcodes bind a symbol before they name one")
            if not is_noted:
                binds.add(Bind(symbol, ordinal, is_weak))
                check_count(len(binds), MAX_SYMBOLS, "symbols")
            operands, is_noted = _BIND_OPERANDS[opcode], True
        elif opcode in _OPERANDS:
            operands = _OPERANDS[opcode]
        elif opcode == _SET_SYMBOL:
            name, at = read_name(data, at)
            symbol, is_weak, is_noted = symbol_name(name), bool(immediate & _WEAK_IMPORT), False
        elif opcode == _SET_ORDINAL:
            ordinal, is_noted = immediate, False
        elif opcode == _SET_LARGE_ORDINAL:
            (ordinal, at), is_noted = read_number(data, at), False
        elif opcode == _SET_SPECIAL_ORDINAL:
            ordinal, is_noted = immediate - 16 if immediate else SELF, False
        elif opcode == _THREADED:
            operands = 0 if immediate else 1
        elif opcode != _DONE:
            raise CorruptError(f"it has the unknown bind opcode {opcode << 4:#x}")
        elif not is_lazy:
            break
        for _ in range(operands):
            at = read_number(data, at)[1]
    return binds


def chained_binds(data: bytes) -> Iterator[Bind]:
    """The imports in a table of chained fixups, in the order by which the fixups refer to them."""
    if len(data) < 28:
        raise CorruptError("its chained fixups have no header")
    version, _, start, names_start, count, import_format, names_format = struct.unpack_from("<7I", data)
    if version or names_format or import_format not in _CHAINED_FORMATS:
        raise CorruptError("its chained fixups are in an unknown format")
    check_count(count, MAX_SYMBOLS, "symbols")
    layout, ordinal_bits, name_shift = _CHAINED_FORMATS[import_format]
    end = start + count * struct.calcsize(layout)
    if end > len(data):
        raise CorruptError("its imports lie outside its chained fixups")
    names = Strings(data[names_start:])
    span = 1 << ordinal_bits
    for (entry,) in struct.iter_unpack(layout, data[start:end]):
        ordinal = entry % span
        symbol = names.at(entry >> name_shift).removeprefix("_")
        yield Bind(symbol, ordinal - span if ordinal > span - 16 else ordinal, bool(entry & span))


def read_number(data: bytes, at: int) -> tuple[int, int]:
    """The unsigned LEB128 number at an offset, and the offset after it."""
    value = shift = 0
    for byte in data[at : at + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, at + shift // 7
    raise CorruptError("a number in its tables has no end")


def read_name(data: bytes, at: int) -> tuple[bytes, int]:
    """The C string at an offset, and the offset after it."""
    end = data.find(b"\0", at)
    if end < 0:
        raise CorruptError("a name in its tables has no end")
    return data[at:end], end + 1


def symbol_name(name: bytes) -> str:
    """A symbol as ELF would spell it: without the underscore that Mach-O puts first."""
    return decoded(name.removeprefix(b"_"))
