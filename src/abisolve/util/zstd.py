"""Zstandard frames, with a limit on what they may expand to. The library is imported at first use."""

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
    """The data as one frame."""
    packed: bytes = _library().compress(data, level)
    return packed


def decompress(packed: bytes | memoryview) -> bytes:
    """The contents of one frame. Raise ValueError if it is damaged or too large."""
    data, is_whole = _up_to(packed, MAX_FRAME_BYTES)
    if not is_whole:
        raise ValueError(f"a frame is cut short, or larger than the limit of {MAX_FRAME_BYTES >> 20} MiB")
    return data


def start_of(packed: bytes, size: int) -> bytes:
    """Up to `size` bytes from the start of a frame, which need not be whole. Raise ValueError if it is damaged."""
    return _up_to(packed, size)[0]


def _up_to(packed: bytes | memoryview, size: int) -> tuple[bytes, bool]:
    frame = decompressor()
    try:
        return frame.decompress(packed, size), frame.eof
    except errors() as error:
        raise ValueError(str(error)) from error


def decompressor() -> Any:
    """A decompressor for one frame, with the interface of `bz2.BZ2Decompressor`."""
    return _library().ZstdDecompressor()


def reader(packed: IO[bytes]) -> IO[bytes]:
    """A stream that decompresses another as it is read."""
    stream: IO[bytes] = _library().ZstdFile(packed)
    return stream


def errors() -> tuple[type[Exception]]:
    """The exceptions that the library raises for damaged data."""
    return (_library().ZstdError,)
