"""The fields of arm64 instructions that hold an address or lead elsewhere. Each instruction is one 32-bit word."""

from abisolve.formats.binary.machine_code.code_reader import Flow

LINK = 30
SP = 31  # in most fields, this number stands for the constant zero
NOP = 0xD503201F


def signed(word: int, low: int, bits: int) -> int:
    """A signed field of a word, by its lowest bit and its length."""
    value = word >> low & (1 << bits) - 1
    return value - (value >> bits - 1 << bits)


def flow_of(word: int, address: int) -> tuple[Flow, int | None]:
    """Where an instruction leads, and its target if it holds one."""
    if word & 0x1C000000 != 0x14000000:
        return (Flow.NEXT if word >> 16 else Flow.END), None
    if word & 0x7C000000 == 0x14000000:
        return (Flow.CALL if word >> 31 else Flow.JUMP), address + 4 * signed(word, 0, 26)
    if word >> 24 == 0x54 or word & 0x7E000000 == 0x34000000:  # b.cond, cbz and cbnz
        return Flow.BRANCH, address + 4 * signed(word, 5, 19)
    if word & 0x7E000000 == 0x36000000:  # tbz and tbnz
        return Flow.BRANCH, address + 4 * signed(word, 5, 14)
    if word & 0xFEE00000 == 0xD6200000:  # blr
        return Flow.CALL, None
    return (Flow.NEXT if word >> 24 == 0xD5 else Flow.END), None


def is_return(word: int) -> bool:
    """Whether an instruction is `ret`."""
    return word & 0xFFE00000 == 0xD6400000


def is_register_jump(word: int) -> bool:
    """Whether an instruction is `br`."""
    return word & 0xFEE00000 == 0xD6000000


def relative_address(word: int, address: int) -> int | None:
    """What `adr` or `adrp` gives. The latter gives a page of 4096 bytes, and a later instruction adds the rest."""
    if word & 0x1F000000 != 0x10000000:
        return None
    distance = signed(word, 5, 19) << 2 | word >> 29 & 3
    return (address & ~0xFFF) + (distance << 12) if word >> 31 else address + distance


def added(word: int) -> int:
    """The number that `add` or `sub` with an immediate adds."""
    number = (word >> 10 & 0xFFF) << (12 if word >> 22 & 1 else 0)
    return -number if word >> 30 & 1 else number


def bitmask(word: int) -> int:
    """The immediate of a logical instruction: a run of ones, rotated and repeated."""
    rotation, ones = word >> 16 & 63, word >> 10 & 63
    size = 1 << max(((word >> 22 & 1) << 6 | ~ones & 63).bit_length() - 1, 1)
    run, rotation = (2 << ones % size) - 1, rotation % size
    element = (run >> rotation | run << size - rotation) & (1 << size) - 1
    return sum(element << at for at in range(0, 64 if word >> 31 else 32, size))
