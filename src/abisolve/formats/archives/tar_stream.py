"""A compressed tar file, read once from its start, and fetched only as far as it is read."""

import io
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from abisolve.formats.binary.random_access import Image

FIRST_FETCH = 1 << 20
_PIECE = 256 << 10
# The name, size, type and target of a file, a link or an extended header, if the name has no prefix.
_ORDINARY_HEADER = re.compile(rb"(.{100}).{24}([0-7]{11})[\0 ].{20}([012x])(.{100}).{88}\0.{166}", re.DOTALL)


def open_tar(packed: Image, decompressor: Callable[[], Any], fetch_to: Callable[[int], None]) -> tarfile.TarFile:
    """Open a tar file. `fetch_to` is told in growing steps how many of the `packed` bytes are about to be read."""
    stream: Any = _Stream(_decompressed(_pieces(packed, fetch_to), decompressor))
    return tarfile.TarFile(fileobj=stream, tarinfo=_Header)


def _pieces(packed: Image, fetch_to: Callable[[int], None]) -> Iterator[bytes]:
    fetched = 0
    for offset in range(0, packed.size, _PIECE):
        if offset + _PIECE > fetched:
            fetch_to(fetched := offset + max(FIRST_FETCH, offset // 2))
        yield packed.read(offset, min(_PIECE, packed.size - offset))


def _decompressed(pieces: Iterable[bytes], decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """The contents of one or more bzip2 or Zstandard frames, in pieces."""
    frame = decompressor()
    for data in pieces:
        while data or not (frame.eof or frame.needs_input):
            frame = decompressor() if frame.eof else frame
            yield frame.decompress(data, _PIECE)
            data = frame.unused_data if frame.eof else b""
    if not frame.eof:
        raise EOFError("its compressed data is cut short")


class _Stream:
    """Pieces as a file that seeks forward only. tarfile's own stream copies all that it skips, several times."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = pieces, io.BytesIO()
        self._start = self._end = 0  # of the piece

    def tell(self) -> int:
        return self._start + self._piece.tell()

    def seek(self, offset: int) -> None:
        if offset < self.tell():
            raise ValueError("a member ends before it starts")
        while offset > self._end and self._advance():
            pass
        self._piece.seek(offset - self._start)

    def read(self, size: int) -> bytes:
        parts = [self._piece.read(size)]
        while (size := size - len(parts[-1])) > 0 and self._advance():
            parts.append(self._piece.read(size))
        return b"".join(parts)

    def _advance(self) -> bool:
        if (data := next(self._pieces, None)) is not None:
            self._piece, self._start, self._end = io.BytesIO(data), self._end, self._end + len(data)
        return data is not None


class _Header(tarfile.TarInfo):
    """A tar header. Of an ordinary one only four fields are parsed: the others take as long as decompressing does."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        if not (match := _ORDINARY_HEADER.fullmatch(buf)):
            return super().frombuf(buf, encoding, errors)
        header = cls(match[1].partition(b"\0")[0].decode(encoding, errors))
        header.size, header.type = int(match[2], 8), match[3]
        header.linkname = match[4].partition(b"\0")[0].decode(encoding, errors)
        return header
