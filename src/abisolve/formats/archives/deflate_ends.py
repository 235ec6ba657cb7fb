"""Read a large deflated member from whichever end is nearer.

A library's tables lie at its two ends, and the hundreds of megabytes between them are code.

A block can be decoded without what came before it, except for copies out of the previous 32 KiB. So the
tail is inflated twice, over a window of 0x00 and one of 0xFF, and a byte on which both runs agree is exact.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from abisolve.formats.archives.byte_source import ByteSource
from abisolve.model.errors import CorruptError
from abisolve.util.deflate import zlib

_WINDOW = 32 << 10
_INPUT_STEP = 64 << 10
_OUTPUT_STEP = 1 << 20
_CHECKPOINT_STEP = 4 << 20
_SMALLEST_FETCH = 256 << 10
_LARGEST_FETCH = 32 << 20

_FIRST_TAIL = 512 << 10
_FAIR_SAMPLE = 1 << 20
_NEAR = 2 << 20  # output that is cheaper to inflate through than to reach in any other way
_SCAN_STEP = 16 << 10
_SCAN_LIMIT = 256 << 10
_STORED_TRIES = 4  # in each step of a scan
_HEADER_BYTES = 10  # 17 bits of counts, then up to 19 code lengths of 3 bits

# Fixed-Huffman blocks, as (bits in stream order, count), that push the first real block to any bit offset.
_EMPTY_BLOCK = 0b010, 10
# These hold one 9-bit literal. It stands where the last byte before the tail does, so it too differs between the runs.
_LOW_BYTE_BLOCK = 0b010 | 0b000010011 << 3, 19  # 0x90
_HIGH_BYTE_BLOCK = 0b010 | 0b111111111 << 3, 19  # 0xFF


class _Checkpoint(NamedTuple):
    produced: int
    position: int
    state: Any


class Inflater:
    """Inflates `source[start:end]` on demand, and goes back by way of checkpoints.

    `lead` is inflated first and `window` stands for earlier output. Both serve to enter a stream midway.
    """

    def __init__(self, source: ByteSource, start: int, end: int, lead: bytes = b"", window: bytes = b"") -> None:
        self._source = source
        self._start = self._fetched = start
        self._end = end
        state = zlib.decompressobj(-15, zdict=window) if window else zlib.decompressobj(-15)
        self._chunk = self._inflate(state, lead)
        self._checkpoints = [_Checkpoint(len(self._chunk), start, state.copy())]
        self._lead_output = self._chunk
        self._produced, self._position, self._state = len(self._chunk), start, state

    @property
    def reach(self) -> tuple[int, int]:
        """About how far the stream has been read: bytes of output, and bytes of input."""
        produced, position, _ = self._checkpoints[-1]
        return max(produced, self._produced), max(position, self._position) - self._start

    def read(self, offset: int, size: int) -> bytes:
        self._rewind(offset)
        parts = []
        end = offset + size
        while True:
            first = self._produced - len(self._chunk)
            if self._produced > offset:
                parts.append(self._chunk[max(offset - first, 0) : end - first])
            if self._produced >= end:
                return b"".join(parts)
            if self._state.eof:
                raise CorruptError("its compressed data ends early")
            self._advance(end)

    def run_to_end(self, limit: int) -> int:
        """Return the length of the output. The stream must end exactly where the input does."""
        while not self._state.eof:
            self._advance(None)
            if self._produced > limit:
                raise CorruptError("it inflates to more than its stated size")
        if self._position != self._end:
            raise CorruptError("its compressed data ends early")
        return self._produced

    def _rewind(self, offset: int) -> None:
        index = max(bisect_right(self._checkpoints, offset, key=lambda point: point.produced) - 1, 0)
        produced, position, state = self._checkpoints[index]
        if offset < self._produced - len(self._chunk) or produced > self._produced:
            self._produced, self._position, self._state = produced, position, state.copy()
            self._chunk = b"" if index else self._lead_output

    def _advance(self, goal: int | None) -> None:
        step = min(_INPUT_STEP, self._end - self._position)
        if self._position + step > self._fetched:
            self._fetch_ahead(goal)
        data = self._source.read(self._position, step)
        self._chunk = self._inflate(self._state, data)
        left = len(self._state.unused_data if self._state.eof else self._state.unconsumed_tail)
        if not self._chunk and left == len(data) and not self._state.eof:
            raise CorruptError("its compressed data is cut short")
        self._position += len(data) - left
        self._produced += len(self._chunk)
        if self._produced >= self._checkpoints[-1].produced + _CHECKPOINT_STEP and not self._state.eof:
            self._checkpoints.append(_Checkpoint(self._produced, self._position, self._state.copy()))

    def _fetch_ahead(self, goal: int | None) -> None:
        size = _SMALLEST_FETCH
        if goal is not None and self._produced:
            size = (goal - self._produced) * (self._position - self._start) // self._produced
        size = min(max(size, _SMALLEST_FETCH), _LARGEST_FETCH, self._end - self._position)
        self._source.prefetch(self._position, size)
        self._fetched = self._position + size

    @staticmethod
    def _inflate(state: Any, data: bytes) -> bytes:
        try:
            output: bytes = state.decompress(data, _OUTPUT_STEP)
        except zlib.error as error:
            raise CorruptError(f"its compressed data is damaged ({error})") from error
        return output


class TwoEndedImage:
    """An `Image` of the deflate stream at `source[start:end]`, which inflates to `size` bytes."""

    def __init__(self, source: ByteSource, start: int, end: int, size: int) -> None:
        self._source = source
        self._start, self._end = start, end
        self.size = size
        self._head = Inflater(source, start, end)
        self._tail: Tail | None = None
        self._tail_length = 0

    def read(self, offset: int, size: int) -> bytes:
        while offset > self._head.reach[0] + _NEAR:
            if self._tail and (data := self._tail.read(offset, size)) is not None:
                return data
            if not self._grow_tail(offset):
                break
        return self._head.read(offset, size)

    def _grow_tail(self, offset: int) -> bool:
        """Start the tail further back. Return False instead if streaming from the head promises to cost less."""
        produced, consumed = self._head.reach
        known, covered = (self._end - self._tail.entry, self.size - self._tail.start) if self._tail else (0, 0)
        unread = self._end - self._start - consumed - self._tail_length
        gap = max(self.size - covered - produced, 1)
        from_head = unread * (offset - produced) // gap
        if offset < self.size - covered:
            # Debug tables at the end compress far better than code, so trust the ratio only so far.
            wanted = (self.size - offset) * known // covered * 21 // 20 if covered else 0
            missing = wanted - self._tail_length
            # By the member's own ratio or, once the tail is a fair sample, by the tail's.
            if from_head < unread // 3 or (known > _FAIR_SAMPLE and 2 * missing > unread > 3 * from_head // 2):
                return False
            step = min(max(missing, _FIRST_TAIL), max(2 * self._tail_length, _FIRST_TAIL))
        else:
            step = max(self._tail_length // 2, _FIRST_TAIL)  # it is reached, but copies from before it
        if step >= unread:
            return False
        self._tail_length += step
        start = self._end - self._tail_length
        self._source.prefetch(start, step)
        self._tail = tail_from(self._source, start, self._end, self.size) or self._tail
        return True


class Tail:
    """The last bytes of a member, as far as they can be known from its last compressed bytes."""

    def __init__(self, low: Inflater, high: Inflater, entry: int, skipped: int, length: int, size: int) -> None:
        self._low, self._high = low, high
        self.entry = entry  # where its compressed bytes start in the source
        self._shift = size - length
        self.start = self._shift + skipped

    def read(self, offset: int, size: int) -> bytes | None:
        """The exact bytes, or None if any of them depends on what lies before the tail."""
        if offset < self.start:
            return None
        data = self._low.read(offset - self._shift, size)
        return data if data == self._high.read(offset - self._shift, size) else None


def tail_from(source: ByteSource, start: int, end: int, size: int) -> Tail | None:
    """The tail from the first block after `start` that inflates exactly to `end`. None if no such block is near."""
    for position in range(start, min(start + _SCAN_LIMIT, end), _SCAN_STEP):
        data = source.read(position, min(_SCAN_STEP + _HEADER_BYTES, end - position))
        after_stored = (8 * at for at in _stored_block_ends(data) if position + at < end)
        for bit in chain(block_starts(data), islice(after_stored, _STORED_TRIES)):
            byte = position + bit // 8
            lead_in = partial(_lead_in, source.read(byte, 1)[0], bit % 8)
            skipped = bit % 2
            try:
                low = Inflater(source, byte + 1, end, lead_in(_LOW_BYTE_BLOCK), bytes(_WINDOW))
                length = low.run_to_end(size + skipped)
            except CorruptError:
                continue
            high = Inflater(source, byte + 1, end, lead_in(_HIGH_BYTE_BLOCK), b"\xff" * _WINDOW)
            return Tail(low, high, byte, skipped, length, size)
    return None


def _lead_in(first_byte: int, bit: int, one_byte_block: tuple[int, int]) -> bytes:
    """Bytes that end with `first_byte` from `bit` on. For an odd `bit` they add one byte of output.

    Shifting the stream to a byte boundary instead would misalign every later stored block.
    """
    blocks = [one_byte_block] if bit % 2 else []
    while sum(count for _, count in blocks) % 8 != bit:
        blocks.append(_EMPTY_BLOCK)
    value = length = 0
    for bits, count in blocks:
        value |= bits << length
        length += count
    value |= first_byte >> bit << length
    return value.to_bytes(length // 8 + 1, "little")


def _stored_block_ends(data: bytes) -> Iterator[int]:
    """The offsets at which a plausible stored block ends. Kernels that are compressed already have only such blocks.

    One starts with its length, and then the complement of that.
    """
    stream = int.from_bytes(data, "little")
    for match in re.finditer(rb"(?=\xff\xff..)", (stream ^ stream >> 16).to_bytes(len(data), "little"), re.DOTALL):
        yield match.start() + 4 + int.from_bytes(data[match.start() : match.start() + 2], "little")


def block_starts(data: bytes) -> Iterator[int]:
    """The bit offsets at which a plausible dynamic block starts, other than the last block.

    Every offset is tested at once: bit i of each integer below is for offset i.
    """
    stream = int.from_bytes(data, "little")
    everywhere = (1 << 8 * max(len(data) - _HEADER_BYTES, 0)) - 1
    bit = [stream >> shift for shift in range(17 + 3 * 19)]
    off = [everywhere ^ (everywhere & value) for value in bit]

    plausible = off[0] & off[1] & bit[2]
    plausible &= (off[4] | off[5] | off[6] | off[7]) & (off[9] | off[10] | off[11] | off[12])

    # The code-length code must be complete: its 2 ** (7 - length) must add up to 128.
    total = [0] * 8
    present = everywhere
    for field in range(19):
        if field >= 4:
            ends_here = everywhere
            for place in range(4):
                ends_here &= (bit if (field - 4) >> place & 1 else off)[13 + place]
            present ^= present & ends_here
        at = 17 + 3 * field
        carry = 0
        for place in range(7):
            length = 7 - place
            term = present
            for digit in range(3):
                term &= (bit if length >> digit & 1 else off)[at + digit]
            term |= carry  # never both: one field adds a single power of two
            total[place], carry = total[place] ^ term, total[place] & term
        plausible ^= plausible & total[7] & carry
        total[7] |= carry
    plausible &= total[7]
    for digits in total[:7]:
        plausible ^= plausible & digits

    while plausible:
        lowest = plausible & -plausible
        yield lowest.bit_length() - 1
        plausible ^= lowest
