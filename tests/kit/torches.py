"""Small wheels that are laid out and load as torch and its extensions do."""

from kit.native import SUFFIX, library, module
from kit.wheels import package, wheel


def torch(version, exports="at_add", *, accelerator=None, shared="", needs=(), requires=(), files=None, **more):
    """`accelerator` is the soname of a bundled runtime. `shared` are the exports of the global scope."""
    contents = {
        "torch/lib/libtorch_cpu.so": library("libtorch_cpu.so", exports, needs=needs, rpath="$ORIGIN"),
        "torch/lib/libblas.so": library("libblas.so", shared),
    }
    loaded, global_needs = ["libtorch_cpu.so"], ["libblas.so"]
    if accelerator:
        device = "libtorch_cuda.so" if "cuda" in accelerator else "libtorch_hip.so"
        contents[f"torch/lib/{device}"] = library(device, needs=[accelerator], rpath="$ORIGIN")
        contents[f"torch/lib/{accelerator}"] = library(accelerator, "cudaFree hipLaunchKernel")
        loaded.append(device)
    contents["torch/lib/libtorch_global_deps.so"] = library(
        "libtorch_global_deps.so", needs=global_needs, rpath="$ORIGIN"
    )
    contents[f"torch/_C{SUFFIX}"] = module("_C", needs=loaded, rpath="$ORIGIN/lib")
    before = (
        f"ctypes.CDLL(here + '/lib/libtorch_global_deps.so', ctypes.RTLD_GLOBAL)\nfrom . import _C\nBUILD = {version!r}"
    )
    return package(
        "torch", version, None, contents | (files or {}), requires, before=more.pop("before", "") + before, **more
    )


def cuda(version, exports="at_add", major=12, **more):
    return torch(version, exports, accelerator=f"libcudart.so.{major}", **more)


def extension(name, version, uses="at_add", needs=(), requires=("torch",), **more):
    compiler = {key: more.pop(key) for key in ("code", "language", "rpath") if key in more}
    ext = module(uses=uses, needs=["libtorch_cpu.so", *needs], **compiler)
    return package(name, version, ext, requires=requires, before="import torch", **more)


def runtime(name, version, path, defines="cudaFree"):
    return wheel(name, version, {path: library(path.rpartition("/")[2], defines)})
