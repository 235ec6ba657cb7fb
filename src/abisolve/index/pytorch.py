"""PyTorch's index: its channels and backends, and which projects are taken from it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import NamedTuple

from packaging.version import Version

from abisolve.data.project_names import TORCH, TORCH_INDEX_BUILDS
from abisolve.index.finder import Finder, ProjectReleases, ReleaseLinks
from abisolve.index.pages import Pages
from abisolve.index.simple import rows_of
from abisolve.model.errors import InputError
from abisolve.model.filenames import is_platform_wheel, nightly_date, parse_version
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Rejection
from abisolve.model.urls import display, filename_of

DEFAULT_ROOT = "https://download.pytorch.org/whl"
CHANNELS = {"stable": "", "test": "/test", "nightly": "/nightly"}
_RELEASE_LAG = timedelta(days=30)  # a build may be staged on the backend's index before its release elsewhere
_BACKEND = re.compile(r"cpu|xpu|cu\d{3}|rocm\d+\.\d+(?:\.\d+)?")


def is_backend(name: str) -> bool:
    return bool(_BACKEND.fullmatch(name))


def check_backend(name: str) -> None:
    """Raise InputError unless `--torch-backend` takes this name."""
    if name not in ("auto", "pypi") and not is_backend(name):
        choices = "auto, pypi, cpu, xpu, cuNNN (as cu126) or rocmX.Y (as rocm7.2)"
        raise InputError(f"--torch-backend {name} is not {choices}")


class Channel(NamedTuple):
    """The stable, test or nightly part of PyTorch's index."""

    root: str  # the folder that holds the backends
    name: str

    @classmethod
    def at(cls, mirror: str | None, name: str) -> Channel:
        """The channel of this name, on a mirror or else on PyTorch's server."""
        if name not in CHANNELS:
            raise InputError(f"--torch-channel {name} is not one of {', '.join(CHANNELS)}")
        return cls((mirror or DEFAULT_ROOT).rstrip("/") + CHANNELS[name], name)

    def backends(self, pages: Pages) -> set[str]:
        """The backends that it offers, which change with each release. Its page for torch has them all."""
        found = {backend for _, text in pages.project(self.root, TORCH).releases if (backend := _backend_of(text))}
        return found or {name for _, name in pages.project(*self.root.rsplit("/", 1)).releases if is_backend(name)}


def _backend_of(version: str) -> str | None:
    """The backend that a version's local part names, as in `2.5.0+cu124`."""
    match = _BACKEND.match(version.partition("+")[2].lower())
    return match[0] if match else None


