"""One CUDA in a lock: libraries that are opened by name, and those that an import needs. `dlopen` is the judge."""

from pathlib import Path

import pytest

from abisolve.facts.extract import named_libraries
from kit import real
from kit.environments import Environment
from kit.kernels import code_for
from kit.native import SUFFIX, library, module
from kit.torches import runtime, torch
from kit.wheels import package

A100 = "--torch-backend=pypi", "--gpu-arch=A100"
PROJECTS = {12: "nvidia-cublas-cu12", 13: "nvidia-cublas"}
RUNTIMES = {12: "nvidia-cuda-runtime-cu12", 13: "nvidia-cuda-runtime"}
OPENS = """#include <dlfcn.h>
int first_use(void) {{ return {tries}; }}
const char *message(void) {{ return "{message}"; }}
"""
FIRST_USE = "import ctypes, speech; assert ctypes.CDLL(speech._ext.__file__).first_use(), 'not found'"
# This machine may have a toolkit, which does not count.
FROM_THE_LOCK = "assert all('/site/' in line for line in open('/proc/self/maps') if '/libcu' in line), 'not found'"


def cuda_torch(version, cuda):
    """A torch whose import loads the toolkit from NVIDIA's wheels."""
    needs = [f"libcublas.so.{cuda}", f"libcudart.so.{cuda}"]
    deps = library("libtorch_global_deps.so", needs=needs, rpath=f"$ORIGIN/../../nvidia/cu{cuda}/lib")
    files = {"torch/lib/libtorch_global_deps.so": deps}
    return torch(version, files=files, requires=[PROJECTS[cuda], RUNTIMES[cuda]])


def speech(version="1.0", opens="libcublas.so.12", *, kernels="sm_80", message="", requires=(), **linker):
    """A package that, like ctranslate2, has the CUDA runtime linked in and opens cuBLAS by name."""
    tries = " || ".join(f'dlopen("{name}", RTLD_NOW)' for name in opens.split())
    code = OPENS.format(tries=f"!!({tries})", message=message) + (code_for(kernels) if kernels else "")
    return package("speech", version, module(code=code, **linker), requires=requires)


def infer(version, cuda=None, *, requires=(), files=None, **linker):
    """A package that, like onnxruntime-gpu 1.27, may need the CUDA runtime at import, and leaves it to an extra."""
    ext = module(needs=[f"libcudart.so.{cuda}"] if cuda else [], **linker)
    return package("infer", version, ext, files, [f"{RUNTIMES.get(cuda, RUNTIMES[12])}; extra == 'cuda'", *requires])


def error_of(code):
    """What goes wrong when some code runs in the installed lock."""
    site = Path.cwd() / "site"
    return real.python(
        f"{code}\n{FROM_THE_LOCK}", site if site.exists() else real.install("uv", "requirements.txt", site)
    )


@pytest.fixture
def toolkits(index):
    for cuda in (12, 13):
        index.add(runtime(PROJECTS[cuda], f"{cuda}.0", f"nvidia/cu{cuda}/lib/libcublas.so.{cuda}", "cublasCreate"))
        index.add(runtime(RUNTIMES[cuda], f"{cuda}.0", f"nvidia/cu{cuda}/lib/libcudart.so.{cuda}"))
    index.add(cuda_torch("2.9.0", 12), cuda_torch("2.10.0", 12), cuda_torch("2.11.0", 13), cuda_torch("2.12.0", 13))
    return index


@pytest.fixture
def read(monkeypatch):
    """The images whose strings are searched."""
    images, constants = [], named_libraries._constants
    monkeypatch.setattr(named_libraries, "_constants", lambda image: images.append(image) or constants(image))
    return images


def test_a_stated_gpu_gets_the_cuda_that_is_opened_by_name(toolkits, lock, abisolve):
    toolkits.add(speech())
    outcome = lock("speech\ntorch", *A100)
    assert outcome.pins["torch"] == "2.10.0"
    assert "held by speech 1.0, to run on its GPU" in outcome.err
    assert "finds it only after `import torch`" in outcome.err
    assert error_of(f"import torch; {FIRST_USE}") is None
    assert "not found" in error_of(FIRST_USE)
    assert abisolve("check", "requirements.txt").code == 0


@pytest.mark.parametrize("options", [(), ("--torch-backend=pypi", "--gpu-arch=MI300X", "--allow-unlinked=torch")])
def test_without_such_a_gpu_it_is_a_warning(toolkits, lock, options):
    toolkits.add(speech())
    outcome = lock("speech\ntorch", *options)
    assert outcome.pins["torch"] == "2.12.0"
    assert "will need libcublas.so.12 at its first use, and torch 2.12.0 brings libcublas.so.13" in outcome.err
    assert "--gpu-arch" in outcome.err
    assert "not found" in error_of(f"import torch; {FIRST_USE}")


