"""Packages that link, and cannot run on a GPU: they have no kernels for it, or need a newer driver.

A library holds kernels for single architectures beside portable ones, and chooses among them at run time. So the
fault is that none of the kernels can run. That some cannot is normal.
"""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from abisolve.data.gpu_support import GENERIC_TARGETS, JETSONS, RENAMED, lowest_driver, supports
from abisolve.facts.extract.kernels import Kernels
from abisolve.link.analysis.gpu.device_code import GpuCode, oldest_cuda
from abisolve.link.analysis.package_set import Environment
from abisolve.model.accelerators import CudaVersion, KernelCode, accelerator_of, in_order, nvidia_architecture
from abisolve.model.faults import Fault
from abisolve.model.package import Package
from abisolve.model.remarks import GpuCause, Remark
from abisolve.model.target import Gpu

_JETSONS_JOINED = 13  # from this CUDA on, one toolkit builds for Jetsons and for other GPUs


def gpu_faults(
    environment: Environment, names: Sequence[str], gpu: Gpu, unusual_backend: str | None = None
) -> list[Fault]:
    """Why some of an environment's packages cannot run on a GPU.

    `unusual_backend` is one that `--torch-backend auto` is trying, though its builds seldom have kernels for this GPU.
    That counts against a framework whose files do not show its kernels.
    """
    checks = (_GpuChecks(environment, environment.tree.packages[name]) for name in names)
    return [fault for check in checks for fault in check.faults(gpu, unusual_backend)]


