"""The export trie: the only table in which dyld looks for a definition."""

from typing import NamedTuple

from abisolve.formats.binary.macho.encoding import read_name, read_number, symbol_name
from abisolve.formats.size_limits import MAX_SYMBOLS, MAX_TABLE_BYTES
from abisolve.model.errors import CorruptError
from abisolve.model.symbols import WEAK

_WEAK_DEFINITION, _REEXPORT = 0x4, 0x8
_MAX_EXPANSION = 256  # the names' length over the trie's. They share their starts, so it has no natural limit


class Exports(NamedTuple):
    """What an object defines."""

    marks: dict[str, int]
    forwards: dict[str, tuple[int, str]]  # each re-exported symbol's library ordinal, and its name in that library


def read_trie(trie: bytes) -> Exports:
    """Every symbol in an export trie."""
    exports = Exports({}, {})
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
