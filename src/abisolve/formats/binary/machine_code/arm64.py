"""Read arm64 code, in which each instruction is one 32-bit word.

Apple's compiler moves any run of instructions that repeats into a fragment, and calls that ("outlining"). A fragment
follows no calling convention, so it is read as if it stood in the place of its call. Inside a fragment, the upper bits
of a `place` hold the address to return to.
"""

import re
from collections.abc import Iterator
from functools import partial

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

LINK = 30
SP = 31  # in most fields, this number stands for the constant zero
NOP = 0xD503201F

STANDARD = Convention(32, tuple(range(8)), (*range(19), LINK), 0, SP)
APPLE = STANDARD._replace(stacks_variadics=True)

_ADDRESS_BITS = 40
_ADDRESS_MASK = (1 << _ADDRESS_BITS) - 1
_MAX_NESTING = 3
_MAX_FRAGMENT = 256  # instructions
_MAX_STUB = 5
_REACH = 1024  # the most bytes of code between taking a page and an address in it, for a first argument
_LANDING_PAD = 0xD503245F  # bti c
# Instructions, by their highest byte.
_PAGE = rb"\x10\x30\x50\x70\x90\xb0\xd0\xf0"
_ADDRESS_PARTS = re.compile(rb"[%b\x91]" % _PAGE)
_SLOT_PARTS = re.compile(rb"[%b\xf9\x58]" % _PAGE)
_CALLS = re.compile(rb"[\x94-\x97]")
_JUMPS = re.compile(rb"[\x14-\x17\x54\x34-\x37\xb4-\xb7]")
_FLOWS = re.compile(rb"[\x14-\x17\x94-\x97\x54\x34-\x37\xb4-\xb7\xd4\xd6\xd7\0]")
_MOVES = re.compile(rb"[\x52\xd2\x72\xf2\x32\xb2]")

_ZERO = Value(NUMBER)


def _signed(word: int, low: int, bits: int) -> int:
    """A signed field of a word, by its lowest bit and its length."""
    value = word >> low & (1 << bits) - 1
    return value - (value >> bits - 1 << bits)


def _flow_of(word: int, address: int) -> tuple[Flow, int | None]:
    """Where an instruction leads, and its target if it holds one."""
    if word & 0x1C000000 != 0x14000000:
        return (Flow.NEXT if word >> 16 else Flow.END), None
    if word & 0x7C000000 == 0x14000000:
        return (Flow.CALL if word >> 31 else Flow.JUMP), address + 4 * _signed(word, 0, 26)
    if word >> 24 == 0x54 or word & 0x7E000000 == 0x34000000:  # b.cond, cbz and cbnz
        return Flow.BRANCH, address + 4 * _signed(word, 5, 19)
    if word & 0x7E000000 == 0x36000000:  # tbz and tbnz
        return Flow.BRANCH, address + 4 * _signed(word, 5, 14)
    if word & 0xFEE00000 == 0xD6200000:  # blr
        return Flow.CALL, None
    return (Flow.NEXT if word >> 24 == 0xD5 else Flow.END), None


def _is_return(word: int) -> bool:
    """Whether an instruction is `ret`."""
    return word & 0xFFE00000 == 0xD6400000


def _is_register_jump(word: int) -> bool:
    """Whether an instruction is `br`."""
    return word & 0xFEE00000 == 0xD6000000


def _relative_address(word: int, address: int) -> int | None:
    """What `adr` or `adrp` gives. The latter gives a page of 4096 bytes, and a later instruction adds the rest."""
    if word & 0x1F000000 != 0x10000000:
        return None
    distance = _signed(word, 5, 19) << 2 | word >> 29 & 3
    return (address & ~0xFFF) + (distance << 12) if word >> 31 else address + distance


def _added(word: int) -> int:
    """The number that `add` or `sub` with an immediate adds."""
    number = (word >> 10 & 0xFFF) << (12 if word >> 22 & 1 else 0)
    return -number if word >> 30 & 1 else number


def _bitmask(word: int) -> int:
    """The immediate of a logical instruction: a run of ones, rotated and repeated."""
    rotation, ones = word >> 16 & 63, word >> 10 & 63
    size = 1 << max(((word >> 22 & 1) << 6 | ~ones & 63).bit_length() - 1, 1)
    run, rotation = (2 << ones % size) - 1, rotation % size
    element = (run >> rotation | run << size - rotation) & (1 << size) - 1
    return sum(element << at for at in range(0, 64 if word >> 31 else 32, size))


