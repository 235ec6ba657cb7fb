"""`core` and `addon` of wheels.py, a provider and an extension of it, as wheels for Windows, macOS and musl."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest

from kit import macho, native, pe
from kit.wheels import wheel

_NO_LIBC = {"flags": ("-nostdlib",)}
_ADDS_FOLDER = "import os\nos.add_dll_directory(os.path.join(os.path.dirname(__file__), 'lib'))"


@dataclass(frozen=True)
class System:
    platform: str
    suffix: str
    file: str  # of core's library
    library: Callable  # (defines, **more)
    module: Callable  # (uses, **more): one that takes these from core's library
    prelude: str = ""

    @property
    def options(self):
        return f"--platform={self.platform}", "--python-version=3.11"

    def package(self, name, version, ext, files=None, requires=(), before=""):
        contents = {f"{name}/__init__.py": f"{before}\nfrom . import _ext\n", f"{name}/_ext{self.suffix}": ext}
        return wheel(name, version, contents | (files or {}), requires, tag=f"cp311-cp311-{self.platform}")

    def core(self, version, defines, **more):
        files = {f"core/lib/{self.file}": self.library(f"core_start {defines}", **more)}
        return self.package("core", version, self.module("core_start"), files, before=self.prelude)

    def addon(self, version, uses, requires=("core",)):
        return self.package("addon", version, self.module(uses), requires=requires, before="import core")


WINDOWS = System(
    "win_amd64",
    ".cp311-win_amd64.pyd",
    "Core.dll",
    lambda defines, **more: pe.library("Core.dll", defines, **more),
    lambda uses, **more: pe.module(needs={"Core.dll": uses}, **more),
    _ADDS_FOLDER,
)
MACOS = System(
    "macosx_14_0_arm64",
    ".cpython-311-darwin.so",
    "libcore.dylib",
    lambda defines, **more: macho.library("@rpath/libcore.dylib", defines, **more),
    lambda uses, **more: macho.module(
        uses=uses, needs={"@rpath/libcore.dylib": uses}, rpath="@loader_path/lib", **more
    ),
)
MUSL = System(
    "musllinux_1_2_x86_64",
    ".cpython-311-x86_64-linux-musl.so",
    "libcore.so",
    lambda defines, **more: native.library("libcore.so", defines, **_NO_LIBC, **more),
    lambda uses: native.module(uses=uses, needs=["libcore.so"], rpath="$ORIGIN/lib", **_NO_LIBC),
)
each_system = pytest.mark.parametrize(
    "system",
    [
        pytest.param(WINDOWS, id="windows", marks=pe.needs_pe_tools),
        pytest.param(MACOS, id="macos", marks=macho.needs_macho_tools),
        pytest.param(MUSL, id="musl"),
    ],
)
