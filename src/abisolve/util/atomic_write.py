"""Replace a file so that it is never half written, and write to devices and pipes, which cannot be replaced."""

import contextlib
import os
import re
import shutil
import stat
import sys
import time
from pathlib import Path
from typing import BinaryIO

from abisolve.model.errors import AccessError, disk_errors

_MAX_LINKS = 40  # as in Linux
_WAITS_FOR_A_FILE = (0.01, 0.05, 0.1, 0.3, 0.5, 1)  # in seconds
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d{1,9})")


def is_stream(path: Path) -> bool:
    """Whether a path is a device, a pipe, or an open descriptor such as /dev/stdout.

    It holds no earlier output and must not be replaced, even if the shell has redirected it to a file.
    """
    return bool(_descriptor(path)) or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


def _descriptor(path: Path) -> re.Match[str] | None:
    """The /proc/PID/fd/N or /dev/fd/N that a path leads through. realpath would go on to the file behind it."""
    place = str(path)
    for _ in range(_MAX_LINKS):
        folder = os.path.realpath(os.path.dirname(place))
        match = _DESCRIPTOR.fullmatch(os.path.join(folder, os.path.basename(place)))
        if match or not os.path.islink(place):
            return match
        place = os.path.join(folder, os.readlink(place))
    return None


def _write_to_stream(path: Path, data: bytes) -> None:
    descriptor = _descriptor(path)
    if descriptor and descriptor["process"] in (None, str(os.getpid())):
        # Opened anew it would have a separate position, and later output would overwrite this.
        with open(int(descriptor["number"]), "wb", closefd=False) as stream:
            stream.write(data)
    else:
        with open(path, "ab") as stream:
            stream.write(data)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace a file in one step, and keep its owner, mode and attributes. A device or a pipe is written to directly.

    A file with hard links, or one whose owner a new file cannot be given, is overwritten in place.
    """
    target = Path(os.path.realpath(path))  # through a symlink, and not over it
    scratch = target.parent / f".{target.name}.{os.urandom(4).hex()}.tmp"
    with disk_errors(f"cannot write {path}"):
        if is_stream(path):
            _write_to_stream(path, data)
            return
        old = path.stat() if os.path.lexists(target) else None
        # A rename needs no permission on the file, and root needs none at all.
        if old and not old.st_mode & stat.S_IWUSR:
            raise AccessError(f"cannot write {path}: it is read-only")
        try:
            with open(scratch, "xb") as stream:
                is_alike = not old or (give_owner(scratch, old) and old.st_nlink == 1)
                if old:
                    shutil.copystat(target, scratch)  # before the data, which may be for its owner alone
                _write_out(stream, data)
            if is_alike or not os.access(target, os.W_OK):
                _replace_file(scratch, target)
            else:
                scratch.unlink()  # it has shown that the disk has room
                with open(target, "r+b") as in_place:
                    _write_out(in_place, data)
        finally:
            scratch.unlink(missing_ok=True)


def _write_out(stream: BinaryIO, data: bytes) -> None:
    stream.write(data)
    stream.truncate()
    os.fsync(stream.fileno())


def give_owner(path: Path, model: os.stat_result) -> bool:
    """Give a file the owner and the group of another. Return whether that was allowed."""
    status = path.stat()
    try:
        if sys.platform != "win32" and (status.st_uid, status.st_gid) != (model.st_uid, model.st_gid):
            os.chown(path, model.st_uid, model.st_gid)
    except OSError:
        return False
    return True


def _replace_file(new: Path, old: Path) -> None:
    """Rename a file over another. Windows refuses while either is open, as in a virus scanner, so there it waits."""
    for seconds in _WAITS_FOR_A_FILE if sys.platform == "win32" else ():
        with contextlib.suppress(PermissionError):
            return os.replace(new, old)
        time.sleep(seconds)
    try:
        return os.replace(new, old)
    except PermissionError as error:
        if sys.platform == "win32":
            error.strerror = f"{str(error.strerror).rstrip('.')}; another program may have it open"
        raise
