"""The names of symbols and libraries in a native file: how they are decoded, and how long they may be."""

from typing import Any

from abisolve.formats.size_limits import MAX_TABLE_BYTES
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject
from abisolve.model.symbols import SymbolTable

_INIT_PREFIXES = ("PyInit_", "PyInitU_", "PyModExport_")


class Strings:
    """The names in a string table of ELF or Mach-O, by offset."""

    def __init__(self, data: bytes) -> None:
        # One character per byte, so that offsets into the table index the text.
        self._text = data.decode("latin-1")
        # Names may share bytes, so a small table could otherwise expand to gigabytes.
        self._allowance = 16 * len(data) + (1 << 20)

    def raw(self, offset: int) -> str:
        """A name with one character for each byte, as it is hashed."""
        end = self._text.find("\0", offset)
        if end < 0:
            raise CorruptError("a name lies outside its string table")
        self._allowance -= end - offset
        if self._allowance < 0:
            raise CorruptError("its names are many times longer than the table that holds them")
        return self._text[offset:end]

    def at(self, offset: int) -> str:
        """A name, decoded as UTF-8."""
        name = self.raw(offset)
        return name if name.isascii() else name.encode("latin-1").decode("utf-8", "backslashreplace")


def decoded(name: bytes) -> str:
    """A name as text. A loader compares bytes, so those that are not UTF-8 are kept as escapes."""
    return name.decode("utf-8", "backslashreplace")


def name_allowance(size: int) -> int:
    """How long the names in a file of this size may be in all. Entries may share bytes, so nothing else bounds it."""
    return min(16 * size + (1 << 20), MAX_TABLE_BYTES)


def non_elf_object(file_size: int, exports: SymbolTable, **fields: Any) -> SharedObject:
    """The `SharedObject` of a Mach-O or PE file. Raise CorruptError if it repeats a name too often to be stored."""
    found = SharedObject(
        runpath=None,
        version_definitions=(),
        version_needs=(),
        has_version_table=False,
        executable_stack=False,
        modules=module_names(exports),
        exports=exports,
        **fields,
    )
    forwarded = sum(len(library) + len(symbol) for library, symbol in found.forwards.values())
    if forwarded + sum(map(len, found.imports)) > name_allowance(file_size):
        raise CorruptError("its names are many times longer than the file that holds them")
    return found


def module_names(exports: SymbolTable) -> tuple[str, ...]:
    """The Python modules that an object has an init function for."""
    return tuple(
        symbol.removeprefix(prefix).partition("@")[0]
        for prefix in _INIT_PREFIXES
        for symbol, _ in exports.starting_with(prefix)
    )
