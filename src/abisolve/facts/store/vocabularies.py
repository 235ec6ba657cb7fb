"""Symbols as bytes, for the cache and for indexes. docs/symbol-index.md describes the layout."""

import json
import struct
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate

from abisolve.model.symbols import Vocabulary
from abisolve.util import zstd

_BLOCK_CHARACTERS = 256 << 10
_LENGTH = struct.Struct("<I")


def pack(names: Sequence[str], marks: Sequence[int], bitmaps: Sequence[bytes], level: int) -> bytes:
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


def unpack(
    data: bytes | memoryview, guard: Callable[[], AbstractContextManager[None]] = nullcontext
) -> tuple[Vocabulary, bytes]:
    """The names and the bitmaps. `guard` surrounds each later decoding of a block."""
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
