"""The pip that comes with abisolve. It installs into another environment by running on that one's Python."""

from importlib.metadata import metadata

from packaging.version import Version

from abisolve.index.finder import supports_python


def own_pip_runs_on(python: Version) -> bool:
    """Whether it supports a version of Python."""
    return supports_python(metadata("pip")["Requires-Python"], python)
