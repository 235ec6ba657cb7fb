"""Decompress the stream in which Cython 3.2 and later keep a module's strings."""

import bz2
from collections.abc import Collection

from abisolve.util.deflate import zlib

MAX_STREAM_BYTES = 4 << 20


def decompress(data: bytes) -> bytes | None:
    """The contents of the zlib or bzip2 stream that starts some bytes, if one does."""
    state = bz2.BZ2Decompressor() if data.startswith(b"BZh") else zlib.decompressobj()
    try:
        text = state.decompress(data, MAX_STREAM_BYTES)
    except (zlib.error, OSError):
        return None
    return text if state.eof else None


def decompress_lzss(data: bytes, sizes: Collection[int]) -> bytes:
    """The longest possible contents of the LZSS stream (Cython 3.3) at the start of some bytes.

    It has no header and no end mark. It may end where it has one of these sizes and its C string ends.
    """
    text, at, flags, end = bytearray(), 0, 1, 0
    limit = min(max(sizes, default=0), MAX_STREAM_BYTES)
    while len(text) < limit and at + 4 < len(data):
        if flags == 1:
            flags, at = data[at] | 0x100, at + 1
        if flags & 1:
            text.append(data[at])
            at += 1
        else:
            low, high = data[at], data[at + 1]
            if low < 0x80:
                gap, length, at = low, high + 3, at + 2
            elif high < 0x80:
                gap, length, at = low + ((high & 0x60) << 2), (high & 0x1F) + 3, at + 2
            else:
                gap, length, at = low + ((high & 0x7F) << 7), data[at + 2] + 3, at + 3
            start = len(text) - gap - length
            if start < 0:
                break
            text += text[start : start + length]
        flags >>= 1
        if len(text) in sizes and data[at] == 0:
            end = len(text)
    return bytes(text[:end])
