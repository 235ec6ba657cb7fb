"""The errors that abisolve reports. Each kind carries its exit code."""


class AbisolveError(Exception):
    """The base of every error that is the request's or the world's fault, and not a bug."""

    exit_code = 1


class InputError(AbisolveError):
    """A malformed request, or a file that is not what it claims to be."""

    exit_code = 2


class CorruptError(InputError):
    """Bytes that are not a valid archive or ELF object. Whoever knows the file's name adds it."""


class AccessError(AbisolveError):
    """The network or the disk failed. This says nothing about any package."""

    exit_code = 3


class NoSolutionError(AbisolveError):
    """No set of files meets the request, or the search gave up. The hint, if any, was itself checked."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint
