"""The names of GPUs, and what GPUs and drivers can run, as their makers document it."""

import re

Number = tuple[int, ...]

# The CUDA version that each branch of the driver reports, newest first. It is "CUDA Toolkit and Corresponding Driver
# Versions" of NVIDIA's release notes; 565, 610 and 615 are from nvidia-smi and the installers' names.
CUDA_BY_DRIVER_BRANCH = {
    615: (13, 4), 610: (13, 3), 595: (13, 2), 590: (13, 1), 580: (13, 0),
    575: (12, 9), 570: (12, 8), 565: (12, 7), 560: (12, 6), 555: (12, 5),
    550: (12, 4), 545: (12, 3), 535: (12, 2), 530: (12, 1), 525: (12, 0),
    520: (11, 8), 515: (11, 7), 510: (11, 6), 495: (11, 5), 470: (11, 4),
    465: (11, 3), 460: (11, 2), 455: (11, 1), 450: (11, 0),
    440: (10, 2), 418: (10, 1), 410: (10, 0), 396: (9, 2), 390: (9, 1), 384: (9, 0),
}  # fmt: skip
# Where the first releases of a branch are too old for the runtimes of its major version.
_FIRST_RELEASES = {525: (525, 60, 13), 450: (450, 80, 2)}

# Jetson's architectures. Before CUDA 13, a cubin for another architecture does not run on them, nor theirs on others.
JETSONS = (32, 53, 62, 72, 87, 101, 110)
RENAMED = {101: 110}  # CUDA 13 gave Thor a new number
# The GPUs that each of AMD's generic targets covers, from LLVM's guide to its AMDGPU back end.
GENERIC_TARGETS = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx9[45]?",
    "gfx10-1-generic": "gfx101?",
    "gfx10-3-generic": "gfx103?",
    "gfx11-generic": "gfx11[05]?",
    "gfx12-generic": "gfx120?",
    "amdgcnspirv": "gfx*",
}

# The next two stand in, under `--torch-backend auto` alone, for a torch whose files do not show its kernels.
# From each CUDA version on: the lowest and the highest `sm_` number that its builds usually cover.
_USUAL_GENERATIONS: tuple[tuple[Number, int, int], ...] = (
    ((12, 8), 75, 129),
    ((12, 0), 50, 99),
    ((11, 8), 37, 99),
    ((0, 0), 37, 89),
)
_FIRST_ROCM: dict[str, Number] = {
    **dict.fromkeys(("gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1101"), (6, 0)),
    **dict.fromkeys(("gfx1102", "gfx1200", "gfx1201"), (6, 2, 4)),
    "gfx950": (7, 0),
    **dict.fromkeys(("gfx1150", "gfx1151"), (7, 2)),
}

