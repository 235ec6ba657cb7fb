"""Make an `Interpreter`: by asking a real one, or by describing another version or platform."""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from abisolve.model.errors import InputError
from abisolve.model.open_markers import OPEN, PATCH_MARKERS, SYSTEM_MARKERS, lowest
from abisolve.model.target import Interpreter, Platform
from abisolve.targets import interpreter_script
from abisolve.targets.environment_folders import is_windows_only, locate, prefix_of, read_folder
from abisolve.targets.platforms import manylinux, parse_platform

VERSION = re.compile(r"3\.(\d\d?)(\.\d+)?(t?)")  # as `--python-version` takes it: 3.12, 3.12.4 or 3.13t
AUTO = "auto"  # the `--python-version` that leaves the choice to `lock`
_TRIPLES = {"i686": "i386-linux-gnu", "armv7l": "arm-linux-gnueabihf", "ppc64le": "powerpc64le-linux-gnu"}


def running() -> Interpreter:
    """The interpreter that runs abisolve."""
    return _from_probe(interpreter_script.describe())


def probed(executable: str) -> Interpreter:
    """Another interpreter, as it describes itself. `executable` is a command, a path or an environment's folder.

    One of another system, which cannot be run here, is described from its environment's files.
    """
    command = locate(executable) or executable
    try:
        python = _ask(command, executable)
    except InputError:
        if found := _from_folder(command):
            return found
        raise
    # In a copy from Alpine, the link to /usr/bin/python3 leads to this machine's, which may be of another version.
    return python if python.sites else _from_folder(command) or python


