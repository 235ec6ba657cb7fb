"""NVIDIA's fat binaries: a container for each source file, with an entry for each architecture."""

import struct

from abisolve.formats.binary.kernels.sections import Cursor
from abisolve.model.errors import CorruptError
from abisolve.model.gpu_architectures import KernelCode

_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<I2xHQ")  # the magic, and the sizes of its header and of its entries
# The kind; the sizes of its header and its payload; the minor and major version of its code; its architecture; flags.
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_PTX, _CUBIN = 1, 2
_ZSTD, _ONE_ARCHITECTURE, _ONE_FAMILY = 0x8000, 0x100000, 0x200000
_FIRST_WITH_ZSTD = (12, 4)


def read_container(cursor: Cursor, position: int) -> tuple[list[KernelCode], int]:
    """The code in the container at a position, and where the container ends."""
    magic, header_size, size = cursor.unpack(_CONTAINER, position)
    end = position + header_size + size
    if magic != _MAGIC or header_size < _CONTAINER.size or end > cursor.size:
        raise CorruptError("its section of CUDA kernels holds something other than fat binaries")
    found: dict[KernelCode, None] = {}
    position += header_size
    while position < end:
        kind, header_size, size, minor, major, number, flags = cursor.unpack(_ENTRY, position)
        if header_size < _ENTRY.size:
            raise CorruptError("an entry among its CUDA kernels has no whole header")
        if kind in (_PTX, _CUBIN):
            found[_code(kind, (major, minor), number, flags)] = None
        position += header_size + size
    return list(found), end


def _code(kind: int, version: tuple[int, int], number: int, flags: int) -> KernelCode:
    suffix = "a" if flags & _ONE_ARCHITECTURE else "f" if flags & _ONE_FAMILY else ""
    needs = _cuda_of_ptx(version) if kind == _PTX else (_cuda_of_cubin(version, number), 0)
    if flags & _ZSTD:
        needs = max(needs, _FIRST_WITH_ZSTD)
    return KernelCode(f"{'compute' if kind == _PTX else 'sm'}_{number}{suffix}", needs)


def _cuda_of_ptx(version: tuple[int, int]) -> tuple[int, int]:
    """The first CUDA that knows a version of PTX. PTX 7.0 came with CUDA 11.0, and 8.5 served both 12.5 and 12.6."""
    major, minor = version
    if major < 7:
        return 0, 0
    return major + 4, minor + 1 if major == 8 and minor > 5 else minor


def _cuda_of_cubin(version: tuple[int, int], number: int) -> int:
    """The first major version of CUDA that can have written a cubin, or 0 if it does not show.

    CUDA 12.8 brought the format 1.8 for sm_100 and later, and CUDA 13 uses it for all.
    """
    if version < (1, 8):
        return 0
    return 12 if number >= 100 else 13
