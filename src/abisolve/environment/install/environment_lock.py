"""The lock that lets one install at a time work on an environment.

This module and the transaction import the standard library alone: what was half replaced may be abisolve's dependency.
"""

import logging
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from abisolve.environment.install.transaction import abandoned_workspaces, recover
from abisolve.model.errors import disk_errors

_RETRY_SECONDS = 0.1
_PAST_THE_END = 1 << 30

_log = logging.getLogger("abisolve")


@contextmanager
def locked(prefix: str, sites: Sequence[str]) -> Iterator[int | None]:
    """Wait for other installs into an environment, and undo any that was killed. Yield the lock's file descriptor.

    No file is made for it, so a dry run writes nothing. The system releases it when its holders have ended.
    """
    if not prefix:  # a target that is only described has no environment
        yield None
        return
    # Windows cannot lock a folder.
    programs = (f"{prefix}/Scripts/python.exe", f"{prefix}/python.exe") if sys.platform == "win32" else ()
    path = next(filter(os.path.isfile, programs), sys.executable if programs else prefix)
    with disk_errors(f"cannot lock {path}"):
        descriptor = os.open(path, os.O_RDONLY)
    try:
        with disk_errors(f"cannot lock {path}"):
            if not _try_lock(descriptor):
                _log.warning("waiting for another install into %s", prefix)
                while not _try_lock(descriptor):
                    time.sleep(_RETRY_SECONDS)
        for workspace in abandoned_workspaces([prefix, *sites]):
            recover(workspace, roots_of(prefix, sites))
        yield descriptor
    finally:
        os.close(descriptor)


def finish_installs(prefix: str, sites: Sequence[str]) -> None:
    """See that no install is halfway through an environment that is about to be read."""
    if prefix and abandoned_workspaces([prefix, *sites]):
        with locked(prefix, sites):
            pass


def roots_of(prefix: str, sites: Sequence[str]) -> list[Path]:
    """The folders that hold an environment's files: its prefix, and the prefix above each site-packages."""
    above = (f"{site}/{'../../..' if Path(site).parent.parent.name.startswith('lib') else '../..'}" for site in sites)
    folders = [prefix, *map(os.path.normpath, above), *sites]
    return [Path(spelling(folder)) for folder in folders for spelling in (os.path.abspath, os.path.realpath)]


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
