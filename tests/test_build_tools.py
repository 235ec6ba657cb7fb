"""The checks before a build, the variables that it is given, and the extension that it may leave out."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from abisolve.data.rules_file import load_rules
from abisolve.environment.building import compilers
from abisolve.environment.building.compilers import Framework, Toolchain
from abisolve.environment.building.extensions import GPU, NATIVE, extensions_in
from abisolve.environment.building.steps import BuildError
from abisolve.model.accelerators import Build, labelled
from abisolve.model.target import Gpu
from kit.kernels import gpu_module, gpu_torch
from kit.native import SUFFIX, module
from kit.wheels import buildable, sdist, tree, wheel

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="shell scripts stand for the compilers")

HEAD = "import os, torch\nfrom torch.utils.cpp_extension import CUDA_HOME, CppExtension, CUDAExtension\n"
# The shapes of flash-attn, torch-scatter, mmcv, natten, xformers, deepspeed and markupsafe.
ALWAYS = f"""{HEAD}
SKIP = os.getenv("SKIP_CUDA", "FALSE") == "TRUE"
ext_modules = []
if not SKIP:
    ext_modules.append(CUDAExtension("k", ["k.cu"]))
setup(ext_modules=ext_modules)
"""
EITHER = f"""{HEAD}
kinds = ["cpu", "cuda"] if torch.cuda.is_available() and CUDA_HOME is not None else ["cpu"]
if os.getenv("FORCE_CUDA", "0") == "1":
    kinds = ["cuda", "cpu"]
def extensions():
    found = []
    for main, kind in product(glob("*.cpp"), kinds):
        Extension = CppExtension if kind == "cpu" else CUDAExtension
        found += [Extension(main, [main])]
    return found
setup(ext_modules=extensions())
"""
IF_TORCH = """
try:
    import torch
    HAS_TORCH = True
except ModuleNotFoundError:
    HAS_TORCH = False
def extensions():
    if not HAS_TORCH:
        return []
    from torch.utils.cpp_extension import CppExtension
    return [CppExtension("ops", ["ops.cpp"])]
setup(ext_modules=extensions())
"""
BY_LIST = """import os, torch
ARCH = os.getenv("NATTEN_CUDA_ARCH", "")
if not ARCH and torch.cuda.is_available():
    ARCH = detect()
