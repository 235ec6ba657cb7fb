"""`abisolve cache`: describe, prune or empty the cache."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from abisolve.facts.store.database import FORMAT, REPODATA_FOLDER, Database
from abisolve.facts.store.project_files import wheels_in
from abisolve.model.filenames import is_expired
from abisolve.model.request import Settings
from abisolve.operations.opening import cache_folder


def describe_cache(settings: Settings) -> dict[str, Any]:
    """Where the cache is and how much it holds, as `cache info --json` prints it."""
    with closing(Database(cache_folder(settings))) as database:
        ((objects,),) = database.query("SELECT count(*) FROM facts WHERE name LIKE 'object:%'")
        ((pages,),) = database.query("SELECT count(DISTINCT key) FROM facts WHERE key LIKE 'page:%'")
        counts = {"wheels": len(list(wheels_in(database))), "objects": objects, "pages": pages}
    return {
        "location": str(database.folder),
        "format": FORMAT,
        "bytes": database.size() + sum(_repodata(database).values()),
        **counts,
    }


def prune_cache(unused_days: int, nightly_days: int, settings: Settings) -> int:
    """Remove what has long been unused, and old nightlies. Return the bytes that were freed."""

    def stale_keys(database: Database) -> list[str]:
        expired = [f"sha256:{sha256}" for sha256, filename in wheels_in(database) if is_expired(filename, nightly_days)]
        return [*expired, *database.unused_for(unused_days)]

    return _remove(settings, stale_keys)


def clean_cache(settings: Settings) -> int:
    """Remove everything, and return the bytes that were freed. The file stays, as another process may have it open."""
    return _remove(settings, lambda database: [key for (key,) in database.query("SELECT DISTINCT key FROM facts")])


def _repodata(database: Database) -> dict[Path, int]:
    """The size of each cached repodata file."""
    return {path: path.stat().st_size for path in (database.folder / REPODATA_FOLDER).glob("*")}


def _remove(settings: Settings, keys_in: Callable[[Database], list[str]]) -> int:
    """Remove some keys, and the repodata files that no key refers to any more. Return the bytes that were freed."""
    with closing(Database(cache_folder(settings))) as database:
        before, freed = database.size(), 0
        database.remove(keys_in(database))
        for path, size in _repodata(database).items():
            if not database.get(f"repodata:{path.stem}", "state"):
                path.unlink(missing_ok=True)
                freed += size
    return max(before - database.size(), 0) + freed
