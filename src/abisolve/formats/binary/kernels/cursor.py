"""A forward walk through a large section."""

import re
import struct
from typing import Any

from abisolve.formats.binary.image import Image
from abisolve.formats.binary.kernels.sections import KernelSection
from abisolve.model.errors import CorruptError

_SMALLEST_STEP = 256 << 10
_LARGEST_STEP = 16 << 20
_NOT_ZERO = re.compile(rb"[^\0]")


class Cursor:
    """Reads a section in steps that grow, since each may cost a request. Positions count from its start."""

    def __init__(self, image: Image, section: KernelSection) -> None:
        self._image, self._offset = image, section.offset
        self.size = section.size
        self._start, self._data = 0, b""

    def read(self, position: int, size: int) -> bytes:
        """Up to `size` bytes. There are fewer at the end of the section."""
        size = min(size, self.size - position)
        if size <= 0:
            return b""
        if not self._start <= position <= self._start + len(self._data) - size:
            step = min(max(position // 2, _SMALLEST_STEP), _LARGEST_STEP, self.size - position)
            self._start, self._data = position, self._image.read(self._offset + position, max(size, step))
        return self._data[position - self._start : position - self._start + size]

    def unpack(self, layout: struct.Struct, position: int) -> tuple[Any, ...]:
        """The fields of a record."""
        data = self.read(position, layout.size)
        if len(data) < layout.size:
            raise CorruptError("its section of GPU kernels ends within a header")
        return layout.unpack(data)

    def after_padding(self, position: int) -> int:
        """The first position from this one on whose byte is not zero, or the end."""
        while data := self.read(position, 4096):
            if found := _NOT_ZERO.search(data):
                return position + found.start()
            position += len(data)
        return self.size
