"""What the solver is given, what it may ask, and what it returns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from packaging.requirements import Requirement as Pep508Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.model.facts import Metadata
from abisolve.model.faults import Fault, ImportRole, LinkReport
from abisolve.model.filenames import normal_name
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Remark
from abisolve.resolve.resolvelib_types import Candidate, Requirement


class UserRequirement(NamedTuple):
    """A requirement that the user wrote, and that applies to the target."""

    requirement: Pep508Requirement
    place: str  # such as `requirements.in:3`
    via: str = ""  # for the lock's notes, such as `-r requirements.in`
    hashes: frozenset[str] = frozenset()


class Pin(NamedTuple):
    """The version of a project in an earlier lock or in an environment."""

    version: Version
    hashes: frozenset[str] = frozenset()


class OnDisk(NamedTuple):
    """A distribution that is installed. Its project is part of every solution."""

    file: PackageFile  # stands for it among the project's files
    is_fixed: bool  # no other file may take its place
    is_needed: bool  # the request needs it, so even those of its requirements that are unmet today must be met
    conda_depends: Sequence[str] | None = None  # if conda installed it, the packages that conda gave it
    is_broken: bool = False  # it has lost files, so it cannot stay


@dataclass(frozen=True)
class Problem:
    """A request, as far as the solver needs to know it."""

    requirements: Sequence[UserRequirement]
    markers: Mapping[str, str]
    constraints: Sequence[UserRequirement] = ()
    overrides: Sequence[UserRequirement] = ()
    pins: Mapping[str, Pin] = field(default_factory=dict)  # of an earlier lock; they stay if they can
    upgraded: Collection[str] = ()  # projects whose newest version matters more than those pins
    prereleases: bool = False
    # What a trial showed: by project, the projects that it imports and does not require.
    undeclared: Mapping[str, Collection[str]] = field(default_factory=dict)
    allow_unlinked: Sequence[tuple[str, str]] = ()  # a project, and a pattern of its objects
    # Conda packages. They are part of every solution, and meet the requirements on their projects.
    conda_files: Mapping[str, PackageFile] = field(default_factory=dict)
    conda_requires: Mapping[str, Sequence[str]] = field(default_factory=dict)
    keeps_conda_modules: bool = False  # none of their modules may be given up
    replaces_conda: bool = False  # as in pip, a wheel takes the place of one that does not meet a requirement
    on_disk: Mapping[str, OnDisk] = field(default_factory=dict)  # the environment that the request is added to
    # The requirements of those, by candidate and `is_needed`. The solves of one request share this, and fill it in.
    installed_needs: dict[tuple[Candidate, bool], list[Requirement]] = field(default_factory=dict)
    hashed: Collection[str] | None = None  # under --require-hashes, the only projects that an index may supply

    @property
    def requested(self) -> list[str]:
        return [normal_name(line.requirement.name) for line in self.requirements]

    @property
    def user_lines(self) -> list[UserRequirement]:
        return [*self.requirements, *self.constraints, *self.overrides]


class PackageSource(Protocol):
    """The releases that a solve can choose from."""

    def versions(self, name: str) -> Sequence[Version]:
        """A project's versions, best first."""

    def files(self, name: str, version: Version) -> Sequence[PackageFile]:
        """The files of a release that the target can install, best first."""

    def installable(self, name: str, url: str) -> PackageFile:
        """The file of a requirement such as `name @ url`."""

    def metadata(self, file: PackageFile) -> Metadata:
        """A file's core metadata."""

    def allows_prereleases(self, name: str) -> bool:
        """Whether a project's source is one of pre-releases, as a nightly index is."""

    def expect(self, name: str, specifier: SpecifierSet, follow: Callable[[Metadata], None] | None = None) -> None:
        """Start to read a project that is about to be asked for. `follow` may be given its likeliest metadata."""

    def why_none(self, name: str, specifier: SpecifierSet) -> Remark:
        """The reason that no file matches."""


class Sighting(NamedTuple):
    """A fault that can be probed for in other releases, with the files in which it was seen."""

    fault: Fault
    files: tuple[PackageFile, ...]
    at_a_glance: bool = False  # look only where that is cheap, and so find less of what is missing, or nothing


class LinkJudge(Protocol):
    """What the solver asks about the contents of files. `check` costs the most, and `probe` the least."""

    def check(self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]) -> LinkReport:
        """The report on these files as one environment."""

    def early_faults(self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]) -> Sequence[Fault]:
        """Faults that rule out these files as one environment, if some show before most of them are read."""

    def gpu_faults(self, file: PackageFile) -> Sequence[Fault]:
        """The faults that a file has on the target's GPU, whatever else is chosen."""

    def has_kernels(self, file: PackageFile) -> bool:
        """Whether a file has kernels for any GPU."""

    def pair(self, user: PackageFile, provider: PackageFile, earlier: Sequence[Fault]) -> Sequence[Fault]:
        """Some or all of the faults that these two have in any environment. The `earlier` ones are tried first."""

    def probe(self, seen: Sighting, user: PackageFile, provider: PackageFile) -> Sequence[Fault]:
        """The fault that was seen, if it still shows with these releases of its gap's two packages."""

    def has_object(self, file: PackageFile, path: str) -> bool:
        """Whether a wheel has the object that another release has at this path, under any version or tag."""

    def has_much_less_code(self, file: PackageFile, other: PackageFile) -> bool:
        """Whether a wheel has so little of another release's Python code that it is hardly the same package."""

    def is_native(self, file: PackageFile) -> bool:
        """Whether a file is a wheel with native code for the target."""

    def contemporaries(self, file: PackageFile, provider: str) -> Sequence[tuple[int, ...]]:
        """The provider's series that were current when a file was published, as far as that is known."""

    def import_role(self, file: PackageFile, path: str) -> ImportRole:
        """Whether `import package` loads one of a file's objects; see `ImportRole`."""


class Selection(NamedTuple):
    """A set of files that meets all requirements. Each mapping is by project."""

    files: Mapping[str, PackageFile]
    requires: Mapping[str, Sequence[str]]
    extras: Mapping[str, frozenset[str]]


class Conflict(NamedTuple):
    """Files that do not link together. The first holds the objects that fail."""

    files: tuple[PackageFile, ...]
    faults: tuple[Fault, ...]
    presumed: bool = False  # it was concluded from a gap, and these files were not judged in full

    @property
    def versions(self) -> dict[str, str]:
        return {file.name: file.release for file in self.files}


class Move(NamedTuple):
    """A file that differs from the one that version metadata alone selects."""

    before: PackageFile
    conflict: Conflict


@dataclass(frozen=True)
class Solution:
    """The files of a lock, and what had to be done to make them link."""

    selection: Selection
    report: LinkReport = field(default_factory=LinkReport)  # its faults are those that were let pass
    moves: Mapping[str, Move] = field(default_factory=dict)
    inferred: Mapping[str, Fault] = field(default_factory=dict)  # by the project that was added
    pure: Collection[str] = ()  # projects left with the pure wheel of a release that has native ones
