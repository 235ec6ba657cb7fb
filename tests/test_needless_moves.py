"""Releases that look broken and work must stay, and their look-alikes that do fail must not. Imports are the judge."""

from pathlib import Path

import pytest

from kit import real
from kit.native import SUFFIX, library, module
from kit.wheels import package, wheel

BY_VARIABLE = "from kernels import _ext as found\nctypes.CDLL(found.__file__, mode=ctypes.RTLD_GLOBAL)"


def kernels(version, defines):
    return package("kernels", version, module(defines=defines))


def search(before):
    return package("search", "2.0", module(uses="dot norm"), requires=["kernels"], before=before)


def test_a_dependency_that_is_opened_globally_through_a_variable(index, lock):
    index.add(kernels("1.0", "dot norm"), search(BY_VARIABLE), package("search", "1.0", module()))
    outcome = lock("search")
    assert outcome.pins == {"search": "2.0", "kernels": "1.0"}
    assert f"links only if code first opens kernels/_ext{SUFFIX} with RTLD_GLOBAL" in outcome.err
    assert outcome.runs("import search")


def test_that_dependency_moves_if_it_lacks_a_symbol(index, lock):
    index.add(kernels("1.0", "dot norm"), kernels("2.0", "dot"), search(BY_VARIABLE))
    outcome = lock("search")
    assert outcome.pins == {"search": "2.0", "kernels": "1.0"}
    assert outcome.runs("import search")


def test_a_guessed_global_library_that_does_not_mend_the_load_hides_no_symbol(check, tmp_path):
    dists = [kernels("2.0", "dot"), search("def unused(path):\n    ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)")]
    error = real.python("import search", real.unpack(dists, tmp_path / "site"))
    outcome = check(dists)
    entry = next(entry for entry in outcome.json["objects"] if entry["distribution"] == "search")
    assert sorted(entry["missing_symbols"]) == ["dot", "norm"]
    assert error.split("undefined symbol: ")[1].split()[0] in entry["missing_symbols"]
    assert "links only if" not in outcome.err


def test_code_that_opens_one_named_library_globally_excuses_nothing_else(index, lock, tmp_path):
    before = "import kernels\nctypes.CDLL(here + '/libown.so', ctypes.RTLD_GLOBAL)"
    files = {"search/libown.so": library("libown.so", "own")}
    broken = package("search", "2.0", module(uses="dot"), files, requires=["kernels"], before=before)
    dists = [kernels("1.0", "dot"), broken]
    assert "undefined symbol: dot" in real.python("import search", real.unpack(dists, tmp_path / "site"))
    index.add(*dists, package("search", "1.0", module()))
    assert lock("search").pins == {"search": "1.0"}


def test_a_dependency_that_nothing_opens_globally_supplies_nothing(index, lock):
    index.add(kernels("1.0", "dot norm"), search("import kernels"), package("search", "1.0", module()))
    assert lock("search").pins == {"search": "1.0"}


@pytest.mark.parametrize(("before", "version"), [("", "2.0"), ("def later():\n    import payload._hash", "1.0")])
def test_a_module_outside_every_package_counts_only_if_code_imports_it(before, version, index, lock):
    for number, uses in (("1.0", ""), ("2.0", "absent")):
        index.add(package("engine", number, module(), {f"payload/_hash{SUFFIX}": module("_hash", uses)}, before=before))
    outcome = lock("engine")
    assert outcome.pins == {"engine": version}
    assert outcome.runs("import engine")


@pytest.mark.parametrize(
    ("name", "before", "version"),
    [
        ("libhelper.so", "def libraries():\n    return ['libhelper.so']", "2.0"),
        (f"helper{SUFFIX}", "", "2.0"),
        ("libhelper.so", "ctypes.CDLL(here + '/libhelper.so')", "1.0"),
    ],
)
def test_an_under_linked_helper_is_judged_through_the_root_that_loads_it(name, before, version, index, lock):
    ext = module(needs=[name, "libbase.so"], rpath="$ORIGIN")
    for number, needs in (("1.0", ["libbase.so"]), ("2.0", [])):
        helper = library(name, uses="base_f", needs=needs, rpath="$ORIGIN")
        files = {f"stack/{name}": helper, "stack/libbase.so": library("libbase.so", "base_f")}
        index.add(package("stack", number, ext, files, before=before))
    outcome = lock("stack")
    assert outcome.pins == {"stack": version}
    assert outcome.runs("import stack")


def test_wheels_that_overwrite_each_other_and_work_get_a_warning(index, lock, abisolve):
    for name in ("vision", "vision-headless"):
        files = {"cv/__init__.py": "from . import _ext", f"cv/_ext{SUFFIX}": module(defines=name.replace("-", "_"))}
        index.add(wheel(name, "1.0", files))
    said = f"cv/_ext{SUFFIX} is also installed, with other contents, by vision"
    outcome = lock("vision\nvision-headless")
    assert said in outcome.err
    assert outcome.runs("import cv")
    python = real.environment(Path("env"), Path("requirements.txt"))
    for number, record in enumerate(Path("env").glob("lib/*/site-packages/*/RECORD")):  # the kit writes no hashes
        record.write_text(record.read_text().replace(".so,,", f".so,sha256={number},"))
    checked = abisolve("check", "--python", python)
    assert checked.code == 0
    assert said in checked.out + checked.err


def test_modules_that_would_use_two_copies_of_their_own_library_are_refused(index, lock):
    def toolkit(name, soname, modules):
        files = {f"viz/{stem}{SUFFIX}": module(stem, "state", [soname], rpath="$ORIGIN") for stem in modules}
        return wheel(
            name,
            "1.0",
            {
                "viz/__init__.py": f"from . import {', '.join(modules)}",
                f"viz/{soname}": library(soname, "state"),
                **files,
            },
        )

    index.add(toolkit("viz", "libviz-9.2.so", ["base", "web"]), toolkit("cad", "libviz-9-d641321e.2.so.9", ["base"]))
    outcome = lock("viz\ncad")
    assert outcome.code == 1
    assert f"viz/web{SUFFIX} shares libviz-9.2.so with modules that cad 1.0 overwrites" in outcome.err
