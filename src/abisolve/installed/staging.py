"""Packages that are unpacked in a workspace, and the files of the environment that they replace."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from abisolve.installed.destination import Destination
from abisolve.installed.exclusion import roots_of
from abisolve.installed.in_use import refuse_open_files
from abisolve.installed.inventory import Inventory
from abisolve.installed.package import InstalledPackage
from abisolve.installed.transaction import compiled_files, recorded_files, replace_files
from abisolve.model.errors import AccessError, disk_errors
from abisolve.model.filenames import normal_name
from abisolve.model.files import PackageFile

STAGE = "new"  # the folder of a workspace that pip and uv write to
_METADATA_SUFFIXES = (".dist-info", ".egg-info", ".egg-link")


class Staged:
    """What an installer has unpacked for an environment, whose distributions are in `inventory`."""

    def __init__(
        self, workspace: Path, destination: Destination, inventory: Inventory, files: Collection[PackageFile]
    ) -> None:
        self._workspace = workspace
        self._inventory = inventory
        self._names = {file.name for file in files}
        stage = workspace / STAGE
        self._coming: dict[Path, Path] = {}  # by its place in the environment, each unpacked file
        self._sites: dict[Path, Path] = {}  # by its place in the workspace, each site-packages folder
        for folder, _, names in os.walk(stage):
            place = _real(destination.anchor / os.path.relpath(folder, stage))
            if folder == str(stage) and ".lock" in names:
                names.remove(".lock")  # uv's own
            self._coming |= {place / name: Path(folder, name) for name in names}
            is_vendored = any(Path(folder).parent.parent.is_relative_to(site) for site in self._sites)
            if folder.endswith(".dist-info") and not is_vendored:
                self._sites[Path(folder).parent] = place.parent
        if absent := self._names - self.packages.keys():
            raise AccessError(f"nothing was installed: the installer did not unpack {', '.join(sorted(absent))}")

    @cached_property
    def packages(self) -> dict[str, InstalledPackage]:
        """The unpacked distributions, by name."""
        python = replace(self._inventory.python, prefix=str(self._workspace), sites=tuple(map(str, self._sites)))
        return Inventory(python, self._inventory.disk).packages

    def replace_installed(self, removed: Collection[str]) -> None:
        """Move the unpacked files into the environment, in place of their old releases and the `removed` projects."""
        with disk_errors("nothing was installed: cannot read the environment"):
            leaving = self._leaving({*self._names, *removed})
            overwritten = {path: "" for source in self._coming for path in compiled_files(source)}
        refuse_open_files(leaving)
        if self._inventory.has_changed():
            raise AccessError("nothing was installed: another program has changed the environment; try again")
        sites = {*self._sites.values(), *map(_real, self._inventory.python.sites)}
        replace_files(self._workspace, overwritten | leaving, self._coming, sites)

    def _leaving(self, names: Collection[str]) -> dict[Path, str]:
        """The installed files of some projects, each with its project. One that another project has too stays."""
        found: dict[Path, str] = {}
        real = cache(_real)
        for site in self._sites_to_clear():
            for info in site.iterdir():
                name = normal_name(info.stem.partition("-")[0] if info.suffix != ".egg-link" else info.stem)
                if info.suffix in _METADATA_SUFFIXES and name in names:
                    found |= {real(path.parent) / path.name: name for path in self._files_of(name, info)}
        for name, package in self._inventory.packages.items():
            if name not in names:
                site = real(package.site)
                for path in package.file_sizes():
                    found.pop(Path(os.path.normpath(site / path)), None)
        roots = roots_of(self._inventory.python)
        found = {path: name for path, name in found.items() if any(map(path.is_relative_to, roots))}
        return found | {compiled: name for path, name in found.items() for compiled in compiled_files(path)}

    def _sites_to_clear(self) -> list[Path]:
        """The site-packages folders where an old release would hide the new one. In a later one it is hidden itself."""
        sites = list(map(_real, self._inventory.python.sites))
        last = max((sites.index(site) for site in self._sites.values() if site in sites), default=-1)
        return sites[: last + 1] if self._sites else sites[:1]

    def _files_of(self, name: str, info: Path) -> Iterator[Path]:
        """The files of the distribution that a dist-info or an egg-info describes. A source folder is none of them."""
        yield from (info, *info.rglob("*"))
        if (info / "RECORD").is_file():
            yield from recorded_files(info / "RECORD")
        elif (package := self._inventory.packages.get(name)) and _real(package.site) == info.parent:
            places = (Path(os.path.normpath(package.place(path))) for path in package.file_sizes())
            yield from (place for place in places if place.is_relative_to(package.site))


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
