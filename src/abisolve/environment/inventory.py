"""The distributions of an environment, as candidates for a solve."""

import copy
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from abisolve.data.project_names import INSTALLERS
from abisolve.environment.distribution import InstalledPackage
from abisolve.environment.same_build import is_same_build
from abisolve.environment.site_packages import find_packages, main_site, unrecorded_distributions
from abisolve.environment.source_folders import editable_files, unrecorded_files
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.installation import Provenance
from abisolve.model.package_file import PackageFile
from abisolve.model.target import Interpreter, Target
from abisolve.packages.repository import Repository
from abisolve.targets.hosts import machine_host
from abisolve.targets.hosts.this_machine import DiskObjects
from abisolve.util.grouping import grouped

_TOP_MODULE = re.compile(r"(\w+)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))")


def top_module(path: str) -> str | None:
    """The top-level module that a file in site-packages is, if it is one."""
    match = _TOP_MODULE.fullmatch(path)
    return match[1] if match else None


class Inventory:
    """Every distribution that an interpreter finds installed, by name, and those among them that cannot be checked."""

    def __init__(self, python: Interpreter, disk: DiskObjects) -> None:
        self.python, self.disk = python, disk
        self._left_out: list[str] = []
        self._stamps = self._metadata_stamps()
        self.recorded = found, unknown = find_packages(python, disk)  # as far as their records go
        self.packages = {package.name: package for package in found}
        for package in found:
            if package.provenance is Provenance.EDITABLE:
                files = editable_files(package.site, package.name, package.file_sizes())
                self.packages[package.name] = package.with_files(files)
            for other in package.companions:
                self.packages.setdefault(other.name, other)
        for site, info, metadata in unrecorded_distributions(python.sites):
            if (name := normal_name(metadata.name)) not in self.packages:
                package = InstalledPackage(site, metadata, (), disk)
                package.provenance = Provenance.UNRECORDED
                self.packages[name] = package.with_files(unrecorded_files(info, name))
        located = {name for name, package in self.packages.items() if package.located}
        self.unknown = [item for item in unknown if item.package not in located]

    def only(self, names: Collection[str]) -> "Inventory":
        """The same environment, as if it had no other distributions than these."""
        part, (found, unknown) = copy.copy(self), self.recorded
        part.packages = {name: package for name, package in self.packages.items() if name in names}
        part._left_out = sorted({*self._left_out, *self.packages} - part.packages.keys())
        part.unknown = [item for item in self.unknown if item.package in names]
        part.recorded = [one for one in found if one.name in names], [one for one in unknown if one.package in names]
        for cached in ("claims", "top_modules"):
            vars(part).pop(cached, None)
        return part

    def as_from_wheels(self) -> "Inventory":
        """The Python projects of the environment, as if pip had installed them all."""
        part = self.only([name for name in self.packages if not name.startswith(CONDA_PREFIX)])
        part.packages = {name: one.as_from_wheel() if one.is_conda else one for name, one in part.packages.items()}
        return part

    @cached_property
    def claims(self) -> dict[str, list[str]]:
        """The distributions that have a file at each path."""
        return grouped((path, name) for name, package in self.packages.items() for path in package.file_sizes())

    @cached_property
    def top_modules(self) -> dict[str, list[str]]:
        """By top-level module, the paths of the files that define it, whether or not a record lists them."""
        entries = [name for site in self.python.sites for name in os.listdir(site)]
        located = (path for package in self.packages.values() for path in package.located)
        paths = {*entries, *(f"{name}/__init__.py" for name in entries), *located}
        return grouped((name, path) for path in paths if (name := top_module(path)) and self.place(path))

    def place(self, path: str) -> Path | None:
        """Where the installed file at a path of site-packages really is. None if there is none."""
        claimed = (self.packages[name].place(path) for name in self.claims.get(path, ()))
        return next(filter(os.path.isfile, (*claimed, *(Path(site, path) for site in self.python.sites))), None)

    def has_changed(self) -> bool:
        """Whether a distribution has been added, removed or installed again since this was read."""
        return self._metadata_stamps() != self._stamps

    def _metadata_stamps(self) -> dict[Path, int]:
        found = {}
        for info in (info for site in self.python.sites for info in Path(site).glob("*-info")):
            with suppress(OSError):
                found[info] = info.stat().st_mtime_ns
        return found

    def as_target(self, target: Target) -> Target:
        """The target with this environment's real folders, on this machine as it is: its GPU toolkit counts."""
        if target.host is None:
            return target
        site = main_site(self.python.sites)
        packages = self.packages.values()
        # A solve lays out the packages that it has chosen. A library that it replaces must not be found on disk.
        owned = {os.path.normpath(f"{site}/{path}") for package in packages for path in package.file_sizes()}
        host = machine_host(self.python, self.disk, target.rules, site_packages=site, hidden=owned)
        place = f"{self.python.sites} without {self._left_out}" if self._left_out else self.python.sites
        return replace(target, host=host, identity=f"{target.identity} on top of {place}")

    def index_file(self, name: str, repository: Repository) -> PackageFile | None:
        """The file on an index from which an installed build could be installed again, or None."""
        package = self.packages[name]
        if package.provenance not in (Provenance.INDEX, Provenance.DIRECT):
            return None
        files = repository.project(name).of_any_date(package.file.version)
        # `venv` puts these in, and can again. Debian's are patched.
        if name in INSTALLERS and package.provenance is Provenance.INDEX:
            return next(iter(files), None)
        usable = (file for file in files if file.is_wheel or package.provenance is Provenance.INDEX)
        return next((file for file in usable if self.is_build_of(name, file, repository)), None)

    def is_build_of(self, name: str, file: PackageFile, repository: Repository) -> bool:
        """Whether an installed distribution has the code of a wheel or an sdist."""
        package = self.packages[name]
        shared = {path for path in package.paths if len(self.claims.get(path, ())) > 1}
        return is_same_build(package, file, repository.session, shared)
