"""Run jobs, a bounded number at a time, on local processes or on a dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from typing import Any

from abisolve.model.errors import AccessError, InputError
from abisolve.model.urls import display
from abisolve.operations.crawling.reading import CrawlJob, CrawlOutcome, read_everything

_ATTEMPTS = 3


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
        import distributed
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
