"""Read a Mach-O file's libraries, exports and imports."""

import re
import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from abisolve.formats.binary.macho import headers as macho
from abisolve.formats.binary.macho.binds import (
    FLAT_LOOKUP,
    MAIN_EXECUTABLE,
    SELF,
    WEAK_LOOKUP,
    Bind,
    chained_binds,
    opcode_binds,
    read_name,
    read_number,
    symbol_name,
)
from abisolve.formats.binary.macho.headers import Command, Headers, read_headers, read_slices
from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.formats.binary.symbol_names import Strings, non_elf_object
from abisolve.formats.size_limits import MAX_SYMBOLS, MAX_TABLE_BYTES, check_count
from abisolve.model.errors import CorruptError, UnloadableError
from abisolve.model.facts import SharedObject
from abisolve.model.symbols import MAX_POSITION, NEED_SHIFT, PLACED, WEAK, SymbolTable

_LIBRARY_COMMANDS = (macho.LC_LOAD_DYLIB, macho.LC_LOAD_WEAK_DYLIB, macho.LC_REEXPORT_DYLIB, macho.LC_LOAD_UPWARD_DYLIB)
# Since macOS 15 a library's command can hold flags. It then has this name offset, and this marker for a timestamp.
_HAS_FLAGS = 28, 0x1A741800
_WEAK_LINK, _REEXPORTED_LINK = 1, 2
# A library that a package brings, other than the C++ runtime, which the system may stand in for.
_PACKAGED = re.compile(r"@(?!.*/lib(?:std)?c\+\+[^/]*$)")

_WEAK_DEFINITION, _REEXPORT = 0x4, 0x8  # flags in the export trie
_MAX_EXPANSION = 256  # the names' length over the trie's. They share their starts, so it has no natural limit

_DEFINED, _UNDEFINED = 1, 2  # groups of symbols, after the local ones
_WEAK_REFERENCE, _WEAK_IN_TABLE = 0x40, 0x80  # flags in the symbol table
_SPECIAL_ORDINALS = {0xFE: FLAT_LOOKUP, 0xFF: MAIN_EXECUTABLE}
_LAST_NAME_BYTES = 1 << 20


class _Exports(NamedTuple):
    marks: dict[str, int]
    forwards: dict[str, tuple[int, str]]  # each re-exported symbol's library ordinal, and its name in that library


def read_object(image: Image) -> SharedObject:
    """Read one dylib, bundle or executable. A universal file is its arm64 slice, with x86_64 in `other_slices`."""
    slices = read_slices(image)
    found: dict[int, SharedObject] = {}
    errors = []
    for number, part in sorted(enumerate(slices), key=lambda pair: pair[1].offset):
        try:
            found[number] = _read_slice(part)
        except UnloadableError as error:
            errors.append(error)
    if errors and found:  # dyld may still load the other slice
        raise CorruptError(f"one of its slices is damaged: {errors[0]}")
    if errors:
        raise errors[0]
    return found[0]._replace(other_slices=tuple(found[number] for number in range(1, len(found))))


def _read_slice(image: Image) -> SharedObject:
    headers = read_headers(image)
    libraries = headers.commands_of(*_LIBRARY_COMMANDS)
    if len(libraries) > MAX_POSITION:
        raise CorruptError(f"it needs more than the limit of {MAX_POSITION:,} libraries")
    needed = tuple(command.path() for command in libraries)
    identity = headers.first(macho.LC_ID_DYLIB)
    defined, binds = _read_tables(image, headers)
    # A symbol that is looked up in every loaded file cannot be missing if this one defines it.
    binds = [
        bind for bind in binds if bind.ordinal > SELF or (bind.ordinal < SELF and bind.symbol not in defined.marks)
    ]
    # One library can be named twice. It may be absent only if it is weak each time.
    required = {command.path() for command in libraries if not _link_flags(command) & _WEAK_LINK}
    return non_elf_object(
        image.size,
        SymbolTable.of(defined.marks),
        machine=headers.machine,
        soname=identity.path() if identity else None,
        needed=needed,
        rpath=tuple(command.path() for command in headers.commands_of(macho.LC_RPATH)),
        imports=_imports(binds, len(needed), _optional_lookups(image, headers, binds, needed)),
        format="macho",
        weak_needed=tuple(path for path in needed if path not in required),
        reexported=tuple(command.path() for command in libraries if _link_flags(command) & _REEXPORTED_LINK),
        forwards={
            symbol: (needed[_position(ordinal, len(needed))], name)
            for symbol, (ordinal, name) in sorted(defined.forwards.items())
        },
        has_flat_namespace=headers.has_flat_namespace,
        minimum_os=".".join(map(str, built.minimum)).removesuffix(".0") if (built := headers.build_version()) else "",
    )


def _read_tables(image: Image, headers: Headers) -> tuple[_Exports, Iterable[Bind]]:
    """The exports and the binds, from the tables that dyld uses. They lie before the far larger symbol table."""
    info = headers.first(macho.LC_DYLD_INFO, macho.LC_DYLD_INFO_ONLY)
    fixups, trie = headers.first(macho.LC_DYLD_CHAINED_FIXUPS), headers.first(macho.LC_DYLD_EXPORTS_TRIE)
    if not info and not fixups:
        # Only a file that is linked for Mac OS X 10.5 or older is bound from its symbol table.
        marks = {name: WEAK if flags & _WEAK_IN_TABLE else 0 for name, flags in _read_group(image, headers, _DEFINED)}
        return _Exports(marks, {}), _undefined_symbols(image, headers)

    def table(command: Command | None, field: int, what: str) -> bytes:
        offset, size = command.unpack("II", 8 + 8 * field) if command else (0, 0)
        return read_exactly(image, offset, size, what) if size else b""

    binds: Iterable[Bind]
    if fixups:
        binds = chained_binds(table(fixups, 0, "table of chained fixups"))
    else:
        # Between these two lie the weak binds. They only replace a definition that is already bound, and cannot fail.
        binds = opcode_binds(table(info, 1, "bind table")) | opcode_binds(table(info, 3, "lazy bind table"), True)
    return _read_trie(table(trie, 0, "export trie") if trie else table(info, 4, "export trie")), binds


