"""Where a library that the loader cannot find should come from: a package, a new project or the system."""

import posixpath
from typing import NamedTuple

from abisolve.data.project_names import CUDA_TOOLKIT
from abisolve.link.analysis.accelerators import build_of
from abisolve.link.analysis.import_plans import Planner
from abisolve.link.analysis.package_set import Environment
from abisolve.link.loader.loaded_object import LoadedObject
from abisolve.link.loader.tree import PackageObject
from abisolve.model.object_names import library_name, matches
from abisolve.model.package import History, Package
from abisolve.model.requires import requirements_of, requirements_on
from abisolve.util.grouping import unique


class Origin(NamedTuple):
    """How a solver could get a missing library."""

    providers: tuple[str, ...] = ()  # the packages of which another file could supply a library
    add: str | None = None  # or a project that is not there yet


class LibraryOrigins:
    """The origins of the libraries that one environment lacks.

    With no `history`, another version of a library in a related package is taken as proof that some release has it.
    """

    def __init__(self, environment: Environment, planner: Planner, history: History | None) -> None:
        self._environment = environment
        self._rules = environment.rules
        self._tree = environment.tree
        self._planner = planner
        self._history = history
        self._known: dict[tuple[str, str | None, str], Origin | None] = {}

    def of(self, root: PackageObject, node: LoadedObject, soname: str) -> Origin | None:
        """Who could supply a library that `node` lacks when `root` is opened. None leaves it to the system."""
        if node.member is None:
            return None
        key = root.package.name, node.owner, soname
        if key not in self._known:
            self._known[key] = self._find(root.package, node.member.package, node, soname)
        origin = self._known[key]
        # No toolkit wheel is added for a side module, which a toolkit on the machine would serve as well.
        adds_toolkit = origin and origin.add in self._rules.toolkit_projects
        if adds_toolkit and self._environment.roles(root.package).import_role(root.path) == "side":
            return None
        return origin

    def _find(self, package: Package, owner: Package, node: LoadedObject, soname: str) -> Origin | None:
        """The origin by the library's rule, or else by other releases. `package` owns the root, `owner` the node."""
        dependencies = self._environment.native_dependencies
        related = list(dict.fromkeys([owner, *dependencies(owner), package, *dependencies(package)]))
        rule = self._rules.library(soname)
        if rule and rule.system:
            # macOS has the library and dyld does not look there, so nothing that the user could install would help.
            return Origin() if rule.everywhere and soname.startswith("@rpath/") else None
        if not rule or not (rule.projects or rule.toolkit):
            providers = self._providers_by_history(owner, related, node, soname)
            return Origin(providers) if providers else None
        present = tuple(name for name in rule.projects if name in self._tree.packages)
        if not rule.toolkit:
            return Origin(present) if present else Origin(add=rule.projects[0])

        if rule.projects and not present and not self._toolkit_is_an_extra(package):
            project = self._project_for_build(rule.projects, package)
            if self._would_be_found(package, soname, project):
                return Origin(add=project)
        for name in (owner.name, *self._planner.imported_before(package)):
            if matches(library_name(soname), self._rules.package(name).brings):
                return Origin((name,))
        with_other_version = [member.package for member in self._tree.like_named(soname) if member.package in related]
        if not present and any(self._is_on_path(other, node) for other in with_other_version):
            return Origin(unique(other.name for other in with_other_version))
        return None

    def _providers_by_history(
        self, owner: Package, related: list[Package], node: LoadedObject, soname: str
    ) -> tuple[str, ...]:
        """The related packages that ship a library, in this release or in another."""
        tree, history = self._tree, self._history
        # It is there and the loader cannot find it.
        if unreachable := unique(member.package.name for member in tree.named(soname) if member.package in related):
            return unreachable
        likely = dict.fromkeys(member.package for member in tree.like_named(soname) if member.package in related)
        found = [other for other in likely if history is None or history.has_elsewhere(other, soname, likely=True)]
        if not found and history is not None:
            direct = {*self._environment.requires.get(owner.name, ()), owner.name}
            near = [other for other in related if other.name in direct or self._is_on_path(other, node)]
            near += [tree.packages[name] for name in sorted(direct) if name in tree.packages]
            unlikely = (other for other in dict.fromkeys(near) if other not in likely)
            found = [other for other in unlikely if history.has_elsewhere(other, soname, likely=False)]
        return unique(other.name for other in found)

    def _toolkit_is_an_extra(self, package: Package) -> bool:
        """Whether a package asks for toolkit wheels only under an extra or for other targets.

        Then its authors mean it to run on the machine's toolkit too, as cupy, jax and onnxruntime do.
        """
        needed = {need.name for need in requirements_of(package.metadata, (), self._environment.context.markers)}
        return any(
            requirements_on(package.metadata, name) for name in {CUDA_TOOLKIT, *self._rules.toolkit_projects} - needed
        )

    def _project_for_build(self, projects: tuple[str, ...], package: Package) -> str:
        """The one of a library's projects that suits the package's CUDA version.

        libcudnn.so.9 comes in a wheel for each CUDA version, and NVIDIA's newest names have no suffix.
        """
        major = build_of(package, self._environment.roles(package).candidates, self._rules).major
        suffixed = [name for name in projects if name.endswith(f"-cu{major}")]
        bare = [name for name in projects if major and not name[-1].isdigit()]
        return (suffixed or bare or projects)[0]

    def _is_on_path(self, package: Package, node: LoadedObject) -> bool:
        """Whether a package has an object in one of the folders that the loader searched for `node`."""
        places = map(self._tree.absolute, package.listing.objects)
        return any(posixpath.dirname(place) in node.folders for place in places)

    def _would_be_found(self, package: Package, soname: str, project: str) -> bool:
        """Whether the loader would find the library if this project were added."""
        environment = self._environment
        added = self._history.newest(project) if self._history else None
        if added is None:
            return False
        requires = {**environment.requires, package.name: [*environment.requires.get(package.name, ()), project]}
        packages = [*environment.tree.packages.values(), environment.context.views.of(added)]
        with_project = Environment(environment.context, packages, requires)
        simulator = Planner(with_project).simulator
        process = simulator.before_loading(package)
        for path in with_project.roles(package).candidates:
            simulator.open(process, PackageObject(package, path))
        return process.loaded_as(soname) is not None
