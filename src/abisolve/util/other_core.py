"""Run a long computation in a child process, so that it does not hold this one's interpreter lock.

multiprocessing would import the main module of whatever program uses abisolve as a library.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from abisolve.util.reads import unrecorded

T = TypeVar("T")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_SLOTS = threading.Semaphore(min(_CORES, 4))
_CHILD = """
import gc, pickle, sys
gc.disable()
sys.path[:] = sys.argv[1:]
function, arguments = pickle.loads(sys.stdin.buffer.read())
sys.stdout.buffer.write(pickle.dumps(function(*arguments)))
"""


def computed(function: Callable[..., T], make_arguments: Callable[[], tuple[Any, ...]]) -> T:
    """The result of a function that reads and changes nothing. If no child can give it, it is computed here."""
    with _SLOTS:  # the arguments may be large, so they too wait for their turn
        arguments = make_arguments()
        if _CORES > 1 and sys.executable and not getattr(sys, "frozen", False):
            # The child sees this abisolve, and nothing in the current folder.
            path = [
                __file__.rpartition("abisolve")[0],
                *(place for place in sys.path if place not in ("", os.getcwd())),
            ]
            command, given = [sys.executable, "-I", "-S", "-c", _CHILD, *path], pickle.dumps((function, arguments))
            with suppress(OSError, subprocess.CalledProcessError), unrecorded():
                result: T = pickle.loads(subprocess.run(command, input=given, capture_output=True, check=True).stdout)
                return result
    return function(*arguments)
