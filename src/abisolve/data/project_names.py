"""The projects that abisolve knows by name, for what the rules file has no key for."""

NUMPY = "numpy"
NUMPY_2_CORE = "numpy/_core/_multiarray_umath"  # where its core module lies from version 2 on
NUMPY_FOR_ALL_BUILDS = "2.0.0rc1"  # from this release on, what is built against it also runs on older ones

# The project that has each top-level module which wheels often import without requiring it, mostly because a build
# environment has it. No other project is ever added for a module: anyone can publish one under the module's name.
MODULE_PROJECTS = {
    "cysignals": "cysignals",
    "distutils": "setuptools",
    "numpy": NUMPY,
    "packaging": "packaging",
    "pkg_resources": "setuptools",
    "setuptools": "setuptools",
    "six": "six",
    "typing_extensions": "typing-extensions",
}
# The same for the modules that a setup.py imports without declaring them. setuptools 82 dropped pkg_resources.
BUILD_MODULES = {
    "Cython": "cython",
    "numpy": NUMPY,
    "packaging": "packaging",
    "pkg_resources": "setuptools<82",
    "pybind11": "pybind11",
    "six": "six",
    "wheel": "wheel",
}
# A package that requires one of these is likely to open a library by name, so its code is searched whatever its size.
BINDING_PROJECTS = ("cffi",)

# The project whose build `--torch-backend` names.
TORCH = "torch"
# Its index builds these too, but some or all of their files carry no local version to show it.
TORCH_INDEX_BUILDS = (TORCH, "torchtriton", "pytorch-triton*", "triton-rocm", "triton-xpu", "rocm", "rocm-sdk-*")

# The frameworks whose version an extension's files may record. Each has the pattern by which a local version names
# its major and minor version: PyG's +pt213cu126, flash-attn's +cu12torch2.9.
RECORDED_FRAMEWORKS = {TORCH: r"pt(\d)(\d+)|torch(\d+)\.(\d+)"}
BACKEND_FRAMEWORK = TORCH  # the one whose build must be that of the target's backend

CUDA_TOOLKIT = "cuda-toolkit"
# An exact pin on one of these says which CUDA a package was built for.
CUDA_RUNTIMES = (CUDA_TOOLKIT, "nvidia-cuda-runtime", "nvidia-cuda-runtime-cu11", "nvidia-cuda-runtime-cu12")
CUDA_RUNTIME_SONAME = r"(?:libcudart\.so\.|cudart64_)(\d\d?)"
# The libraries that hold a framework's list of GPU architectures, as one string. They are small, and its kernels not.
ARCHITECTURE_LISTS = ("libtorch_python.so", "torch_python.dll")

# conda-forge's names that cannot be derived from a project's. A package counts only if it has the project's dist-info.
CONDA_NAMES = {
    "torch-cluster": ("pytorch_cluster",),
    "torch-scatter": ("pytorch_scatter",),
    "torch-sparse": ("pytorch_sparse",),
    "torch-spline-conv": ("pytorch_spline_conv",),
}

INSTALLERS = ("pip", "setuptools", "wheel")  # which locks often leave out
UNSAFE_FOR_PIP_COMPILE = ("distribute", "pip", "setuptools")
