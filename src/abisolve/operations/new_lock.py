"""The part of `abisolve lock` that solves: from the inputs of each target to the written lock."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from abisolve.model.lock import Lock
from abisolve.model.remarks import Ignored, Remark
from abisolve.model.request import LockRequest
from abisolve.model.results import LockResult
from abisolve.operations.each_target import for_each_target
from abisolve.operations.lock_output import Output
from abisolve.operations.patch_ranges import by_patch_ranges
from abisolve.operations.proved_solution import proved_solution
from abisolve.packages.session import Session
from abisolve.reporting.forks import fork_notes
from abisolve.reporting.held_upgrades import held_upgrades
from abisolve.reporting.install_plans import plan_notices
from abisolve.reporting.lock_notes import with_notes
from abisolve.reporting.lock_result import lock_result
from abisolve.reporting.refusal_errors import refusals_as_errors
from abisolve.reporting.target_messages import limits_line
from abisolve.solve.pins.entries import build_lock, for_a_lock
from abisolve.solve.pins.pin_changes import changes_from_earlier
from abisolve.solve.request_inputs import TargetInputs
from abisolve.solve.several_targets.all_targets import Fork, agreed
from abisolve.solve.solver import Solved

_log = logging.getLogger("abisolve.targets")


def new_lock(session: Session, request: LockRequest, output: Output, read: Sequence[TargetInputs]) -> LockResult:
    """Solve for each target, and write the lock."""
    locks = by_patch_ranges(read, partial(_locks, session, request, output))
    with refusals_as_errors():
        texts = output.writer.render(locks, output.path)
    is_outdated = output.is_outdated(texts)
    if request.wheel_dir:
        from abisolve.operations.lock_builds import lacks_wheels  # most requests build nothing

        is_outdated |= lacks_wheels(locks)
    is_changed = output.save(texts)
    result = lock_result(locks, texts, output.path, request)
    return replace(result, changed=is_changed, outdated=is_outdated)


@refusals_as_errors()
def _locks(session: Session, request: LockRequest, output: Output, read: Sequence[TargetInputs]) -> list[Lock]:
    """The lock of each target. Where there are several, they agree as far as they can."""
    targets = [one.target for one in read]
    solutions = for_each_target(targets, lambda position: _solve_alone(session, read[position], len(read) == 1))
    warnings: list[Remark] = []
    forks: list[Fork] = []
    if dropped := output.dropped(targets):
        warnings.append(Ignored.DROPPED_TARGETS(names=[header.interpreter for header in dropped]))
    if len(solutions) > 1:
        solutions, forks, unsettled = agreed(solutions, lambda *solve: _log.info("%s", limits_line(*solve)))
        warnings += [Ignored.FORKS(names=unsettled)] if unsettled else []
    if request.wheel_dir:
        from abisolve.operations.lock_builds import built_together, keep_wheels  # most requests build nothing

        solutions = built_together(solutions) if len(solutions) > 1 else solutions
        if not request.dry_run:
            keep_wheels(solutions, request)

    def lock_at(position: int) -> Lock:
        solved, backend = solutions[position], request.settings.torch_backend
        lock = build_lock(solved, output.writer.names_files, solutions)
        notices = [*lock.notices, *warnings]
        if backend and backend != solved.inputs.request.settings.torch_backend:
            notices.append(Ignored.BACKEND(backend=backend))
        changes = changes_from_earlier(lock, solved, read[position].earlier)
        lock = replace(lock, notices=tuple(notices), changes=tuple(changes))
        lock = with_notes(lock, solved, fork_notes(fork for fork in forks if fork.position == position))
        return replace(lock, notices=(*lock.notices, *held_upgrades(lock, solved)))

    return list(map(lock_at, range(len(solutions))))


def _solve_alone(session: Session, read: TargetInputs, may_build: bool) -> Solved:
    """The solution for one target, as if it were the only one."""
    solved = proved_solution(session, read.inputs, read.target, may_build)
    if solved.plan is None:
        return solved
    notices = plan_notices(solved.plan, solved.assessment)
    return for_a_lock(solved._replace(notices=(*solved.notices, *notices)))
