"""A module that was built against NumPy 1 does not work under NumPy 2."""

from collections.abc import Iterator, Sequence

from abisolve.data.project_names import NUMPY, NUMPY_2_CORE
from abisolve.facts.extract.array_signatures import ArraySignatures
from abisolve.facts.extract.numpy_use import NumpyUse
from abisolve.link.analysis.package_set import Environment
from abisolve.model.faults import Fault, fault_against
from abisolve.model.package import Package, name_and_version
from abisolve.model.remarks import Cause


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """Faults of the objects that know only NumPy 1, if the environment has NumPy 2."""
    numpy = environment.tree.packages.get(NUMPY)
    if not paths or numpy is None or numpy is package:
        return
    if not any(path.startswith(NUMPY_2_CORE) for path in numpy.listing.objects):
        return
    use = package.fact(NumpyUse)
    for path in paths:
        if path in use.at_import:
            yield fault_against(package, path, numpy, Cause.NUMPY_1(numpy=name_and_version(numpy)))
        elif path in use.at_use:
            outcome, name = package.fact(ArraySignatures, path).outcome, name_and_version(numpy)
            if outcome == "fails":
                yield fault_against(package, path, numpy, Cause.OLD_EIGEN_BINDINGS(numpy=name))
            # triton has such bindings for a debugging mode, and does not ask for numpy.
            elif NUMPY in environment.requires.get(package.name, ()):
                kind = Cause.OLD_ARRAY_MAKER if outcome == "may-fail" else Cause.OLD_NUMPY_BINDINGS
                yield fault_against(package, path, numpy, kind(numpy=name))._replace(is_warning=True)
