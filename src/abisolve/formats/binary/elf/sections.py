"""The section table of an ELF file."""

import struct
from collections.abc import Iterator

from abisolve.formats.binary.image import Image, read_exactly

# No GPU toolkit builds for any other class or byte order.
_64_BIT_LITTLE = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<6s34xQ10xHHH")
_SECTION = struct.Struct("<II16xQQ24x")
_HAS_CONTENTS = 1  # SHT_PROGBITS
_MAX_NAME = 64
_MAX_NAMES_BYTES = 1 << 20


def read_sections(image: Image) -> Iterator[tuple[str, int, int]]:
    """The name, the offset and the size of each section of code or data."""
    identity, start, entry_size, count, names_at = _HEADER.unpack(read_exactly(image, 0, _HEADER.size, "ELF header"))
    if identity != _64_BIT_LITTLE or entry_size != _SECTION.size or names_at >= count:
        return
    sections = list(_SECTION.iter_unpack(read_exactly(image, start, count * _SECTION.size, "section table")))
    _, _, offset, size = sections[names_at]
    names = read_exactly(image, offset, min(size, _MAX_NAMES_BYTES), "table of section names")
    for name, kind, offset, size in sections:
        if kind == _HAS_CONTENTS:
            yield names[name : name + _MAX_NAME].partition(b"\0")[0].decode("latin-1"), offset, size
