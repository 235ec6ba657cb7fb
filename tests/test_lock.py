"""`abisolve lock` against a loopback index: which files it chooses, and what it says."""

import hashlib
import random
from pathlib import Path

import pytest

from abisolve.targets.interpreter import running
from kit import real
from kit.native import SUFFIX, garbled, library, module
from kit.torches import runtime
from kit.wheels import addon, core, package, sdist, wheel


def test_a_pin_with_the_hashes_of_a_pure_wheel_and_an_sdist_keeps_the_wheel(index, lock):
    index.add(*(dists := [wheel("pure"), sdist("pure")]))
    hashes = [hashlib.sha256(dist.data).hexdigest() for dist in dists]
    Path("requirements.txt").write_text("pure==1.0" + "".join(f" --hash=sha256:{digest}" for digest in hashes))
    text = lock("pure").text
    assert [digest in text for digest in hashes] == [True, False]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_provider_moves_to_the_newest_that_links(cores, lock, installer):
    cores.add(addon("1.0", "core_a"), addon("2.0", "core_b"))
    assert lock("core\naddon", "--no-abi", "-o", "plain.txt").code == 0
    assert "core_b" in real.python("import addon", real.install("uv", "plain.txt", Path("plain")))
    outcome = lock("core\naddon")
    assert outcome.pins == {"addon": "2.0", "core": "3.0"}
    assert outcome.runs("import addon", installer)


TARGET = f"the target is {running()}, from the Python that runs abisolve"


def test_the_whole_lock_and_summary(cores, lock):
    chosen, provider = addon("2.0", "core_b"), core("3.0", "core_a core_b")
    cores.add(chosen)
    outcome = lock("addon\ncore")
    assert outcome.text.split("\n", 1)[1] == (
        "#\n#    abisolve lock\n#\n\n"
        f"--index-url {cores.url}\n\n"
        f"addon==2.0 \\\n    --hash=sha256:{chosen.sha256}\n    # via -r requirements.in\n"
        f"core==3.0 \\\n    --hash=sha256:{provider.sha256}\n    # via\n    #   -r requirements.in\n    #   addon\n"
        f"    # abisolve: held by addon 2.0: not 4.0, where addon/_ext{SUFFIX} needs 1 symbol that core 4.0 lacks, "
        "such as core_b\n"
    )
    assert outcome.out == ""
    assert outcome.err.splitlines()[1:] == [
        "  checked 3 shared objects: all link",
        "  moved: core 3.0 (not 4.0), held by addon 2.0",
        f"  {TARGET}",
    ]


def test_a_pinned_provider_moves_the_extension(cores, lock):
    cores.add(addon("1.0", "core_a"), addon("2.0", "core_b"))
    assert lock("core==1.0\naddon").pins == {"addon": "1.0", "core": "1.0"}


def test_nothing_older_is_read_when_nothing_is_wrong(cores, lock):
    cores.add(addon("1.0", "core_a"), addon("2.0", "core_c"))
    assert lock("addon").pins == {"addon": "2.0", "core": "4.0"}
    files = {request.path.rpartition("/")[2].split("-cp")[0] for request in cores.log if "/-/" in request.path}
    assert files == {"addon-2.0", "core-4.0"}


def test_a_refusal_names_the_cause_and_a_checked_hint(index, lock):
    cxx = "namespace engine { int start(int) %s }"
    provider = library("libcore.so", code=cxx % "{ return 1; }", language="c++")
    ext = module(needs=["libcore.so"], rpath="$ORIGIN")
    index.add(package("core", "1.0", ext, {"core/libcore.so": provider}), core("2.0", "_ZN6engine4stopEv"))
    index.add(addon("3.0", "_ZN6engine5startEi"), addon("2.0", "", requires=["core<2"]))
    index.add(wheel("addon", "1.0"), sdist("addon", "0.9"))
    outcome = lock("core==2.0\naddon")
    assert outcome.code == 1
    assert outcome.err.splitlines() == [
        "error: no version of addon links against core 2.0, which requirements.in:1 pins",
        f"  addon 3.0: addon/_ext{SUFFIX} needs 1 symbol that core 2.0 lacks:",
        "    engine::start(int)",
        "  addon 2.0: requires core<2, but requirements.in:1 requires core==2.0",
        "  addon 0.9 and 1.0: each has no native code that can be checked",
        "hint: addon 3.0 links against core 1.0: write core==1.0 at requirements.in:1",
        f"note: {TARGET}",
    ]
    assert not Path("requirements.txt").exists()
    assert lock("core==1.0\naddon").runs("import addon")


