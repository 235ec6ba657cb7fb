"""A file that abisolve replaces keeps its owner, its mode and its other names."""

import os
import stat
from pathlib import Path

import pytest

from kit.wheels import wheel

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.fixture
def output(index):
    index.add(wheel("plain"))
    Path("requirements.txt").write_text("# a longer, earlier lock\n" * 99)
    return Path("requirements.txt")


def identity(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@as_root
def test_a_lock_behind_a_symlink_keeps_its_owner_and_mode(output, lock):
    output.rename("real.txt")
    output.symlink_to("real.txt")
    os.chown(output, 1234, 5678)
    output.chmod(0o640)
    assert lock("plain").pins == {"plain": "1.0"}
    assert (output.is_symlink(), identity(output)) == (True, (1234, 5678, 0o640))


@as_root
def test_a_colleagues_lock_stays_theirs_where_files_cannot_be_given_away(output, lock, monkeypatch):
    def refuse(*_):
        raise PermissionError

    os.chown(output, 1234, 5678)
    monkeypatch.setattr(os, "chown", refuse)
    assert (lock("plain").pins, identity(output)[:2]) == ({"plain": "1.0"}, (1234, 5678))


def test_a_hard_link_sees_the_new_lock(output, lock):
    os.link(output, "other.txt")
    assert lock("plain").text == Path("other.txt").read_text()
    assert "earlier" not in output.read_text()


def test_extended_attributes_stay_and_the_time_is_new(output, lock):
    try:
        os.setxattr(output, "user.note", b"kept")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    os.utime(output, (1, 1))
    assert lock("plain").pins == {"plain": "1.0"}
    assert (os.getxattr(output, "user.note"), output.stat().st_mtime > 1) == (b"kept", True)
