"""`abisolve crawl`: read the wheels of named projects into the cache, and perhaps publish them as a symbol index."""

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
from abisolve.model.rules import Rules
from abisolve.operations.crawling import workers
from abisolve.operations.crawling.group_files import CrawlGroup, files_to_crawl
from abisolve.operations.crawling.workers import CRAWLED, CrawlJob, CrawlOutcome, CrawlResult, reader_versions
from abisolve.operations.opening import open_session
from abisolve.packages.repository import archive_of
from abisolve.packages.session import Session
from abisolve.packages.symbol_indexes import open_index
from abisolve.targets.python_choice import choose_python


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
        hashes, unread = set(), []
        for file in dict.fromkeys(files):
            try:
                archive = archive_of(session, file)
                if database.values(archive.key).get(CRAWLED) != reader_versions():
                    unread.append(file)
                else:
                    hashes.add(archive.sha256())
                    result.known += 1
            except AbisolveError as error:
                result.fail(file.filename, error, error.exit_code)
        session.report("crawling", 0, len(unread))
        for done, outcome in enumerate(_read(unread, request, session, rules), 1):
            result.bytes_fetched += outcome.bytes_fetched
            if outcome.error:
                result.fail(outcome.file.filename, outcome.error, outcome.exit_code)
            else:
                # One transaction, so that a crawl that is killed leaves each file whole or unmarked.
                database.put(f"sha256:{outcome.sha256}", [*outcome.rows.items(), (CRAWLED, reader_versions())])
                archive_of(session, outcome.file).learn_hash(outcome.sha256)
                hashes.add(outcome.sha256)
                result.read += 1
            session.report("crawling", done, len(unread))
        result.failures |= unreadable_objects(database, hashes)
        if request.output is not None:
            known = [cached_projects(database, hashes.__contains__)]
            if result.exit_code == AccessError.exit_code and (request.output / MANIFEST).is_file():
                # An outage must not empty an index that is in use.
                known.append(indexed_projects([open_index(session, str(request.output))]))
            write_index(request.output, joined(known))
    return result


def _read(
    files: Sequence[PackageFile], request: CrawlRequest, session: Session, rules: Rules
) -> Iterator[CrawlOutcome]:
    """Read the files on local processes or on a cluster, and yield each outcome as it comes."""
    usual = request.connections if request.scheduler else os.cpu_count() or 1
    count = min(request.workers or usual, request.connections, max(len(files), 1))
    network = replace(session.http.settings, connections=request.connections // count)
    # Code is not searched in a package whose rule lists what it opens.
    jobs = [CrawlJob(file, network, read_code=rules.package(file.name).opens is None) for file in files]
    if request.scheduler:
        return workers.on_a_cluster(jobs, count, request.scheduler)
    local = [replace(job, cache=session.database.folder, credentials=session.http.credentials) for job in jobs]
    return workers.on_this_machine(local, count)
