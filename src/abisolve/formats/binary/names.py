"""The names in a native file, in any format."""

from abisolve.formats.binary.image import MAX_TABLE_BYTES
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject
from abisolve.model.symbols import SymbolTable

_INIT_PREFIXES = ("PyInit_", "PyInitU_", "PyModExport_")


def decoded(name: bytes) -> str:
    """A name as text. A loader compares bytes, so those that are not UTF-8 are kept as escapes."""
    return name.decode("utf-8", "backslashreplace")


def name_allowance(size: int) -> int:
    """How long the names in a file of this size may be in all. Entries may share bytes, so nothing else bounds it."""
    return min(16 * size + (1 << 20), MAX_TABLE_BYTES)


def check_expansion(found: SharedObject, size: int) -> None:
    """Raise CorruptError if a file's facts repeat a name so often that they could not be stored."""
    forwarded = sum(len(library) + len(symbol) for library, symbol in found.forwards.values())
    if forwarded + sum(map(len, found.imports)) > name_allowance(size):
        raise CorruptError("its names are many times longer than the file that holds them")


def module_names(exports: SymbolTable) -> tuple[str, ...]:
    """The Python modules that an object has an init function for."""
    return tuple(
        symbol.removeprefix(prefix).partition("@")[0]
        for prefix in _INIT_PREFIXES
        for symbol, _ in exports.starting_with(prefix)
    )
