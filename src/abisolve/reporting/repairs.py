"""The commands that mend an environment."""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from abisolve.data.project_managers import Tool
from abisolve.model.installation import RepairPlan
from abisolve.model.request import Settings
from abisolve.model.urls import without_credentials
from abisolve.util.words import command_line

_CONDA_PROGRAMS = ("conda", "CONDA_EXE"), ("mamba", "MAMBA_EXE"), ("micromamba", "MAMBA_EXE")


def repair_command(plan: RepairPlan) -> str:
    """The shell command that carries a plan out: pip's, unless that would lose a build or miss an index."""
    # pip finds by itself a project that another one pins exactly, as torch does NVIDIA's wheels.
    requirements = {
        name: f"{name} @ {file.url}" if name in plan.by_url else f"{name}=={file.version}"
        for name, file in plan.install.files.items()
        if name in plan.by_url or name not in plan.install.pinned
    }
    lost_builds, options = plan.install.needing_permission(), _source_options(plan.settings)
    if lost_builds or plan.is_beyond_pip:
        allowed = (f"--allow-replace={name}" for name in lost_builds)
        return install_command(plan.python, plan.settings, [*allowed, *requirements.values()])
    # An environment that uv made has no pip, and abisolve's own can install into it.
    pip = [plan.python, "-m", "pip"] if plan.has_pip else [sys.executable, "-m", "pip", "--python", plan.python]
    commands = []
    for is_rebuild, flags in ((False, []), (True, ["--force-reinstall", "--no-deps"])):
        if wanted := [text for name, text in requirements.items() if plan.install.is_rebuild(name) == is_rebuild]:
            words = [*pip, "install", *options, *flags, *wanted]
            commands.append(command_line(map(without_credentials, words)))
    return " && ".join(commands)


def install_command(python: str, settings: Settings, words: Iterable[str]) -> str:
    """The command by which abisolve installs into an environment, from the files that this run could choose."""
    cutoff = [f"--exclude-newer={settings.exclude_newer}"] if settings.exclude_newer else []
    options = [*_source_options(settings), *cutoff, *["--no-index"] * settings.no_index]
    return _abisolve(["install", "--python", python, *options, *words])


def project_command(lock: str, script: str | None, code: str | None) -> str:
    """The command that mends a project and its environment, for a script too. With `code`, it runs trials of that."""
    options = [*([f"--code={os.path.relpath(script)}"] if script else []), *(["--verify-with", code] if code else [])]
    return _abisolve(["fix", f"./{lock}" if lock.startswith("-") else lock, "--sync", *options])


def conda_command(prefix: str, spec: str) -> str:
    """The command that installs a conda package, with whichever of the usual programs is here."""
    found = (name if shutil.which(name) else os.environ.get(variable) for name, variable in _CONDA_PROGRAMS)
    return command_line([next(filter(None, found), "conda"), "install", "--yes", "--prefix", prefix, spec])


def add_command(manager: Tool, folder: Path, requirement: str, *, is_conda: bool) -> str:
    """The command by which a project's manager adds a requirement, and installs it."""
    options = ["--pypi"] if manager.conda_manifest and not is_conda else []
    command = command_line([manager.name, "add", *options, requirement])
    return command if Path.cwd().is_relative_to(folder) else f"{command_line(['cd', str(folder)])} && {command}"


def _abisolve(words: Iterable[str]) -> str:
    return command_line(map(without_credentials, [sys.executable, "-m", "abisolve", *words]))


def _source_options(settings: Settings) -> list[str]:
    options = [f"--index-url={settings.index_url}"] if settings.index_url else []
    options += [f"--extra-index-url={url}" for url in settings.extra_index_url]
    return options + [f"-f{url}" for url in settings.find_links]
