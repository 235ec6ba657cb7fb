"""How libraries are found."""

from kit.native import library, module
from kit.wheels import addon, core, package, wheel
from scenarios import CDLL, Case, app, scenario, shelf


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
