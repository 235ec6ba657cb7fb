"""A PE file's export table."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from abisolve.formats.binary.pe.headers import Directory
from abisolve.formats.binary.pe.memory import Memory
from abisolve.formats.size_limits import MAX_SYMBOLS, check_count
from abisolve.model.errors import CorruptError

_DIRECTORY = struct.Struct("<16x6I")


class Exports(NamedTuple):
    """What a DLL defines."""

    names: list[str]
    ordinals: tuple[tuple[int, int], ...]  # the first and the last of each run
    forwards: dict[str, tuple[str, str]]  # by ordinal, as `#12`, and also by name where it has one


def read_exports(memory: Memory, directory: Directory) -> Exports:
    """The names and the ordinals that an import can bind to."""
    if not directory.address:
        return Exports([], (), {})
    what = "export table"
    fields = _DIRECTORY.unpack(memory.read(directory.address, _DIRECTORY.size, what))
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
    return Exports(list(named), _runs(first_ordinal + slot for slot, target in enumerate(targets) if target), forwards)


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
