"""The user's cache: one SQLite file that several processes can share."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from abisolve.model.errors import AccessError
from abisolve.model.request import Settings
from abisolve.util.deflate import zlib

T = TypeVar("T")

# Raise this whenever the rows or their encoding change. Extractors and the readers of binaries have separate
# versions. The number is in the file's name, so releases that share a folder do not disturb each other.
FORMAT = 7
REPODATA_FOLDER = "repodata"  # beside the database: the records of conda channels
BUILDS_FOLDER = "built-wheels"  # beside it too: the wheels that were built against a lock or an environment
LOG_FOLDER = "build-logs"  # beside it too: the output of the builds that failed
_TABLES = (
    "facts (key TEXT, name TEXT, value BLOB NOT NULL, checksum INTEGER, PRIMARY KEY (key, name))",
    "uses (key TEXT PRIMARY KEY, day INTEGER NOT NULL) WITHOUT ROWID",
)
# ON CONFLICT would need a newer SQLite than some supported systems have.
_RECORD_USE = """
INSERT OR REPLACE INTO uses SELECT :key, :day WHERE NOT EXISTS (SELECT 1 FROM uses WHERE key = :key AND day = :day)
"""
_INSERT = "INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?)"
_DELETE = "DELETE FROM facts WHERE key = ?"
_BUSY_SECONDS = 60
# Python cannot decode an error's message if that quotes a damaged schema.
_ERRORS = (sqlite3.Error, UnicodeDecodeError)


def cache_folder(settings: Settings) -> Path:
    """Where the cache is."""
    if chosen := settings.cache_dir or os.environ.get("ABISOLVE_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    import platformdirs  # slow to import, and needless if the cache is named

    return platformdirs.user_cache_path("abisolve")


class Database:
    """Values by key and name. A key is a file's hash, or the URL of a page.

    SQLite does not notice a changed bit inside a row, so each row has a checksum of its key, name and value.
    One that fails its check counts as absent.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / f"facts-v{FORMAT}.sqlite"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self.used_keys: set[str] = set()

    def get(self, key: str, name: str) -> bytes | None:
        self.used_keys.add(key)
        # If SQLite's index is damaged, it can return intact rows other than those that were asked for.
        return next((row[2] for row in self._rows("key = ? AND name = ?", key, name) if row[:2] == (key, name)), None)

    def values(self, key: str) -> dict[str, bytes]:
        """All of a key's values, by name."""
        self.used_keys.add(key)
        return {name: value for row_key, name, value in self._rows("key = ?", key) if row_key == key}

    def named(self, name: str) -> dict[str, bytes]:
        """All values of a name, by key."""
        return {key: value for key, row_name, value in self._rows("name = ?", name) if row_name == name}

    def put(self, key: str, values: Iterable[tuple[str, bytes]], *, replace_all: bool = False) -> None:
        """Store some of a key's values, each a name and its bytes, in one transaction. `replace_all` drops the rest."""
        self.used_keys.add(key)
        rows = [(key, name, value, _checksum(key, name, value)) for name, value in values]
        self._write({_DELETE: [(key,)] if replace_all else [], _INSERT: rows})

    def rename(self, old: str, new: str) -> None:
        """Move all of a key's values to another key."""
        self.put(new, self.values(old).items())
        self.used_keys.discard(old)
        self._write({_DELETE: [(old,)]})

    def _rows(self, condition: str, *parameters: str) -> list[tuple[str, str, bytes]]:
        """The rows that meet an SQL condition and pass their checksums."""
        rows = self.query(f"SELECT key, name, value, checksum FROM facts WHERE {condition}", *parameters)
        damaged = {
            key
            for key, name, value, checksum in rows
            if not isinstance(value, bytes) or _checksum(key, name, value) != checksum
        }
        if damaged:
            # A key's other rows go too: some are written together, and one may say that a file was read whole.
            self._write({_DELETE: [(key,) for key in damaged]})
        return [(key, name, value) for key, name, value, _ in rows if key not in damaged]

    def query(self, statement: str, *parameters: object) -> list[Any]:
        """The rows of an SQL statement, with no check of their checksums."""
        return self._run(lambda connection: connection.execute(statement, parameters).fetchall())

    def size(self) -> int:
        """The bytes that it takes on disk."""
        files = (Path(f"{self.path}{suffix}") for suffix in ("", "-wal"))
        return sum(file.stat().st_size for file in files if file.exists())

    def unused_for(self, days: int) -> list[str]:
        """The keys that were last used at least this many days ago."""
        return [key for (key,) in self.query("SELECT key FROM uses WHERE day <= ?", _today() - days)]

    def remove(self, keys: Sequence[str]) -> None:
        """Delete all the values of these keys, and give the space back."""
        rows = [(key,) for key in keys]
        self._write({_DELETE: rows, "DELETE FROM uses WHERE key = ?": rows})
        self.query("VACUUM")

    def close(self) -> None:
        """Record which keys were used today, and disconnect."""
        if self._connection is None:
            return
        try:
            self._write({_RECORD_USE: [{"key": key, "day": _today()} for key in list(self.used_keys)]})
        finally:
            with self._lock:
                self._disconnect()

    def _write(self, statements: Mapping[str, list[Any]]) -> None:
        """Run each statement for each of its rows of parameters, in one transaction."""

        def write(connection: sqlite3.Connection) -> None:
            with connection:
                for statement, rows in statements.items():
                    connection.executemany(statement, rows)

        self._run(write)

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do some work on the connection. If the file proves damaged, do it again on a new one."""
        with self._lock:
            try:
                try:
                    return work(self._connect())
                except _ERRORS as error:
                    self._disconnect()
                    if not _is_damaged(self.path, error):
                        raise
                # Everything here can be read again, so a damaged file is simply replaced.
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                return work(self._connect())
            except (*_ERRORS, OSError) as error:
                cause = getattr(error, "strerror", None) or error
                raise AccessError(f"cannot use the cache in {self.folder}: {cause}") from error

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(
                self.path, timeout=_BUSY_SECONDS, check_same_thread=False, isolation_level="IMMEDIATE"
            )
            connection.text_factory = lambda data: data.decode("utf-8", "replace")
            try:
                _prepare(connection)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


def _checksum(key: str, name: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(repr((key, name)).encode()))


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_corruption(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or isinstance(error, UnicodeDecodeError)


def _is_damaged(path: Path, error: Exception) -> bool:
    """Whether the file itself caused an error, and not a full disk, a lock or a statement.

    Damage to the header or the schema shows as an ordinary error, such as "no such column", so they are examined.
    """
    if _is_corruption(error):
        return True
    if _code(error) not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CONSTRAINT):
        return False
    if not path.is_file():
        return False
    with open(path, "rb") as stream:
        header = stream.read(48)
    # These are the versions of the file's format and of the schema's.
    if max(header[18:20], default=0) > 2 or int.from_bytes(header[44:48]) > 4:
        return True
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as connection:
            connection.text_factory = bytes
            tables = {text for (text,) in connection.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")}
            if tables != {f"CREATE TABLE {table}".encode() for table in _TABLES}:
                return True
            return connection.execute("PRAGMA integrity_check(1)").fetchall() != [(b"ok",)]
    except _ERRORS as second:
        return _is_corruption(second)


def _today() -> int:
    return int(time.time() // 86400)


def _prepare(connection: sqlite3.Connection) -> None:
    """Switch on write-ahead logging, and create the tables."""
    # SQLite does not wait for the lock that a change of journal mode needs, so two first runs can collide.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            for table in _TABLES:
                connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
