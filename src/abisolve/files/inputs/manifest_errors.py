"""The error for a value of the wrong shape in a manager's manifest."""

from collections.abc import Iterator
from contextlib import contextmanager

from abisolve.model.errors import InputError
from abisolve.model.urls import without_credentials


@contextmanager
def blaming(key: str, manager: str, place: str) -> Iterator[None]:
    """Turn what such a value raises into an InputError that names its key."""
    try:
        yield
    except (TypeError, AttributeError, LookupError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip().partition("\n")[0]
        raise InputError(f"{key} is not as {manager} documents it ({without_credentials(cause)})", place) from error
