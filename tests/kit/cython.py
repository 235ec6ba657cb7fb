"""Compile real Cython modules."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

from kit.native import compiled

HEADERS = Path(sysconfig.get_paths()["include"])
# Folders that each hold another release of Cython, from `pip install --target`. The tests are run with each.
RELEASES = ["", *filter(None, os.environ.get("OTHER_CYTHONS", "").split(os.pathsep))]


@cache
def _translated(name, source, declarations, release):
    with tempfile.TemporaryDirectory() as folder:
        files = {f"{module.replace('.', '/')}.pxd": text for module, text in declarations}
        stem = name.replace(".", "/")
        for path, text in (files | {f"{stem}.pyx": source}).items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).with_name("__init__.py").touch()
            Path(folder, path).write_text(text)
        command = [sys.executable, "-m", "cython", "-3", "-I.", f"{stem}.pyx"]
        environment = os.environ | {"PYTHONPATH": release}
        done = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return Path(folder, f"{stem}.c").read_text()


def cythonized(name, source, declarations, release="", flags=("-O2",)):
    """A stripped module. `declarations` holds the text of each .pxd file, by its module's name."""
    code = _translated(name, source, tuple(declarations.items()), release)
    return compiled(code, (f"-I{HEADERS}", "-s", "-DNDEBUG", "-fvisibility=default", *flags))