def test_there_is_no_hint_when_nothing_would_link(cores, lock):
    cores.add(addon("1.0", "core_never"))
    outcome = lock("core==2.0\naddon")
    assert (outcome.code, "core_never" in outcome.err, "hint" in outcome.err) == (1, True, False)


def test_a_conflict_is_not_escaped_through_an_unreadable_release(cores, lock):
    cores.add(addon("2.0", "core_never"), package("addon", "1.0", garbled(module()), requires=["core"]))
    assert "addon 1.0: has objects that cannot be read" in lock("addon").err


def test_the_pure_wheel_of_the_same_release_is_the_last_resort(cores, lock):
    pure = wheel("addon", "2.0", requires=["core"])
    cores.add(addon("2.0", "core_never"), pure)
    outcome = lock("addon")
    assert "addon 2.0 is locked to its pure-Python wheel" in outcome.err
    for installer in ("pip", "uv"):
        assert real.holds(real.install(installer, "requirements.txt", Path(installer)), pure)
    cores.add(addon("1.0", "core_b"))
    assert lock("addon", "-U").pins == {"addon": "1.0", "core": "3.0"}


def test_another_build_of_the_same_release_is_chosen(cores, lock):
    good = addon("1.0", "core_c", build="1")
    cores.add(good, addon("1.0", "core_never", build="2"))
    assert lock("addon", "--no-hashes").code == 0
    for installer in ("pip", "uv"):
        assert real.holds(real.install(installer, "requirements.txt", Path(installer)), good)


def test_a_soname_bump_two_levels_down(index, lock):
    def shelf(name, version, soname, needs=(), requires=()):
        return wheel(name, version, {f"prefix/lib/{soname}": library(soname, needs=needs, runpath="$ORIGIN")}, requires)

    index.add(shelf("xml", "10", "libxml.so.10"), shelf("xml", "11", "libxml.so.11"))
    index.add(shelf("dom", "4", "libdom.so.4", ["libxml.so.10"], ["xml"]))
    index.add(shelf("dom", "6", "libdom.so.6", ["libxml.so.11"], ["xml"]))
    index.add(package("robot", ext=module(needs=["libdom.so.4"], runpath="$ORIGIN/../prefix/lib"), requires=["dom"]))
    outcome = lock("robot")
    assert outcome.pins == {"dom": "4", "robot": "1.0", "xml": "10"}
    assert outcome.runs("import robot")


def test_a_library_that_only_another_release_of_a_dependency_has(index, lock):
    index.add(core("1.0", "f", "libextra.so.1"), core("2.0", "f"), addon("1.0", "f", soname="libextra.so.1"))
    assert lock("addon").pins["core"] == "1.0"


def test_a_symbol_that_moved_into_a_new_dependency_is_no_conflict(index, lock):
    split = wheel("split", files={"split/libsplit.so": library("libsplit.so", "core_b")})
    moved = library("libcore.so", "core_a", needs=["libsplit.so"], rpath="$ORIGIN/../split")
    ext = module(needs=["libcore.so"], rpath="$ORIGIN")
    index.add(split, package("core", "2.0", ext, {"core/libcore.so": moved}, ["split"]))
    index.add(core("1.0", "core_a core_b"), core("3.0", "core_a"), addon("1.0", "core_b"))
    outcome = lock("addon")
    assert outcome.pins == {"addon": "1.0", "core": "2.0", "split": "1.0"}
    assert outcome.runs("import addon")


def test_one_soname_in_two_wheels_moves_one_of_them(index, lock):
    def bundling(name, version, defines, uses):
        ext = module(uses=uses, needs=["libhighs.so.1"], rpath="$ORIGIN")
        return package(name, version, ext, {f"{name}/libhighs.so.1": library("libhighs.so.1", defines)})

    index.add(bundling("tools", "1", "f old", "old"), bundling("py", "2", "f", "f"), bundling("py", "1", "f old", "f"))
    outcome = lock("py\ntools")
    assert outcome.pins == {"py": "1", "tools": "1"}
    assert "when py is imported first" in outcome.text
    assert outcome.runs("import py, tools")