def _optional_lookups(image: Image, headers: Headers, binds: Iterable[Bind], needed: Sequence[str]) -> set[str]:
    """The symbols of weak lookups that must not count as missing.

    Chained fixups name no library for a symbol that is a weak definition, such as a C++ template: dyld takes that of
    any loaded file, and fails if none has it. The system's libraries, which cannot be read, have many, such as
    `operator new`. So only one that the linker found in a packaged library has to be there.
    """
    symbols = {bind.symbol for bind in binds if bind.ordinal == WEAK_LOOKUP}
    packaged = {ordinal for ordinal, path in enumerate(needed, 1) if _PACKAGED.match(path)}
    if symbols and packaged:
        with suppress(CorruptError):  # dyld does not look at this table, so it may be damaged
            symbols -= {bind.symbol for bind in _undefined_symbols(image, headers) if bind.ordinal in packaged}
    return symbols


def _imports(binds: Iterable[Bind], library_count: int, optional: set[str]) -> SymbolTable:
    """Each symbol once for each place where it is looked for. It is weak only if every bind of it is."""
    is_weak_at: dict[tuple[str, int], bool] = {}
    for symbol, ordinal, is_weak in binds:
        place = PLACED | _position(ordinal, library_count) << NEED_SHIFT if ordinal > SELF else 0
        may_be_absent = is_weak or (ordinal == WEAK_LOOKUP and symbol in optional)
        is_weak_at[symbol, place] = is_weak_at.get((symbol, place), True) and may_be_absent
    return SymbolTable.of_pairs((symbol, place | WEAK * weak) for (symbol, place), weak in is_weak_at.items())


def _position(ordinal: int, library_count: int) -> int:
    if not 1 <= ordinal <= library_count:
        raise CorruptError(f"a symbol is taken from library {ordinal}, and it names {library_count}")
    return ordinal - 1


def _link_flags(library: Command) -> int:
    flags: int = library.unpack("I", 24)[0] if library.unpack("II") == _HAS_FLAGS else 0
    by_kind = {macho.LC_LOAD_WEAK_DYLIB: _WEAK_LINK, macho.LC_REEXPORT_DYLIB: _REEXPORTED_LINK}
    return flags | by_kind.get(library.kind, 0)


def _read_trie(trie: bytes) -> _Exports:
    """Every symbol in an export trie, the only table in which dyld looks for a definition."""
    exports = _Exports({}, {})
    allowance = min(_MAX_EXPANSION * len(trie) + (1 << 20), MAX_TABLE_BYTES)
    is_reached = bytearray(len(trie))
    pending = [(0, b"")] if trie else []
    visits = 0
    while pending:
        node, prefix = pending.pop()
        size, at = read_number(trie, node)
        if at + size >= len(trie):
            raise CorruptError("a node lies outside its export trie")
        if size:
            symbol = symbol_name(prefix)
            exports.marks[symbol] = WEAK if trie[at] & _WEAK_DEFINITION else 0
            if trie[at] & _REEXPORT:
                ordinal, after = read_number(trie, read_number(trie, at)[1])
                other = read_name(trie, after)[0]
                exports.forwards[symbol] = ordinal, symbol_name(other) if other else symbol
                allowance -= len(other)
        at += size + 1
        for _ in range(trie[at - 1]):
            edge, at = read_name(trie, at)
            child, at = read_number(trie, at)
            if not 0 < child < len(trie) or is_reached[child]:
                raise CorruptError("its export trie is not a tree")
            is_reached[child] = True
            pending.append((child, prefix + edge))
            allowance -= len(prefix) + len(edge)
            if allowance < 0:
                break
        if allowance < 0:
            raise CorruptError("its names are many times longer than the table that holds them")
        visits += 1
        # A node that is no symbol is a fork, so there are fewer of those than of symbols.
        if len(exports.marks) > MAX_SYMBOLS or visits + len(pending) > 2 * MAX_SYMBOLS:
            raise CorruptError(f"it has more than the limit of {MAX_SYMBOLS:,} symbols")
    return exports


def _undefined_symbols(image: Image, headers: Headers) -> list[Bind]:
    """The symbols that the file uses, each with the library in which the linker found it."""

    def ordinal(flags: int) -> int:
        return FLAT_LOOKUP if headers.has_flat_namespace else _SPECIAL_ORDINALS.get(flags >> 8, flags >> 8)

    entries = _read_group(image, headers, _UNDEFINED)
    return [Bind(name, ordinal(flags), bool(flags & _WEAK_REFERENCE)) for name, flags in entries]


def _read_group(image: Image, headers: Headers, group: int) -> list[tuple[str, int]]:
    """The name and the flags of each symbol in one group of the symbol table."""
    table, groups = headers.first(macho.LC_SYMTAB), headers.first(macho.LC_DYSYMTAB)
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
