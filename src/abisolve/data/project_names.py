"""The projects that abisolve knows by name, for what the rules file has no key for."""

NUMPY = "numpy"
NUMPY_2_CORE = "numpy/_core/_multiarray_umath"  # where its core module lies from version 2 on
NUMPY_C_API = "numpy.core._multiarray_umath", "numpy._core._multiarray_umath"  # what `import_array()` imports
NUMPY_FOR_ALL_BUILDS = "2.0.0rc1"  # from this release on, what is built against it also runs on older ones

# The project that has each module which wheels often import without requiring it, because a build environment has it or
# a dependency once brought it along. No other project is ever added: anyone can publish one under a module's name.
MODULE_PROJECTS = {
    "PIL": "pillow",
    "attr": "attrs",
    "attrs": "attrs",
    "click": "click",
    "cysignals": "cysignals",
    "dateutil": "python-dateutil",
    "distutils": "setuptools",
    "google.protobuf": "protobuf",
    "importlib_metadata": "importlib-metadata",
    "importlib_resources": "importlib-resources",
    "jinja2": "jinja2",
    "numpy": NUMPY,
    "packaging": "packaging",
    "pkg_resources": "setuptools",
    "psutil": "psutil",
    "pytz": "pytz",
    "requests": "requests",
    "scipy": "scipy",
    "setuptools": "setuptools",
    "six": "six",
    "toml": "toml",
    "tomli": "tomli",
    "tqdm": "tqdm",
    "typing_extensions": "typing-extensions",
    "urllib3": "urllib3",
    "yaml": "pyyaml",
}
# More of them, which `explain` offers to install and no lock gets unasked.
OFFERED_PROJECTS = MODULE_PROJECTS | {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "IPython": "ipython",
    "OpenSSL": "pyopenssl",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "django": "django",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "flask": "flask",
    "git": "gitpython",
    "jwt": "pyjwt",
    "lxml": "lxml",
    "matplotlib": "matplotlib",
    "pandas": "pandas",
    "psycopg2": "psycopg2-binary",
    "seaborn": "seaborn",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "tensorflow": "tensorflow",
    "torch": "torch",
    "zmq": "pyzmq",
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
# The modules that a project keeps under another name, and makes importable through a .pth file.
MODULE_COPIES = {"distutils": "setuptools._distutils"}
# A package that requires one of these is likely to open a library by name, so its code is searched whatever its size.
BINDING_PROJECTS = ("cffi",)

# The project whose build `--torch-backend` names.
TORCH = "torch"
# Its index builds these too, but some or all of their files carry no local version to show it.
TORCH_INDEX_BUILDS = (TORCH, "torchtriton", "pytorch-triton*", "triton-rocm", "triton-xpu", "rocm", "rocm-sdk-*")

# The versions of CUDA that torch has been built for. They say which pages of a publisher are worth a request.
TORCH_CUDA_BUILDS = (
    (10, 2), (11, 1), (11, 3), (11, 6), (11, 7), (11, 8), (12, 1), (12, 4), (12, 6), (12, 8), (12, 9), (13, 0), (13, 2),
    (13, 4),
)  # fmt: skip

# The sha256 of one file on PyPI of each project in prebuilt.toml that PyPI has. An index that lists the file mirrors
# that project. Any other that has the name has a private project, which is not looked for on the shipped pages.
PUBLIC_FILES = {
    "causal-conv1d": "b3dc31fac0278da281b3f24ab164b01bd4518ac744e9fdd8d5d65adbf45b7136",
    "flash-attn": "f03485c9a49a4d68d0733acdcad80ab0e72afa025a777fdc2966ceccf9d51765",
    "mamba-ssm": "e4114c69302796c91b71e90032c2d974f611608fab331582a80de6eaf075efb9",
    "mmcv": "ac479247e808d8802f89eadf04d4118de86bdfe81361ec5aed0cc1bf731c67c9",
    "mmcv-full": "aa276a2c68fa84db9bbcdcf6ae941e30f0cb4a7f175bd283516669e00bab3759",
    "natten": "adb23ad0905ce8e51ceb597df46383bc51bc1e1be54260ce4f85076d103ae3c5",
    "pytorch3d": "3b242dc3b5b904129fdb87417c066792ae48e3633f3f802f12c8a71228433df2",
    "torch-cluster": "78d5a930a5bbd0d8788df8c6d66addd68d6dd292fe3edb401e3dacba26308152",
    "torch-scatter": "69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47",
    "torch-sparse": "2f14c510a6e93f404c6ea357210615b3c15a71731f9dbd86f25434e34fb5a741",
    "torch-spline-conv": "ed45a81da29f774665dbdd4709d7e534cdf16d2e7006dbd06957f35bd09661b2",
    "transformer-engine-torch": "2b0adb75d7a5bf590cc5452276db6badb0963de99e6c50c7fde6a3a8a7c504e9",
}

# The frameworks whose version an extension's files may record. Each has the patterns by which a local version names
# its major and minor version. A name such as +torch210 fits two, since it is used both for 2.1.0 and for 2.10.
RECORDED_FRAMEWORKS = {
    TORCH: (
        r"pt(\d)(\d+)",  # PyG's +pt213cu126
        r"(?:torch\.?|pt)(\d)\.(\d+)",  # +cu12torch2.9, +cu.12.8.torch.2.11, +pt2.9.0cu130
        r"torch(\d)(\d\d?)\d(?![\d.])",  # natten's +torch2120cu130 and +torch280cu128
        r"torch(\d)(1?\d)(?![\d.])",  # +cu128torch28
    )
}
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

# The classes of a script that answers `--help` by itself. Each has the function of its module, if it needs one, that
# makes a command of click from it.
COMMAND_CLASSES = {"typer.main.Typer": "get_command", "click.core.Command": None}
SKIPPING_CALLS = "pytest.skip", "pytest.importorskip", "importorskip"  # they end the import of a module of tests

INSTALLERS = ("pip", "setuptools", "wheel")  # which locks often leave out
UNSAFE_FOR_PIP_COMPILE = ("distribute", "pip", "setuptools")
