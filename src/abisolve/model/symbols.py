"""Sets of symbols, searched in their packed form.

torch exports 100,000 names and a solve may try twenty releases, so names become strings only where someone looks.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, chain, compress, takewhile

# Each symbol has a mark: these flags and, above them, the position of an import's VersionNeed or its library.
WEAK = 1
VERSIONED = 2
HIDDEN = 4  # an export that only an import of exactly this version can bind to
PLACED = 4  # an import that names the one library of `needed` that must have it, as those of Mach-O and PE do
UNUSED = 8  # an import that no relocation refers to, so that the loader never looks it up
NOT_DEFAULT = 8  # an export of the oldest version that is not the default one. glibc binds to it, and musl does not
NEED_SHIFT = 4
MAX_POSITION = 0xFFFF >> NEED_SHIFT  # a mark is stored in two bytes

_LOOKUP_COST = 8  # of one search in the packed form, in names added to a set
_BLOCKS_KEPT = 64  # decoded, for each vocabulary. tensorflow's has 400, of half a megabyte each
_BITS = bytes.maketrans(b"01", b"\0\1")


class Vocabulary:
    """Sorted symbol names in compressed blocks, which the tables of several builds of a library can share.

    A block is decoded when it is first needed. A name may repeat with another mark.
    """

    def __init__(
        self, last_names: Sequence[str], counts: Sequence[int], decode: Callable[[int], list[str]], marks: Sequence[int]
    ) -> None:
        self.marks = marks
        self._searched: set[str] = set()
        self._positions: dict[str, Sequence[int]] = {}  # of the searched names that were found
        self._last_names = last_names
        self._block_starts = list(accumulate(counts, initial=0))
        self._decode = decode
        self._block = lru_cache(maxsize=_BLOCKS_KEPT)(decode)
        self._hits: dict[str, list[tuple[int, str]]] = {}

    @cached_property
    def names(self) -> list[str]:
        """All the names. This decodes every block."""
        return list(chain.from_iterable(map(self._block, range(len(self._last_names)))))

    @cached_property
    def has_versions(self) -> bool:
        return any(mark & VERSIONED for mark in set(self.marks))

    def onwards(self, name: str) -> Iterator[tuple[int, str]]:
        """The positions and names from the first that is not less than `name` to the end."""
        for number in range(bisect_left(self._last_names, name), len(self._last_names)):
            block, base = self._block(number), self._block_starts[number]
            for at in range(bisect_left(block, name), len(block)):
                yield base + at, block[at]

    def positions(self, wanted: frozenset[str]) -> Iterator[tuple[str, Sequence[int]]]:
        """The wanted names that it has, each with its positions. Each name is searched for once, and remembered."""
        for name in sorted(wanted - self._searched):
            if found := self._search(name, bisect_left(self._last_names, name)):
                self._positions[name] = found
        self._searched |= wanted
        return ((name, self._positions[name]) for name in self._positions.keys() & wanted)

    def _search(self, name: str, number: int) -> Sequence[int]:
        """The positions of a name in one block and, if it ends that block, in the next."""
        if number == len(self._last_names):
            return ()
        block, base = self._block(number), self._block_starts[number]
        first = bisect_left(block, name)
        found = range(base + first, base + bisect_right(block, name, first))
        return [*found, *self._search(name, number + 1)] if self._last_names[number] == name else found

    def containing(self, text: str) -> list[tuple[int, str]]:
        """The positions and names of the symbols that hold a text."""
        if text not in self._hits:
            names = chain.from_iterable(map(self._decode, range(len(self._last_names))))
            self._hits[text] = [pair for pair in enumerate(names) if text in pair[1]]
        return self._hits[text]


# A vocabulary, and a bit for each of its names that says whether the set has it. None: it has them all.
Subset = tuple[Vocabulary, bytes | None]


class SymbolTable:
    """Sorted symbols, loaded on first use. Each is `name` or `name@version`, and an import by ordinal is `#12`."""

    def __init__(self, load: Callable[[], Subset]) -> None:
        self._load = load
        self._lookups = 0
        self._strong_prefixes: dict[str, bool] = {}

    @classmethod
    def of(cls, marks: Mapping[str, int]) -> SymbolTable:
        """A table from each symbol's mark."""
        symbols = sorted(marks)
        return cls._of_columns(symbols, [marks[symbol] for symbol in symbols])

    @classmethod
    def of_pairs(cls, pairs: Iterable[tuple[str, int]]) -> SymbolTable:
        """A table from symbols and their marks. A name may repeat, as `#1` does when it is taken from two DLLs."""
        ordered = sorted(set(pairs))
        return cls._of_columns([symbol for symbol, _ in ordered], [mark for _, mark in ordered])

    @classmethod
    def _of_columns(cls, symbols: list[str], numbers: list[int]) -> SymbolTable:
        table = cls(lambda: (Vocabulary(symbols[-1:], [len(symbols)], lambda _: symbols, numbers), None))
        table.columns = symbols, numbers
        return table

    @cached_property
    def _subset(self) -> Subset:
        return self._load()

    @cached_property
    def columns(self) -> tuple[Sequence[str], Sequence[int]]:
        """The symbols and their marks."""
        vocabulary, bitmap = self._subset
        if bitmap is None:
            return vocabulary.names, vocabulary.marks
        chosen = format(int.from_bytes(bitmap, "little"), "b").encode()[::-1].translate(_BITS)
        if chosen.count(1) * 8 > len(chosen):
            return list(compress(vocabulary.names, chosen)), list(compress(vocabulary.marks, chosen))
        positions = [match.start() for match in re.compile(b"\1").finditer(chosen, 0, len(vocabulary.marks))]
        return list(map(vocabulary.names.__getitem__, positions)), list(map(vocabulary.marks.__getitem__, positions))

    def release(self) -> None:
        """Free what can be loaded again."""
        for name in ("_subset", "columns", "_exact", "_defaults"):
            self.__dict__.pop(name, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns[0])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SymbolTable) and list(self.items()) == list(other.items())

    def items(self) -> Iterator[tuple[str, int]]:
        """Each symbol with its mark, in order."""
        return zip(*self.columns, strict=True)

    def marked(self, flags: int, value: int) -> Iterator[str]:
        """The symbols for which `mark & flags == value`."""
        symbols, marks = self.columns
        kinds = {mark for mark in set(marks) if mark & flags == value}
        return compress(symbols, map(kinds.__contains__, marks)) if kinds else iter(())

    def mark(self, symbol: str) -> int:
        """The mark of a symbol that the table has."""
        symbols, marks = self.columns
        return marks[bisect_left(symbols, symbol)]

    def starting_with(self, prefix: str) -> Iterator[tuple[str, int]]:
        """The symbols that have a prefix, each with its mark."""
        if "columns" in self.__dict__:
            symbols, marks = self.columns
            onwards = ((symbols[at], marks[at]) for at in range(bisect_left(symbols, prefix), len(symbols)))
            return takewhile(lambda pair: pair[0].startswith(prefix), onwards)
        vocabulary = self._subset[0]
        found = takewhile(lambda pair: pair[1].startswith(prefix), vocabulary.onwards(prefix))
        return ((name, vocabulary.marks[position]) for position, name in found if self._has(position))

    def has_strong_symbol(self, prefix: str) -> bool:
        """Whether a symbol that is not weak has this prefix."""
        if prefix not in self._strong_prefixes:
            self._strong_prefixes[prefix] = any(not mark & WEAK for _, mark in self.starting_with(prefix))
        return self._strong_prefixes[prefix]

    def containing(self, text: str) -> list[str]:
        return [name for position, name in self._subset[0].containing(text) if self._has(position)]

    def without(self, wanted: frozenset[str]) -> frozenset[str]:
        """The wanted symbols that this table lacks."""
        if not wanted:
            return wanted
        if self._is_worth_a_set(wanted):
            return wanted - self._exact
        vocabulary, bitmap = self._subset
        found = vocabulary.positions(wanted)
        return wanted.difference(
            name for name, positions in found for at in positions if bitmap is None or bitmap[at >> 3] >> (at & 7) & 1
        )

    def without_defaults(self, wanted: frozenset[str]) -> frozenset[str]:
        """The wanted names for which this table has no default version, such as `name@@VERSION`, to bind to."""
        if not wanted or ("columns" not in self.__dict__ and not self._subset[0].has_versions):
            return wanted
        if self._is_worth_a_set(wanted):
            return wanted - self._defaults
        return frozenset(name for name in wanted if all(mark & HIDDEN for _, mark in self.starting_with(f"{name}@")))

    def _is_worth_a_set(self, wanted: frozenset[str]) -> bool:
        """Whether to unpack the table into a set. That pays once the searches have cost as much as unpacking would."""
        self._lookups += len(wanted)
        return "columns" in self.__dict__ or self._lookups * _LOOKUP_COST > len(self._subset[0].marks)

    def _has(self, position: int) -> int:
        bitmap = self._subset[1]
        return bitmap is None or bitmap[position >> 3] >> (position & 7) & 1

    @cached_property
    def _exact(self) -> frozenset[str]:
        return frozenset(self.columns[0])

    @cached_property
    def _defaults(self) -> frozenset[str]:
        return frozenset(symbol.rpartition("@")[0] for symbol in self.marked(VERSIONED | HIDDEN, VERSIONED))
