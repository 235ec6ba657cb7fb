"""Read the `SharedObject` of an ELF, Mach-O or PE file."""

from collections.abc import Iterator

from abisolve.formats.binary.kernel_code import kernel_sections
from abisolve.formats.binary.random_access import Image, chunks, format_of
from abisolve.model.errors import NotBinaryError
from abisolve.model.facts import NOT_A_BINARY, SharedObject


def read_object(image: Image) -> SharedObject:
    """Read one shared object or dynamic executable.

    Raise NotBinaryError for a file of no known format, UnloadableError for one that its loader refuses, and
    CorruptError for any other that cannot be read.
    """
    # These imports keep pyelftools, and the other formats' modules, out of a run that has the facts already.
    match format_of(image):
        case "elf":
            from abisolve.formats.binary.elf.dynamic_tables import read_object as read
        case "macho":
            from abisolve.formats.binary.macho.dynamic_tables import read_object as read
        case "pe":
            from abisolve.formats.binary.pe.dynamic_tables import read_object as read
        case None:
            raise NotBinaryError(NOT_A_BINARY)
    facts = read(image)
    size = sum(section.size for section in kernel_sections(image, facts.format))
    slices = tuple(part._replace(kernel_bytes=size) for part in facts.other_slices)
    return facts._replace(kernel_bytes=size, other_slices=slices)


def loaded_chunks(image: Image, step: int, overlap: int) -> Iterator[bytes]:
    """The `chunks` of a readable object, without ELF's debug sections. Those are three quarters of libtriton.so."""
    parts = [range(image.size)]
    if format_of(image) == "elf":
        from abisolve.formats.binary.elf.headers import ElfFile  # as above

        parts = [range(load.p_offset, load.p_offset + load.p_filesz) for load in ElfFile(image).programs("PT_LOAD")]
    for part in parts:
        yield from chunks(image, step, overlap, part)
