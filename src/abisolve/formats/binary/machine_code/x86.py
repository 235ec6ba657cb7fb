"""Read x86-64 code: decode an instruction, apply it to what is known, and search for references.

Instructions vary in length, so references are found by patterns of bytes and not by decoding.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from abisolve.formats.binary.machine_code.code_reader import (
    ADDRESS,
    NUMBER,
    Convention,
    Flow,
    State,
    Step,
    Value,
    narrowed,
    unknown,
)
from abisolve.formats.binary.mapped_object import MappedObject
from abisolve.util.caching import cached_method

RAX, RCX, RDX, _RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11 = range(12)
_VOLATILE = RAX, RCX, RDX, R8, R9, R10, R11
SYSTEM_V = Convention(16, (RDI, RSI, RDX, RCX, R8, R9), (*_VOLATILE, RSI, RDI), RAX, RSP, pushed_bytes=8)
MICROSOFT = Convention(16, (RCX, RDX, R8, R9), _VOLATILE, RAX, RSP, pushed_bytes=8, home_bytes=32)
_LONGEST = 15  # bytes in an instruction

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

# Comparisons, padding, and vector operations that leave the general registers alone.
_HARMLESS = frozenset([*range(0x38, 0x3E), 0x84, 0x85, 0xA8, 0xA9, 0x11E, 0x11F, 0x177, 0x1A3, 0x322, 0x318, 0x338])
_HARMLESS |= {0x110, 0x112, 0x114, 0x116, 0x128, 0x157, 0x16C, 0x16E, 0x16F, 0x1EF}
_WRITES_OPERAND = frozenset([*range(0, 0x38, 8), *range(1, 0x38, 8), 0x80, 0x81, 0x83, 0xC1, 0xD1, 0xD3, 0xFF])
_WRITES_REGISTER = frozenset([*range(3, 0x38, 8), 0x63, 0x69, 0x6B, *range(0x140, 0x150), 0x1AF, 0x1B6, 0x1B7, 0x1BE])
_WITHOUT_REGISTER = frozenset([0xC6, 0xF6, 0xF7, *range(0x190, 0x1A0)])  # that field is part of the opcode
_VECTOR_STORES = frozenset([0x111, 0x113, 0x117, 0x129, 0x17F, 0x1D6])

_BRANCHES = frozenset([*range(0x70, 0x80), *range(0x180, 0x190)])
_LOAD = re.compile(rb"(?s)\x8d(?<=[\x48\x4c]\x8d)[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=(....))")
_CALL = re.compile(rb"(?s)\xe8(?=(...[\x00\xff\x01-\x03\xfc-\xfe]))")  # within 64 MiB
_JUMP = re.compile(rb"(?s)(?:\xe9|\x0f[\x80-\x8f])(?=(....))")
_TABLE_LOAD = re.compile(rb"(?s)\x8b(?<=[\x48\x4c]\x8b)[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=(....))")
_BYTE_OF_ARRAY = re.compile(rb"(?s)\x0f[\xb6\xbe][\x84\x8c\x94\x9c\xa4\xac\xb4\xbc].(?=(....))")
_TABLE_CALL = re.compile(rb"(?s)\xff\x15(?=(....))")
# A 32-bit argument beside a null one or an address. MSVC may take it long before, so there it is any number.
_BESIDE = rb"(?:\x31\xff|\x48\x8d)"
_SIZES = {
    SYSTEM_V: re.compile(rb"(?s)(?=%b.{0,24}?[\xba\xbe](...\0)|[\xba\xbe](...\0).{0,24}?%b)" % (_BESIDE, _BESIDE)),
    MICROSOFT: re.compile(rb"(?s)[\xb8-\xbf](?=(...\0))"),
}


class Memory(NamedTuple):
    """An operand in memory: a register plus an offset or, with no register, an address in the object."""

    base: int | None
    offset: int
    is_plain: bool = True  # it has no index register and no segment


class Instruction(NamedTuple):
    opcode: int
    end: int  # the address of the next one
    width: int  # of its operands in bytes, unless the opcode says otherwise
    register: int  # for some opcodes, its low three bits select the operation
    operand: int | Memory | None  # a register, or memory
    immediate: int


def decode(code: bytes, address: int) -> Instruction | None:
    """The instruction at the start of some bytes, which lie at `address`. None if it is none that compilers emit."""
    code = code.ljust(2 * _LONGEST, b"\xcc")
    at = 0
    while code[at] in _PREFIXES and at < _LONGEST:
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


def _move_stack(state: State, distance: int) -> None:
    state.registers[RSP] = state.registers[RSP].plus(distance)


def _place(operand: Memory, state: State) -> Value:
    if not operand.is_plain:
        return unknown()
    base, offset = Value(ADDRESS) if operand.base is None else state.registers[operand.base]
    return Value(base, offset + operand.offset)


def _read(operand: int | Memory, state: State) -> Value:
    if isinstance(operand, int):
        return state.registers[operand]
    return state.load(_place(operand, state))


def _write(operand: int | Memory, value: Value, state: State) -> None:
    if isinstance(operand, int):
        state.registers[operand] = value
    elif (place := _place(operand, state)) in state.slots or operand.base is not None:
        state.store(place, value)


def _apply(instruction: Instruction, state: State) -> None:
    """Note the effect of an instruction that is no jump or call."""
    opcode, _, width, register, operand, immediate = instruction
    if operand is None:
        if 0xB8 <= opcode < 0xC0:
            _write(register, narrowed(Value(NUMBER, immediate), width), state)
        elif 0x50 <= opcode < 0x58 or opcode in (0x68, 0x6A):
            value = state.registers[register] if opcode < 0x58 else Value(NUMBER, immediate)
            _move_stack(state, -8)
            _write(Memory(RSP, 0), value, state)
        elif 0x58 <= opcode < 0x60:
            value = _read(Memory(RSP, 0), state)
            _move_stack(state, 8)
            _write(register, value, state)
        elif opcode in (0x05, 0x2D):
            base, offset = state.registers[RAX]
            _write(RAX, narrowed(Value(base, offset + (immediate if opcode == 0x05 else -immediate)), width), state)
        elif opcode != 0x90 or register:
            for number in (RAX, RCX, RDX, RSI, RDI) if 0xA4 <= opcode < 0xB0 else (RAX, RDX, register, register & 3):
                _write(number, unknown(), state)
    elif opcode == 0x8D and isinstance(operand, Memory):
        _write(register, narrowed(_place(operand, state), width), state)
    elif opcode == 0x8B:
        _write(register, narrowed(_read(operand, state), width), state)
    elif opcode == 0x89:
        _write(operand, narrowed(state.registers[register], width), state)
    elif opcode == 0xC7:
        _write(operand, narrowed(Value(NUMBER, immediate), width), state)
    elif opcode in (0x81, 0x83) and register & 7 in (0, 5):
        base, offset = _read(operand, state)
        _write(operand, narrowed(Value(base, offset + (-immediate if register & 7 else immediate)), width), state)
    elif opcode in (0x80, 0x81, 0x83) and register & 7 == 7:
        pass
    elif opcode == 0xFF and register & 7 == 6:
        _move_stack(state, -8)
        _write(Memory(RSP, 0), unknown(), state)
    elif opcode in _WRITES_REGISTER:
        _write(register, unknown(), state)
    elif opcode in _WRITES_OPERAND or (opcode in (0xF6, 0xF7) and register & 7 < 4):
        _write(operand, unknown(), state)
    elif opcode in _VECTOR_STORES:
        if isinstance(operand, Memory):
            for distance in (0, 8):
                state.slots.pop(_place(operand._replace(offset=operand.offset + distance), state), None)
    else:
        for written in (operand, RAX, RDX, *([] if opcode in _WITHOUT_REGISTER else [register])):
            _write(written, unknown(), state)


class X86Code:
    finds_every_address = True

    def __init__(self, mapped: MappedObject, convention: Convention) -> None:
        self.mapped, self.convention = mapped, convention

    def step(self, place: int) -> Step | None:
        if (instruction := self._decode(place)) is None:
            return None
        opcode, end = instruction.opcode, instruction.end
        target, operation = end + instruction.immediate, instruction.register & 7
        if opcode in _BRANCHES:
            return Step(Flow.BRANCH, end, target)
        if opcode in (0xE9, 0xEB):
            return Step(Flow.JUMP, end, target)
        if opcode == 0xC3 or (opcode == 0xFF and operation == 4):
            return Step(Flow.END, end)
        if opcode == 0xE8:
            return Step(Flow.CALL, end, target, self._callee(target))
        if opcode == 0xFF and operation == 2:
            return Step(Flow.CALL, end, None, self._through_table(instruction))
        return Step(Flow.NEXT, end, None, None, None if opcode in _HARMLESS else partial(_apply, instruction))

    def addresses_in(self, span: range) -> Iterator[tuple[int, int]]:
        loads = [(end - 7, target) for end, target in self._targets(_LOAD, span)]
        yield from loads
        # MSVC may reach an array from the start of the image, which is address 0.
        if self.convention is MICROSOFT and any(not target for _, target in loads):
            for match in _BYTE_OF_ARRAY.finditer(self.mapped.read(span.start, len(span))):
                yield span.start + match.start(), int.from_bytes(match[1], "little")

    def first_arguments_in(self, span: range) -> Iterator[tuple[int, int]]:
        for place, target in self.addresses_in(span):
            if (instruction := self._decode(place)) and instruction.register not in self.convention.arguments[1:]:
                yield place, target

    def slot_loads_in(self, span: range) -> Iterator[tuple[int, int]]:
        return self._targets(_TABLE_LOAD, span)

    def calls_in(self, span: range) -> Iterator[tuple[int, int]]:
        return self._targets(_CALL, span)

    def calls_of(self, function: str, span: range) -> Iterator[int]:
        yield from (end for end, target in self.calls_in(span) if self._callee(target) == function)
        yield from (end for end, slot in self._targets(_TABLE_CALL, span) if self.mapped.imported.get(slot) == function)

    def jumps_in(self, span: range) -> Iterator[tuple[int, int]]:
        return self._targets(_JUMP, span)

    def sizes_in(self, span: range) -> Iterator[int]:
        found = _SIZES[self.convention].finditer(self.mapped.read(span.start, len(span)))
        return (int.from_bytes(match[1] or match[2], "little") for match in found)

    def _targets(self, pattern: re.Pattern[bytes], span: range) -> Iterator[tuple[int, int]]:
        start = span.start
        for match in pattern.finditer(self.mapped.read(start, len(span))):
            end = start + match.end(1)
            yield end, end + int.from_bytes(match[1], "little", signed=True)

    def _decode(self, address: int) -> Instruction | None:
        return decode(self.mapped.read(address, _LONGEST), address)

    @cached_method
    def _callee(self, address: int) -> str | None:
        """The name of the imported function to which a stub at this address jumps, if it is one."""
        jump = self._decode(address)
        if jump and jump.opcode == 0x11E:
            jump = self._decode(jump.end)
        return self._through_table(jump) if jump and jump.register & 7 == 4 else None

    def _through_table(self, instruction: Instruction) -> str | None:
        place = instruction.operand
        if instruction.opcode == 0xFF and isinstance(place, Memory) and place.base is None:
            return self.mapped.imported.get(place.offset)
        return None
