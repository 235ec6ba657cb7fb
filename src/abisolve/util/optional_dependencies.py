"""abisolve's optional dependencies."""

from importlib.util import find_spec

from abisolve.model.errors import InputError


def require_conda_extra() -> None:
    """Raise InputError unless the extra `conda` is installed."""
    if not (find_spec("rattler") and find_spec("yaml")):
        raise InputError("conda environments need abisolve's extra `conda`: pip install py-rattler pyyaml")
