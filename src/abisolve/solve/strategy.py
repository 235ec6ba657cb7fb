"""The first solve of a request, where its strategy is chosen. Later solves go through `Solved.within`."""

from abisolve.model.errors import Refusal
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.solve.lacking_toolkit import ToolkitSolver
from abisolve.solve.limits import Limits
from abisolve.solve.missing_wheels import solve_or_name_wheels
from abisolve.solve.request_inputs import Inputs
from abisolve.solve.solver import Solved
from abisolve.solve.torch_backends import with_best_backend
from abisolve.solve.user_code import with_code_met


def best_solution(session: Session, inputs: Inputs, target: Target, limits: Limits) -> Solved | Refusal:
    """The best solution of a request, and of the user's code with it."""
    return with_code_met(_for_the_request(session, inputs, target, limits), limits)


def _for_the_request(session: Session, inputs: Inputs, target: Target, limits: Limits) -> Solved | Refusal:
    """The solution for an environment file, for a request on top of an installed environment, or for plain wheels."""
    # Late imports: most requests need neither conda's code nor that for an installed environment.
    if inputs.environment_file:
        from abisolve.solve.conda_and_pip import solve_environment_file

        return solve_environment_file(session, inputs, target, limits)
    if inputs.keeping:
        from abisolve.solve.on_top.installed_torch import solve_beside_torch

        return solve_beside_torch(session, inputs, target, limits)
    return with_best_backend(
        session, inputs, target, lambda choice: solve_or_name_wheels(ToolkitSolver(session, inputs, choice), limits)
    )
