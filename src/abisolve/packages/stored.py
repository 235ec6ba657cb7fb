"""The facts of a wheel or a conda package: from the cache, from a symbol index, or else from the file itself."""

from __future__ import annotations

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, cast

from abisolve.facts.store import codec
from abisolve.facts.store.migration import migrated_record
from abisolve.facts.store.symbol_index import IndexEntry
from abisolve.index.http import OfflineError
from abisolve.model.errors import AccessError, InputError
from abisolve.model.facts import Listing, Metadata, ObjectFacts, SharedObject, is_current
from abisolve.model.package import Fact
from abisolve.model.package_file import PackageFile
from abisolve.packages.archive import Archive
from abisolve.packages.session import Session

if TYPE_CHECKING:
    from abisolve.facts.extract.package_contents import Files


_log = logging.getLogger(__name__)


class StoredPackage(ABC):
    """A `CandidatePackage` whose facts are read once and then cached. A subclass reads one kind of archive."""

    def __init__(self, session: Session, file: PackageFile) -> None:
        self.file = file
        self.version = file.release
        self.archive = Archive(session, file)
        self._session = session
        self._records: dict[str, Any] = {}  # by `codec.record_name`
        self._objects: dict[str, ObjectFacts] = {}
        self.facts_read: list[tuple[type, str]] = []  # those that this run has had to extract, each with its path
        self._reading: dict[str, Future[None]] = {}
        self._lock = threading.RLock()
        self._slow_lock = threading.RLock()  # for the scan of its Python code, which must not hold up the other facts

    @property
    def name(self) -> str:
        return self.file.name

    @property
    @abstractmethod
    def metadata(self) -> Metadata: ...

    @property
    def stated_metadata(self) -> Metadata:
        """The metadata that a lock's dependencies may come from."""
        return self.metadata

    @property
    @abstractmethod
    def listing(self) -> Listing: ...

    @abstractmethod
    def prefetch(self, paths: Iterable[str]) -> None:
        """Start to read these members."""

    @abstractmethod
    def _with_files(self, use: Callable[[Files], Any]) -> Any:
        """Apply a function to its files, which may have to be fetched."""

    @property
    def identity(self) -> str:
        entry = self.archive.indexed
        return f"{self.file.filename} {self.archive.key}" + (f" {entry.digest}" if entry else "")

    def link(self, path: str) -> str | None:
        return None

    def fact(self, kind: type[Fact], path: str = "") -> Fact:
        from abisolve.facts.extract import EXTRACTORS  # keeps the extractors out of a warm run

        extractor = EXTRACTORS[kind]
        name = codec.record_name(kind, extractor.version, path)

        def read() -> Any:
            record = self._with_files(lambda files: extractor.run(self, files, path))
            self.facts_read.append((kind, path))
            plain = codec.without_defaults(record) if path else codec.to_plain(record)  # a package has many modules
            self._session.database.put(self._source_key, [(name, codec.pack(plain))])
            return record

        if name in self._records:
            return cast(Fact, self._records[name])
        lock = self._slow_lock if extractor.scans_code and extractor.applies else self._lock
        return self._record(kind, read, name, kind() if extractor.is_optional else None, lock)

    def object(self, path: str) -> ObjectFacts:
        if path not in self._objects:
            self.prefetch([path])
        if path not in self._objects:
            try:
                self._reading[path].result()
            except AccessError as error:
                self._use_stale_objects([path], error)
        return self._objects[path]

    def release(self) -> None:
        for facts in list(self._objects.values()):
            for part in (facts, *facts.other_slices) if isinstance(facts, SharedObject) else ():
                part.exports.release()
                part.imports.release()

    @property
    def _source_key(self) -> str:
        """The cache's key for extracted facts. It changes with the file's entry in a symbol index, which they use."""
        entry = self.archive.indexed
        return f"derived:{entry.digest} {self.archive.key}" if entry else self.archive.key

    def _is_stored(self, path: str) -> bool:
        """Whether an object's current facts are in memory, the cache or a symbol index. If so they are loaded."""
        if path not in self._objects:
            facts = next(filter(is_current, self._stored_objects(path, self.archive.indexed)), None)
            if facts is not None:
                self._objects[path] = facts
        return path in self._objects

    def _stored_objects(self, path: str, entry: IndexEntry | None) -> Iterator[ObjectFacts | None]:
        yield codec.unpack_object(self.archive.load(f"object:{path}"))
        yield entry.facts.objects.get(path) if entry else None

    def _use_stale_objects(self, paths: Iterable[str], error: AccessError) -> None:
        """Use what another version of the reader stored, if the file cannot be fetched. Else raise the error."""
        for path in paths:
            facts = next(filter(None, self._stored_objects(path, self.archive.any_index_entry)), None)
            self._objects[path] = self._fallback(facts, path, error)

    def _fallback(self, value: Fact | None, what: str, error: AccessError) -> Fact:
        """Accept `value` in place of a fact if the run is offline or the file is gone. Else raise the error."""
        if value is None or not (isinstance(error, OfflineError) or error.status == HTTPStatus.NOT_FOUND):
            raise error
        _log.info("did without reading %s of %s: %s", what, self.file, error)
        self._session.lacks_facts = True
        return value

    def _stored(self, kind: type[Fact], name: str = "") -> Fact | None:
        """A record from memory, the cache or a symbol index. None if none of them has it."""
        name = name or kind.__name__
        if name not in self._records:
            entry = self.archive.indexed
            if entry and kind in self._session.from_the_file and not entry.is_shipped:
                entry = None
            if (record := self._load(kind, name, entry)) is not None:
                self._records[name] = record
        return self._records.get(name)

    def _load(self, kind: type[Fact], name: str, entry: IndexEntry | None) -> Fact | None:
        """The record of a name from the cache or an index's entry, if either has it."""
        plain, place = codec.unpack(self.archive.load(name)), "cache"
        if plain is None and entry:
            if name in entry.facts.records:
                plain, place = migrated_record(name, entry.facts.records[name], self.file.url), "symbol index"
            else:
                plain = codec.unpack(self._session.database.get(self._source_key, name))
        if plain is None:
            return None
        _log.debug("%s hit: %s of %s", place, name, self.file.filename)
        try:
            return codec.record_from(kind, plain)
        except TypeError as error:
            raise InputError(f"a symbol index has an entry for {self.file} that is not valid") from error

    def _record(
        self,
        kind: type[Fact],
        read: Callable[[], Fact],
        name: str = "",
        default: Fact | None = None,
        lock: threading.RLock | None = None,
    ) -> Fact:
        """A record as it is stored, or else from `read`, which caches it.

        If the file cannot be fetched, the record of an earlier version of its extractor is used. Failing that,
        `default` is, but only for a file that a symbol index has.
        """
        name = name or kind.__name__
        with lock or self._lock:
            if self._stored(kind, name) is None:
                try:
                    self._records[name] = read()
                except AccessError as error:
                    if kind is Metadata and isinstance(error, OfflineError):
                        raise  # --offline must not let an index add a dependency to a lock that installs
                    entry = self.archive.any_index_entry
                    stale = (self._load(kind, other, entry) for other in (name, *codec.earlier_names(name)))
                    self._records[name] = self._fallback(next(filter(None, stale), entry and default), name, error)
            result: Fact = self._records[name]
            return result

    def _save(self, *records: Any, **others: bytes) -> None:
        """Cache some records under the names of their types, and other values under their keywords."""
        named = {type(record).__name__: record for record in records}
        self._records.update(named)
        self.archive.save({name: codec.pack(codec.to_plain(record)) for name, record in named.items()} | others)

    def _save_objects(self, packed: Mapping[str, bytes]) -> None:
        """Cache the facts of some objects. They are held in their packed form, which is far smaller."""
        self.archive.save({f"object:{path}": data for path, data in packed.items()})
        for path, data in packed.items():
            facts = codec.unpack_object(data)
            assert facts is not None
            self._objects[path] = facts
