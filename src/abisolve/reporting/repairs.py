"""A `RepairPlan` as a command."""

import sys

from abisolve.model.repair_plan import RepairPlan, RepairStep
from abisolve.model.urls import without_credentials
from abisolve.util.shell import command_line


def repair_command(plan: RepairPlan) -> str:
    """The shell command that carries a plan out: pip's, unless that would lose a build or miss an index."""
    if plan.lost_builds or plan.has_uv_indexes:
        allowed = (f"--allow-replace={name}" for name in plan.lost_builds)
        words = [sys.executable, "-m", "abisolve", "install", "--python", plan.python, *plan.options, *allowed]
        return command_line(map(without_credentials, [*words, *map(_requirement, plan.steps)]))
    # An environment that uv made has no pip, and abisolve's own can install into it.
    pip = [plan.python, "-m", "pip"] if plan.has_pip else [sys.executable, "-m", "pip", "--python", plan.python]
    commands = []
    for is_rebuild, flags in ((False, []), (True, ["--force-reinstall", "--no-deps"])):
        if steps := [step for step in plan.steps if step.is_rebuild == is_rebuild]:
            words = [*pip, "install", *plan.options, *flags, *map(_requirement, steps)]
            commands.append(command_line(map(without_credentials, words)))
    return " && ".join(commands)


def _requirement(step: RepairStep) -> str:
    file = step.file
    return f"{file.name} @ {file.url}" if step.by_url else f"{file.name}=={file.version}"
