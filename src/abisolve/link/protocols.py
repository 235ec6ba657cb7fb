"""How the loader model gets its facts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from abisolve.facts import BuildRecord, CodeHints, Listing, MainImport, Metadata, NumpyUse, ObjectFacts, SharedObject


class Package(Protocol):
    """One installable file, or one installed distribution. Any of these may block on a read."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    @property
    def metadata(self) -> Metadata: ...

    @property
    def listing(self) -> Listing: ...

    def object(self, path: str) -> ObjectFacts: ...

    def link(self, path: str) -> str | None:
        """The target of a symbolic link."""

    def code_hints(self) -> CodeHints: ...

    def main_import(self) -> MainImport: ...

    def build_record(self) -> BuildRecord: ...

    def numpy_use(self) -> NumpyUse: ...

    def prefetch(self, paths: Iterable[str]) -> None: ...


class Runtime(NamedTuple):
    """The interpreter and the C library, as far as loading goes."""

    machine: str
    glibc: tuple[int, int]
    extension_suffixes: tuple[str, ...]
    site_packages: str  # absolute; it need not exist
    executable_path: str
    executable: SharedObject
    library_path: tuple[str, ...] = ()  # LD_LIBRARY_PATH
    assumed_symbols: tuple[str, ...] = ()  # prefixes that the interpreter is trusted to export
    absent_symbols: frozenset[str] = frozenset()  # the exceptions to that
    assumed_libraries: frozenset[str] = frozenset()  # present, but with contents that are not known


class Host(Protocol):
    @property
    def runtime(self) -> Runtime: ...

    def at(self, path: str) -> ObjectFacts | None:
        """The file at an absolute path."""

    def find(self, soname: str) -> str | None:
        """Where the loader's cache and default folders have a library."""


class History(Protocol):
    """Other releases, which say whether a missing library is something that a solver could mend."""

    def has_elsewhere(self, package: Package, soname: str, likely: bool) -> bool:
        """Whether another release or build ships it. Unless that is `likely`, only near ones are read."""

    def newest(self, project: str) -> Package | None: ...
