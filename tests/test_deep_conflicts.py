"""Worlds that are too large to judge in full, with compiled wheels. benchmarks/scaling.py has them at full size."""

import random
import runpy
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from resolvelib import BaseReporter, ResolutionImpossible, Resolver

import abisolve
from abisolve.packages.stored import StoredPackage
from kit import torches, worlds
from kit.native import library, module
from kit.wheels import addon, core, package, wheel

WORLDS = {
    "abandoned": lambda: worlds.abandoned(33, 4),
    "transitive": lambda: worlds.abandoned(33, 4, through=True),
    "chain": lambda: worlds.chain(5, 8),
    "libraries": lambda: worlds.chain(6, 8, modules=False),
    "two-frameworks": lambda: worlds.two_frameworks(10, 3),
    "lost-symbol": lambda: worlds.lost_symbol(20),
}


@pytest.fixture(autouse=True)
def _few_judgments(monkeypatch):
    """Far too few to try combinations."""
    monkeypatch.setattr("abisolve.resolve.learning.MAX_CHECKS", 10)
    monkeypatch.setattr("abisolve.resolve.learning.MAX_PAIRS", 100)


def releases(world):
    return {name: f"{number}.0" for name, number in world.answer.items()}


@pytest.mark.parametrize("name", WORLDS)
def test_a_deep_conflict_has_its_answer_and_that_imports(name, index, lock):
    world = WORLDS[name]()
    index.add(*world.dists)
    outcome = lock(world.request)
    assert outcome.pins == releases(world)
    assert outcome.runs(f"import {', '.join(world.answer)}")
    assert lock(world.request, "-U", "--offline").pins == releases(world)


@pytest.mark.parametrize("form", [{"depth": 11}, {"depth": 5, "direct": True, "versioned": True}])
def test_a_chain_that_loads_by_imports_takes_three_whole_sets(form, index, lock, monkeypatch):
    """With eleven projects, the order of their names is not that of the chain."""
    monkeypatch.setattr("abisolve.resolve.learning.MAX_CHECKS", 3)
    monkeypatch.setattr("abisolve.resolve.learning.FEW_COMBINATIONS", 0)
    world = worlds.imported_chain(releases=2, **form)
    index.add(*world.dists)
    outcome = lock(world.request)
    assert outcome.pins == releases(world)
    assert outcome.runs("import link0")


def test_a_refusal_speaks_of_ranges_and_its_hint_works(index, lock):
    world = worlds.abandoned(33, 4)
    index.add(*world.dists)
    said = lock(f"ext0>=10\n{world.request}").err
    assert "no versions of old, ext0 and frame that the request allows link together" in said
    assert "it also fails with frame 4.0 to 32.0 (29 versions)" in said
    assert "ext0 10.0 to 21.0 (12 versions)" in said
    assert "write ext0==2.0 at requirements.in:1" in said
    assert len(said.splitlines()) <= 10
    assert lock(f"ext0==2.0\n{world.request}").pins == releases(world)


def test_a_scan_needs_little_beyond_its_first_partner(index, lock, monkeypatch):
    monkeypatch.setenv("ABISOLVE_NO_READ_AHEAD", "1")
    index.add(*(worlds.framework("frame", n) for n in range(1, 41)), worlds.extension("ext", 1, frame=30))
    assert lock("ext").pins["frame"] == "32.0"
    read = {request.path for request in index.log if request.path.endswith(".whl") and "frame-" in request.path}
    assert 9 <= len(read) <= 12


_FAIL = "namespace c10 {{ struct Error {{ Error({0}); }}; Error::Error({0}) {{}} void fail({0}) {{}} }}"
_WEIGHT = random.Random(1).randbytes(300_000)  # a smaller wheel is fetched whole, and all of it is read


def _torch(version, parameter, in_cpu_library="", more=()):
    """A release whose libc10.so has `c10::fail` and a constructor with this parameter."""
    c10 = library("libc10.so", code=_FAIL.format(parameter) if parameter else "", language="c++")
    path = "$ORIGIN:$ORIGIN/../../nvidia/cuda/lib"
    needs = [c10, "libcudart.so.12", *more]
    cpu = library("libtorch_cpu.so", needs=needs, rpath=path, code=in_cpu_library, language="c++")
    files = {"torch/lib/libc10.so": c10, "torch/lib/libtorch_cpu.so": cpu + _WEIGHT}
    return torches.torch(version, files=files, requires=[f"nvidia-cuda-runtime-cu12=={version}"])


def _text(call="c10::Error error(1)", requires=("torch",)):
    code = f"namespace c10 {{ struct Error {{ Error(int); }}; void fail(int); }} void call() {{ {call}; }}"
    ops = library("libops.so", needs=["libc10.so", "libtorch_cpu.so"], code=code, language="c++")
    ext = module(needs=[ops], rpath="$ORIGIN")
    return package("text", "1.0", ext, {"text/libops.so": ops}, requires, before=f"import {', '.join(requires)}")


