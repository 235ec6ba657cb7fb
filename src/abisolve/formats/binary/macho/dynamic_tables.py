"""Read a Mach-O file's libraries, exports and imports."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from abisolve.formats.binary.macho import headers as macho
from abisolve.formats.binary.macho.binds import SELF, WEAK_LOOKUP, Bind, chained_binds, opcode_binds
from abisolve.formats.binary.macho.export_trie import Exports, read_trie
from abisolve.formats.binary.macho.headers import Command, Headers, read_headers
from abisolve.formats.binary.macho.slices import read_slices
from abisolve.formats.binary.macho.symbol_table import defined_symbols, undefined_symbols
from abisolve.formats.binary.random_access import Image, read_exactly
from abisolve.formats.binary.symbol_names import check_expansion, module_names
from abisolve.model.errors import CorruptError, UnloadableError
from abisolve.model.facts import SharedObject
from abisolve.model.symbols import MAX_POSITION, NEED_SHIFT, PLACED, WEAK, SymbolTable

_LIBRARY_COMMANDS = (macho.LC_LOAD_DYLIB, macho.LC_LOAD_WEAK_DYLIB, macho.LC_REEXPORT_DYLIB, macho.LC_LOAD_UPWARD_DYLIB)
# Since macOS 15 a library's command can hold flags. It then has this name offset, and this marker for a timestamp.
_HAS_FLAGS = 28, 0x1A741800
_WEAK_LINK, _REEXPORT = 1, 2
# A library that a package brings, other than the C++ runtime, which the system may stand in for.
_PACKAGED = re.compile(r"@(?!.*/lib(?:std)?c\+\+[^/]*$)")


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
    exports = SymbolTable.of(defined.marks)
    # One library can be named twice. It may be absent only if it is weak each time.
    required = {command.path() for command in libraries if not _link_flags(command) & _WEAK_LINK}
    found = SharedObject(
        machine=headers.machine,
        soname=identity.path() if identity else None,
        needed=needed,
        rpath=tuple(command.path() for command in headers.commands_of(macho.LC_RPATH)),
        runpath=None,
        version_definitions=(),
        version_needs=(),
        has_version_table=False,
        executable_stack=False,
        modules=module_names(exports),
        exports=exports,
        imports=_imports(binds, len(needed), _optional_lookups(image, headers, binds, needed)),
        format="macho",
        weak_needed=tuple(path for path in needed if path not in required),
        reexported=tuple(command.path() for command in libraries if _link_flags(command) & _REEXPORT),
        forwards={
            symbol: (needed[_position(ordinal, len(needed))], name)
            for symbol, (ordinal, name) in sorted(defined.forwards.items())
        },
        has_flat_namespace=headers.has_flat_namespace,
        minimum_os=_minimum_os(headers),
    )
    check_expansion(found, image.size)
    return found


def _read_tables(image: Image, headers: Headers) -> tuple[Exports, Iterable[Bind]]:
    """The exports and the binds, from the tables that dyld uses. They lie before the far larger symbol table."""
    info = headers.first(macho.LC_DYLD_INFO, macho.LC_DYLD_INFO_ONLY)
    fixups, trie = headers.first(macho.LC_DYLD_CHAINED_FIXUPS), headers.first(macho.LC_DYLD_EXPORTS_TRIE)
    if not info and not fixups:
        return defined_symbols(image, headers), undefined_symbols(image, headers)

    def table(command: Command | None, field: int, what: str) -> bytes:
        offset, size = command.unpack("II", 8 + 8 * field) if command else (0, 0)
        return read_exactly(image, offset, size, what) if size else b""

    binds: Iterable[Bind]
    if fixups:
        binds = chained_binds(table(fixups, 0, "table of chained fixups"))
    else:
        # Between these two lie the weak binds. They only replace a definition that is already bound, and cannot fail.
        binds = opcode_binds(table(info, 1, "bind table")) | opcode_binds(table(info, 3, "lazy bind table"), True)
    return read_trie(table(trie, 0, "export trie") if trie else table(info, 4, "export trie")), binds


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
            symbols -= {bind.symbol for bind in undefined_symbols(image, headers) if bind.ordinal in packaged}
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
    return flags | {macho.LC_LOAD_WEAK_DYLIB: _WEAK_LINK, macho.LC_REEXPORT_DYLIB: _REEXPORT}.get(library.kind, 0)


def _minimum_os(headers: Headers) -> str:
    built = headers.build_version()
    return ".".join(map(str, built.minimum)).removesuffix(".0") if built else ""