class Arm64Code:
    # An address takes two instructions, and a compiler may put a jump or a spill between them.
    finds_every_address = False

    def __init__(self, mapped: MappedObject, convention: Convention) -> None:
        self.mapped, self.convention = mapped, convention

    def step(self, place: int) -> Step | None:
        address, caller = place & _ADDRESS_MASK, place >> _ADDRESS_BITS
        word, end = self._word(address), place + 4
        flow, target = _flow_of(word, address)
        if flow is Flow.NEXT:
            return Step(flow, end, None, None, partial(_apply, word, address))
        if caller and _is_return(word):
            return Step(Flow.JUMP, end, caller)
        if caller and (flow is Flow.JUMP or _is_register_jump(word)):
            flow, end = Flow.CALL, caller  # the fragment ends in a call, which returns past the call of the fragment
        if flow is not Flow.CALL or target is None:
            return Step(flow, end, None if target is None else target & _ADDRESS_MASK)
        if not self._fragment(target):
            return Step(flow, end, target & _ADDRESS_MASK, self._callee(target))
        if end >> _ADDRESS_BITS * _MAX_NESTING:
            return None
        return Step(
            Flow.JUMP,
            end,
            end << _ADDRESS_BITS | target & _ADDRESS_MASK,
            None,
            lambda state: _set(LINK, unknown(), state),
        )

    def addresses_in(self, span: range) -> Iterator[tuple[int, int]]:
        return ((start, target) for start, _, _, target in self._addresses(span))

    def first_arguments_in(self, span: range) -> Iterator[tuple[int, int]]:
        others = self.convention.arguments[1:]
        wider = range(max(span.start - _REACH, self.mapped.function_at(span.start).start), span.stop)
        for start, place, register, target in self._addresses(wider):
            if place in span and register not in others:
                yield start, target
        for end, callee in self.calls_in(span):
            for _, _, register, target in self._addresses(self._fragment(callee)):
                if register not in others:
                    yield end - 4, target

    def slot_loads_in(self, span: range) -> Iterator[tuple[int, int]]:
        pages: dict[int, int] = {}
        for place, word in self._words(_SLOT_PARTS, span):
            if (page := _relative_address(word, place)) is not None:
                pages[word & 31] = page
            elif word >> 24 == 0x58:
                yield place + 4, place + 4 * _signed(word, 5, 19)
            elif word >> 22 == 0x3E5 and (base := word >> 5 & 31) in pages:
                yield place + 4, pages[base] + 8 * (word >> 10 & 0xFFF)
                pages.pop(word & 31, None)

    def calls_in(self, span: range) -> Iterator[tuple[int, int]]:
        return ((place + 4, place + 4 * _signed(word, 0, 26)) for place, word in self._words(_CALLS, span))

    def calls_of(self, function: str, span: range) -> Iterator[int]:
        return (end for end, target in self.calls_in(span) if function in self._called(target))

    def jumps_in(self, span: range) -> Iterator[tuple[int, int]]:
        return ((place + 4, _flow_of(word, place)[1] or 0) for place, word in self._words(_JUMPS, span))

    def sizes_in(self, span: range) -> Iterator[int]:
        low_halves: dict[int, int] = {}
        for _, word in self._words(_MOVES, span):
            kind, number = word >> 21 & 0x3FF, word >> 5 & 0xFFFF
            if kind == 0x294:  # movz
                low_halves[word & 31] = number
                yield number
            elif kind == 0x295:
                yield number << 16
            elif kind == 0x395:  # movk, of the upper half
                yield number << 16 | low_halves.get(word & 31, 0)
            elif kind >> 2 == 0x64 and number & 31 == SP:  # orr with zero
                yield _bitmask(word)

    def _addresses(self, span: range) -> Iterator[tuple[int, int, int, int]]:
        """Where the code starts to take each address and where it has it, with its register and the address."""
        known: dict[int, tuple[int, int]] = {}
        for place, word in self._words(_ADDRESS_PARTS, span):
            register = word & 31
            if (target := _relative_address(word, place)) is not None:
                known[register] = place, target
                if not word >> 31:
                    yield place, place, register, target
            elif source := known.get(word >> 5 & 31):
                # GCC reaches several constants from the address of the first.
                start, target = known[register] = source[0], source[1] + _added(word)
                yield start, place, register, target

    def _words(self, pattern: re.Pattern[bytes], span: range) -> Iterator[tuple[int, int]]:
        """The place and the word of each instruction whose highest byte fits a pattern."""
        start = span.start + -span.start % 4
        code = self.mapped.read(start, max(span.stop - start, 0))
        for match in pattern.finditer(code[3::4]):
            at = 4 * match.start()
            yield start + at, int.from_bytes(code[at : at + 4], "little")

    def _word(self, address: int) -> int:
        return int.from_bytes(self.mapped.read(address, 4), "little")

    @cached_method
    def _callee(self, address: int) -> str | None:
        """The name of the imported function to which a stub at this address jumps, if it is one."""
        if self._word(address) in (_LANDING_PAD, NOP):
            address += 4
        first = self._word(address)
        # A stub keeps to x16 and x17, which are set aside for the linker.
        if first & 30 != 16:
            return None
        last, word = next(self._words(_FLOWS, range(address, address + 4 * _MAX_STUB)), (0, 0))
        slots = [slot for _, slot in self.slot_loads_in(range(address, last))] if _is_register_jump(word) else []
        return self.mapped.imported.get(slots[0]) if len(slots) == 1 else None

    @cached_method
    def _fragment(self, address: int) -> range:
        """The addresses of the code that runs from one to a return or a jump, if it has no branch and is no stub."""
        for place, word in self._words(_FLOWS, range(address, address + 4 * _MAX_FRAGMENT)):
            flow = _flow_of(word, place)[0]
            if flow is Flow.JUMP or _is_return(word) or _is_register_jump(word):
                # A jump within a function is no call.
                is_whole = flow is not Flow.JUMP or self.mapped.function_at(address).stop == place + 4
                return range(address, place + 4) if is_whole and not self._callee(address) else range(0)
            if flow is not Flow.CALL:
                break
        return range(0)

    @cached_method
    def _called(self, address: int) -> set[str | None]:
        """The imported functions that a stub or a fragment calls."""
        span = self._fragment(address)
        targets = [target for _, target in (*self.calls_in(span), *self.jumps_in(span))]
        return set(map(self._callee, [address, *targets]))


