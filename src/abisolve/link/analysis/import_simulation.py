"""The state of a process as packages are imported into it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from typing import Literal, NamedTuple

from abisolve.facts.extract.code_hints import CodeHints
from abisolve.facts.extract.dll_folders import DllFolders
from abisolve.facts.extract.import_order import ImportOrder
from abisolve.facts.extract.main_import import MainImport
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.process import LoadedObject, Process
from abisolve.link.loader.tree import PackageObject
from abisolve.model.filenames import normal_name
from abisolve.model.object_names import basename, is_named, matches, module_path
from abisolve.model.package import Package
from abisolve.util.caching import cached_method


class PackageImport(NamedTuple):
    name: str
    by_hints: bool = False  # also open what its Python code names; that costs a read of the code
    # What comes before its objects: all of its plan, nothing at all, or the imports that its code makes before them.
    order: Literal["planned", "alone", "written"] = "planned"


class ImportPlan(NamedTuple):
    """What happens before a package's objects are loaded."""

    first: tuple[PackageImport, ...]  # the packages that it imports
    by_hints: bool = False  # its Python code opens libraries too


class ImportSimulator(ABC):
    """Simulates imports on the loader model. `Planner` adds which other packages each one imports first."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._rules, self._tree, self._loader = environment.rules, environment.tree, environment.loader
        self._plans: dict[str, ImportPlan] = {}  # a plan that is still being worked out is here too

    @abstractmethod
    def plan(self, package: Package) -> ImportPlan: ...

    @cached_method
    def after(self, steps: tuple[PackageImport, ...]) -> Process:
        """The process once these packages have been imported. Fork it before use."""
        if not steps:
            return self._loader.start(self._tree)
        process = self.after(steps[:-1]).fork()
        self._import(process, steps[-1])
        return process

    def before_loading(
        self, package: Package, before: tuple[PackageImport, ...] = (), *, by_hints: bool = False
    ) -> Process:
        """The process just before one of a package's objects is loaded."""
        plan = self.plan(package)
        process = self.after(before + plan.first).fork()
        self._preload(process, package, plan.by_hints or by_hints)
        if by_hints:
            for path in self._environment.roles(package).other_libraries:
                if is_named(path, package.fact(CodeHints).names, in_full=True):
                    self.open(process, PackageObject(package, path))
        return process

    def open(self, process: Process, member: PackageObject, *, globally: bool = False) -> LoadedObject:
        """Open a root in a process, with the libraries that its package's code would have preloaded."""
        return process.open(member, partial(self._loaded_before, member), globally=globally)

    def open_all(self, process: Process, package: Package, paths: Iterable[str]) -> None:
        for path in paths:
            self.open(process, PackageObject(package, path))

    def _loaded_before(self, root: PackageObject, soname: str) -> PackageObject | None:
        """The library of this name that is in the process by the time a root is opened, though no path leads to it."""
        if self._loader.has_added_folders and (member := _in_added_folder(self._environment, root.package, soname)):
            return member
        member = self._preloaded(root.package, soname)
        if member and member.package is root.package and not self._may_load(root, member):
            return None
        return member

    def _preloaded(self, package: Package, soname: str) -> PackageObject | None:
        """The library of this name that a package could open by its path: its own, or one that a rule names."""
        search = self._rules.package(package.name).search
        thorough = self._rules.library(soname) is None and self._environment.host.find(soname) is None
        if member := self._tree.with_soname(package, soname, thorough):
            return member
        if self._loader.has_added_folders and (member := _in_added_folder(self._environment, package, soname)):
            return member
        # A wheel that has only libraries is loaded by other packages, which preload what it needs.
        anywhere = self._environment.roles(package).is_library_only
        return next((member for member in self._tree.named(soname) if anywhere or matches(member.path, search)), None)

    def _may_load(self, root: PackageObject, library: PackageObject) -> bool:
        """Whether a package may have loaded one of its own libraries before this root."""
        package, roles = root.package, self._environment.roles(root.package)
        rule = self._rules.package(package.name)
        if rule.opens is not None or matches(library.path, rule.search) or roles.is_library_only:
            return True
        # A library that is no module is opened by other native code, which has loaded what it needs.
        if root.path not in roles.modules and not roles.is_named_by_code(root.path):
            return True
        if self._loader.reuses_opened_libraries and roles.may_be_opened(library.path):
            return True
        # Or another of its objects is loaded first, and has a search path that leads to the library.
        for path in roles.candidates:
            _, *needed = self.after(()).fork().open(PackageObject(package, path), None).closure()
            if not any(node.member == library for node in needed):
                continue
            if path in roles.other_libraries:
                if roles.may_be_opened(path):
                    return True
            elif roles.import_role(path) == "main" or roles.import_role(root.path) != "main":
                return True
        return False

    def _import(self, process: Process, step: PackageImport) -> None:
        """Import a package: the imports in its plan, then its preloads, then its modules."""
        if step in process.imported:
            return
        process.imported.add(step)
        package = self._tree.packages[step.name]
        plan, roles = self.plan(package), self._environment.roles(package)
        if step.order == "alone":
            libraries = roles.other_libraries if self._environment.needs_source_scan(package) else []
            self.open_all(process, package, roles.modules + libraries)
            return
        if step.order == "written":
            self._import_as_written(process, package)
        for earlier in plan.first:
            self._import(process, earlier)
        by_hints = step.by_hints or plan.by_hints
        self._preload(process, package, by_hints)
        paths, globally = roles.modules, False
        if by_hints:
            hints = package.fact(CodeHints)
            paths = [path for path in roles.other_libraries if is_named(path, hints.names)] + paths
            globally = hints.global_modules and self._rules.package(package.name).preload_global is None
        for path in paths:
            self.open(process, PackageObject(package, path), globally=globally and path in roles.modules)

    def _import_as_written(self, process: Process, package: Package) -> None:
        """Open a package's modules and import other packages, in the order of its code.

        The libraries that this code opens are taken to come just before its first module, or else last.
        """
        roles, order = self._environment.roles(package), package.fact(ImportOrder)
        modules, named = {module_path(path): path for path in roles.modules}, package.fact(MainImport).names
        libraries = [path for path in roles.declared + roles.other_libraries if is_named(path, named, in_full=True)]
        for name in order.modules:
            if name in modules:
                self.open_all(process, package, [*libraries, modules[name]])
            for other in self._reached_by(name):
                if other is not package:
                    self._import(process, PackageImport(other.name))
        if order.is_whole:
            self.open_all(process, package, libraries)

    def _reached_by(self, module: str) -> Iterator[Package]:
        """The packages that the import of a top-level module may bring in, each after its dependencies."""
        for package in self._tree.packages.values():
            if module in package.listing.directories or normal_name(module) == package.name:
                yield from (*reversed(self._environment.native_dependencies(package)), package)

    def _preload(self, process: Process, package: Package, by_hints: bool) -> None:
        """Open the libraries that a package loads before its modules, by its rule and, with `by_hints`, its code."""
        rule = self._rules.package(package.name)
        as_local, as_global = self._tree.matching(rule.preload), self._tree.matching(rule.preload_global or ())
        if by_hints:
            hints, file_names = package.fact(CodeHints), set(map(basename, package.listing.objects))
            for other in (*reversed(self._environment.native_dependencies(package)), package):
                roles = self._environment.roles(other)
                in_full = other is not package and not roles.is_library_only
                for path in roles.other_libraries + (roles.modules if other is package else []):
                    if other is not package and basename(path) in file_names:
                        continue  # the code means the package's file of that name
                    if rule.preload_global is None and is_named(path, hints.global_names, in_full=in_full):
                        as_global.append(PackageObject(other, path))
                    elif other is not package and is_named(path, hints.names, in_full=in_full):
                        as_local.append(PackageObject(other, path))
        # The order of a package's preloads is not known, so they all see the global scope that results.
        process.global_scope = list(process.global_scope)
        for member in (*as_local, *as_global):
            # musl would not find a library by its name, though it was opened.
            preloader = partial(self._preloaded, member.package) if self._loader.reuses_opened_libraries else None
            process.open(member, preloader, globally=member in as_global)


