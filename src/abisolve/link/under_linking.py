"""Symbols that an object finds only because something else happens to have loaded them globally."""

from __future__ import annotations

from collections.abc import Iterator

from abisolve.facts import SharedObject
from abisolve.link.binding import unresolved
from abisolve.link.environment import Environment
from abisolve.link.protocols import Package
from abisolve.link.report import Fault
from abisolve.link.tree import Member
from abisolve.words import counted


def under_linked(environment: Environment, package: Package) -> Iterator[Fault]:
    binder, roles = environment.model.binder, environment.roles(package)
    for path in roles.candidates:
        root = environment.open(environment.context(package), Member(package, path))
        if not isinstance(root.facts, SharedObject) or root.missing:
            continue
        own = (node for node in root.global_scope if node.is_interpreter or node.owner == package.name)
        unnamed = unresolved(binder.wanted(root.facts), [*root.closure(), *own]).plain
        lucky = unnamed - unresolved(binder.wanted(root.facts), root.global_scope).plain
        if lucky:
            problem = f"is under-linked: it names no library for {counted(len(lucky), 'symbol')} that it uses"
            yield Fault(
                package.name, path, path, (package.name,), (), tuple(sorted(lucky)), problem=problem, is_warning=True
            )
