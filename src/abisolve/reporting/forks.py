"""The notes on a project that has different versions on different targets."""

from collections.abc import Iterable

from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.lock import Note, NoteKind
from abisolve.model.remarks import Remark
from abisolve.reporting.refusal_errors import error_for
from abisolve.reporting.wordings import worded
from abisolve.solve.several_targets.all_targets import Fork
from abisolve.solve.several_targets.target_solver import Obstacle
from abisolve.util.grouping import grouped

_OBSTACLES = {
    Obstacle.NOT_IN_CHANNELS: "the channels have no build of it for this platform",
    Obstacle.POORER_FILE: "that would be a pre-release, an sdist or a pure wheel in place of a better file",
    Obstacle.MORE_DOUBTS: "it leaves more of the links unproved",
    Obstacle.NO_SOLUTION: "the other requirements cannot be met with it",
    Obstacle.PINNED: "the earlier lock's pin stays; -P {name} looks for one version",
    Obstacle.NO_GAIN: "no solution was found with it in which fewer versions differ",
}


def fork_notes(forks: Iterable[Fork]) -> dict[str, list[Note]]:
    """By project, the notes on why a target does not have the releases that others have."""
    return grouped((fork.name, Note(_reason(fork), NoteKind.FORKED, str(fork.release))) for fork in forks)


def _reason(fork: Fork) -> str:
    if isinstance(fork.reason, Obstacle):
        return _OBSTACLES[fork.reason].format(name=fork.name.removeprefix(CONDA_PREFIX))
    if isinstance(fork.reason, Remark):
        return worded(fork.reason)
    if fork.reason.faults:
        fault = error_for(fork.reason).faults[0]
        return f"in {fault.distribution} {fault.version}, {fault.message}"
    return "the search for a solution with it gave up" if fork.reason.gave_up else _OBSTACLES[Obstacle.NO_SOLUTION]
