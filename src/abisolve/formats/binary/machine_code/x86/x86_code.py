"""An object's x86-64 code. Instructions vary in length, so references are searched for and not decoded."""

import re
from collections.abc import Iterator
from functools import cache, partial

from abisolve.formats.binary.machine_code.code_reader import Convention, Flow, Step
from abisolve.formats.binary.machine_code.x86 import instructions as x86
from abisolve.formats.binary.machine_code.x86.effects import HARMLESS, apply
from abisolve.formats.binary.machine_code.x86.instructions import MICROSOFT, SYSTEM_V, Instruction, Memory
from abisolve.formats.binary.mapped_object import MappedObject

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


class X86Code:
    """The `MachineCode` of an x86-64 object."""

    finds_every_address = True

    def __init__(self, mapped: MappedObject, convention: Convention) -> None:
        self.mapped = mapped
        self.convention = convention
        self._callee = cache(self._stub_at)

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
        return Step(Flow.NEXT, end, None, None, None if opcode in HARMLESS else partial(apply, instruction))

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
        return x86.decode(self.mapped.read(address, x86.LONGEST), address)

    def _stub_at(self, address: int) -> str | None:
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
