"""The NumPy verdict beside real imports, under NumPy 1.26 and 2, whatever each wheel's metadata allows."""

import json
import sys
import tempfile
from pathlib import Path

from common import ABISOLVE, UV, run

# A project, how it binds to NumPy, a native module of it, and releases from before and after the change.
WHEELS = [
    ("pandas", "Cython", "pandas._libs.interval", "2.0.3 2.2.3"),
    ("scikit-learn", "Cython", "sklearn.utils.murmurhash", "1.2.2 1.5.2"),
    ("h5py", "Cython", "h5py._conv", "3.9.0 3.12.1"),
    ("cftime", "Cython 0.29", "cftime._cftime", "1.6.2 1.6.4"),
    ("pyarrow", "Cython, C++", "pyarrow.lib", "14.0.2 17.0.0"),
    ("scipy", "f2py", "scipy.linalg._fblas", "1.11.4 1.13.1"),
    ("numexpr", "C", "numexpr.interpreter", "2.8.4 2.10.1"),
    ("shapely", "C", "shapely.lib", "2.0.1 2.0.6"),
    ("opencv-python-headless", "C++", "cv2", "4.8.1.78 4.10.0.84"),
    ("faiss-cpu", "SWIG", "faiss", "1.7.4 1.8.0.post1"),
    ("contourpy", "pybind11", "contourpy._contourpy", "1.1.0 1.3.0"),
    ("iminuit", "pybind11", "iminuit._core", "2.21.3 2.30.0"),
    ("rustworkx", "Rust", "rustworkx.rustworkx", "0.13.2 0.15.1"),
    ("tokenizers", "Rust", "tokenizers.tokenizers", "0.13.3 0.20.0"),
]


def outcomes(pin, module, numpy, folder):
    """How its import ends, and our statuses for it."""
    python = folder / "env/bin/python"
    (folder / "overrides.txt").write_text(f"numpy=={numpy}")
    run(*UV, "venv", "--clear", "--python", sys.executable, folder / "env")
    options = ["-p", python, "--overrides=overrides.txt", "--exclude-newer=2024-10-01", "--only-binary=:all:"]
    installed = run(*UV, "pip", "install", *options, pin, "numpy", cwd=folder)
    assert installed.code == 0, installed.err
    faults = json.loads(run(*ABISOLVE, "check", "--python", python, "--json", "--offline").out)["faults"]
    in_package = (fault for fault in faults if fault["distribution"] == pin.partition("=")[0])
    tried = run(python, "-c", f"import {module}")
    # A name that NumPy 2 dropped from its Python interface is no matter of the ABI.
    real = "fails in Python code" if "cannot import name" in tried.err else "fails" if tried.code else "imports"
    if real == "fails" and run(python, "-c", f"import {module.partition('.')[0]}").code == 0:
        real = "fails in a side module"
    return real, {f["status"] for f in in_package if f["providers"] == ["numpy"]}


def main():
    agree = disagree = 0
    with tempfile.TemporaryDirectory() as folder:
        for project, tool, module, versions in WHEELS:
            for version in versions.split():
                cells = []
                for numpy in ("1.26.4", "2.1.1"):
                    real, said = outcomes(f"{project}=={version}", module, numpy, Path(folder))
                    worst = next((status for status in ("error", "lost") if status in said), None)
                    is_right = worst == {"fails": "error", "fails in a side module": "error"}.get(real)
                    agree, disagree = agree + is_right, disagree + (not is_right)
                    verdict = "/".join(sorted(said)) or "sound"
                    cells.append(f"{numpy}: {real}, {verdict}{'' if is_right else ' WRONG'}")
                print(f"{project} {version} ({tool})".ljust(42), *(cell.ljust(30) for cell in cells), flush=True)
    print(f"{agree} agree, {disagree} disagree")
    return bool(disagree)


if __name__ == "__main__":
    sys.exit(main())
