"""Read the constants that an object's machine code passes to other functions. The code is never run.

`read_code` gives a `MachineCode`, which `x86.py` and `arm64.py` implement, and `tracing.py` follows values through it.
"""

from collections.abc import Callable, Sequence
from functools import partial

from abisolve.formats.binary.machine_code.arm64 import APPLE, STANDARD, Arm64Code
from abisolve.formats.binary.machine_code.code_reader import MachineCode
from abisolve.formats.binary.machine_code.x86 import MICROSOFT, SYSTEM_V, X86Code
from abisolve.formats.binary.mapped_object import MappedObject
from abisolve.formats.binary.random_access import Image, format_of
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject

_READERS: dict[tuple[str, str], Callable[[MappedObject], MachineCode]] = {
    ("elf", "x86_64"): partial(X86Code, convention=SYSTEM_V),
    ("elf", "aarch64"): partial(Arm64Code, convention=STANDARD),
    ("macho", "x86_64"): partial(X86Code, convention=SYSTEM_V),
    ("macho", "aarch64"): partial(Arm64Code, convention=APPLE),
    ("pe", "x86_64"): partial(X86Code, convention=MICROSOFT),
}


def has_readable_code(facts: SharedObject) -> bool:
    """Whether `read_code` knows an object's machine, or that of one of its slices."""
    return any((part.format, part.machine) in _READERS for part in (facts, *facts.other_slices))


def read_code(image: Image) -> list[MachineCode]:
    """An object's code: one for each slice that can be read. Raise CorruptError if there is none."""
    found = [reader(part) for part in _mapped(image) if (reader := _READERS.get((part.format, part.machine)))]
    if not found:
        raise CorruptError("its code cannot be read")
    return found


def _mapped(image: Image) -> Sequence[MappedObject]:
    # These imports keep pyelftools, and the other formats' modules, out of a run that has the facts already.
    match format_of(image):
        case "elf":
            from abisolve.formats.binary.elf.mapped_elf import MappedElf

            return [MappedElf(image)]
        case "macho":
            from abisolve.formats.binary.macho.headers import read_slices
            from abisolve.formats.binary.macho.mapped_macho import MappedMacho

            return [MappedMacho(part) for part in sorted(read_slices(image), key=lambda part: part.offset)]
        case "pe":
            from abisolve.formats.binary.pe.mapped_pe import MappedPe

            return [MappedPe(image)]
        case None:
            return []
