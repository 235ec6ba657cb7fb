"""Read a published symbol index. docs/symbol-index.md describes the format."""

from __future__ import annotations

import hashlib
import json
import re
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import compress
from typing import Any

from abisolve.errors import AccessError, InputError
from abisolve.facts import FileFacts, ObjectFacts, Record, SymbolColumns, SymbolTable, Unreadable
from abisolve.store import codec

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FORMAT = 1
MANIFEST = "index.json"
MAX_SHARD_BYTES = 512 << 20
COUNTS = struct.Struct("<II")
_DIGEST = re.compile(r"[0-9a-f]{64}")
_BITS = bytes.maketrans(b"01", b"\0\1")

Fetch = Callable[[str], bytes]  # a path within the index -> its bytes


def shard_path(digest: str) -> str:
    return f"shards/{digest}.zst"


def compressed(data: bytes) -> bytes:
    parameters = zstd.CompressionParameter
    return zstd.compress(data, options={parameters.compression_level: 17, parameters.window_log: 25})


class SymbolIndex:
    """Shards are fetched as they are needed, and each is checked against the digest that named it."""

    def __init__(self, name: str, fetch: Fetch) -> None:
        self.name = name
        self._fetch = fetch
        self._projects: dict[str, _Project] = {}
        self._lock = threading.RLock()

    @cached_property
    def manifest(self) -> dict[str, dict[str, Any]]:
        """For each project, its shard and its counts."""
        with self.parsing():
            document = json.loads(self._fetch(MANIFEST))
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
        """By sha256."""
        with self._lock, self.parsing():
            if project not in self.manifest:
                return {}
            if project not in self._projects:
                self._projects[project] = _Project(self, json.loads(self.shard(self.manifest[project]["shard"])))
            return self._projects[project].files

    def forget(self, project: str) -> None:
        self._projects.pop(project, None)

    def shard(self, digest: str) -> bytes:
        if not _DIGEST.fullmatch(digest):
            raise ValueError("a shard's name is not a sha256")
        data = self._fetch(shard_path(digest))
        if hashlib.sha256(data).hexdigest() != digest:
            raise AccessError(f"{shard_path(digest)} of the symbol index {self.name} does not match its digest")
        decompressor = zstd.ZstdDecompressor()
        data = decompressor.decompress(data, MAX_SHARD_BYTES)
        if not decompressor.eof:
            raise ValueError(f"a shard is cut short, or larger than the limit of {MAX_SHARD_BYTES >> 20} MiB")
        return data

    @contextmanager
    def parsing(self) -> Iterator[None]:
        try:
            yield
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RecursionError,
            struct.error,
            zstd.ZstdError,
        ) as error:
            raise InputError(f"{self.name} is not a valid symbol index ({error!r})") from error


class SymbolIndexes:
    """Several indexes. The first that has a file answers for it."""

    def __init__(self, indexes: Sequence[SymbolIndex]) -> None:
        self.indexes = indexes

    def get(self, project: str, sha256: str) -> FileFacts | None:
        return next(filter(None, (index.files(project).get(sha256) for index in self.indexes)), None)

    def by_ending(self, project: str, filename: str, ending: str) -> FileFacts | None:
        files = (file for index in self.indexes for file in index.files(project).values())
        return next((file for file in files if (file.filename, file.ending) == (filename, ending)), None)


class _Lazy(Mapping[Any, Any]):
    """A project has hundreds of files, and a solve looks into a few."""

    def __init__(self, positions: Mapping[Any, int], make: Callable[[Any, int], Any]) -> None:
        self._positions, self._make = positions, make

    def __getitem__(self, key: Any) -> Any:
        return self._make(key, self._positions[key])

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def __iter__(self) -> Iterator[Any]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


