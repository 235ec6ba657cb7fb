"""The files that the indexes and find-links offer for a project, best first."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import BuildTag
from packaging.version import Version

from abisolve.data.standard_library import PYTHON_MINORS
from abisolve.index.pages import Pages
from abisolve.index.simple import Link, link_of, rows_of
from abisolve.index.sources import Route, Sources
from abisolve.model.errors import InputError
from abisolve.model.filenames import is_for_python, nightly_date, parse_version, wheel_rank
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Rejection, Remark
from abisolve.model.urls import display, filename_of
from abisolve.util.caching import cached_method
from abisolve.util.grouping import grouped

_USUAL_WHEEL = re.compile(r"[^t]-manylinux.*x86_64")  # the readers know the most about these
Rank = tuple[bool, bool, int, BuildTag]
LinkPages = Callable[[str], Iterable[str]]  # for a project, the URLs of pages or folders of links that may have it


class ReleaseLinks(NamedTuple):
    """The files that one source has of one release."""

    source: str
    version: str  # as their names spell it
    rows: bytes  # packed; `rows_of` reads them
    base: str  # the URL that the links are relative to


class Locations(NamedTuple):
    """Where projects are looked for. The URLs have no credentials."""

    indexes: tuple[str, ...] = ()  # the main index first
    link_pages: Sequence[LinkPages] = ()  # find-links, and the like
    routes: tuple[Route, ...] = ()


class FileFilter(NamedTuple):
    """The conditions that a file must meet: the target's tags and Python, and pip's selection options."""

    tags: Mapping[str, int]  # the lower, the better
    python: Version
    options: Sources
    cutoffs: Mapping[str, datetime | None]  # in place of --exclude-newer, by a project's name or a source's URL

    def cutoff(self, name: str, source: str) -> datetime | None:
        """The first moment that is too new for a project's files from one source."""
        return self.cutoffs.get(name, self.cutoffs.get(source, self.options.exclude_newer))


def _covers(names: set[str], exceptions: set[str], name: str) -> bool:
    """Whether an option such as `--no-binary` holds for a project that its opposite may exempt."""
    return name not in exceptions and (name in names or ":all:" in names)


@lru_cache(maxsize=1024)
def supports_python(requires_python: str | None, python: Version) -> bool:
    """Whether a `Requires-Python` admits this version. A malformed one does."""
    try:
        return not requires_python or SpecifierSet(requires_python).contains(python, prereleases=True)
    except InvalidSpecifier:
        return True  # as pip does


