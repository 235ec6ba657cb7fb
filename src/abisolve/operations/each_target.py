"""Work on each target in turn, with errors that say which target they are about."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from abisolve.model.errors import AbisolveError, NoSolutionError
from abisolve.model.target import Target
from abisolve.reporting.refusal_errors import refusals_as_errors
from abisolve.reporting.target_messages import refused_for, target_note

T = TypeVar("T")
_log = logging.getLogger("abisolve.targets")


def for_each_target(targets: Sequence[Target], work: Callable[[int], T]) -> list[T]:
    """The result of some work on the target at each position.

    All are tried before a refusal is raised, so that one run shows every target that has no solution.
    """
    if len(targets) == 1:
        return [work(0)]
    results, refusals = [], []
    for position, target in enumerate(targets):
        _log.info("%s", target_note(target))
        try:
            with refusals_as_errors():
                results.append(work(position))
        except NoSolutionError as error:
            refusals.append((target, error))
        except AbisolveError as error:
            error.add_note(target_note(target))
            raise
    if refusals:
        raise refused_for(refusals, len(targets))
    return results