setup(ext_modules=[Extension("lib", [])] if ARCH != "" else [])
"""
IF_LISTED = f"{HEAD}if os.getenv('TORCH_CUDA_ARCH_LIST') and has_sources():\n    CUDAExtension()"
AT_RUN_TIME = "import torch\nsetup(ext_modules=[op.builder() for op in OPS if op.is_enabled])"
SPEED_UP = "setup(ext_modules=[Extension('fast', ['fast.c'], optional=True)])"


@pytest.fixture
def tools(monkeypatch, tmp_path):
    """Check a setup.py on a machine that has only what is named."""

    def check(script, torch="cu124", nvcc="12.4", gpu="", present="", cxx=True, name="demo", host="true", **variables):
        programs = {"c++": "echo 12.2"} if cxx else {}
        if nvcc:
            numbers = "75 80 86 89 90 100 110 120" if nvcc >= "13" else "50 52 53 60 70 75 80 86 87 90"
            programs["nvcc"] = (
                f'case $1 in --version) echo "release {nvcc}, V{nvcc}";; '
                f"--list-gpu-arch) printf 'compute_%s\\n' {numbers};; *) {host};; esac"
            )
        programs |= {"hipcc": ""} if "rocm" in str(torch) else {}
        shutil.rmtree("toolkit", ignore_errors=True)
        for program, text in programs.items():
            (tree("toolkit/bin", {program: f"#!/bin/sh\n{text}\n"}) / program).chmod(0o755)
        monkeypatch.setattr("abisolve.environment.building.nvcc._HOMES", (str(tmp_path / "absent"),))
        monkeypatch.setattr(compilers, "detected", lambda: Gpu(None, tuple(present.split()), "detection"))
        rules, project = load_rules(), tree("project", {"setup.py": script, "k.cu": ""})
        framework = torch and Framework("torch", "2.6.0", labelled(torch), rules.package("torch"))
        variables = {"PATH": str(tmp_path / "toolkit/bin")} | variables
        stated = Gpu(None, tuple(gpu.split())) if gpu else None
        return Toolchain(project, tmp_path, variables, rules.package(name), framework, stated).tools()

    return check


@pytest.mark.parametrize(
    ("script", "machine", "kind", "said"),
    [
        (ALWAYS, {"nvcc": "13.0"}, "cuda", "nvcc is of CUDA 13.0, and torch 2.6.0 was built for CUDA 12.4"),
        (EITHER, {"nvcc": "13.0", "gpu": "sm_80"}, "cuda", "FORCE_CUDA=0 builds it for the CPU"),
        (EITHER, {"nvcc": "13.0", "present": "sm_80"}, "cuda", "take a torch for CUDA 13"),
        (BY_LIST, {"nvcc": "13.0", "gpu": "sm_80", "name": "natten"}, "cuda", "take a torch for CUDA 13"),
        (IF_LISTED, {"nvcc": "13.0", "gpu": "sm_80"}, "cuda", "take a torch for CUDA 13"),
        (ALWAYS, {"torch": "cpu"}, "cuda", "torch 2.6.0 is a CPU build"),
        (ALWAYS, {"nvcc": None}, "tool", "there is no nvcc"),
        (ALWAYS, {"CUDA_HOME": "/elsewhere"}, "tool", "no nvcc that runs at /elsewhere/bin/nvcc"),
        (ALWAYS, {"CUDA_PATH": "/elsewhere"}, "tool", "no nvcc that runs at /elsewhere/bin/nvcc"),
        (ALWAYS, {"gpu": "sm_120"}, "tool", "compiles for sm_50 to sm_90, and not for sm_120"),
        (ALWAYS, {"TORCH_CUDA_ARCH_LIST": "3.7;8.0"}, "tool", "not for 3.7 in TORCH_CUDA_ARCH_LIST"),
        (ALWAYS, {"host": "echo 'h.h:1:2: error: unsupported GNU version!'; exit 1"}, "tool", "unsupported GNU"),
        (ALWAYS, {"torch": "rocm6.4"}, "tool", "name one with --gpu-arch"),
        (EITHER, {"torch": "cpu", "cxx": False}, "tool", "needs a C++ compiler"),
        (IF_TORCH, {"torch": "cpu", "CXX": "g++-99"}, "tool", "CXX names g++-99"),
    ],
)
def test_what_is_sure_to_fail_is_refused(tools, script, machine, kind, said):
    with pytest.raises(BuildError) as caught:
        tools(script, **machine)
    assert (caught.value.kind, said in caught.value.message("demo")) == (kind, True), caught.value.message("demo")
    assert caught.value.cuda == (Build("cuda", 13) if machine.get("nvcc") else None)


@pytest.mark.parametrize(
    ("script", "machine", "variables"),
    [
        (ALWAYS, {"gpu": "sm_80 sm_90"}, {"TORCH_CUDA_ARCH_LIST": "8.0;9.0"}),
        (ALWAYS, {"gpu": "sm_89", "nvcc": "12.1"}, {"TORCH_CUDA_ARCH_LIST": "8.6"}),
        (ALWAYS, {"gpu": "sm_120", "TORCH_CUDA_ARCH_LIST": "9.0+PTX"}, {}),
        (ALWAYS, {"present": "sm_35 sm_80"}, {"TORCH_CUDA_ARCH_LIST": "8.0"}),
        (ALWAYS, {"torch": "cu130", "nvcc": "13.0"}, {"TORCH_CUDA_ARCH_LIST": "7.5;8.0;9.0;10.0;12.0+PTX"}),
        (ALWAYS, {"torch": "rocm6.4", "gpu": "gfx90a gfx942"}, {"PYTORCH_ROCM_ARCH": "gfx90a;gfx942"}),
        (ALWAYS, {"nvcc": None, "cxx": False, "SKIP_CUDA": "TRUE"}, {}),
        (EITHER, {"gpu": "sm_80"}, {"TORCH_CUDA_ARCH_LIST": "8.0", "FORCE_CUDA": "1"}),
        (EITHER, {"gpu": "sm_80", "nvcc": None}, {}),
        (EITHER, {"present": "sm_80", "nvcc": None}, {}),
        (EITHER, {"gpu": "sm_80", "torch": "cpu"}, {}),
        (EITHER, {"gpu": "sm_80", "nvcc": "13.0", "FORCE_CUDA": "0"}, {}),
        (EITHER, {"nvcc": "13.0"}, {}),
        (IF_LISTED, {}, {}),
        (AT_RUN_TIME, {"gpu": "sm_80"}, {"TORCH_CUDA_ARCH_LIST": "8.0"}),
        (BY_LIST, {"gpu": "sm_90", "name": "natten"}, {"TORCH_CUDA_ARCH_LIST": "9.0", "NATTEN_CUDA_ARCH": "9.0"}),
        (AT_RUN_TIME, {"gpu": "sm_80", "nvcc": None, "cxx": False}, {}),
        (SPEED_UP, {"cxx": False}, {}),
    ],
)
def test_what_can_build_is_given_its_gpus(tools, script, machine, variables):
    assert tools(script, **machine).variables == variables


@pytest.mark.parametrize(
    "body",
    [
        "if has_cuda():\n    e = CUDAExtension()",
        "try:\n    e = CUDAExtension()\nexcept OSError:\n    e = None",
        "try:\n    import torch, cutlass\n    e = CUDAExtension()\nexcept ImportError:\n    pass",
        "def f():\n    if '--cuda' not in sys.argv:\n        return []\n    return [CUDAExtension()]\nf()",
        "def never_called():\n    return CUDAExtension()",
        "e = [CUDAExtension() for name in names]",
        "for name in names:\n    CUDAExtension()",
        "for name in ['a']:\n    if skips(name):\n        continue\n    CUDAExtension()",
        "e = has_cuda() and CUDAExtension()",
        "e = [CUDAExtension()]\nsetup(ext_modules=e if has_cuda() else [])",
        "ext_modules = [CUDAExtension()]\nif not has_cuda():\n    ext_modules = []",
        "kinds = ['cuda']\nkinds.remove('cuda')\nif 'cuda' in kinds:\n    CUDAExtension()",
        "os.environ['SKIP'] = probe()\nif not os.getenv('SKIP'):\n    CUDAExtension()",
        "ON = True\ndef probe():\n    global ON\n    ON = False\nprobe()\nif ON:\n    CUDAExtension()",
        "class Build(build_ext):\n def run(s):\n  try: build_ext.run(s)\n  except Exception: pass\nCUDAExtension()",
        "print 'Python 2'; CUDAExtension()",
    ],
)
def test_an_extension_that_may_be_skipped_is_not_certain(body):
    assert extensions_in(f"{HEAD}CUDAExtension()", {}, {}).certain == {NATIVE, GPU}
    assert GPU not in extensions_in(HEAD + body, {}, {"torch.__version__": "2.6.0"}).certain


def test_the_identity_follows_what_changes_the_wheel(tools):
    same = tools(ALWAYS, gpu="sm_80").identity
    assert tools(ALWAYS, gpu="sm_80", MAX_JOBS="2", TERM="dumb").identity == same
    others = [{"gpu": "sm_90"}, {"nvcc": "12.6"}, {"CXXFLAGS": "-O0"}, {"SKIP_CUDA": "no"}]
    assert same not in {tools(ALWAYS, **{"gpu": "sm_80"} | other).identity for other in others}


@pytest.mark.parametrize(
    ("script", "machine", "built", "said", "matters"),
    [
        (IF_TORCH, {"torch": None}, None, "without the extension that its source has; its setup.py looks for", True),
        (BY_LIST, {"nvcc": None, "gpu": "sm_90"}, None, "without the extension that its source has; there is no", True),
        (EITHER, {"nvcc": None, "gpu": "sm_80"}, "cpu", "without its kernels for sm_80", True),
        (ALWAYS, {"SKIP_CUDA": "TRUE"}, None, "without the extension", True),
        (EITHER, {}, "cpu", "for the CPU alone; this machine has no GPU", False),
        (BY_LIST, {"torch": "cpu"}, None, "without its optional", False),
        (AT_RUN_TIME, {"gpu": "sm_80"}, None, "without its optional", False),
        (SPEED_UP, {"torch": None}, None, "without its optional", False),
        (EITHER, {"gpu": "sm_80"}, "sm_80", None, None),
        (EITHER, {"torch": "cpu", "gpu": "sm_80"}, "cpu", None, None),
        ("setup()", {}, None, None, None),
    ],
)
def test_what_a_wheel_lacks_is_reported(tools, script, machine, built, said, matters):
    files = {f"demo/_ext{SUFFIX}": module() if built == "cpu" else gpu_module(built)} if built else {}
    found = tools(script, **machine).expected.missing_from(Path(wheel("demo", files=files).save(Path("wheels"))))
    assert (found and found.text[: len(f"was built {said}")], found and found.matters) == (
        said and f"was built {said}",
        matters,
    )


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is absent; see .ci/cuda")
def test_the_real_nvcc_is_found_behind_a_script_and_rejects_a_host_compiler(tools):
    (tree("shims/bin", {"nvcc": f'#!/bin/sh\nexec {shutil.which("nvcc")} "$@"\n'}) / "nvcc").chmod(0o755)
    (tree(".", {"gcc-99": '#!/bin/sh\nexec gcc -U__GNUC__ -D__GNUC__=99 "$@"\n'}) / "gcc-99").chmod(0o755)
    machine = {"torch": None, "nvcc": None, "PATH": f"{Path('shims/bin').absolute()}:{os.environ['PATH']}"}
    assert Path(tools(ALWAYS, **machine).variables["CUDA_HOME"], "include/cuda_runtime.h").is_file()
    with pytest.raises(BuildError) as caught:
        tools(ALWAYS, **machine, CC=str(Path("gcc-99").absolute()))
    assert "unsupported GNU version" in caught.value.message("demo")


def test_a_lock_passes_its_gpu_on_and_does_not_vouch_for_what_is_left_out(index, lock, monkeypatch):
    nvcc = tree("toolkit/bin", {"nvcc": "#!/bin/sh\necho 'release 12.4, V12.4'\n"}) / "nvcc"
    nvcc.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(Path("toolkit").absolute()))
    monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)
    files = buildable("demo", ["torch"], prelude="import os; assert os.environ['TORCH_CUDA_ARCH_LIST'] == '8.0'")
    stated = wheel("demo", requires=["torch"]).metadata
    index.add(gpu_torch("2.6.0", "sm_80"), sdist("demo", files=files | {"setup.py": ALWAYS, "PKG-INFO": stated}))
    for _ in ("built", "kept"):
        outcome = lock("demo", "--build", "--torch-backend=pypi", "--gpu-arch=A100", "--quiet")
        assert outcome.code == 0, outcome.err
        assert re.fullmatch(r"not proved: demo.* without the extension that its source has.*\n", outcome.err)
    assert lock("demo", "--build", "--torch-backend=pypi", "--gpu-arch=A100", "--strict").code == 1


@pytest.mark.parametrize(("torch", "sees_nvcc"), [("2.6.0+cpu", False), ("2.6.0", True)])
def test_a_build_beside_a_cpu_torch_finds_no_nvcc(index, lock, monkeypatch, torch, sees_nvcc):
    """torchsort compiles its kernels if nvcc runs, and a CPU torch cannot."""
    for program in ("nvcc", "neighbour"):
        (tree("bin", {program: "#!/bin/sh\necho 'release 12.4, V12.4'\n"}) / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)
    prelude = f"from shutil import which; assert which('neighbour') and bool(which('nvcc')) == {sees_nvcc}"
    stated = {"setup.py": "import torch", "PKG-INFO": wheel("demo", requires=["torch"]).metadata}
    index.add(sdist("demo", files=buildable("demo", ["torch"], prelude=prelude) | stated))
    index.add(gpu_torch(torch, "sm_80") if sees_nvcc else wheel("torch", torch, {"torch/__init__.py": ""}))
    outcome = lock("demo", "--build", "--torch-backend=pypi")
    assert outcome.code == 0, outcome.err
