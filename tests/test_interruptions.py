"""Stalls, a full disk, signals and oversized input: the old lock and the cache stay sound."""

import gzip
import random
import resource
import signal
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from kit.native import SUFFIX, library, module
from kit.wheels import addon, package, wheel

OLD = "other==1.0\n"
# The process kills itself at the given step of writing its lock or its cache.
KILLER = """
import os, sys
from abisolve.cli import main
left = int(sys.argv[1])
def watch(frame, event, function):
    global left
    if event in ("c_call", "c_return") and function.__name__ in ("executemany", "fsync", "replace"):
        if "abisolve" in frame.f_code.co_filename and frame.f_code.co_name.startswith("write"):
            left -= 1
            if left < 0:
                os.kill(os.getpid(), 9)
import threading
threading.setprofile(watch), sys.setprofile(watch)
sys.exit(main(["lock"]))
"""


@pytest.fixture
def started(cores):
    cores.add(addon("2.0", "core_b"))
    Path("requirements.in").write_text("addon\n")
    Path("requirements.txt").write_text(OLD)
    return lambda **more: subprocess.Popen([sys.executable, "-m", "abisolve", "lock"], stderr=subprocess.PIPE, **more)


@pytest.fixture
def stalled(cores):
    """Each wheel's reply stops half-way, until the test ends or sets `over`."""
    reached, over = threading.Event(), threading.Event()

    def stall(handler):
        if handler.path.endswith(".whl") and not over.is_set():
            handler.reply(200, b"PK" * 500, cut=10)
            reached.set()
            return over.wait(60)
        return False

    cores.intercept = stall
    yield reached, over
    over.set()


def test_a_stall_ends_in_a_clear_error(stalled, refused):
    assert "timed out" in refused(3, "core", "--timeout=0.2", "--retries=0")


def test_ctrl_c_does_not_wait_for_a_stalled_server(started, stalled, abisolve):
    reached, over = stalled
    child = started(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert reached.wait(60)
    child.send_signal(signal.SIGINT)
    assert (child.communicate()[1], child.returncode) == (b"interrupted\n", 130)
    assert Path("requirements.txt").read_text() == OLD
    over.set()
    assert abisolve("lock").pins["core"] == "3.0"


@pytest.mark.parametrize("room", [0, 5_000, 60_000])
def test_a_full_disk(started, abisolve, room):
    child = started(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    said = child.communicate()[1].decode()
    assert (child.returncode, said[:14], said.count("\n")) == (3, "error: cannot ", 1), said
    assert Path("requirements.txt").read_text() == OLD
    assert abisolve("lock").pins["core"] == "3.0"


def test_a_disk_that_fills_as_the_lock_is_written(started, abisolve):
    Path("requirements.txt").unlink()
    Path("requirements.txt").symlink_to("/dev/full")
    outcome = abisolve("lock")
    assert (outcome.code, "cannot write requirements.txt: No space left" in outcome.err) == (3, True)


def test_kill_9_at_every_write(started, abisolve):
    expected = abisolve("lock", "-n", "--cache-dir=other").out
    for step in range(200):
        # The cache lives on from one kill to the next, so each run gets further.
        code = subprocess.run([sys.executable, "-c", KILLER, str(step // 2 + 1)], capture_output=True).returncode
        assert Path("requirements.txt").read_text() in (OLD, expected)
        if code != -9:
            break
    assert (code, step > 3, Path("requirements.txt").read_text()) == (0, True, expected)


def test_a_member_that_inflates_beyond_the_limit_is_not_inflated(index, lock):
    index.add(package("demo", ext=module() + bytes(70 << 20)))
    assert "it inflates by more than the limit of 300 times" in lock("demo").err
    assert lock("demo", "--strict").code == 1


def test_a_member_larger_than_the_limit(abisolve, tmp_path):
    dist = wheel("demo", files={"demo/x.py": "", f"demo/_ext{SUFFIX}": random.Random(0).randbytes(100)})
    at = dist.data.index(b"METADATA", dist.data.index(b"PK\1\2"))
    entry = dist.data.rindex(b"PK\1\2", 0, at)
    dist.data = dist.data[: entry + 24] + struct.pack("<I", 1 << 31) + dist.data[entry + 28 :]
    outcome = abisolve("inspect", dist.save(tmp_path))
    assert (outcome.code, "METADATA: it is larger than the limit of 64 MiB" in outcome.err) == (2, True)


def test_more_symbols_than_the_limit(abisolve, tmp_path):
    data = library("libdemo.so", "one", flags=["-Wl,--hash-style=sysv"])
    Path("lib.so").write_bytes(data)
    sections = subprocess.run(["readelf", "-SW", "lib.so"], capture_output=True, text=True).stdout
    at = int(sections.partition(" HASH ")[2].split()[1], 16) + 4
    dist = wheel("demo", files={"demo/libdemo.so": data[:at] + struct.pack("<I", 1 << 30) + data[at + 4 :]})
    assert "more than the limit of 2,000,000 symbols" in abisolve("inspect", dist.save(tmp_path)).err


def test_a_page_larger_than_the_limit(index, refused):
    bomb = gzip.compress(bytes(130 << 20), 1)
    index.intercept = lambda handler: handler.reply(200, bomb, {"Content-Encoding": "gzip"})
    assert "larger than the limit of 128 MiB" in refused(3, "demo")
