"""Solve a request on top of an installed environment, for `install` and for `lock --keep-installed`."""

from dataclasses import replace

from abisolve.data.project_names import TORCH
from abisolve.environment.inventory import Inventory
from abisolve.model.errors import AccessError, NoSolutionError
from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.installation import Installed
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.reporting.install_plans import plan_notices, without_backend
from abisolve.resolve.problem import Selection
from abisolve.solve.locking.pip_side import Solved, solve_wheels
from abisolve.solve.locking.request_inputs import Inputs
from abisolve.solve.locking.torch_backends import with_best_backend
from abisolve.solve.on_top.installed_torch import installed_backend, targets_beside


def solve_beside(session: Session, inputs: Inputs, inventory: Inventory, target: Target) -> Solved:
    """The solution with the backend of the installed torch or, failing that, with the usual indexes."""

    def solved_for(choice: Target) -> Solved:
        return with_best_backend(session, inputs, choice, lambda own: solve_wheels(session, inputs, own))

    *with_backend, usual = targets_beside(inventory, inputs.sources, target)
    backend, unreachable, refused = installed_backend(inventory), None, None
    for choice in with_backend:
        try:
            return solved_for(choice)
        except AccessError as error:
            unreachable = error
        except NoSolutionError as error:
            refused = error  # the usual indexes may have a release that the backend's never built
    try:
        solved = solved_for(usual)
    except NoSolutionError as error:
        if refused:
            raise refused from None
        is_about_torch = any(TORCH in fault.providers for fault in error.faults)
        if backend and (unreachable or (is_about_torch and not usual.backend)):
            raise without_backend(error, backend, unreachable) from None
        raise
    if unreachable:
        notice = Installed.NO_BACKEND_INDEX(backend=backend, error=unreachable)
        return solved._replace(notices=(*solved.notices, notice))
    return solved


def for_a_lock(solved: Solved, inventory: Inventory) -> Solved:
    """The part of a solution for a whole environment that a lock holds: what changes, and what the request needs.

    An installed distribution is written as the index's file of the same build, which an installer leaves alone. One
    that no index has is left out.
    """
    plan, solution, repository = solved.plan, solved.solution, solved.repository
    assert plan is not None
    files, left_out = {change.file.name: change.file for change in plan.changes}, []
    for own in plan.kept:
        if file := inventory.index_file(own.name, repository):
            files[own.name] = file
        elif not own.name.startswith(CONDA_PREFIX):
            left_out.append(own)
    names, whole = sorted(files), solution.selection
    selection = Selection(
        files={name: files[name] for name in names},
        requires={name: [other for other in whole.requires[name] if other in files] for name in names},
        extras={name: whole.extras[name] for name in names},
    )
    notices = [*solved.notices, *plan_notices(plan, solution, solved.assessment)]
    if left_out:
        notices.append(Installed.NOT_IN_LOCK(files=left_out))
    moves = {name: move for name, move in solution.moves.items() if name in files}
    inferred = {name: fault for name, fault in solution.inferred.items() if name in files}
    part = replace(solution, selection=selection, moves=moves, inferred=inferred)
    return solved._replace(solution=part, notices=tuple(notices))
