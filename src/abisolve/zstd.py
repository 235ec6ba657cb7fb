"""Zstandard frames, with a limit on what they may expand to. The library is imported at first use."""

from __future__ import annotations

import sys
from typing import IO, Any

MAX_FRAME_BYTES = 512 << 20


def _library() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def compress(data: bytes, level: int) -> bytes:
    packed: bytes = _library().compress(data, level)
    return packed


def decompress(packed: bytes | memoryview) -> bytes:
    library = _library()
    decompressor = library.ZstdDecompressor()
    try:
        data: bytes = decompressor.decompress(packed, MAX_FRAME_BYTES)
    except library.ZstdError as error:
        raise ValueError(str(error)) from error
    if not decompressor.eof:
        raise ValueError(f"a frame is cut short, or larger than the limit of {MAX_FRAME_BYTES >> 20} MiB")
    return data


def reader(packed: IO[bytes]) -> IO[bytes]:
    stream: IO[bytes] = _library().ZstdFile(packed)
    return stream


def errors() -> tuple[type[Exception]]:
    return (_library().ZstdError,)
