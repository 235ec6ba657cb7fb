"""Lock Python environments so that every native extension links.

The names in `__all__` are the public API, which docs/reference/api.md describes. Every module here is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from abisolve.model.errors import AbisolveError, AccessError, InputError, NoSolutionError
from abisolve.version import __version__

if TYPE_CHECKING:
    from abisolve.model.fix_request import FixRequest, FixResult, ProjectBound
    from abisolve.model.install_request import InstallRequest, InstallResult, PackageChange
    from abisolve.model.request import CheckRequest, InspectRequest, LockRequest, Settings, Style
    from abisolve.model.results import (
        Inspection,
        LinkFault,
        LockedPackage,
        LockResult,
        ObjectReport,
        ObjectTables,
        PinChange,
        Progress,
        Report,
        SystemLibrary,
    )
    from abisolve.operations.check import check
    from abisolve.operations.fix import fix
    from abisolve.operations.inspect import inspect
    from abisolve.operations.install import install
    from abisolve.operations.linked_provider import LinkedProvider
    from abisolve.operations.lock import lock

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

# The values are looked for in these modules, in this order. Each function is in the operation of its name.
_VALUE_MODULES = ("model.request", "model.results", "model.install_request", "model.fix_request")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import a public name at its first use, so that a command loads only the operation that it runs."""
        if name not in __all__:
            raise AttributeError(f"module 'abisolve' has no attribute {name!r}")
        paths = [f"operations.{name}"] if name.islower() else [*_VALUE_MODULES, "operations.linked_provider"]
        modules = (import_module(f"abisolve.{path}") for path in paths)
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return __all__
