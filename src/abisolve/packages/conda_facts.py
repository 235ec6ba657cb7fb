"""A conda package's facts. Its list of files costs one small read, and anything more costs its whole payload."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from abisolve.facts.store import codec
from abisolve.formats.archives.byte_source import ByteSource
from abisolve.formats.archives.metadata import parse_metadata
from abisolve.index.remote import RemoteFile
from abisolve.model.errors import CorruptError
from abisolve.model.facts import CondaInfo, Links, Listing, Metadata, Unreadable
from abisolve.model.filenames import CONDA_PREFIX, normal_name, parse_version, split_conda_filename
from abisolve.model.package import Fact
from abisolve.model.package_file import FileKind, PackageFile
from abisolve.model.urls import filename_of
from abisolve.packages.stored import StoredPackage

if TYPE_CHECKING:
    from abisolve.facts.extract.package_contents import Files
    from abisolve.formats.archives.conda_package import CondaArchive


def conda_file(url: str, sha256: str | None, size: int | None = None) -> PackageFile:
    filename = filename_of(url)
    name, label, _ = split_conda_filename(filename)
    version = parse_version(label) or Version("0")
    name = CONDA_PREFIX + name
    return PackageFile(url, name, version, filename, sha256, size, kind=FileKind.CONDA, conda_version=label)


def provided(conda_name: str, label: str, distributions: Sequence[str]) -> dict[str, Version]:
    """The Python projects in a package, the one that it is named after first."""
    release, found = parse_version(label), {}
    for name, _, text in (distribution.rpartition("-") for distribution in distributions):
        stated = parse_version(text)
        # A build from a checkout calls itself 0.18.0a0+9bed85d, or 0.0.0. The channel knows which release it is.
        is_vague = not stated or not any(stated.release)
        is_same = release and (is_vague or (stated and Version(stated.base_version) == Version(release.base_version)))
        found[normal_name(name)] = (release if is_same else stated) or Version("0")
    return dict(sorted(found.items(), key=lambda pair: pair[0] not in normal_name(conda_name)))


class CondaPackage(StoredPackage):
    """A conda package. It takes the name of its Python project, if it has one, so that rules apply to it."""

    _payload: Future[None] | None = None

    @cached_property
    def projects(self) -> dict[str, Version]:
        return provided(*split_conda_filename(self.file.filename)[:2], self.info.distributions)

    @property
    def name(self) -> str:
        return next(iter(self.projects), self.file.name)

    def as_files(self) -> list[PackageFile]:
        """The candidates that it gives a solve: its file, then a companion for each further project in it."""
        files = [replace(self.file, name=name, version=version) for name, version in self.projects.items()]
        first, *others = files or [self.file]
        kind = FileKind.CONDA_COMPANION
        return [first, *(replace(file, url=f"{file.url}#{file.name}", filename="", kind=kind) for file in others)]

    @property
    def info(self) -> CondaInfo:
        return self._record(CondaInfo, lambda: self._read_info()[1])

    @property
    def listing(self) -> Listing:
        return self._record(Listing, lambda: self._read_info()[0])

    @property
    def metadata(self) -> Metadata:
        """Its metadata for the analysis. Any symbol index is trusted for it, since reading it costs a download."""
        return self._indexed_metadata or self.stated_metadata

    @cached_property
    def _indexed_metadata(self) -> Metadata | None:
        return self._load(Metadata, "Metadata", self.archive.indexed) if self.projects else None

    @property
    def stated_metadata(self) -> Metadata:
        return self._from_payload(Metadata) if self.projects else Metadata(self.name, self.version, None, (), ())

    def link(self, path: str) -> str | None:
        return self._from_payload(Links).targets.get(path)

    def prefetch(self, paths: Iterable[str]) -> None:
        for path in paths:
            if not (self._stored(Links) if path in self.listing.links else self._is_stored(path)):
                self._reading[path] = self._start_payload()

    def read_only(self, paths: Iterable[str]) -> None:
        """Read some objects, of a package whose others are unlikely to be needed.

        These bytes are not checked against the package's hash. So an object that seems damaged is left to the payload.
        """
        wanted = {path for path in paths if path in self.listing.objects and not self._is_stored(path)}
        if wanted:
            found = self.archive.read(lambda source: self._open(source).read_objects(wanted))
            sound = (path for path, facts in found.items() if not isinstance(facts, Unreadable))
            self._save_objects({path: codec.pack_object(found[path]) for path in sound})

    def _from_payload(self, kind: type[Fact]) -> Fact:
        def read() -> Any:
            self._start_payload().result()
            return self._records[kind.__name__]

        return self._record(kind, read)

    def _start_payload(self) -> Future[None]:
        listing = self.listing
        with self._lock:
            if self._payload is None:
                self._payload = self._session.readers.submit(self._read_payload, listing)
            return self._payload

    def _read_info(self) -> tuple[Listing, CondaInfo]:
        records = self.archive.read(lambda source: self._open(source).read_info(), RemoteFile.fetch_end)
        self._save(*records, identity=codec.pack([self.file.filename, None]))
        return records

    def _read_payload(self, listing: Listing) -> None:
        with self._session.working_on(f"reading {self.file}"):
            objects, links, fields = self.archive.read_whole(lambda source: self._open(source).read_payload(listing))
        try:
            metadata = parse_metadata(fields)
        except CorruptError:
            metadata = Metadata(self.file.name, self.version, None, (), ())
        absent = Unreadable("the package lists it and does not hold it")
        self._save_objects({path: codec.pack_object(objects.get(path, absent)) for path in listing.objects})
        self._save(metadata, links)

    def _with_files(self, use: Callable[[Files], Any]) -> Any:
        return self.archive.read_whole(lambda source: self._open(source).with_files(use))

    def _open(self, source: ByteSource) -> CondaArchive:
        from abisolve.formats.archives.conda_package import CondaArchive  # keeps tarfile out of a warm run

        return CondaArchive(source, self.file.filename, self._session.database.folder)
