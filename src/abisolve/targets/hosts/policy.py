"""The system libraries that every manylinux or musllinux system has, according to its policy.

manylinux.json.gz holds the exports of recent system libraries, and the version nodes that each policy allows.
Those libraries never drop a symbol, so without the later nodes they are the older libraries.
tools/make_manylinux_data.py writes that file, and tools/make_musl_data.py writes musl.json.gz.
"""

from pathlib import Path
from typing import Any

from abisolve.model.errors import InputError
from abisolve.model.object_names import MUSL_LIBRARY
from abisolve.model.symbols import HIDDEN, VERSIONED, SymbolTable
from abisolve.model.target import Interpreter
from abisolve.targets.hosts.symbol_tables import TableHost, library_from_plain, read_data, runtime_of, stand_in

DATA = Path(__file__).with_name("manylinux.json.gz")
MUSL_DATA = Path(__file__).with_name("musl.json.gz")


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
