"""Some packages compare their CUDA version with the framework's as they are imported, and raise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abisolve.link.builds import Build, claims, labelled
from abisolve.link.environment import Environment
from abisolve.link.protocols import Package
from abisolve.link.report import Fault


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    framework, rules = environment.framework, environment.model.rules
    if framework is None or framework is package or environment.backend.kind != "cuda":
        return
    needed = (rules.library(name) for path in paths for name in getattr(package.object(path), "needed", ()))
    if not any(rule and framework.name in rule.projects for rule in needed):
        return
    digits = {"major": 2, "minor": 3}.get(package.build_record().cuda_check)
    own, other = (_cuda(party) if digits else None for party in (package, framework))
    if own and other and own[:digits] != other[:digits]:
        problem = f"was built for {own}, and the import refuses {framework.name} {framework.version}, for {other}"
        parties = package.name, framework.name
        yield Fault(package.name, paths[0], paths[0], parties, parties[1:], problem=problem, basis="evidence")


def _cuda(package: Package) -> Build | None:
    """On PyPI a wheel's name has no local version, and its version.py still does."""
    stated = [labelled(package.build_record().label), *claims(package)]
    return next((build for build in stated if build and build.kind == "cuda" and build.minor is not None), None)
