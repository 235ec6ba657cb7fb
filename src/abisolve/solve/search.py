"""The complete search: resolvelib's loop, with pins that are never overwritten and exact backjumping.

Each dead end yields the pins that caused it. The search returns to the latest of them, however many
unrelated pins lie between, and remembers the set. An empty set proves that there is no solution.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from resolvelib import BaseReporter, RequirementsConflicted, ResolutionTooDeep
from resolvelib.resolvers import Criterion
from resolvelib.structs import RequirementInformation

from abisolve.files import PackageFile
from abisolve.solve.demands import Candidate, Catalogue, Demand, Unusable, is_exact
from abisolve.solve.pip_order import CachingResolution, DemandProvider, Information
from abisolve.solve.problem import Conflict, Selection

MAX_ROUNDS = 100_000


class Rejected(NamedTuple):
    """A file that is of no use, whatever else is chosen."""

    file: PackageFile
    reason: str


class Clash(NamedTuple):
    """A file whose demand cannot be met: beside a pin, beside other demands, or at all."""

    file: PackageFile
    demand: Demand
    pinned: PackageFile | None = None
    rivals: Sequence[Information] = ()


class DeadEnd(NamedTuple):
    """Pins under which a project has no file left, and why each of its files is out."""

    pins: frozenset[Candidate]
    demands: Sequence[Information]
    reasons: Sequence[Reason]


Reason = Rejected | Clash | Conflict | DeadEnd
_Refusal = tuple[Iterable[Candidate | None], Reason]


class Impossible(Exception):
    def __init__(self, proof: DeadEnd) -> None:
        self.proof = proof


class GaveUp(Exception):
    pass


class Steering(Protocol):
    """What links add to a search over versions."""

    @property
    def added(self) -> Mapping[PackageFile, Iterable[str]]:
        """Projects that a file needs, though its metadata does not say so."""

    def rank(self, name: str, exact: bool) -> float:
        """Projects are pinned in rising order, so a lower rank has the stronger claim to its best version."""

    def preferred(self, name: str) -> PackageFile | None: ...

    def is_involved(self, name: str) -> bool: ...

    def rejection(self, file: PackageFile) -> str | None: ...

    def conflict(self, file: PackageFile, pins: Mapping[str, Candidate], *, judge: bool) -> Conflict | None:
        """A link conflict with the pins: one that is known, or with `judge` one that may take reading."""


def search(catalogue: Catalogue, steering: Steering) -> Selection:
    resolution = _Resolution(_Provider(catalogue, steering))
    try:
        state = resolution.resolve(catalogue.roots, max_rounds=MAX_ROUNDS)
    except ResolutionTooDeep:
        raise GaveUp(f"after {MAX_ROUNDS:,} steps") from None
    selection = catalogue.selection(state.mapping, steering.added)
    assert selection is not None
    return selection


class _Provider(DemandProvider):
    def __init__(self, catalogue: Catalogue, steering: Steering) -> None:
        super().__init__(catalogue)
        self.steering = steering

    def candidates(self, demands: Sequence[Demand], extras: frozenset[str]) -> Iterator[Candidate]:
        name = demands[0].name
        preferred = self.steering.preferred(name)
        limits = [*demands, *self.catalogue.constraints.get(name, ())]
        if preferred and preferred.source and all(demand.admits(preferred) for demand in limits):
            yield Candidate(preferred, extras)
        else:
            preferred = None
        for file in self.catalogue.matches(demands, every_file=self.steering.is_involved(name)):
            if file != preferred:
                yield Candidate(file, extras)

    def get_dependencies(self, candidate: Candidate) -> list[Demand]:
        return [
            *self.catalogue.dependencies(candidate),
            *map(Demand, self.steering.added.get(candidate.file, ())),
        ]

    def get_preference(
        self,
        identifier: str,
        resolutions: object,
        candidates: object,
        information: Mapping[str, Iterator[Information]],
        backtrack_causes: object,
    ) -> Any:
        demands = [demand for demand, _ in information[identifier]]
        exact = any(demand.file or is_exact(demand.specifier) for demand in demands)
        # Extras go first: they depend on their project.
        return self.steering.rank(demands[0].name, exact), demands[0].name, not demands[0].extras, identifier


class _Resolution(CachingResolution):
    def __init__(self, provider: _Provider) -> None:
        super().__init__(provider, BaseReporter())
        self._provider = provider
        self._steering = provider.steering
        self._learnt: dict[Candidate, list[DeadEnd]] = defaultdict(list)
        self._dead_end: DeadEnd | None = None

    def _add_to_criteria(
        self, criteria: dict[str, Criterion[Demand, Candidate]], requirement: Demand, parent: Candidate | None
    ) -> None:
        try:
            super()._add_to_criteria(criteria, requirement, parent)
        except RequirementsConflicted as conflict:
            if parent is not None:
                raise
            # A later demand may still admit a pre-release, a yanked file or a URL. Fail when it is its turn.
            criteria[requirement.identifier] = conflict.criterion

    def _attempt_to_pin_criterion(self, name: str) -> list[Criterion[Demand, Candidate]]:
        information = self._information(name, self.state.criteria[name])
        demands = [demand for demand, _ in information]
        causes: set[Candidate | None] = set()
        reasons: dict[Candidate, Reason] = {}
        for candidate in self._provider.candidates(demands, demands[0].extras):
            refusal = self._try(candidate)
            if refusal is None:
                return []
            causes.update(pin for pin in refusal[0] if pin != candidate)
            reasons[candidate] = refusal[1]
        needed = self._fewest(information, set(reasons))
        causes.update(parent for _, parent in needed)
        self._dead_end = DeadEnd(frozenset(filter(None, causes)), needed, list(reasons.values()))
        return [self.state.criteria[name]]

    def _try(self, candidate: Candidate) -> _Refusal | None:
        """Pin a candidate, or say which pins stand against it. The cheapest tests come first."""
        pins, file = self.state.mapping, candidate.file
        for known in self._learnt.get(candidate, ()):
            if all(pin == candidate or pins.get(pin.identifier) == pin for pin in known.pins):
                return known.pins, known
        known_conflict = self._steering.conflict(file, pins, judge=False)
        # A fault of the file alone needs no pin either, and says more than a rejection.
        if not (known_conflict and len(known_conflict.files) == 1) and (reason := self._steering.rejection(file)):
            return (), Rejected(file, reason)
        if known_conflict:
            return self._parties(known_conflict, file), known_conflict
        try:
            demands = self._provider.get_dependencies(candidate)
        except Unusable as unusable:
            return (), Rejected(file, str(unusable))

        criteria = self.state.criteria.copy()
        for demand in demands:
            pin = candidate if demand.identifier == candidate.identifier else pins.get(demand.identifier)
            if pin is not None and not demand.admits(pin.file):
                return (pin,), Clash(file, demand, pinned=pin.file)
        for demand in demands:
            try:
                self._add_to_criteria(criteria, demand, candidate)
            except RequirementsConflicted as error:
                information = self._information(demand.identifier, error.criterion, criteria)
                rivals = [pair for pair in self._fewest(information, set(), demand) if pair[0] is not demand]
                return [parent for _, parent in rivals], Clash(file, demand, rivals=rivals)

        if not candidate.extras and (conflict := self._steering.conflict(file, pins, judge=True)):
            return self._parties(conflict, file), conflict
        self.state.criteria.update(criteria)
        pins[candidate.identifier] = candidate
        return None

    @staticmethod
    def _parties(conflict: Conflict, file: PackageFile) -> list[Candidate]:
        return [Candidate(other) for other in conflict.files if other != file]

    def _information(
        self,
        identifier: str,
        criterion: Criterion[Demand, Candidate],
        criteria: Mapping[str, Criterion[Demand, Candidate]] | None = None,
    ) -> list[Information]:
        """The demands on a project. Those on its extras come with those on the project itself."""
        information = list(criterion.information)
        name = information[0].requirement.name
        if name != identifier and (base := (criteria or self.state.criteria).get(name)):
            information += base.information
        return information

    def _fewest(
        self, information: list[Information], out: set[Candidate], keep: Demand | None = None
    ) -> list[Information]:
        """Drop each demand without which there would still be no other candidates than those in `out`."""
        extras = information[0].requirement.extras
        needed = list(information)
        for pair in reversed(information):
            rest = [other for other in needed if other is not pair]
            if pair.requirement is not keep and any(demand.extras == extras for demand, _ in rest):
                candidates = self._provider.candidates([demand for demand, _ in rest], extras)
                if all(candidate in out for candidate in candidates):
                    needed = rest
        return needed

    def _backjump(self, causes: list[RequirementInformation[Demand, Candidate]]) -> bool:
        dead_end = self._dead_end
        assert dead_end is not None
        if not dead_end.pins:
            raise Impossible(dead_end)
        for pin in dead_end.pins:
            self._learnt[pin].append(dead_end)
        # State n holds the first n pins.
        depth = max(n for n, pin in enumerate(self.state.mapping.values(), 1) if pin in dead_end.pins)
        del self._states[depth:]
        self._push_new_state()
        return True
