"""A file that an index, a folder or the user offers for a project."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from packaging.version import Version


class FileKind(Enum):
    """What a `PackageFile` is. From INSTALLED on there is nothing to fetch, and the URL only tells files apart."""

    ARCHIVE = auto()  # a wheel or an sdist, as its name says
    TREE = auto()  # a folder or a repository, which has no hash
    CONDA = auto()
    INSTALLED = auto()  # a distribution in an environment, under the name of a wheel
    UNPACKED = auto()  # a distribution that waits in a folder to be installed, under the name of a wheel
    UNLOCATED_TREE = auto()  # a source tree that another tool's lock names without its location
    CONDA_COMPANION = auto()  # a further Python project in a conda package, which the first project's file brings
    FOREIGN = auto()  # a candidate of another resolver that has no wheel


class Built(NamedTuple):
    """How a wheel that abisolve compiled came about."""

    source: PackageFile
    against: tuple[PackageFile, ...]
    left_out: str = ""  # what its build should have made and did not, in words


@dataclass(frozen=True)
class PackageFile:
    """A wheel, an sdist, a source tree or a conda package. Its URL identifies it, and never holds credentials."""

    url: str
    name: str = field(compare=False)
    version: Version = field(compare=False)
    filename: str = field(compare=False)
    sha256: str | None = field(default=None, compare=False)  # as its source states it
    size: int | None = field(default=None, compare=False)
    uploaded: str | None = field(default=None, compare=False)  # ISO 8601, in UTC
    yanked: str | None = field(default=None, compare=False)  # the reason, which may be empty
    metadata_sha256: str | None = field(default=None, compare=False)  # empty: a side file with no hash
    # The index or page; empty for one that is not known, and None for a direct URL.
    source: str | None = field(default=None, compare=False)
    kind: FileKind = field(default=FileKind.ARCHIVE, compare=False)
    conda_version: str | None = field(default=None, compare=False)  # which need not be a valid Python one
    built: Built | None = field(default=None, compare=False)

    @property
    def is_tree(self) -> bool:
        """Whether it is a folder or a repository."""
        return self.kind in (FileKind.TREE, FileKind.UNLOCATED_TREE)

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl") and not self.is_tree

    @property
    def is_conda(self) -> bool:
        return self.kind in (FileKind.CONDA, FileKind.CONDA_COMPANION)

    @property
    def is_installed(self) -> bool:
        """Whether it stands for a distribution that is on disk already."""
        return self.kind is FileKind.INSTALLED

    @property
    def is_binary(self) -> bool:
        """Whether its objects can be read."""
        return self.is_wheel or self.kind is FileKind.CONDA

    @property
    def release(self) -> str:
        """Its version, as its package manager spells it."""
        return self.conda_version or str(self.version)

    def __str__(self) -> str:
        return f"{self.name} {self.release}"
