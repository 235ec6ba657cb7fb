"""A wheel, local or remote. Its members are fetched on demand, and none is run or unpacked."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from functools import partial
from typing import Any

from packaging.utils import canonicalize_name

from abisolve.formats.archives import zips
from abisolve.formats.archives.byte_source import ByteSource
from abisolve.formats.archives.listings import make_listing, normal_member_name, object_facts, zip_fingerprint
from abisolve.formats.archives.metadata import parse_metadata
from abisolve.formats.archives.zips import ZipMember
from abisolve.formats.binary.random_access import Image
from abisolve.model.errors import CorruptError
from abisolve.model.facts import Listing, Metadata, ObjectFacts

# From <prefix>/lib/pythonX.Y/site-packages to where each kind of data goes.
_SCHEMES = {"purelib": "", "platlib": "", "data": "../../..", "scripts": "../../../bin", "headers": "../../../include"}


def installed_path(name: str) -> str:
    """Where a member is installed, relative to site-packages."""
    path = normal_member_name(name) if name.startswith("/") or "./" in name or "//" in name else name
    parts = path.split("/", 2)
    if len(parts) == 3 and parts[0].endswith(".data") and parts[1] in _SCHEMES:
        return posixpath.join(_SCHEMES[parts[1]], parts[2])
    return path


class Wheel:
    """A wheel's members by installed path. It is also the `Files` of an extractor."""

    def __init__(
        self, source: ByteSource, directory: Iterable[Sequence[Any]] | None = None, pool: Executor | None = None
    ) -> None:
        """`directory` has the fields of each `ZipMember`, from an earlier reading. Without it, they are read.

        With a `pool`, files that lie apart are fetched at once.
        """
        self._source, self._pool = source, pool
        self.directory = zips.read_directory(source) if directory is None else list(map(ZipMember._make, directory))
        self._entries = {installed_path(entry.name): entry for entry in self.directory}
        self._sizes = {path: entry.size for path, entry in self._entries.items()}

    def is_in(self, source: ByteSource) -> bool:
        """Whether it reads from this very source."""
        return source is self._source

    def metadata(self, project: str) -> Metadata:
        """Its core metadata. `project` chooses among several .dist-info folders."""
        found = [path for path in self._entries if path.endswith(".dist-info/METADATA") and path.count("/") == 1]
        if len(found) > 1:
            found = [path for path in found if canonicalize_name(path.partition("-")[0]) == project]
        if len(found) != 1:
            raise CorruptError("it does not have exactly one .dist-info/METADATA file")
        return parse_metadata(self._read(self._entries[found[0]], found[0]))

    def listing(self) -> Listing:
        """What it installs. An object's fingerprint is its CRC and its size."""
        entries = self._entries
        return make_listing(self.file_sizes(), lambda path: zip_fingerprint(entries[path].crc, entries[path].size))

    def batches(self, paths: Iterable[str]) -> list[dict[str, ZipMember]]:
        """Split members into groups that are best read together."""
        groups = zips.neighbours(self._entries[path] for path in paths)
        return [{installed_path(entry.name): entry for entry in group} for group in groups]

    def open(self, path: str) -> nullcontext[Image]:
        return nullcontext(zips.open_member(self._source, self._entries[path]))

    def file_sizes(self) -> Mapping[str, int]:
        return self._sizes

    def read_files(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        def fetched(batch: dict[str, ZipMember]) -> dict[str, ZipMember]:
            zips.prefetch(self._source, list(batch.values()))
            return batch

        batches = self.batches(paths)
        for batch in self._pool.map(fetched, batches) if self._pool and len(batches) > 1 else map(fetched, batches):
            for path, entry in batch.items():
                yield path, self._read(entry, entry.name)

    def _read(self, entry: ZipMember, name: str) -> bytes:
        """A whole member. Errors start with `name`."""
        try:
            return zips.read_member(self._source, entry)
        except CorruptError as error:
            raise CorruptError(f"{name}: {error}") from error


def read_objects(source: ByteSource, batch: Mapping[str, ZipMember]) -> Iterator[tuple[str, ObjectFacts]]:
    """The facts of each object in one of `Wheel.batches`."""
    zips.prefetch(source, list(batch.values()))
    for path, entry in batch.items():
        yield path, object_facts(partial(zips.open_member, source, entry))