# From NVIDIA's list of compute capabilities, and AMD's list of GPU specifications.
# A pattern is matched against a name in small letters, without spaces, and without its maker and its product line.
_MODELS = {
    "sm_35": r"k[24]0[cmx]?",
    "sm_37": r"k80",
    "sm_50": r"m10|gtx750(ti)?|gtx9[56]0m|k(620|1200|2200)|mx1[13]0",
    "sm_52": r"m(4|6|40|60|[2456]000)|gtx9[5-8]0(ti)?|gtx9[78]0m|gtxtitanx",
    "sm_53": r"jetson(nano|tx1)",
    "sm_60": r"g?p100",
    "sm_61": r"p(4|6|40|400|620|[124-6]000|2200)|gtx?10[3-8]0(ti)?|titanxp|mx[1-3]50",
    "sm_62": r"jetsontx2",
    "sm_70": r"g?v100s?|titanv",
    "sm_72": r"(jetson)?(agx)?xavier(nx)?",
    "sm_75": r"t(4g?|[46]00|1[02]00|2000)|(gtx16[356]0|rtx20[678]0)(ti|super)?|rtx[3-68]000|titanrtx|mx[45]50",
    "sm_80": r"a(30|100|800)",
    "sm_86": r"a(2|10g?|16|40)|(rtx)?a(400|500|[1-6]000|[45]500)|rtx30[5-9]0(ti)?|rtx2050|mx570",
    "sm_87": r"(jetson)?(agx)?orin(nx|nano)?",
    "sm_89": r"l(2|4|20|40s?)|rtx40[5-9]0d?(ti)?(super)?|rtx\d{3,4}(sff)?ada",
    "sm_90": r"h(20|100|200|800)|gh200",
    "sm_100": r"b[12]00|gb200",
    "sm_103": r"g?b300",
    "sm_110": r"(jetson)?(agx)?thor",
    "sm_120": r"rtx50[5-9]0d?(ti)?|rtxpro\d{3,4}d?",
    "sm_121": r"gb10|dgxspark",
    "gfx900": r"mi25|(rx)?vega(56|64)",
    "gfx906": r"mi[56]0|vii",
    "gfx908": r"mi100",
    "gfx90a": r"mi2[15]0x?",
    "gfx942": r"mi3(00[ax]?|08x|25x)",
    "gfx950": r"mi35[05]x",
    "gfx1010": r"rx5[67]00(xt)?",
    "gfx1030": r"rx6(800|900|950)(xt)?|w6800|v620",
    "gfx1031": r"rx67[05]0(xt)?",
    "gfx1032": r"rx66[05]0(xt)?|w6600",
    "gfx1034": r"rx6[45]00(xt)?",
    "gfx1035": r"6[68]0m",
    "gfx1100": r"rx7900(xtx?|gre)?|w7[89]00",
    "gfx1101": r"rx7[78]00(xt)?|w7700|v710",
    "gfx1102": r"rx7600(xt)?|w7[56]00",
    "gfx1103": r"7[468]0m",
    "gfx1150": r"8[89]0m",
    "gfx1151": r"80[456]0s",
    "gfx1200": r"rx9060(xt)?",
    "gfx1201": r"rx9070(xt|gre)?|r9700",
    "xpu": r"arc([ab]\d{2,3}m?|1[34]0[tv])?|max1(100|550)",
}
# Words that leave the architecture as it is, as in `NVIDIA A100-SXM4-80GB` or `AMD Radeon PRO W7900`.
_OTHER_WORDS = re.compile(
    r"\b(?:nvidia|geforce|tesla|quadro|amd|radeon|instinct|(?<!rtx )pro|ai|intel|r|tm|data center|graphics|gpu|laptop"
    r"|mobile|max q|with|design|generation|blackwell|server|workstation|edition"
    r"|pcie?|sxm\d?|nvl\d*|hbm\d\w?|\d+ ?gb?)\b"
)


def lowest_driver(cuda: tuple[int, int]) -> Number:
    """The first driver that supports a version of CUDA. For one that is newer than the table, a lower bound."""
    branches = (branch for branch, newest in CUDA_BY_DRIVER_BRANCH.items() if newest >= cuda)
    branch = min(branches, default=max(CUDA_BY_DRIVER_BRANCH) + 1)
    return _FIRST_RELEASES.get(branch, (branch,))


def supports(driver: str, cuda: tuple[int, int]) -> bool:
    """Whether a driver supports a version of CUDA. A branch alone, such as `525`, stands for its last release."""
    number = tuple(map(int, driver.split(".")))
    return number >= lowest_driver(cuda)[: len(number)]


def is_usually_covered(architecture: str, toolkit: Number) -> bool:
    """Whether torch's builds for a version of CUDA or ROCm usually have kernels for an architecture."""
    if not architecture.startswith("sm_"):
        return architecture == "xpu" or toolkit >= _FIRST_ROCM.get(architecture, (99,))
    oldest, newest = next((old, new) for since, old, new in _USUAL_GENERATIONS if toolkit >= since)
    return oldest <= int(architecture[3:]) <= newest


def architecture_of(name: str) -> str | None:
    """The architecture of a GPU's model, such as `sm_89` for `RTX 4090`. None if the name is not known."""
    model = _OTHER_WORDS.sub("", " ".join(re.findall(r"[a-z\d]+", name.lower()))).replace(" ", "")
    return next((architecture for architecture, pattern in _MODELS.items() if re.fullmatch(pattern, model)), None)
