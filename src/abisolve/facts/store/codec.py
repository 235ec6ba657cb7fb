"""Facts as JSON values and as bytes, for the cache and for symbol indexes. Their callers check the bytes for damage."""

import json
import struct
import sys
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate, pairwise
from typing import Any

from abisolve.model.facts import ObjectFacts, SharedObject, Unreadable, VersionNeed
from abisolve.model.package import Fact
from abisolve.model.symbols import SymbolTable, Vocabulary
from abisolve.util import zstd
from abisolve.util.deflate import zlib

_SIZES = struct.Struct("<II")
_LENGTH = struct.Struct("<I")
_BLOCK_CHARACTERS = 256 << 10


def pack(value: object) -> bytes:
    """A JSON value as compressed bytes."""
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 2)


def unpack(data: bytes | None) -> Any:
    """The value that `pack` was given. None, for a row that is absent, stays None."""
    return None if data is None else json.loads(zlib.decompress(data))


def record_name(kind: type, version: int, path: str = "") -> str:
    """A stored fact's name: `Kind`, then `@2` from version 2 on, then `:path` if it is about one module."""
    return kind.__name__ + (f"@{version}" if version > 1 else "") + (f":{path}" if path else "")


def earlier_names(name: str) -> list[str]:
    """The names that a fact had under the earlier versions of its extractor, the latest first."""
    head, colon, path = name.partition(":")
    kind, _, version = head.partition("@")
    heads = (f"{kind}@{number}".removesuffix("@1") for number in reversed(range(1, int(version or 1))))
    return [earlier + colon + path for earlier in heads]


def to_plain(record: Any) -> dict[str, Any]:
    """A record as JSON values, without its symbol tables."""
    return {
        name: sorted(value) if isinstance(value, frozenset) else value
        for name, value in record._asdict().items()
        if not isinstance(value, SymbolTable)
    }


def header_of(facts: SharedObject) -> dict[str, Any]:
    """An object as JSON values, without its symbols, its other slices, and the fields that have their defaults."""
    return without_defaults(facts._replace(other_slices=()))


def without_defaults(record: Any) -> dict[str, Any]:
    """As `to_plain`, without the fields that have their defaults."""
    defaults, plain = record._field_defaults, to_plain(record)
    return {name: plain[name] for name in plain if name not in defaults or getattr(record, name) != defaults[name]}


def record_from(kind: type[Fact], plain: Mapping[str, Any]) -> Fact:
    return kind(**_fields_of(kind, plain))


def object_from(plain: Mapping[str, Any], exports: SymbolTable, imports: SymbolTable) -> SharedObject:
    """A shared object from its JSON values and its symbol tables."""
    values = _fields_of(SharedObject, plain)
    values["version_needs"] = tuple(VersionNeed(*need) for need in plain["version_needs"])
    return SharedObject(**values, exports=exports, imports=imports)


def _fields_of(kind: Any, plain: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a NamedTuple's fields. Those that a later release added to an index are passed over."""
    values = {name: value for name, value in plain.items() if name in kind._fields}
    for name, value in values.items():
        if isinstance(value, list):
            values[name] = frozenset(value) if isinstance(kind._field_defaults.get(name), frozenset) else tuple(value)
    return values


def unreadable_to_plain(facts: Unreadable) -> dict[str, Any]:
    return {"unreadable": facts.reason, "damage": facts.damage}


def unreadable_from(plain: Mapping[str, Any]) -> Unreadable:
    return Unreadable(str(plain["unreadable"]), plain["damage"])


def pack_object(facts: ObjectFacts) -> bytes:
    """An object's facts as bytes: two lengths, then its header, its exports and its imports.

    The header has the length of each other slice, and those follow in the same form.
    """
    slices = []
    if isinstance(facts, Unreadable):
        parts = [pack(unreadable_to_plain(facts)), b"", b""]
    else:
        tables = (pack_symbols(*table.columns, bitmaps=(), level=1) for table in (facts.exports, facts.imports))
        slices = list(map(pack_object, facts.other_slices))
        parts = [pack(header_of(facts) | {"slices": list(map(len, slices))}), *tables]
    return b"".join([_SIZES.pack(len(parts[0]), len(parts[1])), *parts, *slices])


def unpack_object(data: bytes | None) -> ObjectFacts | None:
    """The facts that `pack_object` was given, or None for None. The symbols are decoded at first use."""
    if data is None:
        return None
    first, second = _SIZES.unpack_from(data)
    body = memoryview(data)[_SIZES.size :]
    plain = unpack(bytes(body[:first]))
    if "unreadable" in plain:
        return unreadable_from(plain)
    edges = list(accumulate(plain["slices"], initial=len(body) - sum(plain["slices"])))
    facts = object_from(plain, _lazy_table(body[first : first + second]), _lazy_table(body[first + second : edges[0]]))
    slices = (unpack_object(bytes(body[start:end])) for start, end in pairwise(edges))
    return facts._replace(other_slices=tuple(part for part in slices if isinstance(part, SharedObject)))


def _lazy_table(packed: memoryview) -> SymbolTable:
    return SymbolTable(lambda: (unpack_symbols(packed)[0], None))


def pack_symbols(names: Sequence[str], marks: Sequence[int], bitmaps: Sequence[bytes], level: int) -> bytes:
    """Sorted names with their marks, and the bitmaps of any subsets, compressed in blocks at a zstd level."""
    blocks = list(_blocks(names))
    frames = [zstd.compress("\0".join(block).encode(), level) for block in blocks]
    table = [[block[-1], len(block), len(frame)] for block, frame in zip(blocks, frames, strict=True)]
    parts = [json.dumps(table).encode(), b"\n", struct.pack(f"<{len(marks)}H", *marks), *bitmaps]
    head = zstd.compress(b"".join(parts), level)
    return b"".join([_LENGTH.pack(len(head)), head, *frames])


def _blocks(names: Sequence[str]) -> Iterator[Sequence[str]]:
    start = passed = 0
    for end, total in enumerate(accumulate(map(len, names)), 1):
        if total - passed >= _BLOCK_CHARACTERS or end == len(names):
            yield names[start:end]
            start, passed = end, total


def unpack_symbols(
    data: bytes | memoryview, guard: Callable[[], AbstractContextManager[None]] = nullcontext
) -> tuple[Vocabulary, bytes]:
    """The names and the bitmaps that `pack_symbols` was given. `guard` surrounds each later decoding of a block."""
    start = _LENGTH.size + _LENGTH.unpack_from(data)[0]
    text, _, rest = zstd.decompress(data[_LENGTH.size : start]).partition(b"\n")
    table = json.loads(text)
    counts = [int(count) for _, count, _ in table]
    edges = list(accumulate((length for _, _, length in table), initial=start))
    marks = array("H", rest[: 2 * sum(counts)])
    if sys.byteorder == "big":
        marks.byteswap()
    if len(marks) != sum(counts) or edges[-1] != len(data):
        raise ValueError("a list of symbols is cut short")

    def block(number: int) -> list[str]:
        with guard():
            names = zstd.decompress(data[edges[number] : edges[number + 1]]).decode().split("\0")
            if len(names) != counts[number]:
                raise ValueError("a block of symbols has the wrong count")
            return names

    return Vocabulary([str(last) for last, _, _ in table], counts, block, marks), rest[2 * len(marks) :]
