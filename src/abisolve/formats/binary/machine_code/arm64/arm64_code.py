"""An object's arm64 code.

Apple's compiler moves any run of instructions that repeats into a fragment, and calls that ("outlining"). A fragment
follows no calling convention, so it is read as if it stood in the place of its call. Inside a fragment, the upper bits
of a `place` hold the address to return to.
"""

import re
from collections.abc import Iterator
from functools import cache, partial

from abisolve.formats.binary.machine_code.arm64.effects import apply
from abisolve.formats.binary.machine_code.arm64.instructions import (
    LINK,
    NOP,
    SP,
    added,
    bitmask,
    flow_of,
    is_register_jump,
    is_return,
    relative_address,
    signed,
)
from abisolve.formats.binary.machine_code.code_reader import Convention, Flow, Step
from abisolve.formats.binary.machine_code.values import State, unknown
from abisolve.formats.binary.mapped_object import MappedObject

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


class Arm64Code:
    """The `MachineCode` of an arm64 object."""

    # An address takes two instructions, and a compiler may put a jump or a spill between them.
    finds_every_address = False

    def __init__(self, mapped: MappedObject, convention: Convention) -> None:
        self.mapped = mapped
        self.convention = convention
        self._callee = cache(self._stub_at)
        self._fragment = cache(self._fragment_at)
        self._called = cache(self._called_through)

    def step(self, place: int) -> Step | None:
        address, caller = place & _ADDRESS_MASK, place >> _ADDRESS_BITS
        word, end = self._word(address), place + 4
        flow, target = flow_of(word, address)
        if flow is Flow.NEXT:
            return Step(flow, end, None, None, partial(apply, word, address))
        if caller and is_return(word):
            return Step(Flow.JUMP, end, caller)
        if caller and (flow is Flow.JUMP or is_register_jump(word)):
            flow, end = Flow.CALL, caller  # the fragment ends in a call, which returns past the call of the fragment
        if flow is not Flow.CALL or target is None:
            return Step(flow, end, None if target is None else target & _ADDRESS_MASK)
        if not self._fragment(target):
            return Step(flow, end, target & _ADDRESS_MASK, self._callee(target))
        if end >> _ADDRESS_BITS * _MAX_NESTING:
            return None
        return Step(Flow.JUMP, end, end << _ADDRESS_BITS | target & _ADDRESS_MASK, None, _forget_link_register)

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
            if (page := relative_address(word, place)) is not None:
                pages[word & 31] = page
            elif word >> 24 == 0x58:
                yield place + 4, place + 4 * signed(word, 5, 19)
            elif word >> 22 == 0x3E5 and (base := word >> 5 & 31) in pages:
                yield place + 4, pages[base] + 8 * (word >> 10 & 0xFFF)
                pages.pop(word & 31, None)

    def calls_in(self, span: range) -> Iterator[tuple[int, int]]:
        return ((place + 4, place + 4 * signed(word, 0, 26)) for place, word in self._words(_CALLS, span))

    def calls_of(self, function: str, span: range) -> Iterator[int]:
        return (end for end, target in self.calls_in(span) if function in self._called(target))

    def jumps_in(self, span: range) -> Iterator[tuple[int, int]]:
        return ((place + 4, flow_of(word, place)[1] or 0) for place, word in self._words(_JUMPS, span))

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
                yield bitmask(word)

    def _addresses(self, span: range) -> Iterator[tuple[int, int, int, int]]:
        """Where the code starts to take each address and where it has it, with its register and the address."""
        known: dict[int, tuple[int, int]] = {}
        for place, word in self._words(_ADDRESS_PARTS, span):
            register = word & 31
            if (target := relative_address(word, place)) is not None:
                known[register] = place, target
                if not word >> 31:
                    yield place, place, register, target
            elif source := known.get(word >> 5 & 31):
                # GCC reaches several constants from the address of the first.
                start, target = known[register] = source[0], source[1] + added(word)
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

    def _stub_at(self, address: int) -> str | None:
        """The name of the imported function to which a stub at this address jumps, if it is one."""
        if self._word(address) in (_LANDING_PAD, NOP):
            address += 4
        first = self._word(address)
        # A stub keeps to x16 and x17, which are set aside for the linker.
        if first & 30 != 16:
            return None
        last, word = next(self._words(_FLOWS, range(address, address + 4 * _MAX_STUB)), (0, 0))
        slots = [slot for _, slot in self.slot_loads_in(range(address, last))] if is_register_jump(word) else []
        return self.mapped.imported.get(slots[0]) if len(slots) == 1 else None

    def _fragment_at(self, address: int) -> range:
        """The addresses of the code that runs from one to a return or a jump, if it has no branch and is no stub."""
        for place, word in self._words(_FLOWS, range(address, address + 4 * _MAX_FRAGMENT)):
            flow = flow_of(word, place)[0]
            if flow is Flow.JUMP or is_return(word) or is_register_jump(word):
                # A jump within a function is no call.
                is_whole = flow is not Flow.JUMP or self.mapped.function_at(address).stop == place + 4
                return range(address, place + 4) if is_whole and not self._callee(address) else range(0)
            if flow is not Flow.CALL:
                break
        return range(0)

    def _called_through(self, address: int) -> set[str | None]:
        """The imported functions that a stub or a fragment calls."""
        span = self._fragment(address)
        targets = [target for _, target in (*self.calls_in(span), *self.jumps_in(span))]
        return set(map(self._callee, [address, *targets]))


def _forget_link_register(state: State) -> None:
    state.registers[LINK] = unknown()
