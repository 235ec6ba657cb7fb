"""A package with only the shared objects that one platform can load."""

from functools import cached_property

from abisolve.model.facts import BinaryFormat, Listing, Metadata, ObjectFacts, SharedObject, Unreadable, is_object_name
from abisolve.model.package import FORMATS, Package
from abisolve.model.target import Platform

_OTHER_FORMAT = {"elf": "it is not an ELF file", "macho": "it is not a Mach-O file", "pe": "it is not a PE file"}


class PackageView:
    """A `Package` with only the objects of one format, each as its slice for one machine.

    Facts belong to a file, whatever the target. But a wheel may carry DLLs to Linux, or code for two machines.
    """

    def __init__(self, package: Package, binary_format: BinaryFormat, machine: str) -> None:
        self._package, self._format, self._machine = package, binary_format, machine
        self.name, self.version = package.name, package.version
        self.link, self.fact, self.prefetch = package.link, package.fact, package.prefetch

    @property
    def metadata(self) -> Metadata:
        return self._package.metadata

    @cached_property
    def listing(self) -> Listing:
        listing = self._package.listing
        # A conda package also lists its Python executable, which is named as no shared object is.
        others = {path for path in listing.objects if not is_object_name(path, self._format) and is_object_name(path)}
        return listing._replace(objects={path: mark for path, mark in listing.objects.items() if path not in others})

    def object(self, path: str) -> ObjectFacts:
        facts = self._package.object(path)
        if isinstance(facts, SharedObject) and facts.format == self._format:
            return facts.for_machine(self._machine)
        if isinstance(facts, Unreadable) and facts.damage != "not-elf":
            return facts
        return Unreadable(_OTHER_FORMAT[self._format], "not-elf")


class Views:
    """The views of packages for one platform. Each package has one, since the analysis compares them by identity."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._views: dict[Package, PackageView] = {}

    def drop_label(self, package: Package) -> None:
        """From now on, show a package without its local version."""
        view = self._views[package] = PackageView(package, FORMATS[self._platform.system], self._platform.architecture)
        view.version = view.version.partition("+")[0]

    def of(self, package: Package) -> Package:
        """A package as this platform sees it."""
        if package not in self._views:
            view = PackageView(package, FORMATS[self._platform.system], self._platform.architecture)
            self._views.setdefault(package, view)
        return self._views[package]
