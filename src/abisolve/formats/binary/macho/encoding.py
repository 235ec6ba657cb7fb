"""How dyld's tables spell numbers and names."""

from abisolve.formats.binary.symbol_names import decoded
from abisolve.model.errors import CorruptError


def read_number(data: bytes, at: int) -> tuple[int, int]:
    """The unsigned LEB128 number at an offset, and the offset after it."""
    value = shift = 0
    for byte in data[at : at + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, at + shift // 7
    raise CorruptError("a number in its tables has no end")


def read_name(data: bytes, at: int) -> tuple[bytes, int]:
    """The C string at an offset, and the offset after it."""
    end = data.find(b"\0", at)
    if end < 0:
        raise CorruptError("a name in its tables has no end")
    return data[at:end], end + 1


def symbol_name(name: bytes) -> str:
    """A symbol as ELF would spell it: without the underscore that Mach-O puts first."""
    return decoded(name.removeprefix(b"_"))