def _toolkit(versions):
    files = {"nvidia/cuda/lib/libcudart.so.12": library("libcudart.so.12") + _WEIGHT}
    return [wheel("nvidia-cuda-runtime-cu12", version, files) for version in versions]


def test_a_torch_is_ruled_out_by_its_smallest_library_and_without_its_toolkit(index, lock, monkeypatch):
    monkeypatch.setenv("ABISOLVE_NO_READ_AHEAD", "1")
    monkeypatch.setattr("abisolve.resolve.learning.FEW_COMBINATIONS", 0)
    asked, original = [], StoredPackage.object
    monkeypatch.setattr(StoredPackage, "object", lambda *args: asked.append(args) or original(*args))
    versions = [f"2.{minor}" for minor in range(6)]
    index.add(_text(), *_toolkit(versions), *(_torch(version, "long") for version in versions[2:]))
    # A probe shows nothing of a release that needs one more library, so 2.1 has to be judged as a pair.
    index.add(_torch("2.1", "long", more=["libnvToolsExt.so.1"]), _torch("2.0", "int"))
    outcome = lock("text")
    assert outcome.pins["torch"] == "2.0"
    assert outcome.runs("import text")
    # Of the releases between, only the last is read, to confirm the others.
    assert {wheel.version for wheel, path in asked if path.endswith("libtorch_cpu.so")} == {"2.5", "2.1", "2.0"}
    assert "2.5" not in {wheel.version for wheel, path in asked if path.endswith("libcudart.so.12")}


@pytest.mark.parametrize(("call", "left"), [("c10::Error error(1)", ""), ("c10::fail(1)", "long")])
def test_what_has_moved_to_another_library_of_torch_is_found(call, left, index, lock, monkeypatch):
    monkeypatch.setattr("abisolve.resolve.learning.FEW_COMBINATIONS", 0)
    releases = _torch("2.2", "long"), _torch("2.1", left, _FAIL.format("int")), _torch("2.0", "int")
    index.add(_text(call), *_toolkit(["2.2", "2.1", "2.0"]), *releases)
    assert lock("text").pins["torch"] == "2.1"


def test_a_constructor_that_has_left_its_siblings_is_found(index, lock, monkeypatch):
    monkeypatch.setattr("abisolve.resolve.learning.FEW_COMBINATIONS", 0)
    releases = _torch("2.2", "long"), _torch("2.1", "long", _FAIL.format("int")), _torch("2.0", "int")
    index.add(_text(), *_toolkit(["2.2", "2.1", "2.0"]), *releases)
    outcome = lock("text")
    assert outcome.pins["torch"] == "2.1"
    assert outcome.runs("import text")


def test_torch_stays_where_a_third_package_has_what_it_lacks(index, lock):
    files = {"shim/libshim.so": library("libshim.so", code=_FAIL.format("int"), language="c++")}
    index.add(package("shim", "1.0", None, files, before="ctypes.CDLL(here + '/libshim.so', ctypes.RTLD_GLOBAL)"))
    index.add(_text(requires=["torch", "shim"]), *_toolkit(["2.1", "2.0"]), _torch("2.1", "long"), _torch("2.0", "int"))
    outcome = lock("text")
    assert outcome.pins["torch"] == "2.1"
    assert outcome.runs("import text")


def test_a_torch_may_keep_a_library_in_a_wheel_that_it_requires(index, lock):
    cuda = library("libtorch_cuda.so", code=_FAIL.format("int"), language="c++")
    c10 = library("libc10.so", code=_FAIL.format("long"), language="c++")
    cpu = library("libtorch_cpu.so", needs=[c10, cuda], rpath="$ORIGIN:$ORIGIN/../../parts")
    files = {"torch/lib/libc10.so": c10, "torch/lib/libtorch_cpu.so": cpu}
    index.add(torches.torch("2.1", files=files, requires=["parts"]), _text())
    index.add(wheel("parts", "1.0", {"parts/libtorch_cuda.so": cuda}))
    assert lock("text").runs("import text")


def test_a_symbol_that_has_moved_to_another_version_of_a_third_library_is_found(index, lock, monkeypatch):
    monkeypatch.setattr("abisolve.resolve.learning.FEW_COMBINATIONS", 0)
    for number, own, third in (1, "core_a core_b", ""), (2, "core_b", "core_a"), (3, "core_b", ""):
        soname, ext = f"libthird.so.{number}", module(needs=["libcore.so"], rpath="$ORIGIN/lib")
        files = {"core/lib/libcore.so": library("libcore.so", own, needs=[soname], rpath="$ORIGIN/../../third")}
        index.add(package("core", f"{number}.0", ext, files, [f"third=={number}.0"]))
        index.add(wheel("third", f"{number}.0", {f"third/{soname}": library(soname, third)}))
    index.add(addon("1.0", "core_a"))
    assert lock("addon").pins["core"] == "2.0"


