"""How symbols and their versions bind."""

from kit.native import SUFFIX, compiled, library, module
from kit.wheels import core, package
from scenarios import CDLL, EXT, GLOBAL, Case, app, scenario


def versioned(script, defines="f", **more):
    return library("libv.so", defines, script=script, **more)


def with_libv(linked, present, uses="f"):
    return [app(module(uses=uses, needs=[linked], rpath="$ORIGIN"), {"app/libv.so": present})]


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


@scenario
def no_symbol_is_bound_in_the_provider_that_has_no_version_table():
    linked = versioned("V1 { global: f; };")
    ext = module(weak="f", needs=[linked], rpath="$ORIGIN")
    return Case([app(ext, {"app/libv.so": library("libv.so", "g", flags=["-nostdlib"])})])
