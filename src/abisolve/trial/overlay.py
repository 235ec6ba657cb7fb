"""Trials in a temporary copy of an installed environment, so that `install --verify` can try a change first.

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
from abisolve.model.faults import LinkReport
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import requirements_of
from abisolve.model.target import Interpreter, Target
from abisolve.model.trial_results import TrialResult
from abisolve.packages.session import Session
from abisolve.trial.checks import Checks
from abisolve.trial.runner import TrialRunner
from abisolve.util.graphs import reachable
from abisolve.util.grouping import grouped


class OverlayRunner(TrialRunner):
    """Tries files on top of an installed environment, and also imports the installed packages that depend on them.

    A failure of such a dependent does not count if it fails in the same place without the new files.
    """

    def __init__(self, session: Session, sources: Sources, target: Target, folder: Path, inventory: Inventory) -> None:
        super().__init__(session, sources, target, folder)
        self._cache = None  # what is installed has no hash
        self._inventory = inventory
        self._links: list[str] = []
        self._tried_unchanged: set[str] = set()
        self._old_failures: set[tuple[str, str]] = set()

    def run(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> TrialResult:
        packages, markers = self._inventory.packages, self.target.markers
        changed, requested = {file.name for file in files if not file.is_installed}, set(checks.requested)
        needs = {name: requirements_of(package.metadata, (), markers) for name, package in packages.items()}
        users = grouped((need.name, name) for name in needs for need in needs[name])
        dependents = reachable(changed, users) - changed - requested
        checks = checks._replace(requested=tuple(sorted(requested | dependents)))
        if checks.only is None:
            checks = checks._replace(only=tuple(sorted({"", *requested, *dependents, *changed})))
        # The objects of a source folder are not at the paths that the verdicts give.
        elsewhere = {name for name, package in packages.items() if package.located} - changed
        objects = tuple(entry for entry in predicted.objects if entry.distribution not in elsewhere)
        predicted = predicted._replace(objects=objects)
        result = super().run(files, predicted, checks)

        failed = {failure.package for failure in result.failures} & dependents
        if names := tuple(sorted(failed - self._tried_unchanged)):
            unchanged = [package.file for package in packages.values()]
            before = self.run_uncached(unchanged, predicted, Checks(requested=names, only=names))
            self._old_failures.update(failure.where for failure in before.failures)
            self._tried_unchanged.update(names)
        old = {(name, subject) for name, subject in self._old_failures if name in dependents}
        return result._replace(failures=tuple(failure for failure in result.failures if failure.where not in old))

    def _sync(self, files: Collection[PackageFile]) -> Interpreter:
        new, prefix = {file.name: file for file in files if not file.is_installed}, self._inventory.python.prefix
        with disk_errors("cannot copy the environment for a trial"):
            # No installer may see a link: it could write through it.
            while self._links:
                link = self._links.pop()
                try:
                    Path(link).unlink(missing_ok=True)
                except PermissionError:  # Windows deletes no link to a DLL that is loaded, and does move one
                    os.replace(link, self._folder / f"in-use-{os.urandom(8).hex()}")
            interpreter = super()._sync(new.values())
            self._link_sites(interpreter.sites[0], new)
            self._link_outside(interpreter.sites[0], new)
            # Conda's modules find their libraries in the prefix; on Windows, beside the base interpreter.
            if Path(prefix, "conda-meta").is_dir() and sys.platform != "win32":
                for name in os.listdir(f"{prefix}/lib"):
                    self._link(f"{prefix}/lib/{name}", f"{interpreter.prefix}/lib/{name}")
                for name in set(os.listdir(prefix)) - {"conda-meta"}:
                    self._link(f"{prefix}/{name}", f"{interpreter.prefix}/{name}")
        return interpreter

    def _link_sites(self, destination: str, replaced: Collection[str]) -> None:
        """Link the files of all the environment's site-packages folders into one, less the `replaced` projects'."""
        leaving = [package for name, package in self._inventory.packages.items() if name in replaced]
        gone = {os.path.normpath(package.site / path) for package in leaving for path in package.file_sizes()}
        for folder, _, _ in os.walk(destination, topdown=False):
            if folder != destination and not os.listdir(folder):
                os.rmdir(folder)  # an empty folder would import as a namespace package
        hidden: set[str] = set()
        for site in self._inventory.python.sites:
            self._link_tree(site, destination, gone, hidden)
            # As on the real path, a package hides its namesakes in later folders. Namespaces are shared.
            hidden |= {path.parent.name for path in Path(site).glob("*/__init__.py")}

    def _link_outside(self, destination: str, replaced: Collection[str]) -> None:
        """Link the libraries that wheels put beside site-packages, as MKL's does in `lib` or `Library/bin`."""
        for name, package in self._inventory.packages.items():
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

    def _link(self, path: str, link: str) -> None:
        """Make a link, unless something is there already."""
        if os.path.lexists(link):
            return
        os.makedirs(os.path.dirname(link), exist_ok=True)
        # Where the environment has a link to a folder, its user may make symbolic links.
        if sys.platform != "win32" or os.path.isdir(path):
            os.symlink(path, link)
        else:
            try:
                os.link(path, link)
            except OSError:
                shutil.copy2(path, link)
        self._links.append(link)