def _chain_under(index, *tops):
    """A chain that only its oldest releases link, under some packages that use its first library."""
    world = worlds.imported_chain(depth=3, releases=2)
    index.add(*world.dists, *tops)
    return world.request + "\ntop"


def _user_of_link0(release, name="_ext"):
    return module(name, uses=worlds._names("link0", [release]), needs=["liblink0.so"])


def test_a_chain_is_not_followed_into_a_module_that_may_fail(index, lock, monkeypatch):
    monkeypatch.setattr("abisolve.resolve.learning.FEW_COMBINATIONS", 0)
    tops = (package("top", f"{n}.0", _user_of_link0(n), None, ["link0"], "import link0") for n in (1, 2))
    assert lock(_chain_under(index, *tops), "--allow-unlinked=top:*").pins["top"] == "2.0"


def test_an_allowed_fault_does_not_hide_that_of_a_user(index, lock):
    """`middle` may fail, but `top` loads the same library, and may not."""
    index.add(core("1.0", "core_a"), core("2.0", "core_b"), core("1.0", "", "libother.so", "other"))
    files = {"middle/libmiddle.so": library("libmiddle.so", uses="core_a", needs=["libcore.so"])}
    ext = module(needs=["libmiddle.so"], rpath="$ORIGIN/../middle")
    index.add(package("middle", "1.0", ext, files, ["core"], "import core"))
    ext = module(needs=["libmiddle.so", "libother.so"], rpath="$ORIGIN/../middle")
    index.add(package("top", "1.0", ext, None, ["middle", "core", "other"], "import core, other"))
    assert lock("top", "--allow-unlinked=middle:*").runs("import top")


def test_a_symbol_that_only_an_import_supplies_is_found_before_a_refusal(index, lock):
    files = {"core/lib/libcore.so": library("libcore.so", "core_b"), "core/libmore.so": library("libmore.so", "core_a")}
    opening = "ctypes.CDLL(here + '/libmore.so', ctypes.RTLD_GLOBAL)"
    index.add(package("core", "39.0", module(needs=["libcore.so"], rpath="$ORIGIN/lib"), files, before=opening))
    index.add(*(core(f"{n}.0", "core_b") for n in range(1, 41) if n != 39), addon("1.0", "core_a"))
    outcome = lock("addon")
    assert outcome.pins["core"] == "39.0"
    assert outcome.runs("import addon")


def test_a_library_that_has_moved_to_a_dependency_is_not_presumed_missing(index, lock):
    ext = module(needs=["libcore.so.1"], rpath="$ORIGIN/../split")
    index.add(package("core", "39.0", ext, requires=["split"]), core("1.0", "core_a", "libcore.so.1"))
    index.add(wheel("split", files={"split/libcore.so.1": library("libcore.so.1", "core_a")}))
    index.add(*(core(f"{n}.0", "core_a", "libcore.so.2") for n in range(2, 41) if n != 39))
    index.add(addon("1.0", "core_a", soname="libcore.so.1"))
    outcome = lock("addon")
    assert outcome.pins["core"] == "39.0"
    assert outcome.runs("import addon")


def test_progress_names_what_is_being_tried(index):
    world, events = worlds.lost_symbol(8), []
    index.add(*world.dists)
    Path("requirements.in").write_text(world.request)
    abisolve.lock(abisolve.LockRequest(sources=("requirements.in",)), events.append)
    assert [event.done for event in events if event.task == "trying ext 8.0 with frame 5.0"] == [0, 1]


@pytest.fixture
def linked(monkeypatch, capsys):
    """The example's provider, wrapped, over a world's wheels."""

    def make(world):
        for dist in world.dists:
            dist.save(Path("wheels"))
        monkeypatch.setattr(sys, "argv", ["", "wheels"])
        example = runpy.run_path(str(Path(__file__).parents[1] / "examples/embedding/own_resolver.py"))
        return abisolve.LinkedProvider(
            example["provider"], locate=lambda candidate: str(candidate.path), require=Requirement
        )

    return make


@pytest.mark.parametrize("name", ["abandoned", "libraries"])
def test_another_installer_gets_the_same_search(name, linked):
    world = WORLDS[name]()
    with linked(world) as provider:
        result, report = provider.resolve(map(Requirement, world.request.split()))
    assert {name: str(candidate.version) for name, candidate in result.mapping.items()} == releases(world)
    assert report.ok


def test_an_installer_that_runs_the_resolver_itself_needs_two_rounds(linked):
    world = WORLDS["abandoned"]()
    with linked(world) as provider:

        def attempt(request):
            chosen = Resolver(provider, BaseReporter()).resolve(list(map(Requirement, request.split()))).mapping
            return {name: str(candidate.version) for name, candidate in chosen.items()}, provider.check(
                chosen.values()
            ).ok

        assert not attempt("old frame>5")[1]
        with pytest.raises(ResolutionImpossible):
            attempt("old frame>5")
        assert not attempt(world.request)[1]
        assert attempt(world.request) == (releases(world), True)
