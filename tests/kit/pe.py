"""Compile small DLLs, with clang and lld and no SDK. They have no C runtime, and Wine loads them."""

import struct
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from abisolve.formats.binary.pe.headers import EXPORTS, read_headers
from abisolve.formats.binary.random_access import MemoryImage
from kit.macho import needs_tools, run_tool

SUFFIX = ".pyd"
needs_pe_tools = needs_tools("clang", "lld-link", "llvm-dlltool")
# PyModuleDef is part of the stable ABI, so no Python headers are needed.
_MODULE = """
static struct {{ __INTPTR_TYPE__ count; void *type, *init, *index, *copy; const char *name; void *rest[7]; }}
    definition = {{1, 0, 0, 0, 0, "{name}"}};
__declspec(dllimport) void *PyModuleDef_Init(void *);
__declspec(dllexport) void *PyInit_{name}(void) {{ return PyModuleDef_Init(&definition); }}
"""
_DELAY_HELPER = "void *__stdcall __delayLoadHelper2(void *descriptor, void *slot) { return 0; }"
_MACHINES = {"x86_64": "i386:x86-64", "aarch64": "arm64", "i686": "i386"}  # as dlltool names them
_BUILT = {}  # each DLL's name and the symbols that it offers, by its bytes


@cache
def _import_library(name, entries, arch):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.def").write_text("\n".join([f'LIBRARY "{name}"', "EXPORTS", *entries, ""]))
        run_tool("llvm-dlltool", "-m", _MACHINES[arch], "-d", "in.def", "-l", "out.lib", folder=folder)
        return Path(folder, "out.lib").read_bytes()


@cache
def compiled(source, flags=(), against=(), exports=(), arch="x86_64", language="c"):
    """`exports` holds the lines of a .def file. `against` holds each DLL's name, with the lines of its .def file."""
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--target={arch}-pc-windows-msvc", "-w", "-fno-stack-protector", "-fno-builtin"]
        run_tool("clang", *options, "-c", "-x", language, "-", "-o", "in.obj", folder=folder, source=source)
        Path(folder, "in.def").write_text("\n".join(["EXPORTS", *exports, ""]))
        command = ["/dll", "/noentry", "/nodefaultlib", "/opt:noref", "/timestamp:0", "/def:in.def", "/out:out.dll"]
        for number, (name, entries) in enumerate(against):
            Path(folder, f"{number}.lib").write_bytes(_import_library(name, entries, arch))
            command.append(f"{number}.lib")
        run_tool("lld-link", *command, *flags, "in.obj", folder=folder)
        return Path(folder, "out.dll").read_bytes()


def _taken(libraries, uses):
    """Each DLL's name, and the symbols to take from it."""
    if isinstance(libraries, Mapping):
        return [(name, symbols.split()) for name, symbols in libraries.items()]
    taken = []
    for name, offered in map(_BUILT.__getitem__, libraries):
        symbols = [symbol for symbol in offered if symbol in uses]
        uses.difference_update(symbols)
        taken.append((name, symbols or offered[:1]))
    return taken


def _move_forwarders(data, ordinals):
    """Give the last exports' targets to these ordinals instead. lld 14 numbers every forwarder as it likes."""
    headers = read_headers(MemoryImage(data))
    address = headers.directories[EXPORTS].address
    shift = next(part.offset - part.address for part in reversed(headers.sections) if part.address <= address)
    first, count, name_count, table = struct.unpack_from("<4I", data, address + shift + 16)
    targets = list(struct.unpack_from(f"<{count}I", data, table + shift))
    for ordinal in reversed(ordinals):
        targets[ordinal - first] = targets.pop()
    changed = bytearray(data)
    struct.pack_into(f"<{len(targets)}I", changed, table + shift, *targets)
    struct.pack_into("<II", changed, address + shift + 20, len(targets), name_count - len(ordinals))
    return bytes(changed)


def library(
    name=None, defines="", uses="", needs=(), *, delayed=(), forwards=None, ordinals=None, code="", flags=(), **more
):
    """A DLL. `arch` is `x86_64`, `aarch64` or `i686`. A symbol is a name, mangled or not, or an ordinal such as `#12`.

    `needs` and `delayed` each map DLLs to the symbols to take from them: `{"a.dll": "f #12"}`. Or they hold DLLs that
    were built here with a `name`. A symbol in `uses` then comes from the first that has it, and a DLL with none of
    them gives its first export, since a DLL is needed only for a symbol. One name cannot be taken from two DLLs.
    `forwards` maps exports to other DLLs': `{"f": "other.g", "#3": "other.#12"}`. `ordinals` numbers named exports.
    """
    forwards, ordinals, unplaced = forwards or {}, ordinals or {}, set(uses.split())
    underscore = "_" * (more.get("arch") == "i686")
    source, exports, against = [code], [], []
    numbered = ordinals | {
        symbol: int(symbol[1:]) for symbol in [*defines.split(), *forwards] if symbol.startswith("#")
    }
    for number, symbol in enumerate([*defines.split(), *forwards]):
        if symbol in forwards and symbol not in numbered:
            exports.append(f'"{symbol}"={forwards[symbol]}')
            continue
        source.append(f"int defined_{number}(void) {{ return 1; }}")
        ordinal = f" @{numbered[symbol]}" if symbol in numbered else ""
        if symbol.startswith("#"):
            exports.append(f"unnamed_{number}=defined_{number}{ordinal} NONAME")
        else:
            exports.append(f'"{symbol}"=defined_{number}{ordinal}')
    moved = [symbol for symbol in forwards if symbol in numbered]
    exports += [f'"~{position:05}"={forwards[symbol]}' for position, symbol in enumerate(moved)]
    at_once, later = _taken(needs, unplaced), _taken(delayed, unplaced)
    assert not unplaced, f"no DLL in `needs` defines {unplaced}"
    flags = [*flags, *(f"/delayload:{dll}" for dll, _ in later)]
    source += [_DELAY_HELPER] * bool(later)
    for number, (dll, symbols) in enumerate(at_once + later):
        assert symbols, f"{dll} is needed for no symbol"
        entries = []
        for symbol in symbols:
            alias = f"ordinal_{number}_{symbol[1:]}" if symbol.startswith("#") else symbol
            entries.append(f"{alias} @{symbol[1:]} NONAME" if symbol.startswith("#") else f'"{symbol}"')
            flags.append(f"/include:__imp_{'' if alias.startswith('?') else underscore}{alias}")
        against.append((dll, tuple(entries)))
    data = compiled("\n".join(source), tuple(flags), tuple(against), tuple(exports), **more)
    if moved:
        data = _move_forwarders(data, [numbered[symbol] for symbol in moved])
    if name:
        data = data + name.encode()  # two DLLs that differ only in name must differ as keys
        _BUILT[data] = name, [*defines.split(), *forwards]
    return data


def module(name="_ext", uses="", needs=(), *, code="", python="python3.dll", **more):
    """An extension module that really imports. `python` is the DLL that it takes `PyModuleDef_Init` from."""
    unplaced = set(uses.split())
    taken = {dll: " ".join(symbols) for dll, symbols in _taken(needs, unplaced)}
    taken[python] = f"{taken.get(python, '')} PyModuleDef_Init"
    return library(uses=" ".join(unplaced), needs=taken, code=_MODULE.format(name=name) + code, **more)
