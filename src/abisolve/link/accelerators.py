"""One accelerator build in the whole environment: faults that can link and still not work."""

from __future__ import annotations

from collections.abc import Sequence

from abisolve.facts import SharedObject
from abisolve.link.builds import build_of
from abisolve.link.environment import Environment
from abisolve.link.protocols import Package
from abisolve.link.report import Fault
from abisolve.words import listed


def mismatches(environment: Environment, package: Package, paths: Sequence[str]) -> list[Fault]:
    """Objects that extend the framework and were built for another accelerator than it was.

    A package that only lives beside the framework, with a runtime of its own, is left alone.
    """
    framework, rules = environment.framework, environment.model.rules
    if framework is None:
        return []
    if framework is package:
        return _unwanted(environment, framework)
    faults = []
    for path in paths:
        facts = package.object(path)
        names = facts.needed if isinstance(facts, SharedObject) else ()
        needed = {name: rule for name in names if (rule := rules.library(name))}
        if not any(framework.name in rule.projects for rule in needed.values()):
            continue
        build = build_of(package, [path], rules)
        if build.kind != "cpu" and not build.agrees_with(environment.backend):
            signs = sorted(
                (name for name, rule in needed.items() if rule.accelerator), key=lambda n: not needed[n].toolkit
            )
            problem = (
                f"needs {listed(signs[:3] or [path])}, so it is a {build} build, "
                f"and {framework.name} {framework.version} is a {environment.backend} build"
            )
            parties = package.name, framework.name
            faults.append(Fault(package.name, path, path, parties, parties[1:], problem=problem))
    return faults


def _unwanted(environment: Environment, framework: Package) -> list[Fault]:
    wanted = environment.model.backend
    if wanted is None:
        return []
    build = environment.backend
    if build.agrees_with(wanted) and build.minor in (None, wanted.minor):
        return []
    path = (environment.roles(framework).modules or list(framework.listing.objects))[0]
    problem = f"is part of a {build} build, and the backend is {wanted}"
    return [Fault(framework.name, path, path, (framework.name,), problem=problem)]


def overwrites(environment: Environment) -> list[Fault]:
    """Two runtime wheels on one path, as cuDNN's for CUDA 12 and 13 are. Both link; one has the wrong file."""
    toolkits = environment.model.rules.toolkit_projects
    faults: dict[tuple[str, ...], Fault] = {}
    for earlier, later in environment.tree.overwritten:
        parties = earlier.package.name, later.package.name
        if toolkits.issuperset(parties):
            problem = f"is also installed, with other contents, by {later.package.name} {later.package.version}"
            fault = Fault(parties[0], earlier.path, earlier.path, parties, parties[1:], problem=problem)
            faults.setdefault(parties, fault)
    return list(faults.values())
