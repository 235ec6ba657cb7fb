"""`abisolve cache`: describe, prune or empty the cache."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from abisolve.facts.store.database import BUILDS_FOLDER, FORMAT, LOG_FOLDER, REPODATA_FOLDER, Database, cache_folder
from abisolve.facts.store.project_files import wheels_in
from abisolve.model.filenames import is_expired
from abisolve.model.request import Settings


def describe_cache(settings: Settings) -> dict[str, Any]:
    """Where the cache is and how much it holds, as `cache info --json` prints it."""
    with closing(Database(cache_folder(settings))) as database:
        ((objects,),) = database.query("SELECT count(*) FROM facts WHERE name LIKE 'object:%'")
        ((pages,),) = database.query("SELECT count(DISTINCT key) FROM facts WHERE key LIKE 'page:%'")
        counts = {"wheels": len(list(wheels_in(database))), "objects": objects, "pages": pages}
    return {
        "location": str(database.folder),
        "format": FORMAT,
        "bytes": database.size() + sum(_repodata(database).values()) + sum(_of_builds(database.folder).values()),
        **counts,
    }


def prune_cache(unused_days: int, nightly_days: int, settings: Settings) -> int:
    """Remove what has long been unused, and old nightlies. Return the bytes that were freed."""

    def stale_keys(database: Database) -> list[str]:
        expired = [f"sha256:{sha256}" for sha256, filename in wheels_in(database) if is_expired(filename, nightly_days)]
        return [*expired, *database.unused_for(unused_days)]

    return _remove(settings, stale_keys) + _remove_builds(settings, unused_days)


def clean_cache(settings: Settings) -> int:
    """Remove everything, and return the bytes that were freed. The file stays, as another process may have it open."""
    freed = _remove(settings, lambda database: [key for (key,) in database.query("SELECT DISTINCT key FROM facts")])
    return freed + _remove_builds(settings, 0)


def _of_builds(folder: Path, days: int = 0) -> dict[Path, int]:
    """The size of each built wheel, and of each log of a failed build, that is at least so many days old."""
    found = {
        path: path.stat()
        for pattern in (f"{LOG_FOLDER}/*.log", f"{BUILDS_FOLDER}/*/*")
        for path in folder.glob(pattern)
    }
    return {path: log.st_size for path, log in found.items() if not days or log.st_mtime < time.time() - days * 86400}


def _remove_builds(settings: Settings, days: int) -> int:
    sizes = _of_builds(cache_folder(settings), days)
    for path in sizes:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()
    return sum(sizes.values())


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
