"""Stock resolvelib in pip's order of preference, so that a request with no fault gets pip's lock.

This search is a heuristic: it can miss a solution or return a wrong one. The complete search has the last word.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from resolvelib import AbstractProvider, BaseReporter, ResolutionError
from resolvelib.resolvers import Criterion, Resolution
from resolvelib.structs import RequirementInformation

from abisolve.solve.demands import Candidate, Catalogue, Demand, Unusable, is_exact
from abisolve.solve.problem import Selection

Information = RequirementInformation[Demand, Candidate]

_PROMOTE_AFTER = 5  # conflicts, as in pip
_MAX_BACKTRACKS = 2000
_MAX_REPINS = 200
_NOTHING = Demand("<unusable>")


class _Abandoned(Exception):
    pass


def solve_as_pip(catalogue: Catalogue) -> Selection | None:
    try:
        state = _Resolution(_Provider(catalogue), _Limits()).resolve(catalogue.roots, max_rounds=200_000)
    except (ResolutionError, _Abandoned):
        return None
    return catalogue.selection(state.mapping, {})


class CachingResolution(Resolution[Demand, Candidate, str]):
    """resolvelib tests every pin against every demand in every round. Criteria never change, so once will do."""

    def __init__(self, provider: AbstractProvider[Demand, Candidate, str], reporter: Any) -> None:
        super().__init__(provider, reporter)
        self._satisfied: dict[str, tuple[object, object, bool]] = {}

    def _is_current_pin_satisfying(self, name: str, criterion: Criterion[Demand, Candidate]) -> bool:
        pin = self._states[-1].mapping.get(name)
        if pin is None:
            return False
        known = self._satisfied.get(name)
        if known is None or known[0] is not criterion or known[1] is not pin:
            known = self._satisfied[name] = (
                criterion,
                pin,
                super()._is_current_pin_satisfying(name, criterion),
            )
        return known[2]


class _Resolution(CachingResolution):
    def __init__(self, provider: _Provider, reporter: _Limits) -> None:
        super().__init__(provider, reporter)
        self._preferences: dict[str, tuple[object, Any]] = {}
        self._promoted = provider.promoted

    def _get_preference(self, name: str) -> Any:
        criterion = self._states[-1].criteria[name]
        known = self._preferences.get(name)
        if known is None or known[0] is not criterion:
            known = self._preferences[name] = criterion, super()._get_preference(name)
        return name not in self._promoted, known[1]

    def _rollback_states(self) -> None:
        # From here pip would step back through every version of every unrelated project.
        raise _Abandoned


class _Limits(BaseReporter[Demand, Candidate, str]):
    def __init__(self) -> None:
        self._backtracks = 0
        self._pins: Counter[Candidate] = Counter()

    def resolving_conflicts(self, causes: object) -> None:
        self._backtracks += 1
        if self._backtracks > _MAX_BACKTRACKS:
            raise _Abandoned

    def pinning(self, candidate: Candidate) -> None:
        self._pins[candidate] += 1
        if self._pins[candidate] > _MAX_REPINS + self._backtracks:
            raise _Abandoned  # pins that overwrite each other in a cycle


class DemandProvider(AbstractProvider[Demand, Candidate, str]):
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    def identify(self, requirement_or_candidate: Demand | Candidate) -> str:
        return requirement_or_candidate.identifier

    def is_satisfied_by(self, requirement: Demand, candidate: Candidate) -> bool:
        return requirement.admits(candidate.file)

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Demand]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        demands = list(requirements[identifier])
        banned = set(incompatibilities[identifier])
        if not demands or demands[0] is _NOTHING:
            return lambda: iter(())
        name, extras = demands[0].name, demands[0].extras
        if extras and name in requirements:
            demands += requirements[name]

        def matches() -> Iterator[Candidate]:
            return (candidate for candidate in self.candidates(demands, extras) if candidate not in banned)

        return matches

    def candidates(self, demands: Sequence[Demand], extras: frozenset[str]) -> Iterator[Candidate]:
        return (Candidate(file, extras) for file in self.catalogue.matches(demands))


class _Provider(DemandProvider):
    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self._requested = {demand.identifier: place for place, demand in reversed(list(enumerate(catalogue.roots)))}
        self._conflicts: Counter[str] = Counter()
        self.promoted: set[str] = set()

    def get_dependencies(self, candidate: Candidate) -> Iterable[Demand]:
        try:
            return self.catalogue.dependencies(candidate)
        except Unusable:
            return [_NOTHING]

    def narrow_requirement_selection(
        self,
        identifiers: Iterable[str],
        resolutions: Mapping[str, Candidate],
        candidates: object,
        information: object,
        backtrack_causes: Sequence[Information],
    ) -> Iterable[str]:
        involved = [part.identifier for cause in backtrack_causes for part in cause if part is not None]
        if not involved and not self.promoted:
            return identifiers
        self._conflicts.update(name for name in involved if name not in resolutions)
        self.promoted.update(name for name in involved if self._conflicts[name] >= _PROMOTE_AFTER)
        waiting = list(identifiers)
        first = set(involved).intersection(waiting) or self.promoted.intersection(waiting)
        return sorted(first) or waiting

    def get_preference(
        self,
        identifier: str,
        resolutions: object,
        candidates: object,
        information: Mapping[str, Iterator[Information]],
        backtrack_causes: object,
    ) -> Any:
        demands = [demand for demand, _ in information[identifier]]
        parts = [part for demand in demands for part in demand.specifier]
        return (
            not any(demand.file for demand in demands),
            not any(is_exact(demand.specifier) for demand in demands),
            not any(
                part.operator in ("<", "<=", "~=") or (part.operator == "==" and "*" in part.version) for part in parts
            ),
            self._requested.get(identifier, math.inf),
            not parts,
            identifier,
        )
