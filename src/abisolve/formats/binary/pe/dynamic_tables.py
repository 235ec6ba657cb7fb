"""Read a PE file's DLLs, exports and imports."""

import struct
from collections.abc import Callable, Iterable
from itertools import islice, takewhile
from typing import NamedTuple

from abisolve.formats.binary.pe import headers as pe
from abisolve.formats.binary.pe.headers import Directory, Headers, read_headers
from abisolve.formats.binary.pe.memory import Memory
from abisolve.formats.binary.random_access import Image
from abisolve.formats.binary.symbol_names import non_elf_object
from abisolve.formats.size_limits import MAX_SYMBOLS, check_count
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject
from abisolve.model.symbols import MAX_POSITION, NEED_SHIFT, PLACED, SymbolTable

_IL_ONLY, _NEEDS_32_BITS = 1, 2  # flags of a .NET assembly

_EXPORT_DIRECTORY = struct.Struct("<16x6I")

_HINT_BYTES = 2  # before each imported name
_HAS_RELATIVE_ADDRESSES = 1


def read_object(image: Image) -> SharedObject:
    """Read one DLL or executable. One that any machine can load is x86_64, with the others in `other_slices`."""
    headers = read_headers(image)
    memory = Memory(image, headers)
    clr = headers.directories[pe.CLR_HEADER].address
    runtime_flags = int.from_bytes(memory.read(clr + 16, 4, ".NET header"), "little") if clr else 0
    try:
        delayed = _spellings(_read_delayed(memory, headers))
    except CorruptError:
        delayed = {}  # the loader does not look at this table, so a file loads even if a packer damaged it
    defined = _read_exports(memory, headers.directories[pe.EXPORTS])
    # The loader ignores the import table of an assembly that has no native code.
    imports = [] if runtime_flags & _IL_ONLY else read_imports(memory, headers)
    needed = _spellings(entry.library for entry in imports)
    marks = {name: PLACED | position << NEED_SHIFT for position, name in enumerate(needed)}
    found = non_elf_object(
        image.size,
        SymbolTable.of(dict.fromkeys(defined.names, 0)),
        machine=headers.machine,
        soname=None,
        needed=tuple(needed.values()),
        rpath=(),
        imports=SymbolTable.of_pairs((name, marks[dll.library.lower()]) for dll in imports for name in dll.symbols),
        format="pe",
        forwards=defined.forwards,
        ordinals=defined.ordinals,
        delayed=tuple(spelling for name, spelling in delayed.items() if name not in needed),
    )
    is_any_cpu = headers.machine == "i686" and runtime_flags & (_IL_ONLY | _NEEDS_32_BITS) == _IL_ONLY
    has_code = bool(imports) or any(section.flags & pe.EXECUTABLE for section in headers.sections)
    if is_any_cpu or not has_code:
        others = tuple(found._replace(machine=machine) for machine in ("aarch64", "i686"))
        return found._replace(machine="x86_64", other_slices=others)
    return found


def _spellings(libraries: Iterable[str]) -> dict[str, str]:
    """Each DLL's first spelling, by its name in lower case."""
    spellings: dict[str, str] = {}
    for library in libraries:
        spellings.setdefault(library.lower(), library)
    return spellings


class _Exports(NamedTuple):
    names: list[str]
    ordinals: tuple[tuple[int, int], ...]  # the first and the last of each run
    forwards: dict[str, tuple[str, str]]  # by ordinal, as `#12`, and also by name where it has one


def _read_exports(memory: Memory, directory: Directory) -> _Exports:
    """The names and the ordinals that an import can bind to."""
    if not directory.address:
        return _Exports([], (), {})
    what = "export table"
    fields = _EXPORT_DIRECTORY.unpack(memory.read(directory.address, _EXPORT_DIRECTORY.size, what))
    first_ordinal, count, name_count, targets_at, names_at, slots_at = fields
    check_count(max(count, name_count), MAX_SYMBOLS, "symbols")
    targets = struct.unpack(f"<{count}I", memory.read(targets_at, 4 * count, what))
    name_addresses = struct.unpack(f"<{name_count}I", memory.read(names_at, 4 * name_count, what))
    slots = struct.unpack(f"<{name_count}H", memory.read(slots_at, 2 * name_count, what))

    # A target within the table is no code. It is the name of another DLL's export.
    forwarded = {
        slot: target for slot, target in enumerate(targets) if 0 <= target - directory.address < directory.size
    }
    texts = memory.names([*name_addresses, *forwarded.values()], "list of exported names")
    sources = {target: _source(texts[target]) for target in set(forwarded.values())}
    # A slot with no target is a gap between ordinals.
    named = {texts[at]: slot for at, slot in zip(name_addresses, slots, strict=True) if slot < count and targets[slot]}
    forwards = {f"#{first_ordinal + slot}": sources[target] for slot, target in forwarded.items()}
    forwards |= {name: sources[forwarded[slot]] for name, slot in named.items() if slot in forwarded}
    return _Exports(list(named), _runs(first_ordinal + slot for slot, target in enumerate(targets) if target), forwards)


def _source(forwarder: str) -> tuple[str, str]:
    """The DLL and the symbol in a text such as `python311.PyList_New` or `other.#12`."""
    library, _, symbol = forwarder.rpartition(".")
    if not library or not symbol:
        raise CorruptError("one of its exports is forwarded to no DLL")
    return library if "." in library else f"{library}.dll", symbol


def _runs(numbers: Iterable[int]) -> tuple[tuple[int, int], ...]:
    runs: list[tuple[int, int]] = []
    for number in numbers:
        first = runs.pop()[0] if runs and runs[-1][1] == number - 1 else number
        runs.append((first, number))
    return tuple(runs)


class Imports(NamedTuple):
    """What is taken from one DLL. A DLL can have several of these."""

    library: str
    symbols: list[str]  # each a name, or an ordinal such as `#12`
    first_slot: int  # the loader writes the symbols' addresses from here on, in order


def read_imports(memory: Memory, headers: Headers) -> list[Imports]:
    """What the loader binds before the file runs."""
    what = "import table"
    rows = _descriptors(memory, "<I8xII", headers.directories[pe.IMPORTS], lambda row: all(row[1:]), what)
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


def _read_delayed(memory: Memory, headers: Headers) -> list[str]:
    """The DLLs that the file loads by itself, at the first call into each."""
    what = "delay import table"
    rows = _descriptors(memory, "<II24x", headers.directories[pe.DELAY_IMPORTS], lambda row: bool(row[1]), what)
    addresses = [
        name if flags & _HAS_RELATIVE_ADDRESSES or name < headers.base else name - headers.base for flags, name in rows
    ]
    names = memory.names(addresses, what)
    return [names[address] for address in addresses]


def _descriptors(
    memory: Memory, layout: str, table: Directory, is_entry: Callable[[tuple[int, ...]], bool], what: str
) -> list[tuple[int, ...]]:
    """One record for each DLL. As for the loader, the list's stated size plays no part."""
    records = memory.records(layout, table.address, what) if table.address else iter(())
    rows = list(islice(takewhile(is_entry, records), MAX_POSITION + 1))
    if len(rows) > MAX_POSITION:
        raise CorruptError(f"it needs more than the limit of {MAX_POSITION:,} libraries")
    return rows
