"""The solve that `lock` and `install` share."""

from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.reporting.backends import with_errors
from abisolve.reporting.refusal_errors import error_for
from abisolve.solve.limits import Limits
from abisolve.solve.request_inputs import Inputs
from abisolve.solve.solver import Solved, or_raise
from abisolve.solve.strategy import best_solution


def proved_solution(session: Session, inputs: Inputs, target: Target, may_build: bool = True) -> Solved:
    """The best solution that has no error and, if the request asks for a trial, passes it. A refusal is raised.

    Without `may_build`, the caller has yet to build its sources.
    """
    solved = or_raise(best_solution(session, inputs, target, Limits()))
    solved = solved._replace(notices=tuple(with_errors(notice, error_for) for notice in solved.notices))
    if solved.to_build() and not solved.assessment.errors:
        if not may_build:
            return solved
        from abisolve.solve.building.strategy import BuildingSolver  # most requests build nothing

        solved = or_raise(BuildingSolver(solved).with_wheels(solved, Limits()))
    solved = or_raise(solved.proved())
    if inputs.request.verify:
        from abisolve.operations.trial_solve import verified  # most requests run no trial

        return verified(solved)
    return solved
