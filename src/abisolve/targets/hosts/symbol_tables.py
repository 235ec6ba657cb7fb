"""Tables of symbols that stand in for files which are not on this machine: a host's libraries, and CPython itself.

cpython.json.gz holds the C API of each version of CPython, and musl.json.gz the exports of musl.
manylinux.json.gz holds the exports of recent system libraries, and the version nodes that each policy allows.
Those libraries never drop a symbol, so without the later nodes they are the older libraries.
The scripts tools/make_*_data.py write these files.
"""

import gzip
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from abisolve.facts.store import codec
from abisolve.model.errors import InputError
from abisolve.model.facts import SharedObject
from abisolve.model.object_names import MUSL_LIBRARY
from abisolve.model.package import FORMATS, Runtime
from abisolve.model.symbols import HIDDEN, VERSIONED, SymbolTable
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

DATA = Path(__file__).with_name("manylinux.json.gz")
MUSL_DATA = Path(__file__).with_name("musl.json.gz")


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
    # The symbols that only other versions of CPython export are absent. One that none has is trusted.
    exports: dict[str, list[str]] = {} if executable else read_data(CPYTHON_DATA)
    absent = set().union(*exports.values()).difference(exports[version]) if version in exports else ()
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
        absent_symbols=frozenset(absent),
        assumed_libraries=frozenset(assumed_libraries),
    )


def read_data(path: Path) -> Any:
    """The contents of one of the compressed JSON files in this package."""
    return json.loads(gzip.decompress(path.read_bytes()))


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


def policy_host(interpreter: Interpreter, any_newer: bool) -> TableHost | None:
    """The host that has only what a platform's policy promises, or None for a machine with no tables.

    With `any_newer`, a glibc that is newer than every known policy gets the last one. Otherwise that is an error.
    """
    platform = interpreter.platform
    tables = read_data(DATA).get(platform.machine)
    if tables is None or platform.glibc is None:
        return None
    policies = {int(minor): policy for minor, policy in tables["policies"].items()}
    if platform.glibc < min(policies) or (platform.glibc > max(policies) and not any_newer):
        raise InputError(
            f"--platform {platform}: the known policies for {platform.machine} run from glibc 2.{min(policies)} to "
            f"2.{max(policies)}; for another system, run `abisolve host` on it and pass the file with --host"
        )
    policy = policies[max(minor for minor in policies if minor <= platform.glibc)]
    allowed = {*policy["nodes"], *(f"GLIBC_2.{minor}" for minor in range(platform.glibc + 1)), "GLIBC_PRIVATE"}
    libraries = {
        soname: library_from_plain(_with_only_versions(plain, allowed))
        for soname, plain in tables["libraries"].items()
        if soname in policy["libraries"] or soname.startswith("ld-")
    }
    unlisted = set(policy["libraries"]) - libraries.keys()
    return TableHost(runtime_of(interpreter, None, assumed_libraries=unlisted), libraries)


def musl_policy_host(interpreter: Interpreter) -> TableHost | None:
    """The host that has only musl and zlib, or None for a machine with no table."""
    platform = interpreter.platform
    if platform.machine not in ("x86_64", "aarch64"):
        return None
    exports = SymbolTable.of(dict.fromkeys(read_data(MUSL_DATA), 0))
    runtime = runtime_of(interpreter, None, assumed_libraries=["libz.so.1"])
    return TableHost(runtime, {MUSL_LIBRARY: stand_in(platform)._replace(exports=exports)})


def _with_only_versions(plain: dict[str, Any], allowed: set[str]) -> dict[str, Any]:
    """A library's tables as they were when it had only these version nodes."""
    exports = {
        s: mark for s, mark in plain["exports"].items() if not mark & VERSIONED or s.rpartition("@")[2] in allowed
    }
    # Where the default version of a symbol is too new, the one before it was the default.
    superseded = {symbol.rpartition("@")[0] for symbol in plain["exports"].keys() - exports.keys()}
    exports = {s: mark & ~HIDDEN if s.rpartition("@")[0] in superseded else mark for s, mark in exports.items()}
    # An empty list would mean a library with no versions, which passes every version check.
    nodes = [node for node in plain["version_definitions"] if node in allowed] or ["none"]
    return plain | {"exports": exports, "version_definitions": nodes}
