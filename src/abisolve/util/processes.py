"""Child processes and scratch folders that do not outlive a run, and the handling of the signals that end one."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from abisolve.model.errors import disk_errors
from abisolve.util.text import decode_local

_OUTPUT_BYTES = 16_000
_STOPPING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
_POLL_SECONDS = 0.2
_DELETERS = 16


class _Terminated(BaseException):
    """A signal that would have ended the process at once. Its argument is the signal's number."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, which is removed even on SIGTERM or SIGHUP. The signal then takes its usual effect."""
    with _postponed(_fatal_signals(), unwind=True):
        with disk_errors("cannot make a temporary folder"):
            folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="abisolve-")))
        try:
            yield folder
        finally:
            try:
                _empty_in_parallel(folder)
                shutil.rmtree(folder, ignore_errors=True)
            finally:
                # A signal may have cut that short, or a download that was still running may have added a file.
                shutil.rmtree(folder, ignore_errors=True)


def _empty_in_parallel(folder: Path) -> None:
    """Delete the files below a folder. Each waits for the disk, and an environment has tens of thousands."""

    def empty(parent: str, names: Sequence[str]) -> None:
        for name in names:
            with suppress(OSError):
                os.unlink(os.path.join(parent, name))

    if sys.platform != "win32":  # there `os.walk` would follow a junction out of the folder
        with ThreadPoolExecutor(_DELETERS) as pool:
            for parent, _, names in os.walk(folder):
                pool.submit(empty, parent, names)


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Give some signals another handler during a block. Only the main thread can, so in others this does nothing."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.getsignal(number) for number in numbers if is_main}
    try:
        for number in earlier:
            signal.signal(number, handler)
        yield
    finally:
        for number, earlier_handler in earlier.items():
            signal.signal(number, earlier_handler)


def _fatal_signals() -> list[int]:
    """The signals that would now end the process at once. Those that the program handles or ignores are left to it."""
    return [number for number in _STOPPING if signal.getsignal(number) == signal.SIG_DFL]


@contextmanager
def _postponed(numbers: Iterable[int], unwind: bool) -> Iterator[None]:
    """Let the first of these signals take its effect only after the block. With `unwind`, it cuts the block short."""
    received: list[int] = []

    def handler(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if unwind and len(received) == 1:
            raise _Terminated(number)

    try:
        with _handling(numbers, handler):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def uninterrupted() -> AbstractContextManager[None]:
    """Put off Ctrl-C and the signals that end a process until the block is done."""
    # A handler that was not installed from Python shows as None, and could not be put back.
    numbers = [number for number in (signal.SIGINT, *_STOPPING) if signal.getsignal(number) is not None]
    return _postponed(numbers, unwind=False)


def signals_as_interrupts() -> AbstractContextManager[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C during a block. A CI job that is cancelled gets one of them."""
    return _handling(_fatal_signals(), signal.default_int_handler)


def run_child(
    command: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    seconds: int | None = None,
    inherited: Sequence[int] = (),
    cwd: Path | None = None,
    watch: Callable[[bytes], None] | None = None,
) -> tuple[int | None, str]:
    """Run a command, and then kill whatever it started. Return its exit code and the end of its output.

    `folder` takes its temporary files, and it runs there unless `cwd` is given.
    The code is None if it ran out of time. The child keeps the `inherited` file descriptors open.
    `watch` is called several times a second, with the whole lines of output that are new.
    """
    temporary = dict.fromkeys(("TMPDIR", "TEMP", "TMP") if sys.platform == "win32" else ("TMPDIR",), str(folder))
    with tempfile.NamedTemporaryFile(dir=folder) as output, open(output.name, "rb", opener=_shared) as reader:

        def poll() -> None:
            if watch:
                lines, newline, rest = reader.read().rpartition(b"\n")
                reader.seek(-len(rest), os.SEEK_CUR)
                watch(lines + newline)

        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        options = {"cwd": cwd or folder, "env": {**variables, **temporary}, "pass_fds": inherited}
        with _with_descendants(command, **options, **streams) as child:
            code = _wait(child, seconds, poll)
        if watch:
            watch(reader.read())
        output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
        return code, decode_local(output.read())


def _shared(path: str, flags: int) -> int:
    """Open a temporary file for a second time. Windows allows that only with the flag that it was made with."""
    return os.open(path, flags | getattr(os, "O_TEMPORARY", 0))


@contextmanager
def _with_descendants(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A child that Ctrl-C does not reach. It and all that it has started are killed when the block ends."""
    with ExitStack() as stack:
        if sys.platform == "win32":
            from abisolve.util.win32 import CREATE_SUSPENDED, in_a_job  # it can be imported only there

            flags = CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP
            stack.callback(kill_group, child := subprocess.Popen(command, creationflags=flags, **options))
            stack.enter_context(in_a_job(child.pid))
        else:
            stack.callback(kill_group, child := subprocess.Popen(command, start_new_session=True, **options))
        yield child


def kill_group(child: subprocess.Popen[bytes]) -> None:
    """Kill a child that leads a process group, and wait for it. Except on Windows, the whole group is killed."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # macOS denies it where only dead processes are left
            os.killpg(child.pid, signal.SIGKILL)
        if child.returncode != 0:
            _kill_session(child.pid)
    child.kill()
    child.wait()


def _kill_session(leader: int) -> None:
    """Kill the rest of a child's session. ninja gives each compiler a process group of its own."""
    if sys.platform == "win32":
        return
    killed: set[int] = set()
    while True:
        before = len(killed)
        for pid in _process_ids() - killed:
            with suppress(OSError):
                if os.getsid(pid) == leader:
                    killed.add(pid)
                    os.kill(pid, signal.SIGKILL)
        if len(killed) == before:  # so none was started meanwhile
            return


def _process_ids() -> set[int]:
    names: Sequence[str] = ()
    with suppress(OSError, subprocess.SubprocessError):
        has_proc = os.path.isdir("/proc/self")
        names = (
            os.listdir("/proc") if has_proc else subprocess.check_output(["/bin/ps", "-Ao", "pid="], text=True).split()
        )
    return {int(name) for name in names if name.isdigit() and int(name)}


def _wait(child: subprocess.Popen[bytes], seconds: int | None, poll: Callable[[], None]) -> int | None:
    """A child's exit code, or None if it runs out of time. On Windows Ctrl-C would not end one long wait."""
    end = time.monotonic() + (seconds or float("inf"))
    while time.monotonic() < end:
        with suppress(subprocess.TimeoutExpired):
            return child.wait(_POLL_SECONDS)
        poll()
    return None
