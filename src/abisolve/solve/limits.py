"""The limits that a strategy adds to a request when it solves that request again."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from packaging.version import Version

from abisolve.model.facts import Metadata
from abisolve.model.package_file import PackageFile
from abisolve.packages.repository import Repository
from abisolve.resolve.fallbacks import is_fallback
from abisolve.resolve.problem import OnDisk, Pin

Release = Any  # a version without its local part, or conda's version. Those of one project can be ordered and hashed


class Range(NamedTuple):
    """The versions that one project may have. It acts like a line in a constraints file."""

    name: str
    specifier: str  # such as `<2`
    place: str  # where a refusal says that it comes from
    is_conda: bool = False
    is_required: bool = False  # it acts like a requirement, and so adds the project


class Limits(NamedTuple):
    """All that a strategy can add to a request."""

    ranges: Sequence[Range] = ()
    releases: Mapping[str, frozenset[Release]] = {}  # all that some projects may take; conda's have CONDA_PREFIX
    undeclared: Sequence[tuple[str, str]] = ()  # each a project, and another that it imports without requiring it
    pins: Mapping[str, Pin] = {}  # versions that stay if they can, besides those of the earlier lock
    earlier: Mapping[str, PackageFile] = {}  # a solution whose wheels must not give way to sdists
    taken: Collection[tuple[str, Version]] | None = None  # what several targets chose when solved separately
    on_disk: Mapping[str, OnDisk] = {}  # the installed distributions, and which of them may change
    conda_files: Mapping[str, PackageFile] = {}  # the conda packages that the wheels go on top of
    conda_requires: Mapping[str, Sequence[str]] = {}
    built: Mapping[PackageFile, PackageFile] = {}  # the wheels that take the place of some sources
    rebuilt: Collection[str] = ()  # installed projects that must be built again from their sources
    keeps_conda_modules: bool = False  # no module of those may be given up
    replaces_conda: bool = False  # a wheel overwrites one of those that does not meet a requirement
    keeps_sdists: bool = False  # none gives way to conda's build of its project
    # The sdists that will give way to one. They count as requiring nothing, so that none is built to learn that.
    is_placeholder: Callable[[Repository, PackageFile], bool] | None = None


def release_of(version: Version) -> Version:
    """A version without its local part: torch 2.3.1+cpu on Linux agrees with 2.3.1 on macOS."""
    return Version(version.public) if version.local else version


class LimitedSource:
    """A repository without the files that some limits rule out. It is a `PackageSource`."""

    def __init__(self, repository: Repository, limits: Limits) -> None:
        self._repository, self._limits = repository, limits
        self.expect = repository.expect
        self.allows_prereleases, self.why_none = repository.allows_prereleases, repository.why_none
        self.tried: set[PackageFile] = set()  # those whose metadata was asked for

    def metadata(self, file: PackageFile) -> Metadata:
        self.tried.add(file)
        is_placeholder = self._limits.is_placeholder
        if is_placeholder and not (file.is_binary or file.is_conda) and is_placeholder(self._repository, file):
            return Metadata(file.name, file.release, None, (), ())
        return self._repository.metadata(file)

    def installable(self, name: str, url: str) -> PackageFile:
        file = self._repository.installable(name, url)
        return self._limits.built.get(file, file)

    def versions(self, name: str) -> Sequence[Version]:
        allowed, versions = self._limits.releases.get(name), self._repository.versions(name)
        return versions if allowed is None else [version for version in versions if release_of(version) in allowed]

    def files(self, name: str, version: Version) -> Sequence[PackageFile]:
        files, before = self._repository.files(name, version), self._limits.earlier.get(name)
        if self._limits.built:
            files = [self._limits.built.get(file, file) for file in files]
        # An old NumPy takes SciPy back with it, and would otherwise take it to where it has to be compiled.
        if before and before.source:
            files = [file for file in files if not is_fallback(file, before, allow_pure=True)]
        if self._limits.taken is None:
            return files
        # One version on all targets is worth no sdist, no pre-release, and no older release without native code.
        is_taken = (name, release_of(version)) in self._limits.taken
        if before is None:
            return [file for file in files if file.is_wheel or is_taken]
        if version.is_prerelease and not (before.version.is_prerelease or self.allows_prereleases(name)):
            return files if "--pre" in self._repository.sources.switches else []
        if version < before.version and not is_taken and all(is_fallback(file, before) for file in files):
            return []
        return files
