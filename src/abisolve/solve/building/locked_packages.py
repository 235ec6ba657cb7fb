"""The locked packages as builds see them. Each file is unpacked once in a run, and a build gets links to a few.

A build must not see the others: mmcv's setup.py leaves OpenCV out of its requirements if it can import it.
"""

import os
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from abisolve.environment.building.steps import Steps
from abisolve.environment.distribution import InstalledPackage
from abisolve.environment.install.destination import find_uv, prefix_destination
from abisolve.environment.install.installer import Installer
from abisolve.environment.inventory import Inventory
from abisolve.model.errors import disk_errors
from abisolve.model.package_file import PackageFile
from abisolve.targets.environment_folders import python_in
from abisolve.targets.interpreter import probed


class LockedPackages:
    """A temporary environment of locked files. Those that are `installed` already are used where they are."""

    def __init__(self, installer: Installer, installed: Mapping[str, InstalledPackage]) -> None:
        self._installer, self._installed = installer, installed
        self._folder, self._aside = installer.folder / "locked", installer.folder / "aside"
        self._prefix = self._folder / "environment"
        self._unpacked: dict[str, PackageFile] = {}
        self._views: dict[frozenset[PackageFile], list[str]] = {}

    @contextmanager
    def for_one_build(self) -> Iterator[None]:
        """Move the packages aside after a block. A wheel with their path in its RPATH must not seem to link by it."""
        try:
            yield
        finally:
            with disk_errors(f"cannot move {self._folder}"), suppress(FileNotFoundError):
                self._folder.rename(self._aside)

    def sites(self, files: Collection[PackageFile]) -> list[str]:
        """The folders that give a build these files."""
        with disk_errors(f"cannot move {self._aside}"), suppress(FileNotFoundError):
            self._aside.rename(self._folder)
        new = [file for file in files if not file.is_installed]
        unpacked = self._unpack(new) if new else {}
        if files and frozenset(files) not in self._views:
            packages = [(self._installed if file.is_installed else unpacked)[file.name] for file in files]
            self._views[frozenset(files)] = self._view(packages)
        return self._views.get(frozenset(files), [])

    def _unpack(self, files: Collection[PackageFile]) -> Mapping[str, InstalledPackage]:
        installer = self._installer
        if not self._prefix.exists():
            command = [installer.builder, "-I", "-m", "venv", "--without-pip", str(self._prefix)]
            Steps(installer.folder, ()).run("venv", command, os.environ)
        python = str(python_in(self._prefix))
        inventory = Inventory(probed(python), installer.session.disk)
        if coming := [file for file in files if self._unpacked.get(file.name) != file]:
            installer.install_for_now(prefix_destination(python, str(self._prefix), find_uv()), inventory, coming)
            self._unpacked |= {file.name: file for file in coming}
            inventory = Inventory(inventory.python, inventory.disk)
        return inventory.packages

    def _view(self, packages: Collection[InstalledPackage]) -> list[str]:
        """A folder with a link to each file, since libraries find each other by relative paths."""
        view = self._folder / f"view-{len(self._views)}"
        site = view / "lib/python/site-packages"
        # No record has all that conda's packages or an editable need, so those are used in place.
        in_place = [package for package in packages if package.is_conda or package.is_unlisted or package.located]
        with disk_errors(f"cannot write to {view}"):
            for package in (package for package in packages if package not in in_place):
                for path in package.file_sizes():
                    link, target = Path(os.path.normpath(site / path)), package.place(path)
                    if link.is_relative_to(view) and link.suffix != ".pyc" and not os.path.lexists(link):
                        link.parent.mkdir(parents=True, exist_ok=True)
                        _link(target, link)
        return list(dict.fromkeys([str(site), *(str(package.site) for package in in_place)]))


def _link(target: Path, link: Path) -> None:
    if sys.platform != "win32":
        link.symlink_to(target)
    elif target.is_file():  # on Windows a symbolic link takes a privilege
        try:
            link.hardlink_to(target)
        except OSError:
            shutil.copy2(target, link)
