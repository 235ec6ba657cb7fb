"""Locks that run on a GPU: one that is stated, and one that is detected."""

import json
import os
import random
from pathlib import Path

import pytest

from abisolve.facts.extract import kernels as extractors
from abisolve.model.errors import InputError
from abisolve.targets.gpu import parse_architecture
from abisolve.targets.gpu_detection import detected
from kit.environments import Environment
from kit.kernels import code_for, fatbin, gpu_module, gpu_torch, section
from kit.native import SUFFIX, library, module
from kit.torches import extension, torch
from kit.wheels import package, tree, wheel

PYPI = "--torch-backend=pypi"


@pytest.fixture
def torches(index):
    """As on PyPI: later releases drop old GPUs, gain new ones, and move to CUDA 13."""
    index.add(
        gpu_torch("2.6.0", "sm_50 sm_60 sm_70 sm_80 sm_90"),
        gpu_torch("2.7.1", "sm_50 sm_60 sm_70 sm_80 sm_90"),
        gpu_torch("2.8.0", "sm_70 sm_80 sm_90 sm_120", (12, 8)),
        gpu_torch("2.10.0", "sm_70 sm_80 sm_90 sm_120", (12, 8)),
        gpu_torch("2.11.0", "sm_75 sm_80 sm_90 sm_120", (13, 0)),
    )
    return index


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Give this machine a program, by default an nvidia-smi, that prints some lines."""

    def with_program(*lines, program="nvidia-smi"):
        path = (
            tree(tmp_path / "bin", {program: "#!/bin/sh\n" + "".join(f"echo '{line}'\n" for line in lines)}) / program
        )
        path.chmod(0o755)
        monkeypatch.setenv("PATH", f"{path.parent}{os.pathsep}{os.environ['PATH']}")

    return with_program


@pytest.fixture
def status(check):
    """What comes of some wheels on a GPU: the status of each fault."""

    def run(dists, *options):
        outcome = check(dists, PYPI, *options)
        assert outcome.code in (0, 1), outcome.err
        found = [fault["status"] for fault in outcome.json["faults"] if fault["basis"] == "gpu"]
        assert outcome.code == ("error" in found)
        return " ".join(found) or "runs"

    return run


@pytest.mark.parametrize(
    ("options", "version"),
    [
        ([], "2.11.0"),
        (["--gpu-arch=sm_61"], "2.7.1"),
        (["--gpu-arch=V100"], "2.10.0"),
        (["--gpu-arch=sm_90", "--cuda-driver=535.104.05"], "2.10.0"),
        (["--cuda-driver=525"], "2.10.0"),
        (["--gpu-arch=sm_90", "--cuda-driver=595"], "2.11.0"),
        (["--gpu-arch=V100,RTX 5090"], "2.10.0"),
    ],
)
def test_the_newest_release_that_runs_is_locked(torches, lock, options, version):
    assert lock("torch", PYPI, *options).pins == {"torch": version}


def test_an_extension_follows_and_the_lock_says_why(torches, lock):
    torches.add(*(extension("addon", version, requires=[f"torch=={version}"]) for version in ("2.7.1", "2.11.0")))
    outcome = lock("addon", PYPI, "--gpu-arch=GTX 1080")
    assert outcome.pins == {"addon": "2.7.1", "torch": "2.7.1"}
    assert "has no kernels that run on sm_61: they are for sm_75, sm_80, sm_90 and sm_120" in outcome.text
    assert outcome.runs("import addon")


def test_a_refusal_names_the_gpu_the_kernels_and_the_nearest_release(torches, refused):
    error = refused(1, "torch==2.6.0", PYPI, "--gpu-arch=sm_120")
    assert "torch 2.6.0, which requirements.in:1 pins, does not run on the target's GPU" in error
    assert "has no kernels that run on sm_120: they are for sm_50, sm_60, sm_70, sm_80 and sm_90" in error
    assert "torch 2.8.0 would run: write torch==2.8.0 at requirements.in:1" in error
    error = refused(1, "torch==2.11.0", PYPI, "--cuda-driver=550.54")
    assert "needs CUDA 13.0, so driver 580 or later, and the driver is 550.54" in error
    assert "write torch==2.10.0" in error


def test_no_release_runs_on_two_gpus_that_are_far_apart(torches, refused):
    assert "no version of torch runs on" in refused(1, "torch", PYPI, "--gpu-arch=sm_61", "--gpu-arch=sm_120")


def test_a_release_from_before_the_kernels_is_no_way_out(index, refused, lock):
    index.add(package("fast", "1.0", module()), package("fast", "2.0", gpu_module("sm_80")))
    assert "fast 1.0: has no GPU kernels at all" in refused(1, "fast", PYPI, "--gpu-arch=T4")
    assert lock("fast", PYPI, "--gpu-arch=T4", "--allow-unlinked=fast").pins == {"fast": "2.0"}


def test_a_framework_that_does_not_list_its_architectures_is_judged_by_its_kernels(status):
    dists = [gpu_torch("2.8.0", "sm_70 sm_90", is_listed=False)]
    assert [status(dists, f"--gpu-arch={name}") for name in ("sm_75", "sm_80")] == ["runs", "error"]


def test_another_makers_gpu(status):
    assert status([gpu_torch("2.8.0", "sm_90")], "--gpu-arch=MI300X") == "error"
    assert status([gpu_torch("2.8.0", "gfx942 gfx1100")], "--gpu-arch=MI300X") == "runs"
    assert status([gpu_torch("2.8.0", "gfx942 gfx1100")], "--gpu-arch=gfx1031") == "error"
    assert status([torch("2.8.0")], "--gpu-arch=A100") == "warning"
    assert status([package("boost", ext=gpu_module("sm_80"))], "--gpu-arch=MI300X") == "runs"


def test_ptx_and_compressed_kernels_need_their_own_drivers(status, check):
    ptx = [package("fast", ext=gpu_module("sm_70 compute_70", cuda=(12, 8)))]
    assert status(ptx, "--gpu-arch=sm_70", "--cuda-driver=535") == "runs"
    assert status(ptx, "--gpu-arch=sm_90", "--cuda-driver=570") == "runs"
    assert status(ptx, "--gpu-arch=sm_90") == "runs"
    outcome = check(ptx, PYPI, "--gpu-arch=sm_90", "--cuda-driver=535")
    assert "runs on sm_90 only through compute_70 from CUDA 12.8, which needs driver 570" in outcome.out
    packed = [package("fast", ext=gpu_module("sm_90", is_zstd=True))]
    assert [status(packed, f"--cuda-driver={driver}") for driver in (535, 550)] == ["error", "runs"]


def test_a_runtime_that_is_linked_in_shows_in_the_kernels(status):
    dists = [package("fast", ext=gpu_module("sm_80", cuda=(13, 0)))]
    assert [status(dists, f"--cuda-driver={driver}") for driver in (575, 580)] == ["error", "runs"]


def test_a_kernel_for_one_architecture_is_no_alarm(status):
    hopper = gpu_module("sm_90a", "_hopper")
    in_one_object = module(code=section(fatbin("sm_90a") + fatbin("sm_80")))
    beside = package(
        "fast", ext=gpu_module("sm_80"), files={f"fast/_hopper{SUFFIX}": hopper}, before="from . import _hopper"
    )
    attempt = "try:\n    from . import _hopper\nexcept ImportError:\n    pass"
    alone = package("fast", files={f"fast/_hopper{SUFFIX}": hopper}, before=attempt)
    for dist in (package("fast", ext=in_one_object), beside, alone):
        assert status([dist], "--gpu-arch=sm_80", "--strict") == "runs"
    assert status([package("fast", ext=gpu_module("sm_90a"))], "--gpu-arch=sm_100") == "error"


def test_what_the_main_import_loads_decides(status):
    side = {f"fast/_side{SUFFIX}": gpu_module("sm_70 compute_70", "_side")}
    core = {"fast/libcore.so": library("libcore.so", code=code_for("sm_80"))}
    ext = module(needs=["libcore.so"], rpath="$ORIGIN")
    assert status([package("fast", ext=ext, files=core | side)], "--gpu-arch=sm_90") == "error"
    assert status([package("fast", ext=module(), files=side)], "--gpu-arch=sm_61") == "warning"
    assert status([package("fast", ext=gpu_module("sm_60"), files=side)], "--gpu-arch=sm_61") == "runs"


def test_a_toolkits_library_is_not_judged(status):
    jpeg = library("libnvjpeg.so.12", code=code_for("sm_50 compute_50"))
    assert (
        status([wheel("nvidia-nvjpeg-cu12", files={"nvidia/lib/libnvjpeg.so.12": jpeg})], "--gpu-arch=sm_35") == "runs"
    )
    ext = module(needs=["libnvjpeg.so.12"], rpath="$ORIGIN", code=code_for("sm_80"))
    assert status([package("fast", ext=ext, files={"fast/libnvjpeg.so.12": jpeg})], "--gpu-arch=sm_90") == "error"


def test_a_sample_proves_presence_and_only_the_whole_proves_absence(index, lock, tmp_path):
    noise = random.Random(1).randbytes
    blob = b"".join([*(fatbin("sm_80", payload=noise(1 << 19).hex().encode()) for _ in range(24)), fatbin("sm_70")])
    (tmp_path / "blob").write_bytes(blob)
    code = f'__asm__(".section .nv_fatbin, \\"a\\"\\n.incbin \\"{tmp_path}/blob\\"\\n.text");'
    dist = package("fast", ext=module(code=code))
    index.add(dist)
    assert len(blob) / 8 > extractors.SAMPLE_BYTES
    assert lock("fast", PYPI, "--gpu-arch=sm_80").code == 0
    assert index.sent(dist) < len(dist.data) / 3
    assert lock("fast", PYPI, "--gpu-arch=sm_70").code == 0
    assert lock("fast", PYPI, "--gpu-arch=sm_90").code == 1


def test_an_index_answers_for_every_gpu(torches, abisolve, lock):
    torches.add(package("fast", "1.0", gpu_module("sm_60 sm_80")), package("fast", "2.0", gpu_module("sm_80")))
    assert abisolve("crawl", "torch", "fast", "-o", "symbols", "--cache-dir", "crawler").code == 0
    torches.log.clear()
    torches.side_files = True
    assert lock("torch\nfast", PYPI, "--gpu-arch=P100", "--symbol-index=symbols").pins == {
        "fast": "1.0",
        "torch": "2.7.1",
    }
    assert not [request for request in torches.log if request.path.endswith(".whl")]


def test_a_detected_gpu_is_a_warning_with_the_options_to_use(torches, lock, machine):
    machine("535.104.05, 6.1")
    outcome = lock("torch")
    assert outcome.pins == {"torch": "2.11.0"}
    options = "--torch-backend pypi --gpu-arch sm_61 --cuda-driver 535.104.05"
    assert f"(on this machine; to lock for its GPU, give {options})" in outcome.err
    assert "sm_61" not in outcome.text
    assert lock("torch", *options.split()).pins == {"torch": "2.7.1"}


def test_a_lock_for_another_platform_ignores_this_machines_gpu(torches, lock, machine):
    machine("535.104.05, 6.1")
    assert "sm_61" not in lock("torch", "--platform=manylinux_2_28_x86_64").err


@pytest.mark.parametrize("output", ["requirements.txt", "pylock.toml"])
def test_the_lock_remembers_its_gpu(torches, abisolve, output):
    Path("requirements.in").write_text("torch\n")
    assert abisolve("lock", "-o", output).code == 0
    outcome = abisolve("check", output, "--gpu-arch=V100")
    assert (outcome.code, "no kernels that run on sm_70" in outcome.out + outcome.err) == (1, True)
    outcome = abisolve("lock", "-o", output, PYPI, "--gpu-arch=V100", "--gpu-arch=RTX 4090", "--cuda-driver=535")
    assert "~ torch 2.11.0 -> 2.10.0: 2.11.0 does not run on the target's GPU" in outcome.err
    first = Path(output).read_text()
    assert abisolve("lock", "-o", output, "--upgrade").code == 0
    assert Path(output).read_text() == first
    assert "its GPU is NVIDIA driver 535, sm_70, sm_89" in abisolve("check", output).err
    assert "2.10.0 -> 2.11.0" in abisolve("lock", "-o", output, "--upgrade", "--gpu-arch=H100").err


def test_inspect_shows_the_architectures_and_the_driver(torches, abisolve):
    dist = package("fast", ext=gpu_module("sm_80 sm_90a compute_80", cuda=(13, 0)))
    Path(dist.filename).write_bytes(dist.data)
    text = abisolve("inspect", dist.filename).out
    assert "kernels  sm_80, sm_90a, compute_80\n  driver   NVIDIA's 580 or later" in text
    document = abisolve("inspect", "torch==2.8.0", "--json").json
    assert document["architectures"] == ["sm_70", "sm_80", "sm_90", "sm_120"]
    cuda = next(entry for entry in document["objects"] if entry["path"].endswith("libtorch_cuda.so"))
    assert (cuda["may_have_more_architectures"], cuda["lowest_driver"]) == (True, "525.60.13")


def test_a_matrix_of_releases_against_gpus(torches, abisolve):
    rows = abisolve("matrix", "torch>=2.7", "--gpu-arch=GTX 1080,V100,RTX 5090").out.splitlines()
    assert [row.split() for row in rows[1:5]] == [
        ["2.11.0", "no", "no", "ok"],
        ["2.10.0", "no", "ok", "ok"],
        ["2.8.0", "no", "ok", "ok"],
        ["2.7.1", "ok", "ok", "no"],
    ]
    cells = abisolve("matrix", "torch>=2.10", "--gpu-arch=H100", "--cuda-driver=535", "--json").json["cells"]
    assert [row[0]["state"] for row in cells] == ["fails", "links"]
    assert abisolve("matrix", "torch").code == 2


NO_IMAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Tesla V100 with CUDA capability sm_70 is not compatible with the\ncurrent PyTorch installation.", "sm_70"),
        (f"Found GPU0 Tesla V100 which is of compute capability (CC) 7.0.\n{NO_IMAGE}", "sm_70"),
        (f"Found GPU0 Tesla V100 which is of cuda capability 7.0.\n{NO_IMAGE}", "sm_70"),
        ("The NVIDIA driver on your system is too old (found version 12020). Please update", "the driver is 535"),
    ],
)
def test_explain_takes_the_gpu_from_the_error(torches, abisolve, text, cause):
    broken = Environment("broken", gpu_torch("2.11.0", "sm_75 sm_90", (13, 0)))
    found = abisolve("explain", text, "--python", broken.python, "--json").json
    assert cause in found["causes"][0]
    assert found["repair"].endswith("torch==2.10.0")
    Path("pins.txt").write_text("torch==2.11.0\n")
    assert "--torch-backend pypi --" in abisolve("explain", text, "--lock=pins.txt", "--json").json["advice"]


def test_explain_asks_the_machine_where_the_error_names_no_gpu(torches, abisolve, machine):
    broken = Environment("broken", gpu_torch("2.11.0", "sm_75 sm_90", (13, 0)))
    assert "name it with --gpu-arch" in abisolve("explain", NO_IMAGE, "--python", broken.python).out
    assert "torch==2.7.1" in abisolve("explain", NO_IMAGE, "--python", broken.python, "--gpu-arch=P100").out
    machine("580.65.06, 7.0")
    assert "no kernels that run on sm_70" in abisolve("explain", NO_IMAGE, "--python", broken.python).out
    machine("580.65.06, 9.0")
    assert "may be compiled at run time" in abisolve("explain", NO_IMAGE, "--python", broken.python).out


def test_a_detected_gpu_counts_where_the_code_will_run(torches, abisolve, machine, monkeypatch):
    broken = Environment("broken", gpu_torch("2.11.0", "sm_75 sm_90", (13, 0)))
    machine("580.65.06, 7.0")
    outcome = abisolve("check", "--python", broken.python)
    assert (outcome.code, "links, and cannot run on the GPU" in outcome.err + outcome.out) == (1, True)
    assert "torch==2.10.0" in outcome.err + outcome.out
    fresh = Environment("fresh")
    assert abisolve("install", "torch", "--python", fresh.python).code == 0
    assert fresh.versions == {"torch": "2.10.0"}
    torches.add(wheel("plain"))
    assert abisolve("install", "plain", "--python", broken.python).code == 0
    assert broken.versions["torch"] == "2.11.0"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert abisolve("check", "--python", broken.python).code == 0


def test_one_of_the_detected_gpus_is_enough(abisolve, machine):
    environment = Environment("venv", gpu_torch("2.11.0", "sm_75 sm_90", (13, 0)))
    machine("580.65.06, 6.1", "580.65.06, 9.0")
    outcome = abisolve("check", "--python", environment.python, "--json")
    assert (outcome.code, [fault["status"] for fault in outcome.json["faults"]]) == (0, ["warning"])


def test_a_host_profile_states_its_gpu(torches, abisolve, lock, machine):
    machine("550.54.15, 9.0")
    assert abisolve("host", "-o", "host.json").code == 0
    assert json.loads(Path("host.json").read_text())["gpu"] == {"driver": "550.54.15", "architectures": ["sm_90"]}
    machine("595.1, 12.0")
    assert lock("torch", "--host=host.json").pins == {"torch": "2.10.0"}


@pytest.mark.parametrize(
    ("gpu", "chosen"),
    [
        ("sm_70", "2.9.0+cu128"),
        ("sm_61", "2.9.0+cu126"),
        ("sm_87", "2.9.0+cu130"),
        ("gfx906", "2.9.0+rocm6.4"),
        ("gfx1103", "2.9.0+rocm7.2"),
        ("gfx1031", "2.9.0+cpu"),
        ("Arc B580", "2.9.0+xpu"),
    ],
)
def test_auto_goes_by_the_files(servers, index, lock, gpu, chosen):
    pytorch = servers()
    pytorch.like_pytorch()
    builds = {
        "cpu": torch("2.9.0+cpu"),
        "xpu": torch("2.9.0+xpu"),
        "cu126": gpu_torch("2.9.0+cu126", "sm_60 sm_70 sm_80", (12, 6)),
        "cu128": gpu_torch("2.9.0+cu128", "sm_70 sm_80", (12, 8)),
        "cu130": gpu_torch("2.9.0+cu130", "sm_75 sm_80", (13, 0)),
        "rocm6.4": gpu_torch("2.9.0+rocm6.4", "gfx906 gfx1030"),
        "rocm7.2": gpu_torch("2.9.0+rocm7.2", "gfx1030 gfx1103"),
    }
    for name, dist in builds.items():
        pytorch.add(dist, folder=f"whl/{name}")
    mirror = f"--torch-index-url={pytorch.root}/whl"
    assert lock("torch", mirror, f"--gpu-arch={gpu}").pins == {"torch": chosen}
    if gpu == "sm_61":
        outcome = lock("torch", mirror, f"--gpu-arch={gpu}", "--torch-backend=cu130")
        assert (outcome.code, "torch 2.9.0+cu126 would run: give --torch-backend cu126" in outcome.err) == (1, True)


@pytest.mark.parametrize(
    ("names", "architecture"),
    [
        ("sm_80|8.0|80|compute_80|8.0+PTX|A100|a100-80gb|NVIDIA A100-SXM4-80GB|A800 PCIe", "sm_80"),
        (
            "RTX 4090|rtx4090|NVIDIA GeForce RTX 4060 Laptop GPU|L4|L40S|RTX 6000 Ada Generation|RTX 4070 Ti SUPER",
            "sm_89",
        ),
        ("T4|Tesla T4|Quadro RTX 6000|GTX 1660 Super|RTX 2080 Ti", "sm_75"),
        ("A10G|RTX A6000|A40|RTX 3090", "sm_86"),
        ("H100|NVIDIA H100 80GB HBM3|H200 NVL|GH200|sm_90a", "sm_90"),
        ("Tesla V100-SXM2-16GB|Titan V", "sm_70"),
        ("GTX 1080 Ti|Tesla P40", "sm_61"),
        ("RTX 5090|RTX PRO 6000 Blackwell Server Edition|12.0", "sm_120"),
        ("Jetson AGX Orin|Orin Nano", "sm_87"),
        ("MI300X|AMD Instinct MI325X|gfx942:sramecc+:xnack-", "gfx942"),
        ("Radeon RX 7900 XTX|AMD Radeon PRO W7900", "gfx1100"),
        ("Intel(R) Arc(TM) A770 Graphics|xpu", "xpu"),
    ],
)
def test_the_names_that_people_know(names, architecture):
    assert {parse_architecture(name) for name in names.split("|")} == {architecture}


@pytest.mark.parametrize("name", ["", "RTX", "4090x", "A1000000", "sm_", "nvidia"])
def test_an_unknown_name_is_an_error(name):
    with pytest.raises(InputError, match="nor a known GPU"):
        parse_architecture(name)


def test_amd_and_intel_are_detected_from_the_kernels_files(tmp_path, monkeypatch, machine):
    monkeypatch.setenv("PATH", "")
    nodes = {
        f"sys/class/kfd/kfd/topology/nodes/{n}/properties": f"gfx_target_version {v}\n"
        for n, v in enumerate([0, 90010, 100301])
    }
    root = tree(tmp_path / "root", nodes | {"sys/class/drm/renderD128/device/vendor": "0x8086\n"})
    assert detected(root).architectures == ("gfx1031", "gfx90a")
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    tree(root, {"usr/lib/x86_64-linux-gnu/libze_intel_gpu.so.1": ""})
    assert detected(root).architectures == ("gfx1030", "xpu")
    machine("| 0 | Device Name: Intel(R) Data Center GPU Max 1100 |", program="xpu-smi")
    assert detected(tmp_path / "empty").architectures == ("xpu",)


def test_a_list_of_architectures_may_follow_a_piece_of_another_string(abisolve, tmp_path):
    """As in torch 2.8.0. Without its list, gigabytes of its kernels would have to be read."""
    path = gpu_torch("2.8.0", "sm_70 sm_80", (12, 8), before_list="std::string ipc_h").save(tmp_path)
    assert abisolve("inspect", path, "--json").json["architectures"] == ["sm_70", "sm_80"]
