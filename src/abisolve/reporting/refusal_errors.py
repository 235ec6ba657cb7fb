"""The error that a user gets for each kind of `Refusal`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from abisolve.model.errors import NoSolutionError, Refusal


def wordings() -> dict[type[Refusal], Callable[[Any], NoSolutionError]]:
    """The function that words each kind of refusal."""
    # Imported late, since most runs refuse nothing.
    from abisolve.reporting import (
        backends,
        build_failures,
        fix_messages,
        install_plans,
        missing_wheels,
        no_solution,
        target_messages,
        trial_messages,
    )

    table = {kind: partial(wording, error_for=error_for) for kind, wording in backends.REFUSALS.items()}
    modules = no_solution, target_messages, install_plans, trial_messages, fix_messages, build_failures, missing_wheels
    return table | {kind: wording for module in modules for kind, wording in module.REFUSALS.items()}


def error_for(refusal: Refusal) -> NoSolutionError:
    """A refusal in words, with the notes that were added to it on its way up."""
    error = wordings()[type(refusal)](refusal)
    for note in getattr(refusal, "__notes__", ()):
        error.add_note(note)
    return error


@contextmanager
def refusals_as_errors() -> Iterator[None]:
    """Raise a NoSolutionError in place of any Refusal."""
    try:
        yield
    except Refusal as refusal:
        raise error_for(refusal) from None
