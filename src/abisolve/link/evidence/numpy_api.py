"""A module that was built against NumPy 1 does not work under NumPy 2."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abisolve.link.environment import Environment
from abisolve.link.protocols import Package
from abisolve.link.report import Fault

_CORE_OF_2 = "numpy/_core/_multiarray_umath"


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    numpy = environment.tree.packages.get("numpy")
    if not paths or numpy in (None, package) or not any(path.startswith(_CORE_OF_2) for path in numpy.listing.objects):
        return
    use, parties = package.numpy_use(), (package.name, "numpy")
    for path in paths:
        fault = Fault(package.name, path, path, parties, parties[1:], basis="evidence")
        if path in use.at_import:
            yield fault._replace(problem=f"was built against NumPy 1, and cannot start under numpy {numpy.version}")
        # triton has such bindings for a debugging mode, and does not ask for numpy.
        elif path in use.at_use and "numpy" in environment.requires.get(package.name, ()):
            problem = f"has bindings from before NumPy 2, which may misread the arrays of numpy {numpy.version}"
            yield fault._replace(problem=problem, is_warning=True)
