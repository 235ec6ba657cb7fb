"""Open symbol indexes: the one that ships, those in folders or on web servers, and copies imported into the cache."""

import hashlib
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from abisolve.facts.store.codec import pack, unpack
from abisolve.facts.store.database import Database
from abisolve.facts.store.symbol_index import MANIFEST, MAX_SHARD_BYTES, SymbolIndex, SymbolIndexes, shard_path
from abisolve.model.errors import AbisolveError, AccessError, InputError, disk_errors
from abisolve.model.request import Settings
from abisolve.model.urls import display, local_path, to_url
from abisolve.packages.session import Session

_PACKAGE = Path(__file__).parents[1]
_ORIGIN = "origin"  # an imported index's row with its time and location. Each other row is a file of the index


def shipped_folder() -> Path | None:
    """The symbol index that ships with abisolve: inside the wheel, or beside the sources in a checkout."""
    places = _PACKAGE / "index_cache", _PACKAGE.parents[1] / "index_cache/index"
    return next((place for place in places if (place / MANIFEST).is_file()), None)


def indexes_for(session: Session, settings: Settings) -> SymbolIndexes:
    """The indexes of a run: the shipped one, those that the settings name, and those imported into the cache."""
    indexes = [open_index(session, str(location)) for location in settings.symbol_index]
    if settings.no_symbol_index:
        return SymbolIndexes(indexes)
    if folder := shipped_folder():
        indexes.insert(0, SymbolIndex(str(folder), partial(_read, folder), is_shipped=True))
    if settings.refresh:
        _refresh_imports(session)
    return SymbolIndexes(indexes + imported_indexes(session.database))


def _refresh_imports(session: Session) -> None:
    """Import anew each index that has changed since it was imported."""
    for copy in reversed(imported_indexes(session.database)):
        with suppress(AbisolveError):  # a copy is meant to outlast its source
            source = open_index(session, copy.name)
            if source.manifest != copy.manifest:
                import_index(session.database, source)


def open_index(session: Session, location: str) -> SymbolIndex:
    """The symbol index at a path or a URL. Its files are read when they are needed."""
    url = session.http.credentials.take(to_url(location)).removesuffix(MANIFEST).rstrip("/")
    if folder := local_path(url):
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a symbol index: it has no {MANIFEST}")
        return SymbolIndex(str(folder), partial(_read, folder))
    return SymbolIndex(display(url), partial(_fetch, session, url))


def _read(folder: Path, path: str) -> bytes:
    with disk_errors(f"cannot read {folder / path}"):
        return (folder / path).read_bytes()


def _fetch(session: Session, url: str, path: str) -> bytes:
    """One file of a remote index.

    A shard is named by its contents, so it is fetched once. The manifest is fetched on each run.
    """

    def is_intact(data: bytes) -> bool:
        return path == MANIFEST or path == shard_path(hashlib.sha256(data).hexdigest())

    key = "index:" + (hashlib.sha256(url.encode()).hexdigest() if path == MANIFEST else path)
    cached = session.database.get(key, "bytes")
    if cached is not None and is_intact(cached) and (path != MANIFEST or session.http.settings.offline):
        return cached
    data = session.http.read(f"{url}/{path}", MAX_SHARD_BYTES)
    if data != cached and is_intact(data):
        session.database.put(key, [("bytes", data)])
    return data


def import_index(database: Database, index: SymbolIndex) -> None:
    """Copy an index into the cache, in place of any earlier copy from the same location.

    A copy is never mixed with the facts that were read from the files, so it can be replaced or left out.
    """
    key = "import:" + hashlib.sha256(index.name.encode()).hexdigest()
    database.put(key, [*index.contents(), (_ORIGIN, pack([time.time(), index.name]))], replace_all=True)


def imported_indexes(database: Database) -> list[SymbolIndex]:
    """The indexes that were copied into the cache, the latest first."""
    keys = database.query("SELECT key FROM facts WHERE key > 'import:' AND key < 'import;' AND name = ?", MANIFEST)
    origins = [(*origin, key) for (key,) in keys if (origin := unpack(database.get(key, _ORIGIN)))]
    return [SymbolIndex(name, partial(_read_imported, database, key)) for _, name, key in sorted(origins, reverse=True)]


def _read_imported(database: Database, key: str, path: str) -> bytes:
    data = database.get(key, path)
    if data is None:
        raise AccessError("an imported symbol index was damaged or replaced while it was being read; run again")
    return data