class ProjectReleases:
    """One project's releases. Files are judged only for the versions that someone asks about."""

    def __init__(
        self, name: str, offers: Sequence[ReleaseLinks], file_filter: FileFilter, absences: Sequence[tuple[str, int]]
    ) -> None:
        self.name, self.python = name, file_filter.python
        self.absences = absences  # the indexes that do not have it, each with its HTTP status
        self.note: Remark | None = None  # why some sources were passed over
        options = file_filter.options
        self.allows_prereleases = _covers(options.all_releases, options.only_final, name)
        self.last_resort: str | None = None  # a source whose versions come after all others
        self._file_filter = file_filter
        self.bans_wheels = _covers(options.no_binary, options.only_binary, name)
        self._bans_sdists = _covers(options.only_binary, options.no_binary, name)
        self._offers: dict[Version, list[ReleaseLinks]] = {}
        only_final = _covers(options.only_final, options.all_releases, name)
        for offer in offers:
            if (version := parse_version(offer.version)) and not (only_final and version.is_prerelease):
                self._offers.setdefault(version, []).append(offer)

    @cached_property
    def versions(self) -> list[Version]:
        """Every version that is listed, best first. Some may have no usable file."""
        versions = sorted(self._offers, reverse=True)
        if self.last_resort:
            versions.sort(key=lambda version: all(offer.source == self.last_resort for offer in self._offers[version]))
        if "--prefer-binary" in self._file_filter.options.switches:
            versions.sort(key=lambda version: not any(file.is_wheel for file in self.files(version)))
        return versions

    @cached_method
    def files(self, version: Version) -> list[PackageFile]:
        """The usable files of a version, best first."""
        return [file for file in self.of_any_date(version) if not self._is_too_new(file)]

    @cached_method
    def of_any_date(self, version: Version) -> list[PackageFile]:
        """As `files`, whatever --exclude-newer says. They are the files that pip and uv would see."""
        ranked = [pair for pair in self._judged(version) if not isinstance(pair, Remark)]
        return [file for _, file in sorted(ranked, key=lambda pair: pair[0], reverse=True)]

    def _is_too_new(self, file: PackageFile) -> bool:
        limit = self._file_filter.cutoff(self.name, str(file.source))
        return bool(limit and (moment := self.published(file)) and moment >= limit)

    def published(self, file: PackageFile) -> datetime | None:
        """When a file appeared. A copy with no upload time is as old as the same file on another source."""
        copies = (
            link.uploaded
            for _, link in self._links(file.version)
            if filename_of(link.url) == file.filename and len({link.sha256, file.sha256} - {None}) < 2
        )
        return _moment(file.uploaded or next(filter(None, copies), None), file.filename)

    @cached_method
    def first_upload(self, version: Version) -> datetime | None:
        """When the first file of a release appeared, for any target."""
        moments = (_moment(link.uploaded, filename_of(link.url)) for _, link in self._links(version))
        return min(filter(None, moments), default=None)

    def upload_times(self, source: str | None = None) -> list[datetime]:
        """All that are given for its files, by one source or by any."""
        links = (link for version in self._offers for place, link in self._links(version) if source in (None, place))
        return list(filter(None, (_moment(link.uploaded, filename_of(link.url)) for link in links)))

    def all_links(self) -> Iterator[tuple[Version, str, Link]]:
        """Each link, with its version and its source."""
        return ((version, *pair) for version in self._offers for pair in self._links(version))

    def any_wheel(self, version: Version) -> PackageFile | None:
        """A wheel of a release, of any date: the target's, or else one for another Python or system."""
        if usable := next((file for file in self.of_any_date(version) if file.is_wheel), None):
            return usable
        links = ((filename_of(link.url), source, link) for source, link in self._links(version))
        wheels = [found for found in links if found[0].endswith(".whl")]
        if not wheels:
            return None
        _, source, link = max(wheels, key=lambda found: (bool(_USUAL_WHEEL.search(found[0])), found[0]))
        return self._file(version, source, link)

    @cached_method
    def wheels_for_other_pythons(self, version: Version) -> dict[int, PackageFile]:
        """For a release with no wheel for the target's Python, one for each version of CPython on its platform."""
        if self.bans_wheels or any(file.is_wheel for file in self.files(version)):
            return {}
        platforms, found = {tag.rpartition("-")[2] for tag in self._file_filter.tags}, {}
        for source, link in self._links(version):
            file = self._file(version, source, link)
            for minor in PYTHON_MINORS if file.is_wheel else ():
                is_allowed = supports_python(link.requires_python, Version(f"3.{minor}.99"))
                if is_allowed and is_for_python(file.filename, minor, platforms) and not self._is_too_new(file):
                    found[minor] = file
        return {} if self.python.minor in found else dict(sorted(found.items()))

    def _file(self, version: Version, source: str, link: Link) -> PackageFile:
        stated = link.sha256, link.size, link.uploaded, link.yanked, link.metadata_sha256
        return PackageFile(link.url, self.name, version, filename_of(link.url), *stated, source=source)

    def filenames(self, version: Version) -> list[str]:
        """The names of a release's files for any target, but for those that are too new."""
        found = []
        for source, link in self._links(version):
            filename, limit = filename_of(link.url), self._file_filter.cutoff(self.name, source)
            if not (limit and (moment := _moment(link.uploaded, filename)) and moment >= limit):
                found.append(filename)
        return found

    def _links(self, version: Version) -> Iterator[tuple[str, Link]]:
        """Each link of a version, with its source."""
        for offer in self._offers.get(version, ()):
            yield from ((offer.source, link) for row in rows_of(offer.rows) if (link := link_of(row, offer.base)))

    def sources(self) -> set[str]:
        """The indexes and find-links that list it."""
        return {offer.source for offers in self._offers.values() for offer in offers}

    def rejections(self, version: Version) -> tuple[Remark, ...]:
        """Why a release has no file of use: the reasons of those that came nearest."""
        judged = (pair for pair in self._judged(version) if isinstance(pair, Remark) or self._is_too_new(pair[1]))
        reasons = dict.fromkeys(pair if isinstance(pair, Remark) else Rejection.TOO_NEW() for pair in judged)
        return tuple(reason for reason in reasons if reason.kind is not Rejection.OTHER_PLATFORM) or tuple(reasons)

    def _judged(self, version: Version) -> Iterator[tuple[Rank, PackageFile] | Remark]:
        """Each file of a version with its rank, or else the reason that it is of no use. Dates are not looked at."""
        for offer in self._offers.get(version, ()):
            spelling = parse_version(offer.version) or version  # 1.0 equals 1.0.0, and each file keeps its spelling
            for row in rows_of(offer.rows):
                filename = filename_of(row[0].strip())
                wheel = filename.endswith(".whl")
                rank = wheel_rank(filename, self._file_filter.tags) if wheel else (0, ())
                if isinstance(rank, Rejection):
                    yield rank()
                elif self.bans_wheels if wheel else self._bans_sdists:
                    yield Rejection.NO_BINARY() if wheel else Rejection.ONLY_BINARY()
                elif (link := link_of(row, offer.base)) is None:
                    yield Rejection.BAD_LINK()
                elif not supports_python(link.requires_python, self._file_filter.python):
                    yield Rejection.OTHER_PYTHON(wanted=link.requires_python)
                else:
                    stated = link.sha256, link.size, link.uploaded, link.yanked, link.metadata_sha256
                    file = PackageFile(link.url, self.name, spelling, filename, *stated, source=offer.source)
                    yield (link.yanked is None, wheel, *rank), file


