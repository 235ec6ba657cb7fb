"""Each rule of the model of musl's loader, on compiled wheels, against the real loader."""

import pytest

from kit import musl, native, real
from kit.wheels import wheel

MUSL = f"--platform={musl.PLATFORM}", "--python-version=3.11"


def library(soname=None, defines="", **more):
    return native.library(soname, defines, flags=["-nostdlib"], **more)


def module(uses="", needs=(), **more):
    return native.module(uses=uses, needs=needs, flags=["-nostdlib"], **more)


def package(name, ext, files=None, requires=(), before=""):
    code = f"import {', '.join(['ctypes', 'os', *requires])}\nhere = os.path.dirname(__file__)\n{before}\n"
    contents = {"__init__.py": code + "from . import _ext\n", f"_ext{musl.SUFFIX}": ext} | (files or {})
    return wheel(name, "1.0", {f"{name}/{path}": data for path, data in contents.items()}, requires, tag=musl.TAG)


@pytest.fixture
def lacks(check, tmp_path):
    """What the module of `app` lacks. The real loader must fail on just that."""

    def run(*dists):
        outcome = check(dists, "--strict", *MUSL)
        (entry,) = (entry for entry in outcome.json["objects"] if entry["path"] == f"app/_ext{musl.SUFFIX}")
        named = [name.partition("@")[0] for name in entry["missing_symbols"] + entry["missing_libraries"]]
        error = musl.python("import app", real.unpack(dists, tmp_path / "site"))
        assert (outcome.code, bool(error)) == (bool(named), bool(named)), error
        assert all(f" {name}: " in error for name in named)
        return named

    return run


def test_a_runpath_serves_the_libraries_below_too(lacks):
    files = {"lib/liba.so": library("liba.so", "f", uses="g", needs=["libb.so"]), "lib/libb.so": library(defines="g")}
    assert lacks(package("app", module("f", ["liba.so"], runpath="$ORIGIN/lib"), files)) == []


def test_a_runpath_does_not_switch_off_the_rpath_of_a_loader(lacks):
    first = library("liba.so", "f", uses="g", needs=["libb.so"], runpath="$ORIGIN/nowhere")
    files = {"lib/liba.so": first, "lib/libb.so": library(defines="g")}
    assert lacks(package("app", module("f", ["liba.so"], rpath="$ORIGIN/lib"), files)) == []


def test_a_search_path_with_another_token_than_origin_is_dropped_whole(lacks):
    ext = module("f", ["liba.so"], runpath="$ORIGIN:$LIB")
    assert lacks(package("app", ext, {"liba.so": library("liba.so", "f")})) == ["liba.so"]


def test_a_library_that_a_search_found_is_known_by_its_file_name(lacks):
    core = package("core", module(needs=["liba.so"], runpath="$ORIGIN"), {"liba.so": library("libother.so", "f")})
    assert lacks(package("app", module("f", ["liba.so"]), requires=["core"]), core) == []


def test_a_soname_is_no_name_of_a_loaded_library(lacks):
    core = package("core", module(needs=["liba.so"], runpath="$ORIGIN"), {"liba.so": library("libother.so", "f")})
    assert lacks(package("app", module("f", ["libother.so"]), requires=["core"]), core) == ["libother.so"]


def test_a_library_that_was_opened_by_its_path_is_not_known_by_name(lacks):
    files, before = {"lib/liba.so": library("liba.so", "f")}, "ctypes.CDLL(here + '/lib/liba.so')"
    assert lacks(package("app", module("f", ["liba.so"]), files, before=before)) == ["liba.so"]


@pytest.mark.parametrize(("mode", "missing"), [("ctypes.RTLD_GLOBAL", []), ("ctypes.RTLD_LOCAL", ["f"])])
def test_a_global_library_serves_later_modules(lacks, mode, missing):
    files, before = {"liba.so": library("liba.so", "f")}, f"ctypes.CDLL(here + '/liba.so', {mode})"
    assert lacks(package("app", module("f"), files, before=before)) == missing


@pytest.mark.parametrize("name", ["libc.so.6", "libm.so.6", "libpthread.so.0", "libc.musl-x86_64.so.1"])
def test_musl_is_all_parts_of_the_c_library(lacks, name):
    assert lacks(package("app", module("fflush", [library(name, "fflush")]))) == []


def test_a_symbol_that_only_glibc_has_is_missing(lacks):
    assert lacks(package("app", module("fcloseall", [library("libc.so.6", "fcloseall")]))) == ["fcloseall"]


def test_the_version_that_an_import_asks_for_is_ignored(lacks):
    old, new = (library("liba.so", "f", script=f"{version} {{ f; }};") for version in ("V1", "V2"))
    assert lacks(package("app", module("f", [new], runpath="$ORIGIN"), {"liba.so": old})) == []


def test_an_export_that_is_not_the_default_version_is_not_seen(lacks):
    hidden = library("liba.so", "own", code='__asm__(".symver own,f@V1");', script="V1 { };")
    assert lacks(package("app", module("f", ["liba.so"], runpath="$ORIGIN"), {"liba.so": hidden})) == ["f"]


def test_a_weak_import_may_stay_unbound(lacks):
    assert lacks(package("app", module(weak="f"))) == []
