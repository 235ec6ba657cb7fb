"""The files of each project, as they pass between the cache and symbol indexes."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from abisolve.facts.store import exchange
from abisolve.facts.store.database import Database
from abisolve.facts.store.publish import publish
from abisolve.facts.store.symbol_index import SymbolIndex, shard_path
from abisolve.model.errors import AccessError
from abisolve.model.facts import FileFacts, Unreadable
from abisolve.model.filenames import is_expired, release_of
from abisolve.util.text import write_atomically

Projects = Iterable[tuple[str, Sequence[FileFacts]]]


def cached_projects(database: Database, wanted: Callable[[str], bool] = bool, names: Collection[str] = ()) -> Projects:
    """Each project in the cache with its files, one at a time to bound memory. `wanted` chooses by sha256."""
    hashes = defaultdict(list)
    for sha256, filename in exchange.wheels_in(database):
        name = release_of(filename)[0]
        if wanted(sha256) and (not names or name in names):
            hashes[name].append(sha256)
    for name in sorted(hashes):
        yield name, [file for sha256 in hashes[name] if (file := exchange.load_file(database, sha256))]


def indexed_projects(indexes: Sequence[SymbolIndex], names: Collection[str] = ()) -> Projects:
    """Each project in these indexes with its files, in the order of names."""

    def projects(index: SymbolIndex) -> Projects:
        for name in sorted(name for name in index.manifest if not names or name in names):
            yield name, list(index.files(name).values())
            index.forget(name)

    return joined(map(projects, indexes))


def joined(sources: Iterable[Projects]) -> Projects:
    """Merge sources that are each in the order of names. Where two have one fact, the earlier source's is kept."""
    for name, parts in groupby(heapq.merge(*sources, key=itemgetter(0)), itemgetter(0)):
        files: dict[str, FileFacts] = {}
        for file in (file for _, part in parts for file in part):
            if first := files.get(file.sha256):
                records, objects = {**file.records, **first.records}, {**file.objects, **first.objects}
                file = first._replace(records=records, objects=objects)
            files[file.sha256] = file
        yield name, list(files.values())


def unreadable_objects(database: Database, hashes: Collection[str]) -> dict[str, str]:
    """Why each damaged object of these cached files could not be read, by `filename: path`."""
    return {
        f"{file.filename}: {path}": facts.reason
        for _, files in cached_projects(database, hashes.__contains__)
        for file in files
        for path, facts in file.objects.items()
        if isinstance(facts, Unreadable) and facts.damage != "not-elf"
    }


def write_index(folder: Path, projects: Projects, nightly_days: int | None = None) -> int:
    """Write or replace the index in a folder, and return its count of files.

    Readers see the old index or the new one, because the manifest changes last.
    """
    count = 0

    def current() -> Iterator[tuple[str, Sequence[FileFacts]]]:
        nonlocal count
        for name, files in projects:
            kept = [file for file in files if not is_expired(file.filename, nightly_days)]
            count += len(kept)
            yield name, kept

    try:
        (folder / shard_path("")).parent.mkdir(parents=True, exist_ok=True)
        written = publish(current(), lambda path, data: write_atomically(folder / path, data))
        for path in folder.glob(shard_path("?" * 64)):
            if path.relative_to(folder).as_posix() not in written:
                path.unlink()
    except OSError as error:
        raise AccessError(f"cannot write {error.filename}: {error.strerror}") from error
    return count