def _ask(command: str, name: str) -> Interpreter:
    """Run interpreter_script.py with a command, and read its answer. Errors call the command `name`."""
    if is_windows_only(command):
        raise InputError(f"{name} is for Windows, and its folder does not say which CPython it has")
    try:
        # On standard input, since a .bat file such as pyenv's shim would cut an argument at its first line.
        words, script = [command, "-I", "-S", "-"], Path(interpreter_script.__file__).read_bytes()
        return _from_probe(json.loads(subprocess.run(words, capture_output=True, timeout=60, input=script).stdout))
    except OSError as error:
        cause = "it is a folder with no Python that runs here" if os.path.isdir(command) else error.strerror
        raise InputError(f"cannot run the interpreter {name}: {cause}") from error
    except (subprocess.TimeoutExpired, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{name} does not answer as Python 3.6 or later would") from error


def _from_folder(command: str) -> Interpreter | None:
    """The interpreter of another system's environment. None for one of this system: that should run, and is broken."""
    prefix, here = prefix_of(command), running()
    found = read_folder(prefix) if os.path.lexists(command) else None
    if found is None or _kind(found.platform) == _kind(here.platform):
        return None
    if found.has_base_packages:
        cause = "it also uses the packages of its base interpreter, which are not in its folder"
        raise InputError(f"{prefix} cannot be judged from here: {cause}")
    like = adjusted(here, found.version, found.platform)
    return replace(like, prefix=str(prefix), sites=found.sites)


def _kind(platform: Platform) -> tuple[object, ...]:
    """What two platforms share if each can run the other's programs."""
    return platform.markers.get("sys_platform"), platform.machine, platform.glibc is None


def _from_probe(facts: Mapping[str, Any]) -> Interpreter:
    """An interpreter from what interpreter_script.py says of it."""
    markers = facts["markers"]
    platform = _platform_of(facts)
    sites = tuple(facts.get("sites", ()))
    suffixes = tuple(facts["suffixes"])
    return Interpreter(markers, facts["abiflags"], suffixes, platform, facts["executable"], facts["prefix"], sites)


def _platform_of(facts: Mapping[str, Any]) -> Platform:
    """The platform whose wheels an interpreter takes, from what interpreter_script.py says of it."""
    machine = facts["markers"]["platform_machine"]
    if not facts["wide"]:
        machine = {"x86_64": "i686", "aarch64": "armv7l", "armv8l": "armv7l"}.get(machine, machine)
    if glibc := re.match(r"glibc 2\.(\d+)", facts["libc"] or ""):
        return manylinux(int(glibc[1]), machine)
    # On Windows this is the build's platform, which for a 32-bit or an emulated Python is not the machine's.
    name = re.sub(r"[-. ]", "_", facts["platform"])
    if musl := re.match(r"musl 1\.(\d+)", facts["libc"] or ""):
        name = f"musllinux_1_{musl[1]}_{machine}"
    elif macos := re.match(r"(\d+)\.?(\d*)", facts["macos"]):
        name = f"macosx_{macos[1]}_{macos[2] if macos[1] == '10' else 0}_{machine}"
    if name.startswith(("win", "musllinux", "macosx")):
        with suppress(InputError):
            return parse_platform(name)
    return Platform(facts["platform"], machine, (name,), {})


def adjusted(base: Interpreter, python_version: str | None, platform: Platform | None) -> Interpreter:
    """An interpreter like `base`, but CPython of another version, or on another platform."""
    markers, abiflags = lowest(base.markers), base.abiflags
    if python_version is not None:
        if python_version == AUTO:
            raise InputError(
                "--python-version auto is for `abisolve lock`, which chooses it; here, name one such as 3.12"
            )
        if not (match := VERSION.fullmatch(python_version.strip())):
            raise InputError(f"--python-version {python_version} is not of the form 3.12, 3.12.4 or 3.13t")
        short = f"3.{match[1]}"
        is_same_python = short == markers["python_version"] and markers["implementation_name"] == "cpython"
        full = markers["python_full_version"] if is_same_python and not match[2] else short + (match[2] or ".0")
        abiflags = match[3] or ("m" if int(match[1]) < 8 else "")
        markers |= {"python_version": short, "python_full_version": full, "implementation_version": full}
        if platform is None and is_same_python and abiflags == base.abiflags:
            return replace(base, markers=markers)
    elif platform is None:
        return base
    markers |= {"implementation_name": "cpython", "platform_python_implementation": "CPython"}
    if platform is not None:
        markers |= {"platform_release": "", "platform_version": "", **platform.markers}
    platform = platform or base.platform
    suffixes = _module_suffixes(int(markers["python_version"].partition(".")[2]), abiflags, platform)
    return Interpreter(markers, abiflags, suffixes, platform, prefix=base.prefix)


def left_open(python: Interpreter, first_release: str | None) -> Interpreter:
    """An interpreter that stands for any release of its system, and for each patch release from `first_release` on."""
    patch = dict.fromkeys(PATCH_MARKERS, first_release) if first_release else {}
    system = dict.fromkeys(SYSTEM_MARKERS, "")
    if macos := re.match(r"macosx_(\d+)_(\d+)", python.platform.name):
        major, minor = map(int, macos.groups())
        # macOS 10.15 is Darwin 19, 11 is 20, and 26 is 25.
        system["platform_release"] = f"{minor + 4 if major == 10 else major + 9 if major < 26 else major - 1}.0.0"
    return replace(python, markers={**python.markers, **patch, **system, OPEN: " ".join([*patch, *system])})


def _module_suffixes(minor: int, abiflags: str, platform: Platform) -> tuple[str, ...]:
    """What `importlib.machinery.EXTENSION_SUFFIXES` is in CPython 3.`minor`."""
    if platform.name.startswith("win"):
        return f".cp3{minor}{abiflags.replace('m', '')}-{platform.name}.pyd", ".pyd"
    if platform.name.startswith("macos"):
        triple = "darwin"
    else:
        triple = _TRIPLES.get(platform.machine, f"{platform.machine}-linux-gnu")
    # Until 3.11 CPython called every Linux `gnu`.
    if platform.name.startswith("musl") and minor >= 11:
        triple = triple.replace("gnu", "musl")
    stable = [f".abi3-{triple}.so", ".abi3.so", f".abi3t-{triple}.so", ".abi3t.so"] if minor >= 15 else [".abi3.so"]
    return f".cpython-3{minor}{abiflags}-{triple}.so", *stable, ".so"
