"""Recognise failures that come from the machine lacking a GPU, a display or a system library.

No other version would mend those. The error's words are not enough: the machine must really lack the thing.
"""

import os
import re
import sys
from collections.abc import Sequence

from abisolve.link.analysis.package_set import Environment
from abisolve.model.object_names import unhashed
from abisolve.model.trial_results import Want
from abisolve.targets.gpu_detection import detected
from abisolve.trial.child_process import ImportOutcome
from abisolve.trial.child_script import ABI_FAULT, DLL_FAILURE, absent_library

_GPU = re.compile(
    r"\bno (?:\w+[ -]){0,3}(?:GPUs?|NVIDIA driver)\b|\bno (?:CUDA|HIP|ROCm|OpenCL)[\w -]{0,12} (?:device|driver)|"
    r"(?:CUDA|GPU|ROCm|(?:CUDA|GPU|NVIDIA) driver)s? (?:\w+ )?(?:is |are |was )?(?:not|un) ?"
    r"(?:available|found|detected|loaded)|(?:requires|needs) an? (?:\w+ )?GPU|CUDA driver version is insufficient|"
    r"\b0 active drivers|(?:cuda|hip)_?Error_?(?:No_?Device|InsufficientDriver)|"
    r"NVML ?(?:Error_|Shared )(?:Library ?Not ?Found|DriverNotLoaded)",
    re.IGNORECASE,
)
_DISPLAY = re.compile(
    r"(?:cannot|can't|couldn't|could not|unable to|failed to) (?:open|connect to) (?:the |an? )?(?:X\w* )?"
    r"(?:display\b|server\b(?<=X server))|no display (?:name|found|available)|Display(?:Name|Connection)Error|"
    r"NoSuchDisplay|failed to acquire X connection|"
    r"(?-i:^KeyError: 'DISPLAY'$|\bDISPLAY\W* (?:environment |variable |is )*(?:not set|unset|missing))",
    re.IGNORECASE | re.MULTILINE,
)
# How Python code says that ctypes found no library. The words around `library` hold its name.
_LIBRARY = re.compile(
    r"(?:\S+ ){0,2}library (?:\S+ )?(?:was )?not found|no library called \S+|"
    r"(?:cannot|can't|couldn't|could not|unable to|failed to) (?:find|locate) (lib\w+|(?:\S+ ){0,3}library( \S+)?)",
    re.IGNORECASE,
)
_NOT_A_NAME = re.compile(
    r"library|shared|native|dynamic|system|the|an?|was|not|no|found|called|cannot|can|couldn|t|could|unable|to|failed|"
    r"find|locate|\w*error",
    re.IGNORECASE,
)


def missing_resource(
    outcome: ImportOutcome, environment: Environment, missing: Sequence[str], prefix: str
) -> Want | None:
    """What the machine lacks, if that is why an import or a load failed.

    `missing` are the libraries that the loader model did not find, and `prefix` is the environment's folder.
    """
    if not outcome.package:
        return None  # the smoke line must pass whatever this machine lacks
    text, host, tree = f"{outcome.error}\n{outcome.outermost}", environment.context.host, environment.tree
    # Windows does not say which DLL it misses, so there the files have to.
    if soname := absent_library(text) or (missing[0] if missing and DLL_FAILURE.search(text) else None):
        rule = environment.rules.library(soname)
        is_in_a_package = unhashed(soname) != soname or re.search(rf"{re.escape(prefix)}/\S*: cannot open", text)
        if is_in_a_package or tree.like_named(soname) or (rule and rule.projects and not rule.toolkit):
            return None  # a package should supply it, and not the machine
        if host.find(soname):
            return None
        return "gpu" if rule and (rule.accelerator or rule.toolkit) else "library"
    if outcome.is_about_a_name or ABI_FAULT.search(text):
        return None
    if match := _GPU.search(text):
        return None if _has_gpu(match[0]) else "gpu"
    if _DISPLAY.search(text):
        has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        return None if has_display else "display"
    if match := _LIBRARY.search(text):
        names = [word for word in re.findall(r"[\w+]+", match[0].lower()) if not _NOT_A_NAME.fullmatch(word)]
        sonames = [f"lib{name.removeprefix('lib')}.so" for name in names]  # of `portaudio`, or of `libmagic`
        is_there = any(host.find(name) or host.versions_of(name) or tree.like_named(name) for name in sonames)
        return "library" if names and not is_there else None
    return None


def _has_gpu(phrase: str) -> bool:
    """Whether this machine has a GPU of the kind that a phrase asks for."""
    gpu = detected()
    if re.search("CUDA|NVIDIA|NVML", phrase, re.IGNORECASE):
        return bool(gpu.driver)
    return bool(gpu.architectures_for("rocm")) if re.search("ROCm|HIP", phrase, re.IGNORECASE) else gpu.is_known
