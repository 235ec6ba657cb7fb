"""The requirements and the candidates that resolvelib works with."""

from dataclasses import dataclass, field
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from resolvelib.structs import RequirementInformation

from abisolve.model.package_file import PackageFile

_ANY = SpecifierSet()


def identifier_of(name: str, extras: frozenset[str]) -> str:
    """The key under which resolvelib knows a project, or some of its extras."""
    return f"{name}[{','.join(sorted(extras))}]" if extras else name


class Candidate(NamedTuple):
    """A file, or some of its extras. Extras are resolved as a project of their own that needs the file."""

    file: PackageFile
    extras: frozenset[str] = frozenset()

    @property
    def identifier(self) -> str:
        return identifier_of(self.file.name, self.extras)


@dataclass(frozen=True, eq=False)
class Requirement:
    """A requirement whose marker holds on the target."""

    name: str
    specifier: SpecifierSet = _ANY
    extras: frozenset[str] = frozenset()
    file: PackageFile | None = None  # this very file, and no other
    hashes: frozenset[str] = frozenset()
    place: str | None = None  # where the user wrote it
    implied: bool = False  # it stands for a requirement on another project, whose every candidate needs this one
    identifier: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "identifier", identifier_of(self.name, self.extras))

    def __str__(self) -> str:
        if self.file and self.file.is_installed:
            return f"{self.name}=={self.file.version}"
        return f"{self.name} @ {self.file.filename}" if self.file else f"{self.identifier}{self.specifier}"

    @property
    def is_bare(self) -> bool:
        """Whether it says no more than that the project is needed."""
        return not (self.specifier or self.file or self.hashes or self.implied)

    def admits(self, file: PackageFile) -> bool:
        """Whether a file of the project meets it."""
        if self.hashes and file.sha256 and file.sha256 not in self.hashes:
            return False
        if self.file is not None and self.file.url != file.url:
            return False
        return not self.specifier or self.specifier.contains(file.version, prereleases=True)


# A requirement, and the candidate that has it or None for the user.
Information = RequirementInformation[Requirement, Candidate]
