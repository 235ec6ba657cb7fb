"""Random access to the bytes of an archive, which may be local or remote."""

import os
import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Protocol, cast

from abisolve.formats.binary.random_access import Image
from abisolve.model.errors import disk_errors


class ByteSource(Image, Protocol):
    """An `Image` of an archive, which several threads can read at once."""

    def prefetch(self, offset: int, size: int) -> None:
        """Announce a range that will be read in small pieces, so that it costs one request."""


class LocalFile(AbstractContextManager["LocalFile"]):
    """A `ByteSource` for a file on disk."""

    def __init__(self, path: Path | str) -> None:
        self._path = path
        self._lock = threading.Lock()
        with disk_errors(f"cannot read {path}"):
            self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self.size = os.fstat(self._file.fileno()).st_size

    def read(self, offset: int, size: int) -> bytes:
        with disk_errors(f"cannot read {self._path}"), self._lock:
            self._file.seek(min(offset, self.size))
            return self._file.read(min(size, self.size))

    def prefetch(self, offset: int, size: int) -> None:
        pass

    def close(self) -> None:
        self._file.close()

    def __exit__(self, *_: object) -> None:
        self.close()


def as_stream(source: Image, largest_read: int = 1 << 30) -> IO[bytes]:
    """An `Image` as the seekable file that zipfile and tarfile expect."""
    return cast("IO[bytes]", _Stream(source, largest_read))


class _Stream:
    def __init__(self, source: Image, largest_read: int) -> None:
        self._source, self._largest_read = source, largest_read
        self._position = 0

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, self._source.size)[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        left = max(self._source.size - self._position, 0)
        size = left if size < 0 else min(size, left)
        if size > self._largest_read:
            raise OSError(f"its directory is larger than the limit of {self._largest_read >> 20} MiB")
        data = self._source.read(self._position, size) if size else b""
        self._position += len(data)
        return data
