"""The trial that `--verify` adds to `lock` and `install`."""

from dataclasses import replace

from abisolve.reporting.trial_messages import log_trial, trial_notices
from abisolve.solve.solver import Solved
from abisolve.trial.overlay import OverlayRunner
from abisolve.trial.runner import TrialRunner
from abisolve.trial.version_search import find_working_versions
from abisolve.util.processes import scratch_folder


def verified(solved: Solved) -> Solved:
    """Install and import a solution in a temporary environment, and move versions until that works."""
    session, inputs = solved.repository.session, solved.inputs
    runner: TrialRunner
    with scratch_folder() as folder:
        if inputs.keeping:
            runner = OverlayRunner(session, inputs.sources, solved.target, folder, inputs.keeping.inventory)
        else:
            runner = TrialRunner(session, inputs.sources, solved.target, folder)
        if inputs.builds and any(file.built or file.is_tree for file in solved.files.values()):
            from abisolve.solve.building.building_solver import serve  # most trials build nothing

            serve(runner.installer, solved)
        passed, result, moves = find_working_versions(runner, solved, inputs.request.verify_with, log_trial)
    solution = replace(passed.solution, moves={**passed.solution.moves, **moves})
    return passed._replace(solution=solution, notices=(*solved.notices, *trial_notices(result)))
