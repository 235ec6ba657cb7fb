"""The model of dyld, on compiled Mach-O files. No Mac judges them: each expectation follows from dyld's source."""

from pathlib import Path

import pytest

from kit import native
from kit.macho import library, module, needs_macho_tools, universal
from kit.wheels import wheel

pytestmark = needs_macho_tools
MACOS = "--platform=macosx_14_0_arm64", "--python-version=3.11"
INTEL = "--platform=macosx_14_0_x86_64", "--python-version=3.11"
CORE = "@rpath/libcore.dylib"


def package(name, ext, files=None, requires=(), version="1.0", before=""):
    contents = {f"{name}/__init__.py": f"{before}\nfrom . import _ext\n", f"{name}/_ext.cpython-311-darwin.so": ext}
    return wheel(name, version, contents | (files or {}), requires, tag="cp311-cp311-macosx_11_0_universal2")


def core(defines, version="1.0", **more):
    ext = module(needs=[CORE], rpath="@loader_path/lib", **more)
    return package("core", ext, {"core/lib/libcore.dylib": library(CORE, defines, **more)}, version=version)


def addon(uses, needs=None, **more):
    """As torch's extensions, it names its provider's library and has no path to it."""
    ext = module(uses=uses, needs={CORE: uses} if needs is None else needs, **more)
    return package("addon", ext, requires=["core"], before="import core")


@pytest.fixture
def lacks(check):
    """All that the modules of some wheels lack."""

    def run(*dists, target=MACOS):
        outcome = check(dists, *target)
        assert outcome.code in (0, 1), outcome.err
        objects = [entry for entry in outcome.json["objects"] if not entry["optional"]]
        return sorted({name for entry in objects for name in entry["missing_symbols"] + entry["missing_libraries"]})

    return run


def test_a_lock_moves_to_the_release_that_links(index, lock, abisolve):
    index.add(core("core_a core_b"), core("core_a", "2.0"), addon("core_b"))
    assert lock("addon", *MACOS).pins == {"addon": "1.0", "core": "1.0"}
    assert abisolve("check", "requirements.txt", "--strict").code == 0
    refusal = lock("addon\ncore==2.0", *MACOS)
    assert (refusal.code, "core_b" in refusal.err) == (1, True)


def test_a_symbol_that_moved_to_another_library_is_missing(lacks):
    def provider(**link):
        files = {"core/lib/libcore.dylib": library(CORE, "core_a", **link), "core/lib/libmore.dylib": more}
        return package("core", module(needs=[CORE], rpath="@loader_path/lib"), files)

    more = library("@rpath/libmore.dylib", "core_b")
    assert lacks(provider(needs=[more]), addon("core_b")) == ["core_b"]
    assert lacks(provider(reexports=[more]), addon("core_b")) == []


def test_weak_symbols_and_weak_libraries_may_be_absent(lacks):
    needs = {"needs": {CORE: "core_a core_b"}, "weak_needs": {"@rpath/libgone.dylib": "gone_a"}}
    assert lacks(core("core_a"), addon("core_a", weak="core_b gone_a", **needs)) == []


def test_a_loaded_library_is_known_by_its_install_name_and_not_by_its_file(lacks):
    files = {"core/lib/libcore.dylib": library("/build/libcore.dylib", "core_a")}
    renamed = package("core", module(needs=[CORE], rpath="@loader_path/lib"), files)
    assert lacks(renamed, addon("core_a")) == [CORE]
    assert lacks(renamed, addon("core_a", {"/build/libcore.dylib": "core_a"})) == []
    assert lacks(renamed, addon("core_a", rpath="@loader_path/../core/lib")) == []


def test_a_path_from_the_loader_is_followed_whatever_is_loaded(lacks):
    assert lacks(core("core_a"), addon("core_a", {"@loader_path/../core/lib/libcore.dylib": "core_a"})) == []
    moved = "@loader_path/../core/libcore.dylib"
    assert lacks(core("core_a"), addon("core_a", {moved: "core_a"})) == [moved]


def test_a_library_uses_the_search_paths_of_what_loads_it(lacks):
    inner = library("@rpath/libinner.dylib", "inner_a")
    outer = library("@loader_path/libouter.dylib", "outer_a", "inner_a", [inner])
    files = {"app/libouter.dylib": outer, "app/lib/libinner.dylib": inner}
    assert lacks(package("app", module(uses="outer_a", needs=[outer], rpath="@loader_path/lib"), files)) == []
    assert lacks(package("app", module(uses="outer_a", needs=[outer]), files)) == ["@rpath/libinner.dylib"]


