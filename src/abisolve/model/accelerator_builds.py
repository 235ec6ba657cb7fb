"""The accelerator that a package was built for."""

from __future__ import annotations

import re
from typing import NamedTuple

_LABEL = re.compile(r"(?<![a-z])(?:(cpu|xpu)|cu(\d\d)(\d?)(?!\d)|rocm(\d+)\.(\d+))")
_TITLES = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm", "xpu": "XPU"}


class Build(NamedTuple):
    """An accelerator (`cpu`, `cuda`, `rocm` or `xpu`), with as much of its version as is known."""

    kind: str = "cpu"
    major: int | None = None
    minor: int | None = None

    def __str__(self) -> str:
        number = ".".join(str(part) for part in (self.major, self.minor) if part is not None)
        return f"{_TITLES.get(self.kind, self.kind)} {number}".strip()

    def agrees_with(self, other: Build) -> bool:
        """Whether both have the same accelerator and, where both give one, the same major version."""
        return self.kind == other.kind and (None in (self.major, other.major) or self.major == other.major)


def labelled(label: str) -> Build | None:
    """The build that a backend's name or a local version claims: `cu126`, `pt213cpu`, `rocm6.2.4`."""
    match = _LABEL.search(label)
    if not match:
        return None
    if match[1]:
        return Build(match[1])
    if match[2]:
        return Build("cuda", int(match[2]), int(match[3]) if match[3] else None)
    return Build("rocm", int(match[4]), int(match[5]))
