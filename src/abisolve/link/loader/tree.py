"""The files of all packages, installed over one another."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from abisolve.model.facts import PREFIX, SharedObject, Toolchain
from abisolve.model.object_names import basename, library_name, matches, stem, unhashed
from abisolve.model.package import Package, Runtime
from abisolve.util.caching import cached_method

_MAX_LINKS = 40  # as in Linux
_TOKEN = re.compile(r"\$(?:\{(ORIGIN|LIB|PLATFORM)\}|(ORIGIN|LIB|PLATFORM)(?!\w))")


class PackageObject(NamedTuple):
    """One shared object or symbolic link of a package. Its path is relative to site-packages."""

    package: Package
    path: str

    @property
    def identity(self) -> tuple[str, str]:
        """Its path and its fingerprint, which are equal for one file that two packages install."""
        listing = self.package.listing
        return self.path, listing.objects.get(self.path) or listing.links[self.path]

    @property
    def toolchain(self) -> tuple[int, ...]:
        """The version of its macOS SDK or its Windows linker; empty if unknown. It can cost a read of the file."""
        facts = self.package.object(self.path)
        if not isinstance(facts, SharedObject):
            return ()
        return tuple(self.package.fact(Toolchain, self.path).versions.get(facts.machine, ()))

    def exports_any(self, symbols: frozenset[str]) -> bool:
        """Whether it is readable, and exports one of these symbols."""
        facts = self.package.object(self.path)
        return isinstance(facts, SharedObject) and facts.exports_any(symbols)


class Tree:
    """The shared objects and links of some packages, by `place`: the absolute path at which each is installed.

    Packages are given in the order of installation: on one path, the last wins.
    """

    def __init__(self, packages: Sequence[Package], runtime: Runtime) -> None:
        self.packages = {package.name: package for package in packages}
        self._runtime = runtime
        self._files: dict[str, PackageObject] = {}
        self._by_stem: dict[str, list[PackageObject]] = defaultdict(list)
        self.overwritten: list[tuple[PackageObject, PackageObject]] = []  # the earlier file, then the later
        self._links: dict[str, list[PackageObject]] = defaultdict(list)  # by their last name
        for package in packages:
            for path in (*package.listing.objects, *package.listing.links):
                member, place = PackageObject(package, path), self.absolute(path)
                if (earlier := self._files.get(place)) and earlier.identity != member.identity:
                    self.overwritten.append((earlier, member))
                self._files[place] = member
                if path in package.listing.links:
                    self._links[basename(path)].append(member)
                else:
                    self._by_stem[stem(path)].append(member)

    def absolute(self, path: str) -> str:
        """The place of a path that is relative to site-packages. On Windows it is in lower case."""
        if self._runtime.system == "windows":
            # There site-packages is two folders below the root of its environment, and not three.
            path = path.replace(PREFIX, "../../", 1)
            return posixpath.normpath(f"{self._runtime.site_packages}/{path}").lower()
        return posixpath.normpath(f"{self._runtime.site_packages}/{path}")

    def at(self, place: str) -> PackageObject | None:
        """The object at a place whose links have been resolved."""
        member = self._files.get(place)
        return member if member and member.path in member.package.listing.objects else None

    @cached_method
    def resolve(self, place: str) -> str:
        """Follow the links in a path, which may lead from one package into another."""
        if not self._links:
            return place
        walked, followed = "", 0
        parts = place.split("/")[:0:-1]  # a stack, with the first part on top
        while parts and followed < _MAX_LINKS:
            part = parts.pop()
            if part in ("", "."):
                continue
            step = walked.rpartition("/")[0] if part == ".." else f"{walked}/{part}"
            member = self._files.get(step) if part in self._links else None
            target = member.package.link(member.path) if member and self.at(step) is None else None
            if target is None:
                walked = step
            else:
                followed += 1
                walked = "" if target.startswith("/") else walked
                parts += reversed(target.split("/"))
        return place if parts else walked

    def installed(self, package: Package, paths: Iterable[str]) -> list[PackageObject]:
        """Those of a package's objects that no other package has overwritten with a different file."""
        members = (PackageObject(package, path) for path in paths)
        return [member for member in members if self._files[self.absolute(member.path)].identity == member.identity]

    def like_named(self, soname: str) -> Sequence[PackageObject]:
        """The objects that are named as this library is, but for their version and a vendored copy's hash."""
        return self._by_stem.get(stem(soname), ())

    def named(self, soname: str) -> list[PackageObject]:
        """The objects whose file has exactly the name of this library."""
        return [member for member in self.like_named(soname) if library_name(member.path) == library_name(soname)]

    @cached_method
    def prefetch(self, soname: str) -> None:
        """Start to read a library that the loader is about to look for, if there is one of that name."""
        members = self.named(soname) or self._links.get(basename(soname), [])
        if len(members) == 1:
            members[0].package.prefetch([members[0].path])

    def matching(self, globs: tuple[str, ...]) -> list[PackageObject]:
        """The objects whose paths fit these patterns, in the order of the patterns."""
        found = [member for glob in globs for member in self._files.values() if matches(member.path, (glob,))]
        # A plain path may also lead through a link to a folder.
        hidden = (self.at(self.resolve(self.absolute(g))) for g in globs if self.absolute(g) not in self._files)
        found += filter(None, hidden)
        return [member for member in found if self.at(self.resolve(self.absolute(member.path)))]

    def with_soname(self, package: Package, soname: str, thorough: bool) -> PackageObject | None:
        """A package's library that, once opened by path, would be taken for the library of this name.

        With `thorough`, all its objects are read, and not only those with a similar file name.
        """
        if self._runtime.format == "pe":
            return next((member for member in self.named(soname) if member.package is package), None)
        paths = [member.path for member in self.like_named(soname) if member.package is package]
        paths.sort(key=lambda path: basename(path) != basename(soname))
        if thorough:
            package.prefetch(package.listing.objects)
            paths += package.listing.objects
        for path in paths:
            name = basename(path)
            # A vendored copy is reached only by its new name. torchvision's libcudart.1a2b3c4d.so.12 keeps its
            # old soname, and is not there yet when _C.so asks for libcudart.so.12.
            if name != soname and unhashed(name) != name:
                continue
            facts = package.object(path)
            if isinstance(facts, SharedObject) and facts.soname == soname and facts.machine == self._runtime.machine:
                return PackageObject(package, path)
        return None

    @cached_method
    def expand(self, entry: str, origin: str) -> str | None:
        """An RPATH entry as an absolute path. None if it leads nowhere, or depends on the working folder."""
        values = {"ORIGIN": origin, "LIB": "lib64", "PLATFORM": self._runtime.machine}
        path = _TOKEN.sub(lambda match: values[match[1] or match[2]], entry)
        if not path.startswith("/"):
            return None
        site = self._runtime.site_packages + "/"
        place = ""
        for part in path.split("/"):
            if part == "..":
                # The kernel walks the path, so `absent/../lib` is not `lib`.
                if place.startswith(site) and place.removeprefix(site) not in self._directories:
                    return None
                place = self.resolve(place).rpartition("/")[0]
            elif part not in ("", "."):
                place += f"/{part}"
        return place

    @cached_property
    def _directories(self) -> set[str]:
        """The folders and links in site-packages. A wheel's data can lead there too, by way of `lib/python3.11`."""
        paths = set().union(*(p.listing.directories.union(p.listing.links) for p in self.packages.values()))
        site = self._runtime.site_packages + "/"
        for place, member in self._files.items():
            if member.path.startswith(PREFIX) and place.startswith(site):
                paths.update(accumulate(place.removeprefix(site).split("/")[:-1], posixpath.join))
        return paths
