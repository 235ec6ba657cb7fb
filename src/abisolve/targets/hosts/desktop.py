"""macOS or Windows as the host.

Their system libraries are known by name, from the rules, and are trusted to have what is asked of them. Those of macOS
are in no file that could be read.
"""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from abisolve.data.system_packages import ASSUMED_ON_WINDOWS
from abisolve.model.facts import SharedObject
from abisolve.model.object_names import library_name, matches
from abisolve.model.package import Runtime
from abisolve.model.rules import Rules
from abisolve.model.target import Interpreter
from abisolve.targets.hosts.symbol_tables import ENVIRONMENT, HOST_FOLDER, VIRTUAL, python_dlls, runtime_of, stand_in
from abisolve.targets.hosts.this_machine import DiskObjects

# conda's Python adds these to the search for DLLs.
_CONDA_FOLDERS = tuple(f"{ENVIRONMENT}/library/{name}" for name in ("mingw-w64/bin", "usr/bin", "bin"))


@dataclass(eq=False)
class DesktopHost:
    """A `Host` with macOS or Windows. With a `disk` it is this machine, and the further libraries there count."""

    interpreter: Interpreter
    rules: Rules
    disk: DiskObjects | None = None
    site_packages: str | None = None
    is_conda: bool = False
    hidden: Collection[str] = ()

    def __post_init__(self) -> None:
        self._is_windows = self.interpreter.platform.system == "windows"
        self._library = stand_in(self.interpreter.platform)

    @cached_property
    def runtime(self) -> Runtime:
        folders = _CONDA_FOLDERS if self.is_conda and self._is_windows else ()
        runtime = runtime_of(self.interpreter, None, site_packages=self.site_packages, library_path=folders)
        if self.is_conda and not self._is_windows:
            return runtime._replace(executable=runtime.executable._replace(rpath=("@loader_path/../lib",)))
        return runtime

    def at(self, path: str) -> SharedObject | None:
        is_on_disk = self.disk and not path.startswith(VIRTUAL) and path not in self.hidden and self.disk.stamp(path)
        return self._library if path.startswith(HOST_FOLDER) or is_on_disk else None

    def find(self, soname: str) -> str | None:
        name, rule = library_name(soname), self.rules.library(soname)
        is_there = (rule is not None and rule.everywhere) or name in python_dlls(self.interpreter)
        if not is_there and self.disk:
            is_there = any(self.disk.stamp(os.path.join(folder, name)) for folder in self._default_folders)
        elif not is_there and self._is_windows:
            is_there = matches(name, ASSUMED_ON_WINDOWS)
        return HOST_FOLDER + name if is_there else None

    def versions_of(self, name: str) -> list[str]:
        return []

    @cached_property
    def _default_folders(self) -> Sequence[str]:
        """Where this machine's loader looks last."""
        if not self._is_windows:
            return ["/usr/local/lib"]
        system = "SysWOW64" if self.interpreter.platform.architecture == "i686" else "System32"
        windows = os.environ.get("SYSTEMROOT", "C:/Windows")
        return [os.path.dirname(self.interpreter.executable or windows), os.path.join(windows, system)]
