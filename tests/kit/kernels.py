"""Objects with GPU kernels. nvcc builds real ones. Without it, the sections hold real headers and no code."""

import re
import shutil
import struct
import subprocess
import tempfile
import zlib
from functools import cache
from pathlib import Path

import pytest

from abisolve.util import zstd
from kit.native import library, module
from kit.torches import torch

needs_nvcc = pytest.mark.skipif(
    not (shutil.which("nvcc") and shutil.which("cuobjdump")), reason="nvcc or cuobjdump is absent; see .ci/cuda"
)
_FLAGS = {"a": 0x100000, "f": 0x200000}


def fatbin(architectures, cuda=(12, 4), is_zstd=False, payload=b"kernels!"):
    """One container, as that CUDA writes it. `architectures` is such as `sm_80 sm_90a compute_80`."""
    entries = b""
    for kind, number, suffix in re.findall(r"(sm|compute)_(\d+)([af]?)", architectures):
        if kind == "compute":
            major, minor = cuda[0] - 4, cuda[1] - (cuda[0] == 12 and cuda[1] > 5)
        else:
            major, minor = 1, 8 if cuda[0] > 12 or int(number) >= 100 else 7
        flags = 0x11 | _FLAGS.get(suffix, 0) | 0x8000 * is_zstd
        fields = 1 + (kind == "sm"), 0x101, 64, len(payload), minor, major, int(number), flags
        entries += struct.pack("<HHIQ8xHHI8xQ16x", *fields) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def bundle(architectures, version=None, method=1):
    """One of clang's offload bundles, padded as a linker pads it. With a `version` it is compressed."""
    names = [
        b"host-x86_64-unknown-linux",
        *(b"hipv4-amdgcn-amd-amdhsa--" + name.encode() for name in architectures.split()),
    ]
    table = b"".join(struct.pack("<QQQ", 4096 + 8 * n, 8, len(name)) + name for n, name in enumerate(names))
    data = (b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + table).ljust(4096, b"\0") + b"kernels!" * len(
        names
    )
    if version:
        packed = zstd.compress(data, 3) if method else zlib.compress(data)
        layout = {1: "<I8x", 2: "<II8x", 3: "<QQ8x"}[version]
        sizes = [8 + struct.calcsize(layout) + len(packed)] * (version > 1) + [len(data)]
        data = b"CCOB" + struct.pack("<HH", version, method) + struct.pack(layout, *sizes) + packed
    return data + bytes(-len(data) % 4096)


def section(data, name=".nv_fatbin"):
    """C code that puts bytes in a section."""
    text = "".join(f"\\{byte:03o}" for byte in data)
    return f'__attribute__((section("{name}"), used)) static const char kernels[{len(data)}] = "{text}";'


def code_for(architectures, **options):
    """C code with kernels for these architectures, of either maker."""
    return (
        section(bundle(architectures), ".hip_fatbin")
        if "gfx" in architectures
        else section(fatbin(architectures, **options))
    )


def gpu_module(architectures, name="_ext", needs=(), **options):
    return module(name, needs=needs, code=code_for(architectures, **options))


def gpu_torch(version, architectures, cuda=(12, 4), *, is_listed=True, before_list="", **more):
    """A torch with kernels. Its libtorch_python.so lists their architectures, as the real one's does."""
    runtime = "libamdhip64.so" if "gfx" in architectures else f"libcudart.so.{cuda[0]}"
    device = "libtorch_hip.so" if "gfx" in architectures else "libtorch_cuda.so"
    listed = f'const char *other = "sm_", *flags = "{before_list}{architectures}";' if is_listed else ""
    kernels = code_for(architectures, cuda=cuda)
    files = {
        f"torch/lib/{device}": library(device, needs=[runtime], rpath="$ORIGIN", code=kernels),
        "torch/lib/libtorch_python.so": library("libtorch_python.so", code=listed),
    }
    return torch(version, accelerator=runtime, files=files, **more)


@cache
def built_by_nvcc(*options):
    """A shared object with one kernel and the CUDA runtime linked in."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cu").write_text("__global__ void k(int *p) { *p = 1; }\nvoid run(int *p) { k<<<1, 1>>>(p); }")
        command = "nvcc", "-shared", "-Xcompiler=-fPIC", "-w", "k.cu", "-o", "k.so", *options
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return Path(folder, "k.so").read_bytes()


def by_cuobjdump(path):
    """The architectures that NVIDIA's tool lists in a file."""

    def listed(option):
        done = subprocess.run(["cuobjdump", option, path], capture_output=True, text=True)
        assert "Invalid ELF" not in done.stderr, "this cuobjdump gives up part of the way; try one of CUDA 12"
        return set(re.findall(r"\.sm_(\d+[af]?)\.(?:cubin|ptx)$", done.stdout, re.MULTILINE))

    return {f"sm_{name}" for name in listed("--list-elf")} | {f"compute_{name}" for name in listed("--list-ptx")}
