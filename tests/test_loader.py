"""Each rule of the loader model, on compiled wheels, against the real loader."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from kit import real
from kit.native import SUFFIX, compiled, library, module
from kit.wheels import addon, core, package, wheel

SCENARIOS = {}
EXT = f"app/_ext{SUFFIX}"
CDLL = "ctypes.CDLL(here + '/{}')"
GLOBAL = "ctypes.CDLL(here + '/{}', ctypes.RTLD_GLOBAL)"


@dataclass
class Case:
    dists: list
    lacks: str | None = None  # what the loader and the verdict both name; None if it links
    path: str = EXT
    code: str = "import app"
    exit_code: int | None = None
    rules: str = ""
    others: dict = field(default_factory=dict)  # the verdicts of other objects


def scenario(make):
    SCENARIOS[make.__name__] = make
    return make


def app(ext, files=None, **more):
    return package("app", "1.0", ext, files, **more)


def shelf(files, name="shelf"):
    """A wheel of libraries that its own import does not load."""
    return wheel(name, "1.0", {f"{name}/__init__.py": "VALUE = 1", **files})


def versioned(script, defines="f", **more):
    return library("libv.so", defines, script=script, **more)


def with_libv(linked, present, uses="f"):
    return [app(module(uses=uses, needs=[linked], rpath="$ORIGIN"), {"app/libv.so": present})]


@scenario
def provider_was_imported_first():
    return Case([core("1.0", "core_f"), addon("1.0", "core_f", name="app")])


@scenario
def provider_lacks_a_symbol():
    return Case([core("1.0", "core_f"), addon("1.0", "core_f core_g", name="app")], "core_g")


@scenario
def provider_has_another_soname():
    dists = [core("1.0", "f", "libcore.so.2"), addon("1.0", "f", name="app", soname="libcore.so.1")]
    return Case(dists, "libcore.so.1", exit_code=0)


@scenario
def provider_is_imported_but_not_declared():
    return Case([core("1.0", "core_f"), addon("1.0", "core_f", name="app", requires=())])


@scenario
def provider_is_two_dependencies_away():
    middle = wheel("middle", requires=["core"])
    return Case([core("1.0", "core_f"), middle, addon("1.0", "core_f", name="app", requires=["middle"])])


@scenario
def library_of_a_dependency_that_nothing_loads():
    ext = module(uses="f", needs=["libs.so"])
    return Case([shelf({"shelf/libs.so": library("libs.so", "f")}), app(ext, requires=["shelf"])], "libs.so")


@scenario
def dependency_opens_its_library_with_ctypes():
    opener = package("opener", files={"opener/libs.so": library("libs.so", "f")}, before=CDLL.format("libs.so"))
    return Case([opener, app(module(uses="f", needs=["libs.so"]), requires=["opener"], before="import opener")])


@scenario
def package_opens_the_library_of_a_dependency():
    user = app(module(uses="f", needs=["libs.so"]), requires=["shelf"], before=CDLL.format("../shelf/libs.so"))
    return Case([shelf({"shelf/libs.so": library("libs.so", "f")}), user])


@scenario
def origin_leads_into_another_wheel():
    ext = module(uses="f", needs=["libs.so"], runpath="${ORIGIN}/../shelf/lib")
    return Case([shelf({"shelf/lib/libs.so": library("libs.so", "f")}), app(ext)])


@scenario
def origin_passes_through_an_absent_folder():
    ext = module(uses="f", needs=["libs.so"], runpath="$ORIGIN/absent/../../shelf")
    return Case([shelf({"shelf/libs.so": library("libs.so", "f")}), app(ext, requires=["shelf"])], "libs.so")


def chain(**path):
    files = {"shelf/liba.so": library("liba.so", "a", "b", ["libb.so"], runpath=path.pop("inner", None))}
    lower = shelf({"lower/libb.so": library("libb.so", "b")}, "lower")
    return [shelf(files), lower, app(module(uses="a", needs=["liba.so"], **path), requires=["shelf", "lower"])]


@scenario
def rpath_is_inherited():
    return Case(chain(rpath="$ORIGIN/../shelf:$ORIGIN/../lower"), others={"shelf/liba.so": "links"})


@scenario
def runpath_is_not_inherited():
    return Case(chain(runpath="$ORIGIN/../shelf:$ORIGIN/../lower"), "libb.so", others={"shelf/liba.so": "fails"})


@scenario
def a_runpath_switches_off_the_inherited_rpath():
    return Case(chain(rpath="$ORIGIN/../shelf:$ORIGIN/../lower", inner="/nowhere"), "libb.so")


@scenario
def the_first_folder_on_the_path_wins():
    files = {"app/old/libs.so": library("libs.so"), "app/new/libs.so": library("libs.so", "f")}
    return Case([app(module(uses="f", needs=["libs.so"], rpath="$ORIGIN/old:$ORIGIN/new"), files)], "f")


@scenario
def a_library_for_another_machine_is_passed_over():
    good = library("libs.so", "f")
    files = {"app/other/libs.so": good[:18] + (243).to_bytes(2, "little") + good[20:], "app/own/libs.so": good}
    return Case([app(module(uses="f", needs=["libs.so"], rpath="$ORIGIN/other:$ORIGIN/own"), files)])


@scenario
def a_sibling_satisfies_through_its_soname():
    files = {"app/lib/anything.so": library("libs.so.1", "f")}
    return Case([app(module(uses="f", needs=["libs.so.1"]), files, before=CDLL.format("lib/anything.so"))])


@scenario
def a_sibling_does_not_satisfy_through_its_file_name():
    files = {"app/lib/libs.so.1": library("libother.so", "f")}
    return Case([app(module(uses="f", needs=["libs.so.1"]), files, before=CDLL.format("lib/libs.so.1"))], "libs.so.1")


@scenario
def a_vendored_copy_is_not_loaded_under_its_old_soname():
    files = {"app.libs/libs.1a2b3c4d.so.1": library("libs.so.1", "f")}
    return Case([app(module(uses="f", needs=["libs.so.1"]), files)], "libs.so.1", exit_code=0)


@scenario
def a_loaded_soname_beats_the_rpath():
    ext = module(uses="core_new", needs=["libcore.so"], rpath="$ORIGIN")
    files = {"app/libcore.so": library("libcore.so", "core_new")}
    return Case([core("1.0", "core_old"), app(ext, files, requires=["core"], before="import core")], "core_new")


@scenario
def a_symbol_comes_from_anywhere_in_the_closure():
    files = {"app/liba.so": library("liba.so", needs=["libb.so"]), "app/libb.so": library("libb.so", "f")}
    return Case([app(module(uses="f", needs=["liba.so"], rpath="$ORIGIN"), files)])


@scenario
def a_local_library_does_not_mend_under_linking():
    return Case([core("1.0", "sgemm_"), app(module(uses="sgemm_"), requires=["core"], before="import core")], "sgemm_")


def blas(before):
    provider = package("blas", files={"blas/libblas.so": library("libblas.so", "sgemm_")}, before=before)
    return [provider, app(module(uses="sgemm_"), requires=["blas"], before="import blas")]


@scenario
def a_global_library_mends_under_linking():
    return Case(blas(GLOBAL.format("libblas.so")))


@scenario
def a_library_that_ctypes_opens_is_local():
    return Case(blas(CDLL.format("libblas.so")), "sgemm_")


@scenario
def a_rule_tells_what_the_code_hides():
    rules = '[[package]]\nnames = ["blas"]\npreload-global = ["blas/libbl*.so"]'
    return Case(blas("ctypes.CDLL(here + '/os.salbbil'[:0:-1].join(['/', '']), 256)"), rules=rules)


@scenario
def a_wheel_loads_its_own_sibling_globally():
    files = {"app/libs.so": library("libs.so", "f")}
    return Case([app(module(uses="f"), files, before=GLOBAL.format("libs.so"))])


@scenario
def setdlopenflags_makes_modules_global():
    before = "import sys; sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)"
    provider = package("base", ext=module(defines="base_f"), before=before)
    return Case([provider, app(module(uses="base_f"), requires=["base"], before="import base")])


@scenario
def a_helper_is_judged_in_the_scope_of_its_root():
    files = {"app/libhelper.so": library("libhelper.so", uses="from_root")}
    ext = module(defines="from_root", needs=["libhelper.so"], rpath="$ORIGIN")
    return Case([app(ext, files)], others={"app/libhelper.so": "links"})


@scenario
def a_helper_is_judged_in_the_scope_of_each_root():
    files = {
        "app/libhelper.so": library("libhelper.so", uses="from_root"),
        f"app/_two{SUFFIX}": module("_two", needs=["libhelper.so"], rpath="$ORIGIN"),
    }
    dists = [
        app(module(defines="from_root", needs=["libhelper.so"], rpath="$ORIGIN"), files, before="from . import _two")
    ]
    return Case(dists, "from_root", f"app/_two{SUFFIX}", others={EXT: "links"})


@scenario
def libraries_that_need_each_other():
    files = {
        "app/liba.so": library("liba.so", "a", "b", ["libb.so"]),
        "app/libb.so": library("libb.so", "b", "a", ["liba.so"]),
    }
    return Case([app(module(uses="a", needs=["liba.so"], rpath="$ORIGIN"), files)])


@scenario
def a_weak_import_may_stay_unbound():
    return Case([app(module(weak="absent"))])


@scenario
def an_import_that_no_relocation_uses():
    return Case([app(module(flags=["-Wl,-u,absent"]))])


@scenario
def a_missing_data_symbol():
    return Case([app(module(code="extern int absent_data; int *pointer = &absent_data;"))], "absent_data")


@scenario
def a_hidden_symbol_is_not_exported():
    hidden = library("libv.so", code='__attribute__((visibility("hidden"))) int f(void) { return 1; }')
    return Case(with_libv("libv.so", hidden), "f")


@scenario
def a_function_that_the_interpreter_lacks():
    return Case([app(module(uses="PyList_New PyNothing_Like_It"))], "PyNothing_Like_It")


@scenario
def only_the_old_hash_table():
    return Case(with_libv("libv.so", library("libv.so", "f", flags=["-Wl,--hash-style=sysv"])))


@scenario
def versions_match():
    return Case(with_libv(versioned("V1 { f; };"), versioned("V1 { f; }; V2 { g; };", "f g")))


@scenario
def a_version_node_is_missing():
    return Case(with_libv(versioned("V2 { f; };"), versioned("V1 { f; };")), "V2")


@scenario
def a_symbol_has_only_another_version():
    return Case(with_libv(versioned("V2 { f; };"), versioned("V1 { f; }; V2 { g; };", "f g")), "f")


@scenario
def the_provider_defines_no_versions():
    return Case(with_libv(versioned("V1 { f; };"), library("libv.so", "f", "getpid")))


@scenario
def the_provider_has_no_version_table_at_all():
    return Case(with_libv(versioned("V1 { f; };"), compiled("int f(void) { return 1; }", ("-nostdlib",))), "")


@scenario
def an_unversioned_export_satisfies_a_versioned_import():
    return Case(with_libv(versioned("V1 { f; };"), versioned("V1 { g; };", "f g")))


@scenario
def an_unversioned_import_binds_to_the_default():
    return Case(with_libv("libv.so", versioned("V1 { g; }; V2 { f; };", "f g")))


def hidden_at(node):
    return versioned("V1 { g; }; V2 { h; };", "old g h", code=f'__asm__(".symver old, f@{node}");')


@scenario
def an_unversioned_import_binds_to_the_oldest_though_hidden():
    return Case(with_libv("libv.so", hidden_at("V1")))


@scenario
def an_unversioned_import_does_not_bind_to_a_later_hidden_version():
    return Case(with_libv("libv.so", hidden_at("V2")), "f")


@scenario
def a_versioned_import_binds_to_a_hidden_version():
    return Case(with_libv(versioned("V2 { f; };"), hidden_at("V2")))


@scenario
def the_host_lacks_a_version_node():
    future = library("libm.so.6", "cos", script="GLIBC_9.9 { cos; };", flags=["-fno-builtin"])
    return Case([app(module(uses="cos", needs=[future], flags=["-fno-builtin"]))], "GLIBC_9.9")


def bundling(name, defines, uses):
    ext = module(uses=uses, needs=["libshared.so.1"], rpath="$ORIGIN")
    return package(name, "1.0", ext, {f"{name}/libshared.so.1": library("libshared.so.1", defines)})


@scenario
def one_soname_in_two_wheels_that_disagree():
    return Case([bundling("app", "f g", "g"), bundling("rival", "f", "f")], "g", code="import rival, app")


@scenario
def one_soname_in_two_wheels_that_agree():
    return Case([bundling("app", "f g", "f"), bundling("rival", "f h", "f")], code="import rival, app")


@scenario
def one_soname_where_the_rival_opens_it_with_ctypes():
    files = {"rival/libshared.so.1": library("libshared.so.1", "f")}
    rival = package("rival", files=files, before=CDLL.format("libshared.so.1"))
    return Case([bundling("app", "f g", "g"), rival], "g", code="import rival, app")


@scenario
def one_path_in_two_wheels():
    ext = module(uses="g", needs=["libs.so"], rpath="$ORIGIN/../common")
    rival = wheel("rival", files={"common/libs.so": library("libs.so", "f")})
    return Case([app(ext, {"common/libs.so": library("libs.so", "f g")}), rival], "g")


@scenario
def a_library_that_the_code_opens_is_required():
    dists = [app(None, {"app/libops.so": library("libops.so", uses="absent")}, before=CDLL.format("libops.so"))]
    return Case(dists, "absent", "app/libops.so")


@scenario
def a_library_that_the_code_opens_by_a_bare_word():
    before = "def load(name):\n    return ctypes.CDLL(f'{here}/{name}.so')\nload('image')"
    return Case([app(None, {"app/image.so": library(uses="absent")}, before=before)], "absent", "app/image.so")


@scenario
def a_library_that_the_code_opens_by_a_pattern():
    before = "import glob\nfor path in glob.glob(here + '/*.so'): ctypes.CDLL(path)"
    return Case([app(None, {"app/ops.so": library(uses="absent")}, before=before)], "absent", "app/ops.so")


@scenario
def the_libraries_of_a_wheel_with_nothing_else_are_required():
    only = wheel("only", files={"only/__init__.py": "", "only/lib/libo.so": library("libo.so", uses="absent")})
    return Case([only], "absent", "only/lib/libo.so", "import ctypes; ctypes.CDLL(sys.path[0] + '/only/lib/libo.so')")


@scenario
def a_stray_library_is_optional():
    files = {"app/libtest.so": library(uses="absent"), "app/tests/test_it.py": "CDLL('libtest.so')"}
    return Case([app(module(), files, before="# libtest.so is for the tests")], others={"app/libtest.so": "fails"})


@scenario
def a_module_for_another_interpreter_is_optional():
    other = "app/_ext.cpython-35m-x86_64-linux-gnu.so"
    return Case([app(module(), {other: module(uses="PyGone")})], others={other: "fails"})


@scenario
def a_system_library_is_no_fault_and_explains_its_symbols():
    return Case([app(module(uses="thing_open", needs=["libthing.so.3"]))], "libthing.so.3", exit_code=0)


@scenario
def a_system_library_does_not_explain_the_providers_symbols():
    ext = module(uses="core_g thing_open", needs=["libcore.so", "libthing.so.3"])
    return Case([core("1.0", "core_f"), app(ext, requires=["core"], before="import core")], "libthing.so.3")


@scenario
def one_of_several_sets_must_link():
    files = {
        "app/libff4.so": library(uses="absent"),
        "app/libff5.so": library(),
        "app/libff6.so": library(needs=["libno.so"]),
    }
    before = "for n in 6, 5, 4:\n    try: ctypes.CDLL(f'{here}/libff{n}.so'); break\n    except OSError: pass"
    rules = "[[package]]\nnames = ['app']\none-of = 'app/libff(\\d)\\.so'"
    return Case([app(None, files, before=before)], path="app/libff5.so", rules=rules, others={"app/libff4.so": "fails"})


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_verdict_is_the_loaders(name, check, tmp_path):
    case = SCENARIOS[name]()
    Path("rules.toml").write_text(f"format = 1\n{case.rules}\n")
    error = real.python(case.code, real.unpack(case.dists, tmp_path / "site"))
    assert (error is None) == (case.lacks is None), error

    for dists in (case.dists, case.dists[::-1]):
        outcome = check(dists, "--rules", "rules.toml")
        entries = {entry["path"]: entry for entry in outcome.json["objects"]}
        entry = entries[case.path]
        assert entry["verdict"] == ("fails" if error else "links")
        assert outcome.code == (int(bool(error)) if case.exit_code is None else case.exit_code)
        assert {path: entries[path]["verdict"] for path in case.others} == case.others
        if case.lacks:
            named = entry["missing_symbols"] + entry["missing_libraries"] + entry["missing_versions"]
            assert case.lacks in error
            assert case.lacks in [text.partition("@")[0] for text in named]


@pytest.mark.parametrize(("kind", "links"), [("rpath", False), ("runpath", True)])
def test_ld_library_path_comes_between_rpath_and_runpath(kind, links, check, tmp_path, monkeypatch):
    (tmp_path / "host").mkdir()
    (tmp_path / "host/libs.so").write_bytes(library("libs.so", "f"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "host"))
    dists = [app(module(uses="f", needs=["libs.so"], **{kind: "$ORIGIN"}), {"app/libs.so": library("libs.so")})]
    assert (real.python("import app", real.unpack(dists, tmp_path / "site")) is None) == links
    assert check(dists).code == (not links)


def test_a_toolkit_on_this_machine_counts_only_when_asked_for(check, tmp_path, monkeypatch):
    (tmp_path / "libcudart.so.99").write_bytes(library("libcudart.so.99", "cudaFree"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    dists = [app(module(uses="cudaFree", needs=["libcudart.so.99"]))]
    assert check(dists).json["objects"][0]["missing_libraries"] == ["libcudart.so.99"]
    assert check(dists, "--host-toolkit").json["objects"][0]["verdict"] == "links"


def test_data_folders_are_mapped_to_where_they_are_installed(check, tmp_path):
    files = {
        f"app-1.0.data/platlib/{EXT}": module(uses="f", needs=["libs.so"], rpath="$ORIGIN/../../.."),
        "app/__init__.py": "from . import _ext",
    }
    dists = [
        wheel("app", files=files),
        wheel("shelf", files={"shelf-1.0.data/data/lib/libs.so": library("libs.so", "f")}),
    ]
    verdicts = {entry["path"]: entry["verdict"] for entry in check(dists).json["objects"]}
    assert verdicts == {EXT: "links", "../../../lib/libs.so": "links"}
    python = real.environment(tmp_path / "env", "pins.txt")
    assert real.python("import app", python.parents[1] / f"lib/python3.{sys.version_info.minor}/site-packages") is None


def test_a_module_that_exists_only_for_another_interpreter_is_a_fault(check, tmp_path):
    files = {"app/__init__.py": "from . import _ext", "app/_ext.cpython-35m-x86_64-linux-gnu.so": module()}
    dists = [wheel("app", files=files)]
    assert "ImportError" in real.python("import app", real.unpack(dists, tmp_path / "site"))
    assert "for another interpreter" in check(dists).json["faults"][0]["message"]
    files["app/__init__.py"] = "try:\n    from . import _ext\nexcept ImportError:\n    pass"
    assert check([wheel("app", files=files)]).code == 0


def test_a_corrupt_object_is_unknown_and_fails_only_under_strict(check):
    dists = [app(module()[:1000])]
    outcome = check(dists)
    assert (outcome.code, outcome.json["objects"][0]["verdict"]) == (0, "unknown")
    assert f"{EXT} cannot be read: it is cut short" in outcome.err
    assert check(dists, "--strict").code == 1


@pytest.mark.parametrize("has", ["core_f", "core_g"])
def test_an_installed_environment_is_judged_without_running_it(has, abisolve, tmp_path):
    trap = wheel("trap", files={"trap.pth": f"import os; os.mkdir({str(tmp_path / 'ran')!r})"})
    dists = [core("1.0", has), addon("1.0", "core_f"), trap]
    Path("pins.txt").write_text("".join(f"{dist.save(tmp_path)}\n" for dist in dists))
    outcome = abisolve("check", "--python", real.environment(tmp_path / "env", "pins.txt"), "--json")
    entry = next(entry for entry in outcome.json["objects"] if entry["distribution"] == "addon")
    assert (outcome.code, entry["missing_symbols"]) == ((0, []) if has == "core_f" else (1, ["core_f"]))
    assert not (tmp_path / "ran").exists()
