"""A wheel's facts, read lazily, member by member, and kept in the store."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from abisolve.facts.store import codec
from abisolve.formats.archives.byte_source import ByteSource
from abisolve.formats.archives.metadata import MAX_METADATA_BYTES, parse_metadata
from abisolve.index.http import Reply
from abisolve.index.remote import ENDING_BYTES, SMALL_FILE, RemoteFile, ending_digest
from abisolve.model.errors import AccessError, CorruptError
from abisolve.model.facts import Listing, Metadata, Unreadable, may_be_read
from abisolve.packages.stored import StoredPackage

if TYPE_CHECKING:
    from abisolve.formats.archives.wheel import Wheel
    from abisolve.formats.archives.zips import ZipMember


class WheelPackage(StoredPackage):
    """A wheel, of which only the directory and the members that are asked for are fetched."""

    _wheel: Wheel | None = None  # its directory is decoded once, since each of its Python modules may be asked for

    @property
    def metadata(self) -> Metadata:
        """Its metadata: from the cache, or the index's `.metadata` file, or else the wheel itself."""
        return self._record(Metadata, lambda: self._read_core_metadata() or self._read_directory()[0])

    @property
    def has_metadata(self) -> bool:
        """Whether its metadata is stored, so that asking for it costs no request."""
        return self._stored(Metadata) is not None

    @property
    def objects_read(self) -> list[str]:
        """The objects that this run has had to fetch."""
        return list(self._reading)

    @property
    def listing(self) -> Listing:
        return self._record(Listing, lambda: self._read_directory()[1])

    def prefetch(self, paths: Iterable[str]) -> None:
        """Start to read these members, in parallel."""
        with self._lock:
            wanted = [path for path in paths if path not in self._reading and not self._is_stored(path)]
            if not wanted:
                return
            try:
                batches = self._with_files(lambda wheel: wheel.batches(wanted))
            except AccessError as error:
                self._use_stale_objects(wanted, error)
                return
            self._session.report(f"reading {self.file}", len(self._objects), len(self._objects) + len(wanted))
            for batch in batches:
                future = self._session.readers.submit(self._read_objects, batch)
                self._reading.update(dict.fromkeys(batch, future))

    def _read_core_metadata(self) -> Metadata | None:
        """The metadata from the index's `.metadata` file (PEP 658).

        None if that is missing, wrong or not served, which is no error: the wheel has the same text.
        """

        def consume(reply: Reply) -> bytes:
            return reply.read(MAX_METADATA_BYTES) if reply.status == 200 else b""

        expected = self.file.metadata_sha256
        if expected is None or self.archive.path:
            return None
        address, mark, query = self.file.url.partition("?")
        data = self._session.http.get_optional(f"{address}.metadata{mark}{query}", consume)
        with suppress(CorruptError):
            if data and expected in ("", hashlib.sha256(data).hexdigest()):
                self._save(metadata := parse_metadata(data))
                return metadata
        return None

    def _read_directory(self) -> tuple[Metadata, Listing]:
        """Read the zip directory, and cache the metadata and the listing that it leads to."""

        def read(source: ByteSource) -> tuple[Metadata, Listing]:
            wheel = self._open(source)
            metadata, listing = self._records.get("Metadata") or wheel.metadata(self.name), wheel.listing()
            self.archive.size = source.size
            ending = ending_digest(source.size, source.read(max(source.size - ENDING_BYTES, 0), ENDING_BYTES))
            others = {"identity": codec.pack([self.file.filename, ending])}
            if listing.objects:
                kept = [entry for entry in wheel.directory if may_be_read(entry.name)]
                others["directory"] = codec.pack([source.size, kept])
            self._save(metadata, listing, **others)
            if isinstance(source, RemoteFile) and source.sha256:
                if not self._objects and self._records.keys() == {"Metadata", "Listing"}:  # no index was used yet
                    self.archive.overrule_indexes()
                if source.size > SMALL_FILE:
                    self._read_everything(listing)
            return metadata, listing

        return self.archive.read(read, RemoteFile.fetch_end)

    def _read_everything(self, listing: Listing) -> None:
        """Cache the facts of a wheel that had to be downloaded, so that no later run has to do that again."""
        # These imports keep the extractors out of a warm run.
        from abisolve.facts.extract import read_applicable_facts
        from abisolve.facts.extract.code_hints import CodeHints

        read_applicable_facts(self)
        if listing.objects:
            self.prefetch(listing.objects)
            for path in listing.objects:
                self.object(path)
            self.fact(CodeHints)

    def _with_files(self, use: Callable[[Wheel], Any]) -> Any:
        rows = self._wheel.directory if self._wheel else None
        if rows is None and (directory := codec.unpack(self.archive.load("directory"))):
            self.archive.size, rows = directory

        def read(source: ByteSource) -> Any:
            if not (self._wheel and self._wheel.is_in(source)):
                return use(self._open(source, rows))
            return use(self._wheel)

        return self.archive.read(read, None if rows else RemoteFile.fetch_end)

    def release(self) -> None:
        super().release()
        self._wheel = None

    def _read_objects(self, batch: Mapping[str, ZipMember]) -> None:
        """Read and cache some objects. If one seems damaged, it is read again from a checked download."""
        from abisolve.formats.archives.wheel import read_objects  # as in `_open`

        def read(source: ByteSource) -> dict[str, tuple[bytes, bool]]:
            return {
                path: (codec.pack_object(facts), isinstance(facts, Unreadable) and facts.damage != "not-elf")
                for path, facts in read_objects(source, batch)
            }

        with self.archive.opened() as source:
            found = read(source)
            if any(damaged for _, damaged in found.values()) and self.archive.refetch(source):
                found = read(source)
        self._save_objects({path: packed for path, (packed, _) in found.items()})
        total = len(self._objects.keys() | self._reading.keys())
        self._session.report(f"reading {self.file}", len(self._objects), total)

    def _open(self, source: ByteSource, directory: Iterable[Sequence[Any]] | None = None) -> Wheel:
        from abisolve.formats.archives.wheel import Wheel  # keeps zipfile out of a warm run

        wheel = self._wheel = Wheel(source, directory, None if self.archive.path else self._session.readers)
        return wheel
