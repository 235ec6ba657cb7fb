"""Limits on what a reader takes from a file, so that a damaged or hostile one cannot exhaust memory or time."""

from abisolve.model.errors import CorruptError

MAX_TABLE_BYTES = 256 << 20
MAX_SYMBOLS = 2_000_000


def check_count(count: int, limit: int, what: str) -> None:
    """Raise CorruptError if a file has more of something than the limit."""
    if count > limit:
        raise CorruptError(f"it has more than the limit of {limit:,} {what}")


def check_size(size: int, limit: int, subject: str) -> None:
    """Raise CorruptError for more bytes than the limit. `subject` starts the message, as `its metadata is`."""
    if size > limit:
        amount = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
        raise CorruptError(f"{subject} larger than the limit of {amount}")
