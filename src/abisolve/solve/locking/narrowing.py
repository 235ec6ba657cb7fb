"""The releases that one target may take in order to agree with the others."""

from collections.abc import Callable, Collection, Mapping, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.model.facts import Metadata
from abisolve.model.filenames import is_platform_wheel
from abisolve.model.files import PackageFile
from abisolve.model.remarks import Remark
from abisolve.packages.repository import Repository


def release_of(version: Version) -> Version:
    """A version without its local part: torch 2.3.1+cpu on Linux agrees with 2.3.1 on macOS."""
    return Version(version.public) if version.local else version


class NarrowedSource:
    """A repository without the files that a target must not take only to agree. It is a `PackageSource`.

    A wheel never gives way to an sdist, native code never to an older pure release, and a final release never to a
    pre-release.
    """

    def __init__(
        self,
        repository: Repository,
        alone: Mapping[str, PackageFile],
        taken: Collection[tuple[str, Version]],
        limits: Mapping[str, Collection[Version]],
    ) -> None:
        """`alone` are the target's own files. `taken` are the releases that any target chose by itself."""
        self._repository, self._alone, self._taken, self._limits = repository, alone, taken, limits

    def versions(self, name: str) -> Sequence[Version]:
        allowed, versions = self._limits.get(name), self._repository.versions(name)
        return versions if allowed is None else [version for version in versions if release_of(version) in allowed]

    def files(self, name: str, version: Version) -> Sequence[PackageFile]:
        files, own = self._repository.files(name, version), self._alone.get(name)
        is_taken = (name, release_of(version)) in self._taken
        if own is None:
            return [file for file in files if file.is_wheel or is_taken]
        if version.is_prerelease and not (own.version.is_prerelease or self.allows_prereleases(name)):
            return files if "--pre" in self._repository.sources.switches else []
        is_native = any(is_platform_wheel(file.filename) for file in files)
        if is_platform_wheel(own.filename) and version < own.version and not (is_native or is_taken):
            return []
        return [file for file in files if file.is_wheel or not own.is_wheel]

    def installable(self, name: str, url: str) -> PackageFile:
        return self._repository.installable(name, url)

    def metadata(self, file: PackageFile) -> Metadata:
        return self._repository.metadata(file)

    def allows_prereleases(self, name: str) -> bool:
        return self._repository.allows_prereleases(name)

    def expect(self, name: str, specifier: SpecifierSet, follow: Callable[[Metadata], None] | None = None) -> None:
        self._repository.expect(name, specifier, follow)

    def why_none(self, name: str, specifier: SpecifierSet) -> Remark:
        return self._repository.why_none(name, specifier)