def _in_added_folder(environment: Environment, package: Package, name: str) -> PackageObject | None:
    """The DLL of a name in a folder that `os.add_dll_directory` has added by the time a package's objects are loaded.

    That call holds for the whole process, so a dependency may make it. The cheapest signs are tried first, since the
    last takes a read of all of a package's code.
    """
    dependencies = environment.native_dependencies
    importers = [package, *dependencies(package)]
    # The folder that was added last is searched first, and a package is imported after what it depends on.
    members = environment.tree.named(name)
    members.sort(key=lambda member: (member.package is not package, -len(dependencies(member.package))))
    for importer, member in product(importers, members):
        if matches(member.path, environment.rules.package(importer.name).search):
            return member
    # An importer's code is read for a DLL only if it depends on the DLL's package.
    pairs = [
        (importer, member)
        for member, importer in product(members, filter(environment.needs_source_scan, importers))
        if importer in (package, member.package) or member.package in dependencies(importer)
    ]
    for importer, member in pairs:
        if importer.fact(DllFolders).has(member.path):
            return member
    for importer, member in pairs:
        # It builds a path in a way that cannot be followed, which is taken to lead to whatever it depends on.
        if member.package in (importer, *dependencies(importer)) and importer.fact(CodeHints).adds_dll_folders:
            return member
    return None