class _Project:
    def __init__(self, index: SymbolIndex, document: Mapping[str, Any]) -> None:
        self._index = index
        self._document = document
        self._vocabularies = [_Vocabulary(index, digest) for digest in document["symbols"]]
        self._tables: dict[tuple[int, int], SymbolTable] = {}
        self._objects: dict[int, ObjectFacts] = {}
        self.files = {sha256: self._file(sha256, row) for sha256, row in document["files"].items()}

    def _file(self, sha256: str, row: Mapping[str, Any]) -> FileFacts:
        if not _DIGEST.fullmatch(sha256):
            raise ValueError("a file's key is not a sha256")
        kinds = {codec.RECORDS[name]: position for name, position in row["records"].items() if name in codec.RECORDS}
        records, objects = _Lazy(kinds, self._record), _Lazy(dict(row["objects"]), self._object)
        return FileFacts(sha256, str(row["filename"]), row["ending"], records, objects)

    def _record(self, kind: type[Record], position: int) -> Record:
        with self._index.parsing():
            values = self._document["values"]
            fields = self._document["records"][position]
            record: Record = codec.record_from(kind, {name: json.loads(values[at]) for name, at in fields.items()})
            return record

    def _object(self, path: str, position: int) -> ObjectFacts:
        if position not in self._objects:
            with self._index.parsing():
                plain = json.loads(self._document["objects"][position])
                self._objects[position] = (
                    Unreadable(str(plain["unreadable"]))
                    if "unreadable" in plain
                    else codec.object_from(
                        plain["header"], self._table(*plain["exports"]), self._table(*plain["imports"])
                    )
                )
        return self._objects[position]

    def _table(self, shard: int, number: int) -> SymbolTable:
        if (shard, number) not in self._tables:
            vocabulary = self._vocabularies[shard]
            self._tables[shard, number] = SymbolTable(
                partial(vocabulary.columns, number), partial(vocabulary.search, number)
            )
        return self._tables[shard, number]


class _Vocabulary:
    """The symbols of many builds of one library, once, and a bitmap for each build's set."""

    def __init__(self, index: SymbolIndex, digest: str) -> None:
        self._index, self._digest = index, digest
        self._hits: dict[str, list[tuple[int, str]]] = {}

    def _parts(self) -> tuple[tuple[int, ...], list[bytes], memoryview]:
        data = self._index.shard(self._digest)
        count, sets = COUNTS.unpack_from(data)
        start, width = COUNTS.size + 2 * count, (count + 7) // 8
        if start + sets * max(width, 1) > len(data) + 1:
            raise ValueError("a shard of symbols is cut short")
        bitmaps = [data[start + number * width : start + (number + 1) * width] for number in range(sets)]
        return struct.unpack_from(f"<{count}H", data, COUNTS.size), bitmaps, memoryview(data)[start + sets * width :]

    @cached_property
    def _decoded(self) -> tuple[list[str], tuple[int, ...], list[bytes]]:
        marks, bitmaps, text = self._parts()
        symbols = str(text, "utf-8").split("\0")
        if len(symbols) != len(marks) + 1:
            raise ValueError("a shard of symbols has the wrong count")
        return symbols, marks, bitmaps

    def columns(self, number: int) -> SymbolColumns:
        with self._index.parsing():
            symbols, marks, bitmaps = self._decoded
            chosen = format(int.from_bytes(bitmaps[number], "little"), "b").encode()[::-1].translate(_BITS)
            return list(compress(symbols, chosen)), list(compress(marks, chosen))

    def search(self, number: int, text: str) -> list[str]:
        with self._index.parsing():
            if text not in self._hits:
                _, self._bitmaps, names = self._parts()
                whole = str(names, "utf-8")
                symbols = whole.split("\0") if text in whole else []
                self._hits[text] = [(at, symbol) for at, symbol in enumerate(symbols) if text in symbol]
            bitmap = self._bitmaps[number]
            return [symbol for at, symbol in self._hits[text] if bitmap[at >> 3] >> (at & 7) & 1]
