"""What GPUs and drivers can run, as their makers document it."""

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
