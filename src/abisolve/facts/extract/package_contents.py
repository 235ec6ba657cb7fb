"""The input of an extractor: a package, and access to its files."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from abisolve.formats.binary.random_access import Image
from abisolve.model.facts import MAX_SOURCE_BYTES, SharedObject, is_object_name, is_python_source
from abisolve.model.object_names import basename
from abisolve.model.package import Package


class Files(Protocol):
    """The files of a wheel, a conda package or an installed distribution, by their paths from site-packages."""

    def file_sizes(self) -> Mapping[str, int]:
        """The sizes of at least the files that `may_be_read`."""

    def read_files(self, paths: Iterable[str]) -> Iterable[tuple[str, bytes]]:
        """Some small files, whole, in whichever order is cheapest."""

    def open(self, path: str) -> AbstractContextManager[Image]:
        """Random access to a file of any size."""


class Contents(NamedTuple):
    package: Package
    files: Files
    path: str = ""  # the module in question, for a fact about one module

    def python_paths(self) -> set[str]:
        """The Python files that are small enough to be read."""
        sizes = self.files.file_sizes()
        return {path for path, size in sizes.items() if is_python_source(path) and size <= MAX_SOURCE_BYTES}

    def oversized_paths(self) -> set[str]:
        """The Python files that are too large to be read. Each may load anything in its package."""
        sizes = self.files.file_sizes()
        return {path for path, size in sizes.items() if is_python_source(path) and size > MAX_SOURCE_BYTES}

    def object_names(self) -> set[str]:
        """The file names of all its shared objects."""
        return {basename(path) for path in self.files.file_sizes() if is_object_name(path)}


def shared_objects(package: Package) -> dict[str, SharedObject]:
    """Those of a package's objects that can be read, by path."""
    return {path: facts for path in package.listing.objects if isinstance(facts := package.object(path), SharedObject)}
