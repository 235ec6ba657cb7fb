"""The strategy that chooses among the torch backends that `auto` allows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from abisolve.data.project_names import TORCH
from abisolve.files.inputs.applicable_lines import for_target
from abisolve.model.errors import AccessError, Refusal
from abisolve.model.filenames import normal_name
from abisolve.model.remarks import Ignored, Notice
from abisolve.model.requires_dist import all_of
from abisolve.model.target import Gpu, Target
from abisolve.packages.repository import backend_choices, open_repository
from abisolve.packages.session import Session
from abisolve.solve.request_inputs import Inputs
from abisolve.solve.solver import Solved
from abisolve.solve.strategy_refusals import NoBackend, WrongBackend
from abisolve.targets.gpu import backend_rank, is_usually_for

SolveFor = Callable[[Target], Solved | Refusal]
_Rank = tuple[bool, bool, bool, Version, tuple[int, tuple[int, ...]]]


def with_best_backend(session: Session, inputs: Inputs, target: Target, solve_for: SolveFor) -> Solved | Refusal:
    """The solution for the target's backend or, under `auto`, for the best one."""
    if target.chooses_backend:
        return _best_of_all(session, inputs, target, solve_for)
    outcome = solve_for(target)
    # Someone who named no backend may have no way to PyTorch's index.
    if isinstance(outcome, Refusal) and target.backend and any(fault.basis == "gpu" for fault in outcome.faults):
        with suppress(AccessError):
            other = _best_of_all(session, inputs, replace(target, chooses_backend=True), solve_for)
            if isinstance(other, Solved) and other.target.backend != "cpu" and TORCH in other.files:
                return WrongBackend(outcome, other.files[TORCH], str(other.target.backend))
    return outcome


def _best_of_all(session: Session, inputs: Inputs, target: Target, solve_for: SolveFor) -> Solved | Refusal:
    """The solution with the newest torch, on the newest backend that has it. The CPU is the last resort."""
    choices = backend_choices(session, inputs.sources, target)
    given, gpu = for_target(inputs.given, target.markers), choices[0].gpu or Gpu()
    lines = (*given.requirements, *given.constraints)
    on_torch = [line.requirement for line in lines if normal_name(line.requirement.name) == TORCH]
    specifier = all_of(requirement.specifier for requirement in on_torch)
    locked = inputs.kept[TORCH].version.partition("+")[2] if TORCH in inputs.kept else None

    def rank(choice: Target, version: Version | None, has_wheels: bool = True) -> _Rank:
        """The higher the better: the earlier lock's backend, any GPU, prebuilt wheels, the newest torch and backend."""
        release = Version(version.public if version else "0")
        return (
            choice.backend == locked,
            choice.backend != "cpu",
            has_wheels,
            release,
            backend_rank(choice.backend or ""),
        )

    def newest_torch(choice: Target) -> Version | None:
        repository = open_repository(session, inputs.sources, choice)
        allowed = specifier.filter(repository.versions(TORCH), prereleases=True)
        return next((version for version in allowed if repository.files(TORCH, version)), None)

    failures: dict[str | None, Refusal] = {}
    solutions: dict[_Rank, Solved] = {}
    # No solution is better than its backend's newest torch, so most backends need no solve.
    ceilings = [(rank(choice, newest_torch(choice)), position) for position, choice in enumerate(choices)]
    for ceiling, position in sorted(ceilings, reverse=True):
        if solutions and max(solutions) > ceiling:
            break
        choice = choices[position]
        outcome = solve_for(choice)
        if isinstance(outcome, Refusal):
            failures[choice.backend] = outcome
            continue
        torch = outcome.files.get(TORCH)
        # Where no kernels could be judged, as under --no-abi, what such builds usually cover has to decide.
        is_usual = is_usually_for(gpu, choice.backend or "")
        if is_usual or (torch and outcome.linker and outcome.linker.has_kernels(torch)):
            has_wheels = all(notice.kind is not Ignored.NO_PREBUILT for notice in outcome.notices)
            solutions[rank(choice, torch.version, has_wheels) if torch else ceiling] = outcome
    if not solutions:
        return NoBackend(gpu, failures)
    best = solutions[max(solutions)]
    return best._replace(notices=(Notice.BACKEND(name=best.target.backend, gpu=gpu, failures=failures), *best.notices))
