"""What a solve on top of an installed environment changes there, and what it leaves."""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from packaging.requirements import Requirement

from abisolve.model.faults import Fault
from abisolve.model.lock import Change
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import RemarkKind
from abisolve.model.request import Settings


class Provenance(Enum):
    """Where an installed distribution came from, as far as its records tell."""

    INDEX = auto()  # or a find-links page: the installer does not say which
    CONDA = auto()
    EDITABLE = auto()
    DIRECT = auto()  # a path or a URL
    UNRECORDED = auto()  # it has no list of files, as with a package of the system


class StatedRequirement(NamedTuple):
    """A requirement, with the package that has it or the place where the user wrote it."""

    requirement: Requirement
    package: PackageFile | None = None
    place: str | None = None


class Why(RemarkKind):
    """The reason for a change in an install plan. reporting/install_plans.py has the words."""

    REQUIRED = auto()  # by the user, or by a package that is not itself replaced
    DOES_NOT_LINK = auto()
    LOST_FILES = auto()
    BUILT_AGAIN = auto()
    REQUIRES_OLD = auto()  # the installed release has a requirement that the new environment would not meet
    FOLLOWS = auto()  # it is only an effect of another change


class HeldBack(NamedTuple):
    """A requested project that does not get its newest release, since that would replace what is installed."""

    file: PackageFile
    newest: PackageFile
    requirement: Requirement | None  # one of the newest release's, if it is what rules that out
    instead: PackageFile | None  # the file that stays, and that does not meet it


class Collision(NamedTuple):
    """Installed files of another project that a new package overwrites."""

    file: PackageFile
    owner: str  # their project or, if no record lists them, their top-level module
    before: PackageFile | None  # that project's installed distribution
    paths: tuple[str, ...]
    lost_build: Provenance | None = None  # if no index could give them back, where they came from


class InstallPlan(NamedTuple):
    """The difference between an environment and a solution on top of it."""

    changes: Sequence[Change]
    files: Mapping[str, PackageFile]  # by project, the file to install
    replaced: Mapping[str, PackageFile]  # by project, the installed distribution that goes
    lost_builds: Mapping[str, Provenance]  # where those came from that no index could give back
    pinned: Collection[str]  # the projects whose new version is pinned exactly by another of the `files`
    damaged: Collection[str]  # the installed projects that have lost files
    kept: Sequence[PackageFile]  # the installed distributions that the request needs, the nearest first
    held_back: Sequence[HeldBack]
    old_faults: Sequence[Fault] = ()  # they were there before, and the request does not call for mending them
    leftovers: Sequence[tuple[PackageFile, PackageFile]] = ()  # each no longer required, and overwritten by the second
    collisions: Sequence[Collision] = ()

    @property
    def projects_leaving(self) -> set[str]:
        """The installed projects that are replaced, or that nothing will require any more."""
        return set(self.replaced) | {old.name for old, _ in self.leftovers}

    def is_rebuild(self, name: str) -> bool:
        """Whether a project gets another file of the version that is installed."""
        return name in self.replaced and self.replaced[name].version == self.files[name].version

    def needing_permission(self, permitted: Collection[str] = ()) -> list[str]:
        """The projects that it replaces or overwrites, though no index has their build and they are not `permitted`."""
        overwritten = {collision.owner for collision in self.collisions if collision.lost_build}
        return [name for name in (*sorted(self.lost_builds), *sorted(overwritten)) if name not in permitted]


class RepairPlan(NamedTuple):
    """An install plan that mends an environment, with what it takes to write it as a command."""

    python: str  # the environment's interpreter
    has_pip: bool
    install: InstallPlan
    by_url: Collection[str]  # the projects whose name and version would not lead pip to the chosen file
    settings: Settings  # with the sources that the user named
    is_beyond_pip: bool  # the files come from indexes that only uv knows, or no pip at hand runs on that Python


class Installed(RemarkKind):
    """Something to know about a solve on top of an environment. reporting/wordings.py has the words."""

    ENVIRONMENT = auto()
    PLAN_LINE = auto()  # a line of an install plan, among the notices of a lock
    MISSING_FILES = auto()
    NEW_SYSTEM_LIBRARY = auto()
    NO_HASH_GIVEN = auto()
    OTHER_INDEX = auto()
    OTHER_PYTHON = auto()
    WRONG_INDEX = auto()
    NOT_IN_LOCK = auto()
    NO_BACKEND_INDEX = auto()
    UNUSED_PERMISSION = auto()
    OTHER_MARKER = auto()
