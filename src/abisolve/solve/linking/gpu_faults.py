"""Add the faults on the target's GPU to a link report. The checks themselves are in link/analysis/gpu/."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from abisolve.model.faults import Fault, LinkReport
from abisolve.model.remarks import GpuCause
from abisolve.model.target import Gpu, Target
from abisolve.targets.gpu import is_usually_for

if TYPE_CHECKING:
    from abisolve.link.analysis.package_set import Environment


def with_gpu(report: LinkReport, faults: Iterable[Fault]) -> LinkReport:
    """A report, with these faults and warnings added."""
    faults = list(faults)
    return report._replace(
        faults=(*report.faults, *(fault for fault in faults if not fault.is_warning)),
        warnings=(*report.warnings, *(fault for fault in faults if fault.is_warning)),
    )


def as_warnings(faults: Iterable[Fault], gpu: Gpu, target: Target) -> Sequence[Fault]:
    """The faults on a GPU that was only detected. A lock may well be for another machine, so they rule nothing out."""
    advice = GpuCause.ONLY_DETECTED(driver=gpu.driver, architectures=gpu.architectures, backend=target.backend)
    return [
        fault._replace(is_warning=True, is_detected=True, condition=fault.condition if fault.is_warning else advice)
        for fault in faults
    ]


def gpu_faults(environment: Environment, names: Iterable[str], gpu: Gpu, target: Target) -> Iterable[Fault]:
    """The faults of some of an environment's packages on a GPU."""
    from abisolve.link.analysis.gpu.runnable import examine  # late, as in linker.py

    is_unusual = target.is_auto and target.backend and not is_usually_for(gpu, target.backend)
    for name in names:
        yield from examine(environment, environment.tree.packages[name], gpu, target.backend if is_unusual else None)
