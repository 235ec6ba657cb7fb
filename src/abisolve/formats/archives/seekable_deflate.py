"""Seek in a deflate stream, in bounded memory."""

from bisect import bisect_right
from typing import Any, NamedTuple

from abisolve.formats.archives.byte_source import ByteSource
from abisolve.model.errors import CorruptError
from abisolve.util.deflate import zlib

WINDOW = 32 << 10
_INPUT_STEP = 64 << 10
_OUTPUT_STEP = 1 << 20
_CHECKPOINT_STEP = 4 << 20
_SMALLEST_FETCH = 256 << 10
_LARGEST_FETCH = 32 << 20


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
        """Some bytes of the output."""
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
