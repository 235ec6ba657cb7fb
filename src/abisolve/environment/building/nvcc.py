"""NVIDIA's compiler on this machine: where a build finds it, its version, and what it can compile."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from abisolve.data.gpu_support import JETSONS, is_usually_covered
from abisolve.environment.building.causes import cause_in
from abisolve.model.accelerators import Build, nvidia_architecture
from abisolve.model.errors import disk_errors
from abisolve.util.processes import run_child

_HOMES = ("/usr/local/cuda", "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*.*")
_SECONDS = 30


class Nvcc(NamedTuple):
    """An nvcc that runs."""

    path: str
    version: Build
    numbers: tuple[int, ...]  # of the architectures that it compiles for, such as 90. Before CUDA 11 it does not say
    refusal: str  # what it says if it cannot compile an empty file, as with a host compiler that is too new
    home: str | None  # its toolkit's folder, if a build would guess another

    def architecture_for(self, gpu: str) -> str | None:
        """The best architecture that it has for a GPU, such as `8.6` for sm_89 before CUDA 11.8."""
        _, wanted, suffix = nvidia_architecture(gpu) or (False, 0, "")
        if wanted in self.numbers or not self.numbers:
            return _dotted(wanted) + suffix
        older = [number for number in self.numbers if wanted // 10 * 10 <= number < wanted and number not in JETSONS]
        return _dotted(max(older)) if older and wanted not in JETSONS else None

    def usual_architectures(self, framework: Build) -> list[str]:
        """The fewest architectures whose kernels run on the GPUs that a framework's build usually does."""
        toolkit = (framework.major or self.version.major or 0, framework.minor or 0)
        usual = [
            number for number in self.numbers if number not in JETSONS and is_usually_covered(f"sm_{number}", toolkit)
        ]
        firsts = sorted({number // 10: number for number in reversed(usual)}.values())
        return [_dotted(number) + "+PTX" * (number == firsts[-1]) for number in firsts]

    def lacking(self, architectures: Iterable[str]) -> list[str]:
        """Those of some architectures, such as `7.0+PTX`, that it cannot compile for."""
        parts = ((name, re.match(r"(\d+)\.(\d)", name)) for name in architectures)
        return [name for name, part in parts if part and self.numbers and int(part[1] + part[2]) not in self.numbers]

    @property
    def span(self) -> str:
        return f"sm_{self.numbers[0]} to sm_{self.numbers[-1]}"


def nvcc_path(variables: Mapping[str, str]) -> str:
    """Where a build looks for nvcc. There may be none there."""
    home = variables.get("CUDA_HOME") or variables.get("CUDA_PATH")
    if not home and (on_path := shutil.which("nvcc", path=variables.get("PATH"))):
        return on_path
    home = home or next((found for pattern in _HOMES for found in glob.glob(pattern)), _HOMES[0])
    return os.path.join(home, "bin", "nvcc.exe" if sys.platform == "win32" else "nvcc")


def find_nvcc(variables: Mapping[str, str], scratch: Path) -> Nvcc | None:
    """The nvcc that a build with these variables would run, if there is one that runs."""
    path = nvcc_path(variables)
    try:
        release = re.search(r"release (\d+)\.(\d+)", run_child([path, "--version"], scratch, variables, _SECONDS)[1])
    except OSError:
        return None
    if not release:
        return None
    listed = run_child([path, "--list-gpu-arch"], scratch, variables, _SECONDS)[1]
    numbers = tuple(sorted({int(number) for number in re.findall(r"compute_(\d+)", listed)}))
    refusal, home = "", None
    if sys.platform != "win32":  # there, only the build finds the host compiler
        host = ["-ccbin", variables["CC"]] if len(variables.get("CC", "").split()) == 1 else []
        command = [path, *host, "--verbose", "-E", "-x", "cu", os.devnull, "-o", "empty.ii"]
        code, output = run_child(command, scratch, variables, _SECONDS)
        if code:
            refusal = cause_in(re.sub(r"(?m)^#[$ ].*", "", output) + "\nerror: command failed").lines[0]
        # Builds take the folder above nvcc's for the toolkit, which it is not if a link or a script stands for nvcc.
        top = re.search(r"(?m)^#\$ TOP=(.*)", output)
        if top and not _is_toolkit(Path(path).parent.parent) and _is_toolkit(Path(top[1])):
            home = os.path.realpath(top[1])
    return Nvcc(path, Build("cuda", int(release[1]), int(release[2])), numbers, refusal, home)


def _is_toolkit(folder: Path) -> bool:
    return (folder / "include/cuda_runtime.h").is_file()


def _dotted(number: int) -> str:
    return f"{number // 10}.{number % 10}"


def without_nvcc(search_path: str, scratch: Path) -> str:
    """A PATH on which there is no nvcc. A folder that has one gives way to links to its other programs."""
    folders = search_path.split(os.pathsep)
    for position, folder in enumerate(folders):
        if os.path.exists(os.path.join(folder, "nvcc")):
            links = scratch / f"programs-{position}"
            with disk_errors(f"cannot write to {scratch}"):
                links.mkdir()
                for name in set(os.listdir(folder)) - {"nvcc"}:
                    (links / name).symlink_to(Path(folder, name).absolute())
            folders[position] = str(links)
    return os.pathsep.join(folders)
