"""Encode a symbol index. The same facts always give the same bytes."""

import hashlib
import json
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from abisolve.facts.store import codec, vocabularies
from abisolve.facts.store.symbol_index import FORMAT, MANIFEST, shard_path
from abisolve.model.facts import FileFacts, ObjectFacts, SharedObject
from abisolve.model.object_names import basename
from abisolve.model.symbols import SymbolTable
from abisolve.util import zstd

# A larger table gets a shard for all builds of its library, so that a solve never pays for one that it does not use.
_OWN_SHARD_FROM = 1500
_LEVEL = 15

Write = Callable[[str, bytes], None]


def publish(projects: Iterable[tuple[str, Sequence[FileFacts]]], write: Write) -> set[str]:
    """Write the shards, and the manifest last. Return their paths."""
    sizes: dict[str, int] = {}
    written = {MANIFEST}

    def store(packed: bytes) -> str:
        digest = hashlib.sha256(packed).hexdigest()
        write(shard_path(digest), packed)
        sizes[digest] = len(packed)
        return digest

    rows = {}
    for name, files in projects:
        if files:
            sizes.clear()
            lines = _encode(sorted(files, key=lambda file: (file.filename, file.sha256)), store)
            shard = store(zstd.compress("\n".join(lines).encode(), _LEVEL))
            rows[name] = {"shard": shard, "files": len(files), "bytes": sum(sizes.values())}
            written.update(map(shard_path, sizes))
    write(MANIFEST, json.dumps({"format": FORMAT, "projects": rows}, indent=1, sort_keys=True).encode() + b"\n")
    return written


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


class _Pool(dict[str, int]):
    """The lines of a project's shard: values as JSON text, each once, with its line number."""

    def position(self, value: object) -> int:
        return self.setdefault(_json(value), len(self))


def _encode(files: Sequence[FileFacts], store: Callable[[bytes], str]) -> list[str]:
    """The lines of one project's shard. Its symbol shards go to `store`, which returns their digests."""
    shards: dict[str, _SymbolShard] = defaultdict(_SymbolShard)
    lines = _Pool()

    def reference(table: SymbolTable, path: str, kind: str, binary_format: str) -> list[int]:
        library = re.split(r"[.-]", basename(path))[0]
        key = f"{binary_format} {kind} {library}" if len(table.columns[0]) >= _OWN_SHARD_FROM else binary_format
        number = shards[key].add(table)
        table.release()
        return [list(shards).index(key), number]

    def line_of(facts: ObjectFacts, path: str) -> int:
        if not isinstance(facts, SharedObject):
            return lines.position(codec.unreadable_to_plain(facts))
        plain: dict[str, Any] = {"header": codec.header_of(facts)}
        plain |= {kind: reference(getattr(facts, kind), path, kind, facts.format) for kind in ("exports", "imports")}
        if facts.other_slices:
            plain["slices"] = [line_of(other, path) for other in facts.other_slices]
        return lines.position(plain)

    rows = {}
    for file in files:
        positions = {path: line_of(facts, path) for path, facts in sorted(file.objects.items())}
        fields = {
            name: {field: lines.position(value) for field, value in sorted(record.items())}
            for name, record in sorted(file.records.items())
        }
        row = {"filename": file.filename, "ending": file.ending, "records": fields, "objects": positions}
        rows[file.sha256] = lines.position(row)
    return [*lines, _json({"files": rows, "symbols": [store(shard.encoded()) for shard in shards.values()]})]


class _SymbolShard:
    """Some symbol tables, stored as the union of their symbols and a bitmap for each."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, int], int] = {}
        self._sets: dict[bytes, int] = {}

    def add(self, table: SymbolTable) -> int:
        numbers = [self._numbers.setdefault(entry, len(self._numbers)) for entry in table.items()]
        return self._sets.setdefault(struct.pack(f"<{len(numbers)}I", *numbers), len(self._sets))

    def encoded(self) -> bytes:
        entries = sorted(self._numbers)
        places = {self._numbers[entry]: place for place, entry in enumerate(entries)}
        bitmaps = []
        for members in self._sets:
            bitmap = bytearray((len(entries) + 7) // 8)
            for (number,) in struct.iter_unpack("<I", members):
                bitmap[places[number] >> 3] |= 1 << (places[number] & 7)
            bitmaps.append(bytes(bitmap))
        return vocabularies.pack([name for name, _ in entries], [mark for _, mark in entries], bitmaps, _LEVEL)
