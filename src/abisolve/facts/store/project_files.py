"""All the facts of each project's files, taken out of the cache or out of symbol indexes, to search or to publish."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from abisolve.facts.store import codec
from abisolve.facts.store.database import Database
from abisolve.facts.store.symbol_index import SymbolIndex
from abisolve.model.facts import FileFacts, Unreadable
from abisolve.model.filenames import release_of
from abisolve.util.grouping import grouped

Projects = Iterable[tuple[str, Sequence[FileFacts]]]  # each project's name, with its files


def wheels_in(database: Database) -> Iterator[tuple[str, str]]:
    """The sha256 and the name of each wheel whose directory has been read."""
    for key, value in database.named("identity").items():
        if key.startswith("sha256:"):
            yield key.removeprefix("sha256:"), codec.unpack(value)[0]


def _cached_file(database: Database, sha256: str) -> FileFacts | None:
    """A file's cached facts, or None without its metadata and listing. A lock reads only some of its objects."""
    rows = database.values(f"sha256:{sha256}")
    # The rows of facts are named after their classes, and all other rows start in lower case.
    records = {name: codec.unpack(value) for name, value in rows.items() if name[0].isupper()}
    for name in list(records):
        for earlier in codec.earlier_names(name):
            records.pop(earlier, None)
    identity = codec.unpack(rows.get("identity"))
    if not identity or not {"Metadata", "Listing"} <= records.keys():
        return None
    paths = records["Listing"]["objects"]
    objects = {path: facts for path in paths if (facts := codec.unpack_object(rows.get(f"object:{path}")))}
    return FileFacts(sha256, identity[0], identity[1], records, objects)


def cached_projects(database: Database, wanted: Callable[[str], bool] = bool, names: Collection[str] = ()) -> Projects:
    """Each project in the cache with its files, one at a time to bound memory. `wanted` chooses by sha256."""
    hashes = grouped((release_of(filename)[0], sha256) for sha256, filename in wheels_in(database) if wanted(sha256))
    for name in sorted(name for name in hashes if not names or name in names):
        yield name, [file for sha256 in hashes[name] if (file := _cached_file(database, sha256))]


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
