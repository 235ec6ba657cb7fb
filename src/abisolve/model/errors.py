"""The errors that abisolve reports. Each kind carries its exit code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from abisolve.model.results import LinkFault


class AbisolveError(Exception):
    """The base of the errors that abisolve expects and reports. Any other exception is a bug."""

    exit_code = 1


class InputError(AbisolveError):
    """A malformed request, or a file that is not what it claims to be."""

    exit_code = 2

    def __init__(self, message: str, place: str | None = None) -> None:
        super().__init__(f"{place}: {message}" if place else message)
        self.place = place  # such as `requirements.in:3`


class CorruptError(InputError):
    """Bytes that are not a valid archive or shared object. The caller that knows the file's name adds it."""


class NotBinaryError(CorruptError):
    """A file that does not start as an ELF, Mach-O or PE file does."""


class UnloadableError(CorruptError):
    """A shared object that the loader would refuse, or die on."""


class UncheckableError(InputError):
    """An installed environment whose links cannot be checked. The operation words `why`, which is a `Remark`."""

    def __init__(self, why: Any) -> None:
        super().__init__("this environment cannot be checked")
        self.why = why


class AccessError(AbisolveError):
    """The network or the disk failed. This says nothing about any package."""

    exit_code = 3

    def __init__(self, message: str, url: str | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.url = url
        self.status = status  # of the last HTTP reply


@contextmanager
def disk_errors(failure: str) -> Iterator[None]:
    """Turn an OSError into an AccessError that starts with `failure`, such as "cannot read x.whl"."""
    try:
        yield
    except OSError as error:
        raise AccessError(f"{failure}: {error.strerror}") from error


class NoSolutionError(AbisolveError):
    """No set of files meets the request, or the search gave up."""

    def __init__(
        self, message: str, hint: str | None = None, faults: Sequence[LinkFault] = (), gave_up: bool = False
    ) -> None:
        super().__init__(message)
        self.hint = hint  # a change to the request that was itself solved and checked
        self.faults = tuple(faults)  # of the files that were tried
        self.gave_up = gave_up


class FailedTrialError(NoSolutionError):
    """There is a solution, and it fails when it is installed and run."""


class NoWheelsError(NoSolutionError):
    """Some releases that the request needs have wheels only for other versions of Python."""


class Refusal(Exception):
    """The reason that a request cannot be met, as data. reporting/refusal_errors.py turns it into a NoSolutionError."""

    faults: Sequence[Any] = ()  # each a `Fault` of the files that were tried; to name that type would make a circle
    gave_up = False  # the search reached a limit, so a solution may exist
