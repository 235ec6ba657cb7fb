"""Whether one release links against another, for `matrix` and `check --against`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice

from packaging.specifiers import SpecifierSet

from abisolve.files.inputs.applicable_lines import direct_file
from abisolve.files.inputs.requirements import parse_line
from abisolve.model.errors import InputError, NoSolutionError
from abisolve.model.faults import Fault, LinkReport
from abisolve.model.filenames import normal_name
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import all_of, requirements_of
from abisolve.model.target import Gpu, Target
from abisolve.packages.repository import Repository
from abisolve.reporting.wordings import worded
from abisolve.resolve.problem import Problem, UserRequirement
from abisolve.resolve.resolver import solve
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.solve.linking.dependencies import requires_among
from abisolve.solve.linking.linker import Linker


def required_linker(repository: Repository, target: Target) -> Linker:
    """A linker for a target. Raise InputError if links cannot be checked on it."""
    if target.unchecked:
        raise InputError(f"links cannot be checked: {worded(target.unchecked)}")
    return Linker(repository, target)


class Pairing:
    """Judges two files together, with the dependencies of both, whatever either says about the other."""

    def __init__(self, repository: Repository, target: Target) -> None:
        self.repository = repository
        # The answer is about the two releases, so it is the same whatever GPU this machine has.
        self.linker = required_linker(repository, replace(target, gpu=target.gpu or Gpu()))
        self._markers = target.markers
        self._dependencies = cache(self._solve_dependencies)
        self._name_faults: dict[tuple[PackageFile, str], list[Fault]] = defaultdict(list)  # by user and provider

    def releases(self, text: str, latest: int) -> list[PackageFile]:
        """The best wheel of each of a requirement's `latest` releases, newest first."""
        line = parse_line(text, "the projects to compare")
        if line.requirement.url:
            return [direct_file(line, self.repository)]
        releases = self.repository.matching_releases(line.requirement)
        wheels = ([file for file in files if file.is_wheel and file.yanked is None] for files in releases)
        if found := list(islice((files[0] for files in wheels if files), latest)):
            return found
        name, specifier = normal_name(line.requirement.name), line.requirement.specifier
        if any(self.repository.files(name, version) for version in specifier.filter(self.repository.versions(name))):
            cause = "it has no wheel for this target"
        else:
            cause = worded(self.repository.why_none(name, specifier))
        raise NoSolutionError(f"cannot compare {line.requirement}: {cause}")

    def declared(self, file: PackageFile, provider: str) -> SpecifierSet:
        """The versions of a provider that a file's metadata admits."""
        needs = requirements_of(self.repository.metadata(file), (), self._markers)
        return all_of(need.specifier for need in needs if need.name == provider)

    def environment(
        self, user: PackageFile, provider: PackageFile
    ) -> tuple[dict[str, PackageFile], dict[str, list[str]]]:
        """The two files with their dependencies, and the names that each of those requires."""
        dependencies = {**self._dependencies(user, provider.name), **self._dependencies(provider, "")}
        files = dependencies | {provider.name: provider, user.name: user}
        metadata = {name: self.repository.metadata(file) for name, file in files.items() if file.is_wheel}
        requires = requires_among(metadata, files, self._markers)
        requires[user.name] = list(dict.fromkeys([*requires[user.name], provider.name]))
        return files, requires

    def judged(self, user: PackageFile, provider: PackageFile) -> LinkReport:
        """The report on these two, without the faults of their dependencies."""
        # Most faults show in the pair alone, which saves solving for the dependencies.
        seen = self._name_faults[user, provider.name]
        if faults := self.linker.pair(user, provider, ()) or (seen and self.linker.pair(user, provider, seen)):
            return LinkReport(faults=tuple(faults))
        report = self.linker.check(*self.environment(user, provider))

        def of_the_pair(faults: Sequence[Fault]) -> tuple[Fault, ...]:
            both = {user.name, provider.name}
            return tuple(f for f in faults if both.issubset(f.involved) or (f.package == user.name and not f.providers))

        # A module that a lock would add, such as pkg_resources, is absent whatever the provider is.
        faults = [fault for fault in of_the_pair(report.faults) if fault.is_native or not fault.add]
        seen += (f for f in faults if not (f.is_native or f.root) and f.involved == (user.name, provider.name))
        return report._replace(faults=tuple(faults), warnings=of_the_pair(report.warnings))

    def _solve_dependencies(self, file: PackageFile, without: str) -> Mapping[str, PackageFile]:
        """A file's dependencies but for one project, by metadata alone. Empty if they cannot be solved."""
        needs = requirements_of(self.repository.metadata(file), (), self._markers)
        stated = [UserRequirement(need, str(file)) for need in needs if need.name != without]
        with suppress(Unsolvable):
            return solve(Problem(stated, self._markers), self.repository, None).selection.files
        return {}
