"""A set of packages on a host, and the state of the process when each of them is imported."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from abisolve.facts import SharedObject
from abisolve.link.binding import Binder
from abisolve.link.builds import Build, build_of, claims
from abisolve.link.names import basename, is_named, matches
from abisolve.link.process import Loaded, Process
from abisolve.link.protocols import Host, Package
from abisolve.link.roles import Roles
from abisolve.link.rules import Rules
from abisolve.link.tree import Member, Tree


class Model:
    """What stays the same from one environment to the next."""

    def __init__(self, host: Host, rules: Rules, backend: Build | None = None) -> None:
        self.backend = backend  # the build that the user asked for
        self.host = host
        self.rules = rules
        self.binder = Binder(host.runtime, rules)


class Import(NamedTuple):
    name: str
    by_hints: bool = False  # also open what its Python code names; that costs a read of the code


class _Plan(NamedTuple):
    """What happens before a package's own objects are loaded."""

    first: tuple[Import, ...]
    by_hints: bool = False


class Environment:
    def __init__(self, model: Model, packages: Sequence[Package], requires: Mapping[str, Iterable[str]]) -> None:
        self.model = model
        self.requires = requires
        self.tree = Tree(packages, model.host.runtime)
        self.native = [package for package in packages if package.listing.objects]
        self._roles: dict[str, Roles] = {}
        self._families: dict[str, list[Package]] = {}
        self._plans: dict[str, _Plan] = {}
        self._processes: dict[tuple[Import, ...], Process] = {}

    def roles(self, package: Package) -> Roles:
        if package.name not in self._roles:
            rule = self.model.rules.package(package.name)
            self._roles[package.name] = Roles(package, rule, self.model.host.runtime, lambda: self.backend)
        return self._roles[package.name]

    @cached_property
    def framework(self) -> Package | None:
        """The package whose build sets the accelerator for those that extend it."""
        return next((package for package in self.native if self.model.rules.package(package.name).brings), None)

    @cached_property
    def backend(self) -> Build:
        if self.framework is None:
            return Build()
        build = build_of(self.framework, self.roles(self.framework).candidates, self.model.rules)
        # Files can show an accelerator. They cannot show that there is none: it may be opened by name.
        return next(iter(claims(self.framework)), build) if build.kind == "cpu" else build

    def family(self, package: Package) -> list[Package]:
        """Its native dependencies at any depth, nearest first."""
        if package.name not in self._families:
            names, seen = [package.name], {package.name}
            for name in names:
                fresh = [other for other in self.requires.get(name, ()) if other not in seen]
                seen.update(fresh)
                names += fresh
            found = (self.tree.packages.get(name) for name in names[1:])
            self._families[package.name] = [other for other in found if other and other.listing.objects]
        return self._families[package.name]

    def imported_before(self, package: Package) -> list[str]:
        return [step.name for step in self._plan(package).first]

    def after(self, steps: tuple[Import, ...]) -> Process:
        """The process once these packages have been imported. Fork it before use."""
        if steps not in self._processes:
            if steps:
                process = self.after(steps[:-1]).fork()
                self._import(process, steps[-1])
            else:
                process = Process(self.tree, self.model.host)
            self._processes[steps] = process
        return self._processes[steps]

    def context(self, package: Package, before: tuple[Import, ...] = ()) -> Process:
        """The process just before one of a package's objects is loaded."""
        plan = self._plan(package)
        process = self.after(before + plan.first).fork()
        self._preload(process, package, plan.by_hints)
        return process

    def open(self, process: Process, member: Member, *, globally: bool = False) -> Loaded:
        return process.open(member, partial(self._preloaded, member.package), globally=globally)

    def suppliers(self, soname: str) -> Iterator[tuple[Import, Loaded]]:
        """The imports after which a package's library goes by this name."""
        yield from self._brought_in.get(soname, ())
        for member in self.tree.like_named(soname):
            package = member.package
            if package.listing.has_python and soname not in self.after((Import(package.name),)).names:
                step = self._step_that_loads(package, soname, thorough=False)
                if step:
                    yield step, self.after((step,)).names[soname]

    @cached_property
    def _brought_in(self) -> dict[str, list[tuple[Import, Loaded]]]:
        found: dict[str, list[tuple[Import, Loaded]]] = {}
        for package in self.native:
            step = Import(package.name)
            inherited = self.after(self._plan(package).first).names
            for name, node in self.after((step,)).names.items():
                if node.member and name not in inherited:
                    found.setdefault(name, []).append((step, node))
        return found

    def _preloaded(self, package: Package, soname: str) -> Member | None:
        """With no rule, a wheel is trusted to open its own libraries before those that need them."""
        rules = self.model.rules
        thorough = rules.library(soname) is None and self.model.host.find(soname) is None
        if member := self.tree.with_soname(package, soname, thorough):
            return member
        search = rules.package(package.name).search
        anywhere = not package.listing.has_python and self.roles(package).is_library_only
        for member in self.tree.like_named(soname):
            # A wheel that has only libraries is loaded by others, which see to what it needs.
            if basename(member.path) == soname and (anywhere or matches(member.path, search)):
                return member
        return None

    def _import(self, process: Process, step: Import) -> None:
        if step in process.imported:
            return
        process.imported.add(step)
        package = self.tree.packages[step.name]
        plan, roles = self._plan(package), self.roles(package)
        for earlier in plan.first:
            self._import(process, earlier)
        by_hints = step.by_hints or plan.by_hints
        self._preload(process, package, by_hints)
        paths, globally = roles.modules, False
        if by_hints:
            hints = package.code_hints()
            paths = [path for path in roles.loose if is_named(path, hints.names)] + paths
            globally = hints.global_modules and self.model.rules.package(package.name).preload_global is None
        for path in paths:
            self.open(process, Member(package, path), globally=globally and path in roles.modules)

    def _preload(self, process: Process, package: Package, by_hints: bool) -> None:
        rule = self.model.rules.package(package.name)
        local, shared = self.tree.matching(rule.preload), self.tree.matching(rule.preload_global or ())
        if by_hints:
            hints = package.code_hints()
            for other in (*reversed(self.family(package)), package):
                roles = self.roles(other)
                in_full = other is not package and not roles.is_library_only
                for path in roles.loose + (roles.modules if other is package else []):
                    if rule.preload_global is None and is_named(path, hints.global_names, in_full=in_full):
                        shared.append(Member(other, path))
                    elif other is not package and is_named(path, hints.names, in_full=in_full):
                        local.append(Member(other, path))
        # The order of a package's preloads is not known, so they all see the global scope that results.
        process.global_scope = list(process.global_scope)
        for member in (*local, *shared):
            process.open(member, partial(self._preloaded, member.package), globally=member in shared)

    def _plan(self, package: Package) -> _Plan:
        """Start from the rules, then add each import that would supply something that is still lacking."""
        if package.name not in self._plans:
            ruled = (other for other in self.family(package) if self._has_preloads(other))
            plan = self._plans[package.name] = _Plan(tuple(Import(other.name) for other in ruled))
            while (better := self._improve(package, plan)) != plan:
                plan = self._plans[package.name] = better
        return self._plans[package.name]

    def _has_preloads(self, package: Package) -> bool:
        rule = self.model.rules.package(package.name)
        return bool(rule.preload or rule.preload_global)

    def _improve(self, package: Package, plan: _Plan) -> _Plan:
        roles = self.roles(package)
        paths = roles.modules + [path for group in roles.groups for path in group]
        if self.model.rules.package(package.name).opens is None:
            paths += roles.declared + roles.loose
        package.prefetch(paths)
        process = self.context(package)
        known = set(self.after(plan.first).places)
        for path in paths:
            self.open(process, Member(package, path))
        nodes = [node for place, node in process.places.items() if place not in known and node.member]
        options = self._for_libraries(package, plan, nodes), self._for_symbols(package, plan, nodes)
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
                if not found.member and not found.is_interpreter and self.tree.like_named(name):
                    wanted.setdefault(name, False)
        family = self.family(package)
        for name, is_missing in wanted.items():
            rule = self.model.rules.library(name)
            if rule and not rule.toolkit:
                yield from (Import(project) for project in rule.projects if project in self.tree.packages)
            for other in family:
                if step := self._step_that_loads(other, name, thorough=is_missing and rule is None):
                    yield step
                    break
            else:
                if is_missing and package.listing.has_python:
                    yield from self._by_own_code(package, name)

    def _by_own_code(self, package: Package, soname: str) -> Iterator[Import]:
        """The package may open a dependency's library itself, or import a package that it does not declare."""
        family = self.family(package)
        for member in self.tree.like_named(soname):
            if member.package in family and is_named(member.path, package.code_hints().names):
                yield Import(package.name)
        if self.tree.like_named(soname):
            for step, _ in self._undeclared(package):
                if soname in self.after((step,)).names:
                    yield step

    def _undeclared(self, package: Package) -> Iterator[tuple[Import, Package]]:
        imports, family = package.code_hints().imports, self.family(package)
        for other in self.native:
            if other is not package and other not in family and not imports.isdisjoint(other.listing.directories):
                yield Import(other.name), other

    def _step_that_loads(self, package: Package, soname: str, thorough: bool) -> Import | None:
        def loads(step: Import) -> bool:
            node = self.after((step,)).names.get(soname)
            return node is not None and node.member is not None

        if loads(Import(package.name)):
            return Import(package.name)
        thorough = thorough and self.model.rules.package(package.name).opens is None
        if package.listing.has_python and self.tree.with_soname(package, soname, thorough):
            step = Import(package.name, by_hints=True)
            return step if loads(step) else None
        return None

    def _for_symbols(self, package: Package, plan: _Plan, nodes: list[Loaded]) -> Iterator[Import]:
        """Look for code that loads, with RTLD_GLOBAL, a library that has what is missing."""
        if self.model.rules.package(package.name).preload_global is not None:
            return
        binder = self.model.binder
        missing = frozenset(symbol for node in nodes for symbol in binder.lacks(node).symbols)
        if not missing:
            return
        others = [package, *self.family(package)]
        if package.listing.has_python and len(others) < len(self.native):
            for step, other in self._undeclared(package):
                others.append(other)
                if self._has_preloads(other):
                    yield step
        guessable = [
            other
            for other in others
            if other.listing.has_python and self.model.rules.package(other.name).preload_global is None
        ]
        for exporter in others if guessable else ():
            if self._exports_any(exporter, missing):
                for other in guessable:
                    if other is package or other is exporter or exporter in self.family(other):
                        hints = other.code_hints()
                        if hints.global_names or hints.global_modules:
                            yield Import(other.name, by_hints=True)

    def _exports_any(self, package: Package, symbols: frozenset[str]) -> bool:
        if self.model.rules.package(package.name).opens is not None:
            return False
        paths = self.roles(package).candidates
        package.prefetch(paths)
        return any(
            isinstance(facts, SharedObject)
            and facts.imports.without(symbols)  # it is what lacks them, and its own table may be huge
            and facts.exports.without_defaults(facts.exports.without(symbols)) != symbols
            for facts in map(package.object, paths)
        )
