"""Read all the facts of one file, which is the unit of work of a crawl, and add up the outcomes."""

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from abisolve.facts.extract import EXTRACTORS
from abisolve.facts.store.codec import record_name
from abisolve.index.credentials import Credentials
from abisolve.index.network import NetworkSettings
from abisolve.model.errors import AbisolveError
from abisolve.model.facts import READER_VERSIONS
from abisolve.model.files import PackageFile
from abisolve.packages.repository import package_of
from abisolve.packages.session import Session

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
            listing = wheel.listing
            wheel.prefetch(listing.objects)
            for path in listing.objects:
                wheel.object(path)
            if job.file.is_conda:
                wheel.link("")  # its payload also gives its links and its metadata
            for kind, extractor in EXTRACTORS.items():
                is_wanted = job.read_code and listing.has_python if extractor.scans_code else job.file.is_wheel
                if is_wanted and (extractor.applies(wheel) if extractor.applies else listing.objects):
                    for path in extractor.modules(wheel) if extractor.modules else [""]:
                        wheel.fact(kind, path)
            rows = session.database.values(wheel.archive.key)
        except AbisolveError as error:
            return CrawlOutcome(job.file, error=str(error), exit_code=error.exit_code)
        return CrawlOutcome(job.file, sha256, rows, session.http.bytes_fetched)
