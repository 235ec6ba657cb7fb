"""The other releases of a provider, which show whether it has dropped a Python name."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

from packaging.version import Version

from abisolve.index.finder import ProjectReleases
from abisolve.index.http import OfflineError
from abisolve.model.errors import AccessError
from abisolve.model.filenames import parse_version
from abisolve.model.package import Package
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import all_of, requirements_on
from abisolve.packages.repository import Repository
from abisolve.util.caching import cached_method


class ProviderReleases:
    """The analysis's `Releases`, from a repository. It records each question, for the cache to ask again."""

    def __init__(self, repository: Repository, files: Mapping[str, PackageFile]) -> None:
        self._repository, self._files = repository, files
        self.questions: dict[tuple[Any, ...], None] = {}

    def of_its_day(self, user: Package, provider: Package) -> Package | None:
        self.questions[provider.name, user.name] = None
        file = self._of_its_day(user.name, provider.name)
        if file and file.version == self._files[provider.name].version:
            return provider
        return self._opened(file)

    def has_moved_on(self, user: Package, provider: Package) -> bool:
        self.questions[provider.name, user.name] = None
        file, chosen = self._of_its_day(user.name, provider.name), self._files[provider.name].version
        length = 3 if chosen.release[:2] == (0, 0) else 2
        return file is None or file.version.release[:length] < chosen.release[:length]

    def samples(self, provider: Package) -> Iterator[Package]:
        self.questions[provider.name,] = None
        return filter(None, map(self._opened, self._samples(provider.name)))

    def nearest(self, good: Package, bad: Package, is_good: Callable[[Package], bool]) -> tuple[Package, str]:
        project, start, end = self._project(bad.name), Version(good.version), self._files[bad.name].version
        between = sorted(
            (v for v in self._versions(bad.name) if start < v < end or end < v < start), reverse=end < start
        )
        files = list(filter(None, map(project.any_wheel, between))) if project else []
        first_bad = bisect_left(files, True, key=lambda file: not is_good(self._opened(file) or good))
        last_good = (self._opened(files[first_bad - 1]) if first_bad else None) or good
        if end < start:
            return last_good, f"{bad.name}>={Version(last_good.version).public}"
        version = [*(file.version for file in files), end][first_bad]
        return last_good, f"{bad.name}<{re.sub(r'([.]0)+$', '', version.public)}"

    def answer(self, name: str, *question: Any) -> object:
        """Today's answer to one of the `questions`, as a JSON value."""
        files = [self._of_its_day(question[0], name)] if question else self._samples(name)
        return " ".join(file.filename for file in files if file)

    @cached_method
    def _of_its_day(self, user: str, name: str) -> PackageFile | None:
        if (
            user not in self._files
            or (day := self._day(self._files[user])) is None
            or not (project := self._project(name))
        ):
            return None
        stated = requirements_on(self._repository.metadata(self._files[user]), name)
        admitted = all_of(requirement.specifier for requirement, has_marker in stated if not has_marker)
        for version in admitted.filter(self._versions(name)):
            first = project.first_upload(version)
            if first and first <= day and (file := project.any_wheel(version)):
                return file
        return None

    def _day(self, file: PackageFile) -> datetime | None:
        """When a file's release appeared. A wheel that was built here has the date of its source."""
        file = file.built.source if file.built else file
        project = self._project(file.name)
        return project.first_upload(parse_version(file.version.public) or file.version) if project else None

    @cached_method
    def _samples(self, name: str) -> list[PackageFile]:
        """Of the releases with a wheel: the 1st, 2nd, 4th and so on before this one, the oldest and the newest."""
        project, chosen = self._project(name), self._files[name].version
        wheels = list(filter(None, map(project.any_wheel, self._versions(name)))) if project else []
        older = [file for file in wheels if file.version < chosen]
        newer = [file for file in wheels if file.version > chosen]
        spread = (older[(1 << n) - 1] for n in range(len(older).bit_length()))
        return list(dict.fromkeys([*spread, *older[-1:], *newer[:1]]))

    def _versions(self, name: str) -> list[Version]:
        """A project's final releases, the newest first."""
        project = self._project(name)
        return (
            sorted((version for version in project.versions if not version.is_prerelease), reverse=True)
            if project
            else []
        )

    @cached_method
    def _project(self, name: str) -> ProjectReleases | None:
        """A project's releases. None for one from a URL or a folder: its name may be private, or another project's."""
        file = self._files[name]
        if (file.built.source if file.built else file).source is None:
            return None
        try:
            return self._repository.project(name)
        except AccessError as error:
            self.do_without(name, error)
            return None

    def _opened(self, file: PackageFile | None) -> Package | None:
        """A release, if it can be read."""
        if file is None:
            return None
        from abisolve.facts.extract.names.module_names import ModuleNames  # keeps the extractors out of a warm run

        package = self._repository.package(file)
        try:
            _ = package.listing, package.fact(ModuleNames)
        except AccessError as error:
            self.do_without(file.name, error)
            return None
        return package

    def do_without(self, name: str, error: AccessError) -> None:
        """Carry on if the run is offline, or has the file without an index, as with an installed one. Else raise."""
        if not isinstance(error, OfflineError) and self._files[name].source:
            raise error
        self._repository.session.lacks_facts = True
