"""A file on a server, read through range requests."""

from __future__ import annotations

import hashlib
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from abisolve.index.credentials import origin
from abisolve.index.http import Http, Reply, TransientError
from abisolve.model.errors import AccessError, disk_errors
from abisolve.model.urls import display

T = TypeVar("T")

MAX_FILE_BYTES = 32 << 30
_FIRST_READ = 64 << 10
SMALL_FILE = 256 << 10  # such a file is fetched whole, in one request
_WRITE_BYTES = 512 << 10
ENDING_BYTES = 2048
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_RANGE_REFUSED = (400, 405, 416, 501)
_IDENTITY = {"Accept-Encoding": "identity"}


def ending_digest(size: int, last_bytes: bytes) -> str:
    """A fingerprint of a file, from its size and last bytes. A symbol index finds unhashed files by it."""
    return hashlib.sha256(b"%d " % size + last_bytes).hexdigest()[:32]


class _SuffixRefusedError(Exception):
    """The server does not serve a range that counts from the end."""


def _get_end(http: Http, url: str, length: int, consume: Callable[[Reply], T]) -> T:
    """Ask for the last bytes of a file. `consume` is given all of it if the server has no ranges.

    To a range that counts from the end, GitHub's releases answer 501, Nexus 404, and some servers the whole
    file, though all of them serve ordinary ranges. They are first asked for one byte, which tells the size.
    """

    def consume_suffix(reply: Reply) -> T:
        is_ignored = reply.status == 200 and reply.headers.get("accept-ranges") == "bytes" and _is_large(reply)
        if is_ignored or reply.status in (404, *_RANGE_REFUSED):
            raise _SuffixRefusedError
        return consume(reply)

    if origin(url) not in http.without_suffix_ranges:
        with suppress(_SuffixRefusedError):
            return http.get(url, {**_IDENTITY, "Range": f"bytes=-{length}"}, consume_suffix)
    size = http.get(url, {**_IDENTITY, "Range": "bytes=0-0"}, _stated_size)
    if size is None:
        return http.get(url, _IDENTITY, consume)
    http.without_suffix_ranges.add(origin(url))
    return http.get(url, {**_IDENTITY, "Range": f"bytes={max(size - length, 0)}-{size - 1}"}, consume)


def _stated_size(reply: Reply) -> int | None:
    """The size of the whole file, if the reply is a part of it."""
    span = _CONTENT_RANGE.fullmatch(reply.headers.get("content-range", ""))
    if reply.status != 206 or not span:
        return None
    if span[1] == span[2]:
        reply.read(SMALL_FILE)  # left unread, the byte would cost the connection
    return int(span[3])


