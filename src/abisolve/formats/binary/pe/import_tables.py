"""A PE file's import tables."""

from collections.abc import Callable
from itertools import islice, takewhile
from typing import NamedTuple

from abisolve.formats.binary.pe.headers import DELAY_IMPORTS, IMPORTS, Headers
from abisolve.formats.binary.pe.memory import Memory
from abisolve.formats.size_limits import MAX_SYMBOLS, check_count
from abisolve.model.errors import CorruptError
from abisolve.model.symbols import MAX_POSITION

_HINT_BYTES = 2  # before each imported name
_HAS_RELATIVE_ADDRESSES = 1


class Imports(NamedTuple):
    """What is taken from one DLL. A DLL can have several of these."""

    library: str
    symbols: list[str]  # each a name, or an ordinal such as `#12`
    first_slot: int  # the loader writes the symbols' addresses from here on, in order


def read_imports(memory: Memory, headers: Headers) -> list[Imports]:
    """What the loader binds before the file runs."""
    what = "import table"
    rows = _descriptors(memory, "<I8xII", headers.directories[IMPORTS].address, lambda row: all(row[1:]), what)
    layout, by_ordinal = ("<Q", 1 << 63) if headers.is_64_bit else ("<I", 1 << 31)
    # Old linkers write no lookup table. The slots then hold the same entries until they are bound.
    starts = [lookups or first_slot for lookups, _, first_slot in rows]
    lists = {}
    count = 0
    for start in sorted(starts):
        records = takewhile(any, memory.records(layout, start, what))
        lists[start] = [entry for (entry,) in islice(records, MAX_SYMBOLS - count + 1)]
        count += len(lists[start])
        check_count(count, MAX_SYMBOLS, "symbols")
    addresses = [entry + _HINT_BYTES for entries in lists.values() for entry in entries if entry < by_ordinal]
    names = memory.names([*addresses, *(row[1] for row in rows)], "list of imported names")

    def symbol(entry: int) -> str:
        return names[entry + _HINT_BYTES] if entry < by_ordinal else f"#{entry & 0xFFFF}"

    # The loader does not look for a DLL from which nothing is taken.
    return [
        Imports(names[name], list(map(symbol, lists[start])), first_slot)
        for (_, name, first_slot), start in zip(rows, starts, strict=True)
        if lists[start]
    ]


def read_delayed(memory: Memory, headers: Headers) -> list[str]:
    """The DLLs that the file loads by itself, at the first call into each."""
    what = "delay import table"
    rows = _descriptors(memory, "<II24x", headers.directories[DELAY_IMPORTS].address, lambda row: bool(row[1]), what)
    addresses = [
        name if flags & _HAS_RELATIVE_ADDRESSES or name < headers.base else name - headers.base for flags, name in rows
    ]
    names = memory.names(addresses, what)
    return [names[address] for address in addresses]


def _descriptors(
    memory: Memory, layout: str, address: int, is_entry: Callable[[tuple[int, ...]], bool], what: str
) -> list[tuple[int, ...]]:
    """One record for each DLL. As for the loader, the list's stated size plays no part."""
    rows = list(islice(takewhile(is_entry, memory.records(layout, address, what)), MAX_POSITION + 1)) if address else []
    if len(rows) > MAX_POSITION:
        raise CorruptError(f"it needs more than the limit of {MAX_POSITION:,} libraries")
    return rows
