"""The choice of torch backend for a request on top of an environment, which may have a torch already."""

from abisolve.data.project_names import TORCH
from abisolve.environment.inventory import Inventory
from abisolve.index.pytorch import is_backend
from abisolve.index.sources import Sources
from abisolve.model.errors import AccessError, Refusal
from abisolve.model.install_refusals import WithoutBackend
from abisolve.model.installation import Installed
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.solve.limits import Limits
from abisolve.solve.on_top.fewest_changes import KeepingSolver
from abisolve.solve.request_inputs import Inputs
from abisolve.solve.solver import Solved
from abisolve.solve.torch_backends import with_best_backend


def solve_beside_torch(session: Session, inputs: Inputs, target: Target, limits: Limits) -> Solved | Refusal:
    """The solution with the backend of the installed torch or, failing that, with the usual indexes."""

    def solve_for(choice: Target) -> Solved | Refusal:
        return KeepingSolver(session, inputs, choice).solve(limits, hints=True)

    assert inputs.keeping is not None
    *with_backend, usual = targets_beside(inputs.keeping.inventory, inputs.sources, target)
    backend, unreachable, refused = installed_backend(inputs.keeping.inventory), None, None
    for choice in with_backend:
        try:
            outcome = with_best_backend(session, inputs, choice, solve_for)
        except AccessError as error:
            unreachable = error
            continue
        if isinstance(outcome, Solved):
            return outcome
        refused = outcome  # the usual indexes may have a release that the backend's never built
    outcome = with_best_backend(session, inputs, usual, solve_for)
    if isinstance(outcome, Solved):
        notices = [Installed.NO_BACKEND_INDEX(backend=backend, error=unreachable)] if unreachable else []
        return outcome._replace(notices=(*outcome.notices, *notices))
    is_about_torch = any(TORCH in (*fault.providers, fault.add) for fault in outcome.faults)
    if backend and not refused and (unreachable or (is_about_torch and not usual.backend)):
        return WithoutBackend(outcome, backend, unreachable)
    return refused or outcome


def installed_backend(inventory: Inventory) -> str | None:
    """The backend in the installed torch's version, such as the `cu118` of `2.6.0+cu118`."""
    torch = inventory.packages.get(TORCH)
    label = torch.version.partition("+")[2] if torch else ""
    return label if is_backend(label) else None


def targets_beside(inventory: Inventory, sources: Sources, target: Target) -> list[Target]:
    """The targets to try in turn: with the backend that the installed torch names, and then with the usual indexes.

    torchvision for `torch 2.6.0+cu118` is only on the index of cu118. A backend that the user names is the only one.
    """
    if TORCH not in inventory.packages or target.backend or sources.settings.torch_backend == "pypi":
        return [target]
    backend = installed_backend(inventory)
    has_named_sources = bool(sources.find_links or sources.settings.index_url) or not sources.indexes
    if backend and (target.chooses_backend or not has_named_sources):
        return [target.with_backend(backend), target.with_backend(None)]
    return [target.with_backend(None)]
