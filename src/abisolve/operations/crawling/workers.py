"""Read all the facts of files, a bounded number at a time, on local processes or on a dask cluster."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from abisolve.facts.extract import EXTRACTORS
from abisolve.facts.store.codec import record_name
from abisolve.index.credentials import Credentials
from abisolve.index.network import NetworkSettings
from abisolve.model.errors import AbisolveError, AccessError, InputError
from abisolve.model.facts import READER_VERSIONS
from abisolve.model.package_file import PackageFile
from abisolve.model.urls import display
from abisolve.operations.crawling.asked_names import AskedNames
from abisolve.packages.repository import package_of
from abisolve.packages.session import Session
from abisolve.packages.stored import StoredPackage

_ATTEMPTS = 3
CRAWLED = "crawled"  # the row that says that a file's facts are whole. Its value is `reader_versions()`


def reader_versions() -> bytes:
    """A value that changes when a crawl would find other facts in the same file."""
    names = sorted(record_name(kind, extractor.version) for kind, extractor in EXTRACTORS.items())
    return repr([names, READER_VERSIONS]).encode()


@dataclass(frozen=True)
class CrawlJob:
    """One file to read, with all that a worker in another process needs for that."""

    file: PackageFile
    network: NetworkSettings
    read_code: bool
    names: AskedNames | None = None  # in the second pass, which reads nothing else
    # A worker on this machine shares the cache and the credentials. One on a cluster gets neither.
    cache: Path | None = None
    credentials: Credentials | None = field(default=None, repr=False)


@dataclass(frozen=True)
class CrawlOutcome:
    """The cache rows that a worker made of one file, or else its error."""

    file: PackageFile
    sha256: str = ""
    rows: Mapping[str, bytes] = field(default_factory=dict)
    bytes_fetched: int = 0
    error: str | None = None
    exit_code: int = 0


@dataclass
class CrawlResult:
    """How many files were read or were known already, and what failed."""

    read: int = 0
    known: int = 0
    bytes_fetched: int = 0
    failures: dict[str, str] = field(default_factory=dict)  # a file or a project -> why it was not read
    exit_code: int = 0

    def fail(self, subject: str, cause: object, exit_code: int) -> None:
        """Record that a file or a project was not read. The highest exit code wins."""
        self.failures[subject] = str(cause)
        self.exit_code = max(self.exit_code, exit_code)


def read_everything(job: CrawlJob) -> CrawlOutcome:
    """Read a file's listing, its objects and each further fact that applies. Errors go in the outcome."""
    with ExitStack() as stack:
        cache = job.cache or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        session = stack.enter_context(Session(cache, job.network))
        session.http.credentials = job.credentials or session.http.credentials
        wheel = package_of(session, job.file)
        try:
            sha256 = wheel.archive.sha256()
            if job.names:
                job.names.look_up(wheel)
            else:
                _read_facts(wheel, read_code=job.read_code)
            rows = session.database.values(wheel.archive.key)
        except AbisolveError as error:
            return CrawlOutcome(job.file, error=str(error), exit_code=error.exit_code)
        return CrawlOutcome(job.file, sha256, rows, session.http.bytes_fetched)


def _read_facts(wheel: StoredPackage, *, read_code: bool) -> None:
    listing = wheel.listing
    wheel.prefetch(listing.objects)
    for path in listing.objects:
        wheel.object(path)
    if wheel.file.is_conda:
        wheel.link("")  # its payload also gives its links and its metadata
    for kind, extractor in EXTRACTORS.items():
        scans_for_objects = extractor.scans_code and not extractor.applies
        is_wanted = read_code and listing.has_python if scans_for_objects else wheel.file.is_wheel
        if is_wanted and (extractor.applies(wheel) if extractor.applies else listing.objects):
            for path in extractor.modules(wheel) if extractor.modules else [""]:
                wheel.fact(kind, path)


def _worker_failure(job: CrawlJob, cause: object) -> CrawlOutcome:
    return CrawlOutcome(job.file, error=f"its worker failed: {cause}", exit_code=AccessError.exit_code)


def on_this_machine(jobs: Sequence[CrawlJob], workers: int) -> Iterator[CrawlOutcome]:
    """Run jobs on local processes, and yield each outcome. A job whose process dies is tried again.

    Processes and not threads, because decoding symbols holds the interpreter's lock.
    """
    waiting, crashes = deque(jobs), Counter[CrawlJob]()
    while waiting:
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)
        running: dict[Future[CrawlOutcome], CrawlJob] = {}
        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    running[pool.submit(read_everything, waiting[0])] = waiting[0]
                    waiting.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    outcome = future.result()
                    del running[future]
                    yield outcome
        except BrokenExecutor:
            crashes.update(running.values())
            waiting.extend(job for job in running.values() if crashes[job] < _ATTEMPTS)
            yield from (
                _worker_failure(job, "the process died") for job in running.values() if crashes[job] >= _ATTEMPTS
            )
        finally:
            if running:
                for process in list((pool._processes or {}).values()):
                    process.kill()
            pool.shutdown()


def _follow_parent() -> None:
    """Make a worker ignore Ctrl-C, which its parent handles, and exit when its parent does."""

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, args=(multiprocessing.parent_process(),), daemon=True).start()


def on_a_cluster(jobs: Sequence[CrawlJob], at_once: int, address: str) -> Iterator[CrawlOutcome]:
    """Run jobs on a dask cluster, and yield each outcome.

    The scheduler gives a dead worker's jobs to another. Results come back here, so workers keep nothing.
    """
    try:
        import distributed  # an optional dependency
    except ImportError:
        raise InputError("--scheduler needs dask: install abisolve with the extra `distributed`") from None
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=15, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler {display(address)} is not an address such as tcp://host:8786") from error
    except OSError as error:
        raise AccessError(f"cannot reach the dask scheduler at {display(address)}") from error
    with client:
        waiting, finished = deque(jobs), dask.as_completed(loop=client.loop)
        running: dict[Any, CrawlJob] = {}
        while waiting or running:
            while waiting and len(running) < at_once:
                future = client.submit(read_everything, waiting[0], pure=False)
                running[future] = waiting.popleft()
                finished.add(future)
            future = next(finished)
            job = running.pop(future)
            try:
                outcome = future.result()
            except Exception as error:  # dask raises here whatever went wrong on the worker
                if client.status != "running":
                    raise AccessError(f"lost the dask scheduler at {display(address)}; run again to resume") from error
                outcome = _worker_failure(job, repr(error))
            yield outcome
