"""Faults that symbols cannot show.

To add a kind, write a module with a function `examine`, and list it below. What it needs of a wheel's files is a fact
in extract/, and what it says is a `Cause`, worded in reporting/wordings.py. numpy_api.py is the smallest example.
"""

from collections.abc import Iterator, Sequence

from abisolve.link.analysis.evidence import (
    absent_module,
    built_against,
    class_registries,
    cuda_version,
    cython_api,
    first_use,
    minimum_system,
    numpy_api,
    opened_libraries,
    programs,
)
from abisolve.link.analysis.package_set import Environment
from abisolve.model.faults import Fault, SystemRequirement
from abisolve.model.package import Package


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """The faults from every kind of evidence.

    `paths` are the package's objects that get loaded. Conda's own metadata already covers its packages.
    """
    if not package.listing.is_conda:
        for kind in (
            numpy_api,
            cython_api,
            absent_module,
            class_registries,
            built_against,
            cuda_version,
            first_use,
            minimum_system,
        ):
            yield from kind.examine(environment, package, paths)


def examine_other_files(environment: Environment, package: Package) -> Iterator[Fault | SystemRequirement]:
    """What a package lacks apart from its shared objects. It may have none."""
    for kind in (programs, opened_libraries):
        yield from kind.examine(environment, package)