class _GpuChecks:
    """The checks of one package against a GPU. A failure that concerns only its side modules is a warning."""

    def __init__(self, environment: Environment, package: Package) -> None:
        self._environment, self._package = environment, package
        self._code = GpuCode(environment, package)

    def faults(self, gpu: Gpu, unusual_backend: str | None) -> Iterator[Fault]:
        is_framework = self._package in self._environment.frameworks
        if is_framework and (fault := self._other_accelerator(gpu)):
            yield fault
        else:
            old_driver = self._old_driver(gpu.driver) if gpu.driver else None
            # A driver that is too old is a fault already, so the architectures are then checked without it.
            no_kernels = self._no_kernels(gpu._replace(driver=None) if old_driver else gpu)
            yield from filter(None, (no_kernels, old_driver))
        if unusual_backend and is_framework and not self._code.has_kernels:
            cause = GpuCause.NOT_USUAL(backend=unusual_backend, gpus=gpu.architectures)
            yield _gpu_fault(self._package, next(iter(self._package.listing.objects)), cause)

    def _other_accelerator(self, gpu: Gpu) -> Fault | None:
        """A framework that is built for another maker's GPUs, or for none. It still runs on the CPU."""
        build, is_stated = self._environment.build(self._package), gpu.source != "detection"
        is_meant = build.kind == "cpu" and (self._environment.context.backend or not is_stated)
        if not gpu.architectures or gpu.architectures_for(build.kind) or is_meant:
            return None
        path = self._environment.roles(self._package).first_object
        cause = GpuCause.OTHER_MAKER(build=str(build), gpus=gpu.architectures)
        return _gpu_fault(self._package, path, cause, is_warning=build.kind == "cpu" or not is_stated)

    def _old_driver(self, driver: str) -> Fault | None:
        """A package none of whose CUDA code this driver can load."""
        for paths in self._code.by_role(self._code.with_cuda):
            needs = {}
            for path in paths:
                if cuda := oldest_cuda(self._package, path, self._code.sample(path)):
                    if supports(driver, cuda):
                        return None
                    needs[path] = cuda
            if needs:
                path = min(reversed(needs), key=needs.__getitem__)
                return self._fault(path, GpuCause.OLD_DRIVER(**_driver_for(needs[path]), driver=driver))
        return None

    def _no_kernels(self, gpu: Gpu) -> Fault | None:
        """A package that has kernels for a GPU's maker, and none that run on the GPU."""
        for accelerator in dict.fromkeys(map(accelerator_of, gpu.architectures)):
            wanted = gpu.architectures_for(accelerator)
            unserved = {name: paths[-1] for name in wanted if (paths := self._failing(name, gpu.driver))}
            is_partly = gpu.is_one_enough(accelerator) and len(unserved) < len(wanted)
            # AMD's processors have a small GPU inside them, which is not worth a warning.
            if unserved and not (is_partly and accelerator == "rocm"):
                path = next(iter(unserved.values()))
                names = tuple(name for name in unserved if unserved[name] == path)
                return self._fault(path, self._why_not(path, names, gpu.driver), is_warning=is_partly)
        return None

    def _failing(self, architecture: str, driver: str | None) -> Sequence[str]:
        """The objects whose kernels the package depends on, if none of those runs on an architecture."""
        code, maker = self._code, accelerator_of(architecture)

        def may_run(path: str, kernels: Kernels) -> bool:
            return any(not driver or supports(driver, fit.cuda) for fit in self._fitting(path, kernels, architecture))

        def counts(path: str) -> bool:
            """An object with only such kernels as sm_90a is an optional fast path, as torchao's are."""
            architectures = map(nvidia_architecture, code.sample(path).architectures)
            return not all(parts and parts.suffix for parts in architectures) or code.is_indispensable(path)

        for paths in code.by_role(code.with_kernels):
            if any(may_run(path, code.sample(path)) for path in paths):
                return ()
            for_its_maker = [path for path in paths if maker in map(accelerator_of, code.sample(path).architectures)]
            if deciding := list(filter(counts, for_its_maker)):
                wholes = ((path, code.whole(path)) for path in for_its_maker)
                return () if any(not whole.is_whole or may_run(path, whole) for path, whole in wholes) else deciding
        return ()

    def _fitting(self, path: str, kernels: Kernels, architecture: str) -> list[KernelCode]:
        """Those of an object's kernels that run on an architecture, given a driver that is new enough."""
        return [code for code in kernels.codes if runs_on(code.architecture, architecture, self._code.runtime(path))]

    def _why_not(self, path: str, architectures: tuple[str, ...], driver: str | None) -> Remark:
        kernels = self._code.whole(path)
        if fitting := self._fitting(path, kernels, architectures[0]):
            code, cuda = min(fitting, key=lambda fit: fit.cuda)
            return GpuCause.NEWER_KERNELS(gpu=architectures[0], code=code, **_driver_for(cuda), driver=driver)
        return GpuCause.NO_KERNELS(gpus=architectures, present=in_order(kernels.architectures))

    def _fault(self, path: str, cause: Remark, *, is_warning: bool = False) -> Fault:
        environment, package = self._environment, self._package
        fault = _gpu_fault(package, path, cause, is_warning=is_warning or self._code.role(path) == "side")
        # Which of bitsandbytes' libraries is loaded depends on torch's build, so another torch may mend it.
        choosers = environment.frameworks if environment.rules.package(package.name).by_backend else []
        return fault._replace(involved=(package.name, *(framework.name for framework in choosers)))


def _gpu_fault(package: Package, path: str, cause: Remark, *, is_warning: bool = False) -> Fault:
    """A fault of a whole package, which shows in one object. It has no root, so no module can be given up for it."""
    return Fault(package.name, "", path, (package.name,), cause=cause, basis="gpu", is_warning=is_warning)


def _driver_for(cuda: CudaVersion) -> dict[str, str]:
    return {"cuda": "{}.{}".format(*cuda), "needed": ".".join(map(str, lowest_driver(cuda)))}


def runs_on(code: str, gpu: str, cuda: int) -> bool:
    """Whether code runs on a GPU, by NVIDIA's and AMD's guides. `cuda` is the major version that compiled it."""
    compiled, device = nvidia_architecture(code), nvidia_architecture(gpu)
    if compiled is None or device is None:
        return fnmatchcase(gpu, GENERIC_TARGETS.get(code, code))
    built, present = (RENAMED.get(parts.number, parts.number) for parts in (compiled, device))
    if built == present or compiled.suffix == "a":
        return built == present
    if compiled.is_ptx and not compiled.suffix:
        return built <= present
    is_apart = built in JETSONS or (present in JETSONS and cuda < _JETSONS_JOINED)
    return built // 10 == present // 10 and built <= present and not is_apart
