"""`abisolve crawl`: read the wheels of named projects into the cache, and perhaps publish them as a symbol index."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from abisolve.data.rules_file import load_rules
from abisolve.facts.store.index_writer import write_index
from abisolve.facts.store.project_files import cached_projects, indexed_projects, joined, unreadable_objects
from abisolve.facts.store.symbol_index import MANIFEST
from abisolve.index.sources import read_sources
from abisolve.model.errors import AbisolveError, AccessError, InputError
from abisolve.model.package_file import PackageFile
from abisolve.model.request import Settings
from abisolve.model.results import ProgressCallback
from abisolve.operations.crawling import workers
from abisolve.operations.crawling.asked_names import names_asked_of
from abisolve.operations.crawling.group_files import CrawlGroup, files_to_crawl
from abisolve.operations.crawling.workers import CRAWLED, CrawlJob, CrawlOutcome, CrawlResult, reader_versions
from abisolve.operations.opening import open_session
from abisolve.packages.repository import archive_of, package_of
from abisolve.packages.session import Session
from abisolve.packages.symbol_indexes import open_index
from abisolve.targets.python_choice import choose_python

_LOOKED_UP = "looked up"  # the row with a digest of the Python names that have been looked up in a file


@dataclass(frozen=True, kw_only=True)
class CrawlRequest:
    """What to crawl, with how many workers, and where to write the symbol index, if anywhere."""

    groups: Sequence[CrawlGroup]
    output: Path | None = None
    workers: int | None = None
    connections: int = 8
    scheduler: str | None = None
    settings: Settings = field(default_factory=Settings)


def crawl(request: CrawlRequest, progress: ProgressCallback | None = None) -> CrawlResult:
    """Read each requested file that the cache lacks. A failure is recorded in the result, and the rest goes on."""
    if request.connections < 1 or (request.workers is not None and request.workers < 1):
        raise InputError("--workers and --connections must be at least 1")
    result = CrawlResult()
    # What another index says of a file is no substitute for reading it.
    settings = replace(request.settings, symbol_index=(), no_symbol_index=True)
    sources, rules = read_sources(settings, choose_python(settings).real), load_rules(settings.rules)
    with open_session(sources, progress, request.connections) as session:
        database = session.database
        files = (file for group in request.groups for file in files_to_crawl(group, session, sources, result))
        hashes: dict[PackageFile, str] = {}
        unread = []
        for file in dict.fromkeys(files):
            try:
                archive = archive_of(session, file)
                if database.values(archive.key).get(CRAWLED) != reader_versions():
                    unread.append(file)
                else:
                    hashes[file] = archive.sha256()
                    result.known += 1
            except AbisolveError as error:
                result.fail(file.filename, error, error.exit_code)
        # Code is not searched for libraries in a package whose rule lists what it opens.
        jobs = [CrawlJob(file, session.http.settings, rules.package(file.name).opens is None) for file in unread]
        for outcome in _run("crawling", jobs, request, session, result):
            # One transaction, so that a crawl that is killed leaves each file whole or unmarked.
            database.put(f"sha256:{outcome.sha256}", [*outcome.rows.items(), (CRAWLED, reader_versions())])
            archive_of(session, outcome.file).learn_hash(outcome.sha256)
            hashes[outcome.file] = outcome.sha256
            result.read += 1
        _look_up_names([file for file in hashes if file.is_wheel], request, session, result)
        crawled = set(hashes.values())
        result.failures |= unreadable_objects(database, crawled)
        if request.output is not None:
            known = [cached_projects(database, crawled.__contains__)]
            if result.exit_code == AccessError.exit_code and (request.output / MANIFEST).is_file():
                # An outage must not empty an index that is in use.
                known.append(indexed_projects([open_index(session, str(request.output))]))
            write_index(request.output, joined(known))
    return result


def _look_up_names(files: Sequence[PackageFile], request: CrawlRequest, session: Session, result: CrawlResult) -> None:
    """Read the modules of these wheels from which the others take Python names, unless that was done for the same."""
    jobs, marks = [], {}
    for package, names in names_asked_of([package_of(session, file) for file in files]):
        job = CrawlJob(package.file, session.http.settings, False, names)
        marks[job.file] = hashlib.sha256(repr([reader_versions(), names]).encode()).digest()
        if archive_of(session, job.file).load(_LOOKED_UP) != marks[job.file]:
            jobs.append(job)
    for outcome in _run("looking up names", jobs, request, session, result):
        archive_of(session, outcome.file).save({**outcome.rows, _LOOKED_UP: marks[outcome.file]})


def _run(
    task: str, jobs: Sequence[CrawlJob], request: CrawlRequest, session: Session, result: CrawlResult
) -> Iterator[CrawlOutcome]:
    """Run jobs on local processes or on a cluster, and yield each success as it comes. Failures go in `result`."""
    usual = request.connections if request.scheduler else os.cpu_count() or 1
    count = min(request.workers or usual, request.connections, max(len(jobs), 1))
    network = replace(session.http.settings, connections=request.connections // count)
    jobs = [replace(job, network=network) for job in jobs]
    if request.scheduler:
        outcomes = workers.on_a_cluster(jobs, count, request.scheduler)
    else:
        local = [replace(job, cache=session.database.folder, credentials=session.http.credentials) for job in jobs]
        outcomes = workers.on_this_machine(local, count)
    session.report(task, 0, len(jobs))
    for done, outcome in enumerate(outcomes, 1):
        result.bytes_fetched += outcome.bytes_fetched
        if outcome.error:
            result.fail(outcome.file.filename, outcome.error, outcome.exit_code)
        else:
            yield outcome
        session.report(task, done, len(jobs))
