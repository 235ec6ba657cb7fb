"""The accelerator that a package was built for, and the GPU architectures that its kernels were compiled for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

_LABEL = re.compile(r"(?<![a-z])(?:(cpu|xpu)|cu\.?(\d\d)\.?(\d?)(?!\d)|rocm(\d+)\.(\d+))")
_TITLES = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm", "xpu": "XPU"}

CudaVersion = tuple[int, int]
_NVIDIA = re.compile(r"(sm|compute)_(\d{2,4})([af]?)")


class Build(NamedTuple):
    """An accelerator (`cpu`, `cuda`, `rocm` or `xpu`), with as much of its version as is known."""

    kind: str = "cpu"
    major: int | None = None
    minor: int | None = None

    def __str__(self) -> str:
        number = ".".join(str(part) for part in (self.major, self.minor) if part is not None)
        return f"{_TITLES.get(self.kind, self.kind)} {number}".strip()

    def agrees_with(self, other: Build) -> bool:
        """Whether both have the same accelerator and, where both give one, the same major version."""
        return self.kind == other.kind and (None in (self.major, other.major) or self.major == other.major)


def labelled(label: str) -> Build | None:
    """The build that a backend's name or a local version claims: `cu126`, `pt213cpu`, `cu.12.8`, `rocm6.2.4`."""
    match = _LABEL.search(label)
    if not match:
        return None
    if match[1]:
        return Build(match[1])
    if match[2]:
        return Build("cuda", int(match[2]), int(match[3]) if match[3] else None)
    return Build("rocm", int(match[4]), int(match[5]))


class KernelCode(NamedTuple):
    """Kernels, which are the functions that are compiled for a GPU, in one form.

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
