"""Which accelerator a package was built for."""

import re
from collections.abc import Iterable

from abisolve.data.project_names import CUDA_RUNTIME_SONAME, CUDA_RUNTIMES
from abisolve.model.accelerators import Build, labelled
from abisolve.model.object_names import basename, library_name, unhashed
from abisolve.model.package import Package, needed_by
from abisolve.model.requires import requirements_on
from abisolve.model.rules import Rules


def build_of(package: Package, paths: Iterable[str], rules: Rules) -> Build:
    """The accelerator that some objects were built for, by their names and the libraries that they need.

    The package's version and pins only add detail, such as the minor version of CUDA.
    """
    paths = list(paths)
    package.prefetch(paths)
    needed = {name for path in paths for name in needed_by(package, path)}
    needed.update(map(basename, paths))
    needed.update(map(basename, package.listing.links))  # conda's pytorch has links to the libraries of libtorch
    kinds = {rule.accelerator for name in needed if (rule := rules.library(name)) and rule.accelerator}
    if not kinds:
        return Build()
    found = Build("cuda", cuda_runtime(needed) or None) if "cuda" in kinds else Build(min(kinds))
    return next((stated for stated in stated_builds(package) if stated.major and stated.agrees_with(found)), found)


def cuda_runtime(sonames: Iterable[str]) -> int:
    """The major version of the newest CUDA runtime among some libraries, or 0."""
    names = (unhashed(library_name(name)) for name in sonames)
    return max((int(match[1]) for name in names if (match := re.match(CUDA_RUNTIME_SONAME, name))), default=0)


def stated_builds(package: Package) -> list[Build]:
    """What a package's requirements and its local version say that it was built for."""
    found = []
    for project in CUDA_RUNTIMES:
        for requirement, _ in requirements_on(package.metadata, project):
            pins = (re.match(r"==(\d+)\.(\d+)", str(part)) for part in requirement.specifier)
            found += [Build("cuda", int(pin[1]), int(pin[2])) for pin in pins if pin]
    label = labelled(package.version.partition("+")[2])
    return [*found, label] if label else found
