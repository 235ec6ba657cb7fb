"""What one package's files need of another's, apart from the loader's symbols and libraries.

To add a kind of need, write a module with a function `examine`, and list it in `KINDS`. It reads facts from
facts/extract/, and yields `fault_against(package, path, provider, symbols=names)` for the names that a file needs and
its provider lacks. Such a fault is then judged in pairs, probed for in other releases, worded, noted in the lock and
hinted at, as a missing symbol is. tests/test_seams.py adds such a need. Those of Python files are in link/names/.

Where the need is not a list of names, as with a type's size, give a `Cause` in their place: numpy_api.py is the
smallest example. That fault has no gap, so each pair of releases is examined for it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from abisolve.link.analysis.evidence import built_against, class_registries, cython_api, minimum_system, numpy_api
from abisolve.link.analysis.gpu import mismatched_builds
from abisolve.link.analysis.package_set import Environment
from abisolve.model.faults import Fault, Gap
from abisolve.model.package import Package


class NeedKind(NamedTuple):
    """How one kind of need is checked."""

    # The faults of some of a package's files. The environment may hold only that package and one provider.
    examine: Callable[[Environment, Package, Sequence[str]], Iterable[Fault]]
    # Whether this need is checked again for the next release before the loader model runs, which costs far more.
    # Turn it off where a missing symbol would be the better reason to give.
    goes_first: bool = True


# Each key is the noun for one such need, as in "needs 2 Cython names that lxml 5.0 lacks".
KINDS: dict[str, NeedKind] = {
    "NumPy API": NeedKind(numpy_api.examine),
    "Cython name": NeedKind(cython_api.examine),
    "module": NeedKind(cython_api.absent_modules, goes_first=False),
    "base class": NeedKind(class_registries.examine, goes_first=False),
    "C++ layout": NeedKind(built_against.examine, goes_first=False),
    "CUDA version": NeedKind(mismatched_builds.refused_cuda, goes_first=False),
    "macOS version": NeedKind(minimum_system.examine, goes_first=False),
}


def object_faults(environment: Environment, package: Package, loaded: Sequence[str]) -> Iterator[Fault]:
    """The faults of those of a package's shared objects that get loaded. Conda's metadata covers its packages."""
    for need in () if package.listing.is_conda else KINDS:
        yield from _examined(need, environment, package, loaded)


def faults_again(
    needs: Iterable[str], environment: Environment, user: Package, provider: Package, paths: Collection[str]
) -> Iterator[Fault]:
    """The faults of some kinds that these files of a package have against a provider. No other file is examined."""
    for need in needs:
        faults = _examined(need, environment, user, [path for path in paths if path in user.listing.objects])
        yield from (fault for fault in faults if fault.providers == (provider.name,) and not fault.is_warning)


def _examined(need: str, environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """The faults of one kind, each marked with that kind. One that lists what a provider lacks gets a gap."""
    for fault in KINDS[need].examine(environment, package, paths):
        has_gap = fault.symbols and len(fault.providers) == 1
        yield fault._replace(
            need=need,
            basis="guess" if fault.basis == "guess" else "evidence",
            gap=Gap(package.name, fault.providers[0], fault.involved) if has_gap else None,
        )
