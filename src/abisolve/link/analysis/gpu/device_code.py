"""The objects of a package that run on a GPU or drive one, and what each is compiled for."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from abisolve.facts.extract.kernels import ArchitectureList, Kernels, KernelSample, may_have_kernels, with_a_list
from abisolve.facts.extract.main_import import MainImport
from abisolve.link.analysis.package_set import Environment, cuda_runtime
from abisolve.model.accelerators import CudaVersion, accelerator_of
from abisolve.model.faults import ImportRole
from abisolve.model.object_names import library_name, matches, module_path, unhashed
from abisolve.model.package import Package, needed_by
from abisolve.util.graphs import breadth_first

_ROLES: tuple[ImportRole, ...] = ("main", "standalone", "side")


def oldest_cuda(package: Package, path: str, kernels: Kernels) -> CudaVersion | None:
    """The oldest CUDA that a driver must support to load any of an object's code. None if it does not use CUDA."""
    needs = [code.cuda for code in kernels.codes if accelerator_of(code.architecture) == "cuda"]
    runtime = cuda_runtime(needed_by(package, path)) or kernels.cuda
    return max((runtime, 0), min(needs, default=(0, 0))) if needs or runtime else None


class GpuCode:
    """One package's GPU code. A toolkit's libraries, even bundled ones, serve every GPU and are left out."""

    def __init__(self, environment: Environment, package: Package) -> None:
        self._environment, self._package = environment, package
        self._roles = environment.roles(package)
        self._rule = environment.rules.package(package.name)

    @property
    def exists(self) -> bool:
        """Whether a GPU can matter to the package. This reads nothing that judging its links does not."""
        return bool(self._rule.brings or self._with_kernels or self._with_runtime)

    @property
    def has_kernels(self) -> bool:
        """Whether its files show kernels for any GPU."""
        return any(self.sample(path).architectures for path in self.with_kernels)

    @property
    def with_kernels(self) -> list[str]:
        """The objects that may have kernels, the smallest first. For a framework, the one that lists its GPUs."""
        return list(self._listed) or self._with_kernels

    @property
    def with_cuda(self) -> list[str]:
        """The objects that may have kernels, or that need a CUDA runtime."""
        return list(self._listed or dict.fromkeys([*self._with_runtime, *self._with_kernels]))

    def sample(self, path: str) -> Kernels:
        """The kernels that a partial read of an object finds. It may have more."""
        if path in self._listed:
            return self._listed[path]
        return self._package.fact(KernelSample, path) if path in self._with_kernels else Kernels(is_whole=True)

    def whole(self, path: str) -> Kernels:
        """All of an object's kernels. This may take a download of the whole object."""
        sample = self.sample(path)
        return sample if sample.is_whole else self._package.fact(Kernels, path)

    def runtime(self, path: str) -> int:
        """The major version of the CUDA runtime that an object uses, be it a library or linked in. 0 if unknown."""
        return cuda_runtime(needed_by(self._package, path)) or self.sample(path).cuda

    def by_role(self, paths: Sequence[str]) -> Iterator[list[str]]:
        """Some objects in groups: those that the main import loads, then the standalone ones, then the side ones."""
        if len(paths) == 1:  # which spares a read of the package's code
            yield list(paths)
        elif paths:
            yield from ([path for path in paths if self.role(path) == role] for role in _ROLES)

    def role(self, path: str) -> ImportRole:
        """An object's `ImportRole`, or that of an object of the package that needs it, whichever is nearer `main`."""
        if path in self._listed:
            return "main"
        if matches(path, self._rule.first_use):
            return "standalone"
        return min(map(self._roles.import_role, self._users(path)), key=_ROLES.index)

    def is_indispensable(self, path: str) -> bool:
        """Whether the package's import always loads an object, and would fail without it."""
        if path in self._listed or not self._package.listing.has_python:
            return self.role(path) == "main"
        modules = set(map(module_path, self._users(path)))
        return not modules.isdisjoint(self._package.fact(MainImport).certain)

    def _users(self, path: str) -> list[str]:
        """An object, and those of the same package that need it, at any depth."""

        def direct_users(library: str) -> Iterator[str]:
            name = library_name(library)
            return (user for user in self._objects if name in map(library_name, needed_by(self._package, user)))

        return breadth_first([path], direct_users)

    @cached_property
    def _objects(self) -> list[str]:
        at_first_use = (path for path in self._package.listing.objects if matches(path, self._rule.first_use))
        paths = dict.fromkeys([*self._roles.candidates, *at_first_use])
        return [path for path in paths if not self._environment.rules.is_toolkit(unhashed(library_name(path)))]

    @cached_property
    def _with_kernels(self) -> list[str]:
        self._package.prefetch(self._objects)
        objects = {path: self._package.object(path) for path in self._objects}
        sizes = {path: facts.kernel_bytes or 0 for path, facts in objects.items() if may_have_kernels(facts)}
        return sorted(sizes, key=sizes.__getitem__)

    @cached_property
    def _with_runtime(self) -> list[str]:
        return [path for path in self._objects if cuda_runtime(needed_by(self._package, path))]

    @cached_property
    def _listed(self) -> dict[str, Kernels]:
        """The architectures that a framework lists, by the object that lists them. Its CUDA is that of its build."""
        for path in with_a_list(self._package) if self._rule.brings else ():
            build = self._environment.build(self._package)
            if build.kind != "cpu" and (names := self._package.fact(ArchitectureList, path).names):
                major, minor = (build.major or 0, build.minor or 0) if build.kind == "cuda" else (0, 0)
                needs = {name: (major, minor if name.startswith("compute") else 0) for name in names}
                return {path: Kernels(needs, major, is_whole=True)}
        return {}
