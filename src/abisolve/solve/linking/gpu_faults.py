"""Add to a link report what the target's GPU makes of its packages."""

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
    from abisolve.link.analysis.gpu.device_code import GpuCode
    from abisolve.link.analysis.gpu.runnable import examine, gpu_fault

    for package in (environment.tree.packages[name] for name in names):
        yield from examine(environment, package, gpu)
        # `auto` has to choose, even where a framework's files do not show its kernels.
        is_doubtful = target.is_auto and target.backend and not is_usually_for(gpu, target.backend)
        if is_doubtful and package in environment.frameworks and not GpuCode(environment, package).has_kernels:
            cause = GpuCause.NOT_USUAL(backend=target.backend, gpus=gpu.architectures)
            yield gpu_fault(package, next(iter(package.listing.objects)), cause)
