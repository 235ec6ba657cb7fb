"""What an x86-64 instruction does to the values in the registers and on the stack."""

from abisolve.formats.binary.machine_code.values import ADDRESS, NUMBER, State, Value, narrowed, unknown
from abisolve.formats.binary.machine_code.x86.instructions import RAX, RCX, RDI, RDX, RSI, RSP, Instruction, Memory

# Comparisons, padding, and vector operations that leave the general registers alone.
HARMLESS = frozenset([*range(0x38, 0x3E), 0x84, 0x85, 0xA8, 0xA9, 0x11E, 0x11F, 0x177, 0x1A3, 0x322, 0x318, 0x338])
HARMLESS |= {0x110, 0x112, 0x114, 0x116, 0x128, 0x157, 0x16C, 0x16E, 0x16F, 0x1EF}
_WRITES_OPERAND = frozenset([*range(0, 0x38, 8), *range(1, 0x38, 8), 0x80, 0x81, 0x83, 0xC1, 0xD1, 0xD3, 0xFF])
_WRITES_REGISTER = frozenset([*range(3, 0x38, 8), 0x63, 0x69, 0x6B, *range(0x140, 0x150), 0x1AF, 0x1B6, 0x1B7, 0x1BE])
_WITHOUT_REGISTER = frozenset([0xC6, 0xF6, 0xF7, *range(0x190, 0x1A0)])  # that field is part of the opcode
_VECTOR_STORES = frozenset([0x111, 0x113, 0x117, 0x129, 0x17F, 0x1D6])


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


def apply(instruction: Instruction, state: State) -> None:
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
