"""The calls into Windows that the standard library does not make. Import it only there."""

import ctypes
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

assert sys.platform == "win32"

import msvcrt  # noqa: E402
from ctypes.wintypes import BOOL, DWORD, HANDLE  # noqa: E402

CREATE_SUSPENDED = 0x4
DELETE = 0x10000  # a right to a file
_SHARE_ALL = 0x7
_OPEN_EXISTING = 3
_SHARING_VIOLATION = 32
_SET_SPARSE = 0x900C4
_CTRL_C = 0
_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_TO_ASSIGN_AND_RESUME = 0x901  # a process's rights: terminate, set quota, suspend and resume

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = HANDLE
_ConsoleHandler = ctypes.WINFUNCTYPE(BOOL, DWORD)


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are used."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", DWORD),
        ("sizes", ctypes.c_size_t * 4),
        ("classes", DWORD * 2),
        ("counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


def make_sparse(descriptor: int) -> None:
    """Let a file have holes, if its disk can. NTFS would otherwise write zeros up to each piece that is stored."""
    handle = HANDLE(msvcrt.get_osfhandle(descriptor))
    _kernel.DeviceIoControl(handle, _SET_SPARSE, None, 0, None, 0, ctypes.byref(DWORD()), None)


def is_withheld(path: str, right: int) -> bool:
    """Whether a right to a file is withheld because a process has it open or loaded. The file is not changed."""
    handle = _kernel.CreateFileW(path, right, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
    if handle == HANDLE(-1).value:
        return ctypes.get_last_error() == _SHARING_VIOLATION
    _kernel.CloseHandle(HANDLE(handle))
    return False


@contextmanager
def calling_on_interrupt(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` in another thread as soon as Ctrl-C is pressed, unless the program handles that itself.

    Python raises KeyboardInterrupt only once the main thread has stopped waiting for a lock or a socket.
    """

    def handle(event: int) -> bool:
        if event == _CTRL_C and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            # First, so that the error which `action` causes is not the one that is reported.
            signal.raise_signal(signal.SIGINT)
            action()
            return True
        return False

    handler = _ConsoleHandler(handle)
    _kernel.SetConsoleCtrlHandler(handler, True)
    try:
        yield
    finally:
        _kernel.SetConsoleCtrlHandler(handler, False)


@contextmanager
def in_a_job(pid: int) -> Iterator[None]:
    """Resume a suspended process in a job. It and all that it starts are killed when the block or this process ends."""
    job = HANDLE(_kernel.CreateJobObjectW(None, None))
    process = HANDLE(_kernel.OpenProcess(_TO_ASSIGN_AND_RESUME, False, pid))
    try:
        limits = _JobLimits(flags=_KILL_ON_CLOSE)
        _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        _kernel.AssignProcessToJobObject(job, process)  # Where a sandbox forbids it, the caller still kills the child.
        if status := ctypes.WinDLL("ntdll").NtResumeProcess(process):
            raise OSError(0, f"a child process cannot be started (status {status & 0xFFFFFFFF:#x})")
        yield
    finally:
        _kernel.CloseHandle(process)
        _kernel.CloseHandle(job)