def test_a_provider_that_metadata_omits_is_added_if_a_rule_names_it(cores, lock, abisolve):
    cores.add(addon("1.0", "core_b", requires=()))
    assert "libcore.so (for addon)" in lock("addon").err
    Path("rules.toml").write_text('format = 1\n[[library]]\nsonames = ["libcore.so"]\nprojects = ["core"]\n')
    assert abisolve("check", "requirements.txt", "--rules", "rules.toml").code == 1
    outcome = lock("addon", "--rules", "rules.toml")
    assert outcome.pins == {"addon": "1.0", "core": "3.0"}
    assert "added for libcore.so" in outcome.text
    assert outcome.runs("import addon")
    first = outcome.text
    assert lock("addon", "--rules", "rules.toml").text == first


def test_a_provider_is_not_added_for_a_side_module(index, lock):
    index.add(package("viewer", ext=module(), files={f"viewer/_ops{SUFFIX}": module("_ops", needs=["libtorch.so"])}))
    outcome = lock("viewer")
    assert outcome.pins == {"viewer": "1.0"}
    assert "lost: viewer 1.0" in outcome.err


@pytest.mark.parametrize(("rpath", "added"), [("$ORIGIN/../nvidia/cuda_runtime/lib", True), (None, False)])
def test_a_runtime_wheel_is_added_only_if_the_loader_would_find_it(index, lock, rpath, added):
    index.add(runtime("nvidia-cuda-runtime-cu12", "12.1", "nvidia/cuda_runtime/lib/libcudart.so.12"))
    index.add(package("gpu", ext=module(uses="cudaFree", needs=["libcudart.so.12"], rpath=rpath)))
    outcome = lock("gpu")
    assert ("nvidia-cuda-runtime-cu12" in outcome.pins) == added
    assert outcome.runs("import gpu") if added else "needs from the system: libcudart.so.12" in outcome.text


@pytest.mark.parametrize("case", ["under an extra", "for a side module"])
def test_a_toolkit_that_the_machine_may_have_is_not_added(index, lock, case):
    index.add(runtime("nvidia-cuda-runtime-cu12", "12.1", "nvidia/cuda_runtime/lib/libcudart.so.12"))
    needs = {"uses": "cudaFree", "needs": ["libcudart.so.12"], "rpath": "$ORIGIN/../nvidia/cuda_runtime/lib"}
    if case == "under an extra":
        index.add(package("gpu", ext=module(**needs), requires=["nvidia-cuda-runtime-cu12; extra == 'cuda'"]))
    else:
        index.add(package("gpu", ext=module(), files={f"gpu/_fft{SUFFIX}": module("_fft", **needs)}))
    outcome = lock("gpu")
    assert outcome.pins == {"gpu": "1.0"}
    assert "needs from the system: libcudart.so.12" in outcome.text
    assert "lost" not in outcome.text


def test_a_system_library_moves_nothing_and_fails_only_under_strict(index, lock):
    index.add(package("db", "2.0", module(uses="OCIx", needs=["libclntsh.so.99"])), package("db", "1.0", module()))
    outcome = lock("db")
    assert outcome.pins == {"db": "2.0"}
    assert "not found on the host: libclntsh.so.99 (for db)" in outcome.err
    strict = lock("db", "--strict")
    assert (strict.code, "libclntsh.so.99" in strict.err) == (1, True)


def with_side(version, main, side, before=""):
    files = {f"addon/_side{SUFFIX}": module("_side", side, ["libcore.so"])}
    ext = module(uses=main, needs=["libcore.so"])
    return package("addon", version, ext, files, ["core"], before=f"import core\n{before}")


def test_a_side_module_moves_a_pin_while_that_can_save_it(cores, lock):
    cores.add(with_side("1.0", "", "core_b"))
    assert lock("addon").runs("import addon._side")


def test_a_release_from_before_a_failing_side_module_saves_nothing(index, lock):
    bridge = {f"tool/_bridge{SUFFIX}": module("_bridge", "of_a_framework")}
    index.add(package("tool", "2.0", module(), bridge), package("tool", "1.0", module()))
    outcome = lock("tool")
    assert outcome.pins == {"tool": "2.0"}
    assert f"lost: tool/_bridge{SUFFIX}" in outcome.text
    index.add(package("tool", "1.5", module(), {f"tool/_bridge{SUFFIX}": module("_bridge")}))
    assert lock("tool", "-U").pins == {"tool": "1.5"}


