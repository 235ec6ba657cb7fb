"""Which imports come before a package's own objects are loaded, where no rule says."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from abisolve.facts import SharedObject
from abisolve.link.names import is_named
from abisolve.link.process import Loaded
from abisolve.link.protocols import Package
from abisolve.link.tree import Member

if TYPE_CHECKING:
    from abisolve.link.environment import Environment


class Import(NamedTuple):
    name: str
    by_hints: bool = False  # also open what its Python code names; that costs a read of the code


class _Plan(NamedTuple):
    """What happens before a package's own objects are loaded."""

    first: tuple[Import, ...]
    by_hints: bool = False


class Planner:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._rules = environment.model.rules
        self._tree = environment.tree
        self._plans: dict[str, _Plan] = {}

    def plan(self, package: Package) -> _Plan:
        """Start from the rules, then add each import that would supply something that is still lacking."""
        if package.name not in self._plans:
            ruled = (other for other in self._environment.family(package) if self._has_preloads(other))
            plan = self._plans[package.name] = _Plan(tuple(Import(other.name) for other in ruled))
            while (better := self._improve(package, plan)) != plan:
                plan = self._plans[package.name] = better
        return self._plans[package.name]

    def _has_preloads(self, package: Package) -> bool:
        rule = self._rules.package(package.name)
        return bool(rule.preload or rule.preload_global)

    def _improve(self, package: Package, plan: _Plan) -> _Plan:
        roles = self._environment.roles(package)
        paths = roles.modules + [path for group in roles.groups for path in group]
        if self._rules.package(package.name).opens is None:
            paths += roles.declared + roles.loose
        package.prefetch(paths)
        process = self._environment.context(package)
        known = set(self._environment.after(plan.first).places)
        for path in paths:
            self._environment.open(process, Member(package, path))
        nodes = [node for place, node in process.places.items() if place not in known and node.member]
        # What one object brings in by its own path is not there for another that is opened before it.
        if any(node.owner != package.name for node in nodes):
            start = self._environment.context(package)
            alone = (
                node for path in paths for node in self._environment.open(start.fork(), Member(package, path)).closure()
            )
            nodes += [node for node in alone if node.missing and node.member]
        options = (way(package, plan, nodes) for way in (self._for_libraries, self._for_symbols))
        for option in options:
            for step in option:
                if step.name == package.name and not plan.by_hints:
                    return plan._replace(by_hints=True)
                if step.name != package.name and step not in plan.first:
                    return plan._replace(first=(*plan.first, step))
        return plan

    def _for_libraries(self, package: Package, plan: _Plan, nodes: list[Loaded]) -> Iterator[Import]:
        wanted = {name: True for node in nodes for name in node.missing}
        for node in nodes:
            for name, found in node.dependencies.items():
                # A library of the host gives way to one that a dependency has already loaded.
                if not found.member and not found.is_interpreter and self._tree.like_named(name):
                    wanted.setdefault(name, False)
        family = self._environment.family(package)
        for name, is_missing in wanted.items():
            rule = self._rules.library(name)
            if rule and not rule.toolkit:
                yield from (Import(project) for project in rule.projects if project in self._tree.packages)
            for other in family:
                if step := self.step_that_loads(other, name, thorough=is_missing and rule is None):
                    yield step
                    break
            else:
                if is_missing and package.listing.has_python:
                    yield from self._by_own_code(package, name)

    def _by_own_code(self, package: Package, soname: str) -> Iterator[Import]:
        """The package may open a dependency's library itself, or import a package that it does not declare."""
        family = self._environment.family(package)
        for member in self._tree.like_named(soname):
            if member.package in family and is_named(member.path, package.code_hints().names):
                yield Import(package.name)
        if self._tree.like_named(soname):
            for step, _ in self._undeclared(package):
                if soname in self._environment.after((step,)).names:
                    yield step

    def _undeclared(self, package: Package) -> Iterator[tuple[Import, Package]]:
        imports, family = package.code_hints().imports, self._environment.family(package)
        for other in self._environment.native:
            if other is not package and other not in family and not imports.isdisjoint(other.listing.directories):
                yield Import(other.name), other

    def step_that_loads(self, package: Package, soname: str, thorough: bool) -> Import | None:
        def loads(step: Import) -> bool:
            node = self._environment.after((step,)).names.get(soname)
            return node is not None and node.member is not None

        if loads(Import(package.name)):
            return Import(package.name)
        if self._environment.is_told_by_code(package) and self._tree.with_soname(package, soname, thorough):
            step = Import(package.name, by_hints=True)
            return step if loads(step) else None
        return None

    def _for_symbols(self, package: Package, plan: _Plan, nodes: list[Loaded]) -> Iterator[Import]:
        """Look for code that loads, with RTLD_GLOBAL, a library that has what is missing."""
        if self._rules.package(package.name).preload_global is not None:
            return
        binder = self._environment.model.binder
        missing = frozenset(symbol for node in nodes for symbol in binder.lacks(node).symbols)
        if not missing:
            return
        others = [package, *self._environment.family(package)]
        if package.listing.has_python and len(others) < len(self._environment.native):
            for step, other in self._undeclared(package):
                others.append(other)
                if self._has_preloads(other):
                    yield step
        guessable = [
            other
            for other in others
            if other.listing.has_python and self._rules.package(other.name).preload_global is None
        ]
        for exporter in others if guessable else ():
            if self._exports_any(exporter, missing):
                for other in guessable:
                    if other is package or other is exporter or exporter in self._environment.family(other):
                        hints = other.code_hints()
                        if hints.global_names or hints.global_modules:
                            yield Import(other.name, by_hints=True)

    def _exports_any(self, package: Package, symbols: frozenset[str]) -> bool:
        if self._rules.package(package.name).opens is not None:
            return False
        paths = self._environment.roles(package).candidates
        package.prefetch(paths)
        return any(
            isinstance(facts, SharedObject)
            and facts.imports.without(symbols)  # it is what lacks them, and its own table may be huge
            and facts.exports.without_defaults(facts.exports.without(symbols)) != symbols
            for facts in map(package.object, paths)
        )
