"""The trial that `--verify` adds to `lock` and `install`."""

from dataclasses import replace

from abisolve.model.errors import NoSolutionError
from abisolve.model.trial_results import Limits
from abisolve.packages.session import Session
from abisolve.reporting.errors import refusals_as_errors
from abisolve.reporting.trial_messages import TrialLog, trial_notices
from abisolve.solve.locking.limits import limited_solver
from abisolve.solve.locking.pip_side import Solved
from abisolve.solve.locking.request_inputs import Inputs
from abisolve.trial.runner import open_runner
from abisolve.trial.version_search import mend


def verified(session: Session, inputs: Inputs, solved: Solved) -> Solved:
    """Install and import a solution in a throw-away environment, and move versions until that works."""
    request, limited = inputs.request, limited_solver(session, inputs, solved)

    def solve_within(limits: Limits) -> Solved | None:
        try:
            return limited(limits)
        except NoSolutionError:  # it would replace a build that must stay
            return None

    installed = inputs.keeping.inventory if inputs.keeping else None
    log = TrialLog(session.report)
    with refusals_as_errors(), open_runner(session, inputs.sources, solved.target, installed) as runner:
        best, found, moves = mend(runner, solved, solve_within, request.verify_with, request.settings.strict, log)
    solution = replace(best.solution, moves={**best.solution.moves, **moves})
    return best._replace(solution=solution, notices=(*solved.notices, *trial_notices(found)))
