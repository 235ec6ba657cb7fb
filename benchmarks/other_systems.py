"""Lock real requests for Windows, macOS and musl, and put each lock before a judge that shares no code with abisolve.

On Windows the judge is CPython under Wine, which runs the case's smoke line; ABISOLVE_WINDOWS_PYTHON names its folder.
On macOS it is LLVM, which lists what each object imports and what its libraries export. On musl it is musl's own
loader, run as ldd. A case with an `error` must fail that judge with uv's lock. Any other must get uv's versions.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from functools import cache
from pathlib import Path

from common import ABISOLVE, CUTOFF, HERE, UV, pins, run

sys.path.insert(0, str(HERE.parent / "tests"))
from kit import native, pe, wine

PLATFORMS = {"windows": "x86_64-pc-windows-msvc", "macos": "aarch64-apple-darwin", "musl": "x86_64-unknown-linux-musl"}
TARGET = "--python-version=3.11", "--only-binary=:all:"
MUSL = "/lib/ld-musl-x86_64.so.1"
ZLIB = "/usr/lib/x86_64-linux-gnu/libz.so.1"


@cache
def complete_wine():
    """Stand in for the DLLs of Windows 10 that Wine 8 lacks: ICU, which Qt names, and Rust's source of randomness."""
    assert wine.python("pass") is None
    for name in ("icuuc.dll", "icuin.dll", "icu.dll", "bcryptprimitives.dll"):
        (wine.prefix() / "drive_c/windows/system32" / name).write_bytes(pe.library(name, "ProcessPrng"))


def under_wine(case, site):
    complete_wine()
    # uv's --target puts a wheel's data, such as Library/bin, beside the packages.
    start = "import site; sys.prefix = sys.exec_prefix = sys.path[0]; site.addsitedir(sys.path[0])"
    outcome = wine.run_python(f"{start}\n{case['smoke']}", site, timeout=600)
    return outcome.error and outcome.error + "".join(f" ({name} is absent)" for name in outcome.absent[-1:])


