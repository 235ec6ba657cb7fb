"""`abisolve index`: export, import, merge and describe symbol indexes."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from abisolve.facts.store.index_writer import write_index
from abisolve.facts.store.project_files import cached_projects, indexed_projects, joined
from abisolve.facts.store.symbol_index import FORMAT, MANIFEST
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.request import Settings
from abisolve.operations.opening import session_for
from abisolve.packages.symbol_indexes import import_index, imported_indexes, open_index, shipped_folder


def export_index(folder: Path, names: Iterable[str], nightly_days: int | None, settings: Settings) -> int:
    """Write the cached wheels of these projects, or of all, as a symbol index. Return their number."""
    with session_for(settings) as session:
        wanted, imported = set(map(normal_name, names)), imported_indexes(session.database)
        sources = cached_projects(session.database, names=wanted), indexed_projects(imported, wanted)
        return write_index(folder, joined(sources), nightly_days)


def import_indexes(locations: Sequence[str], settings: Settings) -> int:
    """Copy symbol indexes into the cache, and return the number of wheels."""
    with session_for(settings) as session:
        indexes = [open_index(session, location) for location in locations]
        for index in reversed(indexes):  # the latest import is asked first
            import_index(session.database, index)
        return sum(len(files) for _, files in indexed_projects(indexes))


def merge_indexes(locations: Sequence[str], folder: Path, nightly_days: int | None, settings: Settings) -> int:
    """Write several symbol indexes as one, and return the number of wheels."""
    with session_for(settings) as session:
        indexes = [open_index(session, location) for location in locations]
        return write_index(folder, indexed_projects(indexes), nightly_days)


def describe_index(location: str | None, settings: Settings) -> dict[str, Any]:
    """What a symbol index holds, as `index info --json` prints it. The default is the shipped one."""
    if location is None and shipped_folder() is None:
        raise InputError(f"this installation has no shipped index; name a folder or URL that has an {MANIFEST}")
    with session_for(settings) as session:
        index = open_index(session, location or str(shipped_folder()))
        projects = {name: {"files": row["files"], "bytes": row["bytes"]} for name, row in index.manifest.items()}
    totals = {key: sum(row[key] for row in projects.values()) for key in ("files", "bytes")}
    return {"location": index.name, "format": FORMAT, **totals, "projects": projects}
