"""The trial that `--verify` adds to `lock` and `install`."""

from dataclasses import replace

from abisolve.reporting.trial_messages import TrialLog, trial_notices
from abisolve.solve.solver import Solved
from abisolve.trial.runner import open_runner
from abisolve.trial.version_search import mend


def verified(solved: Solved) -> Solved:
    """Install and import a solution in a throw-away environment, and move versions until that works."""
    session, inputs, request = solved.repository.session, solved.inputs, solved.inputs.request
    installed = inputs.keeping.inventory if inputs.keeping else None
    with open_runner(session, inputs.sources, solved.target, installed) as runner:
        best, found, moves = mend(
            runner, solved, request.verify_with, request.settings.strict, TrialLog(session.report)
        )
    solution = replace(best.solution, moves={**best.solution.moves, **moves})
    return best._replace(solution=solution, notices=(*solved.notices, *trial_notices(found)))