def test_the_package_with_the_newer_cuda_moves(toolkits, lock):
    toolkits.add(speech("1.0"), speech("2.0", "libcublas.so.13"), speech("3.0", "libcublas.so.13"))
    assert lock("speech\ntorch==2.10.0", *A100).pins["speech"] == "1.0"
    assert error_of(f"import torch; {FIRST_USE}") is None


def test_what_holds_torch_back_is_not_given_up_for_a_newer_cuda(toolkits, lock):
    toolkits.add(speech("1.0"), speech("2.0", "libcublas.so.13"))
    toolkits.add(package("app", "0.1", requires=["torch"]), package("app", "3.0", requires=["torch<2.11"]))
    pins = lock("speech\napp", *A100).pins
    assert (pins["app"], pins["speech"]) == ("3.0", "1.0")


def test_install_keeps_to_the_cuda_of_the_environment(toolkits, install, tmp_path):
    toolkits.add(infer("1.26"), infer("1.27", 99))
    environment = Environment(tmp_path / "env")
    assert install(environment, "torch==2.10.0").code == install(environment, "infer").code == 0
    assert environment.error("import infer") is None


def test_a_refusal_reads_no_earlier_release_and_gives_the_ways_out(toolkits, lock, read):
    toolkits.add(speech("0.1", kernels=""), speech("0.5", "libcublas.so.11"), speech("1.0"))
    outcome = lock("speech\ntorch==2.12.0", *A100)
    assert (outcome.code, len(read)) == (1, 1)
    assert "write torch==2.10.0" in outcome.err
    assert "--allow-unlinked speech" in outcome.err
    assert "not read, since their CUDA can be no nearer" in outcome.err
    assert lock("speech\ntorch==2.12.0", *A100, "--allow-unlinked=speech").pins["speech"] == "1.0"


@pytest.mark.parametrize(
    "build",
    [
        {"opens": "libcublas.so.12 libcublas.so.13"},
        {"opens": "libcublas.so.12 libcublas.so.13", "message": "no libcublas.so.13"},
        {"message": "libcublas.so.%d"},
        {"opens": "libnccl.so.2"},
        {"opens": "libother.so.1", "message": "install libcublas.so.12"},
        {"kernels": ""},
    ],
)
def test_names_that_are_no_need(toolkits, lock, build):
    toolkits.add(speech(**build))
    outcome = lock("speech\ntorch", *A100)
    assert outcome.pins["torch"] == "2.12.0"
    assert "will need" not in outcome.err


@pytest.mark.parametrize("rpath", [None, "$ORIGIN/../nvidia/cu12/lib"])
def test_a_wheel_with_the_library_helps_only_on_the_search_path(toolkits, lock, rpath):
    toolkits.add(speech(rpath=rpath))
    outcome = lock("speech\ntorch\nnvidia-cublas-cu12", *A100)
    assert outcome.pins["torch"] == "2.12.0"
    is_warned = "put site-packages/nvidia/cu12/lib on LD_LIBRARY_PATH" in outcome.err
    assert is_warned == (rpath is None) == bool(error_of(f"import torch; {FIRST_USE}"))


def test_a_bundled_cudnn_does_not_find_its_parts_in_another_wheel(check):
    shim = {"demo.libs/libcudnn-463fd6d5.so.8.9.7": library("libcudnn-463fd6d5.so.8.9.7")}
    parts = runtime("nvidia-cudnn-cu12", "8.9", "nvidia/cudnn/lib/libcudnn_ops_infer.so.8")
    outcome = check([package("demo", ext=module(), files=shim), parts], *A100)
    assert (outcome.code, "put site-packages/nvidia/cudnn/lib on LD_LIBRARY_PATH" in outcome.err) == (0, True)


def test_a_toolkit_of_the_machine_serves(toolkits, lock, tmp_path, monkeypatch):
    toolkits.add(speech())
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda/libcublas.so.12").write_bytes(library("libcublas.so.12"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "cuda"))
    outcome = lock("speech\ntorch", *A100, "--host-toolkit")
    assert (outcome.pins["torch"], "first use" in outcome.err) == ("2.12.0", False)


def test_strings_are_read_only_where_they_can_matter(toolkits, lock, read):
    toolkits.add(speech("1.0"), speech("2.0", requires=["nvidia-cublas-cu12; extra == 'cuda'"]))
    assert "warning" not in lock("speech==1.0").err
    assert "warning" not in lock("speech==2.0\ntorch").err
    assert not read
    assert "the machine's CUDA toolkit must supply that" in lock("speech==1.0", *A100).err


