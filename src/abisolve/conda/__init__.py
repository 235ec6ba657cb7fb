"""The conda side of a solve: channels, their records, and py-rattler's solver."""

from importlib.util import find_spec

from abisolve.errors import InputError


def require_extra() -> None:
    if not (find_spec("rattler") and find_spec("yaml")):
        raise InputError("conda environments need abisolve's extra `conda`: pip install py-rattler pyyaml")
