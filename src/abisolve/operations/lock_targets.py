"""The part of `abisolve lock` that solves: from the inputs of each target to its lock."""

from collections.abc import Sequence

from abisolve.files.inputs.environment_yml import EnvironmentFile
from abisolve.model.lock import StoredLock
from abisolve.model.request import LockRequest
from abisolve.model.target import Target
from abisolve.operations.lock_output import Output
from abisolve.operations.lock_result import Made
from abisolve.packages.session import Session
from abisolve.reporting.relock_changes import public_change
from abisolve.reporting.reports import unproved
from abisolve.reporting.team_locks import dropped_notice, no_gpu_notice, unsettled_notice
from abisolve.solve.locking.all_targets import agreed, for_each_target
from abisolve.solve.locking.entries import build_lock
from abisolve.solve.locking.pin_changes import changes_from_earlier
from abisolve.solve.locking.pip_side import Solved, solve_wheels
from abisolve.solve.locking.request_inputs import Inputs, TargetInputs
from abisolve.solve.locking.target_solver import Share
from abisolve.solve.locking.torch_backends import with_best_backend


def solved_locks(session: Session, request: LockRequest, output: Output, read: Sequence[TargetInputs]) -> list[Made]:
    """The lock of each target. Where there are several, they agree as far as they can."""
    targets = [own.target for own in read]
    shares = for_each_target(
        targets, lambda at: _solve(session, read[at].inputs, read[at].environment_file, targets[at])
    )
    warnings = [dropped_notice(dropped)] if (dropped := output.dropped(targets)) else []
    if shares[1:]:
        shares, unsettled = agreed(session, shares)
        warnings += [unsettled_notice(unsettled)] if unsettled else []
    return [
        _made(share, own.earlier, shares, request, output, warnings) for share, own in zip(shares, read, strict=True)
    ]


def _solve(session: Session, inputs: Inputs, environment_file: EnvironmentFile | None, target: Target) -> Share:
    """The solution for one target, as if it were the only one."""
    request = inputs.request
    if environment_file:
        from abisolve.solve.locking.conda_and_pip import solve_mixed

        solved = solve_mixed(session, inputs, environment_file, target)
    elif request.keep_installed:
        inputs, solved = _solve_keeping(session, inputs, target)
    else:
        solved = with_best_backend(session, inputs, target, lambda own: solve_wheels(session, inputs, own))
    if solved.assessment.errors or (request.settings.strict and solved.assessment.has_doubts):
        raise unproved(solved.assessment)
    if request.verify:
        from abisolve.operations.verified_solve import verified

        solved = verified(session, inputs, solved)
    if inputs.keeping:
        from abisolve.solve.locking.keep_installed import for_a_lock

        solved = for_a_lock(solved, inputs.keeping.inventory)
    return Share(inputs, solved, target, environment_file)


def _solve_keeping(session: Session, inputs: Inputs, target: Target) -> tuple[Inputs, Solved]:
    """Solve on top of what the target has installed. The inputs that are returned hold that environment."""
    from abisolve.environment.install.environment_lock import finish_installs
    from abisolve.environment.inventory import Inventory
    from abisolve.solve.locking.keep_installed import solve_beside
    from abisolve.solve.on_top.fewest_changes import Keeping

    finish_installs(target.interpreter.prefix, target.interpreter.sites)
    inventory = Inventory(target.interpreter, session.disk)
    inputs = inputs._replace(keeping=Keeping(inventory, replaceable=inputs.upgraded, flag="--upgrade-package"))
    return inputs, solve_beside(session, inputs, inventory, target)


def _made(
    share: Share,
    earlier: StoredLock,
    shares: Sequence[Share],
    request: LockRequest,
    output: Output,
    warnings: Sequence[str],
) -> Made:
    """One target's lock, with its notices and its changes from the earlier one."""
    inputs, solved = share.inputs, share.solved
    made, notices = build_lock(solved, inputs, output.writer.names_files, [own.solved for own in shares])
    changes = tuple(map(public_change, changes_from_earlier(made, solved, inputs, earlier)))
    if (backend := request.settings.torch_backend) and backend != inputs.request.settings.torch_backend:
        warnings = [*warnings, no_gpu_notice(backend)]
    looked_at_gpu = share.machine.gpu is None and (share.machine.is_auto or bool(solved.solution.report.on_gpu))
    return Made(made, solved.solution, notices, changes, warnings, looked_at_gpu)
