"""A temporary copy of an installed environment, so that `install --verify` can try a change without making it.

The copy has the new files really installed, and a symbolic link to each file that stays. A folder on
`sys.path` would not do: libraries find each other by relative paths, and two packages may share a folder.
On Windows a symbolic link takes a privilege, so the links are hard ones there, or copies from another drive.
"""

import os
import shutil
import sys
from collections.abc import Collection
from pathlib import Path

from abisolve.environment.inventory import Inventory
from abisolve.index.sources import Sources
from abisolve.model.errors import disk_errors
from abisolve.model.files import PackageFile
from abisolve.model.installation import is_installed
from abisolve.model.target import Interpreter
from abisolve.packages.session import Session
from abisolve.trial.scratch_environment import ScratchEnvironment


class Overlay(ScratchEnvironment):
    """A temporary environment that has links to the files of each installed distribution."""

    def __init__(self, session: Session, python: str, folder: Path, sources: Sources, inventory: Inventory) -> None:
        super().__init__(session, python, folder, sources)
        self.inventory = inventory
        self._links: list[str] = []

    def sync(self, files: Collection[PackageFile]) -> Interpreter:
        new = {file.name: file for file in files if not is_installed(file)}
        with disk_errors("cannot copy the environment for a trial"):
            # No installer may see a link: it could write through it.
            while self._links:
                self._unlink(self._links.pop())
            interpreter = super().sync(new.values())
            self._link_sites(interpreter.sites[0], new)
            self._link_outside(interpreter.sites[0], new)
            # On Windows the base interpreter finds conda's libraries beside itself.
            if Path(self.inventory.python.prefix, "conda-meta").is_dir() and sys.platform != "win32":
                self._link_entries(f"{self.inventory.python.prefix}/lib", f"{interpreter.prefix}/lib")
                self._link_entries(self.inventory.python.prefix, interpreter.prefix, "conda-meta")
        return interpreter

    def _link_sites(self, destination: str, replaced: Collection[str]) -> None:
        """Link the files of all the environment's site-packages folders into one, less the `replaced` projects'."""
        leaving = [package for name, package in self.inventory.packages.items() if name in replaced]
        gone = {os.path.normpath(package.site / path) for package in leaving for path in package.file_sizes()}
        for folder, _, _ in os.walk(destination, topdown=False):
            if folder != destination and not os.listdir(folder):
                os.rmdir(folder)  # an empty folder would import as a namespace package
        hidden: set[str] = set()
        for site in self.inventory.python.sites:
            self._link_tree(site, destination, gone, hidden)
            # As on the real path, a package hides its namesakes in later folders. Namespaces are shared.
            hidden |= {path.parent.name for path in Path(site).glob("*/__init__.py")}

    def _link_outside(self, destination: str, replaced: Collection[str]) -> None:
        """Link the libraries that wheels put beside site-packages, as MKL's does in `lib` or `Library/bin`."""
        for name, package in self.inventory.packages.items():
            for path in () if name in replaced or package.is_conda else package.listing.objects:
                link = os.path.normpath(f"{destination}/{path}")
                if path.startswith("../") and Path(link).is_relative_to(self._prefix):
                    self._link(os.path.normpath(package.place(path)), link)

    def _link_tree(self, site: str, destination: str, gone: Collection[str], hidden: Collection[str]) -> None:
        for folder, folders, names in os.walk(site):
            if folder == site:
                folders[:] = [name for name in folders if name not in hidden]
            # os.walk counts a link to a folder among the folders, and does not enter it.
            names += [name for name in folders if os.path.islink(f"{folder}/{name}")]
            names = [name for name in names if os.path.normpath(f"{folder}/{name}") not in gone]
            if not names and "__pycache__" in folders:
                folders.remove("__pycache__")
            for name in names:
                self._link(f"{folder}/{name}", f"{destination}{folder.removeprefix(site)}/{name}")

    def _link_entries(self, folder: str, destination: str, *left_out: str) -> None:
        """Link each entry of a folder that the destination lacks. Conda's modules find their libraries there."""
        for name in set(os.listdir(folder)).difference(left_out):
            self._link(f"{folder}/{name}", f"{destination}/{name}")

    def _link(self, path: str, link: str) -> None:
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            # Where the environment has a link to a folder, its user may make symbolic links.
            if sys.platform != "win32" or os.path.isdir(path):
                os.symlink(path, link)
            else:
                _link_or_copy(path, link)
            self._links.append(link)

    def _unlink(self, link: str) -> None:
        try:
            Path(link).unlink(missing_ok=True)
        except PermissionError:
            # Windows deletes no link to a DLL that some program has loaded, and does move one.
            os.replace(link, self.folder / f"in-use-{os.urandom(8).hex()}")


def _link_or_copy(path: str, link: str) -> None:
    try:
        os.link(path, link)
    except OSError:
        shutil.copy2(path, link)
