"""From the lines that were read to those that apply to the target, and from those to what the solver takes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.version import Version

from abisolve.files.inputs.requirements import UNNAMED, RequirementLine, RequirementsFile
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.open_markers import condition_of
from abisolve.model.package_file import PackageFile
from abisolve.packages.repository import Repository
from abisolve.resolve.problem import UserRequirement


def for_target(given: RequirementsFile, markers: Mapping[str, str]) -> RequirementsFile:
    """A copy with only the lines whose markers hold."""
    return replace(
        given,
        requirements=active(given.requirements, markers),
        constraints=active(given.constraints, markers),
        overrides=active(given.overrides, markers),
    )


def active(lines: Iterable[RequirementLine], markers: Mapping[str, str]) -> list[RequirementLine]:
    """The lines whose markers hold, on any of the machines that the target stands for."""
    found = []
    for line in lines:
        try:
            if condition_of(str(line.requirement.marker or ""), markers):
                found.append(line)
        except (UndefinedComparison, UndefinedEnvironmentName) as error:
            raise InputError(f"its marker cannot be evaluated: {error}", line.place) from error
    return found


def direct_file(line: RequirementLine, repository: Repository) -> PackageFile:
    """The file, folder or repository that a line names by a path or a URL."""
    name, url = line.requirement.name, line.requirement.url
    assert url is not None
    try:
        return repository.installable(None if name == UNNAMED else normal_name(name), url)
    except InputError as error:
        raise InputError(str(error), line.place) from error


def user_requirements(lines: Iterable[RequirementLine], repository: Repository) -> list[UserRequirement]:
    """The lines as the solver takes them. A path or a URL is read here to learn its project's name."""
    found = []
    for line in lines:
        requirement = line.requirement
        if requirement.url:
            requirement = Requirement(direct_file(line, repository).name)
            requirement.url, requirement.extras = line.requirement.url, line.requirement.extras
        found.append(UserRequirement(requirement, line.place, line.via, line.hashes))
    return found


def exact_versions(lines: Iterable[RequirementLine]) -> dict[str, set[Version]]:
    """The versions that the lines pin with `==` or `===`, by project."""
    found: dict[str, set[Version]] = defaultdict(set)
    for line in lines:
        for part in line.requirement.specifier:
            if part.operator in ("==", "===") and (version := parse_version(part.version)):
                found[normal_name(line.requirement.name)].add(version)
    return found
