"""The words for GPUs, and for what cannot run on them."""

from collections.abc import Callable

from abisolve.model.remarks import GpuCause, RemarkKind
from abisolve.model.target import Gpu
from abisolve.util.words import listed


def gpu_options(gpu: Gpu, backend: str | None) -> str:
    """The options that make a lock for a GPU, and leave torch's index as it is."""
    options = [f"--torch-backend {backend or 'pypi'}"]
    options += [f"--gpu-arch {','.join(gpu.architectures)}"] if gpu.architectures else []
    options += [f"--cuda-driver {gpu.driver}"] if gpu.driver else []
    return " ".join(options)


WORDINGS: dict[RemarkKind, Callable[..., str]] = {
    GpuCause.NO_KERNELS: lambda gpus, present: (
        f"has no kernels that run on {listed(gpus, 'or')}: they are for {listed(present)}"
    ),
    GpuCause.NEWER_KERNELS: (
        "runs on {gpu} only through {code} from CUDA {cuda}, which needs driver {needed} or later, "
        "and the driver is {driver}"
    ).format,
    GpuCause.OLD_DRIVER: "needs CUDA {cuda}, so driver {needed} or later, and the driver is {driver}".format,
    GpuCause.OTHER_MAKER: lambda build, gpus: f"is part of a {build} build, which cannot use {listed(gpus, 'or')}",
    GpuCause.NOT_USUAL: lambda backend, gpus: (
        f"does not show its kernels, and builds for {backend} usually have none for {listed(gpus)}"
    ),
    GpuCause.ONLY_DETECTED: lambda driver, architectures, backend: (
        f"(on this machine; to lock for its GPU, give {gpu_options(Gpu(driver, architectures), backend)})"
    ),
}
