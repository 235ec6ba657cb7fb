"""The target of a lock: a Python, a platform, the system's libraries and a GPU."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Literal, NamedTuple

from packaging import tags
from packaging.version import Version

from abisolve.model.accelerators import accelerator_of
from abisolve.model.errors import InputError
from abisolve.model.filenames import WheelSystem
from abisolve.model.package import Host, SystemName
from abisolve.model.remarks import Origin, Remark
from abisolve.model.rules import Rules
from abisolve.model.user_code import UserCode

_ARCHITECTURES = {"AMD64": "x86_64", "ARM64": "aarch64", "arm64": "aarch64", "x86": "i686"}


class Platform(NamedTuple):
    """An operating system on a machine, as wheel tags and markers name it."""

    name: str
    machine: str
    tags: tuple[str, ...]
    markers: Mapping[str, str]
    glibc: int | None = None  # the minor version; None where the loader is not glibc's

    @property
    def system(self) -> SystemName:
        """Its operating system. Whatever is neither macOS nor Windows loads ELF files, and counts as Linux."""
        return "macos" if self.name.startswith("macos") else "windows" if self.name.startswith("win") else "linux"

    @property
    def architecture(self) -> str:
        """Its machine as Linux names it, and as `SharedObject.machine` does."""
        return _ARCHITECTURES.get(self.machine, self.machine)

    @property
    def loader(self) -> str | None:
        """The name of its loader in `loader.LOADERS`, or None if that is not modelled, as on FreeBSD."""
        if self.system != "linux":
            return "dyld" if self.system == "macos" else "windows"
        return "glibc" if self.glibc else "musl" if any(tag.startswith("musllinux") for tag in self.tags) else None

    @property
    def wheel_system(self) -> WheelSystem:
        """Its operating system, where Linux with musl counts as a separate one."""
        return "musl" if self.loader == "musl" else self.system

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Interpreter:
    """A Python on a platform, as far as markers, wheel tags and module names go."""

    markers: Mapping[str, str]
    abiflags: str
    suffixes: tuple[str, ...]
    platform: Platform
    executable: str | None = None  # None if it is only described, and is not on this machine
    prefix: str = ""
    sites: tuple[str, ...] = ()

    @property
    def version(self) -> Version:
        """The Python version, without any pre-release part."""
        return Version(".".join(re.findall(r"\d+", self.markers["python_full_version"])[:3]))

    @cached_property
    def tags(self) -> dict[str, int]:
        """The rank of each wheel tag that it supports. 0 is the best."""
        python, platforms = self.version.release[:2], self.platform.tags
        digits = f"{python[0]}{python[1]}"
        name = self.markers["implementation_name"]
        short = tags.INTERPRETER_SHORT_NAMES.get(name, name) + digits
        if name == "cpython":
            found = list(tags.cpython_tags(python, [short + self.abiflags], platforms))
        else:
            abi = "_".join(self.suffixes[0].strip(".").split("-")[:2])
            found = list(tags.generic_tags(short, [abi], platforms))
        found += tags.compatible_tags(python, short, platforms)
        return {str(tag): rank for rank, tag in reversed(list(enumerate(found)))}

    def __str__(self) -> str:
        name = self.markers["platform_python_implementation"]
        free_threaded = "t" if "t" in self.abiflags else ""
        return f"{name} {self.markers['python_version']}{free_threaded} on {self.platform}"


class Gpu(NamedTuple):
    """A machine's GPUs, and its NVIDIA driver."""

    driver: str | None = None
    architectures: tuple[str, ...] = ()  # `sm_90`, `gfx942`, or `xpu` for any of Intel's
    source: Literal["options", "profile", "detection"] = "options"

    def __str__(self) -> str:
        driver = [f"NVIDIA driver {self.driver}"] if self.driver else []
        return ", ".join([*driver, *self.architectures]) or "no GPU"

    @property
    def is_known(self) -> bool:
        """Whether there is a GPU or a driver at all."""
        return bool(self.driver or self.architectures)

    def architectures_for(self, accelerator: str) -> tuple[str, ...]:
        """Its architectures that belong to one accelerator: `cuda`, `rocm` or `xpu`."""
        return tuple(name for name in self.architectures if accelerator_of(name) == accelerator)

    def is_one_enough(self, accelerator: str) -> bool:
        """Whether kernels for one of a maker's GPUs suffice. Many machines have a small one for the screen."""
        return self.source == "detection" or (self.source == "profile" and accelerator != "cuda")


class HostKind(Enum):
    """Where the list of the target's system libraries comes from."""

    THIS_MACHINE = auto()
    PROFILE = auto()  # a file that `abisolve host` saved
    POLICY = auto()  # what every system of the platform has, as manylinux lays down


class System(NamedTuple):
    """The target's operating system, as far as advice on its libraries goes."""

    kind: HostKind = HostKind.THIS_MACHINE
    package_managers: tuple[str, ...] = ("apt", "dnf")  # those that it may have
    name: SystemName = "linux"


@dataclass(frozen=True)
class Target:
    """An interpreter, the system libraries around it, and the accelerator build that is wanted."""

    interpreter: Interpreter
    rules: Rules  # how packages load, and where libraries come from
    host: Host | None  # the system's libraries; None if links are not checked
    unchecked: Remark | None  # why they are not
    identity: str  # for cache keys: it changes when the host does
    system: System
    backend: str | None = None  # a torch backend, such as `cu126`
    chooses_backend: bool = False  # the backend is `auto`, and is still to be chosen
    is_auto: bool = False  # the backend is `auto`, whether it has been chosen or not
    gpu: Gpu | None = None  # None: that of this machine, which is detected when it is needed, and gives only warnings
    allow_unlinked: tuple[tuple[str, str], ...] = ()  # a project, and a pattern of its objects that may fail
    code: UserCode = field(default_factory=UserCode)  # its imports must work too
    origins: tuple[Remark, ...] = (Origin.RUNNING(),)  # where its Python came from, and then what was passed over

    @property
    def markers(self) -> Mapping[str, str]:
        return self.interpreter.markers

    @property
    def is_for_cuda(self) -> bool:
        """Whether the user has stated one of NVIDIA's GPUs, or its driver."""
        gpu = self.gpu
        return bool(gpu and gpu.source != "detection" and (gpu.driver or gpu.architectures_for("cuda")))

    def with_backend(self, backend: str | None) -> Target:
        """The same target, with its backend settled."""
        return replace(self, backend=backend, chooses_backend=False)


_SUBDIRS = {"x86_64": "64", "AMD64": "64", "ARM64": "arm64", "x86": "32", "i686": "32"}


def subdir_of(platform: Platform) -> str:
    """conda's name for a platform, such as `linux-64`."""
    system = {"linux": "linux", "macos": "osx", "windows": "win"}[platform.system]
    if system == "linux" and platform.glibc is None:
        raise InputError(f"conda has no packages for {platform}")
    return f"{system}-{_SUBDIRS.get(platform.machine, platform.machine)}"
