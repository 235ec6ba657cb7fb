"""What the text of a failed import names, in the words of glibc, musl, dyld, Windows or a GPU's runtime."""

import re
from typing import NamedTuple

from abisolve.data.gpu_support import lowest_driver
from abisolve.data.project_names import NUMPY
from abisolve.model.errors import InputError
from abisolve.model.filenames import WheelSystem
from abisolve.model.object_names import basename
from abisolve.model.target import Gpu

# Each pattern's last group that matches is what it names.
_SYMBOLS: dict[WheelSystem, str] = {
    "linux": r"undefined symbol:?\s+([\w.$]*\w)|symbol ([\w.$]+),? version \S+ not defined",
    "musl": r"Error relocating .+?: ([\w.$]+): symbol not found",
    # dyld gives each symbol the underscore that Mach-O puts first. Some releases add quotes or brackets.
    "macos": r"(?:Symbol not found:|symbol not found in flat namespace)\s+[('\"]?_([\w.$]*\w)",
    "windows": r"procedure entry point\s+(\S+)\s+could not be located",
}
_LIBRARIES: dict[WheelSystem, str] = {
    "linux": r"([\w.+-]+\.so[\w.]*): cannot open shared object",
    "musl": r"Error loading shared library ([^\s:]+):",
    "macos": r"Library not loaded:\s+'([^'\n]+)'|Library not loaded:\s+(\S+)",
    "windows": r"(?i)([\w.+-]+\.dll) (?:was not found|is missing from your computer)",
}
# Windows words its errors in the user's language, so only Python's part of them is relied on.
_SIGNS: dict[WheelSystem, str] = {
    "windows": r"DLL load failed|\[WinError \d+\]|\(or one of its dependencies\)|(?i:\b[a-z]:\\.{0,300}site-packages)",
    "macos": r"\bdlopen\([^\n]{1,1000}, (?:0x\w+|\d+)\): |\bmach-o\b",
    "musl": r"Error relocating ",
}
_VERSION = r"version [`'‘]([\w.]+)['’] not found"  # noqa: RUF001
_MODULE = r"DLL load failed while importing (\w+)"
_OTHER_MACHINE = r"incompatible\s+architecture|but wrong architecture|\[WinError 193\]|not a valid Win32 application"
_BUILT_FOR = r"built for (?:macOS|Mac OS X) (\d+\.\d+)(?:\)|[.\d]* which is newer)"
_PYTHON = r"(?i)(?:[/\\]python|\.cp(?:ython-)?)3\.?(\d\d?t?)[/\\-]"
_ARRAY_API = rf"{NUMPY}\.\w+ size changed|_ARRAY_API|multiarray failed to import|compiled using (?i:{NUMPY}) 1"
_IN_SITE = re.compile(r"""/(?:site|dist)-packages/([^\s"':(),]+)""")
_PREFIX = re.compile(
    r"""\b([A-Za-z]:/[^"':]+)/[Ll]ib$|(?:/System/Volumes/Preboot/Cryptexes/OS)?((?:/[^\s/"':()]+)+)/lib/python3[.\d]+t?$"""
)
_LONGEST_PREFIX = 500
# In the words of CUDA's runtime and driver, of HIP and rocBLAS, and of torch.
_GPU_SIGNS = re.compile(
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


class Clues(NamedTuple):
    """What the text of an error names."""

    system: WheelSystem | None  # whose loader wrote it, if it shows
    symbol: str | None  # as the facts of an object have it
    library: str | None
    version: str | None  # a version node
    module: str | None  # the last part of a module's name, which is all that "DLL load failed" gives
    is_array_api: bool  # it is one of NumPy's errors about its C API
    is_other_machine: bool  # a file is for another processor than the Python that loads it
    built_for: str | None  # a version of macOS that is newer than the machine's
    python_version: str | None
    paths: list[str]  # within site-packages, with forward slashes
    prefixes: list[str]  # the environments that those lie in
    tops: set[str]  # all that may be the names of the top-level packages that were being imported
    gpu: Gpu | None  # for an error of a GPU's runtime, what it says of that GPU
    node: str | None  # the version node of the symbol

    @property
    def is_native(self) -> bool:
        """Whether it is certainly about machine code."""
        return any((self.symbol, self.library, self.version, self.module, self.is_array_api, self.gpu))


def read_clues(text: str) -> Clues:
    """The clues in a traceback or a loader's message. Of several errors, the last counts."""
    if not text.strip():
        raise InputError("there is no error to explain: give its text as an argument or on stdin")
    symbols = {system: _last(pattern, text) for system, pattern in _SYMBOLS.items()}
    libraries = {system: _last(pattern, text) for system, pattern in _LIBRARIES.items()}
    systems = [system for system in _SYMBOLS if symbols[system] or libraries[system]]
    systems += [system for system, sign in _SIGNS.items() if re.search(sign, text)]
    system = systems[0] if systems else None
    bare = re.fullmatch(r"_?(_Z\w+)|(\?[\w?@$]+)", text.strip())
    slashed = re.sub(r"\\+", "/", text)
    places = list(_IN_SITE.finditer(slashed))
    before = (slashed[max(place.start() - _LONGEST_PREFIX, 0) : place.start()] for place in places)
    paths = [place[1] for place in places]
    library, minor = system and libraries[system], _last(_PYTHON, text)
    symbol = bare[1] or bare[2] if bare else system and symbols[system]
    return Clues(
        system=system,
        symbol=symbol,
        library=library and basename(library),
        version=_last(_VERSION, text),
        module=_last(_MODULE, text),
        is_array_api=bool(re.search(_ARRAY_API, text)),
        is_other_machine=bool(re.search(_OTHER_MACHINE, text)),
        built_for=_last(_BUILT_FOR, text),
        python_version=minor and f"3.{minor}",
        paths=paths,
        prefixes=[match[1] or match[2] for match in map(_PREFIX.search, before) if match],
        tops={path.partition("/")[0] for path in paths} | set(re.findall(r"\w+", text)),
        gpu=_gpu_in(text),
        node=symbol and _last(rf"{re.escape(symbol)},? version ([\w.]*\w)", text),
    )


def _gpu_in(text: str) -> Gpu | None:
    """The GPU, as far as an error describes it. None if the error is of another kind."""
    text = " ".join(text.split())  # torch wraps its warnings
    if not _GPU_SIGNS.search(text):
        return None
    architectures = [f"sm_{major}{minor}" for major, minor in _CAPABILITY.findall(text)] + _AMD.findall(text)
    cuda = _FOUND_CUDA.search(text)
    branch = cuda and str(lowest_driver((int(cuda[1]), int(cuda[2]) // 10))[0])
    return Gpu(branch, tuple(dict.fromkeys(architectures)))


def _last(pattern: str, text: str) -> str | None:
    return next((match[match.lastindex or 0] for match in reversed(list(re.finditer(pattern, text)))), None)
