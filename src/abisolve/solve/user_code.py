"""The strategy for `--code`: bound the providers, so that as many of the user's scripts run as can.

The analysis has found by bisection which releases have the names that a script lacks, so no search goes through them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from abisolve.model.errors import Refusal
from abisolve.model.faults import YOUR_CODE, Fault, curable_in_code
from abisolve.model.remarks import Cause, Notice
from abisolve.resolve.problem import Conflict, Move
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.solve.limits import Limits, Range
from abisolve.solve.solver import Solved
from abisolve.util.graphs import reachable

_FOLLOW_UPS = 3  # an older NumPy takes SciPy back with it, and that may cost a script a name
_Cures = Mapping[tuple[str, str], Fault]  # by a project and a specifier


def with_code_met(first: Solved | Refusal, limits: Limits) -> Solved | Refusal:
    """The solution that meets the most scripts. `first` was solved within some limits, and with no regard to them.

    It is refused if the request rules out what a file needs that the user named. Any other gets a warning.
    """
    if isinstance(first, Refusal) or not curable_in_code(first.solution.report):
        return first
    best, kept = first, _CodeSolver(first, {})
    tried = {frozenset(kept.cures)}
    while cures := next((each for each in _choices(best, kept.cures) if frozenset(each) not in tried), None):
        for _ in range(_FOLLOW_UPS):
            tried.add(frozenset(cures))
            solver = _CodeSolver(first, cures)
            if not isinstance(outcome := first._replace(solver=solver).within(limits), Solved):
                break
            if _failing(outcome) < _failing(best):
                best, kept = outcome, solver
            if frozenset(cures := next(_choices(outcome, cures), {})) in tried:
                break
    named, is_strict = first.target.code.named, first.inputs.request.settings.strict
    unmet = {
        cure_of(fault): fault for fault in curable_in_code(best.solution.report) if is_strict or fault.root in named
    }
    refusal = next(filter(None, (_refusal(first, best, fault, limits) for fault in unmet.values())), None)
    return refusal or best._replace(notices=tuple(dict.fromkeys((*first.notices, *best.notices))))


def _refusal(first: Solved, best: Solved, fault: Fault, limits: Limits) -> Refusal | None:
    """Why the request rules out the cure of a fault. None if only other scripts stand in its way."""
    name, specifier = cure = cure_of(fault)
    outcome = _CodeSolver(first, {cure: fault}).solve(limits._replace(earlier=first.files), hints=True)
    if isinstance(outcome, Unsolvable):
        versions = SpecifierSet(specifier).filter(first.repository.versions(name))
        has_wheel = any(file.is_wheel for version in versions for file in first.repository.files(name, version))
        outcome.remarks = [*outcome.remarks, Notice.FOR_CODE(path=fault.root, cause=fault.cause, has_wheel=has_wheel)]
        outcome.tried.append(Conflict(tuple(best.files[provider] for provider in fault.providers), (fault,)))
    return outcome if isinstance(outcome, Refusal) else None


class _CodeSolver(NamedTuple):
    """The `Solver` of a request with some cures applied. A solution tells which script holds what."""

    first: Solved
    cures: _Cures

    def solve(self, limits: Limits, hints: bool = False) -> Solved | Refusal:
        # A constraint alone does not move an installed package that the request has no need of.
        installed = self.first.inputs.keeping.inventory.packages if self.first.inputs.keeping else ()
        added = {fault.add: fault for fault in self.cures.values() if fault.add}
        ranges = [
            Range(name, specifier, fault.root, is_required=name in added or name in installed)
            for (name, specifier), fault in self.cures.items()
        ]
        solved = self.first.solver.solve(limits._replace(ranges=[*limits.ranges, *ranges]), hints)
        if isinstance(solved, Refusal):
            return solved
        solution = solved.solution
        moves, inferred = dict(self._moves(solved)) | dict(solution.moves), added | dict(solution.inferred)
        return solved._replace(solver=self, solution=replace(solution, moves=moves, inferred=inferred))

    def _moves(self, solved: Solved) -> Iterator[tuple[str, Move]]:
        """The projects that a cure changed: first those that require a provider, and then the providers."""
        before, files = self.first.solution.selection, solved.files
        changed = [name for name, file in files.items() if before.files.get(name, file) != file]
        faults = {name: fault for (name, _), fault in self.cures.items() if name in changed}
        conflicts = {name: Conflict((before.files[name],), (fault,)) for name, fault in faults.items()}
        for name in changed:
            below = sorted(reachable([name], before.requires) & conflicts.keys(), key=lambda other: other != name)
            if below:
                yield name, Move(before.files[name], conflicts[below[0]])


def _choices(solved: Solved, applied: _Cures) -> Iterator[_Cures]:
    """The cures to try beside those that are applied: the best for every provider at once, then each script's."""
    faults = curable_in_code(solved.solution.report)
    for some in (faults, *([fault for fault in faults if fault.root == other.root] for other in faults)):
        best = {cure_of(fault)[0]: fault for fault in reversed(some)}
        if more := {cure_of(fault): fault for fault in best.values() if cure_of(fault) not in applied}:
            yield {**applied, **more}


def cure_of(fault: Fault) -> tuple[str, str]:
    """The project and the specifier that would mend a fault in the user's code."""
    if fault.add:
        return fault.add, ""
    assert fault.cause is not None
    return fault.providers[0], dict(fault.cause.values)["bound"].removeprefix(fault.providers[0])


def _failing(solved: Solved) -> tuple[int, int]:
    """How many scripts lack a name, and then how many names and modules are lacking that could be had."""
    faults = [fault for fault in solved.solution.report.warnings if fault.package == YOUR_CODE]
    lacking = [fault for fault in faults if fault.add or (fault.cause and fault.cause.kind is Cause.CODE_NEEDS)]
    return len({fault.root for fault in lacking}), len(lacking)
