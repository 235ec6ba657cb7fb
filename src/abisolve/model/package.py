"""A package and a host as the link checks see them: protocols that hide where the facts come from."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol, TypeVar

from abisolve.model.facts import BinaryFormat, Listing, Metadata, ObjectFacts, SharedObject
from abisolve.model.package_file import PackageFile

Fact = TypeVar("Fact")
SystemName = Literal["linux", "macos", "windows"]
FORMATS: dict[SystemName, BinaryFormat] = {"linux": "elf", "macos": "macho", "windows": "pe"}


class Package(Protocol):
    """One installable file, or one installed distribution. Any of these may block on a read."""

    @property
    def name(self) -> str:
        """The project's normalised name."""

    @property
    def version(self) -> str:
        """The version's text, with its local part."""

    @property
    def metadata(self) -> Metadata:
        """Its core metadata."""

    @property
    def listing(self) -> Listing:
        """The shared objects and folders that it installs."""

    def object(self, path: str) -> ObjectFacts:
        """The facts of one of `listing.objects`."""

    def link(self, path: str) -> str | None:
        """The target of a symbolic link."""

    def fact(self, kind: type[Fact], path: str = "") -> Fact:
        """One of the facts that facts/extract/ finds, such as `MainImport`. Some are about one `path`."""

    def prefetch(self, paths: Iterable[str]) -> None:
        """Announce objects that will be asked for, so that they can be read together."""


class CandidatePackage(Package, Protocol):
    """A package that a solve can choose."""

    @property
    def file(self) -> PackageFile:
        """The file that a lock would name."""

    @property
    def identity(self) -> str:
        """A value that changes when its contents do."""

    def release(self) -> None:
        """Free the symbol tables, which can be loaded again."""


class Runtime(NamedTuple):
    """The interpreter and its system, as far as loading goes."""

    system: SystemName
    machine: str  # as `SharedObject.machine`
    version: tuple[int, ...]  # of glibc or of macOS; empty for the other systems
    extension_suffixes: tuple[str, ...]
    site_packages: str  # absolute; it need not exist
    executable_path: str
    executable: SharedObject
    library_path: tuple[str, ...] = ()  # LD_LIBRARY_PATH; on Windows, the folders that conda's Python adds
    assumed_symbols: tuple[str, ...] = ()  # prefixes that the interpreter is trusted to export
    absent_symbols: frozenset[str] = frozenset()  # those with such a prefix that only other versions export
    assumed_libraries: frozenset[str] = frozenset()  # present, but with contents that are not known

    @property
    def format(self) -> BinaryFormat:
        """The format of the objects that it loads."""
        return FORMATS[self.system]


class Host(Protocol):
    """The system on which packages are loaded: this machine, a saved profile, or what a platform promises."""

    @property
    def runtime(self) -> Runtime:
        """Its interpreter and its C library."""

    def at(self, path: str) -> ObjectFacts | None:
        """The facts of the file at an absolute path, or None if there is none."""

    def find(self, soname: str) -> str | None:
        """Where the loader's cache and default folders have a library."""

    def versions_of(self, name: str) -> list[str]:
        """The sonames in the loader's cache that are a name such as `libx.so` with a version."""


class History(Protocol):
    """A project's other releases, which show whether another version would supply a missing library."""

    def has_elsewhere(self, package: Package, soname: str, likely: bool) -> bool:
        """Whether another release or build ships a library. Unless that is `likely`, only nearby releases are read."""

    def newest(self, project: str) -> Package | None:
        """The newest usable release of a project, if it has one."""


def needed_by(package: Package, path: str) -> tuple[str, ...]:
    """The libraries that one of a package's objects names. An unreadable one names none."""
    facts = package.object(path)
    return facts.needed if isinstance(facts, SharedObject) else ()


def name_and_version(package: Package) -> str:
    """A package as messages name it: `torch 2.3.1`."""
    return f"{package.name} {package.version}"
