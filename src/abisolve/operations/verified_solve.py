"""The trial that `--verify` adds to `lock` and `install`."""

from dataclasses import replace

from abisolve.reporting.trial_messages import log_trial, trial_notices
from abisolve.solve.solver import Solved
from abisolve.trial.runner import open_runner
from abisolve.trial.version_search import find_working_versions


def verified(solved: Solved) -> Solved:
    """Install and import a solution in a temporary environment, and move versions until that works."""
    inputs = solved.inputs
    installed = inputs.keeping.inventory if inputs.keeping else None
    with open_runner(solved.repository.session, inputs.sources, solved.target, installed) as runner:
        passed, result, moves = find_working_versions(runner, solved, inputs.request.verify_with, log_trial)
    solution = replace(passed.solution, moves={**passed.solution.moves, **moves})
    return passed._replace(solution=solution, notices=(*solved.notices, *trial_notices(result)))