@pytest.mark.parametrize(("code", "is_added"), [("def preload(): ctypes.CDLL('libcurand.so.10')", True), ("", False)])
def test_a_part_that_torch_does_not_bring_is_added_if_it_would_be_found(toolkits, lock, code, is_added):
    files = {"onnxruntime/capi/libonnxruntime_providers_cuda.so": library(needs=["libcublas.so.13", "libcurand.so.10"])}
    toolkits.add(package("onnxruntime", ext=module(), files=files, before=code))
    toolkits.add(runtime("nvidia-curand", "10.4", "nvidia/cu13/lib/libcurand.so.10", "curandCreate"))
    assert "nvidia-curand" not in lock("onnxruntime\ntorch").pins
    outcome = lock("onnxruntime\ntorch", *A100)
    assert ("nvidia-curand" in outcome.pins) == is_added != ("will need libcurand.so.10" in outcome.err)


@pytest.mark.parametrize(("request_", "options"), [("infer\ntorch==2.10.0", ()), ("infer", ("--strict",))])
@pytest.mark.parametrize(("rpath", "version"), [(None, "1.26"), ("$ORIGIN/../nvidia/cu13/lib", "1.27")])
def test_an_import_gets_its_runtime_or_another_release(toolkits, lock, abisolve, request_, options, rpath, version):
    toolkits.add(infer("1.26"), infer("1.27", 13, rpath=rpath))
    outcome = lock(request_, *options)
    assert (outcome.pins["infer"], "nvidia-cuda-runtime" in outcome.pins) == (version, bool(rpath))
    assert error_of("import infer") is None
    text = outcome.text
    assert lock(request_, *options).text == text
    assert abisolve("check", "requirements.txt", "--strict").code == 0


@pytest.mark.parametrize("request_", ["infer", "infer==1.27\ntorch==2.10.0"])
def test_the_runtime_is_otherwise_left_to_the_machine(toolkits, lock, request_):
    toolkits.add(infer("1.26"), infer("1.27", 13))
    outcome = lock(request_)
    assert outcome.pins["infer"] == "1.27"
    assert "not found on the host: libcudart.so.13" in outcome.err


def test_modules_that_the_import_does_without_move_nothing(toolkits, lock):
    files = {f"infer/_fft{SUFFIX}": module("_fft", needs=["libcudart.so.13"])}
    lazy = package(
        "infer", "1.27", module(), files, before="try:\n    from . import _fft\nexcept ImportError:\n    pass"
    )
    toolkits.add(infer("1.26"), lazy)
    assert lock("infer\ntorch==2.10.0").pins["infer"] == "1.27"


@pytest.mark.parametrize(("options", "version"), [(A100, "1.26"), ((), "1.32")])
def test_a_stated_gpu_gets_the_release_for_the_cuda_of_other_wheels(toolkits, lock, options, version):
    for release, cuda in (("1.26", 12), ("1.32", 13)):
        files = {"onnxruntime/capi/libonnxruntime_providers_cuda.so": library(needs=[f"libcublas.so.{cuda}"])}
        code = "def preload(major): ctypes.CDLL(f'libcublas.so.{major}')"
        toolkits.add(package("onnxruntime", release, module(), files, before=code))
    outcome = lock("onnxruntime\nnvidia-cublas-cu12", *options)
    assert (outcome.pins["onnxruntime"], "will need" in outcome.err) == (version, version == "1.32")


def test_a_release_without_kernels_is_no_way_out(toolkits, lock):
    toolkits.add(infer("1.26"), infer("1.27", 13, code=code_for("sm_80")))
    assert lock("infer", "--strict").code == 1


def test_a_function_that_preloads_comes_too_late_for_the_import(toolkits, lock):
    files = {"infer/setup_cuda.py": "import ctypes\ndef preload(): ctypes.CDLL('libcudart.so.13')"}
    toolkits.add(infer("1.26"), infer("1.27", 13, files=files))
    assert lock("infer[cuda]").pins["infer"] == "1.26"
    assert error_of("import infer") is None


def test_an_import_that_works_only_after_torch_is_reported(toolkits, lock):
    toolkits.add(infer("1.27", 13, files={"infer/tools.py": "import torch"}))
    assert "needs libcudart.so.13 to be imported, and finds it only after `import torch`" in lock("infer\ntorch").err
    assert error_of("import infer")
    assert error_of("import torch, infer") is None
