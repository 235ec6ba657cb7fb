"""The loader model, applied to files from the sources."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from abisolve.catalog.dates import Series, contemporaries
from abisolve.catalog.repository import Repository
from abisolve.catalog.stored import StoredPackage
from abisolve.catalog.verdicts import Verdicts
from abisolve.files import PackageFile
from abisolve.link.names import basename, is_foreign, module_path, stem
from abisolve.link.report import Fault, Report, Standing, Unknown
from abisolve.solve.problem import Conflict

if TYPE_CHECKING:
    from abisolve.link.environment import Environment, Model
    from abisolve.link.protocols import Package

_NEAR_RELEASES = 8
_LIKELY_RELEASES = 200
_LISTINGS_AT_ONCE = 4
_SMALL_BYTES = 20 << 20


def unchecked(files: Iterable[PackageFile], target: str | None = None) -> tuple[Unknown, ...]:
    """What the loader model cannot see: sources and, on a target that it does not model, every platform wheel."""
    found = []
    for file in files:
        if not file.is_wheel and not file.is_conda:
            kind = "a source tree" if file.is_tree else "an sdist"
            found.append(Unknown(file.name, f"it is {kind}, so whatever it compiles was not checked"))
        elif target and not file.filename.endswith("-any.whl") and "/noarch/" not in file.url:
            found.append(Unknown(file.name, f"its native code was not checked: {target}"))
    return tuple(found)


class Linker:
    """The model is made, and its code imported, only when the cache has no answer."""

    def __init__(
        self,
        repository: Repository,
        model: Callable[[], Model],
        verdicts: Verdicts,
        suffixes: Collection[str],
        observed: Sequence[Conflict],
    ) -> None:
        """`observed` are failures that were seen in a trial."""
        self._observed = observed
        self._repository = repository
        self._model = cache(model)
        self._verdicts = verdicts
        self._suffixes = suffixes
        self._package = repository.readers.package
        self._in_memory: set[StoredPackage] = set()
        self._standings: dict[tuple[PackageFile, str], Standing] = {}

    def check(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], everything: bool = False
    ) -> Report:
        wheels = [file for file in files.values() if file.is_binary]

        def work() -> Report:
            from abisolve.link.judge import judge

            return judge(self._model(), self._opened(wheels), requires, self, everything=everything)

        queries: dict[str, Callable[..., object]] = {
            "elsewhere": lambda name, soname, likely: self._is_elsewhere(files[name], soname, likely),
            "newest": lambda project: self._identities(filter(None, [self._newest(project)])),
        }
        report = self._verdicts.judged((self._identities(wheels), requires, everything), work, queries)
        warnings = (self._dated(fault, files) if fault.basis == "guess" else fault for fault in report.warnings)
        return report._replace(
            faults=report.faults + self._seen(files),
            unknown=report.unknown + unchecked(files.values()),
            warnings=tuple(filter(None, warnings)),
        )

    def contemporaries(self, file: PackageFile, provider: str) -> Sequence[Series]:
        if not file.uploaded or file.version.is_devrelease:
            return ()
        return contemporaries(file, self._repository.finder.as_installers_see(provider))

    def _dated(self, guess: Fault, files: Mapping[str, PackageFile]) -> Fault | None:
        provider = files[guess.providers[0]]
        current = self.contemporaries(files[guess.package], provider.name)
        if not current or provider.version.release[:2] in current or provider.version.is_devrelease:
            return None
        then = f"{provider.name} {'.'.join(map(str, current[-1]))}"
        return guess._replace(
            problem=f"dates from the time of {then}, so it may not fit the C++ layouts of {provider} (a guess)"
        )

    def _seen(self, files: Mapping[str, PackageFile]) -> tuple[Fault, ...]:
        """A trial is costly, so what it showed is taken to hold for the provider's whole series."""

        def series(file: PackageFile | None) -> Series | None:
            return file.version.release[: 1 if file.name == "numpy" else 2] if file else None

        return tuple(
            fault
            for (user, *others), faults in self._observed
            if files.get(user.name) == user and all(series(files.get(other.name)) == series(other) for other in others)
            for fault in faults
        )

    def under_linked(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], name: str
    ) -> list[Fault]:
        from abisolve.link.under_linking import under_linked

        return list(under_linked(self._environment(files, requires), self._package(files[name])))

    def is_tied(self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], name: str) -> bool:
        from abisolve.link.evidence.built_against import tied_objects

        environment, package = self._environment(files, requires), self._package(files[name])
        return bool(tied_objects(environment, package, environment.roles(package).candidates))

    def _environment(self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]) -> Environment:
        from abisolve.link.environment import Environment

        return Environment(self._model(), self._opened(file for file in files.values() if file.is_binary), requires)

    def pair(self, user: PackageFile, provider: PackageFile, earlier: Sequence[Fault]) -> Sequence[Fault]:
        if not (user.is_binary and provider.is_binary):
            return ()
        if seen := self._seen({user.name: user, provider.name: provider}):
            return seen

        def work() -> Report:
            from abisolve.link.judge import judge_pair

            first, second = self._opened([user, provider])
            return Report(faults=tuple(judge_pair(self._model(), first, second, earlier)))

        return self._verdicts.judged((self._identities([user, provider]), earlier), work, {}).faults

    def _identities(self, files: Iterable[PackageFile]) -> list[str]:
        archives = [self._package(file).archive for file in files]
        unhashed = [archive for archive in archives if not archive.file.sha256]
        list(self._repository.readers.session.lookups.map(lambda archive: archive.key, unhashed))
        return [f"{archive.file.filename} {archive.key}" for archive in archives]

    def has_object(self, file: PackageFile, path: str) -> bool:
        objects = self._package(file).listing.objects if file.is_binary else ()
        return stem(module_path(path)) in {stem(module_path(own)) for own in objects}

    def is_native(self, file: PackageFile) -> bool:
        objects = self._package(file).listing.objects if file.is_binary else ()
        return not all(is_foreign(path, self._suffixes) for path in objects)

    def standing(self, file: PackageFile, path: str) -> Standing:
        if (file, path) not in self._standings:
            self._standings[file, path] = standing(self._model(), self._package(file), path)
        return self._standings[file, path]

    def has_elsewhere(self, package: Package, soname: str, likely: bool) -> bool:
        assert isinstance(package, StoredPackage)
        self._verdicts.note("elsewhere", package.name, soname, likely)
        return self._is_elsewhere(package.file, soname, likely)

    def newest(self, project: str) -> Package | None:
        self._verdicts.note("newest", project)
        file = self._newest(project)
        return self._package(file) if file else None

    def _is_elsewhere(self, own: PackageFile, soname: str, likely: bool) -> bool:
        if own.source is None:
            return False
        project = self._repository.project(own.name)
        place = sum(version > own.version for version in project.versions)
        others = (
            file
            for _, version in sorted(enumerate(project.versions), key=lambda pair: abs(pair[0] - place))
            for file in project.files(version)
            if file != own and file.is_wheel and not file.filename.endswith("-any.whl")
        )
        files = [file for file, _ in zip(others, range(_LIKELY_RELEASES if likely else _NEAR_RELEASES), strict=False)]
        return any(
            basename(path) == soname
            for start in range(0, len(files), _LISTINGS_AT_ONCE)
            for wheel in self._listed(files[start : start + _LISTINGS_AT_ONCE])
            for path in wheel.listing.objects
        )

    def _newest(self, project: str) -> PackageFile | None:
        found = self._repository.project(project)
        files = (file for version in found.versions if not version.is_prerelease for file in found.files(version))
        return next((file for file in files if file.is_wheel and file.yanked is None), None)

    def _listed(self, files: Iterable[PackageFile]) -> list[StoredPackage]:
        wheels = [self._package(file) for file in files]
        unread = [wheel for wheel in wheels if not wheel.has_listing()]
        list(self._repository.readers.session.lookups.map(lambda wheel: wheel.listing, unread))
        return wheels

    def _opened(self, files: Iterable[PackageFile]) -> list[StoredPackage]:
        """This drops the decoded tables of the files that these replace."""
        wheels = self._listed(files)
        names = {wheel.name for wheel in wheels}
        replaced = {wheel for wheel in self._in_memory if wheel.name in names}.difference(wheels)
        for wheel in replaced:
            wheel.release()
        for package in wheels:
            # Nearly every small conda library is needed, and the loader would ask for them one by one.
            if package.file.is_conda and (package.file.size or 0) < _SMALL_BYTES:
                package.prefetch(package.listing.objects)
        self._in_memory = (self._in_memory - replaced).union(wheels)
        return wheels


def standing(model: Model, package: Package, path: str) -> Standing:
    from abisolve.link.environment import Environment

    if path not in package.listing.objects:
        return "main"  # a top-level module that failed in a trial
    return Environment(model, [package], {}).roles(package).standing(path)
