"""A real machine, saved so that locks can be made for it elsewhere. docs/reference/formats.md has the format."""

import hashlib
import json
import os
from dataclasses import replace

from abisolve.link.loader.glibc import GlibcProcess
from abisolve.link.loader.tree import Tree
from abisolve.model.errors import InputError
from abisolve.model.facts import SharedObject
from abisolve.model.request import Settings, StrPath
from abisolve.model.rules import Rules
from abisolve.model.target import Gpu, Interpreter
from abisolve.targets.gpu import parse_gpu
from abisolve.targets.hosts.symbol_tables import TableHost, library_from_plain, library_to_plain, runtime_of
from abisolve.targets.hosts.this_machine import MachineHost
from abisolve.targets.interpreter import adjusted
from abisolve.targets.platforms import manylinux
from abisolve.util.text import check_format, parse_json, read_text

FORMAT = 1
# Their symbols are saved, like those of the libraries that Python loads: wheels often need a newer one of these.
_IN_FULL = ("libgomp.so.1", "libatomic.so.1", "libgfortran.so.5")


def dump(interpreter: Interpreter, host: MachineHost, rules: Rules, gpu: Gpu) -> str:
    """The text of a profile of this machine."""
    runtime = host.runtime
    process = GlibcProcess(Tree([], runtime), host)
    loaded = {name: node.facts for name, node in process.names.items()}
    # An extension with no RUNPATH also searches the executable's RPATH, as under conda.
    folders = [folder for folder in process.folders_for_extensions() if os.path.isdir(folder)]
    names = {*host.cached_paths, *(name for folder in folders for name in os.listdir(folder) if ".so" in name)}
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


def read_profile(name: StrPath, settings: Settings, rules: Rules) -> tuple[Interpreter, TableHost, Gpu, str]:
    """A saved machine, for `--python-version` if that is given, and a digest of its file.

    Its GPU toolkit counts only with `--host-toolkit`.
    """
    text = read_text(name)
    document = parse_json(text, name, "a host profile")
    check_format(document, FORMAT, name, "a host profile")
    try:
        platform = manylinux(int(document["glibc"].split(".")[1]), document["machine"])
        saved = Interpreter(dict(document["markers"]), document["abiflags"], tuple(document["suffixes"]), platform)
        interpreter = adjusted(saved, settings.python_version, None)
        has_same_executable = replace(interpreter, markers=saved.markers) == saved and document["executable"]
        libraries = {soname: library_from_plain(plain) for soname, plain in document["libraries"].items()}
        present = [s for s in document["present"] if settings.host_toolkit or not rules.is_toolkit(s)]
        executable = library_from_plain(document["executable"]) if has_same_executable else None
        gpu = parse_gpu(document["gpu"]["driver"], document["gpu"]["architectures"])._replace(source="profile")
        if not interpreter.tags or not str(interpreter):
            raise ValueError("no interpreter")
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        message = f"{name} is not a whole host profile ({error!r}); save it again with `abisolve host`"
        raise InputError(message) from error
    host = TableHost(runtime_of(interpreter, executable, assumed_libraries=present), libraries)
    return interpreter, host, gpu, hashlib.sha256(text.encode()).hexdigest()
