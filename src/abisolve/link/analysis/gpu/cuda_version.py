"""Some packages compare their CUDA version with the framework's as they are imported, and raise."""

from collections.abc import Iterator, Sequence

from abisolve.facts.extract.build_record import BuildRecord
from abisolve.link.analysis.accelerators import stated_builds
from abisolve.link.analysis.package_set import Environment
from abisolve.model.builds import Build, labelled
from abisolve.model.faults import Fault, fault_against
from abisolve.model.package import Package, name_and_version
from abisolve.model.remarks import Cause


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """A fault for each framework whose CUDA version the package's import would refuse."""
    for framework in environment.frameworks:
        if not any(environment.extends(package, path, framework) for path in paths):
            continue
        if environment.build(framework).kind != "cuda":
            continue
        compared = package.fact(BuildRecord).cuda_check
        if compared not in ("major", "minor"):
            continue
        build, theirs = _cuda(package), _cuda(framework)
        if build and theirs and (build.major != theirs.major if compared == "major" else build != theirs):
            cause = Cause.OTHER_CUDA(build=str(build), framework=name_and_version(framework), theirs=str(theirs))
            yield fault_against(package, paths[0], framework, cause)


def _cuda(package: Package) -> Build | None:
    """The CUDA version that a package states in full, if it does.

    On PyPI a wheel's name has no local version, and its version.py still does.
    """
    stated = [labelled(package.fact(BuildRecord).label), *stated_builds(package)]
    return next((build for build in stated if build and build.kind == "cuda" and build.minor is not None), None)
