"""The refusal for a source that gave no usable wheel."""

from collections.abc import Callable

from abisolve.model.errors import NoSolutionError, Refusal
from abisolve.model.faults import Assessment, LinkReport
from abisolve.reporting.reports import unproved
from abisolve.solve.strategy_refusals import NotBuilt
from abisolve.util.words import listed


def _not_built(refusal: NotBuilt) -> NoSolutionError:
    tries = [listed(list(map(str, against))) for against in refusal.tried if against]
    if refusal.failure:
        error = NoSolutionError(refusal.failure)
    else:
        error = unproved(Assessment(LinkReport(), refusal.versions, refusal.faults))
    text, _, hint = str(error).partition("\nhint: ")
    lines = [text if refusal.failure else f"as it was built here, {text}"]
    lines += [f"that was against {first}" for first in tries[:1]]
    lines += [f"it also failed against {other}" for other in tries[1:]]
    if refusal.may_see_more:
        hint = "to let its build see all that is installed, add --no-build-isolation"
    return NoSolutionError("\n".join(lines), hint or None, error.faults)


REFUSALS: dict[type[Refusal], Callable[..., NoSolutionError]] = {NotBuilt: _not_built}
