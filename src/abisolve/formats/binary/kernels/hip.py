"""AMD's kernels, in clang's offload bundles: a bundle for each source file, with an entry for each architecture."""

import io
import re
import struct

from abisolve.formats.binary.kernels.sections import Cursor
from abisolve.model.errors import CorruptError
from abisolve.model.gpu_architectures import KernelCode
from abisolve.util import zstd
from abisolve.util.deflate import zlib

_PLAIN, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_COUNT = struct.Struct("<24sQ")
_ENTRY = struct.Struct("<QQQ")  # the offset and size of its code, and the length of its name
_METHOD = struct.Struct("<4xHH")  # the version of the header, and the compression
# By that version, the whole header, with the size of the compressed bundle. Version 1 does not give the size.
_SIZES = {2: struct.Struct("<8xI12x"), 3: struct.Struct("<8xQ16x")}
_VERSION_1_BYTES = 20
_ZLIB = 0
_TABLE_BYTES = 64 << 10  # the most that the list of entries may take
_PACKED_TABLE_BYTES = 256 << 10  # more than zstd's first block
# As in hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+, where what follows the colon is a feature.
_TARGET = re.compile(rb"-(gfx[0-9a-f]{3,4}|gfx[\d-]{1,6}generic|amdgcnspirv)(?::|$)")


def read_bundle(cursor: Cursor, position: int) -> tuple[list[KernelCode], int | None]:
    """The code in the bundle at a position, and where the bundle ends. None if that is not recorded."""
    if cursor.read(position, len(_COMPRESSED)) != _COMPRESSED:
        found, size = _read_table(cursor.read(position, _TABLE_BYTES))
        return found, position + size
    version, method = cursor.unpack(_METHOD, position)
    if version == 1:
        return _read_table(_start_of(cursor.read(position + _VERSION_1_BYTES, _PACKED_TABLE_BYTES), method))[0], None
    if version not in _SIZES or (size := cursor.unpack(_SIZES[version], position)[0]) <= _SIZES[version].size:
        raise CorruptError("a compressed bundle of its HIP kernels has an unknown header")
    skipped = _SIZES[version].size
    packed = cursor.read(position + skipped, min(size - skipped, _PACKED_TABLE_BYTES))
    return _read_table(_start_of(packed, method))[0], position + size


def _start_of(packed: bytes, method: int) -> bytes:
    """The first bytes of a compressed bundle."""
    try:
        if method == _ZLIB:
            return bytes(zlib.decompressobj().decompress(packed, _TABLE_BYTES))
        return zstd.start_of(packed, _TABLE_BYTES)
    except (zlib.error, ValueError) as error:
        raise CorruptError(f"a bundle of its HIP kernels cannot be decompressed ({error})") from error


def _read_table(data: bytes) -> tuple[list[KernelCode], int]:
    """The code that a bundle's first bytes list, and the bundle's size."""
    stream, found, end = io.BytesIO(data), [], 0
    try:
        magic, count = _COUNT.unpack(stream.read(_COUNT.size))
        if magic != _PLAIN:
            raise CorruptError("its section of HIP kernels holds something other than offload bundles")
        for _ in range(count):
            offset, size, length = _ENTRY.unpack(stream.read(_ENTRY.size))
            if target := _TARGET.search(stream.read(min(length, _TABLE_BYTES))):
                found.append(KernelCode(target[1].decode()))
            end = max(end, offset + size)
    except struct.error as error:
        raise CorruptError("a bundle of its HIP kernels ends within its list of entries") from error
    return found, max(end, stream.tell())
