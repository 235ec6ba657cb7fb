"""A traceback among the packages of an environment: whose code was running, and how to make it fail again."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from abisolve.environment.distribution import InstalledPackage
from abisolve.environment.inventory import Inventory, top_module
from abisolve.facts.extract.main_modules import module_name
from abisolve.files.inputs.tracebacks import Frame, Traceback
from abisolve.model.package import Package
from abisolve.solve.linking.dependencies import certain_requires
from abisolve.util.graphs import breadth_first
from abisolve.util.grouping import grouped, unique

_NOT_ITS_OWN = re.compile(r"(?:^|/)(?:tests?|_vendor)/")
File = tuple[InstalledPackage, str]


class FailedCall:
    """`paths` are further files in site-packages that the error names, such as an object that does not load."""

    def __init__(self, traceback: Traceback, paths: Iterable[str], inventory: Inventory) -> None:
        self.traceback, self.inventory = traceback, inventory
        of_frames = {frame.in_site for frame in traceback.frames}
        self._paths = [file for path in paths if path not in of_frames and (file := self._file_at(path))]

    def file_of(self, frame: Frame) -> File | None:
        """The package of a frame, and the path of the file in it."""
        return self._file_at(frame.in_site or self._located.get(os.path.realpath(frame.path), ""))

    def is_own(self, frame: Frame) -> bool:
        """Whether a frame is in the user's own code, which no package has. Generated code is not."""
        is_generated = frame.path == "<string>" and frame is not self.traceback.frames[0]
        return not (frame.is_foreign or is_generated or self.file_of(frame))

    def owners(self, module: str) -> list[InstalledPackage]:
        """The packages that have the top-level module of a dotted name."""
        return self._by_top.get(module.partition(".")[0], [])

    @cached_property
    def files(self) -> list[File]:
        """The files of packages that the user's last line led to, the outermost first."""
        return [*(file for frame in self._below_own if (file := self.file_of(frame))), *self._paths]

    @cached_property
    def imported(self) -> tuple[InstalledPackage, str] | None:
        """The outermost module that was being imported, with its package. Importing it should fail again."""
        files = [self.file_of(frame) for frame in self._below_own if frame.function == "<module>"]
        objects = [(package, path) for package, path in self._paths if path in package.listing.objects]
        modules = ((file[0], module_name(file[1])) for file in (*files, *objects) if file)
        return next(((package, name) for package, name in modules if name and not name.endswith("__main__")), None)

    @property
    def asked(self) -> InstalledPackage | None:
        """The package that the user's code imported or called."""
        return next((file[0] for file in (self.imported, *self.files) if file), None)

    @cached_property
    def script(self) -> str | None:
        """The user's script, if it is in this folder or below it."""
        first = next(filter(self.is_own, self.traceback.frames), None)
        path = os.path.abspath(first.path) if first and first.function == "<module>" else ""
        is_here = path.startswith(os.path.join(os.getcwd(), "")) and path.endswith(".py") and os.path.isfile(path)
        return path if is_here else None

    @cached_property
    def packages(self) -> tuple[str, ...]:
        """The packages that the error names, the innermost first."""
        lacking = (one for lack in self.traceback.lacks if lack.module for one in self.owners(lack.module))
        return unique(package.name for package in (*lacking, *(package for package, _ in reversed(self.files))))

    def with_dependencies(self, names: Iterable[str]) -> list[str]:
        """Some packages, and then all that they require, the nearest first."""
        return breadth_first(names, self._requires.__getitem__)

    def touched_by(self, coming: Collection[Package], known: Collection[str]) -> Iterator[str]:
        """The installed packages, besides the `known`, that some new releases would replace, overwrite or could break.

        Those that import one without requiring it are found by a search of their text, which is far quicker than
        reading their needs.
        """
        installed, names = self.inventory.packages, {package.name for package in coming}
        leaving = [installed[name] for name in names & installed.keys()]
        folders = {folder for package in coming for folder in package.listing.directories if folder.isidentifier()}
        words = "|".join(top for package in leaving for top in _tops_of(package))
        imports = re.compile(rf"\n(?:from|import) (?:[\w., ]*, *)?(?:{words})\b".encode())
        has_libraries = any(package.listing.objects and not package.listing.has_python for package in leaving)

        def is_touched(package: InstalledPackage) -> bool:
            if not names.isdisjoint([package.name, *self._requires[package.name]]) or any(map(package.holds, folders)):
                return True
            if has_libraries and package.listing.objects:
                return True
            return bool(words) and any(imports.search(b"\n" + data) for _, data in sources_of(package))

        return (name for name, package in installed.items() if name not in known and is_touched(package))

    @cached_property
    def _by_top(self) -> dict[str, list[InstalledPackage]]:
        return grouped((top, package) for package in self.inventory.packages.values() for top in _tops_of(package))

    @cached_property
    def _requires(self) -> dict[str, list[str]]:
        packages = self.inventory.packages
        metadata = {name: package.metadata for name, package in packages.items()}
        requires = certain_requires(metadata, packages, self.inventory.python.markers)
        return {name: [*requires[name], *(package.depends or ())] for name, package in packages.items()}

    @cached_property
    def _below_own(self) -> Sequence[Frame]:
        """The frames after the user's last. Those before it are of what runs the code, such as pytest."""
        frames = self.traceback.frames
        return frames[max((at + 1 for at, frame in enumerate(frames) if self.is_own(frame)), default=0) :]

    @cached_property
    def _located(self) -> dict[str, str]:
        """The files of editables, by their real paths."""
        located = (package.located.items() for package in self.inventory.packages.values())
        return {os.path.realpath(place): path for items in located for path, place in items}

    def _file_at(self, path: str) -> File | None:
        return next(((self.inventory.packages[name], path) for name in self.inventory.claims.get(path, ())), None)


def sources_of(package: InstalledPackage) -> Iterator[tuple[str, bytes]]:
    """The Python modules of a package, without its tests and vendored copies, the shallowest first."""
    paths = (path for path in package.file_sizes() if path.endswith(".py") and module_name(path))
    kept = (path for path in paths if not _NOT_ITS_OWN.search(path))
    return package.read_files(sorted(kept, key=lambda path: path.count("/")))


def _tops_of(package: InstalledPackage) -> set[str]:
    """The names of a package's top-level modules and folders."""
    tops = {path.partition("/")[0] if "/" in path else top_module(path) or "" for path in package.file_sizes()}
    return set(filter(str.isidentifier, tops))
