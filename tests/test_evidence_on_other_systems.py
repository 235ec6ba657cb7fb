"""The evidence beyond symbols, in files that were compiled for Windows and macOS."""

import json
import struct

import pytest

from kit import macho, native, pe, wine
from kit.wheels import wheel

pytestmark = [pe.needs_pe_tools, macho.needs_macho_tools]


class Windows:
    tag = "cp311-abi3-win_amd64"
    options = "--platform=win_amd64", "--python-version=3.11"
    suffix = pe.SUFFIX

    def module(self, python="", **more):
        return pe.module(needs={"python3.dll": python} | more.pop("needs", {}), **more)


class Macos:
    tag = "cp311-abi3-macosx_11_0_arm64"
    options = "--platform=macosx_14_0_arm64", "--python-version=3.11"
    suffix = ".abi3.so"

    def module(self, python="", **more):
        return macho.module(uses=python, **more)


WINDOWS, MACOS = Windows(), Macos()
on_both = pytest.mark.parametrize("system", [WINDOWS, MACOS], ids=["windows", "macos"])


def package(system, name, ext, version="1.0", requires=(), files=None):
    code = "".join(f"import {other}\n" for other in requires) + "from . import _ext\n"
    contents = {f"{name}/__init__.py": code, f"{name}/_ext{system.suffix}": ext}
    return wheel(name, version, contents | (files or {}), requires, tag=system.tag)


def lacking(outcome):
    """Each library that a lock leaves to the system and may not find there, with the projects that need it."""
    needs = outcome.json["system_requirements"]
    return {need["soname"]: need["distributions"] for need in needs if not need["present"]}


@on_both
@pytest.mark.parametrize(("core", "chosen"), [("core", "1.26.4"), ("_core", "2.1.0")])
def test_the_numpy_that_a_module_was_built_for(system, core, chosen, index, lock):
    for version, folder in (("1.26.4", "core"), ("2.1.0", "_core")):
        files = {f"numpy/{folder}/_multiarray_umath{system.suffix}": system.module(name="_multiarray_umath")}
        index.add(wheel("numpy", version, files, tag=system.tag))
    code = f'const char *texts[] = {{"numpy.{core}._multiarray_umath", "_ARRAY_API is NULL pointer"}};'
    index.add(package(system, "demo", system.module("PyImport_ImportModule", code=code), requires=["numpy"]))
    assert lock("demo", *system.options).pins["numpy"] == chosen


# What pybind11 leaves in a module. Its own headers need a C++ library, and there is none here for these systems.
BINDING = """
#ifdef _WIN32
class type_info;
void *virtuals[4] __asm__("??_7type_info@@6B@");
namespace std { using ::type_info; }
#define EXPORT extern "C" __declspec(dllexport)
#else
namespace std { class type_info; }
void *virtuals[4] __asm__("__ZTVN10__cxxabiv117__class_type_infoE");
#define EXPORT extern "C"
#endif
SCOPE { struct Shape { virtual void draw(); }; void Shape::draw() {} }
extern "C" { void *PyCapsule_New(const void *, const char *), *PyInstanceMethod_New(const void *); }
EXPORT void add_base(const void *type) { PyCapsule_New(type, "referenced unknown base type"); }
EXPORT void cast(const void *type) { PyInstanceMethod_New(type); }
EXPORT void bind(const void *type, const char *name) { PyCapsule_New(type, name); }
EXPORT void start() { using namespace shapes; PyCapsule_New(0, "__pybind11_internals_TAG__"); BODY }
"""
BASE, DERIVED, ALONE = 'bind(&typeid(Shape), "Shape");', "add_base(&typeid(Shape));", "cast(&typeid(Shape));"


def bound(system, body, tag, scope="namespace shapes"):
    source = BINDING.replace("BODY", body).replace("TAG", tag).replace("SCOPE", scope)
    if system is MACOS:
        return macho.compiled(source + "EXPORT void PyInit__ext() {}", ("-bundle",), language="c++")
    python = ("python3.dll", ("PyCapsule_New", "PyInstanceMethod_New"))
    return pe.compiled(source + "EXPORT void PyInit__ext() {}", against=(python,), language="c++")


