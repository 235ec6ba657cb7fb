"""One installed distribution, read from disk and never imported."""

import copy
import errno
import hashlib
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self, cast
from urllib.parse import unquote

from packaging.version import Version

from abisolve.facts.extract import EXTRACTORS
from abisolve.facts.store import codec
from abisolve.formats.archives.byte_source import LocalFile
from abisolve.formats.archives.listings import make_listing, zip_fingerprint
from abisolve.model.errors import disk_errors
from abisolve.model.facts import (
    Listing,
    Metadata,
    ObjectFacts,
    Unreadable,
    is_object_name,
    is_python_source,
    may_be_read,
)
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.installation import Provenance
from abisolve.model.package import Fact
from abisolve.model.package_file import FileKind, PackageFile
from abisolve.model.urls import at_commit, is_vcs
from abisolve.targets.hosts.this_machine import DiskObjects
from abisolve.util.caching import cached_method

_BLOCK_BYTES = 1 << 20


def fingerprint(path: Path) -> str:
    """The fingerprint of a file on disk, as a zip archive would give it."""
    crc = size = 0
    with disk_errors(f"cannot read {path}"), open(path, "rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            crc, size = zlib.crc32(block, crc), size + len(block)
    return zip_fingerprint(crc, size)


class InstalledPackage:
    """A `CandidatePackage` whose files are on disk. It also serves the extractors as their `Files`."""

    provenance = Provenance.INDEX
    url: str | None = None  # the path or URL that it was installed from
    object_hashes: Mapping[str, str] = {}  # the hash that RECORD gives for each object
    # For a conda package only:
    depends: list[str] | None = None  # the names of the packages that it needs
    conda_name: str | None = None
    companions: Sequence["InstalledPackage"] = ()  # the further Python projects in it; they are given no files
    project_version: Version | None = None  # its project's version, which conda may spell otherwise

    def __init__(self, site: Path, metadata: Metadata, paths: Iterable[str], disk: DiskObjects) -> None:
        self.name: str = normal_name(metadata.name)
        self.version = metadata.version
        self.metadata = metadata
        self.site = site
        self._disk = disk
        self.located: dict[str, Path] = {}  # the files that no record lists, and where they really are
        self._sizes: dict[str, int] = {}
        self._marks: list[int] = []  # what changes when one of its files is edited or replaced
        self.paths = list(paths)  # as its record lists them, whether or not they are still there
        self._measure(self.paths)

    def with_files(self, located: Mapping[str, Path]) -> Self:
        """A copy that counts files from elsewhere as if they were at these paths. No fact may have been asked for."""
        other = copy.copy(self)
        other.located, other._sizes, other._marks = dict(located), dict(self._sizes), list(self._marks)
        other._measure(located)
        return other

    def as_from_wheel(self) -> "InstalledPackage":
        """A conda package of a Python project, as if pip had installed it. Its Python names can then be read."""
        metadata = self.metadata._replace(version=str(self.file.version))
        return InstalledPackage(self.site, metadata, self.paths, self._disk)

    def place(self, path: str) -> Path:
        """Where one of its files is."""
        return self.located.get(path) or self.site / path

    def fingerprint(self, path: str) -> str:
        return fingerprint(self.place(path))

    def _measure(self, paths: Iterable[str]) -> None:
        for path in paths:
            try:
                if may_be_read(path):
                    status = os.stat(self.located.get(path) or os.path.join(self.site, path))
                    self._sizes[path] = status.st_size
                    # Not the time of its last change of status, which each new hard link from uv's cache moves.
                    self._marks += status.st_ino, status.st_mtime_ns
                else:
                    self._sizes[path] = 0
            except (OSError, ValueError) as error:
                # missing_files.py reports one that is gone.
                if getattr(error, "errno", None) == errno.ELOOP and is_object_name(path):
                    self._sizes[path] = 0  # a symlink loop, which is reported as unreadable

    @property
    def is_conda(self) -> bool:
        """Whether conda installed it."""
        return self.depends is not None

    @cached_property
    def listing(self) -> Listing:
        # Whoever claims a path, there is one file at it.
        listing = make_listing(self._sizes, lambda path: os.path.realpath(self.place(path)))
        if not self.is_conda:
            return listing
        objects = {path: real for path, real in listing.objects.items() if not self.place(path).is_symlink()}
        links = {path: real for path, real in listing.objects.items() if path not in objects}
        has_python = any(map(is_python_source, self._sizes))
        return listing._replace(objects=objects, links=links, has_python=has_python, is_conda=True)

    def link(self, path: str) -> str | None:
        return os.readlink(self.place(path))

    @cached_method
    def object(self, path: str) -> ObjectFacts:
        return self._disk.read(str(self.place(path))) or Unreadable("it cannot be opened")

    @cached_method
    def fact(self, kind: type[Fact], path: str = "") -> Fact:
        extractor, database = EXTRACTORS[kind], self._disk.database
        key, name = f"disk:{self.identity}", codec.record_name(kind, extractor.version, path)
        if (plain := codec.unpack(database.get(key, name))) is not None:
            return codec.record_from(kind, plain)
        record = extractor.run(self, self, path)
        database.put(key, [(name, codec.pack(codec.to_plain(record)))])
        return cast(Fact, record)

    @cached_property
    def file(self) -> PackageFile:
        """A stand-in for its wheel, so that a solve can choose to keep it."""
        version = self.project_version or parse_version(self.version) or Version("0")
        filename = f"{self.name}-{version}-{'here' if self._has_objects() else 'any'}.whl"
        source = "" if self.provenance is Provenance.INDEX else None
        return PackageFile(
            f"installed:{self.name}", self.name, version, filename, source=source, kind=FileKind.INSTALLED
        )

    @property
    def has_known_modules(self) -> bool:
        """Whether its Python files were found. Those of an editable may be known to its import hook alone."""
        return bool(self.located) or self.provenance not in (Provenance.EDITABLE, Provenance.UNRECORDED)

    @property
    def is_unlisted(self) -> bool:
        """Whether it may have shared objects that its records do not list, as in an editable's build folder."""
        return self.provenance in (Provenance.EDITABLE, Provenance.UNRECORDED) and not self._has_objects()

    def _has_objects(self) -> bool:
        return any(map(is_object_name, self._sizes))

    def came_from(self, file: PackageFile) -> bool:
        """Whether it was installed from this path or URL. A repository may be at another commit."""
        address = at_commit(file.url, "").partition("#")[0].partition("+")[2][:-1] if is_vcs(file.url) else file.url
        return self.url is not None and unquote(self.url).rstrip("/") == unquote(address).rstrip("/")

    @cached_property
    def identity(self) -> str:
        stamps = map(self._disk.stamp, self.listing.objects.values())
        return hashlib.sha256(repr([self.metadata, self._sizes, self._marks, *stamps]).encode()).hexdigest()

    def release(self) -> None:
        pass

    def holds(self, top: str) -> bool:
        """Whether it installed this file or folder of site-packages."""
        return top in self._sizes or top in self.listing.directories

    def prefetch(self, paths: Iterable[str]) -> None:
        pass

    def file_sizes(self) -> Mapping[str, int]:
        return self._sizes

    def open(self, path: str) -> LocalFile:
        return LocalFile(self.place(path))

    def read_files(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        for path in paths:
            with disk_errors(f"cannot read {self.place(path)}"):
                yield path, self.place(path).read_bytes()
