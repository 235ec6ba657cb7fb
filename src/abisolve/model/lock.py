"""A lock in no particular file format: a `Lock` to be written, and a `StoredLock` that was read."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from abisolve.model.faults import Assessment
from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.open_markers import ALWAYS, Condition
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Remark
from abisolve.model.request import Style
from abisolve.model.results import ObjectReport
from abisolve.model.target import Target

THE_TARGET = "the target"  # the subject of a note on a pin that no package holds back
A_TRIAL = "a trial"  # the same, where the release that was passed over fails by itself
ITS_PYTHON = "the target's Python"  # the same, where the standard library has dropped a name


class Change(NamedTuple):
    """A package that a new lock or an install adds, removes or replaces."""

    name: str
    before: str | None  # its version; None if the package is new
    after: str | None  # None if it is removed
    reason: Remark


class NoteKind(Enum):
    """The notes in a lock that a later run acts on. files/lockfile/note_syntax.py has the spelling of each."""

    HELD = auto()  # the subject is the package that holds a pin back, as `name version`
    HELD_ON_A_GUESS = auto()
    LOST = auto()  # the subject is an object that does not link
    COMMIT = auto()  # the subject is a commit, and the text the URL whose branch it was taken from
    UNDECLARED = auto()  # the subject is a project that imports this one, and does not require it
    BUILT = auto()  # the subject is the wheel's folder, as seen from the lock; the text says from and against what
    TAKEN_FROM_CONDA = auto()  # in place of a wheel
    BUILT_BY_CONDA = auto()  # in place of an sdist
    PREBUILT = auto()  # the text is the page of a [[prebuilt]] rule
    SHARED = auto()  # the subject is the version that the target would get if it were the only one
    FORKED = auto()  # the subject is the version that other targets have
    OTHER = auto()


class Note(NamedTuple):
    """A comment on one package in a lock."""

    text: str
    kind: NoteKind = NoteKind.OTHER
    subject: str = ""
    labels: tuple[str, ...] = ()  # in a lock for several targets, those that it is about; none for all


class Header(NamedTuple):
    """A target that a lock names, and the command that made it."""

    implementation: str
    python_version: str
    platform: str
    backend: str | None
    command: str

    @property
    def interpreter(self) -> str:
        """The target without its backend, as an `Interpreter` spells itself."""
        return f"{self.implementation} {self.python_version} on {self.platform}"

    def option(self, flag: str) -> str | None:
        """The first value that the command gives to a flag."""
        return next(iter(self.values(flag)), None)

    def values(self, flag: str) -> list[str]:
        """Each value that the command gives to a flag. abisolve writes them as `--flag=value`."""
        return [word.partition("=")[2] for word in self.words if word.startswith(f"{flag}=")]

    @property
    def words(self) -> list[str]:
        """The words of its command, as a shell splits them."""
        with suppress(ValueError):
            return shlex.split(self.command)
        return []


class LockEntry(NamedTuple):
    """One file of a lock that is being written."""

    name: str  # for a conda package, the name in its channel
    file: PackageFile
    requires: Mapping[str, str]  # the names of its dependencies, each with a conda constraint or `*`
    hashes: Mapping[str, str]  # by algorithm
    moved_from: str | None  # the version that metadata alone would have given
    notes: tuple[Note, ...] = ()
    requirement: str = ""  # such as `name==1.0` or `name @ URL`, without a marker or hashes
    marker: str = ""  # as the user wrote it, where nothing else needs the package; or else its condition
    condition: Condition = ALWAYS  # on which of the target's machines it is needed
    via: tuple[str, ...] = ()  # the packages and the files that ask for it
    config_settings: tuple[str, ...] = ()
    place: str | None = None  # where the user asked for it
    is_renamed: bool = False  # its metadata gives another version than its name
    is_signed: bool = False  # a signature was taken out of its URL
    index_url: str = ""  # of the index that lists it

    @property
    def key(self) -> str:
        """Its name, told apart from that of a wheel if it is a conda package."""
        return CONDA_PREFIX + self.name if self.file.is_conda else self.name


@dataclass(frozen=True)
class Lock:
    """One target's lock: all that a format may write."""

    target: Target
    wheels: tuple[LockEntry, ...]  # all that pip installs, sdists and source trees too
    assessment: Assessment
    options: tuple[str, ...]  # the lines that tell pip where the files are
    style: Style
    conda: tuple[LockEntry, ...] = ()  # in the order of installation
    channels: tuple[str, ...] = ()
    source: str = ""  # the name of the environment file
    notices: tuple[Remark, ...] = ()
    changes: tuple[Change, ...] = ()  # from the lock that it replaces
    # The rest is in words. reporting/lock_notes.py fills it in, along with the entries' notes.
    tally: str = ""  # one line that counts the objects by their verdicts
    objects: tuple[ObjectReport, ...] = ()
    moves: tuple[str, ...] = ()  # a line for each project that links moved away from pip's choice
    unchecked: str = ""  # why no links were checked, if none were
    left_out: tuple[str, ...] = ()  # lines for the header, on what was asked for and is not in the lock

    @property
    def entries(self) -> tuple[LockEntry, ...]:
        return *self.conda, *self.wheels


class Artifact(NamedTuple):
    """One of the files that a lock offers for a package."""

    url: str  # empty if the lock leaves it to an index, as Poetry's does
    filename: str
    sha256: str | None = None


class LockedPin(NamedTuple):
    """One package of a lock that was read."""

    name: str
    version: str
    artifacts: Sequence[Artifact] = ()  # none, and no source either: a folder or a repository
    source: str | None = None  # where its other releases are; empty for the usual indexes
    notes: Sequence[Note] = ()
    hashes: frozenset[str] = frozenset()  # those of a pin that names no file
    marker: str = ""  # where it is installed, if the lock says
    requires: Sequence[str] = ()  # as `Requires-Dist` lines, as far as a project's lock says
    tree: str = ""  # the URL of its folder, or of its repository at the locked commit

    @property
    def all_hashes(self) -> frozenset[str]:
        """The sha256 of each file that it admits."""
        return self.hashes.union(artifact.sha256 for artifact in self.artifacts if artifact.sha256)

    def subjects(self, kind: NoteKind) -> set[str]:
        """The subjects of its notes of one kind."""
        return {note.subject for note in self.notes if note.kind is kind}


class Asked(NamedTuple):
    """Why a lock has a package."""

    by: str  # another of its packages, or nothing for the user
    name: str
    extras: Collection[str] = ()


class StoredLock(NamedTuple):
    """What a lock of any format holds."""

    pins: Sequence[LockedPin] = ()  # for pip
    conda: Sequence[LockedPin] = ()
    # The name and the text of a requirements file. Its pins name no files, and are looked up as pip would.
    requirements: tuple[str, str] | None = None
    is_plan: bool = False  # it is pip's report, which leaves out what is installed already
    releases: frozenset[tuple[str, str]] = frozenset()  # each name and version in a project's lock, chosen or not
    asked: Sequence[Asked] = ()  # as far as it says
    omitted: Collection[str] = ()  # the projects that it says it has left out
    is_for_others: bool = False  # it was not made for this target, so its pins say only which versions to prefer
