"""This machine as the host: the interpreter's executable, and the libraries that its loader would find."""

import os
import re
import stat
import struct
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from abisolve.facts.store import codec
from abisolve.facts.store.database import Database
from abisolve.formats.archives.byte_source import LocalFile
from abisolve.formats.archives.listings import object_facts
from abisolve.model.errors import AccessError
from abisolve.model.facts import ObjectFacts, SharedObject, is_current
from abisolve.model.object_names import MUSL_LIBRARY
from abisolve.model.package import Runtime
from abisolve.model.target import Interpreter
from abisolve.targets.hosts.symbol_tables import VIRTUAL, runtime_of
from abisolve.util.grouping import grouped
from abisolve.util.text import read_text

_DEFAULT_FOLDERS = ("/lib/{}-linux-gnu", "/usr/lib/{}-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
_MUSL_FOLDERS = ("/lib", "/usr/local/lib", "/usr/lib")
_MUSL_MACHINES = {"i686": "i386", "armv7l": "armhf", "ppc64le": "powerpc64le"}
_CACHE = Path("/etc/ld.so.cache")
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER = 48
_CACHE_ENTRY = struct.Struct("=iIIIQ")


def library_path() -> list[str]:
    """The folders on LD_LIBRARY_PATH, as absolute paths."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").replace(";", ":").split(":")
    return [os.path.abspath(folder) for folder in folders if folder]


class DiskObjects:
    """Reads shared objects on this machine, and caches their facts by inode, size and times."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._known: dict[str, ObjectFacts] = {}
        self.stamps: dict[str, str | None] = {}  # of every path that was looked at

    def stamp(self, path: str) -> str | None:
        """A value that changes when the file at a path does. None if there is none."""
        if path not in self.stamps:
            try:
                status = os.stat(path)
                marks = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                self.stamps[path] = ":".join(map(str, ["disk", *marks])) if stat.S_ISREG(status.st_mode) else None
            except (OSError, ValueError):
                self.stamps[path] = None
        return self.stamps[path]

    def read(self, path: str) -> ObjectFacts | None:
        """The facts of the object at a path, or None if there is no file that may be read."""
        key = self.stamp(path)
        if key is None:
            return None
        if key not in self._known:
            facts = codec.unpack_object(self.database.get(key, "object"))
            if not is_current(facts):
                try:
                    with LocalFile(path) as file:
                        packed = codec.pack_object(object_facts(lambda: file))
                except AccessError:
                    return None  # as the loader passes over a file that it may not read
                self.database.put(key, [("object", packed)])
                facts = codec.unpack_object(packed)
                assert facts is not None
            self._known[key] = facts
        return self._known[key]


@dataclass(eq=False)
class MachineHost:
    """This Linux machine as a `Host`. The `hidden` paths, and the names that `is_ignored` accepts, count as absent."""

    interpreter: Interpreter
    disk: DiskObjects
    is_ignored: Callable[[str], bool] | None = None
    site_packages: str | None = None
    hidden: Collection[str] = ()
    _found: dict[str, str | None] = field(default_factory=dict, init=False)

    @cached_property
    def runtime(self) -> Runtime:
        path = self.interpreter.executable
        facts = self.disk.read(path) if path else None
        executable = facts if isinstance(facts, SharedObject) else None
        return runtime_of(self.interpreter, executable, site_packages=self.site_packages, library_path=library_path())

    def at(self, path: str) -> ObjectFacts | None:
        if path.startswith(VIRTUAL) or path in self.hidden or not self.disk.stamp(path):
            return None
        return None if self.is_ignored and self.is_ignored(os.path.basename(path)) else self.disk.read(path)

    def find(self, soname: str) -> str | None:
        if soname not in self._found:
            machine = self.interpreter.platform.machine
            paths = self._default_paths(soname)
            self._found[soname] = next((p for p in paths if getattr(self.at(p), "machine", None) == machine), None)
        return self._found[soname]

    def _default_paths(self, soname: str) -> list[str]:
        """Where the loader looks for a library last."""
        folders = (folder.format(self.interpreter.platform.machine) for folder in _DEFAULT_FOLDERS)
        return [*self.cached_paths.get(soname, ()), *(f"{folder}/{soname}" for folder in folders)]

    def versions_of(self, name: str) -> list[str]:
        return [soname for soname in self.cached_paths if soname.startswith(f"{name}.")]

    @cached_property
    def cached_paths(self) -> dict[str, list[str]]:
        """The paths of each soname in the loader's cache, as `ldconfig -p` prints them."""
        paths: dict[str, list[str]] = {}
        self.disk.stamp(str(_CACHE))
        try:
            data = _CACHE.read_bytes()
            data = data[data.index(_CACHE_MAGIC) :]
            (count,) = struct.unpack_from("=I", data, len(_CACHE_MAGIC))
            table = data[_CACHE_HEADER : _CACHE_HEADER + count * _CACHE_ENTRY.size]
            for _, key, value, _, capabilities in _CACHE_ENTRY.iter_unpack(table):
                if not capabilities:
                    name, path = (os.fsdecode(data[at : data.index(0, at)]) for at in (key, value))
                    paths.setdefault(name, []).append(path)
        except (OSError, ValueError, struct.error):
            pass  # NixOS, for one, has no cache
        return paths


class MuslMachineHost(MachineHost):
    """This machine, for an interpreter that uses musl. Its loader has a list of folders in place of a cache."""

    def _default_paths(self, soname: str) -> list[str]:
        return [f"/lib/{self._loader}.so.1"] if soname == MUSL_LIBRARY else self.cached_paths.get(soname, [])

    @cached_property
    def cached_paths(self) -> dict[str, list[str]]:
        """The paths of each file in the loader's folders."""
        config = f"/etc/{self._loader}.path"
        listed = re.findall(r"[^:\n]+", read_text(config)) if self.disk.stamp(config) else _MUSL_FOLDERS
        folders = filter(os.path.isdir, listed)
        return grouped((name, f"{folder}/{name}") for folder in folders for name in os.listdir(folder))

    def find(self, soname: str) -> str | None:
        # A verdict is kept with the stamps of all paths that were looked at, so a library that comes later is noticed.
        for folder in _MUSL_FOLDERS:
            self.disk.stamp(f"{folder}/{soname}")
        return super().find(soname)

    @property
    def _loader(self) -> str:
        machine = self.interpreter.platform.machine
        return f"ld-musl-{_MUSL_MACHINES.get(machine, machine)}"


def package_managers() -> tuple[str, ...]:
    """Those of apt, dnf and apk that this machine has."""
    commands = {"apt": "/usr/bin/apt-get", "dnf": "/usr/bin/dnf", "apk": "/sbin/apk"}
    return tuple(name for name, path in commands.items() if os.path.exists(path))
