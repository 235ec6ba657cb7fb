"""Why a project has different versions on different targets."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from abisolve.model.lock import Note
from abisolve.reporting.forks import fork_note, no_obstacle
from abisolve.solve.locking.agreement import Release
from abisolve.solve.locking.pip_side import Solved
from abisolve.solve.locking.target_solver import TargetSolver, releases_of


def fork_notes(solvers: Sequence[TargetSolver], locked: Sequence[Solved]) -> list[dict[str, list[Note]]]:
    """For each target, the notes on why it has neither the next lower nor the next higher version of each fork."""
    taken = list(map(releases_of, locked))
    found: list[dict[str, list[Note]]] = [{} for _ in solvers]
    for name in sorted(set().union(*taken)):
        for own, other in _neighbours(sorted({releases[name] for releases in taken if name in releases})):
            positions = [at for at, releases in enumerate(taken) if name in releases and releases[name] == own]
            reasons = {at: reason for at in positions if (reason := solvers[at].obstacle(name, other, locked[at]))}
            was_pinned = any(name in solvers[at].pins and solvers[at].pins[name] == own for at in positions)
            for at, reason in (reasons or dict.fromkeys(positions, no_obstacle(name, was_pinned))).items():
                found[at].setdefault(name, []).append(fork_note(other, reason))
    return found


def _neighbours(releases: Sequence[Release]) -> Iterator[tuple[Release, Release]]:
    for lower, higher in pairwise(releases):
        yield from ((lower, higher), (higher, lower))
