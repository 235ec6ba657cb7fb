"""The candidates of a solve under `--prebuilt`: first without the publishers' projects, and then with their wheels."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.model.filenames import is_platform_wheel
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Remark
from abisolve.model.requires_dist import all_of
from abisolve.packages.repository import Repository
from abisolve.resolve.candidates import CandidateFinder
from abisolve.resolve.problem import PackageSource, Problem, Selection
from abisolve.resolve.reasons import Reporter
from abisolve.resolve.resolvelib_types import Candidate, Information, Requirement
from abisolve.solve.limits import LimitedSource, Limits, release_of
from abisolve.util.grouping import grouped, unique

IsCovered = Callable[[str], bool]  # whether a project is looked for on publishers' pages


class Survey(CandidateFinder):
    """Leaves out the projects that publishers cover. Its solution shows which are needed, with no sdist opened."""

    def __init__(self, problem: Problem, source: PackageSource, is_covered: IsCovered) -> None:
        super().__init__(problem, source, Reporter())
        self._is_covered, self._all_roots = is_covered, self.roots
        self._direct = {requirement.name for requirement in self.stated if requirement.file}
        self.roots = [root for root in self.roots if not self._is_left_out(root)]

    def for_problem(self, problem: Problem) -> CandidateFinder:
        return Survey(problem, self.repository, self._is_covered)

    def _is_left_out(self, requirement: Requirement) -> bool:
        return not requirement.file and requirement.name not in self._direct and self._is_covered(requirement.name)

    def dependencies(self, candidate: Candidate) -> list[Requirement]:
        return [need for need in super().dependencies(candidate) if not self._is_left_out(need)]

    def left_out(self, selection: Selection) -> dict[str, list[Information]]:
        """The projects that a solution lacks, each with the requirements on it."""
        found: list[Information] = [Information(root, None) for root in self._all_roots]
        for name, file in selection.files.items():
            for candidate in unique([Candidate(file), Candidate(file, selection.extras[name])]):
                found += (Information(need, candidate) for need in CandidateFinder.dependencies(self, candidate))
        lacking = (pair for pair in found if pair.requirement.name not in selection.files)
        return grouped((pair.requirement.name, pair) for pair in lacking if self._is_left_out(pair.requirement))


class PrebuiltSource:
    """A repository in which a covered project has a shortlist of prebuilt wheels, and the index's native wheels.

    It has no sdist and no pure wheel, which would link beside any torch.
    """

    def __init__(
        self,
        repository: Repository,
        problem: Problem,
        is_covered: IsCovered,
        shortlist: Callable[[str, SpecifierSet], Sequence[PackageFile]],
        why_none: Callable[[str, SpecifierSet], Remark],
    ) -> None:
        self._repository, self._pins, self._is_covered = repository, problem.pins, is_covered
        self._shortlist, self._why_none = shortlist, why_none
        self._prebuilt: dict[str, dict[PackageFile, None]] = defaultdict(dict)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._repository, name)

    def ask(self, name: str, specifier: SpecifierSet) -> None:
        """Add the wheels for a specifier. Where each release has a page, it decides which pages are read."""
        if self._is_covered(name):
            self._prebuilt[name].update(dict.fromkeys(self._shortlist(name, specifier)))

    def versions(self, name: str) -> Sequence[Version]:
        versions = self._repository.versions(name)
        if not self._is_covered(name):
            return versions
        prebuilt = (file.version for file in self._prebuilt[name])
        usable = unique([*prebuilt, *(version for version in versions if self.files(name, version))])
        # A pin keeps its release when torch moves, though its local version has to change.
        kept = release_of(self._pins[name].version) if name in self._pins else None
        return sorted(usable, key=lambda version: (release_of(version) == kept, release_of(version)), reverse=True)

    def files(self, name: str, version: Version) -> Sequence[PackageFile]:
        files = self._repository.files(name, version)
        if not self._is_covered(name):
            return files
        native = (file for file in files if file.is_installed or is_platform_wheel(file.filename))
        return unique([*native, *(file for file in self._prebuilt[name] if file.version == version)])

    def why_none(self, name: str, specifier: SpecifierSet) -> Remark:
        return (self._why_none if self._is_covered(name) else self._repository.why_none)(name, specifier)


class PrebuiltFinder(CandidateFinder):
    """Finds the candidates of a `PrebuiltSource`."""

    def __init__(self, problem: Problem, source: PrebuiltSource, limits: Limits, reporter: Reporter | None) -> None:
        super().__init__(problem, LimitedSource(cast(Repository, source), limits), reporter or Reporter())
        self._source, self._limits = source, limits

    def for_problem(self, problem: Problem) -> CandidateFinder:
        return PrebuiltFinder(problem, self._source, self._limits, None)

    def specifier(self, requirements: Sequence[Requirement]) -> SpecifierSet:
        """The versions that some requirements on one project admit, together with the user's constraints."""
        constraints = self.constraints.get(requirements[0].name, ())
        return all_of(requirement.specifier for requirement in (*requirements, *constraints))

    def matches(self, requirements: Sequence[Requirement], *, every_file: bool = False) -> Iterator[PackageFile]:
        name = requirements[0].name
        if not any(requirement.file for requirement in (*requirements, *self.constraints.get(name, ()))):
            self._source.ask(name, self.specifier(requirements))
        return super().matches(requirements, every_file=every_file)
