"""The formats of lock files.

To add one, write a module whose `FORMAT` is a `FileFormat`, and list it below. `check` then reads it and, if it has a
writer, `lock` writes it. pip_report.py is the smallest example.
"""

from pathlib import Path

from abisolve.files.lockfile import (
    conda_explicit,
    conda_lock,
    pdm_lock,
    pip_report,
    pixi_lock,
    poetry_lock,
    pylock,
    requirements_txt,
    uv_lock,
)
from abisolve.files.lockfile.lock_format import FileFormat
from abisolve.util.text import is_script

_PROJECT_FORMATS = tuple(module.FORMAT for module in (uv_lock, poetry_lock, pdm_lock, pixi_lock))
# The first that claims a file is its format. requirements_txt claims every file, and so stays last.
FORMATS: tuple[FileFormat, ...] = (
    *_PROJECT_FORMATS,
    *(module.FORMAT for module in (pip_report, pylock, conda_lock, conda_explicit, requirements_txt)),
)
WRITTEN_FORMATS = {own.name: own for own in FORMATS if own.writer}


def format_of(path: Path, text: str = "") -> FileFormat:
    """The format of a file, by its name and its text."""
    return next(own for own in FORMATS if own.claims(path, text))


def is_project_lock(path: Path) -> bool:
    """Whether a lock is named as one that `fix` mends."""
    is_of_a_script = path.suffix == ".lock" and is_script(path.with_suffix(""))
    return is_of_a_script or path.name in (f"{known.name}.lock" for known in _PROJECT_FORMATS)


def is_conda_input(source: str) -> bool:
    """Whether a source gives a conda lock: an environment.yml or a pixi.toml, by its name."""
    return source.lower().endswith((".yml", ".yaml", "pixi.toml"))
