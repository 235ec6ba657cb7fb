"""Which accelerator a package was built for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from abisolve.facts import SharedObject
from abisolve.link.names import basename, unhashed
from abisolve.link.protocols import Package
from abisolve.link.rules import Rules

_LABEL = re.compile(r"(?<![a-z])(?:(cpu|xpu)|cu(\d\d)(\d?)(?!\d)|rocm(\d+)\.(\d+))")
_CUDA_RUNTIME = re.compile(r"libcudart\.so\.(\d+)")
_CUDA_PIN = re.compile(r"(?:cuda-toolkit|nvidia-cuda-runtime(?:-cu\d+)?)(?:\[.*?\])?\s*\(?==\s*(\d+)\.(\d+)")
_TITLES = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm", "xpu": "XPU"}


class Build(NamedTuple):
    kind: str = "cpu"
    major: int | None = None
    minor: int | None = None

    def __str__(self) -> str:
        number = ".".join(str(part) for part in (self.major, self.minor) if part is not None)
        return f"{_TITLES.get(self.kind, self.kind)} {number}".strip()

    def agrees_with(self, other: Build) -> bool:
        """The same accelerator and, where both say, the same major version."""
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


def build_of(package: Package, paths: Iterable[str], rules: Rules) -> Build:
    """Judged from the libraries that some of its objects are and need. Names and pins only add detail."""
    paths = list(paths)
    package.prefetch(paths)
    objects = (package.object(path) for path in paths)
    needed = {name for facts in objects if isinstance(facts, SharedObject) for name in facts.needed}
    needed.update(map(basename, paths))
    needed.update(map(basename, package.listing.links))  # conda's pytorch has links to the libraries of libtorch
    kinds = {rule.accelerator for name in needed if (rule := rules.library(name)) and rule.accelerator}
    if not kinds:
        return Build()
    majors = [int(match[1]) for name in needed if (match := _CUDA_RUNTIME.match(unhashed(name)))]
    found = Build("cuda", max(majors, default=None)) if "cuda" in kinds else Build(min(kinds))
    return next((claim for claim in claims(package) if claim.major and claim.agrees_with(found)), found)


def claims(package: Package) -> list[Build]:
    """What its requirements and its local version say that it was built for."""
    pins = filter(None, map(_CUDA_PIN.match, package.metadata.requires))
    label = labelled(package.version.partition("+")[2])
    return [Build("cuda", int(pin[1]), int(pin[2])) for pin in pins] + ([label] if label else [])
