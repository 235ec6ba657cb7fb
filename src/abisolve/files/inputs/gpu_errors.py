"""What the text of a GPU's run-time error says of that GPU and its driver."""

import re

from abisolve.data.gpu_support import lowest_driver
from abisolve.model.target import Gpu

# In the words of CUDA's runtime and driver, of HIP and rocBLAS, and of torch.
_SIGNS = re.compile(
    r"no kernel image is available|NoKernelImageForDevice|NO_BINARY_FOR_GPU|NoBinaryForGpu"
    r"|invalid device function|InvalidDeviceFunction|device kernel image is invalid"
    r"|driver version is insufficient|InsufficientDriver|NVIDIA driver on your system is too old"
    r"|compiled with an unsupported toolchain|UnsupportedPtxVersion|UNSUPPORTED_PTX_VERSION"
    r"|is not compatible with the current PyTorch installation|no longer supports this GPU"
    r"|cuda capability supported by this|for GPU arch ?: gfx|Torch not compiled with CUDA enabled"
)
_CAPABILITY = re.compile(r"(?:CUDA capability sm_|is of (?:cuda|compute) capability (?:\(CC\) )?)(\d\d?)\.?(\d)\b")
_AMD = re.compile(r"for GPU arch ?: (gfx[0-9a-f]{3,4})")
# torch gives the newest CUDA that the driver supports, as 12020 for 12.2.
_FOUND_CUDA = re.compile(r"too old \(found version (\d\d?)0(\d\d)\)")


def gpu_in_error(text: str) -> Gpu | None:
    """The GPU, as far as an error describes it. None if the error is of another kind."""
    text = " ".join(text.split())  # torch wraps its warnings
    if not _SIGNS.search(text):
        return None
    architectures = [f"sm_{major}{minor}" for major, minor in _CAPABILITY.findall(text)] + _AMD.findall(text)
    cuda = _FOUND_CUDA.search(text)
    branch = cuda and str(lowest_driver((int(cuda[1]), int(cuda[2]) // 10))[0])
    return Gpu(branch, tuple(dict.fromkeys(architectures)))
