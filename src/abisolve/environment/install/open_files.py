"""Installed files that other programs are using. Windows alone keeps those from being moved."""

import sys
from collections.abc import Mapping
from pathlib import Path

from abisolve.model.errors import AccessError


def refuse_open_files(files: Mapping[Path, str]) -> None:
    """Raise AccessError if one of these files, each of which has its project, cannot be moved."""
    if sys.platform == "win32":
        from abisolve.util.win32 import DELETE, is_withheld

        for path, project in files.items():
            if is_withheld(str(path), DELETE):
                advice = "close that, and try again"
                raise AccessError(f"cannot replace {project}: another program has {path} open; {advice}")
