"""What an arm64 instruction does to the values in the registers and on the stack."""

from abisolve.formats.binary.machine_code.arm64.instructions import SP, added, bitmask, relative_address, signed
from abisolve.formats.binary.machine_code.values import ADDRESS, NUMBER, State, Value, narrowed, unknown

_ZERO = Value(NUMBER)


def apply(word: int, address: int, state: State) -> None:
    """Note the effect of an instruction that is no jump or call."""
    group = word >> 25 & 15
    if group in (8, 9):
        _with_immediate(word, address, state)
    elif group & 5 == 4:
        _load_or_store(word, state)
    elif group & 7 == 5:
        _with_registers(word, state)
    elif group & 7 == 7:
        if _leaves_vectors(word):
            _set(word & 31, unknown(), state)
    elif group == 10:
        _set(word & 31, unknown(), state)  # mrs. A hint or a barrier has 31 in this field
    else:
        # Scalable vectors, which may count in a general register, move the stack pointer or store anywhere.
        state.registers[word & 31] = unknown()
        state.slots.clear()


def _get(number: int, state: State) -> Value:
    return _ZERO if number == SP else state.registers[number]


def _set(number: int, value: Value, state: State) -> None:
    if number != SP:
        state.registers[number] = value


def _set_sum(word: int, value: Value, state: State) -> None:
    """Write the result of an addition that can reach the stack pointer, as it does unless it sets the flags."""
    if word & 31 != SP or not word >> 29 & 1:
        state.registers[word & 31] = narrowed(value, _width(word))


def _width(word: int) -> int:
    return 8 if word >> 31 else 4


def _with_immediate(word: int, address: int, state: State) -> None:
    register, source, kind = word & 31, word >> 5 & 31, word >> 23 & 0xFF
    value = unknown()
    if (target := relative_address(word, address)) is not None:
        _set(register, Value(ADDRESS, target), state)
        return
    if kind & 0x3F == 0x22:  # add and sub
        _set_sum(word, state.registers[source].plus(added(word)), state)
        return
    if kind == 0xA5:  # movz
        value = Value(NUMBER, (word >> 5 & 0xFFFF) << (word >> 17 & 48))
    elif kind == 0xE5 and (old := _get(register, state)).base is NUMBER:  # movk
        shift = word >> 17 & 48
        value = Value(NUMBER, old.offset & ~(0xFFFF << shift) | (word >> 5 & 0xFFFF) << shift)
    elif kind == 0x64 and source == SP:  # orr with zero
        value = Value(NUMBER, bitmask(word))
    elif kind in (0x24, 0x64, 0xA4) and register == SP:  # such as `and`, to align the stack
        state.registers[SP] = value
    _set(register, narrowed(value, _width(word)), state)


def _with_registers(word: int, state: State) -> None:
    register, first, second = word & 31, word >> 5 & 31, _get(word >> 16 & 31, state)
    is_constant, sign = second.base is NUMBER, -1 if word >> 30 & 1 else 1
    if word & 0x7FE0FFE0 == 0x2A0003E0:  # mov
        _set(register, narrowed(second, _width(word)), state)
    elif word & 0x1FE0FC00 == 0x0B000000 and is_constant:  # add and sub
        _set(register, narrowed(_get(first, state).plus(sign * second.offset), _width(word)), state)
    elif word & 0x1FE00000 == 0x0B200000:  # their forms that reach the stack pointer
        is_plain = is_constant and word & 0x7C00 == 0x6000
        _set_sum(word, state.registers[first].plus(sign * second.offset) if is_plain else unknown(), state)
    elif word & 0x1FE00000 != 0x1A400000:  # all but ccmp, which has flags in that field
        _set(register, unknown(), state)


def _leaves_vectors(word: int) -> bool:
    """Whether a floating-point or vector instruction may write a general register: a conversion, smov or umov."""
    return (word & 0x5F000000 == 0x1E000000 and (not word >> 21 & 1 or not word & 0xFC00)) or (
        word & 0xBFE0EC00 == 0x0E002C00
    )


def _load_or_store(word: int, state: State) -> None:
    register, base, is_vector = word & 31, word >> 5 & 31, bool(word >> 26 & 1)
    if word & 0x3A000000 == 0x28000000:  # a pair
        size = 4 << (word >> 30 if is_vector else word >> 31)
        place = _indexed(base, signed(word, 15, 7) * size, word >> 23 & 3, state)
        for number, paired in enumerate((register, word >> 10 & 31)):
            _transfer(paired, place.plus(number * size), size, bool(word >> 22 & 1), is_vector, state)
    elif word & 0x3B000000 == 0x39000000 or word & 0x3B200000 == 0x38000000:  # one, at an immediate offset
        operation = word >> 22 & 3
        size = 16 if is_vector and operation > 1 else 1 << (word >> 30)
        if word >> 24 & 1:
            place = state.registers[base].plus((word >> 10 & 0xFFF) * size)
        else:
            place = _indexed(base, signed(word, 12, 9), word >> 10 & 3, state)
        if is_vector or size < 8 or operation < 2:  # not a prefetch
            _transfer(register, place, size, bool(operation & 1 if is_vector else operation), is_vector, state)
    elif word & 0x3B200C00 == 0x38200800 or word & 0x3B000000 == 0x18000000:  # at a register's offset, or a literal
        if not is_vector and (word >> 22 & 3 or not word >> 29 & 1):
            _set(register, unknown(), state)
    else:
        # An atomic operation, or a list of vectors.
        if is_vector:
            _forget(state.registers[base], 64, state)
            if word >> 23 & 1:
                state.registers[base] = unknown()
        else:
            _forget(state.registers[base], 16, state)
            for number in (register, word >> 10 & 31, word >> 16 & 31):
                _set(number, unknown(), state)


def _indexed(base: int, offset: int, mode: int, state: State) -> Value:
    """The place of an access. In mode 1 the base moves after it, and in mode 3 before it."""
    old = state.registers[base]
    if mode & 1:
        state.registers[base] = old.plus(offset)
    return old if mode == 1 else old.plus(offset)


def _transfer(register: int, place: Value, size: int, is_load: bool, is_vector: bool, state: State) -> None:
    if is_load:
        if not is_vector:
            _set(register, narrowed(state.load(place), size), state)
    elif is_vector or size < 8:
        _forget(place, size, state)
    elif place.base is not ADDRESS:
        state.store(place, _get(register, state))


def _forget(place: Value, size: int, state: State) -> None:
    """Drop what is known of the slots that a store overlaps."""
    base, offset = place
    for slot in [slot for slot in state.slots if slot.base is base and offset - 8 < slot.offset < offset + size]:
        del state.slots[slot]
