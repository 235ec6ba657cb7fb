"""What depends on the SDK of a Mach-O file, or on the compiler of a DLL. No Mac and no Windows judges these."""

import json
import struct
from pathlib import Path

import pytest

from kit import macho, pe
from kit.channels import VERSION, Channel, conda, isolate
from kit.wheels import wheel

pytestmark = [macho.needs_macho_tools, pe.needs_pe_tools]
LIBCXX = "@rpath/libc++.1.dylib"
WINDOWS = "--platform=win_amd64", "--python-version=3.11"
NEW_MUTEX, OLD_MUTEX = "_Mtx_lock", "_Mtx_lock _Mtx_init_in_situ"


def macos(major, machine="arm64"):
    return f"--platform=macosx_{major}_0_{machine}", "--python-version=3.11"


def with_sdk(data, major, minor=0):
    """A thin file that was built for macOS 11, with another SDK."""
    before = struct.pack("<III", 1, 11 << 16, 11 << 16)
    assert data.count(before) == 1
    return data.replace(before, struct.pack("<III", 1, 11 << 16, major << 16 | minor << 8))


def with_linker(data, minor):
    at = int.from_bytes(data[60:64], "little") + 26
    return data[:at] + bytes([14, minor]) + data[at + 2 :]


def for_macos(ext, version="1.0", files=None):
    files = {"demo/__init__.py": "from . import _ext\n", "demo/_ext.abi3.so": ext} | (files or {})
    return wheel("demo", version, files, tag="cp38-abi3-macosx_11_0_universal2")


def for_windows(name, ext, version="1.0", files=None):
    files = {f"{name}/__init__.py": "from . import _ext\n", f"{name}/_ext.pyd": ext} | (files or {})
    return wheel(name, version, files, tag="cp38-abi3-win_amd64")


@pytest.mark.parametrize(
    ("sdk", "rpath", "target", "code"),
    [(14, "/build/lib", 15, 1), (13, "/build/lib", 15, 0), (14, "/usr/lib", 15, 0), (14, "/build/lib", 12, 0)],
)
def test_dyld_falls_back_to_the_systems_folder_only_for_an_older_sdk(sdk, rpath, target, code, check):
    outcome = check([for_macos(with_sdk(macho.module(needs=[LIBCXX], rpath=rpath), sdk))], *macos(target))
    assert (outcome.code, LIBCXX in outcome.out) == (code, bool(code))


def test_the_sdk_that_counts_is_that_of_the_object_and_the_slice_that_ask(check):
    def through_library(module_sdk, library_sdk):
        inner = macho.library("@loader_path/libinner.dylib", needs=[LIBCXX])
        ext = with_sdk(macho.module(needs=[inner]), module_sdk)
        return check([for_macos(ext, files={"demo/libinner.dylib": with_sdk(inner, library_sdk)})], *macos(15)).code

    assert (through_library(15, 13), through_library(13, 15)) == (0, 1)
    intel, arm = (macho.module(needs=[LIBCXX], arch=arch) for arch in ("x86_64", "arm64"))
    both = for_macos(macho.universal(intel, with_sdk(arm, 15)))
    assert (check([both], *macos(15, "x86_64")).code, check([both], *macos(15)).code) == (0, 1)


def test_a_lock_moves_to_the_release_that_finds_the_systems_library(index, lock):
    sound, unsound = (with_sdk(macho.module(needs=[name]), 15) for name in ("/usr/lib/libc++.1.dylib", LIBCXX))
    index.add(for_macos(sound), for_macos(unsound, "2.0"))
    assert lock("demo", *macos(15)).pins == {"demo": "1.0"}
    assert "SDK before 14" in lock("demo==2.0", *macos(15)).err


def with_duplicate(command, sdk):
    """Linkers drop a duplicate, so it is made afterwards, as `install_name_tool` does."""
    names = ["/usr/lib/libone.dylib", "/usr/lib/libtwo.dylib"]
    ext = macho.module(rpath=names) if command == "LC_RPATH" else macho.module(needs=names)
    return with_sdk(ext.replace(b"libtwo", b"libone"), *sdk)


@pytest.mark.parametrize(
    ("command", "sdk", "target", "status"),
    [
        ("LC_RPATH", (26, 0), 26, "error"),
        ("LC_RPATH", (15, 4), 15, "error"),
        ("LC_RPATH", (0, 0), 15, "error"),
        ("LC_RPATH", (15, 2), 15, None),
        ("LC_RPATH", (15, 4), 26, None),
        ("LC_RPATH", (26, 0), 14, "warning"),
        ("LC_LOAD_DYLIB", (26, 0), 26, "error"),
        ("LC_LOAD_DYLIB", (15, 0), 15, "error"),
        ("LC_LOAD_DYLIB", (14, 5), 15, None),
    ],
)
def test_dyld_refuses_a_duplicate_from_a_recent_sdk(command, sdk, target, status, check):
    outcome = check([for_macos(with_duplicate(command, sdk))], *macos(target))
    assert [fault["status"] for fault in outcome.json["faults"]] == ([status] if status else [])
    assert (outcome.code, f"duplicate {command}" in outcome.out) == (int(status == "error"), bool(status))


def cxx_library(minor):
    return with_linker(pe.library(defines=OLD_MUTEX), minor)


def user(minor, symbols=NEW_MUTEX):
    return with_linker(pe.module(needs={"MSVCP140.dll": symbols}), minor)


def gui(minor):
    return for_windows("gui", user(26, OLD_MUTEX), files={"gui/msvcp140.dll": cxx_library(minor)})


@pytest.mark.parametrize(
    ("library", "code", "symbols", "fails"),
    [(26, 44, NEW_MUTEX, True), (38, 44, NEW_MUTEX, False), (26, 39, NEW_MUTEX, False), (26, 44, OLD_MUTEX, False)],
)
def test_a_new_mutex_needs_a_new_cxx_library_from_whichever_wheel_loads_one(library, code, symbols, fails, check):
    outcome = check([gui(library), for_windows("infer", user(code, symbols))], *WINDOWS)
    assert (outcome.code, "version 14.38 of MSVCP140.dll" in outcome.out) == (int(fails), fails)


def test_a_lock_moves_to_a_release_from_an_older_compiler(index, lock):
    index.add(gui(26), for_windows("infer", user(36, OLD_MUTEX)), for_windows("infer", user(44), "2.0"))
    assert lock("infer", *WINDOWS).pins == {"infer": "2.0"}
    assert lock("infer\ngui", *WINDOWS).pins == {"infer": "1.0", "gui": "1.0"}


def test_condas_cxx_library_is_judged_too(abisolve, index, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    channel = Channel(index, subdir="win-64")
    channel.add(conda("python", f"{VERSION}.1", {"python3.dll": pe.library(defines="PyModuleDef_Init")}))
    channel.add(*(conda("runtime", f"14.{minor}", {"msvcp140.dll": cxx_library(minor)}) for minor in (29, 44)))
    index.add(for_windows("infer", user(36, OLD_MUTEX)), for_windows("infer", user(44), "2.0"))
    for runtime, expected in (("14.29", "1.0"), ("14.44", "2.0")):
        specs = ["python", f"runtime={runtime}", {"pip": ["infer"]}]
        Path("environment.yml").write_text(f"channels: [main]\ndependencies: {json.dumps(specs)}")
        locked = abisolve("lock", "--json", "-U", "--platform=win-64").json["packages"]
        assert [row["version"] for row in locked if row["name"] == "infer"] == [expected]