@on_both
@pytest.mark.parametrize(
    ("body", "tag", "works"),
    [(DERIVED, "v5", True), (DERIVED, "v4", False), (ALONE, "v4", True), (BASE + DERIVED, "v4", True)],
    ids=["one registry", "two registries", "no base is named", "it binds the base itself"],
)
def test_a_base_class_must_be_in_the_same_registry(system, body, tag, works, check):
    user = package(system, "user", bound(system, body, "v5"), requires=["core"])
    outcome = check([user, package(system, "core", bound(system, BASE, tag))], *system.options)
    assert (outcome.code, "derives a class from Shape" in outcome.out) == (0 if works else 1, not works)


def test_classes_of_dlls_that_have_no_namespace_are_not_taken_for_one(check):
    scope = 'namespace shapes {} extern "C++"'
    user = package(WINDOWS, "user", bound(WINDOWS, DERIVED, "v5", scope), requires=["core"])
    assert check([user, package(WINDOWS, "core", bound(WINDOWS, BASE, "v4", scope))], *WINDOWS.options).code == 0


@on_both
@pytest.mark.parametrize(("is_tied", "chosen"), [(True, "2.8.0"), (False, "2.9.0")])
def test_an_extension_of_torch_is_held_to_the_series_that_it_records(system, is_tied, chosen, index, lock):
    if system is WINDOWS:
        name, cxx = "torch_cpu.dll", "?add@at@@YAXXZ"
        files = {f"torch/lib/{name}": pe.library(defines=f"{cxx} aoti_add")}
        torch_ext = system.module(needs={name: "aoti_add"})
    else:
        name, cxx = "@rpath/libtorch_cpu.dylib", "_ZN2at3addEv"
        files = {"torch/lib/libtorch_cpu.dylib": macho.library(name, f"{cxx} aoti_add")}
        torch_ext = system.module(needs=[name], rpath="@loader_path/lib")
    index.add(*(package(system, "torch", torch_ext, version, files=files) for version in ("2.8.0", "2.9.0")))
    symbol = cxx if is_tied else "aoti_add"
    ext = system.module("" if system is WINDOWS else symbol, needs={name: symbol})
    record = {"demo/cpp_lib.json": json.dumps({"version": {"torch": "2.8.0"}})}
    index.add(package(system, "demo", ext, requires=["torch"], files=record))
    assert lock("demo", *system.options).pins["torch"] == chosen


@pytest.mark.parametrize(("major", "warns"), [(8, True), (9, False)])
def test_a_provider_of_onnxruntime_that_wants_another_cudnn(check, major, warns):
    provider = {"onnxruntime/capi/onnxruntime_providers_cuda.dll": pe.library(needs={"cudnn64_9.dll": "cudnnCreate"})}
    cudnn = {f"nvidia/cudnn/bin/cudnn64_{major}.dll": pe.library(defines="cudnnCreate")}
    dists = [wheel("onnxruntime", files=provider), wheel("nvidia-cudnn-cu12", files=cudnn)]
    assert ("nvidia-cudnn-cu12 1.0 brings cudnn64_8.dll" in check(dists, *WINDOWS.options).err) == warns


def padded(data):
    """A file that is large enough to be taken for an executable."""
    return data + bytes(8 << 10)


def test_a_wrapper_needs_the_dlls_of_its_executable(index, lock):
    program = pe.library(needs={"KERNEL32.dll": "ExitProcess", "absent.dll": "f"}, delayed={"later.dll": "g"})
    files = {"tool/tool.exe": padded(program)}
    index.add(wheel("tool", files=files, tag=WINDOWS.tag))
    index.add(wheel("big", files={"big/tool.exe": padded(program), "big/code.py": "x = 1\n" * 20_000}, tag=WINDOWS.tag))
    assert lacking(lock("tool\nbig", "--json", *WINDOWS.options)) == {"absent.dll": ["tool"]}


def test_a_wrapper_needs_the_dylibs_of_its_executable(index, lock):
    brewed = "/opt/homebrew/lib/libpq.5.dylib"
    program = macho.library(needs=[brewed], weak_needs=["/opt/libweak.dylib"], arch="universal")
    index.add(wheel("tool", files={"tool/tool": padded(program)}, tag=MACOS.tag))
    assert lacking(lock("tool", "--json", *MACOS.options)) == {brewed: ["tool"]}


