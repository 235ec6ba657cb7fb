"""GPU kernels: the functions that are compiled for a GPU, once for each architecture that they are to run on."""

import re
from collections.abc import Iterable
from typing import NamedTuple

CudaVersion = tuple[int, int]
_NVIDIA = re.compile(r"(sm|compute)_(\d{2,4})([af]?)")


class KernelCode(NamedTuple):
    """Kernels in one form.

    `sm_80` is machine code for NVIDIA's GPUs, a cubin. `compute_80` is PTX, which the driver compiles for a GPU of
    that architecture or a later one. `gfx942` is machine code for AMD's.
    """

    architecture: str
    cuda: CudaVersion = (0, 0)  # what a driver must support to load it, as far as that shows


class NvidiaArchitecture(NamedTuple):
    """The parts of a name such as `compute_90a`."""

    is_ptx: bool
    number: int  # 90 for compute capability 9.0
    suffix: str  # `a` for that architecture alone, `f` for its family


def nvidia_architecture(name: str) -> NvidiaArchitecture | None:
    """The parts of a name, or None if it is not one of NVIDIA's."""
    match = _NVIDIA.fullmatch(name)
    return NvidiaArchitecture(match[1] == "compute", int(match[2]), match[3]) if match else None


def accelerator_of(architecture: str) -> str:
    """The `Build.kind` that an architecture takes: `cuda`, `rocm` or `xpu`."""
    return "cuda" if nvidia_architecture(architecture) else "xpu" if architecture == "xpu" else "rocm"


def in_order(architectures: Iterable[str]) -> tuple[str, ...]:
    """Cubins from the oldest to the newest, then PTX, then AMD's."""

    def place(name: str) -> tuple[bool, NvidiaArchitecture | int, str]:
        parts = nvidia_architecture(name)
        return parts is None, parts or len(name), name

    return tuple(sorted(set(architectures), key=place))
