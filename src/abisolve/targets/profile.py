"""A real machine, saved so that locks can be made for it elsewhere. docs/targets.md describes the format."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from abisolve.errors import InputError
from abisolve.facts import SharedObject
from abisolve.link.process import Process
from abisolve.link.rules import Rules
from abisolve.link.tree import Tree
from abisolve.targets.gpu import Gpu, described
from abisolve.targets.interpreter import Interpreter, adjusted
from abisolve.targets.machine import MachineHost
from abisolve.targets.platforms import manylinux
from abisolve.targets.tables import TableHost, library_from_plain, library_to_plain, runtime_of

FORMAT = 1
# Beside the interpreter's own libraries, these are the ones whose age wheels trip over.
_IN_FULL = ("libgomp.so.1", "libatomic.so.1", "libgfortran.so.5")


@dataclass(frozen=True)
class Profile:
    interpreter: Interpreter
    host: TableHost
    gpu: Gpu


def dump(interpreter: Interpreter, host: MachineHost, rules: Rules, gpu: Gpu) -> str:
    runtime = host.runtime
    process = Process(Tree([], runtime), host)
    loaded = {name: node.facts for name, node in process.names.items()}
    # An extension with no RUNPATH also searches the executable's RPATH, as under conda.
    folders = [folder for folder in process.folders_for_extensions() if os.path.isdir(folder)]
    names = {
        *host.cached_paths,
        *(name for folder in folders for name in os.listdir(folder) if ".so" in name),
    }
    tables, present = dict(loaded), []
    for name in sorted(names - loaded.keys()):
        rule = rules.library(name)
        paths = [f"{folder}/{name}" for folder in folders] + host.cached_paths.get(name, [])
        if name in _IN_FULL or (rule and rule.everywhere):
            found = (facts for facts in map(host.at, paths) if getattr(facts, "machine", None) == runtime.machine)
            if facts := next(found, None):
                tables[name] = facts
        elif any(map(os.path.exists, paths)):
            present.append(name)
    document = {
        "format": FORMAT,
        "markers": interpreter.markers,
        "abiflags": interpreter.abiflags,
        "suffixes": interpreter.suffixes,
        "machine": runtime.machine,
        "glibc": f"2.{interpreter.platform.glibc}",
        "gpu": {"driver": gpu.driver, "architectures": gpu.architectures},
        "present": present,
        "executable": None if runtime.assumed_symbols else library_to_plain(runtime.executable),
        "libraries": {
            name: library_to_plain(facts) for name, facts in tables.items() if isinstance(facts, SharedObject)
        },
    }
    return json.dumps(document, indent=1) + "\n"


def load(document: Mapping[str, Any], name: object, python_version: str | None, rules: Rules, toolkit: bool) -> Profile:
    try:
        platform = manylinux(int(document["glibc"].split(".")[1]), document["machine"])
        saved = Interpreter(dict(document["markers"]), document["abiflags"], tuple(document["suffixes"]), platform)
        interpreter = adjusted(saved, python_version, None)
        same = replace(interpreter, markers=saved.markers) == saved and document["executable"]
        libraries = {soname: library_from_plain(plain) for soname, plain in document["libraries"].items()}
        present = [s for s in document["present"] if toolkit or not getattr(rules.library(s), "toolkit", False)]
        executable = library_from_plain(document["executable"]) if same else None
        gpu = described(document["gpu"]["driver"], document["gpu"]["architectures"])
        if not interpreter.tags or not str(interpreter):
            raise ValueError("no interpreter")
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(
            f"{name} is not a whole host profile ({error!r}); save it again with `abisolve host`"
        ) from error
    return Profile(
        interpreter, TableHost(runtime_of(interpreter, executable, assumed_libraries=present), libraries), gpu
    )
