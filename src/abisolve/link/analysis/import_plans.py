"""Work out which packages are imported before another's objects are loaded.

An extension often has no search path to its provider's libraries. It loads only because its `__init__.py` has imported
the provider first, as torchvision's does with torch.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from abisolve.facts.extract.code_hints import CodeHints
from abisolve.facts.extract.main_import import MainImport
from abisolve.link.analysis.import_simulation import ImportPlan, ImportSimulator, PackageImport
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.process import LoadedObject
from abisolve.link.loader.tree import PackageObject
from abisolve.model.object_names import is_named, library_name
from abisolve.model.package import Package, needed_by
from abisolve.util.grouping import grouped


class Planner(ImportSimulator):
    """Works out the imports that come before each package, by simulating them."""

    def __init__(self, environment: Environment, rivals: Sequence[Package] | None = None) -> None:
        """`rivals` are the packages that a user may have imported before any other. By default they are all."""
        super().__init__(environment)
        self._rivals = environment.native if rivals is None else rivals

    def plan_ahead(self, packages: Iterable[Package]) -> None:
        """Make plans from the bottom up. From the top down, a long chain would pass the limit on recursion."""
        for package in sorted(packages, key=lambda package: len(self._environment.native_dependencies(package))):
            self.plan(package)

    def plan(self, package: Package) -> ImportPlan:
        """What happens before a package's objects are loaded.

        It starts from the rules, then adds each import that would supply something that is still lacking.
        """
        if package.name not in self._plans:
            preloading = filter(self._has_preloads, self._environment.native_dependencies(package))
            plan = self._plans[package.name] = ImportPlan(tuple(PackageImport(other.name) for other in preloading))
            while (better := self._improve(package, plan)) != plan:
                plan = self._plans[package.name] = better
        return self._plans[package.name]

    def unconditional_imports(self, package: Package) -> list[PackageImport]:
        """The dependencies that a package imports outside any `try`, `if` or function, the deepest first."""
        seen, found = {package}, []

        def visit(importer: Package) -> None:
            if not self._environment.needs_source_scan(importer):
                return
            for other in self._environment.native_dependencies(importer):
                if other not in seen and importer.fact(MainImport).certain & other.listing.directories:
                    seen.add(other)
                    visit(other)
                    found.append(PackageImport(other.name, by_hints=self._environment.needs_source_scan(other)))

        visit(package)
        return found

    def imported_before(self, package: Package) -> list[str]:
        """The names of the packages in a package's plan."""
        return [step.name for step in self.plan(package).first]

    def suppliers(self, soname: str) -> Iterator[tuple[PackageImport, LoadedObject]]:
        """The imports after which a package's library goes by this name."""
        yield from self._loaded_by_import.get(soname if "/" in soname else library_name(soname), ())
        for member in self._tree.like_named(soname):
            package = member.package
            if package.listing.has_python and not self._loaded_after(PackageImport(package.name), soname):
                step = self._step_that_loads(package, soname, thorough=False)
                if step and (node := self._loaded_after(step, soname)):
                    yield step, node

    @cached_property
    def host_suppliers(self) -> dict[str, list[Package]]:
        """For each of the host's libraries, the packages that load it if nothing has been imported before them."""
        if self._environment.host.runtime.system != "linux":
            return {}  # the libraries of macOS and Windows are trusted to have all that is asked of them
        return grouped(
            (name, package)
            for package in self._rivals
            for name, node in self.after((PackageImport(package.name, order="alone"),)).names.items()
            if not node.member and not node.is_interpreter
        )

    def _loaded_after(self, step: PackageImport, soname: str) -> LoadedObject | None:
        """The library that goes by a name once a package has been imported."""
        return self.after((step,)).loaded_as(soname)

    @cached_property
    def _loaded_by_import(self) -> dict[str, list[tuple[PackageImport, LoadedObject]]]:
        """For each soname, the imports that load a package's library under it."""
        found = []
        for package in self._rivals:
            step, inherited = PackageImport(package.name), self.after(self.plan(package).first).names
            loaded = self.after((step,)).names.items()
            found += [(name, (step, node)) for name, node in loaded if node.member and name not in inherited]
        return grouped(found)

    def _has_preloads(self, package: Package) -> bool:
        rule = self._rules.package(package.name)
        return bool(rule.preload or rule.preload_global)

    def _improve(self, package: Package, plan: ImportPlan) -> ImportPlan:
        """The plan with one more step that supplies something, or the same plan if there is none."""
        roles = self._environment.roles(package)
        paths = roles.modules + [path for group in roles.groups for path in group]
        if self._rules.package(package.name).opens is None:
            paths += roles.declared + roles.other_libraries
        package.prefetch(paths)
        process = self.before_loading(package)
        known = set(self.after(plan.first).places)
        self.open_all(process, package, paths)
        nodes = [node for place, node in process.places.items() if place not in known and node.member]
        # What one object finds by its search path is not there yet for an earlier one, so each is also opened alone.
        if any(node.owner != package.name for node in nodes):
            start = self.before_loading(package)
            for path in paths:
                alone = self.open(start.fork(), PackageObject(package, path))
                nodes += [node for node in alone.closure() if node.missing and node.member]
        for step in chain(self._imports_for_libraries(package, nodes), self._imports_for_symbols(package, nodes)):
            if step.name == package.name and not plan.by_hints:
                return plan._replace(by_hints=True)
            if step.name != package.name and step not in plan.first:
                return plan._replace(first=(*plan.first, step))
        return plan

    def _imports_for_libraries(self, package: Package, nodes: list[LoadedObject]) -> Iterator[PackageImport]:
        """The imports that would load a library that these objects lack, or take from the host."""
        # Each soname, and whether it is missing.
        wanted = {name: True for node in nodes for name in node.missing}
        for node in nodes:
            for name, found in node.dependencies.items():
                # A library of the host gives way to one that a dependency has already loaded.
                if not found.member and not found.is_interpreter and self._tree.like_named(name):
                    wanted.setdefault(name, False)
        dependencies = self._environment.native_dependencies(package)
        for name, is_missing in wanted.items():
            rule = self._rules.library(name)
            if rule and not rule.toolkit:
                yield from (PackageImport(project) for project in rule.projects if project in self._tree.packages)
            for other in dependencies:
                if step := self._step_that_loads(other, name, thorough=is_missing and rule is None):
                    yield step
                    break
            else:
                if is_missing and package.listing.has_python:
                    yield from self._imports_by_code(package, name)

    def _imports_by_code(self, package: Package, soname: str) -> Iterator[PackageImport]:
        """The imports by which a package's Python code could load a library.

        It may open a dependency's library itself, or import a package that it does not declare.
        """
        dependencies, members = self._environment.native_dependencies(package), self._tree.like_named(soname)
        for member in members:
            if member.package in dependencies and is_named(member.path, self._names_in_time(package, soname)):
                yield PackageImport(package.name)
        if members:
            steps = (PackageImport(other.name) for other in self._undeclared(package))
            yield from (step for step in steps if self._loaded_after(step, soname))

    def _names_in_time(self, package: Package, soname: str) -> frozenset[str]:
        """The names in the code that may run before a library is needed.

        onnxruntime names the toolkit's libraries in `preload_dlls`, which nobody can call before the import.
        """
        roles = self._environment.roles(package)
        users = (
            path for path in roles.modules if self._rules.is_toolkit(soname) and soname in needed_by(package, path)
        )
        is_for_import = any(roles.import_role(path) == "main" for path in users)
        return package.fact(MainImport).names if is_for_import else package.fact(CodeHints).names

    def _undeclared(self, package: Package) -> Iterator[Package]:
        """The native packages that a package's code imports and its metadata does not require."""
        imports, dependencies = package.fact(CodeHints).imports, self._environment.native_dependencies(package)
        for other in self._environment.native:
            if other is not package and other not in dependencies and not imports.isdisjoint(other.listing.directories):
                yield other

    def _step_that_loads(self, package: Package, soname: str, thorough: bool) -> PackageImport | None:
        """The import of this package that loads a library, if one does. The plain import is tried first."""
        is_scanned = self._environment.needs_source_scan(package)
        for step in (PackageImport(package.name), PackageImport(package.name, by_hints=True)):
            if step.by_hints and not (is_scanned and self._tree.with_soname(package, soname, thorough)):
                break
            if (node := self._loaded_after(step, soname)) and node.member:
                return step
        return None

    def _imports_for_symbols(self, package: Package, nodes: list[LoadedObject]) -> Iterator[PackageImport]:
        """The imports whose code loads, with RTLD_GLOBAL, a library that has a missing symbol."""
        if self._rules.package(package.name).preload_global is not None:
            return
        loader, exporters = self._environment.loader, self._environment.exporters
        missing = frozenset(symbol for node in nodes for symbol in loader.unresolved(node).symbols)
        if not missing:
            return
        others = [package, *self._environment.native_dependencies(package)]
        if package.listing.has_python and len(others) < len(self._environment.native):
            for other in self._undeclared(package):
                others.append(other)
                if self._has_preloads(other):
                    yield PackageImport(other.name)
        if loader.modules_are_global:
            for other in others:
                if other is not package and any(exporters(other, missing)):
                    yield PackageImport(other.name, by_hints=self._environment.needs_source_scan(other))
        importers = [p for p in others if p.listing.has_python and self._rules.package(p.name).preload_global is None]
        for exporter in others if importers else ():
            if not any(exporters(exporter, missing)):
                continue
            for importer in importers:
                if importer in (package, exporter) or exporter in self._environment.native_dependencies(importer):
                    hints = importer.fact(CodeHints)
                    if hints.global_names or hints.global_modules:
                        yield PackageImport(importer.name, by_hints=True)
