"""An interpreter on this machine that was named or found to be the active one."""

from enum import Enum, auto
from typing import NamedTuple


class FoundBy(Enum):
    """What led to an interpreter. reporting/python_origin.py has the words."""

    OPTION = auto()
    VIRTUAL_ENV = auto()
    CONDA_PREFIX = auto()
    MODULE = auto()  # it runs `python -m abisolve`
    PIP = auto()  # the first pip on the PATH belongs to it
    PATH = auto()


class ActivePython(NamedTuple):
    """An interpreter, and what led to it."""

    executable: str  # absolute, with its links not followed: a link is what makes it a virtual environment's
    found_by: FoundBy
