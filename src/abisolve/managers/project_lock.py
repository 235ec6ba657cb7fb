"""What the readers of the managers' locks have in common. abisolve reads these locks, and never writes one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, TypeVar
from urllib.parse import parse_qs

from packaging.requirements import Requirement
from packaging.version import Version

from abisolve.data.project_managers import tool_named
from abisolve.files.inputs.manifest import ToolTable
from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.extras_and_groups import Parts
from abisolve.files.lockfile.lock_format import Choice, FileFormat, Variant, commit_url, parsing
from abisolve.managers import read_project
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.lock import Asked, LockedPin, StoredLock
from abisolve.model.locked_releases import LockedRelease
from abisolve.model.requires_dist import requirements_of
from abisolve.model.target import Interpreter
from abisolve.util.text import parse_toml

T = TypeVar("T")


class ProjectLock(ABC):
    """A manager's lock. Its methods may assume a well-formed file: `reader` turns their errors into InputError."""

    name: ClassVar[str]  # of the manager
    parse: ClassVar[Callable[[str, Path], Any]] = parse_toml

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text, self.pyproject = path, text, path.with_name("pyproject.toml")
        self.document = _parsed(type(self).parse, text, path)

    @classmethod
    def claims(cls, path: Path, text: str) -> bool:
        """Whether a file of this name and text is such a lock."""
        return path.name.endswith(tool_named(cls.name).lock_name)

    @classmethod
    def indexes(cls, path: Path) -> RequirementsFile:
        """The project's indexes and their logins, as far as the lock at a path does not have them."""
        return RequirementsFile()

    def parts(self, interpreter: Interpreter) -> Parts:
        """The extras and groups that can be chosen in it."""
        return Parts()

    def variants(self, choice: Choice) -> Sequence[Variant]:
        """The environments that it has for one choice."""
        return [Variant()]

    @abstractmethod
    def read(self, choice: Choice) -> StoredLock:
        """The packages that the manager would install."""

    @abstractmethod
    def releases(self) -> list[LockedRelease]:
        """All that it holds, for any platform, extra or group."""

    def unknown_version(self, version: object, known: object) -> InputError:
        """The error for a version of the format that this reader does not know."""
        return InputError(f"{self.path} has version {version}, and this abisolve reads {known}")

    @classmethod
    def reader(cls, method: Callable[..., T]) -> Callable[..., T]:
        """A method as a function of a lock's path and text, which raises InputError for a malformed lock."""

        def read(path: Path, text: str, *arguments: object) -> T:
            with parsing(path, f"a {tool_named(cls.name).lock_name}"):
                return method(cls(path, text), *arguments)

        return read

    @classmethod
    def file_format(cls) -> FileFormat:
        """This reader, in the shape that all formats of locks have."""
        read, parts, variants = cls.reader(cls.read), cls.reader(cls.parts), cls.reader(cls.variants)
        return FileFormat(cls.name, cls.claims, read, parts=parts, indexes=cls.indexes, variants=variants)


def sha256_of(digest: str | None) -> str | None:
    """The digits of `sha256:DIGITS`, or None for any other hash."""
    return (digest or "").partition("sha256:")[2] or None


def as_release(pin: LockedPin, index: str) -> LockedRelease:
    """A pin as a release. `index` is its source, unless it comes from a URL or a path."""
    direct = pin.tree or (pin.artifacts[0].url if pin.artifacts and not index and pin.source is None else "")
    return LockedRelease(pin.name, pin.version, direct or index, bool(direct), pin.all_hashes)


def locked_commit_url(url: str) -> str:
    """pip's URL of a commit, from one with the options as a query and the commit as the fragment."""
    address, _, commit = url.partition("#")
    repository, _, query = address.partition("?")
    return commit_url(repository, commit, parse_qs(query).get("subdirectory", [""])[0])


@lru_cache(maxsize=1)
def _parsed(parse: Callable[[str, Path], Any], text: str, path: Path) -> Any:
    """A lock's contents. They are asked for once for each environment, and can run to megabytes."""
    return parse(text, path)


class GroupedLock(ProjectLock):
    """A lock that lists packages, each with the dependency groups that need it, as Poetry's and PDM's do.

    Older versions of such a lock name no groups. Their graph is then walked from the project's requirements.
    """

    main_group: ClassVar[str]  # the manager's name for the project's plain dependencies
    table_class: ClassVar[type[ToolTable]]  # it has the project's indexes, which the lock does not

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        self.metadata, self.packages = self.document["metadata"], self.document.get("package", [])

    def check_version(self, version: object, newest: int) -> None:
        """Raise InputError if the lock's format has a major version beyond the newest that is known."""
        if int(str(version).partition(".")[0]) > newest:
            raise self.unknown_version(version, f"up to {newest}.x")

    @classmethod
    def indexes(cls, path: Path) -> RequirementsFile:
        cls.table_class(path.with_name("pyproject.toml")).add_indexes(found := RequirementsFile())
        return found

    @abstractmethod
    def is_chosen(self, package: Mapping[str, Any], choice: Choice) -> bool:
        """Whether one of the chosen groups needs a package on the target."""

    @abstractmethod
    def pins(self, packages: Iterable[Any]) -> list[LockedPin]:
        """Some of its entries as pins."""

    def may_be_reached(self, package: Mapping[str, Any], choice: Choice) -> bool:
        """Whether an entry of an older lock can be for the target."""
        return True

    def read(self, choice: Choice) -> StoredLock:
        if all("groups" in package for package in self.packages):
            pins = self.pins(package for package in self.packages if self.is_chosen(package, choice))
        else:
            pins = self.pins(package for package in self.packages if self.may_be_reached(package, choice))
            pins = _reached(pins, self._requirements(choice), choice.interpreter.markers)
        releases = frozenset((normal_name(package["name"]), package.get("version", "")) for package in self.packages)
        asked = []
        with suppress(InputError):  # a lock that has groups can be read without its manifest
            asked = [Asked("", normal_name(need.name), need.extras) for need in self._requirements(choice)]
        return StoredLock(pins, releases=releases, asked=asked)

    def _requirements(self, choice: Choice) -> list[Requirement]:
        """What the pyproject.toml beside the lock asks for."""
        if not self.pyproject.is_file():
            cause = f"{self.path} does not say who needs its packages"
            raise InputError(f"{cause}, and can be read only beside its pyproject.toml")
        project = read_project(self.pyproject, is_lenient=True)
        lines = project.requirements(choice.extras)
        lines += [line for name in choice.groups if name != self.main_group for line in project.group(name)]
        return [line.requirement for line in lines]


def _reached(pins: Sequence[LockedPin], roots: Iterable[Requirement], markers: Mapping[str, str]) -> list[LockedPin]:
    """The pins that some requirements lead to on a target. Of several for one project, the newest that fits."""
    found: dict[str, LockedPin] = {}
    queue = [root for root in roots if not root.marker or root.marker.evaluate({**markers, "extra": ""})]
    seen = set()
    for requirement in queue:
        name, extras = normal_name(requirement.name), frozenset(requirement.extras)
        locked = [pin for pin in pins if pin.name == name]
        if locked and (name, extras) not in seen:  # the oldest locks left out pip, setuptools and wheel
            seen.add((name, extras))
            fitting = [pin for pin in locked if requirement.specifier.contains(_version(pin), prereleases=True)]
            pin = found.setdefault(name, max(fitting or locked, key=_version))
            queue += requirements_of(Metadata(name, pin.version, None, tuple(pin.requires), ()), ["", *extras], markers)
    return list(found.values())


def _version(pin: LockedPin) -> Version:
    return parse_version(pin.version) or Version("0")
