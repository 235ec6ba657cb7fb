"""Run long computations in child processes, so that they do not hold this one's interpreter lock.

multiprocessing would import the main module of whatever program uses abisolve as a library.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

from abisolve.util.reads import unrecorded

T = TypeVar("T")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_WORTH_A_CHILD = 2 << 20  # bytes of input, which take about as long as a child takes to start
_MOST_CHILDREN = 6
_SLOTS = threading.Semaphore(min(_CORES, _MOST_CHILDREN))
_SLOTS_FOR_SMALL = threading.Semaphore(max(min(_CORES, _MOST_CHILDREN) // 2, 1))
_CHILD = """
import gc, pickle, sys
gc.set_threshold(300_000)
sys.path[:] = sys.argv[1:]
while sys.stdin.buffer.peek(1):
    function, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(function(*arguments), sys.stdout.buffer)
    sys.stdout.buffer.flush()
"""
_idle: list["subprocess.Popen[bytes]"] = []
_bytes_done = 0


def computed(function: Callable[..., T], make_arguments: Callable[[], tuple[Any, ...]], size: int) -> T:
    """The result of a function that reads and changes nothing, and takes time by the `size` of its arguments.

    It is computed here until a child is worth starting, and whenever none can give it.
    """
    global _bytes_done
    _bytes_done += size
    if _bytes_done < _WORTH_A_CHILD or _CORES == 1 or not sys.executable or getattr(sys, "frozen", False):
        return function(*make_arguments())
    # Large arguments wait for their turn too, to bound memory.
    arguments = make_arguments() if size < _WORTH_A_CHILD else None
    with _SLOTS_FOR_SMALL if arguments else nullcontext(), _SLOTS:
        arguments = arguments or make_arguments()
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return _in_a_child(function, arguments)
    return function(*arguments)


def stop_children() -> None:
    """End the children that have nothing to do."""
    global _bytes_done
    _bytes_done = 0
    with suppress(IndexError):
        while True:
            _stop(_idle.pop())


def _in_a_child(function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    try:
        child = _idle.pop()
    except IndexError:
        child = _start()
    assert child.stdin is not None
    assert child.stdout is not None
    try:
        pickle.dump((function, arguments), child.stdin)
        child.stdin.flush()
        result: T = pickle.load(child.stdout)
    except BaseException:
        _stop(child)
        raise
    _idle.append(child)
    return result


def _start() -> "subprocess.Popen[bytes]":
    # The child sees this abisolve, and nothing in the current folder.
    path = [__file__.rpartition("abisolve")[0], *(place for place in sys.path if place not in ("", os.getcwd()))]
    command, pipe = [sys.executable, "-I", "-S", "-c", _CHILD, *path], subprocess.PIPE
    with unrecorded():
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)


def _stop(child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), child:
        child.kill()
