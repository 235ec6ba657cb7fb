"""Backends and nightlies, on a loopback index that is shaped like PyTorch's."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from abisolve.model.target import Gpu
from abisolve.targets.gpu import is_usually_for, possible_backends
from kit import real
from kit.channels import Channel
from kit.native import library, module
from kit.torches import cuda, extension, runtime, torch
from kit.wheels import package, sdist, wheel

CUDA_NEEDS = ["libtorch_cuda.so", "libcudart.so.12"]


@pytest.fixture
def pytorch(servers, index):
    server = servers()
    server.like_pytorch()
    return server


@pytest.fixture
def backend(lock, pytorch):
    def run(requirements, name, *options):
        return lock(requirements, "--torch-backend", name, "--torch-index-url", f"{pytorch.root}/whl", *options)

    return run


def stock(pytorch):
    pytorch.add(torch("2.5.0+cpu"), folder="whl/cpu")
    pytorch.add(cuda("2.5.0+cu118", major=11), folder="whl/cu118")
    pytorch.add(cuda("2.5.0+cu126"), folder="whl/cu126")
    pytorch.add(cuda("2.5.0+cu130", major=13), folder="whl/cu130")
    pytorch.add(torch("2.5.0+rocm6.4", accelerator="libamdhip64.so"), folder="whl/rocm6.4")


@pytest.mark.parametrize(("name", "installer"), [("cpu", "pip"), ("cu126", "uv"), ("rocm6.4", "uv")])
def test_torch_comes_from_the_backend_and_an_extension_from_pypi(index, pytorch, backend, name, installer):
    stock(pytorch)
    index.add(cuda("9.0", major=13), extension("addon", "1.0"))
    outcome = backend("addon", name)
    assert outcome.pins == {"addon": "1.0", "torch": f"2.5.0+{name}"}
    assert outcome.runs(f"import addon, torch; assert torch.BUILD == '2.5.0+{name}'", installer)


def test_stale_copies_do_not_shadow_and_own_projects_cannot_be_displaced(index, pytorch, backend):
    cpu_torch = torch("2.5.0+cpu", requires=["jinja2", "pytorch-triton-rocm", "helper", "only-there"])
    there = [
        wheel("jinja2", "2.0"),
        wheel("pytorch-triton-rocm", "3.1"),
        wheel("helper", "1.0+git12"),
        wheel("only-there"),
    ]
    pytorch.add(cpu_torch, *there, folder="whl/cpu")
    index.add(wheel("jinja2", "3.1"), wheel("pytorch-triton-rocm", "99"), wheel("helper", "99"))
    pins = backend("torch", "cpu").pins
    assert [pins[name] for name in ("jinja2", "pytorch-triton-rocm", "helper", "only-there")] == [
        "3.1",
        "3.1",
        "1.0+git12",
        "1.0",
    ]


def test_a_mixed_page_is_judged_by_its_files(pytorch, backend):
    pytorch.add(torch("2.4.0+cpu"), cuda("2.5.0"), cuda("2.6.0+cu126"), folder="whl/cpu")
    assert backend("torch", "cpu").pins == {"torch": "2.4.0+cpu"}
    assert "is part of a CUDA 12 build, and the backend is CPU" in backend("torch==2.5.0", "cpu").err


def test_an_unknown_backend(pytorch, backend):
    assert backend("torch", "cuda").code == 2
    outcome = backend("torch", "cu999")
    assert (outcome.code, "whl/cu999 (it answered 403)" in outcome.err) == (1, True)


@pytest.mark.parametrize(("name", "build"), [("cpu", "CPU"), ("rocm6.4", "ROCm 6.4"), ("cu130", "CUDA 13.0")])
def test_a_cuda_extension_is_refused_on_another_build_though_it_would_link(index, pytorch, backend, name, build):
    stock(pytorch)
    bundled = {"addon/libcudart.so.12": library("libcudart.so.12")}
    dist = extension("addon", "1.0", needs=["libcudart.so.12"], rpath="$ORIGIN", files=bundled)
    index.add(dist)
    outcome = backend("addon", name)
    assert outcome.code == 1
    assert f"is a CUDA 12 build, and torch 2.5.0+{name} is a {build} build" in outcome.err
    assert backend("addon", "cu126").runs("import addon")


def test_a_package_with_its_own_runtime_may_live_beside_cpu_torch(index, pytorch, backend):
    stock(pytorch)
    files = {"boost/libcudart.so.12": library("libcudart.so.12")}
    index.add(package("boost", ext=module(needs=["libcudart.so.12"], rpath="$ORIGIN"), files=files))
    assert backend("torch\nboost", "cpu").runs("import torch, boost")


def test_two_nvidia_wheels_may_not_overwrite_one_library(index, lock):
    for major in (12, 13):
        index.add(runtime(f"nvidia-nccl-cu{major}", "2.0", "nvidia/nccl/lib/libnccl.so.2", f"nccl{major}"))
        index.add(cuda(f"2.{major}", major=major, requires=[f"nvidia-nccl-cu{major}"]))
    index.add(wheel("boost", requires=["nvidia-nccl-cu12"]))
    outcome = lock("boost\ntorch")
    assert outcome.pins == {"boost": "1.0", "nvidia-nccl-cu12": "2.0", "torch": "2.12"}
    assert re.findall("moved: .*", outcome.err) == ["moved: torch 2.12 (not 2.13), held by nvidia-nccl-cu12 2.0"]
    assert "is also installed, with other contents" in lock("boost\ntorch==2.13").err


def test_only_the_selected_alternative_must_link(index, pytorch, backend, abisolve):
    stock(pytorch)
    files = {
        "bitsandbytes/libbitsandbytes_cpu.so": library(),
        "bitsandbytes/libbitsandbytes_cuda126.so": library(needs=["libcudart.so.12"]),
        "bitsandbytes/libbitsandbytes_cuda130.so": library(uses="absent", needs=["libcudart.so.13"]),
    }
    index.add(package("bitsandbytes", files=files, requires=["torch"], before="import torch"))
    assert [backend("bitsandbytes", name).code for name in ("cpu", "cu126", "cu130")] == [0, 0, 1]


@pytest.mark.parametrize(
    ("hardware", "chosen"),
    [
        (["--cuda-driver", "580.65"], "cu130"),
        (["--cuda-driver", "550.54.15"], "cu126"),
        (["--cuda-driver", "525.60.12"], "cu118"),
        (["--cuda-driver", "580.65", "--gpu-arch", "sm_61"], "cu126"),
        (["--cuda-driver", "550.1", "--gpu-arch", "12.0"], "cpu"),
        (["--cuda-driver", "440.1"], "cpu"),
        (["--gpu-arch", "gfx942"], "rocm6.4"),
        (["--gpu-arch", "gfx950"], "cpu"),
    ],
)
def test_auto_takes_the_best_backend_that_the_hardware_allows(pytorch, backend, hardware, chosen):
    stock(pytorch)
    outcome = backend("torch", "auto", *hardware)
    assert outcome.pins == {"torch": f"2.5.0+{chosen}"}
    assert f"chose the torch backend {chosen}, the best for" in outcome.err


def test_auto_reads_the_driver_and_goes_on_until_everything_links(index, pytorch, backend, monkeypatch, tmp_path):
    stock(pytorch)
    index.add(extension("addon", "1.0", needs=CUDA_NEEDS))
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '590.12.01, 9.0'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    outcome = backend("addon", "auto")
    assert "cu126, the best for NVIDIA driver 590.12.01, sm_90; not cu130, where" in outcome.err
    assert outcome.runs("import addon")


def test_backends_are_ordered_by_number():
    offered = ["rocm7.2", "rocm7.14", "rocm6.2.4", "rocm6.2", "cu134", "xpu"]
    gpu = Gpu(None, ("gfx1200", "gfx1036"))
    usual = [name for name in possible_backends(gpu, offered) if is_usually_for(gpu, name)]
    assert usual == ["rocm7.14", "rocm7.2", "rocm6.2.4", "cpu"]


def nightly(day, label):
    return f"2.6.0.dev202612{day}+{label}"


def test_the_newest_nightlies_that_link_across_dates(index, pytorch, backend):
    days = {"01": "at_old", "02": "at_old", "03": "at_new"}
    builds = [torch(nightly(day, "cpu"), exports, requires=["numpy"]) for day, exports in days.items()]
    addon = extension("addon", nightly("01", "cpu"), "at_old")
    pytorch.add(*builds, addon, wheel("numpy", "3.0.dev20261203"), folder="whl/nightly/cpu")
    index.add(wheel("numpy", "2.0", upload_time="2026-01-01T00:00:00Z"), wheel("numpy", "2.1.dev1"))
    outcome = backend("torch\naddon", "cpu", "--torch-channel", "nightly")
    assert outcome.pins == {"addon": nightly("01", "cpu"), "numpy": "2.0", "torch": nightly("02", "cpu")}
    assert "will expire" in outcome.err
    assert f"--hash=sha256:{builds[1].sha256}" in outcome.text
    assert outcome.runs("import addon", "pip")
    dated = backend("torch", "cpu", "--torch-channel", "nightly", "-U", "--exclude-newer", "2026-12-01T12:00Z")
    assert dated.pins["torch"] == nightly("01", "cpu")


@pytest.mark.parametrize(("etags", "ranges"), [(True, True), (False, True), (True, False), (False, False)])
def test_a_nightly_is_hashed_once_and_its_replacement_is_noticed(pytorch, backend, abisolve, etags, ranges):
    pytorch.etags, pytorch.ranges = etags, ranges
    filler = {"torch/data": os.urandom(400_000)}
    first, second = (torch(nightly("01", "cpu"), exports, files=filler) for exports in ("at_a", "at_b"))
    pytorch.add(first, folder="whl/nightly/cpu")
    assert first.sha256 in backend("torch", "cpu", "--torch-channel", "nightly").text
    pytorch.log.clear()
    assert "replaced" not in backend("torch", "cpu", "--torch-channel", "nightly").err
    assert not ranges or pytorch.sent(first) < 5000

    pytorch.add(second, folder="whl/nightly/cpu")
    assert "replaced under its name" in abisolve("check", "requirements.txt", "--cache-dir", "other").err
    outcome = backend("torch", "cpu", "--torch-channel", "nightly")
    assert second.sha256 in outcome.text
    assert "was replaced under its name" in outcome.err


def test_an_under_linked_nightly_on_the_channels_root(pytorch, lock):
    """It uses sgemm_ and names no BLAS library, so it needs the build of torch that loads one globally."""
    pytorch.add(torch(nightly("03", "cpu"), shared="sgemm_"), folder="whl/nightly/cpu")
    pytorch.add(cuda(nightly("03", "cu126")), folder="whl/nightly/cu126")
    pytorch.add(torch(nightly("03", "rocm6.4"), accelerator="libamdhip64.so"), folder="whl/nightly/rocm6.4")
    pytorch.add(extension("executorch", "0.5.0.dev20261203+cpu", "at_add sgemm_"), folder="whl/nightly/cpu")
    pytorch.add(extension("executorch", "0.5.0.dev20261204+cpu", "at_add xnn_f16_config"), folder="whl/nightly/cpu")
    options = "--pre", "--extra-index-url", f"{pytorch.root}/whl/nightly/"
    outcome = lock("executorch", *options)
    assert outcome.pins == {"executorch": "0.5.0.dev20261203+cpu", "torch": nightly("03", "cpu")}
    assert outcome.runs("import executorch", "pip")
    assert outcome.runs("import executorch", "uv")
    refusal = lock("executorch==0.5.0.dev20261204", *options)
    assert (refusal.code, "xnn_f16_config" in refusal.err) == (1, True)


def test_a_cuda_runtime_beside_cpu_torch(index, pytorch, backend, tmp_path):
    stock(pytorch)
    native = extension("torchao", "0.5", needs=["libcudart.so.12"], requires=())
    index.add(native, runtime("nvidia-cuda-runtime-cu12", "12.6", "nvidia/cuda_runtime/lib/libcudart.so.12"))
    assert "libcudart.so.12" in real.python("import torchao", real.unpack([torch("2.5.0+cpu"), native], tmp_path / "s"))
    outcome = backend("torchao", "cpu")
    assert (outcome.code, "libcudart.so.12" in outcome.err) == (1, True)
    index.add(wheel("torchao", "0.5"))
    assert backend("torch\ntorchao", "cpu").runs("import torchao", "pip")


def test_the_other_string_abi_is_said_in_words(index, lock, tmp_path):
    source = "#include <string>\nnamespace c10 { int parse(const std::string &) %s }"
    provider = library("libtorch_cpu.so", code=source % "{ return 1; }", language="c++")
    helper = library("libops.so", code=source % '; int use() { return parse(""); }', needs=["libtorch_cpu.so"],
                     language="c++", flags=["-D_GLIBCXX_USE_CXX11_ABI=0"])  # fmt: skip
    dists = [
        torch("2.7.0", files={"torch/lib/libtorch_cpu.so": provider}),
        extension("torchao", "0.2", "", ["libops.so"], rpath="$ORIGIN", files={"torchao/libops.so": helper}),
    ]
    index.add(*dists)
    assert "_ZN3c105parseERKSs" in real.python("import torchao", real.unpack(dists, tmp_path / "site"))
    outcome = lock("torchao")
    assert "c10::parse(std::string const&)" in outcome.err
    assert "built for the old C++11 string ABI" in outcome.err


def test_a_direct_url_beside_a_flat_page(index, pytorch, lock):
    xla = extension("torch-xla", "1.9", "at_old", requires=())
    page = pytorch.flat_page(cuda("1.10.0+cu111", "at_new", 11), cuda("1.9.0+cu111", "at_old", 11))
    pytorch.add(xla, folder="tpu")
    lines = f"-f {page}\n{pytorch.file_url(xla, 'tpu')}\n"
    refusal = lock(f"{lines}torch==1.10.0+cu111")
    assert (refusal.code, "at_old" in refusal.err, "write torch==1.9.0+cu111" in refusal.err) == (1, True, True)
    assert lock(f"{lines}torch").runs("import torch_xla", "pip")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_renamed_builds_are_chosen_by_their_symbols_whatever_their_names_claim(index, pytorch, lock, installer):
    index.add(cuda("2.9.0", "at_new"), sdist("flash-attn", "2.8"))
    builds = [
        extension("flash-attn", "2.8", uses, CUDA_NEEDS, renamed=f"2.8+cu12torch{label}")
        for label, uses in (
            ("2.9cxx11abiTRUE", "at_old"),
            ("2.9cxx11abiFALSE", "at_new"),
            ("2.8cxx11abiTRUE", "at_old"),
        )
    ]
    outcome = lock(f"-f {pytorch.flat_page(*builds)}\nflash-attn\ntorch")
    assert "torch2.9cxx11abiFALSE" in outcome.text
    assert real.holds(real.install(installer, "requirements.txt", Path("site")), builds[1])
    assert real.python("import flash_attn", Path("site").resolve()) is None


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_plain_build_is_installed_though_a_local_version_outranks_it(index, pytorch, lock, installer):
    plain = torch("2.5.0", "at_plain")
    index.add(plain, extension("addon", "1.0", "at_plain"))
    pytorch.add(cuda("2.5.0+cu126"), folder="whl/cu126")
    assert lock("addon", "--extra-index-url", f"{pytorch.root}/whl/cu126").pins["torch"] == "2.5.0"
    assert real.holds(real.install(installer, "requirements.txt", Path("site")), plain)


def test_a_rocm_torch_that_lacks_its_own_library_is_passed_over(pytorch, backend):
    more = {"accelerator": "libamdhip64.so", "needs": ["libaotriton_v2.so"]}
    whole = torch("2.4.0+rocm6.1", files={"torch/lib/libaotriton_v2.so": library("libaotriton_v2.so")}, **more)
    pytorch.add(whole, torch("2.5.0+rocm6.1", **more), folder="whl/rocm6.1")
    outcome = backend("torch", "rocm6.1")
    assert outcome.pins == {"torch": "2.4.0+rocm6.1"}
    assert outcome.runs("import torch", "pip")
    assert "libaotriton_v2.so" in backend("torch==2.5.0", "rocm6.1").err


@pytest.mark.parametrize("hip", ["libamdhip64.so", "libhip_hcc.so"])
def test_a_rocm_extension_that_does_not_link_the_runtime(index, pytorch, backend, hip, tmp_path):
    provider, loose = torch("2.5.0+rocm6.1", accelerator=hip), extension("addon", "2.0", "at_add hipLaunchKernel")
    assert "hipLaunchKernel" in real.python("import addon", real.unpack([provider, loose], tmp_path / "s"))
    pytorch.add(provider, folder="whl/rocm6.1")
    index.add(loose)
    assert "hipLaunchKernel" in backend("addon", "rocm6.1").err
    index.add(extension("addon", "1.0", "at_add hipLaunchKernel", [hip]))
    assert backend("addon", "rocm6.1").runs("import addon", "pip")


def test_the_rocm_sdk_layout_loads_its_runtime_globally(index, pytorch, backend, abisolve):
    path = "_rocm_sdk_core/lib/libamdhip64.so.7"
    before = f"ctypes.CDLL(here + '/../{path}', ctypes.RTLD_GLOBAL)\n"
    provider = torch("2.9.0+rocm7.14", needs=["libamdhip64.so.7"], requires=["rocm[libraries]==7.14"], before=before)
    meta = sdist("rocm", "7.14", ['rocm-sdk-core==7.14; extra == "libraries"'])
    pytorch.add(provider, meta, runtime("rocm-sdk-core", "7.14", path, "hipLaunchKernel"), folder="whl/rocm7.14")
    addon = extension("addon", "1.0", "at_add hipLaunchKernel")
    index.add(addon, wheel("rocm", "99"))
    outcome = backend("addon", "rocm7.14")
    assert outcome.pins == {"addon": "1.0", "rocm": "7.14", "rocm-sdk-core": "7.14", "torch": "2.9.0+rocm7.14"}
    assert abisolve("check", "requirements.txt").code == 0
    wheels = [addon, *(dist for dist in pytorch.folders["whl/rocm7.14"].values() if dist is not meta)]
    assert real.python("import addon", real.unpack(wheels, Path.cwd() / "site")) is None


def test_the_code_of_a_package_with_a_rule_is_not_traced(index, lock, monkeypatch):
    def files(name):
        return {f"{name}/lib/libshared.so": library("libshared.so", name, needs=["libcuda.so.1"])}

    contents = files("torch") | {"torch/lib/libloose.so": library(needs=["libshared.so"], rpath="$ORIGIN")}
    rival = package("rival", ext=module(needs=["libshared.so"], rpath="$ORIGIN/lib"), files=files("rival"))
    index.add(torch("2.9.0", files=contents), rival)
    monkeypatch.setattr(
        "abisolve.facts.extract.main_import._Tracer", lambda wheel: pytest.fail("its imports were traced")
    )
    assert lock("torch\nrival").code == 0


@pytest.mark.parametrize("usual", ["0.3", "0.4"])
def test_a_backends_build_with_no_local_version_wins(index, pytorch, backend, usual):
    stock(pytorch)
    xformers = extension("xformers", "0.3", needs=["libtorch_hip.so"])
    pytorch.add(xformers, package("numpy", "1.0", module()), folder="whl/rocm6.4")
    index.add(extension("xformers", usual), package("numpy", "2.0", module()))
    outcome = backend("xformers\nnumpy", "rocm6.4")
    assert (xformers.sha256 in outcome.text, outcome.pins["numpy"]) == (True, "2.0")


def test_a_nightly_with_no_local_version_wins(index, pytorch, backend):
    pytorch.add(torch(nightly("01", "cpu")), folder="whl/nightly/cpu")
    pytorch.add(extension("torchao", "0.9.dev20261201", requires=()), folder="whl/nightly/cpu")
    index.add(extension("torchao", "0.8", requires=()))
    assert backend("torch\ntorchao", "cpu", "--torch-channel=nightly").pins["torchao"] == "0.9.dev20261201"


def test_an_ancient_pure_wheel_does_not_stand_in_for_a_missing_build(index, pytorch, backend):
    stock(pytorch)
    other = wheel("torchvision", "0.20.0+cpu", tag="cp36-cp36m-linux_x86_64")
    pytorch.add(other, wheel("torchvision", "0.2.0"), folder="whl/cpu")
    index.add(wheel("torchvision", "0.2.0"))
    outcome = backend("torchvision", "cpu")
    assert (outcome.code, "0.20.0+cpu has no wheels for Python" in outcome.err) == (1, True)
    assert backend("torchvision==0.2.0", "cpu").pins == {"torchvision": "0.2.0"}


def test_a_file_that_only_the_backends_index_has_for_this_platform(index, pytorch, backend):
    triton = wheel("triton", "3.1", tag="py3-none-manylinux_2_17_aarch64")
    pytorch.add(triton, folder="whl/cu126")
    index.add(wheel("triton", "3.1", tag="py3-none-manylinux_2_17_x86_64"))
    assert triton.sha256 in backend("triton", "cu126", "--platform=linux_aarch64").text


@pytest.mark.parametrize("place", ["the usual index", "the backend's page"])
def test_on_windows_a_cuda_backend_never_gets_the_cpu_build(index, pytorch, backend, place):
    pytorch.add(wheel("torch", "2.6.0+cu126", tag="py3-none-win_amd64"), folder="whl/cu126")
    plain = wheel("torch", "2.3.1", tag="py3-none-win_amd64")
    index.add(plain)
    if place == "the backend's page":
        pytorch.add(plain, folder="whl/cu126")
    outcome = backend("torch==2.3.1", "cu126", "--platform=windows")
    assert (outcome.code, "--torch-backend cu126" in outcome.err) == (1, True)


def test_a_release_that_the_backend_never_built_is_said_to_come_from_elsewhere(index, pytorch, backend):
    stock(pytorch)
    index.add(cuda("2.3.1"))
    assert "torch 2.3.1 is from the usual indexes" in backend("torch==2.3.1", "cu126").err


@pytest.mark.parametrize("output", ["requirements.txt", "pylock.toml"])
def test_auto_prefers_the_newest_torch_and_check_accepts_its_choice(pytorch, backend, abisolve, output):
    stock(pytorch)
    pytorch.add(cuda("2.6.0+cu126"), folder="whl/cu126")
    pytorch.add(torch("2.7.0+cpu"), folder="whl/cpu")
    options = ["--cuda-driver=580.65", "-o", output, "--json"]
    assert backend("torch", "auto", *options).json["packages"][0]["version"] == "2.6.0+cu126"
    check = ["check", output, "--torch-backend=auto", f"--torch-index-url={pytorch.root}/whl"]
    assert abisolve(*check, "--cuda-driver=580.65").code == 0
    assert abisolve(*check, "--cuda-driver=470.1").code == 1
    pytorch.add(cuda("2.7.0+cu130", major=13), folder="whl/cu130")
    assert backend("torch", "auto", *options).json["packages"][0]["version"] == "2.6.0+cu126"
    assert backend("torch", "auto", *options, "-U").json["packages"][0]["version"] == "2.7.0+cu130"


def test_auto_compares_the_solutions_and_not_the_pages(index, pytorch, backend):
    pytorch.add(cuda("2.4.0+cu130", "at_old", 13), cuda("2.7.0+cu130", major=13), folder="whl/cu130")
    pytorch.add(cuda("2.5.0+cu126", "at_old"), cuda("2.6.0+cu126"), folder="whl/cu126")
    index.add(extension("addon", "1.0", "at_old"))
    assert backend("addon", "auto", "--cuda-driver=580.65").pins["torch"] == "2.5.0+cu126"


def test_a_second_lock_keeps_the_backend_until_another_is_named(index, pytorch, backend, lock):
    stock(pytorch)
    index.add(cuda("2.5.0"))
    first = backend("torch", "cpu").text
    assert lock("torch").text == first
    assert lock("torch", "--torch-backend=pypi").pins == {"torch": "2.5.0"}


def test_auto_goes_on_to_the_next_backend_under_conda(index, pytorch, servers, abisolve):
    stock(pytorch)
    index.add(extension("addon", "1.0", needs=CUDA_NEEDS))
    channel = Channel(servers())
    text = f"channels: [{channel.server.root}/main]\ndependencies:\n- python\n- pip: [addon]\n"
    Path("environment.yml").write_text(text)
    outcome = abisolve("lock", "--json", "--cuda-driver=580.65", f"--torch-index-url={pytorch.root}/whl")
    assert "2.5.0+cu126" in [package["version"] for package in outcome.json["packages"]]


@pytest.mark.parametrize("label", ["cpu", "vendor1"])
def test_a_repair_keeps_a_torch_that_no_index_has(index, pytorch, abisolve, tmp_path, label):
    index.add(
        torch("2.6.0", "at_new"), extension("addon", "1.0", "at_old"), broken := extension("addon", "2", "at_new")
    )
    installed = [torch(f"2.5.0+{label}", "at_old"), broken]
    Path("pins.txt").write_text("".join(f"{dist.save(tmp_path)}\n" for dist in installed))
    python = real.environment(tmp_path / "env", "pins.txt")
    pytorch.intercept = lambda handler: handler.send_error(503) or True
    report = abisolve("check", "--python", python, "--json", f"--torch-index-url={pytorch.root}/whl").json
    subprocess.run(report["repair"], shell=True, check=True, capture_output=True)
    subprocess.run([python, "-c", f"import addon, torch; assert torch.BUILD == '2.5.0+{label}'"], check=True)
