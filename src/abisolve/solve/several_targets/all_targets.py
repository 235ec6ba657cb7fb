"""From each target's separate solution to solutions that agree, with the reason for each fork that is left."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from abisolve.files.lockfile.target_markers import look_alikes
from abisolve.model.errors import Refusal
from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.remarks import Remark
from abisolve.solve.limits import Release
from abisolve.solve.several_targets.agreement import NoAgreement, agree
from abisolve.solve.several_targets.target_solver import Obstacle, OnSolve, TargetSolver, releases_of, wheel_releases
from abisolve.solve.solver import Solved
from abisolve.solve.strategy_refusals import NoCommonRelease


class Fork(NamedTuple):
    """The reason that one target does not have the release of a project that another target has."""

    position: int  # of the target
    name: str
    release: Release
    reason: Obstacle | Remark | Refusal


def agreed(alone: Sequence[Solved], on_solve: OnSolve) -> tuple[list[Solved], list[Fork], Sequence[str]]:
    """Solutions with one version of each project wherever one will do, their forks, and those that were given up on."""
    taken = {pair for solved in alone for pair in wheel_releases(solved).items()}
    members = [TargetSolver(solved, taken, on_solve) for solved in alone]
    alike = look_alikes([solved.target.markers for solved in alone])
    search = partial(agree, members, alike, _dependents_first(alone), alone[0].inputs.upgraded)
    try:
        limits, unsettled = search()
        if not all(member.was_right(allowed) for member, allowed in zip(members, limits, strict=True)):
            for member in members:
                member.may_forecast = False
            limits, unsettled = search()
    except NoAgreement as failure:
        releases = [(alone[at].target, releases_of(alone[at]).get(failure.name)) for at in failure.positions]
        raise NoCommonRelease(failure.name, releases, failure.gave_up) from None
    solutions = [member.final(allowed) for member, allowed in zip(members, limits, strict=True)]
    forks = list(_forks(members, solutions))
    # The lock has one list of indexes, so one that any target had to leave out is left out for all.
    finders = [solved.repository.finder for solved in solutions]
    forbidding = set().union(*(finder.forbidding for finder in finders))
    for finder in finders:
        finder.forbidding |= forbidding
    return solutions, forks, unsettled


def _forks(members: Sequence[TargetSolver], solutions: Sequence[Solved]) -> Iterator[Fork]:
    """Why each target has neither the next lower nor the next higher release of each project that differs."""
    taken = list(map(releases_of, solutions))
    for name in sorted(set().union(*taken)):
        for lower, higher in pairwise(sorted({releases[name] for releases in taken if name in releases})):
            for chosen, other in ((lower, higher), (higher, lower)):
                positions = [at for at, releases in enumerate(taken) if name in releases and releases[name] == chosen]
                reasons = {at: why for at in positions if (why := members[at].obstacle(name, other, solutions[at]))}
                if not reasons:
                    was_pinned = any(name in members[at].pins and members[at].pins[name] == chosen for at in positions)
                    reasons = dict.fromkeys(positions, Obstacle.PINNED if was_pinned else Obstacle.NO_GAIN)
                yield from (Fork(at, name, other, why) for at, why in reasons.items())


def _dependents_first(solutions: Sequence[Solved]) -> list[str]:
    """The projects of all targets, each before those that it needs, and otherwise as they were asked for."""
    graph: dict[str, set[str]] = {}
    for solved in solutions:
        asked = solved.problem.requested
        needs: dict[str, Iterable[str]] = dict.fromkeys(asked, ()) | dict(solved.solution.selection.requires)
        for record in solved.conda.records if solved.conda else ():
            needs[CONDA_PREFIX + record.name] = [CONDA_PREFIX + name for name in record.requires]
        for name, others in needs.items():
            graph.setdefault(name, set()).update(others)
    return _after_their_needs(graph)[::-1]


def _after_their_needs(graph: Mapping[str, Collection[str]]) -> list[str]:
    """The names of a graph in the order in which a depth-first walk from its last name leaves them."""
    done: list[str] = []
    seen = set()
    stack = [(name, False) for name in graph]
    while stack:
        name, is_left = stack.pop()
        if is_left:
            done.append(name)
        elif name not in seen:
            seen.add(name)
            stack += [(name, True), *((other, False) for other in sorted(graph.get(name, ())))]
    return done
