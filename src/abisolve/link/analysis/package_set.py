"""A set of packages, installed together on a target."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial

from abisolve.link.analysis.accelerators import build_of, stated_builds
from abisolve.link.analysis.roles import Roles
from abisolve.link.loader import LOADERS
from abisolve.link.loader.tree import PackageObject, Tree
from abisolve.model.accelerators import Build, labelled
from abisolve.model.faults import SystemRequirement
from abisolve.model.filenames import normal_name
from abisolve.model.object_names import basename, module_path
from abisolve.model.package import Package, needed_by
from abisolve.model.package_views import Views
from abisolve.model.target import Target
from abisolve.util.graphs import breadth_first


class LinkContext:
    """What stays the same from one environment to the next: the target, and its loader."""

    def __init__(self, target: Target) -> None:
        name = target.interpreter.platform.loader
        assert target.host is not None
        assert name is not None
        self.host = target.host
        self.rules = target.rules
        self.markers = target.markers
        self.backend = labelled(target.backend or "")  # the build that the user asked for
        self.loader = LOADERS[name](target.host, target.rules)
        self.views = Views(target.interpreter.platform)


class Environment:
    """Some packages installed on a target, with the dependencies among them."""

    def __init__(
        self, context: LinkContext, packages: Sequence[Package], requires: Mapping[str, Iterable[str]]
    ) -> None:
        self.context = context
        self.rules = context.rules
        self.requires = requires
        self.tree = Tree(packages, context.host.runtime)
        self.native = [package for package in packages if package.listing.objects]
        self._roles: dict[str, Roles] = {}
        self._dependencies: dict[str, list[Package]] = {}
        self._builds: dict[str, Build] = {}

    def roles(self, package: Package) -> Roles:
        """A package's objects, sorted by how they come to be loaded."""
        if package.name not in self._roles:
            rule, runtime = self.rules.package(package.name), self.context.host.runtime
            self._roles[package.name] = Roles(package, rule, runtime, partial(self._framework_build_for, package))
        return self._roles[package.name]

    @cached_property
    def frameworks(self) -> list[Package]:
        """The packages, such as torch, whose build sets the accelerator for those that extend them."""
        return [package for package in self.native if self.rules.package(package.name).brings]

    def build(self, framework: Package) -> Build:
        """The accelerator that a framework was built for."""
        if framework.name not in self._builds:
            build = build_of(framework, self.roles(framework).candidates, self.rules)
            # Files can show an accelerator. They cannot show that there is none: it may be opened by name.
            self._builds[framework.name] = next(iter(stated_builds(framework)), build) if build.kind == "cpu" else build
        return self._builds[framework.name]

    def extends(self, package: Package, path: str, framework: Package) -> bool:
        """Whether an object needs one of a framework's libraries."""
        rules = map(self.rules.library, needed_by(package, path))
        return framework is not package and any(rule and framework.name in rule.projects for rule in rules)

    def native_dependencies(self, package: Package) -> list[Package]:
        """Those of a package's dependencies, at any depth, that have shared objects. The nearest come first."""
        if package.name not in self._dependencies:
            _, *names = breadth_first([package.name], lambda name: self.requires.get(name, ()))
            found = map(self.tree.packages.get, names)
            self._dependencies[package.name] = [other for other in found if other and other.listing.objects]
        return self._dependencies[package.name]

    def exporters(self, package: Package, symbols: frozenset[str]) -> Iterator[PackageObject]:
        """The objects of a package that export any of these symbols. None, if a rule lists all that it opens."""
        if self.rules.package(package.name).opens is None:
            paths = self.roles(package).candidates
            package.prefetch(paths)
            yield from (member for path in paths if (member := PackageObject(package, path)).exports_any(symbols))

    def may_have_module(self, top: str) -> bool:
        """Whether a package has a top-level module, or a folder of its name that a .pth file could put on the path."""
        packages = self.tree.packages
        if normal_name(top) in packages or any(top in package.listing.directories for package in packages.values()):
            return True
        paths = (path for package in self.native for path in package.listing.objects)
        return any(basename(module_path(path)) == top or f"/{top}/" in path for path in paths)

    def system_requirement(self, package: Package, names: Sequence[str]) -> SystemRequirement | None:
        """A package's need of one of these libraries. None if some package ships one, or every system has it.

        A name with no version stands for any version.
        """
        host, runtime = self.context.host, self.context.host.runtime
        sonames = [*names, *(soname for name in names if name.endswith(".so") for soname in host.versions_of(name))]
        rules = filter(None, map(self.rules.library, sonames))
        if any(map(self.tree.like_named, names)) or any(rule.everywhere for rule in rules):
            return None
        for soname in sonames:
            if host.find(soname) or any(host.at(f"{folder}/{soname}") for folder in runtime.library_path):
                return SystemRequirement(soname, package.name, present=True)
        if assumed := runtime.assumed_libraries.intersection(names):
            return SystemRequirement(max(assumed), package.name, present=True)
        return SystemRequirement(max(names), package.name, present=False)

    def needs_source_scan(self, package: Package) -> bool:
        """Whether only its code can say what a package opens. A rule spares that: torch's code takes 20 s to read."""
        return package.listing.has_python and self.rules.package(package.name).opens is None

    def _framework_build_for(self, package: Package) -> Build:
        """The build of the framework that a package depends on or, failing that, of any. With none, the CPU."""
        near = [other for other in self.native_dependencies(package) if other in self.frameworks] or self.frameworks
        return self.build(near[0]) if near else Build()
