"""The active environment in words."""

from abisolve.model.active_python import ActivePython, FoundBy

_ORIGINS = {
    FoundBy.OPTION: "named by --python",
    FoundBy.VIRTUAL_ENV: "from VIRTUAL_ENV",
    FoundBy.CONDA_PREFIX: "from CONDA_PREFIX",
    FoundBy.MODULE: "which runs `python -m abisolve`",
    FoundBy.PIP: "which runs the pip on the PATH",
    FoundBy.PATH: "found on the PATH",
}


def python_and_origin(python: ActivePython) -> str:
    """Such as `/srv/app/.venv/bin/python, from VIRTUAL_ENV`."""
    return f"{python.executable}, {_ORIGINS[python.found_by]}"
