"""The user's cache: one SQLite file that several processes can share."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from abisolve.errors import AccessError

T = TypeVar("T")

# Raise this whenever a reader's output or its encoding changes. Each format has a file of its own, so
# releases that share a folder do not disturb each other.
FORMAT = 1
REPODATA_FOLDER = "repodata"  # beside the database: the records of conda channels
_SCHEMA = """
CREATE TABLE IF NOT EXISTS facts (key TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (key, name));
CREATE TABLE IF NOT EXISTS uses (key TEXT PRIMARY KEY, day INTEGER NOT NULL) WITHOUT ROWID;
"""
_BUSY_SECONDS = 60
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Database:
    """Values by key and name. A key is a file's hash, or the URL of a page."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / f"facts-v{FORMAT}.sqlite"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._used: set[str] = set()

    def get(self, key: str, name: str) -> bytes | None:
        self._used.add(key)
        rows = self.query("SELECT value FROM facts WHERE key = ? AND name = ?", key, name)
        return rows[0][0] if rows else None

    def put(self, key: str, values: Iterable[tuple[str, bytes]]) -> None:
        self._used.add(key)
        rows = [(key, name, value) for name, value in values]
        self._write("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", rows)

    def rename(self, old: str, new: str) -> None:
        self._used.add(new)
        self._write("UPDATE OR REPLACE facts SET key = ? WHERE key = ?", [(new, old)])

    def query(self, statement: str, *parameters: object) -> list[Any]:
        return self._run(lambda connection: connection.execute(statement, parameters).fetchall())

    def size(self) -> int:
        files = (Path(f"{self.path}{suffix}") for suffix in ("", "-wal"))
        return sum(file.stat().st_size for file in files if file.exists())

    def unused_for(self, days: int) -> list[str]:
        return [key for (key,) in self.query("SELECT key FROM uses WHERE day <= ?", _today() - days)]

    def remove(self, keys: Sequence[str]) -> None:
        for table in ("facts", "uses"):
            self._write(f"DELETE FROM {table} WHERE key = ?", [(key,) for key in keys])
        self.query("VACUUM")

    def close(self) -> None:
        if self._connection is None:
            return
        try:
            statement = "INSERT INTO uses VALUES (?, ?) ON CONFLICT DO UPDATE SET day = ?2 WHERE day < ?2"
            self._write(statement, [(key, _today()) for key in list(self._used)])
        finally:
            with self._lock:
                self._disconnect()

    def _write(self, statement: str, rows: list[Any]) -> None:
        def write(connection: sqlite3.Connection) -> None:
            with connection:
                connection.executemany(statement, rows)

        self._run(write)

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._lock:
            try:
                try:
                    return work(self._connect())
                except sqlite3.DatabaseError as error:
                    if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGED:
                        raise
                # Everything here can be read again, so a damaged file is simply replaced.
                self._disconnect()
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                return work(self._connect())
            except (sqlite3.Error, OSError) as error:
                cause = getattr(error, "strerror", None) or error
                raise AccessError(f"cannot use the cache in {self.folder}: {cause}") from error

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(
                self.path, timeout=_BUSY_SECONDS, check_same_thread=False, isolation_level="IMMEDIATE"
            )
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


def _today() -> int:
    return int(time.time() // 86400)


def _prepare(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for the lock that a change of journal mode needs, so two first runs can collide.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;" + _SCHEMA)
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
