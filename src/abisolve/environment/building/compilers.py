"""The compilers and the GPUs of one build. What is sure to fail is refused before anything is fetched or run."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from abisolve.data import build_conventions as conventions
from abisolve.environment.building.build_system import stated_build_system
from abisolve.environment.building.causes import Cause, Kind
from abisolve.environment.building.extensions import GPU, NATIVE, UNKNOWN, Extensions, extensions_in, imported_by
from abisolve.environment.building.left_out import Expected
from abisolve.environment.building.nvcc import Nvcc, find_nvcc, nvcc_path
from abisolve.environment.building.steps import BuildError
from abisolve.model.accelerators import Build
from abisolve.model.rules import PackageRule
from abisolve.model.target import Gpu
from abisolve.targets.gpu_detection import detected
from abisolve.util.processes import run_child
from abisolve.util.words import listed

_COMPILERS = {"CC": ("cc", "gcc", "clang"), "CXX": ("c++", "g++", "clang++")}
_SETTINGS = re.compile(r"CC|CXX|(?:C|CXX|CPP|LD|RUST)FLAGS|CMAKE_ARGS|CUDAARCHS|NVCC_\w+")
_NO_SETTING = re.compile(r"JOBS|THREADS|WORKERS|PARALLEL|VERBOSE|TMP|TEMP|^(?:PATH|HOME|CI)$")


class Framework(NamedTuple):
    """The locked or installed project that a source is built against, and whose build sets the accelerator."""

    name: str
    version: str
    build: Build
    rule: PackageRule

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Tools(NamedTuple):
    """What a build is given, and what it should make."""

    variables: Mapping[str, str] = {}
    identity: str = ""  # for cache keys: it changes with the compilers and their settings
    expected: Expected = Expected()
    hides_nvcc: bool = False  # the framework is a CPU build, and a setup.py that finds nvcc may try CUDA all the same


@dataclass
class Toolchain:
    """The compilers that the source in `project` would use, with these environment variables."""

    project: Path
    scratch: Path
    variables: Mapping[str, str]
    rule: PackageRule  # the source's
    framework: Framework | None
    gpu: Gpu | None  # None: this machine's

    def tools(self) -> Tools:
        """What the build needs. Raise BuildError if it cannot succeed."""
        added = self._added() if self._has_gpu_code else {}
        made = self._extensions(added)
        certain = made.certain & self._anywhere.possible
        # A source that takes its architectures from a variable compiles its kernels in some way of its own.
        has_list = bool({**self.variables, **added}.get(self._source_variable)) and self._has_gpu_code
        is_switched_on = GPU in made.possible - self._unaided.possible
        needs_gpu = (NATIVE if has_list else GPU) in certain or is_switched_on
        if needs_gpu or (NATIVE in certain and self._extends):
            self._check_compiler()
        if needs_gpu:
            self._check_gpu_compiler(added)
        elif GPU not in made.possible and not self._suits:
            added = {}  # they might start a CUDA build that the source would not
        return Tools(added, self._identity(added), self._expected(), bool(self._extends) and self._kind == "cpu")

    def _text(self, name: str) -> str:
        with suppress(OSError):
            return (self.project / name).read_text(encoding="utf-8-sig", errors="replace")
        return ""

    @cached_property
    def _script(self) -> str:
        return self._text("setup.py")

    @cached_property
    def _build_system(self) -> str:
        system = stated_build_system(self.project)
        return " ".join([*system.requires, system.backend])

    @cached_property
    def _extends(self) -> str | None:
        """The module of the framework that setup.py imports."""
        return min(imported_by(self._script) & conventions.QUESTIONS.keys(), default=None)

    @cached_property
    def _is_cmake_cuda(self) -> bool:
        has_language = re.search(r"(?m)^(?i:project)\s*\([^)]*\sCUDA[\s)]", self._text("CMakeLists.txt"))
        return bool(has_language and re.search(conventions.CMAKE_BACKEND, self._build_system))

    @cached_property
    def _anywhere(self) -> Extensions:
        """What the source makes, with whatever framework and machine."""
        if self._is_cmake_cuda:
            return Extensions(frozenset({NATIVE, GPU}), frozenset({NATIVE, GPU}))
        return extensions_in(self._script, {conventions.FORCE_GPU: UNKNOWN, **self.variables}, {})

    @cached_property
    def _has_gpu_code(self) -> bool:
        if GPU in self._anywhere.possible:
            return True
        return bool(self._extends or self.framework) and any(self.project.rglob("*.cu"))

    def _extensions(self, added: Mapping[str, str]) -> Extensions:
        """What the source makes here."""
        if self._is_cmake_cuda:
            return self._anywhere
        return extensions_in(self._script, {**self.variables, **added}, self._answers)

    @cached_property
    def _unaided(self) -> Extensions:
        return self._extensions({})

    @cached_property
    def _answers(self) -> dict[str, object]:
        """What the framework would tell setup.py."""
        if not (self.framework and self._extends):
            return {}
        number = str(self.framework.build).rpartition(" ")[2]
        facts: dict[str, object] = {kind: number if kind == self._kind else None for kind in ("cuda", "rocm")}
        facts |= {"version": self.framework.version, "is_rocm": self._kind == "rocm"}
        facts |= {"has_gpu": self._has_gpu_code and bool(self._present), "nvcc": self._nvcc and self._nvcc.path}
        return {question: facts[fact] for question, fact in conventions.QUESTIONS[self._extends].items()}

    @property
    def _suits(self) -> bool:
        """Whether nvcc, if there is one, can compile for the framework."""
        nvcc, framework = self._nvcc, self.framework
        return not nvcc or not (nvcc.refusal or (framework and not framework.build.agrees_with(nvcc.version)))

    @cached_property
    def _kind(self) -> str:
        """The accelerator to compile for."""
        return self.framework.build.kind if self.framework and not self._is_cmake_cuda else "cuda"

    @cached_property
    def _nvcc(self) -> Nvcc | None:
        return find_nvcc(self.variables, self.scratch) if self._has_gpu_code and self._kind == "cuda" else None

    @cached_property
    def _present(self) -> tuple[str, ...]:
        return detected().architectures_for(self._kind)

    @cached_property
    def _stated(self) -> tuple[str, ...]:
        return self.gpu.architectures_for(self._kind) if self.gpu and self.gpu.source != "detection" else ()

    @cached_property
    def _list_variable(self) -> str:
        """The variable that tells the framework, or else CMake, which architectures to compile for."""
        if self._is_cmake_cuda:
            return "CUDAARCHS"
        return self.framework.rule.gpu_variables.get(self._kind, "") if self.framework else ""

    @property
    def _source_variable(self) -> str:
        return self.rule.gpu_variables.get(self._kind, "")

    def _added(self) -> dict[str, str]:
        """The variables that make the source compile kernels for the target's GPUs. The user's own values hold."""
        gpus, nvcc = self._stated or self._present, self._nvcc
        names: Sequence[str] = list(filter(None, map(nvcc.architecture_for, gpus))) if nvcc else gpus
        if not (nvcc or (self._kind == "rocm" and _has_hipcc(self.variables))):
            return {}
        if not gpus and GPU not in self._unaided.possible and not self.variables.get(self._source_variable):
            return {}  # nobody asks for kernels, and some sources make them whenever these variables are set
        added = {"CUDA_HOME": nvcc.home} if nvcc and nvcc.home else {}
        users = self.variables.get(self._list_variable)
        if gpus and self.framework:
            added[self._source_variable] = users or ";".join(names)
        if gpus and self.framework and conventions.FORCE_GPU in self._script:
            added[conventions.FORCE_GPU] = "1"
        if not gpus and nvcc and self.framework and not self._is_cmake_cuda:  # it would look for a GPU, and fail
            names = nvcc.usual_architectures(self.framework.build)
        added[self._list_variable] = ";".join(name.replace(".", "") if self._is_cmake_cuda else name for name in names)
        return {name: value for name, value in added.items() if name and value and not self.variables.get(name)}

    def _compiler(self, variable: str) -> str | None:
        names = self.variables.get(variable, "").split()[:1] or _COMPILERS[variable]
        return next(filter(None, (shutil.which(name, path=self.variables.get("PATH")) for name in names)), None)

    def _check_compiler(self) -> None:
        # On Windows only the build can find the compiler. A source may choose one, or bring one.
        is_open = re.search(r"""["']CXX["']""", self._script) or re.search(
            conventions.BRINGS_COMPILER, self._build_system
        )
        if sys.platform != "win32" and not is_open and not self._compiler("CXX"):
            named = self.variables.get("CXX")
            place = f"CXX names {named}, which is not there" if named else "there is none on PATH"
            raise _refusal(
                "tool", f"it needs a C++ compiler, and {place}", "install g++ or clang++, or name one in CXX"
            )

    def _check_gpu_compiler(self, added: Mapping[str, str]) -> None:
        framework, nvcc = self.framework if self._extends else None, self._nvcc
        is_forced = conventions.FORCE_GPU in added and not self._present
        or_cpu = f"; {conventions.FORCE_GPU}=0 builds it for the CPU" * is_forced
        if framework and self._kind not in ("cuda", "rocm"):
            reason = f"it has CUDA kernels, and {framework} is a {framework.build} build"
            raise _refusal("cuda", reason, f"take a CUDA build of {framework.name}: see --torch-backend")
        if self._kind == "rocm":
            is_open = self._stated or self._present or self.variables.get(self._list_variable)
            if not is_open and "offload-arch" not in self._script:
                raise _refusal("tool", "it has kernels, and this machine has no AMD GPU", "name one with --gpu-arch")
            return
        if re.search(conventions.BRINGS_NVCC, self._build_system) or self.variables.get("CUDACXX"):
            return
        toolkit = f"the toolkit of {framework.build}" if framework else "the CUDA toolkit"
        if nvcc is None:
            reason = f"it has CUDA kernels, and there is no nvcc that runs at {nvcc_path(self.variables)}"
            raise _refusal("tool", reason, f"install {toolkit}, and name its folder in CUDA_HOME")
        if framework and not framework.build.agrees_with(nvcc.version):
            wanted = Build("cuda", nvcc.version.major)
            reason = f"{nvcc.path} is of {nvcc.version}, and {framework} was built for {framework.build}"
            hint = f"take a {framework.name} for {wanted} (see --torch-backend), or name {toolkit} in CUDA_HOME{or_cpu}"
            raise _refusal("cuda", reason, hint, str(wanted.major))
        self._check_architectures(nvcc, or_cpu)
        if nvcc.refusal and not re.search("allow-unsupported-compiler|-ccbin|compiler-bindir", self._script):
            hint = f"name a host compiler that {nvcc.version} supports in CC and CXX{or_cpu}"
            raise _refusal("tool", f"{nvcc.path} cannot compile an empty file; it says:\n{nvcc.refusal}", hint)

    def _check_architectures(self, nvcc: Nvcc, or_cpu: str) -> None:
        gpus = self._stated or self._present
        if users := self.variables.get(self._list_variable):
            has_flags = "gencode" in self._script  # then the variable is not read
            lacking, origin = [] if has_flags else nvcc.lacking(re.split(r"[;\s]", users)), f" in {self._list_variable}"
        else:
            lacking, origin = [gpu for gpu in gpus if not nvcc.architecture_for(gpu)], ""
            if not self._stated and len(lacking) < len(gpus):  # the others may be for the screen
                return
        if lacking:
            reason = f"{nvcc.path} ({nvcc.version}) compiles for {nvcc.span}, and not for {listed(lacking)}{origin}"
            raise _refusal("tool", reason, f"name a toolkit that does in CUDA_HOME{or_cpu}")

    def _identity(self, added: Mapping[str, str]) -> str:
        read = set(re.findall(r"""(?:getenv|environ\.get|environ)\s*[(\[]\s*["'](\w+)""", self._script))
        read = {name for name in read if not _NO_SETTING.search(name)} | {self._list_variable}
        given = {**self.variables, **added}
        parts = sorted(f"{name}={value}" for name, value in given.items() if name in read or _SETTINGS.fullmatch(name))
        for path in filter(None, map(self._compiler, _COMPILERS)):
            with suppress(OSError):
                parts.append(run_child([path, "--version"], self.scratch, {**given, "LC_ALL": "C"}, 30)[1])
        return hashlib.sha256(repr([parts, self._nvcc and self._nvcc.version]).encode()).hexdigest()

    def _expected(self) -> Expected:
        framework, is_for_gpu = self.framework, self._kind in ("cuda", "rocm")
        # The user's variables may switch off what the package needs. For the CPU, kernels are not missed.
        usual = extensions_in(self._script, {conventions.FORCE_GPU: UNKNOWN}, {} if is_for_gpu else self._answers)
        if not (usual.possible or self._anywhere.possible or (self._extends and "ext_modules" in self._script)):
            return Expected()
        is_essential = bool(self._extends and usual.possible) and not usual.is_optional
        has_kernels = bool(framework and is_for_gpu and (GPU in usual.possible or self._source_variable))
        if framework is None:
            advice = f"its setup.py looks for {self._extends}, so add that to the requirements" if self._extends else ""
        elif not (self._has_gpu_code and is_for_gpu):
            advice = ""
        elif self._kind == "cuda" and not self._nvcc:
            advice = f"there is no nvcc at {nvcc_path(self.variables)}"
        else:
            advice = "" if self._stated or self._present else "this machine has no GPU, so name one with --gpu-arch"
        return Expected(True, is_essential, has_kernels, self._stated if has_kernels else (), advice)


def _has_hipcc(variables: Mapping[str, str]) -> bool:
    home = variables.get("ROCM_HOME") or variables.get("ROCM_PATH") or "/opt/rocm"
    return bool(shutil.which("hipcc", path=os.pathsep.join([os.path.join(home, "bin"), variables.get("PATH", "")])))


def _refusal(kind: Kind, reason: str, hint: str, subject: str = "") -> BuildError:
    return BuildError("abisolve", reason, Cause(kind, reason.splitlines(), subject), hint)
