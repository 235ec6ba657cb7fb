"""explain, on the errors of Windows, macOS and musl. The messages have the forms that users have reported."""

import subprocess
import sys
from pathlib import Path

import pytest

from abisolve.files.inputs.import_errors import read_clues
from kit import macho, pe, real, wine
from kit.pairs import MACOS, MUSL, WINDOWS

MAC = "/Users/me/env/lib/python3.11/site-packages/addon/_ext.cpython-311-darwin.so"
ALPINE = "/usr/lib/python3.11/site-packages/addon/_ext.cpython-311-x86_64-linux-musl.so"
SITE = r"C:\Users\A B\env\Lib\site-packages"
FRAME = rf'File "{SITE}\addon\__init__.py", line 2, in <module>'
DLL_LOAD_FAILED = f"{FRAME}\nImportError: DLL load failed while importing _ext: Das Modul wurde nicht gefunden."
NEW, OLD = f"ImportError: dlopen({MAC}, 0x0002):", f"ImportError: dlopen({MAC}, 2):"
ADD = {"system": "macos", "symbol": "_ZN2at3addEii"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{OLD} Symbol not found: __ZN2at3addEii\n  Referenced from: {MAC}\n  Expected in: flat namespace", ADD),
        (f"{NEW} Symbol not found: (__ZN2at3addEii)\n  Referenced from: '{MAC}'", ADD),
        (f"{NEW} symbol not found in flat namespace '__ZN2at3addEii'", ADD),
        (f"{NEW} symbol not found in flat namespace (_f)", {"symbol": "f", "python_version": "3.11"}),
        (
            f"{NEW} Symbol not found: _f\n <0A-1B> {MAC} (built for macOS 14.0 which is newer than",
            {"built_for": "14.0"},
        ),
        (f"{OLD} Symbol not found: _f\n {MAC} (which was built for Mac OS X 10.15)", {"built_for": "10.15"}),
        (f"{OLD} Library not loaded: @rpath/libc10.dylib\n  Reason: image not found", {"library": "libc10.dylib"}),
        (f"{NEW} Library not loaded: '/opt/a b/libomp.dylib'", {"library": "libomp.dylib", "system": "macos"}),
        (
            f"{NEW} tried: '/System/Volumes/Preboot/Cryptexes/OS{MAC}' (but is an \nincompatible architecture",
            {"is_other_machine": True, "system": "macos", "prefixes": ["/Users/me/env"] * 2},
        ),
        (f"{OLD} no suitable image found. {MAC}: mach-o, but wrong architecture", {"is_other_machine": True}),
        (f"Error relocating {ALPINE}: backtrace: symbol not found", {"system": "musl", "symbol": "backtrace"}),
        ("Error loading shared library libz.so.1: No such file", {"system": "musl", "library": "libz.so.1"}),
        (DLL_LOAD_FAILED, {"module": "_ext", "paths": ["addon/__init__.py"], "prefixes": ["C:/Users/A B/env"]}),
        (rf'[WinError 126] Error loading "{SITE}\t\lib\f.dll" or one', {"system": "windows", "paths": ["t/lib/f.dll"]}),
        (f"Could not find module {SITE + chr(92) + 'a.pyd'!r} (or one of its dependencies)", {"paths": ["a.pyd"]}),
        ("OSError: [WinError 193] %1 ist keine Win32-Anwendung", {"system": "windows", "is_other_machine": True}),
        ("The procedure entry point\n?f@at@@YAXXZ could not be located in the", {"symbol": "?f@at@@YAXXZ"}),
        ("cannot proceed because MSVCP140.dll was not found.", {"system": "windows", "library": "MSVCP140.dll"}),
        (r"C:\Python312\Lib\site-packages\a.py", {"system": "windows", "python_version": "3.12"}),
        ("__ZN2at3addEii", {"system": None, "symbol": "_ZN2at3addEii"}),
        ("x.so: undefined symbol: f, version V_1", {"system": "linux", "symbol": "f"}),
    ],
)
def test_what_a_message_names(text, expected):
    clues = read_clues(text)._asdict()
    assert {name: clues[name] for name in expected} == expected


