"""Record what a piece of code reads from this machine, whichever function it reads with.

Python announces each file that is opened, each folder that is listed and each program that is started (PEP 578). It
does not announce a look at an environment variable or a file's status, so code that rests on those is `rechecked`.
"""

import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_PROGRAM_EVENTS = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn"})
_EVENTS = _PROGRAM_EVENTS | {"open", "os.listdir", "os.scandir"}


class Reads:
    """What was read during a `recording`."""

    def __init__(self) -> None:
        self.paths: dict[str, str | None] = {}  # each file and folder, with its `stamp` at the time
        self.results: dict[str, str] = {}  # by the name of a `rechecked` function, the repr of its result
        self.has_run_programs = False  # what those read is not known


_recordings: list[Reads] = []  # other threads change it, so a loop takes a copy
_thread = threading.local()


@contextmanager
def recording() -> Iterator[Reads]:
    """Record the reads of every thread, other than imports, while a block runs."""
    _install_hook()
    _recordings.append(reads := Reads())
    try:
        yield reads
    finally:
        _recordings.remove(reads)


def rechecked(function: Callable[P, T]) -> Callable[P, T]:
    """Record a function's result in place of what it reads. A later run calls it with no arguments, and compares."""

    @wraps(function)
    def recorded(*arguments: P.args, **named: P.kwargs) -> T:
        with unrecorded():
            result = function(*arguments, **named)
        for reads in tuple(_recordings):
            reads.results[f"{function.__module__}:{function.__name__}"] = repr(result)
        return result

    return recorded


def recheck(name: str) -> str:
    """Today's result of a `rechecked` function, in the form of `Reads.results`."""
    module, _, function = name.partition(":")
    return repr(getattr(import_module(module), function)())


def stamp(path: str) -> str | None:
    """A value that changes when a file does, or the names in a folder. None if there is neither."""
    try:
        if os.path.isdir(path):
            with unrecorded():
                return hashlib.sha256(repr(sorted(os.listdir(path))).encode()).hexdigest()
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@contextmanager
def unrecorded() -> Iterator[None]:
    """Record nothing of what this thread does in a block."""
    before, _thread.is_paused = getattr(_thread, "is_paused", False), True
    try:
        yield
    finally:
        _thread.is_paused = before


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)  # it cannot be removed, and does nothing between recordings


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _recordings or getattr(_thread, "is_paused", False):
        return
    if event in _PROGRAM_EVENTS:
        for reads in tuple(_recordings):
            reads.has_run_programs = True
        return
    caller = sys._getframe().f_back
    is_import = caller is not None and caller.f_code.co_filename.startswith("<frozen importlib")
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if not (is_import or is_write or isinstance(arguments[0], int)):
        path = os.fsdecode(arguments[0] or os.curdir)
        for reads in tuple(_recordings):
            if path not in reads.paths:
                reads.paths[path] = stamp(path)
