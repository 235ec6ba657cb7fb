"""Wheels that clash, and which objects count."""

from kit.native import library, module
from kit.wheels import core, package, wheel
from scenarios import CDLL, Case, app, scenario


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


@scenario
def a_dependency_is_always_imported_first_and_its_soname_wins():
    libraries = {"app/libcore.so": library("libcore.so", "stale")}
    ext = module(uses="core_f", needs=["libcore.so"], rpath="$ORIGIN")
    return Case([core("1.0", "core_f"), app(ext, libraries, requires=["core"], before="import core")])


@scenario
def a_rival_that_imports_the_package_first_cannot_take_its_soname():
    rival = core("1.0", "other", name="rival", requires=["app"], before="import app")
    ext = module(uses="own", needs=["libcore.so"], rpath="$ORIGIN")
    return Case([app(ext, {"app/libcore.so": library("libcore.so", "own")}), rival], code="import rival, app")


@scenario
def an_opened_library_relies_on_a_dependency_that_the_module_has_a_path_to():
    ext = module(needs=["libcore.so"], rpath="$ORIGIN/../core/lib")
    libraries = {"app/libown.so": library("libown.so", needs=["libcore.so"])}
    before = f"import core\n{CDLL.format('libown.so')}"
    return Case([core("1.0", "core_f"), app(ext, libraries, requires=["core"], before=before)], path="app/libown.so")


@scenario
def the_code_picks_one_of_its_libraries_by_a_number():
    files = {"app/libaddon_core1.so": library(uses="gone"), "app/libaddon_core2.so": library()}
    before = "number = 2\nctypes.CDLL(f'{here}/libaddon_core{number}.so')"
    return Case(
        [app(None, files, before=before)], path="app/libaddon_core2.so", others={"app/libaddon_core1.so": "fails"}
    )


@scenario
def the_code_opens_all_its_numbered_libraries():
    files = {"app/libaddon_part1.so": library(uses="gone"), "app/libaddon_part2.so": library()}
    before = "import glob\nfor path in glob.glob(here + '/libaddon_part*.so'): ctypes.CDLL(path)"
    return Case([app(None, files, before=before)], "gone", path="app/libaddon_part1.so")
