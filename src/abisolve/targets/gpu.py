"""The GPU that options describe, and the torch backends that it allows."""

import re
from collections.abc import Iterable

from abisolve.data.gpu_support import CUDA_BY_DRIVER_BRANCH, Number, architecture_of, is_usually_covered, supports
from abisolve.model.accelerators import labelled
from abisolve.model.errors import InputError
from abisolve.model.target import Gpu

_PREFERENCE = ("cpu", "xpu", "rocm", "cuda")  # a machine that has two kinds is taken to compute on the later one
_OLDEST_CUDA = 11


def parse_gpu(driver: str | None, architectures: Iterable[str]) -> Gpu:
    """The GPU that `--cuda-driver` and `--gpu-arch` describe."""
    if driver is not None and not re.fullmatch(r"[0-9]{3,4}(\.[0-9]{1,4}){0,2}", driver):
        raise InputError(f"--cuda-driver {driver} is not a driver's version, such as 550.54.15 (see nvidia-smi)")
    names = (name for text in architectures for name in re.split("[,;]", text))
    return Gpu(driver, tuple(dict.fromkeys(map(parse_architecture, names))))


def parse_architecture(text: str) -> str:
    """The architecture that a text names: `sm_90`, `9.0` and `H100` all give `sm_90`."""
    name = text.strip().lower()
    if match := re.fullmatch(r"(?:sm_?|compute_)?([1-9][0-9]?)\.?([0-9])[af]?(?:\+ptx)?", name):
        return f"sm_{match[1]}{match[2]}"
    if match := re.fullmatch(r"(gfx[0-9a-f]{3,4}|xpu)(:.*)?", name):
        return match[1]
    if known := architecture_of(name):
        return known
    raise InputError(
        f"--gpu-arch {text} is not an architecture such as sm_90, 8.6 or gfx942, nor a known GPU such as A100 or "
        "'RTX 4090'; `nvidia-smi --query-gpu=compute_cap --format=csv` or `rocminfo` gives the architecture"
    )


def newest_cuda(gpu: Gpu) -> str | None:
    """The newest CUDA that a driver supports, as cuDriverGetVersion reports it."""
    driver = _number(gpu.driver or "")
    return next(("{}.{}".format(*cuda) for branch, cuda in CUDA_BY_DRIVER_BRANCH.items() if driver >= (branch,)), None)


def possible_backends(gpu: Gpu, offered: Iterable[str]) -> list[str]:
    """The torch backends that suit a GPU's maker and driver, best first.

    Those that usually have kernels for it come first, and the CPU last. Only a build's files can say for sure.
    """
    possible = sorted({name for name in offered if _is_possible(gpu, name)}, key=backend_rank, reverse=True)
    return [*sorted(possible, key=lambda name: not is_usually_for(gpu, name)), "cpu"]


def backend_rank(backend: str) -> tuple[int, Number]:
    """A sort key that is greater for the better backend."""
    return _PREFERENCE.index(_kind(backend)), _version(backend)


def is_usually_for(gpu: Gpu, backend: str) -> bool:
    """Whether a backend's builds usually have kernels for a GPU."""
    kind = _kind(backend)
    covered = [is_usually_covered(name, _version(backend)) for name in gpu.architectures_for(kind)]
    return any(covered) if kind == "rocm" else all(covered)


def _is_possible(gpu: Gpu, backend: str) -> bool:
    kind = _kind(backend)
    has_such_gpu = bool(gpu.architectures_for(kind))
    if kind != "cuda":
        return has_such_gpu
    major = _version(backend)[0]
    return major >= _OLDEST_CUDA and (supports(gpu.driver, (major, 0)) if gpu.driver else has_such_gpu)


def _kind(backend: str) -> str:
    build = labelled(backend)
    return build.kind if build else "cpu"


def _number(text: str) -> Number:
    return tuple(int(part) for part in re.findall(r"\d+", text))


def _version(backend: str) -> Number:
    build = labelled(backend)
    return (build.major or 0, build.minor or 0) if build and build.kind == "cuda" else _number(backend)
