"""The bytes of a wheel, an sdist or a conda package, local or remote, and the key under which it is cached."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from abisolve.facts.store.codec import pack, unpack
from abisolve.facts.store.symbol_index import IndexEntry
from abisolve.formats.archives.byte_source import ByteSource, LocalFile
from abisolve.index.remote import RemoteFile, validator
from abisolve.model.errors import AccessError, CorruptError, InputError, disk_errors
from abisolve.model.filenames import release_of
from abisolve.model.package_file import PackageFile
from abisolve.model.urls import display, local_path
from abisolve.packages.session import OVERRULED, OpenFile, Session

T = TypeVar("T")
_COPY_STEP = 1 << 20
_LARGE_BYTES = 16 << 20  # such a file is fetched straight into its copy: to write it twice takes as long as to fetch it
_NOT_INDEXED = "not indexed"  # the row that says that the file's entries in symbol indexes are overruled


class Archive:
    """One file's bytes, and its entry in the cache.

    Facts are filed under the sha256. Until that is known, its URL and its HTTP validator serve as the key.
    """

    def __init__(self, session: Session, file: PackageFile) -> None:
        self.session = session
        self.file = file
        self.path = local_path(file.url)
        self.size = file.size
        self.bytes_fetched = 0  # in this run
        self.was_replaced = False  # whether other bytes had this URL on an earlier run
        self._place = "place:" + hashlib.sha256(file.url.encode()).hexdigest()
        self._key = f"sha256:{file.sha256}" if file.sha256 and self.path is None else None
        self._validator: str | None = None
        self._ending: str | None = None  # of a remote file with no hash
        self._lock = threading.RLock()

    @property
    def key(self) -> str:
        """Its key in the cache: `sha256:` and its hash or, until that is known, `url:` and its validator."""
        with self._lock:
            if self._key is None:
                self._key = self._identify_local(self.path) if self.path else self._identify_remote()
            return self._key

    def sha256(self) -> str:
        """The file's hash. If neither its source nor a symbol index gives it, this reads all of the file, once."""
        with self._lock:
            if not self.key.startswith("sha256:"):
                if entry := self.indexed:
                    return entry.facts.sha256
                self.learn_hash(self._download().removeprefix("sha256:"))
            return self.key.removeprefix("sha256:")

    def learn_hash(self, sha256: str) -> None:
        """Record the file's hash, and move its cached facts under that."""
        with self._lock:
            if not self.key.startswith("sha256:"):
                provisional, self._key = self.key, self._remember(f"sha256:{sha256}")
                self.session.database.rename(provisional, self._key)

    @cached_property
    def any_index_entry(self) -> IndexEntry | None:
        """Its entry in a symbol index, even one that has been overruled."""
        project, key, symbols = release_of(self.file.filename)[0], self.key, self.session.symbols
        if key.startswith("sha256:"):
            return symbols.get(project, key.removeprefix("sha256:"))
        return symbols.by_ending(project, self.file.filename, self._ending) if self._ending else None

    @cached_property
    def indexed(self) -> IndexEntry | None:
        """The entry that is used in place of the file. There is none after `overrule_indexes`."""
        return self.any_index_entry if self.any_index_entry and self.load(_NOT_INDEXED) is None else None

    def overrule_indexes(self) -> None:
        """Take the file's facts from the file alone, in this run and in later ones."""
        if self.indexed:
            self.save({_NOT_INDEXED: b""})
            self.session.database.put(OVERRULED, [("latest", self.key.encode())])
        self.indexed = None

    def load(self, name: str) -> bytes | None:
        """One of the file's cached values."""
        return self.session.database.get(self.key, name)

    def save(self, values: dict[str, bytes]) -> None:
        """Cache some values for the file, by their names."""
        self.session.database.put(self.key, values.items())

    @contextmanager
    def opened(self) -> Iterator[OpenFile]:
        """The file, open for reading. A remote one is fetched as it is read."""
        with self.session.opened(self, self._open) as source:
            yield source
            self.bytes_fetched = max(self.bytes_fetched, getattr(source, "bytes_held", 0))

    def read(self, reader: Callable[[ByteSource], T], fetch: Callable[[RemoteFile], object] | None = None) -> T:
        """Apply a reader, after `fetch` if the file is remote.

        If the reader finds damage, the transfer may be at fault, so it is tried again on a checked download.
        """
        with self.opened() as source:
            try:
                try:
                    if fetch and isinstance(source, RemoteFile):
                        fetch(source)
                    return reader(source)
                except CorruptError:
                    if not self.refetch(source):
                        raise
                return reader(source)
            except CorruptError as error:
                raise CorruptError(f"cannot read {display(self.file.url)}: {error}") from error

    def read_whole(self, reader: Callable[[ByteSource], T]) -> T:
        """Apply a reader that goes through all of the file. A remote one is downloaded first, in one request."""
        return self.read(reader, RemoteFile.download)

    def copy_to(self, folder: Path) -> Path:
        """Copy the whole file into a folder, checked against its hash, and return the copy's path."""
        copy = folder / Path(self.file.filename).name
        with self.opened() as source:
            file, is_to_fetch = self.file, isinstance(source, RemoteFile) and source.sha256 is None
            if is_to_fetch and file.sha256 and (self.size or 0) > _LARGE_BYTES:
                with closing(RemoteFile(self.session.http, file.url, self.size, file.sha256, folder, copy.name)) as new:
                    new.download()
                return copy
            if isinstance(source, RemoteFile):
                self.learn_hash(source.download())
            with disk_errors(f"cannot write {copy}"), open(copy, "wb") as stream:
                for offset in range(0, source.size, _COPY_STEP):
                    stream.write(source.read(offset, _COPY_STEP))
        return copy

    @staticmethod
    def refetch(source: OpenFile) -> bool:
        """Download a file of which only unchecked ranges were fetched. Return whether it was such a file."""
        if isinstance(source, RemoteFile) and source.sha256 is None:
            source.download()
            return True
        return False

    def _open(self) -> OpenFile:
        if self.path:
            return LocalFile(self.path)
        known = self._key.removeprefix("sha256:") if self._key and self._key.startswith("sha256:") else None
        return RemoteFile(self.session.http, self.file.url, self.size, known, self.session.database.folder)

    def _remembered(self) -> Any:
        """The validator and the key that this URL had when it was last seen."""
        return unpack(self.session.database.get(self._place, "last seen")) or {}

    def _remember(self, key: str) -> str:
        identity = {"validator": self._validator, "ending": self._ending, "key": key}
        self.session.database.put(self._place, [("last seen", pack(identity))])
        return key

    def _identify_local(self, path: Path) -> str:
        """The key of a local file. It is hashed again only if its size, times or inode have changed."""
        try:
            status = os.stat(path)
            self._validator = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
            known = self._remembered()
            if known.get("validator") == self._validator:
                key: str = known["key"]
            else:
                with open(path, "rb") as stream:
                    key = self._remember("sha256:" + hashlib.file_digest(stream, "sha256").hexdigest())
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        except OSError as error:
            raise AccessError(f"cannot read {path}: {error.strerror}") from error
        if self.file.sha256 and key != f"sha256:{self.file.sha256}":
            raise InputError(f"hash mismatch for {path}: expected sha256:{self.file.sha256}, found {key}")
        return key

    def _identify_remote(self) -> str:
        """The key of a remote file whose index gives no hash. It is downloaded only as a last resort."""
        known = self._remembered()
        if known and self.session.http.settings.offline:
            self._validator, self._ending = known["validator"], known["ending"]
            return str(known["key"])
        self._validator, self._ending = validator(self.session.http, self.file.url)
        if self._validator is None:
            key = self._download()
            self.was_replaced = known.get("key", key) != key
            return key
        if known.get("validator") == self._validator:
            return str(known["key"])
        self.was_replaced = bool(known)
        return self._remember(f"url:{self._validator}")

    def _download(self) -> str:
        with self.session.working_on(f"hashing {self.file}"), self.opened() as source:
            assert isinstance(source, RemoteFile)
            return self._remember("sha256:" + source.download())
