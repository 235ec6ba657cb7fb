"""Read a published symbol index. docs/reference/formats.md describes the format."""

import hashlib
import json
import re
import struct
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from abisolve.facts.store import codec
from abisolve.facts.store.migration import migrated_file, migrated_unreadable
from abisolve.model.errors import AccessError, InputError
from abisolve.model.facts import FileFacts, ObjectFacts, SharedObject
from abisolve.model.symbols import Subset, SymbolTable
from abisolve.util import zstd

FORMAT = 1
MANIFEST = "index.json"
MAX_SHARD_BYTES = 512 << 20
_DIGEST = re.compile(r"[0-9a-f]{64}")


def shard_path(digest: str) -> str:
    """Where a shard is, relative to the root of its index."""
    return f"shards/{digest}.bin"


class SymbolIndex:
    """One published symbol index: a manifest, a shard for each project, and shards of symbols.

    Shards are fetched as they are needed, and each is checked against the digest that named it.
    """

    def __init__(self, name: str, fetch: Callable[[str], bytes], is_shipped: bool = False) -> None:
        """`fetch` gives the bytes at a path within the index."""
        self.name = name
        self.is_shipped = is_shipped  # it is part of abisolve, and as reliable as its code
        self._fetch = fetch
        self._projects: dict[str, _ProjectShard] = {}
        self._lock = threading.RLock()

    @cached_property
    def manifest_bytes(self) -> bytes:
        """Its `index.json`, which changes whenever any of its facts does."""
        return self._fetch(MANIFEST)

    @cached_property
    def manifest(self) -> dict[str, dict[str, Any]]:
        """For each project, its shard and its counts."""
        with self.parsing():
            document = json.loads(self.manifest_bytes)
            if document["format"] > FORMAT:
                raise InputError(
                    f"the symbol index {self.name} has format {document['format']}, "
                    f"and this abisolve reads up to {FORMAT}: upgrade abisolve"
                )
            return {
                name: {"shard": row["shard"], "files": int(row["files"]), "bytes": int(row["bytes"])}
                for name, row in document["projects"].items()
            }

    def files(self, project: str) -> Mapping[str, FileFacts]:
        """The facts of a project's files, by sha256."""
        with self._lock, self.parsing():
            if project not in self.manifest:
                return {}
            if project not in self._projects:
                text = zstd.decompress(self.shard(self.manifest[project]["shard"]))
                self._projects[project] = _ProjectShard(self, text.split(b"\n"))
            return self._projects[project].files

    def contents(self) -> Iterator[tuple[str, bytes]]:
        """The manifest and each shard, with its path. The shards are checked."""
        yield MANIFEST, self.manifest_bytes
        for project, row in self.manifest.items():
            self.files(project)
            with self.parsing():
                for digest in (row["shard"], *self._projects[project].symbol_shards):
                    yield shard_path(digest), self.shard(digest)
            self.forget(project)

    def forget(self, project: str) -> None:
        """Free what was read of a project."""
        self._projects.pop(project, None)

    def shard(self, digest: str) -> bytes:
        """Fetch a shard, and check it against its digest."""
        if not _DIGEST.fullmatch(digest):
            raise ValueError("a shard's name is not a sha256")
        data = self._fetch(shard_path(digest))
        if hashlib.sha256(data).hexdigest() != digest:
            raise AccessError(f"{shard_path(digest)} of the symbol index {self.name} does not match its digest")
        return data

    @contextmanager
    def parsing(self) -> Iterator[None]:
        """Turn the errors that malformed data causes into InputError."""
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error) as error:
            raise InputError(f"{self.name} is not a valid symbol index ({error!r})") from error


class IndexEntry(NamedTuple):
    """What one index says of one file."""

    facts: FileFacts
    digest: str  # of the project's shard, so it changes when the entry does
    is_shipped: bool


class SymbolIndexes:
    """Several indexes. A file's entry comes from the first that has it."""

    def __init__(self, indexes: Sequence[SymbolIndex]) -> None:
        self.indexes = indexes

    def digest(self) -> str:
        """A value that changes when any of them does."""
        return hashlib.sha256(b"".join(index.manifest_bytes for index in self.indexes)).hexdigest()

    def get(self, project: str, sha256: str) -> IndexEntry | None:
        """The entry of the file with this hash, if an index has one."""
        for index in self.indexes:
            if facts := index.files(project).get(sha256):
                return IndexEntry(facts, index.manifest[project]["shard"], index.is_shipped)
        return None

    def by_ending(self, project: str, filename: str, ending: str) -> IndexEntry | None:
        """The entry of a file whose source gives no hash, found by its name and `FileFacts.ending`."""
        files = (file for index in self.indexes for file in index.files(project).values())
        found = next((file for file in files if (file.filename, file.ending) == (filename, ending)), None)
        return self.get(project, found.sha256) if found else None


class _LazyMapping(Mapping[Any, Any]):
    """A mapping whose values are decoded on demand. A project has hundreds of files, and a solve looks into a few."""

    def __init__(self, positions: Mapping[Any, Any], make: Callable[[Any, Any], Any]) -> None:
        self._positions, self._make = positions, make

    def __getitem__(self, key: Any) -> Any:
        return self._make(key, self._positions[key])

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def __iter__(self) -> Iterator[Any]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


class _ProjectShard:
    """One project's shard: lines of JSON that refer to each other by number. The last lists the files."""

    def __init__(self, index: SymbolIndex, lines: Sequence[bytes]) -> None:
        self._index = index
        self._lines = lines
        head = json.loads(lines[-1])
        if not all(map(_DIGEST.fullmatch, head["files"])):
            raise ValueError("a file's key is not a sha256")
        self.symbol_shards = head["symbols"]
        # Files that hold the same object share its line, and so its facts and its tables.
        self._object = cache(self._read_object)
        self._table = cache(lambda shard, number: SymbolTable(partial(self._subset, shard, number)))
        self._vocabulary = cache(lambda at: codec.unpack_symbols(index.shard(self.symbol_shards[at]), index.parsing))
        self.files = _LazyMapping(dict(head["files"]), cache(self._file))

    def _file(self, sha256: str, line: int) -> FileFacts:
        with self._index.parsing():
            row = json.loads(self._lines[line])
            records = _LazyMapping(dict(row["records"]), lambda _, fields: self._record(fields))
            objects = _LazyMapping(dict(row["objects"]), lambda _, at: self._object(at))
            file = FileFacts(sha256, str(row["filename"]), row["ending"], records, objects)
            return migrated_file(file, row["records"].get("Listing", ()))

    def _record(self, fields: Mapping[str, int]) -> dict[str, Any]:
        with self._index.parsing():
            return {field: json.loads(self._lines[at]) for field, at in fields.items()}

    def _read_object(self, line: int) -> ObjectFacts:
        with self._index.parsing():
            plain = json.loads(self._lines[line])
            if "unreadable" in plain:
                return codec.unreadable_from(migrated_unreadable(plain))
            facts = codec.object_from(plain["header"], self._table(*plain["exports"]), self._table(*plain["imports"]))
            slices = map(self._object, plain.get("slices", ()))
            return facts._replace(other_slices=tuple(part for part in slices if isinstance(part, SharedObject)))

    def _subset(self, shard: int, number: int) -> Subset:
        """One table's symbols. Those of all builds of a library are stored once, with a bitmap for each build."""
        with self._index.parsing():
            vocabulary, bitmaps = self._vocabulary(shard)
            width = (len(vocabulary.marks) + 7) // 8
            return vocabulary, struct.unpack_from(f"{width}s", bitmaps, number * width)[0]
