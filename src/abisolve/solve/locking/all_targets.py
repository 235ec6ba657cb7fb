"""Work on several targets: each in turn, and then the solves that make their versions agree."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.files.lockfile.markers import look_alikes
from abisolve.model.errors import AbisolveError, NoSolutionError
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.reporting.team_locks import no_common_version, refused_for, target_note
from abisolve.solve.locking.agreement import NoAgreement, agree
from abisolve.solve.locking.fork_reasons import fork_notes
from abisolve.solve.locking.target_solver import Share, TargetSolver, releases_of, wheel_releases

T = TypeVar("T")
_log = logging.getLogger("abisolve.solve.locking")


def for_each_target(targets: Sequence[Target], work: Callable[[int], T]) -> list[T]:
    """The result of some work on the target at each position. If there are several, each error names its own.

    All are tried before a refusal is raised, so that one run shows every target that has no solution.
    """
    if not targets[1:]:
        return [work(0)]
    results, refusals = [], []
    for position, target in enumerate(targets):
        _log.info("%s", target_note(target))
        try:
            results.append(work(position))
        except NoSolutionError as error:
            refusals.append((target, error))
        except AbisolveError as error:
            error.add_note(target_note(target))
            raise
    if refusals:
        raise refused_for(refusals, len(targets))
    return results


def agreed(session: Session, shares: Sequence[Share]) -> tuple[list[Share], Sequence[str]]:
    """The shares with one version of each project wherever one will do, and the forks that the search gave up on."""
    taken = {pair for share in shares for pair in wheel_releases(share.solved).items()}
    members = [TargetSolver(session, share, taken) for share in shares]
    targets = [share.solved.target for share in shares]
    alike = look_alikes([target.markers for target in targets])
    try:
        limits, unsettled = agree(members, alike, _dependents_first(shares), shares[0].inputs.upgraded)
    except NoAgreement as failure:
        own = [(targets[at], releases_of(shares[at].solved).get(failure.name)) for at in failure.positions]
        raise no_common_version(failure.name, own, failure.gave_up) from None
    found = [member.share(own) for member, own in zip(members, limits, strict=True)]
    notes = fork_notes(members, [share.solved for share in found])
    found = [share._replace(solved=share.solved._replace(forks=own)) for share, own in zip(found, notes, strict=True)]
    # The lock has one list of indexes, so one that any target had to leave out is left out for all.
    finders = [share.solved.repository.finder for share in found]
    forbidding = set().union(*(finder.forbidding for finder in finders))
    for finder in finders:
        finder.forbidding |= forbidding
    return found, unsettled


def _dependents_first(shares: Sequence[Share]) -> list[str]:
    """The projects of all targets, each before those that it needs, and otherwise as they were asked for."""
    graph: dict[str, set[str]] = {}
    for solved in (share.solved for share in shares):
        asked = [normal_name(line.requirement.name) for line in solved.problem.requirements]
        needs: dict[str, Iterable[str]] = dict.fromkeys(asked, ()) | dict(solved.solution.selection.requires)
        for record in solved.conda.records if solved.conda else ():
            needs[CONDA_PREFIX + record.name] = [CONDA_PREFIX + CondaSpec(text, "").name for text in record.depends]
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
