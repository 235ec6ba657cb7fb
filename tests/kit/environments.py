"""Virtual environments with wheels in them, made in a moment."""

import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from uv import find_uv_bin

from kit import real


class Environment:
    """A real environment at `folder`. It has pip, or else uv made it."""

    def __init__(self, folder, *dists, installer="uv"):
        self.folder = Path(folder).absolute()
        self.python = self.folder / "bin/python"
        self.site = self.folder / f"lib/python3.{sys.version_info.minor}/site-packages"
        if installer == "uv":
            options = ["--python", sys.executable, "--no-cache", "--no-config", "--quiet"]
            subprocess.run([find_uv_bin(), "venv", self.folder, *options], check=True)
        else:
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.folder], check=True)
            self.lend("pip")
        real.unpack(dists, self.site)

    def lend(self, name):
        """Link a distribution of the tests' own environment into this one."""
        installed = distribution(name)
        for top in {path.parts[0] for path in installed.files} - {"..", "__pycache__"}:
            (self.site / top).symlink_to(installed.locate_file(top))

    @property
    def versions(self):
        releases = (folder.stem.split("-") for folder in self.site.glob("*.dist-info") if not folder.is_symlink())
        return {name.replace("_", "-"): version for name, version in releases}

    def snapshot(self):
        """Each file and folder, with what would show a change to it."""
        paths = (Path(folder, name) for folder, folders, names in os.walk(self.folder) for name in folders + names)
        return {path: (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in paths}

    def error(self, code):
        """Run code. Return the last line of its error, or None."""
        done = subprocess.run([self.python, "-I", "-B", "-c", code], capture_output=True, text=True)
        return (done.stderr.strip().splitlines() or ["killed"])[-1] if done.returncode else None
