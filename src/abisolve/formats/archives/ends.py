"""A large deflated member, read from whichever end is nearer.

A library's tables lie at its two ends, and the hundreds of megabytes between them are code.
"""

from abisolve.formats.archives.byte_source import ByteSource
from abisolve.formats.archives.inflate import Inflater
from abisolve.formats.archives.tail import Tail, enter

_FIRST_TAIL = 512 << 10
_NEAR = 2 << 20  # output that is cheaper to inflate through than to reach in any other way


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
        """Enter the stream further back. Return False instead if streaming from the head promises to cost less."""
        produced, consumed = self._head.reach
        known, covered = (self._tail_length, self.size - self._tail.start) if self._tail else (0, 0)
        unread = self._end - self._start - consumed - self._tail_length
        gap = max(self.size - covered - produced, 1)
        from_head = unread * (offset - produced) // gap
        if offset < self.size - covered:
            if from_head < unread // 3:
                return False
            # Debug tables at the end compress far better than code, so trust the ratio only so far.
            wanted = (self.size - offset) * known // covered * 21 // 20 if covered else 0
            step = min(max(wanted - known, _FIRST_TAIL), max(2 * self._tail_length, _FIRST_TAIL))
        else:
            step = max(self._tail_length // 2, _FIRST_TAIL)  # it is reached, but copies from before it
        if step >= unread:
            return False
        self._tail_length += step
        start = self._end - self._tail_length
        self._source.prefetch(start, step)
        self._tail = enter(self._source, start, self._end, self.size) or self._tail
        return True
