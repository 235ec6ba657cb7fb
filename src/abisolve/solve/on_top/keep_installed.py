"""What `lock --keep-installed` writes of a solution for a whole environment."""

from dataclasses import replace

from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.installation import Installed
from abisolve.resolve.problem import Selection
from abisolve.solve.solver import Solved


def for_a_lock(solved: Solved) -> Solved:
    """The part of a solution for a whole environment that a lock holds: what changes, and what the request needs.

    An installed distribution is written as the index's file of the same build, which an installer leaves alone. One
    that no index has is left out.
    """
    plan, solution, keeping = solved.plan, solved.solution, solved.inputs.keeping
    assert plan is not None
    assert keeping is not None
    files, left_out = dict(plan.files), []
    for kept in plan.kept:
        if file := keeping.inventory.index_file(kept.name, solved.repository):
            files[kept.name] = file
        elif not kept.name.startswith(CONDA_PREFIX):
            left_out.append(kept)
    names, whole = sorted(files), solution.selection
    selection = Selection(
        files={name: files[name] for name in names},
        requires={name: [other for other in whole.requires[name] if other in files] for name in names},
        extras={name: whole.extras[name] for name in names},
    )
    notices = [Installed.NOT_IN_LOCK(files=left_out)] if left_out else []
    moves = {name: move for name, move in solution.moves.items() if name in files}
    inferred = {name: fault for name, fault in solution.inferred.items() if name in files}
    part = replace(solution, selection=selection, moves=moves, inferred=inferred)
    return solved._replace(solution=part, notices=(*solved.notices, *notices))
