"""The complete search: resolvelib's loop, with pins that are never overwritten and exact backjumping.

Each dead end yields the pins that caused it. The search returns to the latest of them, however many
unrelated pins lie between, and remembers the set. An empty set proves that there is no solution.

resolvelib's provider interface has no way to say which pins rule a candidate out, and shows a provider no pins when
it asks for candidates. So the two steps that need them, pinning and backjumping, are overridden.
"""

from collections.abc import Collection, Mapping
from typing import Any

from packaging.version import Version
from resolvelib import BaseReporter, RequirementsConflicted, ResolutionTooDeep
from resolvelib.resolvers import Criterion

from abisolve.model.requires_dist import is_exact
from abisolve.resolve.link_constraints import LinkConstraints, Obstacle
from abisolve.resolve.lookahead import Lookahead
from abisolve.resolve.pip_order import CachingResolution, RequirementProvider
from abisolve.resolve.problem import Selection
from abisolve.resolve.reasons import Clash, DeadEnd, GaveUp, Impossible
from abisolve.resolve.resolvelib_types import Candidate, Information, Requirement

MAX_ROUNDS = 100_000
_Criterion = Criterion[Requirement, Candidate]


def search(links: LinkConstraints) -> Selection:
    """The best set of files that has no known conflict, and no pair that fails. Raise Impossible if there is none."""
    contested = len(links.finder.contested)
    try:
        state = _Resolution(links).resolve(links.finder.roots, max_rounds=MAX_ROUNDS)
    except ResolutionTooDeep:
        raise GaveUp(MAX_ROUNDS, "steps") from None
    except Impossible:
        if len(links.finder.contested) == contested:
            raise
        links.dead_ends.clear()
        return search(links)  # so that the proof has a pin of each distribution that took part
    selection = links.finder.selection(state.mapping, links.learned.added)
    assert selection is not None
    return selection


class _Resolution(CachingResolution):
    def __init__(self, links: LinkConstraints) -> None:
        involved = links.involved.union(file.name for file in links.learned.by_file)
        super().__init__(RequirementProvider(links.candidates), BaseReporter(), links.finder, involved)
        self._links = links
        self._dead_end: DeadEnd | None = None
        self._last_partners: dict[str, Version] = {}

    def _get_preference(self, name: str) -> Any:
        requirements = list(self.state.criteria[name].iter_requirement())
        exact = any(requirement.file or is_exact(requirement.specifier) for requirement in requirements)
        project, extras = requirements[0].name, requirements[0].extras
        # Extras go first: they depend on their project.
        return self._links.rank(project, exact), project, not extras, name

    def _add_to_criteria(
        self, criteria: dict[str, _Criterion], requirement: Requirement, parent: Candidate | None
    ) -> None:
        try:
            super()._add_to_criteria(criteria, requirement, parent)
        except RequirementsConflicted as conflict:
            if parent is not None:
                raise
            # A later requirement may still admit a pre-release, a yanked file or a URL. Fail when it is its turn.
            criteria[requirement.identifier] = conflict.criterion

    def _attempt_to_pin_criterion(self, name: str) -> list[_Criterion]:
        links, criteria, pins = self._links, self.state.criteria, self.state.mapping
        information = _information(criteria[name], criteria)
        requirements = [requirement for requirement, _ in information]
        everything = (pair for criterion in criteria.values() for pair in criterion.information)
        lookahead = Lookahead(links, requirements[0].name, pins, everything, self._last_partners)
        obstacles: dict[Candidate, Obstacle] = {}
        for candidate in links.candidates(requirements, requirements[0].extras):
            obstacle = links.known_obstacle(candidate, pins) or self._pin(candidate, lookahead)
            if obstacle is None:
                return []
            obstacles[candidate] = obstacle
            links.finder.reporter.passed_over(candidate.file, obstacle.reason)
        if len(obstacles) > 1:
            first = next(iter(obstacles))
            obstacles[first] = lookahead.refreshed_obstacle(first) or obstacles[first]
        # An obstacle also names the candidate that it rules out, which is no pin.
        causes = {pin for obstacle in obstacles.values() for pin in obstacle.pins if pins.get(pin.identifier) == pin}
        needed = self._fewest(information, obstacles)
        causes.update(parent for _, parent in needed if parent)
        self._dead_end = DeadEnd(frozenset(causes), needed, [obstacle.reason for obstacle in obstacles.values()])
        return [criteria[name]]

    def _pin(self, candidate: Candidate, lookahead: Lookahead) -> Obstacle | None:
        """Pin a candidate, unless one of its requirements or links rules it out."""
        links, criteria, base = self._links, self.state.criteria.copy(), Candidate(candidate.file)
        for requirement in links.dependencies(candidate):
            try:
                self._add_to_criteria(criteria, requirement, candidate)
            except RequirementsConflicted as error:
                needed = self._fewest(_information(error.criterion, criteria), (), keep=[requirement])
                rivals = [pair for pair in needed if pair.requirement is not requirement]
                return Obstacle([pin for _, pin in rivals if pin], Clash(candidate.file, requirement, rivals=rivals))
        if links.neighbours(base.file.name) and base.identifier not in self.state.mapping:
            obstacle = links.known_obstacle(base, self.state.mapping) if candidate.extras else None
            if obstacle := obstacle or lookahead.obstacle(base):
                return obstacle
        self.state.criteria.update(criteria)
        self.state.mapping[candidate.identifier] = candidate
        return None

    def _fewest(
        self, information: list[Information], failed: Collection[Candidate], keep: Collection[Requirement] = ()
    ) -> list[Information]:
        """The fewest of a project's requirements that admit no other candidates than the `failed` ones."""
        extras = information[0].requirement.extras
        needed = list(information)
        for pair in reversed(information):
            rest = [other for other in needed if other is not pair]
            if pair.requirement not in keep and any(requirement.extras == extras for requirement, _ in rest):
                # A bare name rules out nothing.
                candidates = self._links.candidates([requirement for requirement, _ in rest], extras)
                if pair.requirement.is_bare or all(candidate in failed for candidate in candidates):
                    needed = rest
        return needed

    def _backjump(self, causes: list[Information]) -> bool:
        dead_end = self._dead_end
        assert dead_end is not None
        if not dead_end.pins:
            raise Impossible(dead_end)
        for pin in dead_end.pins:
            self._links.dead_ends[pin].append(dead_end)
        # State n holds the first n pins.
        depth = max(n for n, pin in enumerate(self.state.mapping.values(), 1) if pin in dead_end.pins)
        del self._states[depth:]
        self._push_new_state()
        return True


def _information(criterion: _Criterion, criteria: Mapping[str, _Criterion]) -> list[Information]:
    """The requirements on a project. Those on its extras come with those on the project itself."""
    information = list(criterion.information)
    first = information[0].requirement
    if first.extras and first.name in criteria:
        information += criteria[first.name].information
    return information