def test_a_refusal_stays_short_however_many_extensions_fail(cores, lock, monkeypatch):
    monkeypatch.setattr("abisolve.resolve.learning.MAX_PAIRS", 1)
    names = [f"addon{number}" for number in range(30)]
    cores.add(*(addon("1.0", "core_never", name) for name in names))
    outcome = lock("\n".join(names))
    assert "26 more projects had faults too" in outcome.err
    assert len(outcome.err.splitlines()) < 20


def test_one_failing_extension_is_enough_to_rule_a_provider_out(index, lock, monkeypatch):
    monkeypatch.setattr("abisolve.resolve.learning.MAX_PAIRS", 25)
    index.add(*(core(f"{number}.0", "core_b" if number else "core_a") for number in range(10)))
    index.add(*(addon("1.0", "core_a", f"addon{number}") for number in range(10)))
    assert lock("\n".join(f"addon{number}" for number in range(10))).pins["core"] == "0.0"


def test_a_cached_verdict_gives_way_to_a_changed_host_and_to_a_new_release(index, lock, monkeypatch, tmp_path):
    index.add(package("db", "2.0", module(uses="db_new", needs=["libdb.so.9"]), requires=["helper"]))
    index.add(package("db", "1.0", module()), package("helper", "2.0", module()))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert "needs from the system: libdb.so.9" in lock("db").text
    Path("libdb.so.9").write_bytes(library("libdb.so.9", "db_old"))
    assert lock("db", "-U").pins["db"] == "1.0"
    Path("libdb.so.9").unlink()
    assert lock("db", "-U").pins == {"db": "2.0", "helper": "2.0"}
    index.add(core("1.0", "db_new", "libdb.so.9", "helper"))
    assert lock("db", "-U").pins == {"db": "2.0", "helper": "1.0"}


def test_a_namespace_package_has_a_main_import_too(index, lock):
    files = {"space/tool/__init__.py": "from . import _ext", f"space/tool/_ext{SUFFIX}": module(uses="absent")}
    index.add(wheel("space-tool", "1.0", files | {f"space/tool/_more{SUFFIX}": module("_more")}))
    assert lock("space-tool").code == 1


def test_a_provider_that_fails_for_one_module_is_not_read_for_the_others(index, lock):
    large = library("libother.so", code=f'char bulk[] = "{random.Random(0).randbytes(400_000).hex()}";')
    releases = [
        wheel("qt", version, {"qt/libcore.so": library("libcore.so", symbols), "qt/libother.so": large, "qt/z": large})
        for version, symbols in (("3", "qt_b"), ("2", "qt_b"), ("1", "qt_a qt_b"))
    ]
    modules = {
        f"bind/core{SUFFIX}": module("core", "qt_a", ["libcore.so"], rpath="$ORIGIN/../qt"),
        f"bind/other{SUFFIX}": module("other", "", ["libother.so"], rpath="$ORIGIN/../qt"),
    }
    index.add(*releases, package("bind", files=modules, requires=["qt"]))
    Path("rules.toml").write_text('format = 1\n[[package]]\nnames = ["qt"]\nopens = []\n')
    assert lock("bind", "--rules=rules.toml").pins["qt"] == "1"
    assert index.sent(releases[1]) < 200_000 < index.sent(releases[2])


def test_a_side_module_that_never_links_is_named_as_lost(cores, lock, abisolve):
    cores.add(with_side("1.0", "core_b", "core_never", "def later():\n    from . import _side"))
    outcome = lock("addon")
    assert outcome.pins["core"] == "3.0"
    assert f"lost: addon/_side{SUFFIX}" in outcome.text
    assert "core_never" in outcome.err
    assert outcome.runs("import addon")
    assert [abisolve("check", "requirements.txt", *flags).code for flags in ([], ["--strict"])] == [0, 1]
    assert lock("addon", "--strict").code == 1


@pytest.mark.parametrize(
    "before",
    [
        "try:\n    from . import _side\nexcept ImportError:\n    pass",
        "def load():\n    import addon._side\nload()",
        "import importlib\nimportlib.import_module('._side', __name__)",
        "class Loader:\n    def __init__(self):\n        from ._side import thing\nLoader()",
    ],
)
def test_a_module_that_the_main_import_reaches_is_never_given_up(cores, lock, before):
    cores.add(with_side("1.0", "core_b", "core_never", before))
    assert lock("addon").code == 1


