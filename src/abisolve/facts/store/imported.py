"""The symbol indexes that `abisolve index import` has copied into the cache.

A copy stays an index of its own. It is never mixed with the facts that were read from the files, so it can be
replaced or left out.
"""

import hashlib
import time
from functools import partial

from abisolve.facts.store.codec import pack, unpack
from abisolve.facts.store.database import Database
from abisolve.facts.store.symbol_index import MANIFEST, SymbolIndex
from abisolve.model.errors import AccessError

_ORIGIN = "origin"  # the row with the time of the import and the location. Each other row is a file of the index


def import_index(database: Database, index: SymbolIndex) -> None:
    """Copy an index into the cache, in place of any earlier copy from the same location."""
    key = "import:" + hashlib.sha256(index.name.encode()).hexdigest()
    database.replace(key, [*index.contents(), (_ORIGIN, pack([time.time(), index.name]))])


def imported_indexes(database: Database) -> list[SymbolIndex]:
    """The copies in the cache, the latest first."""
    keys = database.query("SELECT key FROM facts WHERE key > 'import:' AND key < 'import;' AND name = ?", MANIFEST)
    origins = [(*origin, key) for (key,) in keys if (origin := unpack(database.get(key, _ORIGIN)))]
    return [SymbolIndex(name, partial(_read, database, key)) for _, name, key in sorted(origins, reverse=True)]


def _read(database: Database, key: str, path: str) -> bytes:
    data = database.get(key, path)
    if data is None:
        raise AccessError("an imported symbol index was damaged or replaced while it was being read; run again")
    return data
