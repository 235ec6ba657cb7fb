"""The resources that one run shares: the cache, the connections and the threads."""

from __future__ import annotations

import sys
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from abisolve.facts.store.database import Database
from abisolve.facts.store.symbol_index import SymbolIndexes
from abisolve.formats.archives.byte_source import LocalFile
from abisolve.index.http import Http
from abisolve.index.network import NetworkSettings
from abisolve.index.pages import Pages
from abisolve.index.remote import RemoteFile
from abisolve.model.facts import Metadata
from abisolve.model.package_file import PackageFile
from abisolve.model.results import Progress, ProgressCallback
from abisolve.model.stated_source import SourceMetadata
from abisolve.targets.hosts.this_machine import DiskObjects

if TYPE_CHECKING:
    from abisolve.resolve.problem import PackageSource
    from abisolve.resolve.reasons import Reporter

T = TypeVar("T")
OpenFile = LocalFile | RemoteFile

OVERRULED = "overruled"  # the cache's key for the latest file whose entry in a symbol index was set aside
_READERS = 6  # each may hold a member's tables, so this bounds memory
_SCANNERS = 3
_IDLE_FILES = 160  # macOS lets a process have 256 open
_IDLE_BYTES = 1 << 30


class _InPlace(Executor):
    """Runs work at once. With no network to wait for, threads would only contend for the interpreter."""

    def submit(self, work: Callable[..., T], /, *arguments: Any, **named: Any) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(work(*arguments, **named))
        except Exception as error:
            future.set_exception(error)
        return future


class Session(AbstractContextManager["Session"]):
    """The cache, the HTTP client, the thread pools and the open files of one run."""

    # The function of this name in environment/building, which `open_session` sets. A crawl's worker reads no sdists.
    source_metadata: Callable[..., SourceMetadata]

    def __init__(self, cache: Path, network: NetworkSettings, progress: ProgressCallback | None = None) -> None:
        self.database = Database(cache)
        self.http = Http(network)
        self.pages = Pages(self.http, self.database)
        self.disk = DiskObjects(self.database)
        self.symbols = SymbolIndexes(())
        # The facts that decide which projects a lock holds. They come from the file or the shipped index, and no other.
        self.from_the_file: set[type] = {Metadata}
        # Lookups may wait for readers. Readers wait for nothing but the network.
        self.lookups = _InPlace() if network.offline else ThreadPoolExecutor(network.connections, "abisolve-lookup")
        self.readers = ThreadPoolExecutor(min(_READERS, network.connections), "abisolve-reader")
        self.scanners = ThreadPoolExecutor(_SCANNERS, "abisolve-scanner")  # for guesses that must not delay a lookup
        self.progress = progress
        self.decision_log: Callable[[PackageSource], Reporter] | None = None  # for -v
        self.lacks_facts = False  # some could not be fetched, so no verdict of this run is cached
        self.resources = ExitStack()  # whatever else must last for the run, and no longer
        self._files: OrderedDict[object, OpenFile] = OrderedDict()
        self._users: Counter[object] = Counter()
        self._shared: dict[object, Any] = {}
        self._lock = threading.Lock()

    def __exit__(self, *_: object) -> None:
        self.close()

    def shared(self, key: object, make: Callable[[], T]) -> T:
        """The one value that this run has for a key, made at first use."""
        with self._lock:
            if key not in self._shared:
                self._shared[key] = make()
            value: T = self._shared[key]
            return value

    def files(self) -> list[PackageFile]:
        """The files that this run has a `shared` reader for."""
        with self._lock:
            return [key for key in self._shared if isinstance(key, PackageFile)]

    def forget(self, key: object) -> None:
        """Have `shared` make a key's value anew."""
        with self._lock:
            self._shared.pop(key, None)

    def report(self, task: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(Progress(task, done, total))

    @contextmanager
    def working_on(self, task: str) -> Iterator[None]:
        """Report the start and the end of a task that has no steps."""
        self.report(task, 0, 1)
        try:
            yield
        finally:
            self.report(task, 1, 1)

    @contextmanager
    def opened(self, owner: object, open_file: Callable[[], OpenFile]) -> Iterator[OpenFile]:
        """Borrow a file. Recent ones stay open, so that what was fetched of them is not fetched again."""
        with self._lock:
            if owner not in self._files:
                self._files[owner] = open_file()
            self._files.move_to_end(owner)
            self._users[owner] += 1
            file = self._files[owner]
        try:
            yield file
        finally:
            with self._lock:
                self._users[owner] -= 1
                self._close_idle()

    def _close_idle(self) -> None:
        """Close the least recently used files that nobody is reading, until they are within the limits."""
        held = sum(getattr(file, "bytes_held", 0) for file in self._files.values())
        for owner in list(self._files)[:-1]:
            if len(self._files) <= _IDLE_FILES and held <= _IDLE_BYTES:
                return
            if not self._users[owner]:
                held -= getattr(self._files[owner], "bytes_held", 0)
                self._files.pop(owner).close()

    def close(self) -> None:
        """Cancel the work that is left, and close everything."""
        with self.resources:
            self._close()

    def _close(self) -> None:
        pools = self.scanners, self.lookups, self.readers
        for pool in pools:
            pool.shutdown(wait=False, cancel_futures=True)
        self.http.cancel()
        for pool in pools:
            pool.shutdown()
        self.http.close()
        if other_core := sys.modules.get("abisolve.util.other_core"):
            other_core.stop_children()
        for file in self._files.values():
            file.close()
        self.database.close()