@pytest.fixture
def explain(abisolve, index):
    """Explain an error by the output of `pip freeze`, which names no target."""

    def run(text, *dists):
        index.add(*dists)
        Path("freeze.txt").write_text("".join(f"{dist.name}=={dist.version}\n" for dist in dists))
        return abisolve("explain", text, "--lock=freeze.txt", "--no-symbol-index", "--python-version=3.11")

    return run


@pytest.mark.parametrize(
    ("system", "text"),
    [
        pytest.param(MACOS, f"{NEW} Symbol not found: _core_b", marks=macho.needs_macho_tools),
        (MUSL, f"ImportError: Error relocating {ALPINE}: core_b: symbol not found"),
        pytest.param(WINDOWS, "The procedure entry point core_b could not be located", marks=pe.needs_pe_tools),
    ],
    ids=["macos", "musl", "windows"],
)
def test_a_symbol_is_traced_to_the_releases_that_have_it(explain, abisolve, index, system, text):
    index.add(system.core("1.0", "core_b"))
    abisolve("inspect", "core", *system.options)
    lines = explain(text, system.core("2.0", "core_a"), system.addon("1.0", "core_b")).out.splitlines()
    assert (lines[0], lines[1].startswith("  it is in core 1.0 for ")) == ("missing: core_b", True)
    assert lines[2] == f"addon 1.0: addon/_ext{system.suffix} needs 1 symbol that core 2.0 lacks:"
    assert lines[-1].endswith(f"`abisolve lock --platform {system.platform} --python-version 3.11`")


@pe.needs_pe_tools
def test_the_cause_of_a_real_dll_load_failure_is_found_in_the_files(explain):
    provider = WINDOWS.core("2.0", "core_a")
    addon = WINDOWS.package("addon", "1.0", pe.module(needs={"Core2.dll": "f"}), None, ["core"], "import core")
    other = WINDOWS.package("other", "1.0", WINDOWS.module("core_b"), None, ["core"], "import core")
    real.unpack([provider, addon], Path("env/Lib/site-packages"))
    traceback = wine.run_python("import addon", Path("env/Lib/site-packages")).err
    assert ("DLL load failed while importing _ext" in traceback, "Core2" in traceback) == (True, False)
    outcome = explain(traceback, provider, addon, other)
    assert (outcome.code, "Core2.dll" in outcome.out, "core_b" in outcome.out) == (0, True, False)


@pe.needs_pe_tools
def test_with_no_fault_the_systems_dlls_are_the_suspects(explain):
    addon = WINDOWS.package("addon", "1.0", pe.module(needs={"MSVCP140.dll": "f"}))
    other = WINDOWS.package("other", "1.0", pe.module(needs={"VCOMP140.dll": "f"}))
    out = explain(DLL_LOAD_FAILED, addon, other).out
    assert out.endswith("to mend it: for MSVCP140.dll, install Microsoft's Visual C++ Redistributable\n")
    assert "VCOMP140" not in out


@pe.needs_pe_tools
@macho.needs_macho_tools
def test_of_a_lock_for_several_targets_the_errors_own_is_judged(index, lock, abisolve):
    index.add(MACOS.core("1.0", "core_b"), WINDOWS.core("1.0", "core_a"))
    index.add(MACOS.addon("1.0", "core_b"), WINDOWS.addon("1.0", "core_b"))
    assert lock("addon", "--platforms=macos,windows", "--python-version=3.11", "--no-abi").code == 0
    found = abisolve("explain", DLL_LOAD_FAILED, "--lock=requirements.txt", "--json").json
    assert (found["environment"], len(found["causes"])) == ("requirements.txt, for CPython 3.11 on win_amd64", 1)
    text = f"{NEW} (mach-o file, but is an incompatible architecture (have 'x86_64', need 'arm64'))"
    outcome = abisolve("explain", text, "--lock=requirements.txt", "--no-symbol-index")
    assert (outcome.code, "macosx_14_0_arm64" in outcome.out, "another processor" in outcome.out) == (1, True, True)


def test_an_error_from_another_system_is_not_looked_for_in_this_environment(abisolve):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    outcome = abisolve("explain", DLL_LOAD_FAILED, "--python=env")
    assert (outcome.code, "comes from Windows: explain it there, or add --lock" in outcome.out) == (1, True)
