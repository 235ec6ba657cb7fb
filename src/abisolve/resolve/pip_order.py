"""Stock resolvelib in pip's order of preference, so that a request with no fault gets pip's lock.

This search is a heuristic: it can miss a solution or return a wrong one. Then the complete search takes over.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from resolvelib import AbstractProvider, BaseReporter, ResolutionError
from resolvelib.resolvers import Criterion, Resolution

from abisolve.model.requires_dist import is_exact
from abisolve.resolve.candidates import CandidateFinder, Unusable
from abisolve.resolve.problem import Selection
from abisolve.resolve.reasons import Clash, Reporter
from abisolve.resolve.resolvelib_types import Candidate, Information, Requirement

_PROMOTE_AFTER = 5  # conflicts, as in pip
_MAX_BACKTRACKS = 2000
_MAX_REPINS = 200
_NOTHING = Requirement("<unusable>")


class _Abandoned(Exception):
    """This search would take too long."""


def solve_as_pip(finder: CandidateFinder) -> Selection | None:
    """The files that pip would choose. None if this search finds no valid set."""
    try:
        state = _Resolution(_Provider(finder), _Watchdog(finder.reporter)).resolve(finder.roots, max_rounds=200_000)
    except (ResolutionError, _Abandoned):
        return None
    return finder.selection(state.mapping, {})


class CachingResolution(Resolution[Requirement, Candidate, str]):
    """A resolution that leaves bystanders out, and tests a pin against a criterion once, not in every round."""

    def __init__(
        self, provider: RequirementProvider, reporter: Any, finder: CandidateFinder, involved: Collection[str] = ()
    ) -> None:
        super().__init__(provider, reporter)
        self._satisfied: dict[str, tuple[object, object, bool]] = {}
        self._bystanders, self._contested = finder.bystanders(involved), finder.contested

    def _add_to_criteria(
        self, criteria: dict[str, Criterion[Requirement, Candidate]], requirement: Requirement, parent: Candidate | None
    ) -> None:
        if (root := self._bystanders.get(requirement.identifier)) and root.file:
            if requirement is root or requirement.admits(root.file):
                return
            self._contested.add(root.name)
            super()._add_to_criteria(criteria, root, None)
        super()._add_to_criteria(criteria, requirement, parent)

    def _is_current_pin_satisfying(self, name: str, criterion: Criterion[Requirement, Candidate]) -> bool:
        pin = self._states[-1].mapping.get(name)
        if pin is None:
            return False
        known = self._satisfied.get(name)
        if known is None or known[0] is not criterion or known[1] is not pin:
            known = self._satisfied[name] = criterion, pin, super()._is_current_pin_satisfying(name, criterion)
        return known[2]


class _Resolution(CachingResolution):
    def __init__(self, provider: _Provider, reporter: _Watchdog) -> None:
        super().__init__(provider, reporter, provider.finder)
        self._preferences: dict[str, tuple[object, Any]] = {}
        self._promoted = provider.promoted
        self._requested = {root.identifier: place for place, root in reversed(list(enumerate(provider.finder.roots)))}

    def _get_preference(self, name: str) -> Any:
        """Pip's key, by which the least is pinned next. It is worked out once for each criterion."""
        criterion = self._states[-1].criteria[name]
        known = self._preferences.get(name)
        if known is None or known[0] is not criterion:
            requirements = list(criterion.iter_requirement())
            parts = [part for requirement in requirements for part in requirement.specifier]
            is_direct = any(requirement.file for requirement in requirements)
            is_pinned = any(is_exact(requirement.specifier) for requirement in requirements)
            is_capped = any(p.operator in ("<", "<=", "~=") or (p.operator == "==" and "*" in p.version) for p in parts)
            order = not is_direct, not is_pinned, not is_capped, self._requested.get(name, math.inf), not parts, name
            known = self._preferences[name] = criterion, order
        return name not in self._promoted, known[1]

    def _rollback_states(self) -> None:
        # From here pip would step back through every version of every unrelated project.
        raise _Abandoned


class _Watchdog(BaseReporter[Requirement, Candidate, str]):
    """Reports the files that are passed over, and abandons a search that makes no progress."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._backtracks = 0
        self._pins: Counter[Candidate] = Counter()

    def resolving_conflicts(self, causes: object) -> None:
        self._backtracks += 1
        if self._backtracks > _MAX_BACKTRACKS:
            raise _Abandoned

    def rejecting_candidate(self, criterion: Criterion[Requirement, Candidate], candidate: Candidate) -> None:
        *rivals, (requirement, parent) = criterion.information
        if parent == candidate and requirement is not _NOTHING:
            self._reporter.passed_over(candidate.file, Clash(candidate.file, requirement, rivals=rivals))

    def pinning(self, candidate: Candidate) -> None:
        self._pins[candidate] += 1
        if self._pins[candidate] > _MAX_REPINS + self._backtracks:
            raise _Abandoned  # pins that overwrite each other in a cycle


class RequirementProvider(AbstractProvider[Requirement, Candidate, str]):
    """The part of a resolvelib provider that both searches share. `candidates` takes requirements and extras."""

    def __init__(self, candidates: Callable[[Sequence[Requirement], frozenset[str]], Iterator[Candidate]]) -> None:
        self._candidates = candidates

    def identify(self, requirement_or_candidate: Requirement | Candidate) -> str:
        return requirement_or_candidate.identifier

    def is_satisfied_by(self, requirement: Requirement, candidate: Candidate) -> bool:
        return requirement.admits(candidate.file)

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Requirement]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        wanted = list(requirements[identifier])
        banned = set(incompatibilities[identifier])
        if not wanted or wanted[0] is _NOTHING:
            return lambda: iter(())
        name, extras = wanted[0].name, wanted[0].extras
        if extras and name in requirements:
            wanted += requirements[name]
        return lambda: (candidate for candidate in self._candidates(wanted, extras) if candidate not in banned)


class _Provider(RequirementProvider):
    def __init__(self, finder: CandidateFinder) -> None:
        super().__init__(lambda wanted, extras: (Candidate(file, extras) for file in finder.matches(wanted)))
        self.finder = finder
        self._conflicts: Counter[str] = Counter()
        self.promoted: set[str] = set()

    def get_dependencies(self, candidate: Candidate) -> Iterable[Requirement]:
        try:
            return self.finder.dependencies(candidate)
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