@pytest.mark.parametrize(
    ("allowed", "code"), [("addon", 0), ("Addon:addon/_ext*", 0), ("addon:*/_other*", 1), ("core", 1)]
)
def test_allow_unlinked(cores, lock, allowed, code):
    cores.add(addon("1.0", "core_never"))
    outcome = lock("addon", "--allow-unlinked", allowed)
    assert outcome.code == code
    assert code or (outcome.pins["core"] == "4.0" and "allowed not to link" in outcome.text)


def test_an_sdist_is_unknown_and_said_to_be(index, lock):
    index.add(sdist("source", requires=["plain"]), wheel("plain"))
    outcome = lock("source")
    assert outcome.pins == {"plain": "1.0", "source": "1.0"}
    assert "unknown: source 1.0" in outcome.err
    assert "# abisolve: unknown: it is an sdist" in outcome.text
    assert lock("source", "--strict").code == 1


def test_a_second_run_writes_the_same_bytes_and_fetches_no_file(cores, lock):
    cores.add(addon("1.0", "core_b"))
    first = lock("addon").text
    cores.log.clear()
    assert lock("addon").text == first
    Path("requirements.txt").unlink()
    assert lock("addon").text == first
    assert [request.path for request in cores.log if request.sent] == []
    cores.log.clear()
    assert lock("addon", "--offline", "-U").text == first
    assert cores.log == []


def test_existing_pins_stay_while_they_link(cores, lock):
    cores.add(addon("1.0", "core_a"), addon("2.0", "core_b"))
    assert lock("core==1.0").pins == {"core": "1.0"}
    assert lock("core\naddon").pins == {"addon": "1.0", "core": "1.0"}
    assert lock("core\naddon", "-P", "core").pins == {"addon": "1.0", "core": "3.0"}
    assert lock("core\naddon", "-U").pins == {"addon": "2.0", "core": "3.0"}


def test_upgrading_an_extension_moves_its_provider(cores, lock):
    cores.add(addon("1.0", "core_a"), addon("2.0", "core_b"))
    Path("requirements.txt").write_text("addon==1.0\ncore==1.0\n")
    assert lock("addon", "-P", "addon").pins == {"addon": "2.0", "core": "3.0"}


def test_an_existing_pin_that_does_not_link_gives_way(cores, lock):
    cores.add(addon("1.0", "core_a"), addon("2.0", "core_b"))
    Path("requirements.txt").write_text("addon==1.0\ncore==4.0\n")
    assert lock("addon").pins == {"addon": "1.0", "core": "3.0"}


def test_a_note_goes_when_its_cause_leaves_the_lock(cores, lock):
    cores.add(addon("1.0", "core_b"))
    assert "held by" in lock("addon\ncore").text
    assert "held by" not in lock("core").text


def test_constraints_hold_and_add_nothing(cores, lock):
    cores.add(addon("1.0", "core_b"), wheel("unused"))
    Path("limits.txt").write_text("core<3\nunused==1.0\n")
    assert lock("-c limits.txt\naddon").pins == {"addon": "1.0", "core": "2.0"}
    Path("limits.txt").write_text("core<2\n")
    assert "write core==3.0 at limits.txt:1" in lock("addon", "-c", "limits.txt").err


def test_check_judges_the_file_that_the_hash_names(cores, abisolve):
    good, bad = addon("1.0", "core_c", build="1"), addon("1.0", "core_never", build="2")
    cores.add(good, bad)
    for pin, code in ((f" --hash=sha256:{good.sha256}", 0), ("", 1)):
        Path("pins.txt").write_text(f"core==4.0\naddon==1.0{pin}\n")
        assert abisolve("check", "pins.txt").code == code
    Path("pins.txt").write_text(f"addon==1.0 --hash=sha256:{'0' * 64}\n")
    assert "pins.txt:1: hash mismatch" in abisolve("check", "pins.txt").err
    Path("pins.txt").write_text("core==4.0\naddon>=1\n")
    outcome = abisolve("check", "pins.txt")
    assert (outcome.code, "pins.txt:2: addon>=1 is not an exact pin" in outcome.err) == (2, True)
