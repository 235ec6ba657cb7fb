"""The formats of lock files.

To add one, write a module whose `FORMAT` is a `FileFormat`, and list it below. `check` then reads it and, if it has a
writer, `lock` writes it. pip_report.py is the smallest example. The locks of project managers are in managers/.
"""

from pathlib import Path

from abisolve.files.lockfile import conda_explicit, conda_lock, pip_report, pylock, requirements_txt
from abisolve.files.lockfile.lock_format import FileFormat

# The first that claims a file is its format. requirements_txt claims every file, and so stays last.
FORMATS: tuple[FileFormat, ...] = tuple(
    module.FORMAT for module in (pip_report, pylock, conda_lock, conda_explicit, requirements_txt)
)
WRITTEN_FORMATS = {known.name: known for known in FORMATS if known.writer}


def format_of(path: Path, text: str = "") -> FileFormat:
    """The format of a file, by its name and its text. `managers.format_of` knows the managers' locks too."""
    return next(known for known in FORMATS if known.claims(path, text))
