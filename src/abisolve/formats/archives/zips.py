"""The directory and the members of a zip archive, fetched only as they are needed."""

import lzma
import struct
import zipfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from abisolve.formats.archives.byte_source import ByteSource, as_stream
from abisolve.formats.archives.deflate_ends import TwoEndedImage
from abisolve.formats.binary.random_access import Image, MemoryImage
from abisolve.formats.size_limits import check_size
from abisolve.model.errors import CorruptError
from abisolve.util.deflate import zlib

MAX_MEMBER_BYTES = 16 << 30
MAX_RATIO = 300  # of a member too large for memory; deflate can reach 1,032
MAX_DIRECTORY_BYTES = 64 << 20
MAX_WHOLE_BYTES = 64 << 20  # the largest member that is held in memory
_WHOLE_COMPRESSED_BYTES = 2 << 20
_MERGE_GAP = 128 << 10
_MERGE_LIMIT = 8 << 20
_HEADER_FETCH = 256 << 10
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ZIP_ERRORS = (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, EOFError, struct.error)


class ZipMember(NamedTuple):
    """One file in a zip archive's central directory."""

    name: str
    offset: int
    end: int  # where the next member starts
    method: int
    compressed: int
    size: int
    crc: int

    @property
    def is_small(self) -> bool:
        """Whether it is best fetched whole and inflated in memory."""
        return self.compressed <= _WHOLE_COMPRESSED_BYTES and self.size <= MAX_WHOLE_BYTES


def _open(source: ByteSource) -> zipfile.ZipFile:
    return zipfile.ZipFile(as_stream(source, MAX_DIRECTORY_BYTES))


def read_directory(source: ByteSource) -> list[ZipMember]:
    """The files in an archive, in the order of their offsets."""
    try:
        with _open(source) as archive:
            infos = sorted(archive.infolist(), key=lambda info: info.header_offset)
            ends = [info.header_offset for info in infos[1:]] + [archive.start_dir]
    except _ZIP_ERRORS as error:
        raise CorruptError(f"it is not a valid zip archive ({error})") from error
    entries = []
    for info, end in zip(infos, ends, strict=False):
        name, offset = info.filename, info.header_offset
        if not 0 <= offset <= end - info.compress_size or end > source.size:
            raise CorruptError(f"its member {name} overlaps another or lies outside the archive")
        if not name.endswith("/"):
            member = ZipMember(name, offset, end, info.compress_type, info.compress_size, info.file_size, info.CRC)
            entries.append(member)
    return entries


def neighbours(entries: Iterable[ZipMember]) -> list[list[ZipMember]]:
    """Group members so that each group is worth one request. A large member stands alone."""
    groups: list[list[ZipMember]] = []
    for entry in sorted(entries, key=lambda entry: entry.offset):
        last = groups[-1] if groups else []
        is_near = last and entry.offset - last[-1].end <= _MERGE_GAP and entry.end - last[0].offset <= _MERGE_LIMIT
        if is_near and entry.is_small and last[-1].is_small:
            last.append(entry)
        else:
            groups.append([entry])
    return groups


def prefetch(source: ByteSource, group: Sequence[ZipMember]) -> None:
    """Fetch one group of `neighbours` in one request. Of a large member, only the start is fetched."""
    first, last = group[0], group[-1]
    source.prefetch(first.offset, last.end - first.offset if first.is_small else _HEADER_FETCH)


def _data_start(source: ByteSource, entry: ZipMember) -> int:
    header = source.read(entry.offset, _LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
        raise CorruptError("its header in the archive is damaged")
    _, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    start: int = entry.offset + _LOCAL_HEADER.size + name_length + extra_length
    if start + entry.compressed > entry.end:
        raise CorruptError("it overlaps the next member of the archive")
    return start


def read_member(source: ByteSource, entry: ZipMember) -> bytes:
    """A whole member, checked against its CRC."""
    check_size(max(entry.size, entry.compressed), MAX_WHOLE_BYTES, "it is")
    source.prefetch(entry.offset, entry.end - entry.offset)
    data = source.read(_data_start(source, entry), entry.compressed)
    try:
        if entry.method == zipfile.ZIP_DEFLATED:
            data = zlib.decompressobj(-15).decompress(data, entry.size + 1)
        elif entry.method != zipfile.ZIP_STORED:
            with _open(source) as archive, archive.open(entry.name) as member:
                data = member.read(entry.size + 1)
    except (zlib.error, lzma.LZMAError, RuntimeError, *_ZIP_ERRORS) as error:
        raise CorruptError(f"its compressed data is damaged ({error})") from error
    if len(data) != entry.size or zlib.crc32(data) != entry.crc:
        raise CorruptError("its data does not match the archive's checksum")
    return data


class _StoredImage:
    """An `Image` of a member that is not compressed."""

    def __init__(self, source: ByteSource, start: int, size: int) -> None:
        self._source, self._start, self.size = source, start, size

    def read(self, offset: int, size: int) -> bytes:
        # Version tables are walked a few bytes at a time.
        self._source.prefetch(self._start + offset, max(size, min(16 << 10, self.size - offset)))
        return self._source.read(self._start + offset, size)


def open_member(source: ByteSource, entry: ZipMember, in_memory: bool = True) -> Image:
    """Random access to a member, at the least cost in bytes fetched."""
    check_size(entry.size, MAX_MEMBER_BYTES, "it is")
    if entry.size > max(MAX_WHOLE_BYTES, MAX_RATIO * entry.compressed):
        raise CorruptError(f"it inflates by more than the limit of {MAX_RATIO} times")
    if (entry.is_small and in_memory) or entry.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return MemoryImage(read_member(source, entry))
    start = _data_start(source, entry)
    if entry.method == zipfile.ZIP_STORED:
        return _StoredImage(source, start, min(entry.size, entry.compressed))
    return TwoEndedImage(source, start, start + entry.compressed, entry.size)
