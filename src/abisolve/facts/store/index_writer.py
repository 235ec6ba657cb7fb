"""Write a symbol index. The same facts always give the same bytes."""

import hashlib
import json
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from abisolve.facts.store import codec
from abisolve.facts.store.symbol_index import FORMAT, MANIFEST, shard_path
from abisolve.model.errors import AccessError
from abisolve.model.facts import FileFacts, ObjectFacts, SharedObject
from abisolve.model.filenames import is_expired
from abisolve.model.object_names import basename
from abisolve.model.symbols import SymbolTable
from abisolve.util import zstd
from abisolve.util.atomic_write import write_atomically

# A larger table gets a shard for all builds of its library, so that a solve never pays for one that it does not use.
_SEPARATE_SHARD_FROM = 1500
_LEVEL = 19


def write_index(
    folder: Path, projects: Iterable[tuple[str, Sequence[FileFacts]]], nightly_days: int | None = None
) -> int:
    """Write or replace the index in a folder, without nightlies older than so many days. Return its count of files.

    Readers see the old index or the new one, because the manifest changes last.
    """
    rows: dict[str, dict[str, Any]] = {}
    written = set()
    try:
        (folder / shard_path("")).parent.mkdir(parents=True, exist_ok=True)
        for name, files in projects:
            kept = [file for file in files if not is_expired(file.filename, nightly_days)]
            if not kept:
                continue
            sizes = {}
            for shard in _shards(sorted(kept, key=lambda file: (file.filename, file.sha256))):
                digest = hashlib.sha256(shard).hexdigest()
                write_atomically(folder / shard_path(digest), shard)
                written.add(digest)
                sizes[digest] = len(shard)
            rows[name] = {"shard": digest, "files": len(kept), "bytes": sum(sizes.values())}
        manifest = json.dumps({"format": FORMAT, "projects": rows}, indent=1, sort_keys=True)
        write_atomically(folder / MANIFEST, manifest.encode() + b"\n")
        for path in folder.glob(shard_path("?" * 64)):
            if path.stem not in written:
                path.unlink()
    except OSError as error:
        raise AccessError(f"cannot write {error.filename}: {error.strerror}") from error
    return sum(row["files"] for row in rows.values())


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def _shards(files: Sequence[FileFacts]) -> list[bytes]:
    """The symbol shards of one project, and then its project shard."""
    shards: dict[str, _SymbolShard] = defaultdict(_SymbolShard)
    lines: dict[str, int] = {}  # of the project shard: each value once, as JSON text, with its line number

    def position(value: object) -> int:
        return lines.setdefault(_json(value), len(lines))

    def reference(table: SymbolTable, path: str, kind: str, binary_format: str) -> list[int]:
        library = re.split(r"[.-]", basename(path))[0]
        key = f"{binary_format} {kind} {library}" if len(table.columns[0]) >= _SEPARATE_SHARD_FROM else binary_format
        number = shards[key].add(table)
        table.release()
        return [list(shards).index(key), number]

    def line_of(facts: ObjectFacts, path: str) -> int:
        if not isinstance(facts, SharedObject):
            return position(codec.unreadable_to_plain(facts))
        plain: dict[str, Any] = {"header": codec.header_of(facts)}
        plain |= {kind: reference(getattr(facts, kind), path, kind, facts.format) for kind in ("exports", "imports")}
        if facts.other_slices:
            plain["slices"] = [line_of(other, path) for other in facts.other_slices]
        return position(plain)

    rows = {}
    for file in files:
        positions = {path: line_of(facts, path) for path, facts in sorted(file.objects.items())}
        fields = {
            name: {field: position(value) for field, value in sorted(record.items())}
            for name, record in sorted(file.records.items())
        }
        row = {"filename": file.filename, "ending": file.ending, "records": fields, "objects": positions}
        rows[file.sha256] = position(row)
    symbols = [shard.encoded() for shard in shards.values()]
    last_line = _json({"files": rows, "symbols": [hashlib.sha256(shard).hexdigest() for shard in symbols]})
    return [*symbols, zstd.compress("\n".join([*lines, last_line]).encode(), _LEVEL)]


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
        return codec.pack_symbols([name for name, _ in entries], [mark for _, mark in entries], bitmaps, _LEVEL)
