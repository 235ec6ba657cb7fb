"""A lock that lists packages, each with the dependency groups that need it, as Poetry's and PDM's do."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from packaging.requirements import Requirement
from packaging.version import Version

from abisolve.files.inputs.manifest import ToolTable
from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.lock_format import Choice
from abisolve.managers import read_project
from abisolve.managers.project_lock import ProjectLock
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.lock import LockedPin, StoredLock
from abisolve.model.requires_dist import requirements_of


class GroupedLock(ProjectLock):
    """Older versions of such a lock name no groups. Their graph is then walked from the project's requirements."""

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
        return StoredLock(pins, releases=releases)

    def _requirements(self, choice: Choice) -> list[Requirement]:
        """What the pyproject.toml beside the lock asks for."""
        if not self.pyproject.is_file():
            raise InputError(
                f"{self.path} does not say who needs its packages, and can be read only beside its pyproject.toml"
            )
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
