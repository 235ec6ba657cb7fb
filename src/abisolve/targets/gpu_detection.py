"""Detect the GPUs of this machine."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from abisolve.model.target import Gpu, Target
from abisolve.targets.gpu import parse_architecture
from abisolve.util.reads import rechecked

_LEVEL_ZERO = "libze_intel_gpu.so.1"  # the driver that Intel's GPUs compute with
_INTEL = "0x8086"


def with_detected_gpu(target: Target) -> Target:
    """The target with this machine's GPU, unless it has one. It is for commands that run where the code will run."""
    return replace(target, gpu=target.gpu or detected())


@rechecked
def detected(root: Path = Path("/")) -> Gpu:
    """The GPUs that programs on this machine would see. `root` is where /sys and /proc are."""
    driver, nvidia = _nvidia(root)
    return Gpu(driver, tuple(sorted({*nvidia, *_amd(root), *_intel(root)})), "detection")


def _nvidia(root: Path) -> tuple[str | None, list[str]]:
    """The driver, and the architectures that CUDA_VISIBLE_DEVICES leaves."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return None, []
    report = _output("nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader")
    texts = report, _text(root / "sys/module/nvidia/version"), _text(root / "proc/driver/nvidia/version")
    driver = next((match[0] for text in texts if (match := re.search(r"\b\d{3}\.\d+(\.\d+)?\b", text))), None)
    return driver, list(map(parse_architecture, re.findall(r",\s*([1-9]\d?\.\d)\s*$", report, re.MULTILINE)))


def _amd(root: Path) -> list[str]:
    """The architectures of AMD's GPUs, from ROCm's program or else from the kernel's driver.

    torch's wheels bring ROCm along, so many machines have the driver and none of ROCm's programs.
    """
    names = [name for name in re.findall(r"gfx[0-9a-f]{3,4}", _output("rocm_agent_enumerator")) if name != "gfx000"]
    for path in () if names else root.glob("sys/class/kfd/kfd/topology/nodes/*/properties"):
        if match := re.search(r"gfx_target_version (\d\d?)(\d\d)(\d\d)\b", _text(path)):
            names.append(_gfx(match))
    # The runtime then takes every GPU for that one, which is how an RX 6700 XT runs the kernels of an RX 6800.
    override = re.fullmatch(r"(\d\d?)\.(\d)\.(\d\d?)", os.environ.get("HSA_OVERRIDE_GFX_VERSION", ""))
    return [_gfx(override)] if names and override else names


def _gfx(version: re.Match[str]) -> str:
    return "gfx{:d}{:x}{:x}".format(*map(int, version.groups()))


def _intel(root: Path) -> list[str]:
    """`xpu` if there is an Intel GPU and the software to compute with it. Most laptops have only the first."""
    if re.search(r"Device Name:", _output("xpu-smi", "discovery")):
        return ["xpu"]
    is_there = any(_text(path).strip() == _INTEL for path in root.glob("sys/class/drm/renderD*/device/vendor"))
    folders = ("usr/lib", "usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/local/lib")
    return ["xpu"] if is_there and any((root / folder / _LEVEL_ZERO).exists() for folder in folders) else []


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _output(program: str, *arguments: str) -> str:
    """What a program prints, or nothing if it is absent or fails."""
    if not shutil.which(program):
        return ""
    try:
        command = program, *arguments
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30, input="")
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout if done.returncode == 0 else ""
