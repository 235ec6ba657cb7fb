"""Choose among the torch backends that `auto` allows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from abisolve.data.project_names import TORCH
from abisolve.files.inputs.applicable_lines import for_target
from abisolve.model.errors import AccessError, NoSolutionError
from abisolve.model.filenames import normal_name
from abisolve.model.remarks import Notice
from abisolve.model.target import Gpu, Target
from abisolve.packages.repositories import backend_choices, open_repository
from abisolve.packages.session import Session
from abisolve.reporting.refusals import backend_hint, no_backend, no_solution
from abisolve.resolve.refusal import Unsolvable
from abisolve.solve.locking.pip_side import Solved
from abisolve.solve.locking.request_inputs import Inputs
from abisolve.targets.gpu import backend_rank, is_usually_for

_Rank = tuple[bool, bool, Version, tuple[int, tuple[int, ...]]]


def with_best_backend(
    session: Session, inputs: Inputs, target: Target, solve_for: Callable[[Target], Solved]
) -> Solved:
    """The solution with the newest torch, on the newest backend that has it. The CPU is the last resort."""
    if not target.chooses_backend:
        return _with_its_backend(session, inputs, target, solve_for)
    choices = backend_choices(session, inputs.sources, target)
    given, gpu = for_target(inputs.given, target.markers), choices[0].gpu or Gpu()
    lines = (*given.requirements, *given.constraints)
    limits = [line.requirement.specifier for line in lines if normal_name(line.requirement.name) == TORCH]
    locked = inputs.kept[TORCH].version.partition("+")[2] if TORCH in inputs.kept else None

    def rank(position: int, version: Version | None) -> _Rank:
        """The higher the better: the earlier lock's backend, any GPU, the newest torch, the newest backend."""
        backend = choices[position].backend
        return (
            backend == locked,
            backend != "cpu",
            Version(version.public if version else "0"),
            backend_rank(backend or ""),
        )

    def newest_version(position: int) -> Version | None:
        repository = open_repository(session, inputs.sources, choices[position])
        fitting = (v for v in repository.versions(TORCH) if all(s.contains(v, prereleases=True) for s in limits))
        return next((version for version in fitting if repository.files(TORCH, version)), None)

    failures: dict[str | None, NoSolutionError] = {}
    solutions: dict[_Rank, Solved] = {}
    # No solution is better than its backend's newest torch, so most backends need no solve.
    bounds = [(rank(position, newest_version(position)), position) for position in range(len(choices))]
    for bound, position in sorted(bounds, reverse=True):
        if solutions and max(solutions) > bound:
            break
        try:
            solved = _solve_or_explain(solve_for, choices[position])
        except NoSolutionError as error:
            failures[choices[position].backend] = error
            continue
        chosen = solved.solution.selection.files.get(TORCH)
        # Where no kernels could be judged, as under --no-abi, what such builds usually cover has to decide.
        is_usual = is_usually_for(gpu, solved.target.backend or "")
        if is_usual or (chosen and solved.linker and solved.linker.has_kernels(chosen)):
            solutions[rank(position, chosen.version) if chosen else bound] = solved
    if not solutions:
        raise no_backend(gpu, failures)
    best = solutions[max(solutions)]
    return best._replace(notices=(Notice.BACKEND(name=best.target.backend, gpu=gpu, failures=failures), *best.notices))


def _with_its_backend(
    session: Session, inputs: Inputs, target: Target, solve_for: Callable[[Target], Solved]
) -> Solved:
    """The solution for a backend that was named. If the GPU rules that out, the error names one that would run."""
    try:
        return _solve_or_explain(solve_for, target)
    except NoSolutionError as error:
        # Someone who asked for the usual indexes may have no way to PyTorch's.
        if target.backend and any(fault.basis == "gpu" for fault in error.faults):
            with suppress(NoSolutionError, AccessError):
                other = with_best_backend(session, inputs, replace(target, chooses_backend=True), solve_for)
                if other.target.backend != "cpu" and (torch := other.solution.selection.files.get(TORCH)):
                    error.hint = backend_hint(torch, str(other.target.backend), error.hint)
        raise


def _solve_or_explain(solve_for: Callable[[Target], Solved], target: Target) -> Solved:
    """Solve, and turn the solver's `Unsolvable` into an error for the user."""
    try:
        return solve_for(target)
    except Unsolvable as refusal:
        raise no_solution(refusal) from None
