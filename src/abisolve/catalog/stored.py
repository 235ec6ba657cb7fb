"""The loader model's view of a package file: facts from the cache, from a symbol index, or else from the file."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from abisolve.catalog.archive import Archive
from abisolve.catalog.session import Session
from abisolve.facts import (
    BuildRecord,
    CodeHints,
    Listing,
    MainImport,
    Metadata,
    NumpyUse,
    ObjectFacts,
    Record,
    SharedObject,
)
from abisolve.files import PackageFile
from abisolve.store import codec

if TYPE_CHECKING:
    from abisolve.archives.contents import PythonFiles

R = TypeVar("R", bound=Record)


class StoredPackage(ABC):
    def __init__(self, session: Session, file: PackageFile) -> None:
        self.file = file
        self.version = file.release
        self.archive = Archive(session, file)
        self._session = session
        self._records: dict[type, Any] = {}
        self._objects: dict[str, ObjectFacts] = {}
        self._reading: dict[str, Future[None]] = {}
        self._lock = threading.RLock()

    @property
    def name(self) -> str:
        return self.file.name

    @property
    @abstractmethod
    def metadata(self) -> Metadata: ...

    @property
    @abstractmethod
    def listing(self) -> Listing: ...

    @abstractmethod
    def prefetch(self, paths: Iterable[str]) -> None:
        """Start to read these members."""

    @abstractmethod
    def _with_sources(self, use: Callable[[PythonFiles], Any]) -> Any: ...

    def has_listing(self) -> bool:
        return Listing in self._records

    def link(self, path: str) -> str | None:
        return None

    def code_hints(self) -> CodeHints:
        from abisolve.archives.hints import scan

        return self._record(CodeHints, lambda: self._with_sources(scan))

    def main_import(self) -> MainImport:
        from abisolve.archives.main_import import trace

        return self._record(MainImport, lambda: self._with_sources(trace))

    def build_record(self) -> BuildRecord:
        return BuildRecord()

    def numpy_use(self) -> NumpyUse:
        return NumpyUse()

    def object(self, path: str) -> ObjectFacts:
        if path not in self._objects:
            self.prefetch([path])
            if path not in self._objects:
                self._reading[path].result()
        return self._objects[path]

    def release(self) -> None:
        for facts in list(self._objects.values()):
            if isinstance(facts, SharedObject):
                facts.exports.release()
                facts.imports.release()

    def _is_stored(self, path: str) -> bool:
        if path not in self._objects:
            facts = codec.unpack_object(self.archive.load(f"object:{path}"))
            if facts is None and (indexed := self.archive.indexed()):
                facts = indexed.objects.get(path)
            if facts is not None:
                self._objects[path] = facts
        return path in self._objects

    def _stored(self, kind: type[R]) -> R | None:
        if kind not in self._records:
            plain = codec.unpack(self.archive.load(kind.__name__))
            if plain is not None:
                self._records[kind] = codec.record_from(kind, plain)
            elif (indexed := self.archive.indexed()) and kind in indexed.records:
                self._records[kind] = indexed.records[kind]
        return self._records.get(kind)

    def _record(self, kind: type[R], read: Callable[[], R]) -> R:
        with self._lock:
            if self._stored(kind) is None:
                record = read()
                if kind not in self._records:
                    self._keep(record)
            result: R = self._records[kind]
            return result

    def _keep(self, *records: Record, **others: bytes) -> None:
        self._records.update((type(record), record) for record in records)
        packed = {type(record).__name__: codec.pack(codec.to_plain(record)) for record in records}
        self.archive.save(packed | others)

    def _keep_objects(self, packed: Mapping[str, bytes]) -> None:
        """They are held in their packed form, which is far smaller."""
        self.archive.save({f"object:{path}": data for path, data in packed.items()})
        for path, data in packed.items():
            facts = codec.unpack_object(data)
            assert facts is not None
            self._objects[path] = facts
