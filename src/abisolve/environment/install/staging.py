"""Packages that are unpacked in a workspace, and the files of the environment that they replace."""

import os
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from abisolve.environment.dist_info import project_of
from abisolve.environment.install.destination import Destination
from abisolve.environment.install.environment_lock import roots_of
from abisolve.environment.install.transaction import compiled_files, recorded_files, replace_files
from abisolve.environment.inventory import Inventory
from abisolve.model.errors import AccessError, disk_errors
from abisolve.model.package_file import PackageFile

STAGE = "new"  # the folder of a workspace that pip and uv write to
_UV_LOCK = ".lock"
_METADATA_SUFFIXES = (".dist-info", ".egg-info", ".egg-link")


class Staged:
    """What an installer has unpacked for an environment, whose distributions are in `inventory`."""

    def __init__(
        self, workspace: Path, destination: Destination, inventory: Inventory, files: Collection[PackageFile]
    ) -> None:
        self._workspace, self._inventory = workspace, inventory
        self._names = {file.name for file in files}
        stage = workspace / STAGE
        # Packages such as setuptools hold the dist-info folders of those that they vendor.
        holders = {info.parent for info in stage.rglob("*.dist-info")}
        sites = [site for site in holders if holders.isdisjoint(site.parents)]
        # By its place in the workspace, each site-packages folder. lib64 is often a link to lib.
        self._sites = {site: _real(destination.anchor / site.relative_to(stage)) for site in sites}
        self._coming: dict[Path, Path] = {}  # by its place in the environment, each unpacked file
        for path, _, names in os.walk(stage):
            folder = Path(path)
            site = next(filter(folder.is_relative_to, self._sites), stage)
            place = self._sites.get(site, destination.anchor) / folder.relative_to(site)
            self._coming |= {place / name: folder / name for name in names if folder / name != stage / _UV_LOCK}
        python = replace(inventory.python, prefix=str(workspace), sites=tuple(map(str, self._sites)))
        self.packages = Inventory(python, inventory.disk).packages  # the unpacked distributions, by name
        if absent := self._names - self.packages.keys():
            raise AccessError(f"nothing was installed: the installer did not unpack {', '.join(sorted(absent))}")

    def replace_installed(self, removed: Collection[str]) -> None:
        """Move the unpacked files into the environment, in place of their old releases and the `removed` projects."""
        with disk_errors("nothing was installed: cannot read the environment"):
            leaving = self._leaving({*self._names, *removed})
            overwritten = {path: "" for source in self._coming for path in compiled_files(source)}
        if sys.platform == "win32":
            from abisolve.util.win32 import DELETE, is_withheld  # it loads Windows' libraries

            if path := next((path for path in leaving if is_withheld(str(path), DELETE)), None):
                cause = f"another program has {path} open; close that, and try again"
                raise AccessError(f"cannot replace {leaving[path]}: {cause}")
        if self._inventory.has_changed():
            raise AccessError("nothing was installed: another program has changed the environment; try again")
        sites = {*self._sites.values(), *map(_real, self._inventory.python.sites)}
        replace_files(self._workspace, overwritten | leaving, self._coming, sites)

    def _leaving(self, names: Collection[str]) -> dict[Path, str]:
        """The installed files of some projects, each with its project. One that another project has too stays."""
        found: dict[Path, str] = {}
        for site in self._sites_to_clear():
            for info in site.iterdir():
                if info.suffix in _METADATA_SUFFIXES and (name := project_of(info)) in names:
                    found |= dict.fromkeys(self._files_of(name, info), name)
        for name, package in self._inventory.packages.items():
            if name not in names:
                site = _real(package.site)
                for path in package.file_sizes():
                    found.pop(Path(os.path.normpath(site / path)), None)
        roots = roots_of(self._inventory.python.prefix, self._inventory.python.sites)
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
            inside = (path for path in package.file_sizes() if package.place(path) == package.site / path)
            yield from (info.parent / path for path in inside if not path.startswith("../"))


def move_into_empty(stage: Path, destination: Destination) -> None:
    """Move unpacked files into a throw-away environment that has no packages. Whole folders go in one step."""

    def move(source: Path, place: Path) -> None:
        if source.is_dir() and place.is_dir():
            for entry in source.iterdir():
                move(entry, place / entry.name)
        elif source != stage / _UV_LOCK:
            source.replace(place)

    with disk_errors(f"cannot write to {destination.anchor}"):
        move(stage, destination.anchor)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
