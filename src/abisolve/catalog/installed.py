"""The distributions of an installed environment, read from disk and never imported."""

from __future__ import annotations

import csv
import os
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from abisolve.archives import hints, main_import
from abisolve.archives.contents import MAX_SOURCE_BYTES, make_listing
from abisolve.archives.metadata import parse_metadata
from abisolve.errors import AccessError, CorruptError
from abisolve.facts import CodeHints, Listing, MainImport, Metadata, ObjectFacts, Unreadable
from abisolve.link.report import Unknown
from abisolve.sources.filenames import normal_name
from abisolve.targets.machine import DiskObjects


class InstalledPackage:
    def __init__(self, site: Path, metadata: Metadata, paths: Iterable[str], disk: DiskObjects) -> None:
        self.name: str = normal_name(metadata.name)
        self.version = metadata.version
        self.metadata = metadata
        self._site = site
        self._disk = disk
        self._sizes = {}
        for path in paths:
            if path.endswith(".py") or ".so" in path:
                try:
                    self._sizes[path] = os.stat(site / path).st_size
                except (OSError, ValueError):
                    continue  # another package's uninstall took it; whoever needs it will say so
            else:
                self._sizes[path] = 0

    @cached_property
    def listing(self) -> Listing:
        # Whoever claims a path, there is one file at it.
        return make_listing(self._sizes, lambda path: os.path.realpath(self._site / path))

    def object(self, path: str) -> ObjectFacts:
        return self._disk.read(str(self._site / path)) or Unreadable("it cannot be opened")

    def code_hints(self) -> CodeHints:
        return self._hints

    def main_import(self) -> MainImport:
        return self._main_import

    @cached_property
    def _hints(self) -> CodeHints:
        return hints.scan(self)

    @cached_property
    def _main_import(self) -> MainImport:
        return main_import.trace(self)

    def prefetch(self, paths: Iterable[str]) -> None:
        pass

    def python_paths(self) -> Collection[str]:
        return {path for path, size in self._sizes.items() if path.endswith(".py") and size <= MAX_SOURCE_BYTES}

    def read_python(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        for path in paths:
            try:
                yield path, (self._site / path).read_bytes()
            except OSError as error:
                raise AccessError(f"cannot read {self._site / path}: {error.strerror}") from error


def read_environment(sites: Sequence[str], disk: DiskObjects) -> tuple[list[InstalledPackage], list[Unknown]]:
    packages: dict[str, InstalledPackage] = {}
    unknown = []
    for site in map(Path, sites):
        for folder in sorted([*site.glob("*.dist-info"), *site.glob("*.egg-info")]):
            name = normal_name(folder.stem.partition("-")[0])
            if name in packages:
                continue  # an earlier folder on the path hides it
            try:
                metadata = parse_metadata((folder / "METADATA").read_bytes())
                rows = csv.reader((folder / "RECORD").read_text(encoding="utf-8", errors="replace").splitlines())
                paths = [posixpath.normpath(row[0]) for row in rows if row and not row[0].endswith(".pyc")]
                origin = folder / "direct_url.json"
                editable = origin.exists() and b'"editable":true' in origin.read_bytes().replace(b" ", b"")
            except (OSError, CorruptError, csv.Error):
                unknown.append(Unknown(name, f"{folder.name} has no readable METADATA and RECORD to list its files"))
                continue
            packages[name] = InstalledPackage(site, metadata, paths, disk)
            if editable:
                unknown.append(Unknown(name, "it is installed as editable, and its source folder was not checked"))
    return list(packages.values()), unknown
