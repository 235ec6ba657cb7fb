"""Read a native file of any format."""

from abisolve.formats.binary.formats import format_of
from abisolve.formats.binary.image import Image
from abisolve.formats.binary.kernels.sections import kernel_sections
from abisolve.model.errors import NotBinaryError
from abisolve.model.facts import SharedObject


def read_object(image: Image) -> SharedObject:
    """Read one shared object or dynamic executable.

    Raise NotBinaryError for a file of no known format, UnloadableError for one that its loader refuses, and
    CorruptError for any other that cannot be read.
    """
    # Each reader is imported when it is needed. ELF's brings pyelftools.
    match format_of(image):
        case "elf":
            from abisolve.formats.binary.elf.reader import read_object as read
        case "macho":
            from abisolve.formats.binary.macho.reader import read_object as read
        case "pe":
            from abisolve.formats.binary.pe.reader import read_object as read
        case None:
            raise NotBinaryError("it is not an ELF, Mach-O or PE file")
    facts = read(image)
    size = sum(section.size for section in kernel_sections(image, facts.format))
    return facts._replace(
        kernel_bytes=size, other_slices=tuple(own._replace(kernel_bytes=size) for own in facts.other_slices)
    )
