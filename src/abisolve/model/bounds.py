"""The bounds that `fix` keeps in a project's manifest, and its refusals where none will do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from abisolve.model.errors import Refusal
from abisolve.model.faults import YOUR_CODE, Assessment, Fault
from abisolve.model.lock import A_TRIAL, THE_TARGET
from abisolve.model.package_file import PackageFile

# The dependency group, or pixi's feature, that holds them where a manager has no constraints.
BOUNDS_GROUP = "abisolve"

# A bound's tags say what it takes to tell whether it is still needed. They are stored in users' files.
LOCKED = "locked"  # the manager will not upgrade the holder, so the holder's newer releases are ignored
TRIAL = "trial"  # `--verify` found it
SMOKE = "smoke"  # `--verify-with` found it
CODE = "code"  # `--code` found it
NO_FILE = "no-file"  # the manager has locked a later release, of which the target can install no file
# These mark a source, and say which pages the user has allowed.
PREBUILT = "prebuilt"
PREBUILT_FROM = "prebuilt-from="  # and the name of a collection


class Holder(NamedTuple):
    """The release that calls for a bound."""

    name: str  # as the manifest spells it
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Bound(NamedTuple):
    """A limit on one package, a dependency that a package fails to declare, or a source: a prebuilt wheel's URL."""

    name: str  # normalised; for a conda package, the name in its channel
    specifier: str  # such as `<2`
    is_conda: bool = False
    is_dependency: bool = False  # it adds the package, where a limit only holds it back
    environment: str = ""  # pixi's; other managers have one lock for all
    marker: str = ""
    holder: Holder | None = None  # None if the target itself, the user's code or a trial calls for it
    reason: str = ""  # for people
    target: str = ""  # where it was found, such as `py3.11-linux-x86_64`
    tags: frozenset[str] = frozenset()
    line: int | None = None  # where it stands in the manifest
    url: str = ""  # of a source, which has no specifier
    requires: tuple[str, ...] = ()  # of a source's wheel, for a manager that would otherwise build the sdist
    is_imported: bool = False  # Python code needs this dependency, and so does on every system

    @property
    def held_by(self) -> str:
        """What calls for it, in two words."""
        return str(self.holder or (YOUR_CODE if CODE in self.tags else A_TRIAL if TRIAL in self.tags else THE_TARGET))

    @property
    def is_for_prebuilt(self) -> bool:
        """Whether it is a source, or the bound on Python that goes with one."""
        return bool(self.tags) and all(tag == PREBUILT or tag.startswith(PREBUILT_FROM) for tag in self.tags)

    @property
    def subject(self) -> tuple[str, bool, bool, str, str]:
        """What two bounds have in common if one can take the other's place."""
        return self.name, self.is_conda, self.is_dependency, self.environment, self.url and self.target

    def is_among(self, others: Iterable["Bound"]) -> bool:
        """Whether one of the others says the same, whatever its marker and its comment."""
        return (self.subject, self.specifier, self.url) in (
            (other.subject, other.specifier, other.url) for other in others
        )

    def admits(self, file: PackageFile | None) -> bool:
        """Whether a locked file of its package meets it. With no such file, a limit is met and a dependency is not."""
        if file is None:
            return not self.is_dependency
        try:
            return SpecifierSet(self.specifier).contains(file.version, prereleases=True)
        except InvalidSpecifier:  # it is in conda's or Poetry's syntax
            return False

    def __str__(self) -> str:
        return (
            self.name
            + (f" @ {self.url}" if self.url else self.specifier)
            + (f" ; {self.marker}" if self.marker else "")
        )


class Changes(NamedTuple):
    """What is to be done to a project."""

    added: Sequence[Bound] = ()
    removed: Sequence[Bound] = ()
    upgraded: Sequence[str] = ()  # packages whose newest releases link, and so need no bound


@dataclass
class BeyondBounds(Refusal):
    """Faults that no bound on versions mends."""

    assessment: Assessment
    unmended: Sequence[Fault]
    files: Mapping[str, PackageFile]  # what the manager would lock
    linking: Mapping[str, PackageFile]  # the best set that abisolve could lock


@dataclass
class NotMoved(Refusal):
    """A lock that still fails, because its manager does not take the versions that would work."""

    manager: str
    faulty: Sequence[Assessment] = ()
    changes: Changes | None = None  # what trials still call for
