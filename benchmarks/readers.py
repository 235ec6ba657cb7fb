"""Compare the Mach-O and PE readers with LIEF, LLVM and pefile on real wheels, and measure what reading torch fetches.

    python benchmarks/readers.py FOLDER [--system macos|windows] [PROJECT ...]

It needs `pip install lief pefile`, and llvm-nm. The wheels are kept in FOLDER.
Named projects replace the list below. Ours reads each object sparsely from its wheel, and the others read it whole.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import lief
import pefile
from common import ABISOLVE, HERE, run

from abisolve.formats.archives.byte_source import LocalFile
from abisolve.formats.archives.wheel import Wheel, read_objects
from abisolve.model.facts import Unreadable
from abisolve.model.symbols import NEED_SHIFT, PLACED, WEAK

sys.path.insert(0, str(HERE.parent / "tests"))
from kit.server import Server
from kit.wheels import Dist

MOST_FETCHED = 0.25
TORCH = ["torch==2.3.1", "torch==2.16.0"]
BOTH = "numpy pillow lxml pyarrow cryptography pydantic-core orjson grpcio PyQt6 PyQt6-Qt6 onnxruntime h5py torchaudio"
# For each system: pip's platform, the version of Python and the projects. The oldest Pythons bring old linkers.
WHEELS = {
    "macos": [
        ("macosx_14_0_arm64", "3.11", [*TORCH, *BOTH.split(), "torchtext", "shiboken6", "mlx", "pyobjc-core"]),
        ("macosx_10_15_x86_64", "3.11", ["shapely", "psutil"]),
        ("macosx_10_9_x86_64", "2.7", ["numpy==1.10.4", "Pillow==3.0.0", "scipy==0.16.1"]),
    ],
    "windows": [
        ("win_amd64", "3.11", [*TORCH, *BOTH.split(), "shapely", "pywin32", "pythonnet", "clr-loader", "wxPython"]),
        ("win_arm64", "3.12", ["numpy", "cffi"]),
        ("win32", "2.7", ["numpy==1.11.3", "Pillow==3.0.0"]),
    ],
}
MACHINES = {"ARM64": "aarch64", "X86_64": "x86_64", "X86": "i686"}
WEAK_LOOKUP = -3
LLVM_NM = shutil.which("llvm-nm")


def download(folder, platform, python, project):
    folder = folder / platform / project
    if not any(folder.glob("*.whl")):
        options = ["--no-deps", "--only-binary=:all:", f"--platform={platform}", f"--python-version={python}"]
        done = run(sys.executable, "-m", "pip", "download", *options, "-d", folder, project)
        assert done.code == 0, done.err
    return next(folder.glob("*.whl"))


def imports_of(found):
    """Each import's name, its library or None, and whether it is weak."""
    return {
        (name, found.needed[mark >> NEED_SHIFT] if mark & PLACED else None, bool(mark & WEAK))
        for name, mark in found.imports.items()
    }


def llvm_symbols(path, machine, option):
    """The external symbols that LLVM lists."""
    arch = {"aarch64": "arm64", "i686": "i386"}.get(machine, machine)
    listed = subprocess.run([LLVM_NM, "-gj", option, f"--arch={arch}", path], capture_output=True, text=True)
    return {line.removeprefix("_") for line in listed.stdout.splitlines() if line and not line.endswith(":")}