def test_a_framework_has_no_suffix(lacks):
    name = "Core.framework/Versions/A/Core"
    ext = module(uses="core_a core_b", needs={f"@rpath/{name}": "core_a core_b"}, rpath="@loader_path/lib")
    assert lacks(package("app", ext, {f"app/lib/{name}": library(f"@rpath/{name}", "core_a")})) == ["core_b"]


def test_dynamic_lookup_sees_what_earlier_imports_loaded(lacks):
    assert lacks(core("core_a"), addon("core_a CFRelease", needs=())) == []
    assert lacks(core("core_a"), addon("core_b", needs=())) == ["core_b"]


def test_a_flat_namespace_may_take_any_c_symbol_from_the_system(lacks):
    ext = module(uses="malloc core_b", needs=[CORE], flat=True)
    assert lacks(core("core_a"), package("addon", ext, requires=["core"], before="import core")) == ["core_b"]


def test_a_framework_that_a_library_brings_may_have_a_symbol_that_names_no_library(lacks):
    def app(*needs):
        ext = module(uses="CPSSetProcessName", needs=[CORE], rpath="@loader_path")
        return package("app", ext, {"app/libcore.dylib": library(CORE, "core_a", needs=needs)})

    assert lacks(app("/System/Library/Frameworks/Cocoa.framework/Versions/A/Cocoa")) == []
    assert lacks(app()) == ["CPSSetProcessName"]


def test_a_symbol_of_a_later_python_is_missing(lacks):
    assert lacks(package("app", module(uses="PyLong_FromLong PyDict_GetItemRef"))) == ["PyDict_GetItemRef"]


def test_the_systems_libraries_are_trusted_and_homebrews_are_not(index, lock):
    system = {"/usr/lib/libc++.1.dylib": "a", "/System/Library/Frameworks/Metal.framework/Versions/A/Metal": "b"}
    brewed = module(uses="omp_a", needs={"@rpath/libomp.dylib": "omp_a"}, rpath=["/usr/lib", "/opt/homebrew/lib"])
    index.add(package("plain", module(uses="a b", needs=system)), package("brewed", brewed))
    assert "system requirement" not in lock("plain", "--strict", *MACOS).err
    assert "brew install libomp" in lock("brewed", *MACOS).err
    assert lock("brewed", "--strict", *MACOS).code == 1


def test_each_machine_has_its_own_slice(index, abisolve, lacks, tmp_path):
    slices = library(CORE, "core_a", arch="x86_64"), library(CORE, "core_b")
    ext = module(needs=[CORE], rpath="@loader_path/lib", arch="universal")
    dists = package("core", ext, {"core/lib/libcore.dylib": universal(*slices)}), addon("core_a", arch="universal")
    for _ in ("from the wheels", "from the cache"):
        assert (lacks(*dists), lacks(*dists, target=INTEL)) == (["core_a"], [])

    index.add(*dists)
    assert abisolve("crawl", "core", "addon", *MACOS, "--output=symbols").code == 0
    Path("pins.txt").write_text("core==1.0\naddon==1.0\n")
    index.log.clear()
    index.side_files = True
    indexed = "check", "pins.txt", "--symbol-index=symbols", "--cache-dir=empty"
    assert (abisolve(*indexed, *MACOS).code, abisolve(*indexed, *INTEL).code) == (1, 0)
    assert not [request for request in index.log if request.path.endswith(".whl")]


@pytest.mark.parametrize(
    ("ext", "message"),
    [(lambda: module(arch="x86_64"), "is built for x86_64"), (native.module, "it is not a Mach-O file")],
)
def test_a_module_for_another_machine_or_system_is_refused(check, ext, message):
    assert message in check([package("app", ext())], *MACOS).json["explanation"]


def test_a_later_minimum_system_is_a_warning(check):
    def messages(version):
        outcome = check([package("app", module(minimum_os=version))], *MACOS)
        assert outcome.code == 0
        return " ".join(fault["message"] for fault in outcome.json["faults"])

    assert "built for macOS 15.0" in messages("15.0")
    assert not messages("14.5")
