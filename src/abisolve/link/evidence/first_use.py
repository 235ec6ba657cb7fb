"""Libraries that are opened by name at the first use of a GPU, long after the import."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from abisolve.link.environment import Environment
from abisolve.link.names import basename, matches
from abisolve.link.protocols import Package
from abisolve.link.report import Fault


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """It warns only where a wheel has another version of the library. With none, the machine is meant to supply it."""
    rules, tree = environment.model.rules, environment.tree
    others = [other for other in environment.native if other.name in rules.toolkit_projects and other is not package]
    if not others or package.name in rules.toolkit_projects:
        return
    late = rules.package(package.name).first_use
    for path in package.listing.objects:
        rule = rules.library(basename(path))
        opened = getattr(package.object(path), "needed", ()) if matches(path, late) else rule.opens if rule else ()
        for soname in opened:
            is_there = any(basename(member.path) == soname for member in tree.like_named(soname))
            if is_there or environment.model.host.find(soname):
                continue
            family = re.split(r"[_.]", soname)[0] + ".so."
            found = ((other, basename(own)) for other in others for own in other.listing.objects)
            if rival := next((pair for pair in found if pair[1].startswith(family)), None):
                problem = f"will need {soname} at its first use, and {rival[0].name} has {rival[1]}"
                parties = package.name, rival[0].name
                yield Fault(package.name, path, path, parties, problem=problem, basis="evidence", is_warning=True)
                break
