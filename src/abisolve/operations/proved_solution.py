"""The solve that `lock` and `install` share."""

from dataclasses import replace

from abisolve.files.inputs.requirements import parse_line
from abisolve.model.errors import AccessError, InputError, Refusal
from abisolve.model.filenames import normal_name
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.reporting.backends import with_errors
from abisolve.reporting.refusal_errors import error_for
from abisolve.solve.limits import Limits
from abisolve.solve.request_inputs import Inputs
from abisolve.solve.solver import Solved, or_raise
from abisolve.solve.strategy import best_solution


def proved_solution(session: Session, inputs: Inputs, target: Target, may_build: bool = True) -> Solved:
    """The best solution that has no error and, if the request asks for a trial, passes it. A refusal is raised.

    Without `may_build`, the caller has yet to build its sources.
    """
    outcome = best_solution(session, inputs, target, Limits())
    solved = or_raise(
        _rebuilt(session, inputs, target, outcome) or (_built(outcome, Limits()) if may_build else outcome)
    )
    solved = solved._replace(notices=tuple(with_errors(notice, error_for) for notice in solved.notices))
    if solved.to_build() and not (may_build or solved.assessment.errors):
        return solved
    solved = or_raise(solved.proved())
    if inputs.request.verify:
        from abisolve.operations.trial_solve import verified  # most requests run no trial

        return verified(solved)
    return solved


def _built(outcome: Solved | Refusal, limits: Limits) -> Solved | Refusal:
    """An outcome with wheels in place of its sources, if the request builds those."""
    if isinstance(outcome, Refusal) or outcome.assessment.errors or not outcome.to_build():
        return outcome
    from abisolve.solve.building.building_solver import BuildingSolver  # most requests build nothing

    return BuildingSolver(outcome).with_wheels(outcome, limits)


def _rebuilt(session: Session, inputs: Inputs, target: Target, outcome: Solved | Refusal) -> Solved | Refusal | None:
    """A better outcome, in which installed extensions are built again for another framework, if there is one."""
    is_moving = (
        outcome.faults
        if isinstance(outcome, Refusal)
        else outcome.solution.moves or (outcome.plan and outcome.plan.replaced)
    )
    if not (inputs.keeping and inputs.builds and is_moving):
        return None
    from abisolve.solve.building.stale_installs import stale_installs  # most installs replace nothing

    if not (stale := dict(stale_installs(session, inputs, target, outcome))):
        return None
    asked = inputs.given.requirements
    named = {normal_name(line.requirement.name) for line in asked if line.requirement.url}
    trees = [parse_line(f"{name} @ {url}", "its rebuild") for name, url in stale.items() if url and name not in named]
    inputs, limits = inputs._replace(given=replace(inputs.given, requirements=[*asked, *trees])), Limits(rebuilt=stale)
    try:
        if isinstance(other := best_solution(session, inputs, target, limits), Refusal):
            return None
    except (AccessError, InputError):
        if not trees:
            raise
        return None  # a folder or a repository that nobody named is no project any more, or out of reach
    other = _built(other, limits)
    return other if isinstance(other, Solved) or isinstance(outcome, Refusal) else None
