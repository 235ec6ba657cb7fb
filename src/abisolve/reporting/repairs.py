"""A `RepairPlan` as a command."""

import sys

from abisolve.model.installation import RepairPlan
from abisolve.model.urls import without_credentials
from abisolve.util.words import command_line


def repair_command(plan: RepairPlan) -> str:
    """The shell command that carries a plan out: pip's, unless that would lose a build or miss an index."""
    # pip finds by itself a project that another one pins exactly, as torch does NVIDIA's wheels.
    requirements = {
        name: f"{name} @ {file.url}" if name in plan.by_url else f"{name}=={file.version}"
        for name, file in plan.install.files.items()
        if name in plan.by_url or name not in plan.install.pinned
    }
    settings, lost_builds = plan.settings, plan.install.needing_permission()
    options = [f"--index-url={settings.index_url}"] if settings.index_url else []
    options += [f"--extra-index-url={url}" for url in settings.extra_index_url]
    options += [f"-f{url}" for url in settings.find_links]
    if lost_builds or plan.has_uv_indexes:
        allowed = (f"--allow-replace={name}" for name in lost_builds)
        words = [sys.executable, "-m", "abisolve", "install", "--python", plan.python, *options, *allowed]
        return command_line(map(without_credentials, [*words, *requirements.values()]))
    # An environment that uv made has no pip, and abisolve's own can install into it.
    pip = [plan.python, "-m", "pip"] if plan.has_pip else [sys.executable, "-m", "pip", "--python", plan.python]
    commands = []
    for is_rebuild, flags in ((False, []), (True, ["--force-reinstall", "--no-deps"])):
        if wanted := [text for name, text in requirements.items() if plan.install.is_rebuild(name) == is_rebuild]:
            words = [*pip, "install", *options, *flags, *wanted]
            commands.append(command_line(map(without_credentials, words)))
    return " && ".join(commands)
