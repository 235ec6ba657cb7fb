"""Facts as bytes. Every value is checksummed, and one that fails its check counts as absent."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from abisolve.deflate import zlib
from abisolve.facts import (
    CodeHints,
    Listing,
    MainImport,
    Metadata,
    ObjectFacts,
    Record,
    SharedObject,
    SymbolColumns,
    SymbolTable,
    Unreadable,
    VersionNeed,
)

RECORDS: dict[str, type[Record]] = {kind.__name__: kind for kind in (Metadata, Listing, CodeHints, MainImport)}
_SLICE = 10_000
_SIZES = struct.Struct("<III")


def pack(value: object) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 2)


def unpack(data: bytes | None) -> Any:
    try:
        return None if data is None else json.loads(zlib.decompress(data))
    except (zlib.error, ValueError, TypeError):
        return None


def to_plain(record: Record | SharedObject) -> dict[str, Any]:
    """A record as JSON values, without its symbol tables."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {
        name: sorted(value) if isinstance(value, frozenset) else value
        for name, value in values.items()
        if not isinstance(value, SymbolTable)
    }


def record_from(kind: type[Record], plain: Mapping[str, Any]) -> Any:
    collection = tuple if kind is Metadata else frozenset
    values: dict[str, Any] = {
        name: collection(value) if isinstance(value, list) else value for name, value in plain.items()
    }
    return kind(**values)


def object_from(plain: Mapping[str, Any], exports: SymbolTable, imports: SymbolTable) -> SharedObject:
    values: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in plain.items()}
    values["version_needs"] = tuple(VersionNeed(*need) for need in plain["version_needs"])
    return SharedObject(**values, exports=exports, imports=imports)


def pack_object(facts: ObjectFacts) -> bytes:
    if isinstance(facts, Unreadable):
        parts = [pack({"unreadable": facts.reason}), b"", b""]
    else:
        parts = [pack(to_plain(facts)), _pack_table(facts.exports), _pack_table(facts.imports)]
    body = b"".join(parts)
    return _SIZES.pack(zlib.crc32(body), len(parts[0]), len(parts[1])) + body


def unpack_object(data: bytes | None) -> ObjectFacts | None:
    if not isinstance(data, bytes) or len(data) < _SIZES.size:
        return None
    checksum, first, second = _SIZES.unpack_from(data)
    body = memoryview(data)[_SIZES.size :]
    plain = unpack(bytes(body[:first])) if zlib.crc32(body) == checksum else None
    if plain is None:
        return None
    if "unreadable" in plain:
        return Unreadable(plain["unreadable"])
    return object_from(
        plain,
        SymbolTable(lambda: _unpack_table(body[first : first + second])),
        SymbolTable(lambda: _unpack_table(body[first + second :])),
    )


def _pack_table(table: SymbolTable) -> bytes:
    symbols, marks = table.columns
    packer = zlib.compressobj(2)
    parts = [packer.compress(struct.pack(f"<I{len(marks)}H", len(marks), *marks))]
    # In slices: torch-xla exports 470,000 symbols, and each whole copy of their names takes 50 MB.
    for start in range(0, len(symbols), _SLICE):
        parts.append(packer.compress("\0".join([*symbols[start : start + _SLICE], ""]).encode()))
    return b"".join(parts) + packer.flush()


def _unpack_table(packed: memoryview) -> SymbolColumns:
    data = zlib.decompress(packed)
    (count,) = struct.unpack_from("<I", data)
    marks, text = struct.unpack_from(f"<{count}H", data, 4), str(memoryview(data)[4 + 2 * count :], "utf-8")
    del data
    return text.split("\0")[:-1], marks
