"""The names by which a setup.py talks to the framework that it extends."""

GPU_EXTENSION_CLASS = "CUDAExtension"  # for ROCm too
# With this variable at 1, a source that is optional about its kernels compiles them on a machine without a GPU.
FORCE_GPU = "FORCE_CUDA"
# For each framework's module, what a setup.py asks of it, and the fact of compilers.py that is the answer.
QUESTIONS = {
    "torch": {
        "torch.__version__": "version",
        "torch.cuda.is_available()": "has_gpu",
        "torch.version.cuda": "cuda",
        "torch.version.hip": "rocm",
        "IS_HIP_EXTENSION": "is_rocm",
        "CUDA_HOME": "nvcc",
    }
}
# What torch says if it finds nvcc's major version, which is the group, to be another than its own.
OTHER_CUDA = r"detected CUDA version \W*(\d+)|detected CUDA version \(%s\).*?', '(\d+)\."
# A build requirement that matches this brings a compiler with it.
BRINGS_NVCC = r"nvcc|cuda-toolkit"
BRINGS_COMPILER = r"ziglang"
CMAKE_BACKEND = r"scikit.build"
