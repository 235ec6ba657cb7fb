"""The target of a run, and where it came from, in words."""

from abisolve.model.remarks import AutoOrigin, Origin
from abisolve.model.target import Target
from abisolve.reporting.wordings import worded


def python_and_platform(target: Target) -> str:
    """Such as `CPython 3.12 on win_amd64`. It is the platform alone for as long as conda has yet to choose a Python."""
    is_open = target.origins[0].kind is Origin.CONDA_TO_CHOOSE
    return str(target.interpreter.platform if is_open else target.interpreter)


def chosen_python_lines(target: Target) -> list[str]:
    """For one of several targets, a line on their Python if `--python-version auto` chose it."""
    line = f"the Python is {target.markers['python_version']}, {'; '.join(map(worded, target.origins))}"
    return [line] if isinstance(target.origins[0].kind, AutoOrigin) else []


def target_line(target: Target) -> str:
    """What a run is for, and where that came from."""
    origin, *passed_over = map(worded, target.origins)
    gpu = [f"its GPU is {target.gpu}"] if target.gpu and target.gpu.is_known else []
    return "; ".join([f"the target is {python_and_platform(target)}, {origin}", *passed_over, *gpu])
