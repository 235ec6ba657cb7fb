"""Faults of packages that were built for different accelerators, which can link and still not work."""

from collections.abc import Iterator, Sequence
from itertools import product

from abisolve.data.project_names import BACKEND_FRAMEWORK
from abisolve.facts.extract.build_record import BuildRecord
from abisolve.link.analysis.package_set import Environment, stated_builds
from abisolve.model.accelerators import Build, labelled
from abisolve.model.faults import Fault, fault_against, fault_in
from abisolve.model.package import Package, name_and_version, needed_by
from abisolve.model.remarks import Cause


def mismatches(environment: Environment, package: Package, paths: Sequence[str]) -> list[Fault]:
    """Objects that extend the framework and were built for another accelerator than it was.

    A package that does not link against the framework may bring another runtime, and is not compared with it.
    """
    if package.name == BACKEND_FRAMEWORK and package in environment.frameworks:
        return _backend_mismatch(environment, package)
    faults, rules = [], environment.rules
    for framework, path in product(environment.frameworks, paths):
        if not environment.extends(package, path, framework):
            continue
        build, theirs = environment.build_of(package, [path]), environment.build(framework)
        if build.kind != "cpu" and not build.agrees_with(theirs):
            signs = [name for name in needed_by(package, path) if (rule := rules.library(name)) and rule.accelerator]
            signs.sort(key=lambda name: not rules.is_toolkit(name))
            shown, present = tuple(signs[:3] or [path]), name_and_version(framework)
            cause = Cause.OTHER_ACCELERATOR(signs=shown, build=str(build), framework=present, theirs=str(theirs))
            faults.append(fault_against(package, path, framework, cause))
    return faults


def _backend_mismatch(environment: Environment, framework: Package) -> list[Fault]:
    """A fault if the framework is not the build that `--torch-backend` asks for."""
    wanted = environment.context.backend
    if wanted is None:
        return []
    build = environment.build(framework)
    if build.agrees_with(wanted) and build.minor in (None, wanted.minor):
        return []
    path = environment.roles(framework).first_object
    return [fault_in(framework, path, Cause.OTHER_BACKEND(build=str(build), backend=str(wanted)))]


def refused_cuda(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """Some packages compare their CUDA version with the framework's as they are imported, and raise if it differs."""
    for framework in environment.frameworks:
        is_extension = any(environment.extends(package, path, framework) for path in paths)
        if not is_extension or environment.build(framework).kind != "cuda":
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
