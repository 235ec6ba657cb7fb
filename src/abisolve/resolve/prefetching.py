"""Tell the repository which projects a solve is likely to ask for, so that it can fetch them side by side."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from packaging.specifiers import SpecifierSet

from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name
from abisolve.model.requires import all_of, requirements_of
from abisolve.resolve.problem import PackageSource, Problem
from abisolve.resolve.resolvelib_types import Requirement


class Prefetcher:
    """Follows the requirements of each project's likeliest release, ahead of the solver and in other threads.

    `stated` are the user's requirements and constraints, by project. Nothing here has any effect on the solution.
    """

    def __init__(
        self, problem: Problem, repository: PackageSource, stated: Mapping[str, Sequence[Requirement]]
    ) -> None:
        self._problem, self._repository, self._stated = problem, repository, stated
        self._overridden = {normal_name(override.requirement.name) for override in problem.overrides}
        self._seen: set[str] = set()

    def add(self, requirements: Iterable[Requirement]) -> None:
        """Start to read the projects that these requirements name, and what those require in turn."""
        for requirement in requirements:
            name, limits = requirement.name, [requirement, *self._stated.get(requirement.name, ())]
            # A project that comes from a URL may be private, so no index is asked for its name.
            if requirement.identifier in self._seen or any(limit.file for limit in limits):
                continue
            self._seen.add(requirement.identifier)
            specifier = all_of(limit.specifier for limit in limits)
            pin = self._problem.pins.get(name)
            if pin and specifier.contains(pin.version, prereleases=True):
                specifier = SpecifierSet(f"=={pin.version}")
            # What an installed project requires and does without is not wanted either.
            follow = None if name in self._problem.on_disk else partial(self._follow, requirement.extras)
            self._repository.expect(name, specifier, follow)

    def _follow(self, extras: frozenset[str], metadata: Metadata) -> None:
        needs = requirements_of(metadata, ["", *extras], self._problem.markers)
        self.add(
            Requirement(need.name, need.specifier, frozenset(map(normal_name, need.extras)))
            for need in needs
            if not need.url and need.name not in self._overridden
        )
