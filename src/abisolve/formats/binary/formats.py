"""Tell the formats of native files apart."""

from abisolve.formats.binary.image import Image
from abisolve.model.facts import BinaryFormat

_MAGIC: dict[BinaryFormat, tuple[bytes, ...]] = {
    "elf": (b"\x7fELF",),
    "macho": tuple(map(bytes.fromhex, ("cffaedfe", "cefaedfe", "feedfacf", "feedface", "cafebabe", "cafebabf"))),
    "pe": (b"MZ",),
}


def format_of(image: Image) -> BinaryFormat | None:
    """The format that a file's first bytes claim."""
    start = image.read(0, min(4, image.size))
    return next((name for name, magic in _MAGIC.items() if start.startswith(magic)), None)
