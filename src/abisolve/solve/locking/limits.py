"""Solve a request again, within limits on some projects."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from abisolve.model.errors import InputError
from abisolve.model.trial_results import Limits
from abisolve.packages.session import Session
from abisolve.resolve.problem import Problem, UserRequirement
from abisolve.resolve.refusal import Unsolvable
from abisolve.solve.locking.pip_side import Solved, solve_wheels
from abisolve.solve.locking.request_inputs import Inputs

_PLACE = "a trial"


def limited_solver(session: Session, inputs: Inputs, first: Solved) -> Callable[[Limits], Solved | None]:
    """A function from limits to the solution within them. It gives None if there is none that could be locked."""
    wheels_only = cache(lambda: list(_no_sdists(first)))

    def solve_within(limits: Limits) -> Solved | None:
        lines = [UserRequirement(Requirement(f"{name}{limit}"), _PLACE) for name, limit in limits.versions.items()]

        def amend(problem: Problem) -> Problem:
            undeclared = dict(problem.undeclared)
            for user, name in limits.undeclared:
                undeclared[user] = [*undeclared.get(user, ()), name]
            return replace(problem, constraints=[*problem.constraints, *wheels_only(), *lines], undeclared=undeclared)

        try:
            solved = solve_wheels(session, inputs, first.target, amend=amend, hints=False)
        except (Unsolvable, InputError):  # the second for an old sdist whose metadata cannot be built
            return None
        assessment = solved.assessment
        return None if assessment.errors or (inputs.request.settings.strict and assessment.has_doubts) else solved

    return solve_within


def _no_sdists(solved: Solved) -> Iterator[UserRequirement]:
    """Constraints that keep each project that has a wheel to the releases that have one.

    An old NumPy takes SciPy back with it, and would otherwise take it to where it has to be compiled.
    """
    repository = solved.repository
    for name, file in solved.solution.selection.files.items():
        if file.is_wheel and file.source:
            offers = ((version, repository.files(name, version)) for version in repository.versions(name))
            lacking = [f"!={version}" for version, files in offers if files and not files[0].is_wheel]
            if specifier := ",".join(part for part in lacking if file.version in SpecifierSet(part, prereleases=True)):
                yield UserRequirement(Requirement(name + specifier), _PLACE)