def macho_pairs(found, path):
    """What is compared, with our answer and the other tool's."""
    whole = lief.MachO.parse(path)
    slices = {MACHINES.get(binary.header.cpu_type.name): binary for binary in whole}
    ours = [found, *found.other_slices]
    yield "slices", {one.machine for one in ours}, slices.keys() & {"aarch64", "x86_64"} or set(slices)
    for one in ours:
        binary = slices[one.machine]
        names = [(library.command.name, library.name) for library in binary.libraries]
        needed = [name for kind, name in names if kind != "ID_DYLIB"]
        yield "needed", list(one.needed), needed
        yield "install name", one.soname, dict(names).get("ID_DYLIB")
        yield "weak libraries", set(one.weak_needed), {name for kind, name in names if kind == "LOAD_WEAK_DYLIB"}
        yield "re-exports", set(one.reexported), {name for kind, name in names if kind == "REEXPORT_DYLIB"}
        yield "rpath", list(one.rpath), [command.path for command in binary.rpaths]
        if binary.has_build_version or binary.has_version_min:
            version = binary.build_version.minos if binary.has_build_version else binary.version_min.version
            yield "minimum", one.minimum_os, ".".join(map(str, version)).removesuffix(".0")
        listed = llvm_symbols(path, one.machine, "--undefined-only")
        if trie := binary.dyld_exports_trie or binary.dyld_info:
            exports = {entry.symbol.name.removeprefix("_"): WEAK * bool(entry.flags & 4) for entry in trie.exports}
            yield "exports", set(one.exports.items()), set(exports.items())
            yield "imports", imports_of(one), lief_imports(binary, needed, exports)
            yield "imports that the symbol table lacks", set(one.imports) - listed, set()
        else:
            yield "exports", set(one.exports), llvm_symbols(path, one.machine, "--defined-only")
            yield "imports", set(one.imports), listed


def lief_imports(binary, needed, exports):
    """What dyld has to bind. A symbol that is bound both weakly and strongly has to be there."""
    origins = {symbol.name.removeprefix("_"): symbol.description >> 8 for symbol in binary.imported_symbols}
    imports = set()
    for bind in (binary.dyld_chained_fixups or binary.dyld_info).bindings:
        name, ordinal = bind.symbol.name.removeprefix("_"), bind.library_ordinal
        is_coalescing = not binary.has_dyld_chained_fixups and bind.binding_class.name == "WEAK"
        if ordinal > 0 and not is_coalescing:
            imports.add((name, needed[ordinal - 1], bind.weak_import))
        elif ordinal < 0 and not is_coalescing and name not in exports:
            origin = needed[origins[name] - 1] if 0 < origins.get(name, 0) <= len(needed) else ""
            is_packaged = origin.startswith("@") and "c++" not in origin
            imports.add((name, None, bind.weak_import or (ordinal == WEAK_LOOKUP and not is_packaged)))
    return imports - {(name, library, True) for name, library, is_weak in imports if not is_weak}


def pe_pairs(found, path):
    """What is compared, with our answer and pefile's."""
    pefile.MAX_IMPORT_NAME_LENGTH = pefile.MAX_SYMBOL_NAME_LENGTH = pefile.MAX_IMPORT_SYMBOLS = 1 << 24
    with pefile.PE(path, fast_load=True, max_symbol_exports=1 << 24, max_repeated_symbol=1 << 24) as binary:
        binary.parse_data_directories([0, 1, 13])
        entries = getattr(binary, "DIRECTORY_ENTRY_IMPORT", [])
        runtime = binary.OPTIONAL_HEADER.DATA_DIRECTORY[14].VirtualAddress
        if runtime and binary.get_dword_at_rva(runtime + 16) & 1:
            entries = []  # a .NET assembly with no native code
        needed = list(dict.fromkeys(entry.dll.decode().lower() for entry in entries))
        yield "needed", [name.lower() for name in found.needed], needed
        imports = {
            (f"#{symbol.ordinal}" if symbol.import_by_ordinal else symbol.name.decode(), entry.dll.decode().lower())
            for entry in entries
            for symbol in entry.imports
        }
        yield "imports", {(name, library.lower()) for name, library, _ in imports_of(found)}, imports
        delayed = {entry.dll.decode().lower() for entry in getattr(binary, "DIRECTORY_ENTRY_DELAY_IMPORT", [])}
        yield "delayed", {name.lower() for name in found.delayed}, delayed - set(needed)
        exports = binary.DIRECTORY_ENTRY_EXPORT.symbols if hasattr(binary, "DIRECTORY_ENTRY_EXPORT") else []
        yield "exports", set(found.exports), {symbol.name.decode() for symbol in exports if symbol.name}
        ordinals = {number for first, last in found.ordinals for number in range(first, last + 1)}
        yield "ordinals", ordinals, {symbol.ordinal for symbol in exports}
        forwards = {(key, re.sub(r"\.dll$", "", dll) + f".{name}") for key, (dll, name) in found.forwards.items()}
        theirs = {
            (key, symbol.forwarder.decode().replace(".dll.", "."))
            for symbol in exports
            for key in [f"#{symbol.ordinal}", symbol.name and symbol.name.decode()]
            if symbol.forwarder and key
        }
        yield "forwards", forwards, theirs


