"""The interface of a lock format, and what the formats share."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.extras_and_groups import Parts
from abisolve.model.errors import InputError
from abisolve.model.lock import Lock, StoredLock
from abisolve.model.target import Interpreter
from abisolve.util.words import printable

Texts = Mapping[Path | None, str]  # a lock can be two files; None stands for stdout

_CONFLICT = re.compile(r"(?ms)^<{7}(?: [^\n]*)?\r?\n(.*?)^[=|]{7}.*?^>{7}[^\n]*\n?")
_MARKER = re.compile(r"(?m)^(?:<{7}|={7}|>{7})(?= |\r?$)")


class Choice(NamedTuple):
    """Which packages of a lock are wanted. Some locks cover many platforms, extras and groups."""

    interpreter: Interpreter
    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    is_for_rewriting: bool = False  # then every pin is wanted, and what would be lost is refused
    platforms: Collection[str] = ()  # when rewriting a conda lock, the subdirs whose entries may be replaced
    variant: Sequence[str] = ()  # the keys of a `Variant`


class Variant(NamedTuple):
    """One of several environments for the same extras and groups, as when the members of a workspace conflict."""

    label: tuple[str, ...] = ()  # the names that tell it from the others
    keys: tuple[str, ...] = ()  # by which the format's reader finds it again, through `Choice.variant`


class Writer(NamedTuple):
    """How a format is written."""

    render: Callable[[Sequence[Lock], Path | None], Texts]  # from the lock of each target, and the output's path
    comparable: Callable[[str], object]  # what `--check` compares: a file's contents without its header and its notes
    usual_name: str
    is_conda: bool = False
    names_files: bool = False  # it gives each file's URL and hash, where a requirements file gives a version
    holds_several_targets: bool = True
    name_pattern: str = "(?s).*"  # the file names that installers read
    wrong_name: str = ""  # the error for any other name, with `{path}` in it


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


def as_text(lines: Iterable[str]) -> str:
    """The lines as a file. Names come from indexes and wheels, so a line break in one is escaped."""
    return "".join(printable(line) + "\n" for line in lines)


def commit_url(repository: str, commit: str, subdirectory: str | None) -> str:
    """A git repository at a commit, as pip spells it."""
    return f"git+{repository.removeprefix('git+')}@{commit}" + (f"#subdirectory={subdirectory}" if subdirectory else "")


@contextmanager
def parsing(name: object, what: str) -> Iterator[None]:
    """Turn the errors of a document of the wrong shape into an InputError that names it."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{name} is not {what}: it lacks the key {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, UndefinedComparison, UndefinedEnvironmentName) as error:
        raise InputError(f"{name} is not {what}: {error}") from error


def has_conflict(text: str) -> bool:
    """Whether a merge left its markers in a text."""
    return bool(_MARKER.search(text))


def refuse_conflict(text: str, path: Path) -> None:
    """Raise InputError at the first marker of a merge conflict."""
    if marker := _MARKER.search(text):
        place = f"{path}:{text.count(chr(10), 0, marker.start()) + 1}"
        raise InputError("this is a merge conflict; settle it, or make the lock anew with `abisolve lock -U`", place)


def first_side(text: str) -> str:
    """A text with each merge conflict settled for the side that comes first."""
    return _CONFLICT.sub(r"\1", text)
