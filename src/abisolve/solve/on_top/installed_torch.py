"""Which part of PyTorch's index goes with an installed torch."""

from abisolve.data.project_names import TORCH
from abisolve.environment.inventory import Inventory
from abisolve.index.pytorch import is_backend
from abisolve.index.sources import Sources
from abisolve.model.target import Target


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
    has_own_sources = bool(sources.find_links or sources.settings.index_url) or not sources.indexes
    if backend and (target.chooses_backend or not has_own_sources):
        return [target.with_backend(backend), target.with_backend(None)]
    return [target.with_backend(None)]
