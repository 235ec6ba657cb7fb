"""The lock that lets one install at a time work on an environment."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abisolve.installed.transaction import abandoned_workspaces, recover
from abisolve.model.errors import disk_errors
from abisolve.model.target import Interpreter
from abisolve.targets.folders import python_in

_RETRY_SECONDS = 0.1
_PAST_THE_END = 1 << 30

_log = logging.getLogger("abisolve")


@contextmanager
def locked(python: Interpreter) -> Iterator[int | None]:
    """Wait for other installs into an environment, and undo any that was killed. Yield the lock's file descriptor.

    No file is made for it, so a dry run writes nothing. The system releases it when its holders have ended.
    """
    if not python.prefix:  # it is only described
        yield None
        return
    # Windows cannot lock a folder.
    path = python_in(Path(python.prefix)) or str(python.executable) if sys.platform == "win32" else python.prefix
    with disk_errors(f"cannot lock {path}"):
        descriptor = os.open(path, os.O_RDONLY)
    try:
        with disk_errors(f"cannot lock {path}"):
            if not _try_lock(descriptor):
                _log.warning("waiting for another install into %s", python.prefix)
                while not _try_lock(descriptor):
                    time.sleep(_RETRY_SECONDS)
        for workspace in _workspaces(python):
            recover(workspace, roots_of(python))
        yield descriptor
    finally:
        os.close(descriptor)


def finish_installs(python: Interpreter) -> None:
    """See that no install is halfway through an environment that is about to be read."""
    if _workspaces(python):
        with locked(python):
            pass


def roots_of(python: Interpreter) -> list[Path]:
    """The folders that hold an environment's files: its prefix, and the like of it for each site-packages."""
    up = "../.." if python.platform.system == "windows" else "../../.."
    prefixes = (f"{site}/{up}" for site in python.sites)
    return [Path(os.path.realpath(folder)) for folder in (python.prefix, *prefixes, *python.sites)]


def _workspaces(python: Interpreter) -> list[Path]:
    return abandoned_workspaces([python.prefix, *python.sites]) if python.sites else []


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            os.lseek(descriptor, _PAST_THE_END, os.SEEK_SET)  # a lock on its real bytes would keep them from being read
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
