"""PyTorch's index: its channels and backends, and which projects are taken from it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from packaging.version import Version

from abisolve.errors import InputError
from abisolve.sources.filenames import parse_version
from abisolve.sources.finder import Finder, Locations, Offer, Project, Suitability
from abisolve.sources.pages import Pages
from abisolve.sources.urls import display

DEFAULT_ROOT = "https://download.pytorch.org/whl"
CHANNELS = {"stable": "", "test": "/test", "nightly": "/nightly"}
_BACKEND = re.compile(r"cpu|xpu|cu\d{3}|rocm\d+\.\d+(?:\.\d+)?")
# The index builds these too, but some or all of their files carry no local version to show it.
_OWN_PROJECTS = ("torch", "torchtriton", "pytorch-triton*", "triton-rocm", "triton-xpu", "rocm", "rocm-sdk-*")


def check_backend(name: str) -> None:
    if name != "auto" and not _BACKEND.fullmatch(name):
        raise InputError(f"--torch-backend {name} is not auto, cpu, xpu, cuNNN (as cu126) or rocmX.Y (as rocm7.2)")


class Channel(NamedTuple):
    root: str  # the folder that holds the backends
    name: str

    @classmethod
    def at(cls, mirror: str | None, name: str) -> Channel:
        if name not in CHANNELS:
            raise InputError(f"--torch-channel {name} is not one of {', '.join(CHANNELS)}")
        return cls((mirror or DEFAULT_ROOT).rstrip("/") + CHANNELS[name], name)

    def backends(self, pages: Pages) -> set[str]:
        """The set changes with each release. The channel's own page for torch has the files of them all."""
        found = {backend for _, text in pages.project(self.root, "torch").releases if (backend := _backend_of(text))}
        folders = (name for _, name in pages.project(*self.root.rsplit("/", 1)).releases) if not found else ()
        return found or set(filter(_BACKEND.fullmatch, folders))


def _backend_of(version: str) -> str | None:
    match = _BACKEND.match(version.partition("+")[2].lower())
    return match[0] if match else None


class BackendFinder(Finder):
    """A project comes from the backend's index alone if that builds it, and otherwise from the usual indexes.

    So nobody can displace one of its builds by publishing a higher version elsewhere, and its stale copies of
    other projects displace nothing.
    """

    def __init__(
        self,
        pages: Pages,
        locations: Locations,
        suitability: Suitability,
        channel: Channel,
        backend: str,
        pinned: Mapping[str, Collection[Version]],
    ) -> None:
        super().__init__(pages, locations, suitability)
        self.index = f"{channel.root}/{backend}"
        self._channel = channel
        self._backend = backend
        self._pinned = pinned

    def project(self, name: str) -> Project:
        listed, absences = self.offers(name, [self.index])
        # A backend's page also lists files from the channel's root, which are for any backend.
        own = [offer for offer in listed if _backend_of(offer.version) in (None, self._backend)]
        flat = self.flat_offers.get(name, [])
        if any("+" in offer.version for offer in own) or any(fnmatchcase(name, glob) for glob in _OWN_PROJECTS):
            project = Project(name, own + flat + self._pinned_elsewhere(name, own), self.suitability, absences)
            project.allows_prereleases |= self._channel.name == "nightly"
            project.note = f"with --torch-backend {self._backend} it is taken from {display(self.index)} alone"
            return project
        usual, more = self.offers(name, self.locations.indexes)
        known = {parse_version(offer.version) for offer in usual}
        copies = [offer for offer in own if parse_version(offer.version) not in known]
        project = Project(name, usual + flat + copies, self.suitability, more + absences)
        project.last_resort = self.index
        return project

    def _pinned_elsewhere(self, name: str, own: list[Offer]) -> list[Offer]:
        """A final release that the user pins, and that the index never built, shadows nothing there."""
        built = {Version(version.public) for offer in own if (version := parse_version(offer.version))}
        wanted = {v for v in self._pinned.get(name, ()) if not v.is_prerelease and not v.local and v not in built}
        if not wanted:
            return []
        return [
            offer for offer in self.offers(name, self.locations.indexes)[0] if parse_version(offer.version) in wanted
        ]
