"""The loader model, applied to files from the sources."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from abisolve.catalog.repository import Repository
from abisolve.catalog.wheels import WheelPackage
from abisolve.files import PackageFile
from abisolve.link.environment import Environment, Model
from abisolve.link.judge import judge, judge_pair
from abisolve.link.names import basename, module_path, stem
from abisolve.link.protocols import Package
from abisolve.link.report import Fault, Report, Standing, Unknown
from abisolve.link.roles import is_foreign

_NEAR_RELEASES = 8
_LIKELY_RELEASES = 200
_LISTINGS_AT_ONCE = 4


def unchecked(files: Iterable[PackageFile], target: str | None = None) -> tuple[Unknown, ...]:
    """What the loader model cannot see: sources and, on a target that it does not model, every platform wheel."""
    found = []
    for file in files:
        if not file.is_wheel:
            kind = "a source tree" if file.is_tree else "an sdist"
            found.append(Unknown(file.name, f"it is {kind}, so whatever it compiles was not checked"))
        elif target and not file.filename.endswith("-any.whl"):
            found.append(Unknown(file.name, f"its native code was not checked: {target}"))
    return tuple(found)


class Linker:
    def __init__(self, repository: Repository, model: Model) -> None:
        self._repository = repository
        self._model = model
        self._wheel = repository.readers.wheel
        self._in_memory: set[WheelPackage] = set()
        self._standings: dict[tuple[PackageFile, str], Standing] = {}

    def check(
        self,
        files: Mapping[str, PackageFile],
        requires: Mapping[str, Sequence[str]],
        everything: bool = False,
    ) -> Report:
        wheels = self._listed(file for file in files.values() if file.is_wheel)
        self._keep_in_memory(wheels)
        report = judge(self._model, wheels, requires, self, everything=everything)
        return replace(report, unknown=report.unknown + unchecked(files.values()))

    def pair(self, user: PackageFile, provider: PackageFile, earlier: Sequence[Fault]) -> Sequence[Fault]:
        if not (user.is_wheel and provider.is_wheel):
            return ()
        wheels = self._listed([user, provider])
        self._keep_in_memory(wheels)
        return judge_pair(self._model, wheels[0], wheels[1], earlier)

    def has_object(self, file: PackageFile, path: str) -> bool:
        objects = self._wheel(file).listing.objects if file.is_wheel else ()
        return stem(module_path(path)) in {stem(module_path(own)) for own in objects}

    def is_native(self, file: PackageFile) -> bool:
        objects = self._wheel(file).listing.objects if file.is_wheel else ()
        return not all(is_foreign(path, self._model.host.runtime) for path in objects)

    def standing(self, file: PackageFile, path: str) -> Standing:
        if (file, path) not in self._standings:
            self._standings[file, path] = standing(self._model, self._wheel(file), path)
        return self._standings[file, path]

    def has_elsewhere(self, package: Package, soname: str, likely: bool) -> bool:
        assert isinstance(package, WheelPackage)
        own = package.file
        if own.source is None:
            return False
        project = self._repository.project(own.name)
        place = project.versions.index(own.version)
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

    def newest(self, project: str) -> Package | None:
        found = self._repository.project(project)
        files = (file for version in found.versions if not version.is_prerelease for file in found.files(version))
        return next((self._wheel(file) for file in files if file.is_wheel and file.yanked is None), None)

    def _listed(self, files: Iterable[PackageFile]) -> list[WheelPackage]:
        wheels = [self._wheel(file) for file in files]
        unread = [wheel for wheel in wheels if not wheel.has_listing()]
        list(self._repository.readers.session.lookups.map(lambda wheel: wheel.listing, unread))
        return wheels

    def _keep_in_memory(self, wheels: Sequence[WheelPackage]) -> None:
        """Drop the decoded tables of the files that these replace."""
        names = {wheel.name for wheel in wheels}
        replaced = {wheel for wheel in self._in_memory if wheel.name in names}.difference(wheels)
        for wheel in replaced:
            wheel.release()
        self._in_memory = (self._in_memory - replaced).union(wheels)


def standing(model: Model, package: Package, path: str) -> Standing:
    return Environment(model, [package], {}).roles(package).standing(path)
