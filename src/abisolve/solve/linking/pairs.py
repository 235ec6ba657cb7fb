"""Judge two releases together, for `matrix` and `check --against`."""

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
from abisolve.model.filenames import is_platform_wheel, normal_name
from abisolve.model.files import PackageFile
from abisolve.model.requires import requirements_of
from abisolve.model.target import Gpu, Target
from abisolve.packages.releases import matching_releases
from abisolve.packages.repository import Repository
from abisolve.reporting.wordings import worded
from abisolve.resolve.problem import Problem, UserRequirement
from abisolve.resolve.refusal import Unsolvable
from abisolve.resolve.solver import solve
from abisolve.solve.linking.dependencies import requires_among
from abisolve.solve.linking.linker import Linker


class Pairing:
    """Judges two files together, with the dependencies of both, whatever either says about the other."""

    def __init__(self, repository: Repository, target: Target) -> None:
        if target.unchecked:
            raise InputError(f"links cannot be checked: {worded(target.unchecked)}")
        self.repository = repository
        # The answer is about the two releases, so it is the same whatever GPU this machine has.
        self.linker = Linker(repository, replace(target, gpu=target.gpu or Gpu()))
        self._markers = target.markers
        self._dependencies = cache(self._solved)

    def releases(self, text: str, latest: int) -> list[PackageFile]:
        """The best native wheel of each of a requirement's `latest` releases, newest first."""
        line = parse_line(text, "the projects to compare")
        if line.requirement.url:
            return [direct_file(line, self.repository)]
        releases = matching_releases(self.repository, line.requirement)
        wheels = ([file for file in files if file.is_wheel and file.yanked is None] for files in releases)
        if found := list(islice((own[0] for own in wheels if own and is_platform_wheel(own[0].filename)), latest)):
            return found
        name, specifier = normal_name(line.requirement.name), line.requirement.specifier
        if any(self.repository.files(name, version) for version in specifier.filter(self.repository.versions(name))):
            cause = "it has no native wheel for this target"
        else:
            cause = worded(self.repository.why_none(name, specifier))
        raise NoSolutionError(f"cannot compare {line.requirement}: {cause}")

    def declared(self, own: PackageFile, provider: str) -> SpecifierSet:
        """The versions of a provider that a file's metadata admits."""
        needs = requirements_of(self.repository.metadata(own), (), self._markers)
        return SpecifierSet([part for need in needs if need.name == provider for part in need.specifier])

    def environment(self, own: PackageFile, other: PackageFile) -> tuple[dict[str, PackageFile], dict[str, list[str]]]:
        """The two files with their dependencies, and the names that each of those requires."""
        dependencies = {**self._dependencies(own, other.name), **self._dependencies(other, "")}
        files = dependencies | {other.name: other, own.name: own}
        metadata = {name: self.repository.metadata(file) for name, file in files.items() if file.is_wheel}
        requires = requires_among(metadata, files, self._markers)
        requires[own.name] = list(dict.fromkeys([*requires[own.name], other.name]))
        return files, requires

    def judged(self, own: PackageFile, other: PackageFile) -> LinkReport:
        """The report on these two, without their dependencies' faults. The pair alone shows most faults."""
        if faults := self.linker.pair(own, other, ()):
            return LinkReport(faults=tuple(faults))
        report = self.linker.check(*self.environment(own, other))

        def ours(faults: Sequence[Fault]) -> tuple[Fault, ...]:
            both = {own.name, other.name}
            return tuple(f for f in faults if both.issubset(f.involved) or (f.package == own.name and not f.providers))

        return report._replace(faults=ours(report.faults), warnings=ours(report.warnings))

    def _solved(self, file: PackageFile, without: str) -> Mapping[str, PackageFile]:
        """A file's dependencies but for one project, by metadata alone. Empty if they cannot be solved."""
        needs = requirements_of(self.repository.metadata(file), (), self._markers)
        stated = [UserRequirement(need, str(file)) for need in needs if need.name != without]
        with suppress(Unsolvable):
            return solve(Problem(stated, self._markers), self.repository, None).selection.files
        return {}