def _apply(word: int, address: int, state: State) -> None:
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
    if (target := _relative_address(word, address)) is not None:
        _set(register, Value(ADDRESS, target), state)
        return
    if kind & 0x3F == 0x22:  # add and sub
        _set_sum(word, state.registers[source].plus(_added(word)), state)
        return
    if kind == 0xA5:  # movz
        value = Value(NUMBER, (word >> 5 & 0xFFFF) << (word >> 17 & 48))
    elif kind == 0xE5 and (old := _get(register, state)).base is NUMBER:  # movk
        shift = word >> 17 & 48
        value = Value(NUMBER, old.offset & ~(0xFFFF << shift) | (word >> 5 & 0xFFFF) << shift)
    elif kind == 0x64 and source == SP:  # orr with zero
        value = Value(NUMBER, _bitmask(word))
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
    is_conversion = word & 0x5F000000 == 0x1E000000 and (not word >> 21 & 1 or not word & 0xFC00)
    return is_conversion or word & 0xBFE0EC00 == 0x0E002C00


def _load_or_store(word: int, state: State) -> None:
    register, base, is_vector = word & 31, word >> 5 & 31, bool(word >> 26 & 1)
    if word & 0x3A000000 == 0x28000000:  # a pair
        size = 4 << (word >> 30 if is_vector else word >> 31)
        place = _indexed(base, _signed(word, 15, 7) * size, word >> 23 & 3, state)
        for number, paired in enumerate((register, word >> 10 & 31)):
            _transfer(paired, place.plus(number * size), size, bool(word >> 22 & 1), is_vector, state)
    elif word & 0x3B000000 == 0x39000000 or word & 0x3B200000 == 0x38000000:  # one, at an immediate offset
        operation = word >> 22 & 3
        size = 16 if is_vector and operation > 1 else 1 << (word >> 30)
        if word >> 24 & 1:
            place = state.registers[base].plus((word >> 10 & 0xFFF) * size)
        else:
            place = _indexed(base, _signed(word, 12, 9), word >> 10 & 3, state)
        if is_vector or size < 8 or operation < 2:  # not a prefetch
            _transfer(register, place, size, bool(operation & 1 if is_vector else operation), is_vector, state)
    elif word & 0x3B200C00 == 0x38200800 or word & 0x3B000000 == 0x18000000:  # at a register's offset, or a literal
        if not is_vector and (word >> 22 & 3 or not word >> 29 & 1):
            _set(register, unknown(), state)
    elif is_vector:  # a list of them
        _forget(state.registers[base], 64, state)
        if word >> 23 & 1:
            state.registers[base] = unknown()
    else:  # an atomic operation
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
