"""What a project's other releases show: which of them has a missing library, and which was current on a date."""

from collections.abc import Collection, Mapping
from datetime import date, timedelta
from itertools import islice
from typing import Any

from abisolve.model.faults import Fault
from abisolve.model.filenames import is_platform_wheel
from abisolve.model.object_names import library_name
from abisolve.model.package import CandidatePackage, Package
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Cause
from abisolve.packages.repository import Repository

_NEAR_RELEASES = 8
_LIKELY_RELEASES = 200
_LISTINGS_AT_ONCE = 8
Series = tuple[int, ...]
_EARLY = timedelta(days=14)  # an extension often appears just before the release that it was built for


class ReleaseHistory:
    """The analysis's `History`, from a repository. It records each question, for the cache to ask again."""

    def __init__(
        self, repository: Repository, files: Mapping[str, PackageFile], absent_before: Collection[str] = ()
    ) -> None:
        """`absent_before` are libraries that an installed environment lacks already. No index is searched for them."""
        self._repository, self._files, self._absent_before = repository, files, absent_before
        self.questions: dict[tuple[Any, ...], None] = {}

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
        if current.is_installed:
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


def dated(guess: Fault, files: Mapping[str, PackageFile], repository: Repository) -> Fault | None:
    """A guess with its cause, if the extension is from the time of another series of its provider. Otherwise None."""
    provider = files[guess.providers[0]]
    current = contemporaries(files[guess.package], provider.name, repository)
    if not current or provider.version.release[:2] in current or provider.version.is_devrelease:
        return None
    then = f"{provider.name} {'.'.join(map(str, current[-1]))}"
    return guess._replace(cause=Cause.OTHER_ERA(then=then, present=str(provider)))


def contemporaries(file: PackageFile, name: str, repository: Repository) -> list[Series]:
    """The series of a project that were current when a file was published, newest first. Empty if nothing is dated."""
    published, found = _day(file), []
    if published is None or file.version.is_devrelease:
        return []
    provider = repository.finder.as_installers_see(name)
    for version in sorted((v for v in provider.versions if not v.is_prerelease), reverse=True):
        first = min(filter(None, map(_day, provider.of_any_date(version))), default=None)
        if first and first <= published + _EARLY:
            found.append(version.release[:2])
            if first <= published:
                return list(dict.fromkeys(found))
    return []


def _day(file: PackageFile) -> date | None:
    try:
        return date.fromisoformat((file.uploaded or "")[:10])
    except ValueError:
        return None
