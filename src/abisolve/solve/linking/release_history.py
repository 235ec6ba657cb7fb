"""Whether a project's other releases have a library that is missing, so that a solve could get it."""

from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

from abisolve.model.filenames import is_platform_wheel
from abisolve.model.files import PackageFile
from abisolve.model.installation import is_installed
from abisolve.model.object_names import library_name
from abisolve.model.package import CandidatePackage, Package
from abisolve.packages.repository import Repository

_NEAR_RELEASES = 8
_LIKELY_RELEASES = 200
_LISTINGS_AT_ONCE = 8


class ReleaseHistory:
    """The analysis's `History`, from a repository. It records each question, for the cache to ask again."""

    def __init__(
        self, repository: Repository, files: Mapping[str, PackageFile], absent_before: Collection[str] = ()
    ) -> None:
        """`absent_before` are libraries that an installed environment lacks already. No index is searched for them."""
        self._absent_before = absent_before
        self.questions: dict[tuple[Any, ...], None] = {}
        self._repository = repository
        self._files = files

    def has_elsewhere(self, package: Package, soname: str, likely: bool) -> bool:
        self.questions[package.name, soname, likely] = None
        return self._is_elsewhere(self._files[package.name], soname, likely)

    def newest(self, project: str) -> CandidatePackage | None:
        self.questions[project,] = None
        found = self._repository.project(project)
        files = (file for version in found.versions if not version.is_prerelease for file in found.files(version))
        file = next((file for file in files if file.is_wheel and file.yanked is None), None)
        return self._repository.package(file) if file else None

    def answer(self, name: str, *question: Any) -> object:
        """Today's answer to one of the `questions`, as a JSON value."""
        if question:
            return self._is_elsewhere(self._files[name], *question)
        return getattr(self.newest(name), "identity", None)

    def _is_elsewhere(self, current: PackageFile, soname: str, likely: bool) -> bool:
        if is_installed(current):
            # No index need have this project, so another version of the library in it is proof enough.
            if likely or soname in self._absent_before:
                return likely
        elif current.source is None:
            return False
        project = self._repository.project(current.name)
        place = sum(version > current.version for version in project.versions)
        others = (
            file
            for _, version in sorted(enumerate(project.versions), key=lambda pair: abs(pair[0] - place))
            for file in project.files(version)
            if file != current and is_platform_wheel(file.filename)
        )
        if not (likely or current.version.is_prerelease):
            others = (file for file in others if not file.version.is_prerelease)
        files = list(islice(others, _LIKELY_RELEASES if likely else _NEAR_RELEASES))
        for start in range(0, len(files), _LISTINGS_AT_ONCE):
            wheels = map(self._repository.package, files[start : start + _LISTINGS_AT_ONCE])
            listings = self._repository.session.lookups.map(lambda wheel: wheel.listing, wheels)
            if any(library_name(path) == library_name(soname) for listing in listings for path in listing.objects):
                return True
        return False
