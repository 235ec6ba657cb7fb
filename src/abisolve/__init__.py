"""Lock Python environments so that every native extension links.

The names in `__all__` are the public API, which docs/api.md describes. Every module in this package is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from abisolve.model.errors import AbisolveError, AccessError, InputError, NoSolutionError
from abisolve.version import __version__

if TYPE_CHECKING:
    from abisolve.model.fix_request import FixRequest, FixResult, ProjectBound
    from abisolve.model.install_request import InstallRequest, InstallResult, PackageChange
    from abisolve.model.progress import Progress
    from abisolve.model.request import (
        CheckRequest,
        InspectRequest,
        LockRequest,
        Settings,
        Style,
    )
    from abisolve.model.results import (
        Inspection,
        LinkFault,
        LockedPackage,
        LockResult,
        ObjectReport,
        ObjectTables,
        PinChange,
        Report,
        SystemLibrary,
    )
    from abisolve.operations.check import check
    from abisolve.operations.fix import fix
    from abisolve.operations.inspect import inspect
    from abisolve.operations.install import install
    from abisolve.operations.lock import lock
    from abisolve.operations.provider import LinkedProvider

__all__ = [
    "AbisolveError",
    "AccessError",
    "CheckRequest",
    "FixRequest",
    "FixResult",
    "InputError",
    "InspectRequest",
    "Inspection",
    "InstallRequest",
    "InstallResult",
    "LinkFault",
    "LinkedProvider",
    "LockRequest",
    "LockResult",
    "LockedPackage",
    "NoSolutionError",
    "ObjectReport",
    "ObjectTables",
    "PackageChange",
    "PinChange",
    "Progress",
    "ProjectBound",
    "Report",
    "Settings",
    "Style",
    "SystemLibrary",
    "__version__",
    "check",
    "fix",
    "inspect",
    "install",
    "lock",
]

if not TYPE_CHECKING:
    _HOMES = {name: f"operations.{name}" for name in ("lock", "check", "fix", "inspect", "install")}
    _HOMES |= {"LinkedProvider": "operations.provider", "Progress": "model.progress"}
    _HOMES |= dict.fromkeys(("CheckRequest", "InspectRequest", "LockRequest", "Settings", "Style"), "model.request")
    _HOMES |= dict.fromkeys(("FixRequest", "FixResult", "ProjectBound"), "model.fix_request")
    _HOMES |= dict.fromkeys(("InstallRequest", "InstallResult", "PackageChange"), "model.install_request")

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'abisolve' has no attribute {name!r}")
        return getattr(import_module(f"abisolve.{_HOMES.get(name, 'model.results')}"), name)

    def __dir__() -> list[str]:
        return __all__