@pytest.mark.parametrize(
    ("platform", "needed"),
    [
        ("manylinux_2_28_x86_64", "libforglibc.so.1"),
        ("musllinux_1_2_x86_64", "libformusl.so.1"),
        ("win_amd64", "forwindows.dll"),
        ("macosx_14_0_x86_64", "/opt/libformacos.dylib"),
    ],
)
def test_only_the_executable_for_the_target_counts(platform, needed, index, lock):
    def elf(*needs):
        data = native.library(needs=needs, flags=["-nostdlib"])
        return data[:18] + struct.pack("<H", 62) + data[20:]  # x86-64, on whatever machine it was compiled

    programs = {
        "tool/glibc": elf("libc.so.6", "libforglibc.so.1"),
        "tool/musl": elf("libc.musl-x86_64.so.1", "libformusl.so.1"),
        "tool/windows.exe": pe.library(needs={"forwindows.dll": "f"}),
        "tool/macos": macho.library(needs=["/opt/libformacos.dylib"], arch="x86_64"),
        "tool/macos-arm": macho.library(needs=["/opt/libforarm.dylib"]),
    }
    index.add(wheel("tool", files={path: padded(data) for path, data in programs.items()}))
    assert lacking(lock("tool", "--json", f"--platform={platform}", "--python-version=3.11")) == {needed: ["tool"]}


BY_SYSTEM = """
if sys.platform == "win32":
    name = "libvips-42.dll"
elif platform.system() == "Darwin":
    name = "libvips.42.dylib"
else:
    name = "libvips.so.42"
ctypes.CDLL(name)
"""
SEARCHED = """
for name in ("magic",):
    if found := ctypes.util.find_library(name):
        break
else:
    raise OSError
ctypes.CDLL(found)
"""
# A module's code, and what it lacks on Windows and on macOS.
WAYS = [
    (BY_SYSTEM, "libvips-42.dll", "libvips.42.dylib"),
    (SEARCHED, "magic.dll", "libmagic.dylib"),
    ("if sys.platform.startswith('linux'):\n    ctypes.CDLL('libzbar.so.0')", None, None),
    ("if os.name == 'nt':\n    ctypes.WinDLL('msmpi.dll')", "msmpi.dll", None),
    ("if 'darwin' in sys.platform:\n    ctypes.CDLL('libsox.dylib')", None, "libsox.dylib"),
    ("if os.name == 'posix':\n    ctypes.CDLL(ctypes.util.find_library('sqlite3'))", None, None),
    ("ctypes.CDLL('kernel32.dll' if os.name == 'nt' else ctypes.util.find_library('c'))", None, None),
    ("try:\n    ctypes.CDLL(ctypes.util.find_library('cairo') or 'cairo')\nexcept OSError:\n    pass", None, None),
]


def opening(number, code):
    return wheel(f"way{number}", files={f"way{number}.py": f"import ctypes.util, os, platform, sys\n{code}\n"})


@on_both
def test_code_that_opens_a_library_is_followed_as_the_system_runs_it(system, index, lock):
    dists = [opening(number, way[0]) for number, way in enumerate(WAYS)]
    index.add(*dists)
    names = [way[1 if system is WINDOWS else 2] for way in WAYS]
    outcome = lock("\n".join(dist.name for dist in dists), "--json", *system.options)
    assert lacking(outcome) == {name: [dist.name] for name, dist in zip(names, dists, strict=True) if name}


def test_those_are_the_imports_that_fail_under_wine():
    script = "import ctypes.util, os, platform, sys\n"
    script += "".join(f"try:\n    exec({way[0]!r})\nexcept OSError:\n    print({way[1]!r})\n" for way in WAYS)
    assert wine.run_python(script).out.split() == [way[1] for way in WAYS if way[1]]


def test_a_library_that_a_wheel_brings_under_a_similar_name_is_not_asked_of_the_system(index, lock):
    brought = wheel("bin", files={"bin/libmagic64.dll": pe.library(defines="f")}, tag=WINDOWS.tag)
    index.add(opening(0, SEARCHED), brought)
    assert lacking(lock("way0\nbin", "--json", *WINDOWS.options)) == {}