def _joined(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes in larger pieces. TLS gives 16 KiB at a time, and each write lets another thread take over."""
    waiting = bytearray()
    for chunk in chunks:
        waiting += chunk
        if len(waiting) >= _WRITE_BYTES:
            yield bytes(waiting)
            waiting.clear()
    yield bytes(waiting)


def _is_large(reply: Reply) -> bool:
    return int(reply.headers.get("content-length", MAX_FILE_BYTES)) > SMALL_FILE


def validator(http: Http, url: str) -> tuple[str | None, str | None]:
    """A value that changes when the file at a URL is replaced, and its ending's digest, as far as the server allows.

    Last-Modified counts only seconds, so the end of the zip directory, which holds checksums, is part of it.
    """

    def consume(reply: Reply) -> tuple[str | None, str | None]:
        if reply.status in _RANGE_REFUSED:
            return None, None
        if reply.status not in (200, 206):
            raise reply.failure()
        span = _CONTENT_RANGE.fullmatch(reply.headers.get("content-range", "")) if reply.status == 206 else None
        ending = ending_digest(int(span[3]), reply.read(SMALL_FILE)) if span else None
        stamps = [ending or "", reply.headers.get("etag", ""), reply.headers.get("last-modified", "")]
        if not any(stamps):
            return None, None
        stamps += [url, reply.headers.get("content-length", "")]
        return hashlib.sha256(" ".join(stamps).encode()).hexdigest(), ending

    return _get_end(http, url, ENDING_BYTES, consume)


class RemoteFile:
    """A remote file with random access, which fetches each range once.

    What has been fetched lies in a nameless sparse file, so it costs no memory and cannot outlive us.
    That is made in the folder `scratch`. Given a `name`, the file has that name, and stays.
    """

    def __init__(
        self, http: Http, url: str, size: int | None, sha256: str | None, scratch: Path, name: str | None = None
    ) -> None:
        import tempfile  # a warm run opens no remote file

        self._http, self._url, self._size, self._expected = http, url, size, sha256
        self._etag: str | None = None
        self._held: list[tuple[int, int]] = []
        self._lock = threading.Lock()
        self._download_lock = threading.RLock()
        self.sha256: str | None = None  # known once every byte has been seen
        with disk_errors(f"cannot write to {scratch}"):
            scratch.mkdir(parents=True, exist_ok=True)
            self._spool = open(scratch / name, "w+b") if name else tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        if sys.platform == "win32":
            from abisolve.util.win32 import make_sparse  # only Windows can import it

            make_sparse(self._spool.fileno())

    @property
    def size(self) -> int:
        """The file's size in bytes. If the index gave none, this costs a request."""
        if self._size is None:
            self.fetch_end()
        assert self._size is not None
        return self._size

    @property
    def bytes_held(self) -> int:
        """How many bytes have been fetched, and lie on disk."""
        return sum(end - start for start, end in self._held)

    def fetch_end(self) -> None:
        """Fetch the end of the file, where a zip keeps its directory."""
        if self._size is None:
            self._fetch(None)
        else:
            length = self._size if self._size <= SMALL_FILE else _FIRST_READ
            self.prefetch(self._size - length, length)

    def read(self, offset: int, size: int) -> bytes:
        self.prefetch(offset, size)
        with self._lock:
            self._spool.seek(min(offset, self.size))
            return self._spool.read(min(size, self.size))

    def prefetch(self, offset: int, size: int) -> None:
        """Fetch those parts of a range that are not held yet."""
        while (gap := self._first_gap(offset, min(offset + size, self.size))) is not None:
            self._fetch(gap)

    def download(self) -> str:
        """Fetch the whole file in one piece, check it, and return its sha256."""
        with self._download_lock:
            if self.sha256 is None:
                self._http.get(self._url, _IDENTITY, self._take_whole)
            assert self.sha256 is not None
            return self.sha256

    def close(self) -> None:
        with self._lock, suppress(OSError):  # a full disk, which the failed write has reported
            self._spool.close()

    def _first_gap(self, start: int, end: int) -> tuple[int, int] | None:
        for held_start, held_end in self._held:
            if held_start > start:
                end = min(end, held_start)
                break
            start = max(start, held_end)
        return (start, end) if start < end else None

    def _fetch(self, span: tuple[int, int] | None) -> None:
        """Fetch a range, or with None the file's end. If ranges fail, fetch the whole file."""

        take = partial(self._take_range, span=span)
        if span:
            is_taken = self._http.get(self._url, {**_IDENTITY, "Range": f"bytes={span[0]}-{span[1] - 1}"}, take)
        else:
            is_taken = _get_end(self._http, self._url, _FIRST_READ, take)
        if not is_taken:
            self.download()
        elif self.sha256 is None and self._held == [(0, self.size)]:
            with self._lock:
                self._spool.seek(0)
                self._accept(hashlib.file_digest(self._spool, "sha256").hexdigest())

    def _take_range(self, reply: Reply, span: tuple[int, int] | None) -> bool:
        """Store the reply to a range request. Return False if ranges cannot be trusted on this server."""
        if reply.status == 200:
            if _is_large(reply):
                self._http.without_ranges.add(origin(self._url))
            if not self._download_lock.acquire(blocking=False):
                return False  # another thread is already taking the whole file
            try:
                if self.sha256 is None:
                    self._take_whole(reply)
            finally:
                self._download_lock.release()
            return True
        if reply.status in _RANGE_REFUSED:
            return False
        if reply.status != 206:
            raise reply.failure()
        match = _CONTENT_RANGE.fullmatch(reply.headers.get("content-range", ""))
        if not match or reply.headers.get("content-encoding", "identity") != "identity":
            return False
        start, last, size = map(int, match.groups())
        expected = span or (max(size - _FIRST_READ, 0), size)
        if (start, last + 1) != expected or self._size not in (None, size) or size > MAX_FILE_BYTES:
            return False
        self._check_unchanged(reply)
        if self._write(reply, start, last + 1 - start) != last + 1 - start:
            raise TransientError("the reply was cut short")
        self._size = size
        self._hold(start, last + 1)
        return True

    def _take_whole(self, reply: Reply) -> None:
        if reply.status != 200:
            raise reply.failure()
        self._check_unchanged(reply)
        digest = hashlib.sha256()
        size = self._write(reply, 0, MAX_FILE_BYTES, digest)
        if self._size is not None and size < self._size and digest.hexdigest() != self._expected:
            raise TransientError("the reply was cut short")
        self._accept(digest.hexdigest())
        self._size = size
        self._held = [(0, size)]

    def _accept(self, sha256: str) -> None:
        """Record the whole file's hash. Raise AccessError if its source gave another."""
        if self._expected not in (None, sha256):
            self._held = []
            raise AccessError(
                f"hash mismatch for {display(self._url)}: its source gives sha256 {self._expected}, "
                f"but the server sent {sha256}"
            )
        self.sha256 = sha256

    def _check_unchanged(self, reply: Reply) -> None:
        # Mirrors behind one name can disagree on ETags, so they count only where there is no hash.
        etag = reply.headers.get("etag")
        if self._expected is None and etag and self._etag not in (None, etag):
            raise AccessError(f"{display(self._url)} was replaced while it was being read; run again")
        self._etag = etag or self._etag

    def _write(self, reply: Reply, start: int, limit: int, digest: hashlib._Hash | None = None) -> int:
        """Store a reply's body from `start` on, and return its length."""
        written, failure = 0, f"cannot hold {display(self._url)} on disk"
        for chunk in _joined(reply.chunks):
            if written + len(chunk) > limit:
                raise TransientError("the reply is longer than it should be")
            if digest:
                digest.update(chunk)
            with disk_errors(failure), self._lock:
                self._spool.seek(start + written)
                self._spool.write(chunk)
                self._spool.flush()
            written += len(chunk)
        return written

    def _hold(self, start: int, end: int) -> None:
        """Record that a range is held, joined to its neighbours."""
        with self._lock:
            merged: list[tuple[int, int]] = []
            for first, last in sorted([*self._held, (start, end)]):
                if merged and first <= merged[-1][1]:
                    merged[-1] = merged[-1][0], max(merged[-1][1], last)
                else:
                    merged.append((first, last))
            self._held = merged
