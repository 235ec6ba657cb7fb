"""Whether compiled kernels run on a GPU, by the rules of NVIDIA's and AMD's guides."""

from fnmatch import fnmatchcase

from abisolve.data.gpu_support import GENERIC_TARGETS, JETSONS, RENAMED
from abisolve.model.gpu_architectures import nvidia_architecture

_JETSONS_JOINED = 13  # from this CUDA on, one toolkit builds for Jetsons and for other GPUs


def runs_on(code: str, gpu: str, cuda: int) -> bool:
    """Whether code for one architecture runs on a GPU of another. `cuda` is the major version that compiled it."""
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


def is_specialised(code: str) -> bool:
    """Whether code uses what only one architecture or one family has, as `sm_90a` does."""
    parts = nvidia_architecture(code)
    return bool(parts and parts.suffix)
