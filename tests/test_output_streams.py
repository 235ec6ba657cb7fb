"""Outputs that must not be replaced: open streams and read-only files."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from abisolve.util import atomic_write
from kit.wheels import wheel


@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/stderr", "/dev/fd/{}", "/proc/self/fd/{}", "link"])
def test_a_stream_is_written_where_it_stands(name, mode):
    Path("link").symlink_to("/dev/stdout")
    with open("log", mode) as log:
        print("before", file=log, flush=True)
        command = [sys.executable, "-m", "abisolve", "host", "-o", name.format(log.fileno())]
        subprocess.run(command, stdout=log, stderr=log, pass_fds=[log.fileno()], check=True)
        print("after", file=log)
    first, *profile, said, last = Path("log").read_text().splitlines()
    assert (first, said[:18], last) == ("before", "saved this machine", "after")
    assert "format" in json.loads("".join(profile))


def test_a_lock_is_appended_to_a_log(index):
    index.add(wheel("demo"))
    Path("requirements.in").write_text("demo")
    Path("log").write_text("# before\n")
    with open("log", "a") as log:
        subprocess.run([sys.executable, "-m", "abisolve", "lock", "-o", "/dev/stdout"], stdout=log, check=True)
    assert Path("log").read_text().startswith("# before\n# Locked by")


def test_a_stream_of_another_process_is_appended_to():
    Path("log").write_text("before\n")
    with open("log", "a") as log, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log) as other:
        atomic_write.write_atomically(Path(f"/proc/{other.pid}/fd/1"), b"more\n")
    assert Path("log").read_text() == "before\nmore\n"


def test_what_counts_as_a_stream():
    Path("loop").symlink_to("loop")
    Path("fd").mkdir()
    with open("fd/1", "w") as file:
        names = [f"/dev/fd/{file.fileno()}", "/dev/null", "fd/1", "fd", "absent", "loop"]
        assert [name for name in names if atomic_write.is_stream(Path(name))] == names[:2]


@pytest.mark.parametrize("name", ["/dev/fd/987", "/dev/fd/99999999999999999999", "loop"])
def test_a_closed_stream_or_a_symlink_loop(abisolve, name):
    Path("loop").symlink_to("loop")
    outcome = abisolve("host", "-o", name)
    assert (outcome.code, f"cannot write {name}" in outcome.err) == (3, True)


def test_a_read_only_lock_is_not_replaced(index, lock):
    index.add(wheel("demo"))
    Path("requirements.txt").write_text("other==1.0\n")
    Path("requirements.txt").chmod(0o444)
    outcome = lock("demo")
    assert (outcome.code, "cannot write requirements.txt: it is read-only" in outcome.err) == (3, True)
    assert Path("requirements.txt").read_text() == "other==1.0\n"
