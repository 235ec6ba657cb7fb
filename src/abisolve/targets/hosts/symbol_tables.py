"""Tables of symbols that stand in for files which are not on this machine: a host's libraries, and CPython itself.

tools/make_cpython_data.py writes cpython.json.gz, which holds the C API of each version of CPython.
"""

import gzip
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from abisolve.facts.store import codec
from abisolve.model.facts import SharedObject
from abisolve.model.object_names import MUSL_LIBRARY
from abisolve.model.package import FORMATS, Runtime
from abisolve.model.symbols import SymbolTable
from abisolve.model.target import Interpreter, Platform

CPYTHON_DATA = Path(__file__).with_name("cpython.json.gz")
VIRTUAL = "/@"  # starts each path that is not on disk: one on another machine, or in an environment yet to be made
ENVIRONMENT = "/@env"
HOST_FOLDER = "/@host/"
_INTERPRETER_NEEDS = {
    "glibc": ("libpthread.so.0", "libdl.so.2", "libutil.so.1", "libm.so.6", "libc.so.6"),
    "musl": (MUSL_LIBRARY,),
    "dyld": ("/usr/lib/libSystem.B.dylib",),
    "windows": ("kernel32.dll", "ucrtbase.dll", "vcruntime140.dll"),
}


class TableHost:
    """A `Host` that has these libraries, by soname, and no other files."""

    def __init__(self, runtime: Runtime, libraries: Mapping[str, SharedObject]) -> None:
        self.runtime = runtime
        self._libraries = libraries

    def at(self, path: str) -> SharedObject | None:
        return self._libraries.get(path.removeprefix(HOST_FOLDER))

    def find(self, soname: str) -> str | None:
        return HOST_FOLDER + soname if soname in self._libraries else None

    def versions_of(self, name: str) -> list[str]:
        return [soname for soname in self._libraries if soname.startswith(f"{name}.")]


def runtime_of(
    interpreter: Interpreter,
    executable: SharedObject | None,
    *,
    site_packages: str | None = None,
    library_path: Iterable[str] = (),
    assumed_libraries: Iterable[str] = (),
) -> Runtime:
    """The `Runtime` of an interpreter.

    With no executable to read, it is taken to export the C API and to have no libpython beside it.
    """
    platform, version = interpreter.platform, interpreter.markers["python_version"]
    assert platform.loader is not None
    needed = _INTERPRETER_NEEDS[platform.loader]
    if platform.system == "windows":
        # Its places are virtual even on Windows itself, so that all paths in the model have one form.
        site_packages, executable_path = f"{ENVIRONMENT}/lib/site-packages", f"{ENVIRONMENT}/python.exe"
        needed += python_dlls(interpreter)[:1]
    else:
        site_packages = site_packages or f"{ENVIRONMENT}/lib/python{version}/site-packages"
        executable_path = interpreter.executable or f"{ENVIRONMENT}/bin/python"
    return Runtime(
        system=platform.system,
        machine=platform.architecture,
        version=_version_of(platform),
        extension_suffixes=interpreter.suffixes,
        site_packages=site_packages,
        executable_path=executable_path,
        executable=executable or stand_in(platform, needed),
        library_path=tuple(library_path),
        assumed_symbols=() if executable else ("Py", "_Py"),
        absent_symbols=frozenset() if executable else _absent_symbols(version),
        assumed_libraries=frozenset(assumed_libraries),
    )


def read_data(path: Path) -> Any:
    """The contents of one of the compressed JSON files in this package."""
    return json.loads(gzip.decompress(path.read_bytes()))


def _absent_symbols(version: str) -> frozenset[str]:
    """The symbols that other versions of CPython export and this one does not. One that none has is trusted."""
    exports: dict[str, list[str]] = read_data(CPYTHON_DATA)
    return frozenset().union(*exports.values()).difference(exports[version]) if version in exports else frozenset()


def stand_in(platform: Platform, needed: tuple[str, ...] = ()) -> SharedObject:
    """An empty shared object, which takes the place of a file that cannot be read."""
    nothing, binary_format = SymbolTable.of({}), FORMATS[platform.system]
    return SharedObject(
        platform.architecture, None, needed, (), None, (), (), True, False, (), nothing, nothing, binary_format
    )


def python_dlls(interpreter: Interpreter) -> tuple[str, ...]:
    """The names of an interpreter's DLL on Windows, and of the one for the stable ABI."""
    digits, threading = interpreter.markers["python_version"].replace(".", ""), "t" * ("t" in interpreter.abiflags)
    if interpreter.markers["implementation_name"] == "pypy":
        return (f"libpypy{interpreter.markers['python_version']}-c.dll",)
    return f"python{digits}{threading}.dll", f"python3{threading}.dll"


def _version_of(platform: Platform) -> tuple[int, ...]:
    """The version of glibc or of macOS."""
    if macos := re.match(r"macosx[-_](\d+)[._](\d+)", platform.tags[0] if platform.tags else platform.name):
        return int(macos[1]), int(macos[2])
    return (2, platform.glibc) if platform.glibc else ()


def library_to_plain(facts: SharedObject) -> dict[str, Any]:
    """What a host's library offers, as JSON values. It is trusted to link, so what it asks for is left out."""
    kept = facts._replace(rpath=(), runpath=None, version_needs=(), executable_stack=False)
    return codec.header_of(kept) | {"exports": dict(facts.exports.items())}


def library_from_plain(plain: Mapping[str, Any]) -> SharedObject:
    """A host's library from the values of `library_to_plain`."""
    fields = {name: value for name, value in plain.items() if name != "exports"}
    return codec.object_from(fields, SymbolTable.of(plain["exports"]), SymbolTable.of({}))
