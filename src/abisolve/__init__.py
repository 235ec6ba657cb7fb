"""Lock Python environments so that every native extension links.

The names in `__all__` are the public API, which docs/api.md describes. Every module in this package is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from abisolve.errors import AbisolveError, AccessError, InputError, NoSolutionError
from abisolve.version import __version__

if TYPE_CHECKING:
    from abisolve.operations.check import check
    from abisolve.operations.inspect import inspect
    from abisolve.operations.lock import lock
    from abisolve.operations.provider import LinkedProvider
    from abisolve.progress import Progress
    from abisolve.request import CheckRequest, InspectRequest, LockRequest, Settings, Style
    from abisolve.results import (
        Inspection,
        LinkFault,
        LockedPackage,
        LockResult,
        ObjectReport,
        ObjectTables,
        Report,
        SystemLibrary,
    )

__all__ = [
    "AbisolveError",
    "AccessError",
    "CheckRequest",
    "InputError",
    "InspectRequest",
    "Inspection",
    "LinkFault",
    "LinkedProvider",
    "LockRequest",
    "LockResult",
    "LockedPackage",
    "NoSolutionError",
    "ObjectReport",
    "ObjectTables",
    "Progress",
    "Report",
    "Settings",
    "Style",
    "SystemLibrary",
    "__version__",
    "check",
    "inspect",
    "lock",
]

if not TYPE_CHECKING:
    _HOMES = {name: f"operations.{name}" for name in ("lock", "check", "inspect")}
    _HOMES |= {"LinkedProvider": "operations.provider", "Progress": "progress"}
    _HOMES |= dict.fromkeys(("CheckRequest", "InspectRequest", "LockRequest", "Settings", "Style"), "request")

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'abisolve' has no attribute {name!r}")
        return getattr(import_module(f"abisolve.{_HOMES.get(name, 'results')}"), name)

    def __dir__() -> list[str]:
        return __all__