def _moment(uploaded: str | None, filename: str) -> datetime | None:
    """An upload time, parsed. A nightly's version gives one where its index does not."""
    try:
        moment = datetime.fromisoformat(uploaded or str(nightly_date(filename)))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def no_upload_times(source: str, subject: object) -> InputError:
    """The error for an index or a conda channel on which a cut-off can have no effect."""
    return InputError(
        f"{display(source)} gives no upload times, so --exclude-newer cannot tell whether {subject} is too new\n"
        "hint: use a source that gives them, or drop the cut-off and pin the versions that you want"
    )


@dataclass(eq=False)
class Finder:
    """Finds a project's releases on every source, as pip does. Of two equal files, the earlier source's wins."""

    pages: Pages
    locations: Locations
    file_filter: FileFilter

    def __post_init__(self) -> None:
        self._flat_pages: dict[str, dict[str, list[ReleaseLinks]]] = {}  # by URL, and then by project
        self._optional_pages: set[str] = set()
        self._lock = threading.Lock()
        self.forbidding: set[str] = set()  # the indexes that answered 403 for a project that they lack

    def project(self, name: str) -> ProjectReleases:
        """A project's releases: from the index that it is routed to, or else from the usual sources."""
        routes = [route for route in self.locations.routes if route.project == name]
        general = [route for route in self.locations.routes if route.project is None]
        for route in routes or sorted(general, key=lambda route: route.is_last):
            if route.is_last and self._unrouted(name).versions:
                break
            url = route.url
            offers, absences = (self._on_flat_page(url, name), []) if route.is_flat else self.offers(name, [url])
            if offers or route.project:
                project = ProjectReleases(name, offers, self.file_filter, absences)
                project.note = Rejection.ONE_INDEX(index=display(url), backend=None)
                return project
        return self._unrouted(name)

    def _unrouted(self, name: str) -> ProjectReleases:
        """The releases of a project that no route claims. `BackendFinder` overrides this."""
        return self.as_installers_see(name)

    @cached_method
    def as_installers_see(self, name: str) -> ProjectReleases:
        """A project's releases on all the indexes and find-links, whatever the routes or the backend."""
        offers, absences = self.offers(name, self.locations.indexes)
        return ProjectReleases(name, offers + self.flat_offers(name), self.file_filter, absences)

    def offers(self, name: str, indexes: Sequence[str]) -> tuple[list[ReleaseLinks], list[tuple[str, int]]]:
        """A project's releases on these indexes, and the HTTP status of each index that lacks it."""
        offers, absences = [], []
        for index in indexes:
            page = self.pages.project(index, name)
            for (project, version), rows in page.releases.items():
                if project == name:
                    offers.append(ReleaseLinks(index, version, rows, page.url))
            if page.status == 403:
                self.forbidding.add(index)
            if page.status != 200:
                absences.append((display(index), page.status))
        return offers, absences

    def flat_offers(self, name: str) -> list[ReleaseLinks]:
        """A project's releases on all the pages and folders of links."""
        urls = (url for pages_for in self.locations.link_pages for url in pages_for(name))
        return [offer for url in urls for offer in self._on_flat_page(url, name)]

    def is_flat(self, source: str) -> bool:
        """Whether a file's source is a page or a folder of links, and not an index."""
        return source in self._flat_pages or source in self._optional_pages

    def on_optional_page(self, url: str, name: str) -> list[ReleaseLinks]:
        """A project's releases on a page that need not exist, such as a publisher's for one torch."""
        self._optional_pages.add(url)
        return [
            ReleaseLinks(url, version, rows, page.url)
            for page in self.pages.optional(url)
            for (project, version), rows in page.releases.items()
            if project == name
        ]

    def _on_flat_page(self, url: str, name: str) -> list[ReleaseLinks]:
        with self._lock:  # several projects are looked up at once, and the page is read for the first
            if url not in self._flat_pages:
                page = self.pages.flat(url)
                self._flat_pages[url] = grouped(
                    (project, ReleaseLinks(url, version, rows, page.url))
                    for (project, version), rows in page.releases.items()
                )
        return self._flat_pages[url].get(name, [])