@dataclass(eq=False)
class BackendFinder(Finder):
    """A finder that takes a project from the backend's index alone if that builds it.

    Other projects come from the usual indexes. So a higher version that is built for another backend cannot displace
    one of this backend's builds, and its stale copies of other projects displace nothing.
    """

    channel: Channel
    backend: str
    pinned: Mapping[str, Collection[Version]]  # the user's exact pins
    requires: Callable[[PackageFile], Collection[str]]  # the projects that a wheel depends on
    is_exclusive: bool  # only a build that names the backend will do
    # The pinned releases that are taken from the usual indexes, of projects that the backend builds.
    never_built: set[tuple[str, Version | None]] = field(default_factory=set)

    def _unrouted(self, name: str) -> ProjectReleases:
        index = f"{self.channel.root}/{self.backend}"
        listed, absences = self.offers(name, [index])
        # A backend's page also lists files from the channel's root, which are for any backend.
        on_backend = [offer for offer in listed if _backend_of(offer.version) in (None, self.backend)]
        local_builds = [offer for offer in on_backend if "+" in offer.version]
        flat = self.flat_offers(name)
        is_part_of_torch = any(fnmatchcase(name, glob) for glob in TORCH_INDEX_BUILDS)
        if not local_builds and not is_part_of_torch:
            usual, more = self.offers(name, self.locations.indexes)
            if not self._is_built_here(name, on_backend, usual):
                project = ProjectReleases(name, usual + flat + on_backend, self.file_filter, more + absences)
                project.last_resort = index
                return project
        if local_builds and self.is_exclusive:
            on_backend = local_builds
        on_backend = _without_ancient_wheels(on_backend)
        later = [] if is_part_of_torch else self._pure_successors(name, on_backend)
        pinned = [offer for offer in self._pinned_elsewhere(name, on_backend) if offer not in later]
        self.never_built.update((name, parse_version(offer.version)) for offer in pinned)
        project = ProjectReleases(name, on_backend + flat + later + pinned, self.file_filter, absences)
        project.allows_prereleases |= self.channel.name == "nightly"
        if not later:
            project.note = Rejection.ONE_INDEX(index=display(index), backend=self.backend)
        return project

    def _pure_successors(self, name: str, on_backend: list[ReleaseLinks]) -> list[ReleaseLinks]:
        """The releases on the usual indexes that follow the backend's last build and are pure Python throughout.

        A project that drops its native code needs no build for each backend any more, as torchdata from 0.10 on.
        """
        builds = [offer for offer in on_backend if _backend_of(offer.version) or _has_native_wheel(offer)]
        here = ProjectReleases(name, builds, self.file_filter, ())
        if not here.versions:
            return []
        last = max(here.versions)
        usual, _ = self.offers(name, self.locations.indexes)
        wheels: dict[Version, list[str]] = defaultdict(list)
        for offer in usual:
            version = parse_version(offer.version)
            if version and version > last and not (version.is_prerelease and self.channel.name == "nightly"):
                wheels[version] += (filename for filename in _filenames(offer) if filename.endswith(".whl"))
        pure = {version for version, names in wheels.items() if names and not any(map(is_platform_wheel, names))}
        if not pure or not self._is_same_project(here, ProjectReleases(name, usual, self.file_filter, ()), min(pure)):
            return []
        return [offer for offer in usual if parse_version(offer.version) in pure]

    def _is_same_project(self, here: ProjectReleases, elsewhere: ProjectReleases, successor: Version) -> bool:
        """Whether a project on the usual indexes is the one that the backend built, and no stranger's of that name.

        It was there by the time of the last build, and either has a release that was built or extends torch.
        """
        built, published = here.upload_times(), elsewhere.upload_times()
        if built and published and min(published) > max(built) + _RELEASE_LAG:
            return False
        if not {Version(version.public) for version in here.versions}.isdisjoint(elsewhere.versions):
            return True
        return any(TORCH in self.requires(file) for file in elsewhere.of_any_date(successor)[:1] if file.is_wheel)

    def _is_built_here(self, name: str, on_backend: list[ReleaseLinks], usual: list[ReleaseLinks]) -> bool:
        """Whether wheels with no local version are the backend's builds, and no copies of another index's.

        The newest native one tells. A build is a dated nightly, has other bytes than its namesake, or extends torch.
        """
        here = ProjectReleases(name, on_backend, self.file_filter, ())
        files = (file for version in here.versions for file in here.files(version))
        native = (file for file in files if is_platform_wheel(file.filename) and f"/{self.backend}/" in file.url)
        newest = next(native, None)
        if newest is None:
            return False
        elsewhere = ProjectReleases(name, usual, self.file_filter, ()).files(newest.version)
        namesake = next((file for file in elsewhere if file.filename == newest.filename), None)
        if namesake and namesake.sha256 and newest.sha256:
            return namesake.sha256 != newest.sha256
        return TORCH in self.requires(newest) or (not namesake and nightly_date(newest.filename) is not None)

    def _pinned_elsewhere(self, name: str, on_backend: list[ReleaseLinks]) -> list[ReleaseLinks]:
        """The final releases on the usual indexes that the user pins and the backend never built.

        They can displace nothing of the backend's.
        """
        built = {Version(version.public) for offer in on_backend if (version := parse_version(offer.version))}
        pins = () if self.is_exclusive else self.pinned.get(name, ())
        wanted = {pin for pin in pins if not pin.is_prerelease and not pin.local and pin not in built}
        if not wanted:
            return []
        usual, _ = self.offers(name, self.locations.indexes)
        return [offer for offer in usual if parse_version(offer.version) in wanted]


def _filenames(offer: ReleaseLinks) -> list[str]:
    return [filename_of(row[0]) for row in rows_of(offer.rows)]


def _has_native_wheel(offer: ReleaseLinks) -> bool:
    return any(map(is_platform_wheel, _filenames(offer)))


def _without_ancient_wheels(offers: list[ReleaseLinks]) -> list[ReleaseLinks]:
    """The releases from a project's first build on. Every page also has pure ones such as torchvision 0.2.0."""
    versions = {offer: parse_version(offer.version) or Version("0") for offer in offers}
    for first in sorted(offers, key=versions.__getitem__):
        if "+" in first.version or _has_native_wheel(first):
            return [offer for offer in offers if versions[offer].release >= versions[first].release]
    return offers
