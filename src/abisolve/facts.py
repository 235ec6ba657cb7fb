"""What is known about a package file and the shared objects in it.

Readers produce these values, the store keeps them, and the loader model consumes them.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

# Each symbol has a mark: these flags and, for an import, the position of its VersionNeed above them.
WEAK = 1
VERSIONED = 2
HIDDEN = 4  # an export that only an import of exactly this version can bind to
UNUSED = 8  # an import that no relocation refers to, so that the loader never looks it up
NEED_SHIFT = 4

SymbolColumns = tuple[Sequence[str], Sequence[int]]

_WORTH_BISECTING = 10_000
_OBJECT_NAME = re.compile(r"[^/]\.so(?:[.-]\d[^/]*)?$")
_COMPANION = re.compile(r"[.-](?:py[ci]?|txt|json|debug|dbg|hmac|sig|chk|sha\d+|md5|a|la|gz|xz|zst)$")


def is_object_name(path: str) -> bool:
    """Whether a file is named as a shared object is. `libx.so.6-gdb.py` is not."""
    return ".so" in path and bool(_OBJECT_NAME.search(path)) and not _COMPANION.search(path)


class SymbolTable:
    """Sorted symbols, each `name` or `name@version`, decoded on first use."""

    def __init__(self, load: Callable[[], SymbolColumns], search: Callable[[str], list[str]] | None = None) -> None:
        self._load = load
        self._search = search

    @classmethod
    def of(cls, marks: Mapping[str, int]) -> SymbolTable:
        symbols = sorted(marks)
        columns = symbols, [marks[symbol] for symbol in symbols]
        return cls(lambda: columns)

    @cached_property
    def columns(self) -> SymbolColumns:
        return self._load()

    def release(self) -> None:
        """Free the decoded form: torch's takes 20 MB, and a solve may try twenty releases."""
        for name in ("columns", "exact", "defaults"):
            self.__dict__.pop(name, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns[0])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SymbolTable) and list(self.items()) == list(other.items())

    def items(self) -> Iterator[tuple[str, int]]:
        return zip(*self.columns, strict=True)

    def mark(self, symbol: str) -> int:
        symbols, marks = self.columns
        return marks[bisect_left(symbols, symbol)]

    def starting_with(self, prefix: str) -> Iterator[tuple[str, int]]:
        symbols, marks = self.columns
        for position in range(bisect_left(symbols, prefix), len(symbols)):
            if not symbols[position].startswith(prefix):
                return
            yield symbols[position], marks[position]

    def containing(self, text: str) -> list[str]:
        return self._search(text) if self._search else [symbol for symbol in self._load()[0] if text in symbol]

    def without(self, wanted: frozenset[str]) -> frozenset[str]:
        """Those of the symbols that this table lacks."""
        symbols = self.columns[0]
        if len(symbols) < _WORTH_BISECTING or len(symbols) < 8 * len(wanted) or "exact" in self.__dict__:
            return wanted - self.exact
        last = len(symbols) - 1
        return frozenset(symbol for symbol in wanted if symbols[bisect_left(symbols, symbol, 0, last)] != symbol)

    @cached_property
    def exact(self) -> frozenset[str]:
        return frozenset(self.columns[0])

    @cached_property
    def defaults(self) -> frozenset[str]:
        """The bare names of the versioned exports that an unversioned import may bind to."""
        symbols, marks = self.columns
        kinds = {mark for mark in set(marks) if mark & (VERSIONED | HIDDEN) == VERSIONED}
        chosen = compress(symbols, map(kinds.__contains__, marks)) if kinds else ()
        return frozenset(symbol.rpartition("@")[0] for symbol in chosen)


class VersionNeed(NamedTuple):
    library: str
    version: str
    weak: bool


@dataclass(frozen=True)
class SharedObject:
    """Everything that the dynamic loader reads from one ELF file."""

    machine: str
    soname: str | None
    needed: tuple[str, ...]
    rpath: tuple[str, ...]
    runpath: tuple[str, ...] | None  # an empty RUNPATH still switches RPATH off
    version_definitions: tuple[str, ...]
    version_needs: tuple[VersionNeed, ...]
    has_version_table: bool
    executable_stack: bool
    modules: tuple[str, ...]  # the Python modules that it has an init function for
    exports: SymbolTable
    imports: SymbolTable


@dataclass(frozen=True)
class Unreadable:
    """A file that is named as a shared object and cannot be read as one."""

    reason: str


ObjectFacts = SharedObject | Unreadable
NOT_ELF = "it is not an ELF file"


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    requires_python: str | None
    requires: tuple[str, ...]
    extras: tuple[str, ...]


@dataclass(frozen=True)
class Listing:
    """What a package installs. Paths are relative to site-packages."""

    objects: Mapping[str, str]  # path -> a fingerprint, equal for two copies of one file
    directories: frozenset[str]
    has_python: bool  # whether any Python file is more than an empty __init__.py


@dataclass(frozen=True)
class CodeHints:
    """What a package's Python code says about loading, found by reading it and never by running it."""

    names: frozenset[str] = frozenset()  # strings that may name a library; they can hold `*`
    global_names: frozenset[str] = frozenset()  # those from files that mention RTLD_GLOBAL
    global_modules: bool = False  # it passes RTLD_GLOBAL to sys.setdlopenflags
    imports: frozenset[str] = frozenset()  # top-level modules


@dataclass(frozen=True)
class MainImport:
    """What `import package` reaches."""

    modules: frozenset[str] = frozenset()  # paths without a suffix, such as `torch/_C`
    names: frozenset[str] = frozenset()  # as in CodeHints
    certain: frozenset[str] = frozenset()  # the modules that it imports outside any `try`, `if` or function


Record = Metadata | Listing | CodeHints | MainImport


@dataclass(frozen=True)
class FileFacts:
    """All that is known of one wheel, as it passes between a cache and a symbol index."""

    sha256: str
    filename: str
    ending: str | None  # a digest of its size and last bytes, by which it is known where no hash is given
    records: Mapping[type, Record]
    objects: Mapping[str, ObjectFacts]
