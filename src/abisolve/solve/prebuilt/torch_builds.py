"""The accelerator that a file of torch was built for, and the backends whose pages may suit it."""

from typing import NamedTuple

from abisolve.data.project_names import CUDA_RUNTIMES, TORCH_CUDA_BUILDS
from abisolve.facts.extract.build_record import BuildRecord
from abisolve.index.pytorch import is_backend
from abisolve.link.analysis.package_set import stated_builds
from abisolve.model.accelerators import Build, labelled
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import requirements_of
from abisolve.model.target import Target
from abisolve.packages.repository import Repository
from abisolve.solve.linking.linker import Linker

_NEIGHBOURS = 3


class TorchBuild(NamedTuple):
    """A file of torch, with its accelerator."""

    file: PackageFile
    build: Build

    def backends(self, with_neighbours: bool) -> list[str]:
        """Its backend, such as `cu124`. A wheel for a neighbour, which is another minor of its CUDA, works too."""
        kind, major, minor = self.build
        if kind != "cuda":
            local = self.file.version.local or ""
            return [local if is_backend(local) else f"rocm{major}.{minor}" if kind == "rocm" else kind]
        known = [pair for pair in reversed(TORCH_CUDA_BUILDS) if major in (None, pair[0])]
        if major is not None and minor is not None:
            nearest = sorted({(major, minor), *known}, key=lambda pair: (abs(pair[1] - minor), pair))
            known = nearest[: 1 + _NEIGHBOURS * with_neighbours]
        return [f"cu{first}{second}" for first, second in known]


def torch_build(file: PackageFile, repository: Repository, target: Target, linker: Linker | None) -> TorchBuild:
    """A torch's build, from the cheapest thing that tells it. PyPI's have no local version, and pin a CUDA runtime."""
    build = labelled(file.version.local or "")
    if build is None and file.is_binary:
        package = repository.package(file)
        # Some releases list Linux's requirements in the wheels of every system, under a marker.
        if any(need.name in CUDA_RUNTIMES for need in requirements_of(package.metadata, (), target.markers)):
            build = next(iter(stated_builds(package)), None)
        build = build or labelled(package.fact(BuildRecord).label)
        if build is None and linker:
            build = linker.environment([file], {}).build(linker.package(file))
    return TorchBuild(file, build or Build())
