"""The pointers that dyld adjusts to where a file is loaded: from rebase opcodes, or from chained fixups."""

import struct
from collections.abc import Callable, Iterator, Sequence

from abisolve.formats.binary.macho.encoding import read_number
from abisolve.model.errors import CorruptError

_DONE, _SET_TYPE, _SET_PLACE, _ADVANCE, _SKIP, _FEW, _MANY, _ONE_AND_ADVANCE, _MANY_APART = range(9)
_OPERANDS = {_SET_TYPE: 0, _SET_PLACE: 1, _ADVANCE: 1, _SKIP: 0, _FEW: 0, _MANY: 1, _ONE_AND_ADVANCE: 1, _MANY_APART: 2}
_POINTER = 8
_WORD = 1 << 64  # an advance may wrap round, to go back
_ABSOLUTE, _FROM_BASE = 2, 6  # DYLD_CHAINED_PTR_64 and DYLD_CHAINED_PTR_64_OFFSET
_EMPTY_PAGE = 0xFFFF


def opcode_rebases(data: bytes, segments: Sequence[int]) -> Iterator[int]:
    """The place of each pointer in a stream of rebase opcodes. `segments` holds their addresses."""
    at = place = 0
    while at < len(data) and data[at] >> 4 != _DONE:
        opcode, immediate = divmod(data[at], 16)
        if opcode not in _OPERANDS or (opcode == _SET_PLACE and immediate >= len(segments)):
            raise CorruptError("its rebase opcodes are damaged")
        at, numbers = at + 1, [0, 0]
        for position in range(_OPERANDS[opcode]):
            numbers[position], at = read_number(data, at)
        if opcode == _SET_PLACE:
            place = segments[immediate] + numbers[0]
        elif opcode in (_ADVANCE, _SKIP):
            place = (place + (numbers[0] if opcode == _ADVANCE else immediate * _POINTER)) % _WORD
        elif opcode != _SET_TYPE:
            count, gap = {_FEW: (immediate, 0), _ONE_AND_ADVANCE: (1, numbers[0])}.get(opcode, numbers)
            for _ in range(count):
                yield place
                place = (place + _POINTER + gap) % _WORD


def chained_rebases(data: bytes, base: int, word_at: Callable[[int], int]) -> Iterator[tuple[int, int | None]]:
    """The place of each fixup in the chains, with its target, or None if it is bound to a symbol.

    `base` is the address of the file's header. Each fixup holds the distance to the next one in its page.
    """
    for start, page_size, kind, pages in _chained_segments(data):
        if kind not in (_ABSOLUTE, _FROM_BASE):
            raise CorruptError("its chained fixups are in an unknown format")
        for number, first in enumerate(pages):
            place, distance = base + start + number * page_size + first, int(first != _EMPTY_PAGE)
            while distance:
                word = word_at(place)
                target = (word & (1 << 36) - 1) + (base if kind == _FROM_BASE else 0)
                yield place, None if word >> 63 else target
                distance = 4 * (word >> 51 & 0xFFF)
                place += distance


def _chained_segments(data: bytes) -> Iterator[tuple[int, int, int, Sequence[int]]]:
    """Each segment's distance from the base, its page size, its kind of pointer, and where each page's chain starts."""
    try:
        (starts,) = struct.unpack_from("<I", data, 4)
        (count,) = struct.unpack_from("<I", data, starts)
        for offset in filter(None, struct.unpack_from(f"<{min(count, 256)}I", data, starts + 4)):
            page_size, kind, start, pages = struct.unpack_from("<4xHHQ4xH", data, starts + offset)
            yield start, page_size, kind, struct.unpack_from(f"<{pages}H", data, starts + offset + 22)
    except struct.error:
        raise CorruptError("its chained fixups are cut short") from None
