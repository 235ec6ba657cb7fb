"""Faults that symbols cannot show."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kit import real
from kit.native import SUFFIX, library, module
from kit.torches import cuda, extension, runtime, torch
from kit.wheels import package, sdist, wheel

TIED = "_ZN2at3addEv"
CHECKS_ABI = "_ARRAY_API is NULL pointer"
TABLE = """
torch_compatible_versions = [(v("1.0"), v("2.8.0")), (v("2.0"), v("2.9.1")), (v("2.0"), v("2.10.0.dev"))]
"""
GATE = """
if __version__.startswith("2.0") and str(torch.__version__) >= "2.10":
    logger.warning(f"Skipping import of cpp extensions due to incompatible torch version {torch.__version__}")
"""
CUDA_CHECK = """
def check():
    if ta_{0} != t_{0}:
        raise RuntimeError("PyTorch and this were compiled with different CUDA versions")
"""


def with_strings(*strings):
    code = "".join(f"const char *text{number} = {json.dumps(text)};" for number, text in enumerate(strings))
    return module(uses="PyImport_ImportModule", code=code)


@pytest.fixture
def numpys(index):
    for version, core in (("1.26.4", "core"), ("2.0.0", "_core"), ("2.1.0", "_core")):
        index.add(wheel("numpy", version, {f"numpy/{core}/_multiarray_umath{SUFFIX}": module("_multiarray_umath")}))
    return index


@pytest.mark.parametrize(
    ("strings", "numpy", "warns"),
    [
        (("numpy.core._multiarray_umath", "_ARRAY_API", CHECKS_ABI), "1.26.4", False),
        (("numpy.core.multiarray failed to import", "flatiter"), "1.26.4", False),
        (("numpy._core._multiarray_umath", "numpy.core._multiarray_umath", CHECKS_ABI), "2.1.0", False),
        (("numpy._core.multiarray failed to import", "flatiter"), "2.1.0", False),
        (("numpy.core.multiarray", "_ARRAY_API"), "2.1.0", True),
        (("numpy.core", "numpy._core", "_ARRAY_API", "module compiled against ABI version 0x"), "2.1.0", False),
        (("numpy",), "2.1.0", False),
    ],
)
def test_the_numpy_that_a_module_was_built_for(numpys, lock, strings, numpy, warns):
    numpys.add(package("demo", ext=with_strings(*strings), requires=["numpy"]))
    outcome = lock("demo")
    assert (outcome.pins["numpy"], "warning: demo" in outcome.err) == (numpy, warns)


def test_old_bindings_in_a_package_that_does_not_ask_for_numpy_are_no_warning(numpys, lock):
    numpys.add(package("demo", ext=with_strings("numpy.core.multiarray", "_ARRAY_API")))
    assert "warning" not in lock("demo\nnumpy").err


def test_evidence_is_reported_apart_from_the_verdict(numpys, lock, abisolve):
    numpys.add(package("demo", ext=with_strings("numpy.core._multiarray_umath", CHECKS_ABI)))
    assert "was built against NumPy 1" in lock("demo\nnumpy>=2").err
    lock("demo\nnumpy", "--no-abi")
    python = real.environment(Path.cwd() / "env", "requirements.txt")
    for subject in ("requirements.txt", f"--python={python}"):
        report = abisolve("check", subject, "--json").json
        assert {entry["verdict"] for entry in report["objects"]} == {"links"}
        assert [(fault["status"], fault["basis"]) for fault in report["faults"]] == [("error", "evidence")]


@pytest.fixture
def torches(index):
    for version, day in (("2.8.0", "01"), ("2.9.0", "04"), ("2.9.1", "05"), ("2.10.0", "08")):
        index.add(torch(version, f"{TIED} aoti_torch_add", upload_time=f"2025-{day}-01T00:00:00Z"))
    return index


@pytest.mark.parametrize(
    "says",
    [
        {"files": {"demo/version.py": "torch_version: str = '2.9.0+cu128'"}},
        {"files": {"demo/cpp_lib.json": '{"version": {"cuda": 1208, "torch": "2.9.0"}}'}},
        {"files": {"demo/extension.py": TABLE}},
        {"files": {"demo/extension.py": GATE}},
        {"renamed": "2.0+cu12torch2.9cxx11abiTRUE"},
        {"renamed": "2.0+pt29cpu"},
    ],
)
def test_what_a_wheel_says_it_was_built_against_rules_other_series_out(torches, lock, says):
    torches.add(extension("demo", "2.0", TIED, **says))
    assert lock("demo").pins["torch"] == "2.9.1"
    outcome = lock("demo\ntorch==2.10.0")
    assert (outcome.code, "laid out differently in torch 2.10.0" in outcome.err) == (1, True)


def test_the_stable_interface_is_free_of_that(torches, lock):
    says = {"files": {"demo/version.py": "torch_version = '2.9.0'"}, "upload_time": "2025-04-02T00:00:00Z"}
    torches.add(extension("demo", "2.0", "aoti_torch_add", **says))
    assert lock("demo").pins["torch"] == "2.10.0"


def test_a_declared_pin_is_evidence_in_a_check(check):
    demo = extension("demo", "1.0", TIED, requires=["torch==2.9.1"])
    assert [check([demo, torch(version, TIED)]).code for version in ("2.8.0", "2.9.0")] == [1, 0]


@pytest.mark.parametrize(
    ("lines", "pins", "said"),
    [
        ("demo", "2.0 2.9.1", "moved: torch 2.9.1 (not 2.10.0), held by demo 2.0, on a guess"),
        ("demo\ntorch==2.8.0", "1.0 2.8.0", "moved: demo 1.0 (not 2.0), held by torch 2.8.0, on a guess"),
        ("demo\ntorch==2.10.0", "2.0 2.10.0", "dates from the time of torch 2.9"),
    ],
)
def test_a_guess_orders_the_candidates_and_rules_none_out(torches, lock, lines, pins, said):
    for version, month in (("1.0", 2), ("2.0", 6)):
        torches.add(extension("demo", version, TIED, upload_time=f"2025-0{month}-01T00:00:00Z"))
    outcome = lock(lines, "--strict")
    assert (list(outcome.pins.values()), said in outcome.err) == (pins.split(), True)
    assert lock(lines, "--strict", "--check").code == 0


def test_an_existing_pin_outranks_a_guess(torches, lock):
    torches.add(extension("demo", "2.0", TIED, upload_time="2025-06-01T00:00:00Z"))
    lock("demo", "--no-abi")
    assert lock("demo").pins["torch"] == "2.10.0"


@pytest.mark.parametrize(("compared", "chosen"), [("version", "2.8.0"), ("major", "2.9.0")])
def test_an_import_time_comparison_of_cuda_versions(index, lock, compared, chosen):
    for version, label in (("2.8.0", "cu126"), ("2.9.0", "cu128")):
        index.add(cuda(version, files={"torch/version.py": f"__version__ = '{version}+{label}'"}))
    files = {"demo/version.py": "__version__ = '1.0+cu126'", "demo/_extension/utils.py": CUDA_CHECK.format(compared)}
    index.add(extension("demo", "1.0", files=files))
    assert lock("demo").pins["torch"] == chosen


@pytest.mark.parametrize(("target", "version"), [("3.11", "2.0"), ("3.13", "1.0")])
def test_a_symbol_that_another_cpython_lacks(index, lock, target, version):
    tag = f"cp38-abi3-{package('x', ext=module()).filename.rpartition('-')[2][:-4]}"
    for release, uses in (("2.0", "PyUnicode_AsUnicode PyList_New"), ("1.0", "PyList_New PyFuture_Unheard")):
        files = {"demo/__init__.py": "from . import _ext", "demo/_ext.abi3.so": module(uses=uses)}
        index.add(wheel("demo", release, files, tag=tag))
    assert lock("demo", "--python-version", target, "--platform", tag[10:]).pins["demo"] == version


@pytest.mark.parametrize(("major", "warns"), [(8, False), (9, True)])
def test_a_library_that_is_opened_at_first_use_is_a_warning(check, major, warns):
    shim = {"demo.libs/libcudnn-463fd6d5.so.8.9.7": library("libcudnn-463fd6d5.so.8.9.7")}
    cudnn = runtime("nvidia-cudnn-cu12", f"{major}.0", f"nvidia/cudnn/lib/libcudnn.so.{major}")
    parts = runtime("parts", "1.0", "parts/libcudnn_ops_infer.so.8" if major == 8 else "parts/libcudnn_ops.so.9")
    outcome = check([package("demo", ext=module(), files=shim), cudnn, parts])
    assert (outcome.code, "will need libcudnn_ops_infer.so.8 at its first use" in outcome.err) == (0, warns)


def test_a_provider_of_onnxruntime_that_wants_another_cudnn(check):
    files = {"onnxruntime/capi/libonnxruntime_providers_cuda.so": library(needs=["libcudnn.so.9"])}
    cudnn = runtime("nvidia-cudnn-cu12", "8.0", "nvidia/cudnn/lib/libcudnn.so.8")
    assert "nvidia-cudnn-cu12 8.0 brings libcudnn.so.8" in check([package("onnxruntime", files=files), cudnn]).err


def test_evidence_is_read_and_never_run(index, tmp_path):
    index.add(
        torch("2.9.0", TIED), extension("demo", "1.0", TIED, files={"demo/version.py": "open('ran', 'w')\n'\\d'"})
    )
    Path("requirements.in").write_text("demo")
    done = subprocess.run([sys.executable, "-Werror", "-m", "abisolve", "lock", "-q"], capture_output=True)
    assert (done.returncode, done.stderr, Path("ran").exists()) == (0, b"", False)


def test_a_module_for_another_interpreter_is_not_escaped_through_the_sdist(index, lock):
    files = {"demo/__init__.py": "from . import _ext", "demo/_ext.cpython-36m-x86_64-linux-gnu.so": module()}
    index.add(wheel("demo", "2.0", files), sdist("demo", "2.0"))
    assert "is for another interpreter" in lock("demo").err
    assert not Path("requirements.txt").exists()
    index.add(package("demo", "1.0", module()))
    assert lock("demo").pins == {"demo": "1.0"}


def test_alternatives_of_which_none_links_move_nothing_and_are_a_warning(torches, lock):
    files = {f"demo/libaddon_torch{n}.so": library(uses=f"{TIED} at_{n}", needs=["libtorch_cpu.so"]) for n in (28, 29)}
    before = "def load(number): ctypes.CDLL(f'{here}/libaddon_torch{number}.so')"
    torches.add(package("demo", files=files, requires=["torch"], before=before, upload_time="2025-06-01T00:00:00Z"))
    outcome = lock("demo")
    assert (outcome.pins["torch"], "none of them links" in outcome.err) == ("2.10.0", True)
