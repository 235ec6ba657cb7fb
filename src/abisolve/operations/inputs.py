"""From lines of requirements files to what the solver takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.version import Version

from abisolve.catalog.repository import Repository
from abisolve.errors import InputError
from abisolve.files import PackageFile
from abisolve.formats.requirements import UNNAMED, Line
from abisolve.solve.problem import Stated
from abisolve.sources.filenames import normal_name, parse_version


def active(lines: Iterable[Line], markers: Mapping[str, str]) -> list[Line]:
    found = []
    for line in lines:
        try:
            if line.requirement.marker is None or line.requirement.marker.evaluate({**markers, "extra": ""}):
                found.append(line)
        except (UndefinedComparison, UndefinedEnvironmentName) as error:
            raise InputError(f"{line.place}: its marker cannot be evaluated: {error}") from error
    return found


def direct_file(line: Line, repository: Repository) -> PackageFile:
    name, url = line.requirement.name, line.requirement.url
    assert url is not None
    try:
        return repository.installable(None if name == UNNAMED else normal_name(name), url)
    except InputError as error:
        raise InputError(f"{line.place}: {error}") from error


def stated(lines: Iterable[Line], repository: Repository) -> list[Stated]:
    """A path or a URL is read here to learn its project's name."""
    found = []
    for line in lines:
        requirement = line.requirement
        if requirement.url:
            requirement = Requirement(direct_file(line, repository).name)
            requirement.url, requirement.extras = line.requirement.url, line.requirement.extras
        found.append(Stated(requirement, line.place, line.via, line.hashes))
    return found


def exact_versions(lines: Iterable[Line]) -> dict[str, set[Version]]:
    found: dict[str, set[Version]] = defaultdict(set)
    for line in lines:
        for part in line.requirement.specifier:
            if part.operator in ("==", "===") and (version := parse_version(part.version)):
                found[normal_name(line.requirement.name)].add(version)
    return found