def differences(found, data):
    if isinstance(found, Unreadable):
        is_binary = data.startswith((b"MZ", b"\xcf\xfa", b"\xce\xfa", b"\xca\xfe"))
        return [found.reason] if is_binary else []
    if found.format == "elf":
        return []
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        pairs = (pe_pairs if found.format == "pe" else macho_pairs)(found, file.name)
        return [
            f"{what}: ours alone {[*ours - theirs][:3]}, theirs alone {[*theirs - ours][:3]}"
            if isinstance(ours, set)
            else f"{what}: {ours} against {theirs}"
            for what, ours, theirs in pairs
            if ours != theirs
        ]


def compare(path):
    """Print how a wheel's objects differ. Return how many there are, their symbols, and how many differ."""
    objects = symbols = different = 0
    with LocalFile(path) as source, zipfile.ZipFile(path) as archive:
        wheel = Wheel(source)
        for batch in wheel.batches(wheel.listing().objects):
            for name, found in read_objects(source, batch):
                lines = differences(found, archive.read(batch[name].name))
                print("".join(f"  {name}: {line}\n" for line in lines), end="")
                objects, different = objects + 1, different + bool(lines)
                symbols += 0 if isinstance(found, Unreadable) else len([*found.exports, *found.imports])
    print(f"{path.name}: {objects} objects, {symbols:,} symbols, {different} differ", flush=True)
    return objects, symbols, different


def fetched_share(path, platform, python):
    """Print and return the share of a wheel that a lock takes from a server, with no symbol index and no cache."""
    dist = Dist(*path.name.split("-")[:2], path.name, path.read_bytes())
    with closing(Server()) as server, tempfile.TemporaryDirectory() as folder:
        server.etags = False
        server.add(dist)
        Path(folder, "requirements.in").write_text(f"{dist.name} @ {server.file_url(dist)}#sha256={dist.sha256}\n")
        options = ["--no-symbol-index", "--cache-dir=cache", f"--platform={platform}", f"--python-version={python}"]
        done = run(*ABISOLVE, "lock", *options, cwd=folder)
        assert done.code == 0, done.err
        sent, requests = server.sent(dist), len(server.log)
    share = sent / len(dist.data)
    print(f"  fetched {sent / 1e6:.1f} of {len(dist.data) / 1e6:.1f} MB ({share:.1%}) in {requests} requests")
    return share


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("projects", nargs="*")
    parser.add_argument("--system", choices=WHEELS)
    options = parser.parse_intermixed_args()
    lief.logging.disable()
    passed = True
    for system in [options.system] if options.system else WHEELS:
        counts = []
        chosen = [(*WHEELS[system][0][:2], options.projects)] if options.projects else WHEELS[system]
        for platform, python, projects in chosen:
            for project in projects:
                path = download(options.folder, platform, python, project)
                counts.append(compare(path))
                passed &= project not in TORCH or fetched_share(path, platform, python) < MOST_FETCHED
        objects, symbols, different = map(sum, zip((0, 0, 0), *counts, strict=True))
        print(f"{system}: {len(counts)} wheels, {objects:,} objects, {symbols:,} symbols, {different} differ\n")
        passed &= not different
    return not passed


if __name__ == "__main__":
    sys.exit(main())
