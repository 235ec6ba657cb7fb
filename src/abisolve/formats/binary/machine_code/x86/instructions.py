"""Decode x86-64 instructions. The registers and the two calling conventions are named here too."""

from typing import NamedTuple

from abisolve.formats.binary.machine_code.code_reader import Convention

RAX, RCX, RDX, _RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11 = range(12)
_VOLATILE = RAX, RCX, RDX, R8, R9, R10, R11
SYSTEM_V = Convention(16, (RDI, RSI, RDX, RCX, R8, R9), (*_VOLATILE, RSI, RDI), RAX, RSP, pushed_bytes=8)
MICROSOFT = Convention(16, (RCX, RDX, R8, R9), _VOLATILE, RAX, RSP, pushed_bytes=8, home_bytes=32)
LONGEST = 15  # bytes in an instruction

_PREFIXES = frozenset(b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3")
_VEX_LENGTHS = {0xC5: 2, 0xC4: 3, 0x62: 4}
_ARITHMETIC = range(0, 0x40, 8)
# An opcode is a number: 0x0F and the maps behind it add 0x100, 0x200 and 0x300.
_WITH_OPERANDS = frozenset(
    [base + low for base in _ARITHMETIC for low in range(4)]
    + [0x63, 0x69, 0x6B, *range(0x80, 0x90), 0xC0, 0xC1, 0xC6, 0xC7, *range(0xD0, 0xD4), *range(0xD8, 0xE0)]
    + [0xF6, 0xF7, 0xFE, 0xFF, *range(0x100, 0x400)]
) - {0x105, 0x10B, 0x131, 0x177, 0x1A2, *range(0x180, 0x190), *range(0x1C8, 0x1D0)}
_ONE_BYTE = frozenset(
    [base + 4 for base in _ARITHMETIC]
    + [0x6A, 0x6B, *range(0x70, 0x80), 0x80, 0x83, 0xA8, *range(0xB0, 0xB8), 0xC0, 0xC1, 0xC6, 0xEB]
    + [*range(0x170, 0x174), 0x1A4, 0x1AC, 0x1BA, 0x1C2, 0x1C4, 0x1C5, 0x1C6, *range(0x300, 0x400)]
)
_FOUR_BYTES = frozenset(
    [base + 5 for base in _ARITHMETIC]
    + [0x68, 0x69, 0x81, 0xA9, *range(0xB8, 0xC0), 0xC7, 0xE8, 0xE9, *range(0x180, 0x190)]
)
_BARE = frozenset([*range(0x50, 0x60), *range(0x90, 0x9A), *range(0xA4, 0xA8), *range(0xAA, 0xB0), 0xC3, 0xC9, 0x177])
_KNOWN = _WITH_OPERANDS | _ONE_BYTE | _FOUR_BYTES | _BARE | {*range(0x1C8, 0x1D0)}


class Memory(NamedTuple):
    """An operand in memory: a register plus an offset or, with no register, an address in the object."""

    base: int | None
    offset: int
    is_plain: bool = True  # it has no index register and no segment


class Instruction(NamedTuple):
    """One instruction."""

    opcode: int
    end: int  # the address of the next one
    width: int  # of its operands in bytes, unless the opcode says otherwise
    register: int  # for some opcodes, its low three bits select the operation
    operand: int | Memory | None  # a register, or memory
    immediate: int


def decode(code: bytes, address: int) -> Instruction | None:
    """The instruction at the start of some bytes, which lie at `address`. None if it is none that compilers emit."""
    code = code.ljust(2 * LONGEST, b"\xcc")
    at = 0
    while code[at] in _PREFIXES and at < LONGEST:
        at += 1
    prefixes, rex = code[:at], 0
    if code[at] & 0xF0 == 0x40:
        rex, at = code[at], at + 1
    opcode, at = code[at], at + 1
    if opcode in _VEX_LENGTHS:
        rex = (~code[at] >> 5) & (4 if opcode == 0xC5 else 7)
        table = 1 if opcode == 0xC5 else code[at] & 7
        at += _VEX_LENGTHS[opcode]
        opcode = table << 8 | code[at - 1]
    elif opcode == 0x0F:
        table = {0x38: 2, 0x3A: 3}.get(code[at], 1)
        at += 1 if table == 1 else 2
        opcode = table << 8 | code[at - 1]
    if opcode not in _KNOWN:
        return None

    width = 8 if rex & 8 else 2 if 0x66 in prefixes else 4
    register = opcode & 7 | (rex & 1) << 3
    operand: int | Memory | None = None
    if opcode in _WITH_OPERANDS:
        register = code[at] >> 3 & 7 | (rex & 4) << 1
        operand, at = _operand(code, at, rex)
    size = _immediate_size(opcode, register, width)
    end = address + at + size
    if isinstance(operand, Memory):
        is_plain = operand.is_plain and 0x64 not in prefixes and 0x65 not in prefixes
        operand = Memory(operand.base, operand.offset + (end if operand.base is None else 0), is_plain)
    return Instruction(opcode, end, width, register, operand, _number(code, at, size))


def _number(code: bytes, at: int, size: int) -> int:
    return int.from_bytes(code[at : at + size], "little", signed=True)


def _operand(code: bytes, at: int, rex: int) -> tuple[int | Memory, int]:
    """The operand that a ModRM byte starts, and where it ends."""
    mode, low, at = code[at] >> 6, code[at] & 7, at + 1
    if mode == 3:
        return low | (rex & 1) << 3, at
    is_plain = True
    if low == RSP:
        index, low, at = code[at] >> 3 & 7 | (rex & 2) << 2, code[at] & 7, at + 1
        is_plain = index == RSP and (mode, low) != (0, RBP)
    if (mode, low) == (0, RBP):
        return Memory(None, _number(code, at, 4), is_plain), at + 4
    size = (0, 1, 4)[mode]
    return Memory(low | (rex & 1) << 3, _number(code, at, size), is_plain), at + size


def _immediate_size(opcode: int, register: int, width: int) -> int:
    is_test = register & 7 < 2
    if opcode in _ONE_BYTE or (opcode == 0xF6 and is_test):
        return 1
    if opcode in _FOUR_BYTES or (opcode == 0xF7 and is_test):
        return width if 0xB8 <= opcode < 0xC0 else min(width, 4)
    return 0
