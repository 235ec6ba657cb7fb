"""What a lock format provides."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.parts import Parts
from abisolve.files.lockfile.writer import Writer
from abisolve.model.errors import InputError
from abisolve.model.lock import LockedPin, StoredLock
from abisolve.model.locked_releases import Release
from abisolve.model.target import Interpreter


class Choice(NamedTuple):
    """Which packages of a lock are wanted. Some locks cover many platforms, extras and groups."""

    interpreter: Interpreter
    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    is_for_rewriting: bool = False  # then every pin is wanted, and a lock that holds more than we write is refused
    platforms: Collection[str] = ()  # those that the lock which is rewritten may hold besides
    variant: Sequence[str] = ()  # the keys of a `Variant`


class Variant(NamedTuple):
    """One of the environments that a lock has for one choice, such as with either of two members that conflict."""

    label: tuple[str, ...] = ()  # the names that tell it from the others
    keys: tuple[str, ...] = ()  # what the format's reader knows it by


class FileFormat(NamedTuple):
    """One kind of lock file."""

    name: str  # for `--format`
    claims: Callable[[Path, str], bool]  # whether a file of this name and text is one
    read: Callable[[Path, str, Choice], StoredLock]
    writer: Writer | None = None
    parts: Callable[[Path, str, Interpreter], Parts] | None = None  # the extras and groups that can be chosen in it
    # The options and routes of the project around a lock that does not say where its files are.
    indexes: Callable[[Path], RequirementsFile] = lambda path: RequirementsFile()
    variants: Callable[[Path, str, Choice], Sequence[Variant]] = lambda path, text, choice: [Variant()]
    releases: Callable[[Path, str], list[Release]] | None = None  # all that a project's lock holds, chosen or not


def sha256_of(digest: str | None) -> str | None:
    """The digits of `sha256:DIGITS`, or None for any other hash."""
    return (digest or "").partition("sha256:")[2] or None


def release_of(pin: LockedPin, index: str) -> Release:
    """A pin as a release. `index` is its source, unless it comes from a URL or a path."""
    direct = pin.tree or (pin.artifacts[0].url if pin.artifacts and not index and pin.source is None else "")
    return Release(pin.name, pin.version, direct or index, bool(direct), pin.all_hashes)


def commit_url(repository: str, commit: str, subdirectory: str | None) -> str:
    """A git repository at a commit, as pip spells it."""
    return f"git+{repository.removeprefix('git+')}@{commit}" + (f"#subdirectory={subdirectory}" if subdirectory else "")


def locked_commit_url(url: str) -> str:
    """The same, from the spelling of uv and pixi: the options as a query, and the commit as the fragment."""
    address, _, commit = url.partition("#")
    repository, _, query = address.partition("?")
    return commit_url(repository, commit, parse_qs(query).get("subdirectory", [""])[0])


@contextmanager
def parsing(name: object, what: str) -> Iterator[None]:
    """Turn the errors of a document of the wrong shape into an InputError that names it."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{name} is not {what}: it lacks the key {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, UndefinedComparison, UndefinedEnvironmentName) as error:
        raise InputError(f"{name} is not {what}: {error}") from error
