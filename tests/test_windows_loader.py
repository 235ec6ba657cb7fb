"""Each rule of the model of Windows' loader, on linked DLLs. CPython under Wine judges the same wheels."""

from typing import NamedTuple

import pytest

from kit import dll_graphs, real
from kit.pe import library, module, needs_pe_tools
from kit.wheels import wheel

pytestmark = needs_pe_tools
WINDOWS = "--platform=win_amd64", "--python-version=3.11"
ADDS_FOLDER = "os.add_dll_directory(os.path.join(here, 'libs'))"
RULES = []


class Case(NamedTuple):
    dists: list  # the first is `app`
    lacks: str | None = None  # the DLL or the symbol for which its import fails


def package(name, ext, files=None, requires=(), before=""):
    code = f"import {', '.join(['ctypes', 'os', *requires])}\nhere = os.path.dirname(__file__)\n{before}\n"
    contents = {"__init__.py": code + "from . import _ext\n", "_ext.pyd": ext} | (files or {})
    files = {f"{name}/{path}": data for path, data in contents.items()}
    return wheel(name, "1.0", files, requires, tag=dll_graphs.TAG)


def app(needs, files=None, **more):
    return package("app", module(needs=needs, delayed=more.pop("delayed", ())), files, **more)


def rule(case):
    """List a case. They all share one process under Wine, so no two may have a DLL of the same name."""
    RULES.append(case)


@rule
def a_dll_beside_the_module_is_found_in_any_case():
    return Case([app({"BESIDE.DLL": "f"}, {"Beside.dll": library(defines="f")})])


@rule
def the_case_of_a_symbol_matters():
    return Case([app({"cased.dll": "F"}, {"cased.dll": library(defines="f")})], "F")


@rule
def a_name_with_no_suffix_is_a_dlls():
    ext = module(needs={"bare.dll": "f"}).replace(b"bare.dll", b"bare\0\0\0\0")
    return Case([package("app", ext, {"bare.dll": library(defines="f")})])


@rule
def another_folder_is_not_searched():
    return Case([app({"apart.dll": "f"}, {"libs/apart.dll": library(defines="f")})], "apart.dll")


@rule
def path_is_not_searched():
    before = "os.environ['PATH'] += ';' + os.path.join(here, 'libs')"
    return Case([app({"onpath.dll": "f"}, {"libs/onpath.dll": library(defines="f")}, before=before)], "onpath.dll")


@rule
def an_added_folder_is_searched():
    return Case([app({"added.dll": "f"}, {"libs/added.dll": library(defines="f")}, before=ADDS_FOLDER)])


@rule
def a_folder_that_a_dependency_added_is_searched():
    core = package("core", module(), {"libs/shared.dll": library(defines="f")}, before=ADDS_FOLDER)
    return Case([app({"shared.dll": "f"}, requires=["core"]), core])


@rule
def the_modules_folder_comes_before_an_added_one():
    files = {"twice.dll": library(defines="g"), "libs/twice.dll": library(defines="f")}
    return Case([app({"twice.dll": "f"}, files, before=ADDS_FOLDER)], "f")


@rule
def the_modules_folder_serves_its_dlls_too():
    files = {"libs/upper.dll": library(defines="f", needs={"lower.dll": "g"}), "lower.dll": library(defines="g")}
    return Case([app({"upper.dll": "f"}, files, before=ADDS_FOLDER)])


@rule
def a_loaded_dll_is_found_by_its_name():
    core = package("core", module(needs={"loaded.dll": "f"}), {"loaded.dll": library(defines="f")})
    return Case([app({"loaded.dll": "f"}, requires=["core"]), core])


@rule
def a_loaded_dll_hides_the_one_beside_the_module():
    core = package("core", module(needs={"hiding.dll": "g"}), {"hiding.dll": library(defines="g")})
    return Case([app({"hiding.dll": "f"}, {"hiding.dll": library(defines="f")}, requires=["core"]), core], "f")


@rule
def a_dll_that_was_opened_by_its_path_is_found_by_its_name():
    before = "ctypes.CDLL(here + '/libs/opened.dll')"
    return Case([app({"opened.dll": "f"}, {"libs/opened.dll": library(defines="f")}, before=before)])


@rule
def a_symbol_in_another_dll_than_the_named_one_is_missing():
    files = {"named.dll": library(defines="g"), "other.dll": library(defines="f h")}
    return Case([app({"named.dll": "f", "other.dll": "h"}, files)], "f")


@rule
def an_ordinal_is_found():
    return Case([app({"numbered.dll": "#3"}, {"numbered.dll": library(defines="#1 #3")})])


@rule
def an_ordinal_in_a_gap_is_missing():
    return Case([app({"gapped.dll": "#2"}, {"gapped.dll": library(defines="#1 #3")})], "gapped.dll#2")


@rule
def a_forwarder_is_followed():
    files = {"front.dll": library(forwards={"f": "back.g"}), "back.dll": library(defines="g")}
    return Case([app({"front.dll": "f"}, files)])


@rule
def a_forwarder_needs_its_symbol():
    files = {"stale.dll": library(forwards={"f": "changed.g"}), "changed.dll": library(defines="h")}
    return Case([app({"stale.dll": "f"}, files)], "f")


@rule
def a_forwarder_needs_its_dll():
    return Case([app({"lone.dll": "f"}, {"lone.dll": library(forwards={"f": "gone.g"})})], "gone.dll")


@rule
def a_forwarder_that_is_not_used_needs_nothing():
    return Case([app({"idle.dll": "g"}, {"idle.dll": library(defines="g", forwards={"f": "gone.g"})})])


@rule
def a_delayed_dll_is_not_needed():
    return Case([app({}, delayed={"later.dll": "f"})])


@rule
def a_known_dll_is_the_systems_whatever_lies_nearer():
    return Case([app({"kernel32.dll": "GetTickCount"}, {"kernel32.dll": library(defines="f")})])


@rule
def a_dll_for_another_machine_is_passed_over():
    files = {"wide.dll": library(defines="f", arch="i686"), "libs/wide.dll": library(defines="f")}
    return Case([app({"wide.dll": "f"}, files, before=ADDS_FOLDER)])


@rule
def the_dll_of_another_python_is_missing():
    return Case([package("app", module(python="python39.dll"))], "python39.dll")


@pytest.mark.parametrize("make", RULES)
def test_the_model(make, check):
    case = make()
    outcome = check(case.dists, "--strict", *WINDOWS)
    (entry,) = (entry for entry in outcome.json["objects"] if entry["path"] == "app/_ext.pyd")
    assert entry["missing_symbols"] + entry["missing_libraries"] == ([case.lacks] if case.lacks else [])
    assert outcome.code == bool(case.lacks)


def test_wine_agrees_with_each_rule(tmp_path):
    cases = {make.__name__: make() for make in RULES}
    runs = [(real.unpack(case.dists, tmp_path / name), ["import app"]) for name, case in cases.items()]
    imports = {name: said == "ok" for name, (said,) in zip(cases, dll_graphs.under_wine(runs), strict=True)}
    assert imports == {name: not case.lacks for name, case in cases.items()}
