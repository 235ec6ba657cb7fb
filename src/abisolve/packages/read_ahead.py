"""Fetch what a solve is likely to need next, so that it waits for the network once and not once for each file.

A guess only fills the cache. It has no effect on any result, and its failures show when the file is really needed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import dropwhile, islice

from packaging.specifiers import SpecifierSet

from abisolve.index.credentials import origin
from abisolve.index.finder import ProjectReleases
from abisolve.model.facts import Metadata
from abisolve.model.object_names import is_same_object
from abisolve.model.package_file import PackageFile
from abisolve.packages.session import Session
from abisolve.packages.wheel_facts import WheelPackage

_GROWTH = 3  # releases that are read ahead, for each one that has been tried
_MOST_RELEASES = 32
_MOST_MODULES = 8
_FREE_BYTES = 4 << 20  # what may be spent on guesses at once. One release of torch costs more


class ReadAhead:
    """Starts the speculative downloads of one repository. `projects` are those that it has looked up."""

    def __init__(self, session: Session, projects: Mapping[str, Future[ProjectReleases]]) -> None:
        self._session, self._projects = session, projects
        self.is_on = session.http.settings.reads_ahead and not session.http.settings.offline
        self._described: dict[str, dict[PackageFile, None]] = defaultdict(dict)  # those whose metadata was asked for
        self._judged: dict[str, dict[PackageFile, None]] = defaultdict(dict)
        self._started: set[tuple[str, PackageFile]] = set()
        self.scan: Callable[[WheelPackage], object] | None = None  # reads what a judge will ask of each chosen wheel

    def likeliest(self, name: str, specifier: SpecifierSet, follow: Callable[[Metadata], None] | None) -> None:
        """Once a project's page is there, fetch the metadata of its likeliest file, and hand that to `follow`."""

        def read() -> None:
            project = self._projects[name].result()
            versions = specifier.filter(project.versions, prereleases=project.allows_prereleases or None)
            file = next((file for version in versions for file in project.files(version) if file.yanked is None), None)
            if file and self._is_cheap(file):
                wheel = self._wheel(file)
                metadata = wheel.metadata
                if follow:
                    follow(metadata)
                # A wheel whose metadata came from a side file is not touched until it is chosen.
                if self.scan and wheel.archive.bytes_fetched and (wheel.archive.size or 0) <= _FREE_BYTES:
                    self._session.scanners.submit(self.scan, wheel)

        self._session.lookups.submit(read)

    def metadata_after(self, file: PackageFile) -> None:
        """Note that a file's metadata is wanted. If the solve is going back, fetch that of the next releases."""
        earlier = self._note(self._described[file.name], file)
        if earlier and not self._wheel(file).has_metadata:
            self._start("metadata", file, _GROWTH * (len(earlier) + 1), lambda wheel: wheel.metadata)

    def objects_after(self, file: PackageFile) -> None:
        """Note that a file is to be judged. If other releases were, fetch the same objects of the next ones."""
        earlier = self._note(self._judged[file.name], file)
        model = self._wheel(earlier[-1]) if earlier else None
        if model and (cost := model.archive.bytes_fetched):
            # Where a release costs many bytes, one or two are read ahead once the scan has proved to be a long one.
            count = max(min(_GROWTH * (len(earlier) + 1), _FREE_BYTES // cost), min(len(earlier) // 3, 2))
            self._start("objects", file, count, partial(_read_like, model.objects_read, list(model.facts_read)))

    def _note(self, asked: dict[PackageFile, None], file: PackageFile) -> list[PackageFile]:
        """Add a new remote wheel to those that were asked for, and return the earlier ones."""
        if file in asked or not (self.is_on and file.source and file.name in self._projects and self._is_cheap(file)):
            return []
        asked[file] = None
        return list(asked)[:-1]

    def _start(self, what: str, file: PackageFile, count: int, read: Callable[[WheelPackage], object]) -> None:
        for other in filter(self._is_cheap, islice(self._older(file), min(count, _MOST_RELEASES))):
            if (what, other) not in self._started:
                self._started.add((what, other))
                self._session.lookups.submit(read, self._wheel(other))

    def _older(self, file: PackageFile) -> Iterator[PackageFile]:
        """The best file of each release that a solve would try after this one."""
        project = self._projects[file.name].result()
        for version in islice(dropwhile(file.version.__ne__, project.versions), 1, None):
            if file.version.is_prerelease or not version.is_prerelease:
                yield from (best for best in project.files(version)[:1] if best.yanked is None)

    def _is_cheap(self, file: PackageFile) -> bool:
        """Whether a file can be read in parts. A guess must not cost a whole download, or the hashing of one."""
        is_remote_wheel = file.is_wheel and file.url.startswith(("http:", "https:"))
        return is_remote_wheel and origin(file.url) not in self._session.http.without_ranges

    def _wheel(self, file: PackageFile) -> WheelPackage:
        return self._session.shared(file, partial(WheelPackage, self._session, file))


def _read_like(paths: Sequence[str], facts: Sequence[tuple[type, str]], wheel: WheelPackage) -> None:
    """Start to read those of a wheel's objects and Python modules that were read of another release."""
    from abisolve.facts.extract.names.module_names import ModuleNames  # keeps the extractors out of a warm run

    wheel.prefetch([path for path in wheel.listing.objects if any(is_same_object(path, other) for other in paths)])
    for path in [path for kind, path in facts if kind is ModuleNames][:_MOST_MODULES]:
        wheel.fact(ModuleNames, path)
