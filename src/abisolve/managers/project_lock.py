"""What the readers of the managers' locks have in common. abisolve reads these locks, and never writes one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, TypeVar
from urllib.parse import parse_qs

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.extras_and_groups import Parts
from abisolve.files.lockfile.lock_format import Choice, FileFormat, Variant, commit_url, parsing
from abisolve.model.errors import InputError
from abisolve.model.lock import LockedPin, StoredLock
from abisolve.model.locked_releases import Release
from abisolve.model.target import Interpreter
from abisolve.util.text import parse_toml

T = TypeVar("T")


class ProjectLock(ABC):
    """A manager's lock. A method may assume the right shape: `reader` turns what another raises into InputError."""

    name: ClassVar[str]  # of the manager
    parse: ClassVar[Callable[[str, Path], Any]] = parse_toml

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text, self.pyproject = path, text, path.with_name("pyproject.toml")
        self.document = _parsed(type(self).parse, text, path)

    @classmethod
    def claims(cls, path: Path, text: str) -> bool:
        """Whether a file of this name and text is such a lock."""
        return path.name.endswith(f"{cls.name}.lock")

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
    def releases(self) -> list[Release]:
        """All that it holds, for any platform, extra or group."""

    def unknown_version(self, version: object, known: object) -> InputError:
        """The error for a version of the format that this reader does not know."""
        return InputError(f"{self.path} has version {version}, and this abisolve reads {known}")

    @classmethod
    def reader(cls, method: Callable[..., T]) -> Callable[..., T]:
        """A method as a function of a lock's path and text, which raises InputError for a malformed lock."""

        def read(path: Path, text: str, *arguments: object) -> T:
            with parsing(path, f"a {cls.name}.lock"):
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


def as_release(pin: LockedPin, index: str) -> Release:
    """A pin as a release. `index` is its source, unless it comes from a URL or a path."""
    direct = pin.tree or (pin.artifacts[0].url if pin.artifacts and not index and pin.source is None else "")
    return Release(pin.name, pin.version, direct or index, bool(direct), pin.all_hashes)


def locked_commit_url(url: str) -> str:
    """pip's URL of a commit, from one with the options as a query and the commit as the fragment."""
    address, _, commit = url.partition("#")
    repository, _, query = address.partition("?")
    return commit_url(repository, commit, parse_qs(query).get("subdirectory", [""])[0])


@lru_cache(maxsize=1)
def _parsed(parse: Callable[[str, Path], Any], text: str, path: Path) -> Any:
    """A lock's contents. They are asked for once for each environment, and can run to megabytes."""
    return parse(text, path)