def llvm(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


@cache
def exports_of(path):
    trie = llvm("llvm-objdump", "--macho", "--arch=arm64", "--exports-trie", path)
    # LLVM 14 does not find the trie of a file with chained fixups.
    table = llvm("llvm-nm", "--arch=arm64", "--extern-only", "--defined-only", "--just-symbol-name", path)
    return set(re.findall(r"(?m)^(?:0x\w+|\[re-export\]) +(\S+)", trie) or table.split())


def by_llvm(case, site):
    """The first import that its library lacks, among the objects and all the libraries that they name."""
    queue = [path for glob in case.get("objects", ["**/*.so"]) for path in site.glob(glob)]
    assert queue, "the case names no object"
    for path in queue:
        listed = llvm("llvm-objdump", "--macho", "--arch=arm64", "--dylibs-used", path)
        libraries = {}
        for name in re.findall(r"(?m)^\t(.+) \(compat", listed):
            leaf = name.rpartition("/")[2]
            if name.startswith("@loader_path/"):
                found = [file.resolve() for file in [path.parent / name.partition("/")[2]] if file.exists()]
                if not found:
                    return f"{path.name} needs {name}"
            else:
                found = [] if name.startswith(("/usr/lib/", "/System/")) else [*filter(Path.is_file, site.rglob(leaf))]
            libraries[leaf] = found
            queue += [file for file in found if file not in queue]
        imports = llvm("llvm-nm", "--arch=arm64", "-mu", path)
        for symbol, short in re.findall(r"(?m)\) external (\S+) \(from (\S+)\)", imports):
            # LLVM shortens a library's name, so two may share one.
            files = [file for leaf, found in libraries.items() if leaf.startswith(short) for file in found]
            is_the_systems = any(leaf.startswith(short) and not found for leaf, found in libraries.items())
            if files and not is_the_systems and not any(symbol in exports_of(file) for file in files):
                return f"{files[0].name} lacks {symbol}, for {path.name}"
    return None


def by_musl(case, site):
    """The first thing that a module lacks, other than Python's own symbols."""
    # Every musllinux system has zlib, and Debian has none for musl. This one has the names of glibc's.
    names = llvm("llvm-nm", "--dynamic", "--defined-only", "--just-symbol-name", ZLIB)
    zlib = native.library("libz.so.1", " ".join(re.findall(r"(?m)^[a-z]\w+", names)), flags=["-nostdlib"])
    (site / "libz.so.1").write_bytes(zlib)
    for path in (*site.rglob("*-musl.so"), *site.rglob("*.abi3.so")):
        command = MUSL, "--library-path", site, "--list", path
        errors = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
        if lacking := [line for line in errors if not re.search(r": _?Py\w+: symbol not found", line)]:
            return lacking[0]
    return None


JUDGES = {"windows": under_wine, "macos": by_llvm, "musl": by_musl}


def verdict(case, system, lock):
    """Install a lock into a folder, and return what the judge finds wrong."""
    site = lock.parent / lock.stem
    command = *UV, "pip", "install", "--no-deps", "-r", lock, "--target", site, "--python-platform", PLATFORMS[system]
    installed = run(*command, *TARGET, MACOSX_DEPLOYMENT_TARGET="14.0")
    try:
        return installed.err[-500:] if installed.code else JUDGES[system](case, site)
    finally:
        shutil.rmtree(site, ignore_errors=True)


def problems(case, system, folder, judged):
    (folder / "requirements.in").write_text("\n".join(case["requirements"]) + "\n")
    common = "requirements.in", CUTOFF, *TARGET
    locked = run(*ABISOLVE, "lock", *common, "-o", "ours.txt", "--platform", PLATFORMS[system], cwd=folder)
    print(f"{case['name']} on {system} ({locked.seconds:.0f} s): {locked.err}", end="", flush=True)
    if locked.code:
        yield "there is no lock"
        return
    command = *UV, "pip", "compile", *common, "-o", "theirs.txt", "--python-platform", PLATFORMS[system]
    run(*command, cwd=folder, MACOSX_DEPLOYMENT_TARGET="14.0")
    ours, theirs = (pins((folder / name).read_text()) for name in ("ours.txt", "theirs.txt"))
    expected = case.get("expect", {})
    yield from (f"{name} is {ours.get(name)}" for name, version in expected.items() if ours.get(name) != version)
    if "error" not in case:
        if ours != theirs:
            yield f"uv differs: {sorted(set(theirs.items()) ^ set(ours.items()))}"
        alarms = re.findall(r"(?m)^ +((?:lost|warning|unknown).*)", locked.err)
        # That a file was built for a later macOS is in its header, and only a Mac could say whether it matters.
        yield from (f"an alarm: {line}" for line in alarms if "was built for macOS" not in line)
    if judged and (error := verdict(case, system, folder / "ours.txt")):
        yield f"the judge refuses the lock: {error}"
    if judged and "error" in case:
        print(f"  with uv's lock: {(error := verdict(case, system, folder / 'theirs.txt'))}")
        if not error:
            yield "uv's lock works too"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: every case")
    parser.add_argument("--systems", default=",".join(PLATFORMS))
    parser.add_argument("--file", type=Path, default=HERE / "cases/other-systems.toml")
    parser.add_argument("--no-install", action="store_true", help="compare versions only")
    arguments = parser.parse_args()
    passed = failed = 0
    for case in tomllib.loads(arguments.file.read_text())["case"]:
        for system in case["systems"]:
            if system in arguments.systems and case["name"] in (arguments.names or [case["name"]]):
                with tempfile.TemporaryDirectory() as folder:
                    found = list(problems(case, system, Path(folder), not arguments.no_install))
                print("".join(f"  FAILED: {problem}\n" for problem in found), flush=True)
                passed, failed = passed + (not found), failed + bool(found)
    print(f"{passed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
