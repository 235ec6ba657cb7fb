"""A set of packages, installed together on a target."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from abisolve.data.project_names import CUDA_RUNTIME_SONAME, CUDA_RUNTIMES
from abisolve.link.analysis.roles import Roles
from abisolve.link.loader import LOADERS
from abisolve.link.loader.tree import PackageObject, Tree
from abisolve.model.accelerators import Build, labelled
from abisolve.model.filenames import normal_name
from abisolve.model.object_names import basename, library_name, module_path, unhashed
from abisolve.model.package import Package, needed_by
from abisolve.model.package_views import Views
from abisolve.model.requires_dist import requirements_on
from abisolve.model.target import Target
from abisolve.util.caching import cached_method
from abisolve.util.graphs import breadth_first


class LinkContext:
    """What stays the same from one environment to the next: the target, and its loader."""

    def __init__(self, target: Target) -> None:
        name = target.interpreter.platform.loader
        assert target.host is not None
        assert name is not None
        self.host, self.rules, self.markers = target.host, target.rules, target.markers
        self.backend = labelled(target.backend or "")  # the build that the user asked for
        self.is_for_cuda, self.allow_unlinked = target.is_for_cuda, target.allow_unlinked
        self.loader = LOADERS[name](target.host, target.rules)
        self.views = Views(target.interpreter.platform)


class Environment:
    """Some packages installed on a target, with the dependencies among them."""

    def __init__(
        self, context: LinkContext, packages: Sequence[Package], requires: Mapping[str, Iterable[str]]
    ) -> None:
        self.context, self.requires = context, requires
        self.host, self.loader, self.rules, self.markers = context.host, context.loader, context.rules, context.markers
        self.tree = Tree(packages, context.host.runtime)
        self.native = [package for package in packages if package.listing.objects]

    def with_dependency(self, package: Package, added: Package) -> "Environment":
        """The same packages and one more, which one of them requires."""
        requires = {**self.requires, package.name: [*self.requires.get(package.name, ()), added.name]}
        return Environment(self.context, [*self.tree.packages.values(), self.context.views.of(added)], requires)

    @cached_method
    def roles(self, package: Package) -> Roles:
        """A package's objects, sorted by how they come to be loaded."""

        def backend() -> Build:
            """The build of the framework that the package depends on or, failing that, of any. With none, the CPU."""
            near = [other for other in self.native_dependencies(package) if other in self.frameworks] or self.frameworks
            return self.build(near[0]) if near else Build()

        return Roles(package, self.rules.package(package.name), self.host.runtime, backend)

    @cached_method
    def native_dependencies(self, package: Package) -> list[Package]:
        """Those of a package's dependencies, at any depth, that have shared objects. The nearest come first."""
        _, *names = breadth_first([package.name], lambda name: self.requires.get(name, ()))
        return [other for other in map(self.tree.packages.get, names) if other and other.listing.objects]

    @cached_property
    def frameworks(self) -> list[Package]:
        """The packages, such as torch, whose build sets the accelerator for those that extend them."""
        return [package for package in self.native if self.rules.package(package.name).brings]

    def extends(self, package: Package, path: str, framework: Package) -> bool:
        """Whether an object needs one of a framework's libraries."""
        rules = map(self.rules.library, needed_by(package, path))
        return framework is not package and any(rule and framework.name in rule.projects for rule in rules)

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

    def needs_source_scan(self, package: Package) -> bool:
        """Whether only its code can say what a package opens. A rule spares that: torch's code takes 20 s to read."""
        return package.listing.has_python and self.rules.package(package.name).opens is None

    def build_of(self, package: Package, paths: Sequence[str]) -> Build:
        """The accelerator that some objects were built for, by their names and the libraries that they need.

        The package's version and pins only add detail, such as the minor version of CUDA.
        """
        package.prefetch(paths)
        needed = {name for path in paths for name in needed_by(package, path)}
        needed.update(map(basename, paths))
        needed.update(map(basename, package.listing.links))  # conda's pytorch has links to the libraries of libtorch
        kinds = {rule.accelerator for name in needed if (rule := self.rules.library(name)) and rule.accelerator}
        if not kinds:
            return Build()
        found = Build("cuda", cuda_runtime(needed) or None) if "cuda" in kinds else Build(min(kinds))
        return next((stated for stated in stated_builds(package) if stated.major and stated.agrees_with(found)), found)

    @cached_method
    def build(self, framework: Package) -> Build:
        """The accelerator that a framework was built for."""
        build = self.build_of(framework, self.roles(framework).candidates)
        # Files can show an accelerator. They cannot show that there is none: it may be opened by name.
        return next(iter(stated_builds(framework)), build) if build.kind == "cpu" else build


def cuda_runtime(sonames: Iterable[str]) -> int:
    """The major version of the newest CUDA runtime among some libraries, or 0."""
    names = (unhashed(library_name(name)) for name in sonames)
    return max((int(match[1]) for name in names if (match := re.match(CUDA_RUNTIME_SONAME, name))), default=0)


def stated_builds(package: Package) -> list[Build]:
    """What a package's requirements and its local version say that it was built for."""
    found = []
    for project in CUDA_RUNTIMES:
        for requirement, _ in requirements_on(package.metadata, project):
            pins = (re.match(r"==(\d+)\.(\d+)", str(part)) for part in requirement.specifier)
            found += [Build("cuda", int(pin[1]), int(pin[2])) for pin in pins if pin]
    label = labelled(package.version.partition("+")[2])
    return [*found, label] if label else found
