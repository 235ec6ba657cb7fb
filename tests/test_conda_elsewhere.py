"""Conda environments for macOS and Windows, laid out as conda-forge lays them out."""

import json
from pathlib import Path

import pytest

from kit import macho, pe
from kit.channels import VERSION, Channel, Link, conda, isolate
from kit.wheels import wheel

PLACEHOLDER = "/build/core_1700000000/_h_env_placehold_placehold_pl"
DIGITS = VERSION.replace(".", "")
pytestmark = [macho.needs_macho_tools, pe.needs_pe_tools]


def addon(site, suffix, ext, **more):
    files = {"addon/__init__.py": "from . import _ext\n", f"addon/_ext{suffix}": ext}
    files["addon-1.0.dist-info/METADATA"] = "Name: addon\nVersion: 1.0\n"
    return conda(
        "addon", "1.0", {f"{site}/{path}": data for path, data in files.items()}, ["python", "libcore"], **more
    )


def mac_core(version, defines, arch="arm64"):
    """As ncurses, it re-exports a library that it names by the path under which it was built."""
    inner = macho.library(f"{PLACEHOLDER}/lib/libinner.1.dylib", defines, arch=arch)
    outer = macho.library("@rpath/libcore.dylib", reexports=[inner], arch=arch)
    files = {"lib/libinner.1.dylib": inner, "lib/libcore.1.dylib": outer, "lib/libcore.dylib": Link("libcore.1.dylib")}
    return conda("libcore", version, files, placeholder=PLACEHOLDER, old_format=version == "1.0")


def mac_module(**more):
    return macho.module(uses="core_a", needs={"@rpath/libcore.dylib": "core_a"}, **more)


def mac_packages(arch):
    ext = mac_module(rpath="@loader_path/../../../", arch=arch)
    addon_package = addon(f"lib/python{VERSION}/site-packages", f".cpython-{DIGITS}-darwin.so", ext)
    return (
        conda("python", f"{VERSION}.1"),
        mac_core("1.0", "core_a", arch),
        mac_core("2.0", "core_b", arch),
        addon_package,
    )


def windows_python(files=None):
    dll = f"python{DIGITS}.dll"
    stable = pe.library(forwards={"PyModuleDef_Init": f"python{DIGITS}.PyModuleDef_Init"})
    dlls = {dll: pe.library(dll, "PyModuleDef_Init"), "python3.dll": stable}
    return conda("python", f"{VERSION}.1", dlls | (files or {}))


def windows_core(version, defines, folder="Library/bin"):
    return conda("libcore", version, {f"{folder}/Core.dll": pe.library("Core.dll", defines)})


def windows_packages():
    addon_package = addon("Lib/site-packages", ".pyd", pe.module(needs={"core.DLL": "core_a"}))
    return windows_python(), windows_core("1.0", "core_a"), windows_core("2.0", "core_b"), addon_package


@pytest.fixture
def solve(abisolve, index, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)

    def run(subdir, packages, specs, *options, pip=()):
        Channel(index, subdir=subdir).add(*packages)
        section = [{"pip": [*pip]}] * bool(pip)
        Path("environment.yml").write_text(f"channels: [main]\ndependencies: {json.dumps(specs.split() + section)}")
        return abisolve("lock", "--json", *(options or [f"--platform={subdir}"]))

    return run


def version_of(name, outcome):
    assert outcome.code == 0, outcome.err
    return next(row["version"] for row in outcome.json["packages"] if row["name"] == name)


@pytest.mark.parametrize("subdir", ["osx-arm64", "osx-64", "win-64"])
def test_a_library_moves_to_the_release_that_links(solve, abisolve, subdir):
    packages = windows_packages() if subdir == "win-64" else mac_packages("arm64" if "arm" in subdir else "x86_64")
    assert version_of("libcore", solve(subdir, packages, "addon")) == "1.0"
    assert abisolve("check", "conda-lock.yml", "--strict").code == 0
    refusal = solve(subdir, packages, "addon libcore=2")
    assert (refusal.code, "core_a" in refusal.err) == (1, True)
    assert solve(subdir, packages, "addon libcore=2", f"--platform={subdir}", "--no-abi").code == 0
    assert [fault["symbols"] for fault in abisolve("check", "conda-lock.yml", "--json").json["faults"]] == [["core_a"]]


def test_a_wheel_reaches_condas_libraries_through_its_pythons_rpath(solve, index):
    files = {"demo/__init__.py": "from . import _ext", f"demo/_ext.cpython-{DIGITS}-darwin.so": mac_module()}
    index.add(wheel("demo", files=files, tag=f"cp{DIGITS}-cp{DIGITS}-macosx_11_0_arm64"))
    outcome = solve("osx-arm64", mac_packages("arm64"), "python libcore", pip=["demo"])
    assert version_of("libcore", outcome) == "1.0"


def test_a_framework_may_bring_in_a_symbol_that_names_no_library(solve):
    def locks(needs):
        ext = macho.module(uses="FSPathMakeRef", needs=needs)
        addon_package = addon(f"lib/python{VERSION}/site-packages", f".cpython-{DIGITS}-darwin.so", ext)
        return solve("osx-arm64", [*mac_packages("arm64"), addon_package], "addon libcore=1").code == 0

    assert locks(["/System/Library/Frameworks/Foundation.framework/Versions/C/Foundation"])
    assert not locks([])


def test_a_dll_outside_the_folders_that_condas_python_searches_is_not_found(solve):
    python, *_, addon_package = windows_packages()
    refusal = solve("win-64", [python, windows_core("1.0", "core_a", "Library/lib"), addon_package], "addon")
    assert (refusal.code, "core.DLL" in refusal.err) == (1, True)


def test_the_standard_librarys_modules_are_judged_on_windows(solve):
    python = windows_python({"DLLs/_db.pyd": pe.module("_db", needs={"core.dll": "core_a"})})
    assert version_of("libcore", solve("win-64", [*windows_packages(), python], "python libcore")) == "1.0"


def test_the_environments_cxx_runtime_takes_the_place_of_the_systems(solve):
    def runtime(version, defines):
        return conda("vc14_runtime", version, {"msvcp140.dll": pe.library("msvcp140.dll", defines)})

    addon_package = addon("Lib/site-packages", ".pyd", pe.module(needs={"MSVCP140.dll": "_Cnd_new"}))
    packages = [*windows_packages(), addon_package, runtime("14.29", "_Cnd_old"), runtime("14.44", "_Cnd_old _Cnd_new")]
    assert solve("win-64", packages, "addon vc14_runtime").code == 0
    refusal = solve("win-64", packages, "addon vc14_runtime=14.29")
    assert (refusal.code, "_Cnd_new" in refusal.err) == (1, True)
