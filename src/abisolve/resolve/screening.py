"""The candidates of a search, and what stands against each under the pins so far."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from abisolve.resolve.candidates import Unusable
from abisolve.resolve.guide import Guide
from abisolve.resolve.reasons import Clash, DeadEnd, Reason, Rejected
from abisolve.resolve.resolvelib_types import Candidate, Information, Requirement

Pins = Mapping[str, Candidate]  # by identifier


class Obstacle(NamedTuple):
    """Why a candidate cannot be pinned, and the pins that cause it. The candidate itself may be among them."""

    pins: Collection[Candidate]
    reason: Reason


class Screen:
    """Tests the candidates of one search, and remembers its dead ends."""

    def __init__(self, guide: Guide) -> None:
        self.guide = guide
        self.finder = guide.finder
        self.dead_ends: dict[Candidate, list[DeadEnd]] = defaultdict(list)

    def candidates(self, requirements: Sequence[Requirement], extras: frozenset[str]) -> Iterator[Candidate]:
        """The candidates that meet all requirements on one project, best first."""
        name = requirements[0].name
        preferred = self.guide.preferred(name)
        if preferred and preferred.source and self.finder.admits(requirements, preferred):
            yield Candidate(preferred, extras)
        else:
            preferred = None
        for file in self.finder.matches(requirements, every_file=self.guide.is_involved(name)):
            if file != preferred:
                yield Candidate(file, extras)

    def dependencies(self, candidate: Candidate) -> list[Requirement]:
        """What a candidate's metadata requires, and what its native code was found to need."""
        added = self.guide.learned.added.get(candidate.file, ())
        return [*self.finder.dependencies(candidate), *map(Requirement, added)]

    def known_obstacle(self, candidate: Candidate, pins: Pins) -> Obstacle | None:
        """An obstacle that shows without a look at any symbols. The cheapest tests come first."""
        file = candidate.file
        for known in self.dead_ends.get(candidate, ()):
            if all(pin == candidate or pins.get(pin.identifier) == pin for pin in known.pins):
                return Obstacle(known.pins, known)
        if self.guide.is_allowed(file):
            self.guide.learned.judge_alone(file)
        conflict = self.guide.known_conflict(file, pins)
        # A fault of the file alone needs no pin either, and says more than a rejection.
        if not (conflict and len(conflict.files) == 1) and (reason := self.guide.rejection(file)):
            return Obstacle((), Rejected(file, reason))
        if conflict:
            return Obstacle(list(map(Candidate, conflict.files)), conflict)
        try:
            requirements = self.dependencies(candidate)
        except Unusable as unusable:
            return Obstacle((), Rejected(file, unusable.args[0]))
        for requirement in requirements:
            pin = candidate if requirement.identifier == candidate.identifier else pins.get(requirement.identifier)
            if pin is not None and not requirement.admits(pin.file):
                return Obstacle([pin], Clash(file, requirement, pinned=pin.file))
        return None

    def link_obstacle(self, candidate: Candidate, pins: Pins) -> Obstacle | None:
        """A pin that a candidate turns out not to link with."""
        conflict = self.guide.new_conflict(candidate.file, pins)
        return conflict and Obstacle(list(map(Candidate, conflict.files)), conflict)

    def fewest(
        self, information: list[Information], out: Collection[Candidate], keep: Collection[Requirement] = ()
    ) -> list[Information]:
        """The requirements on a project that it takes to leave no other candidates than those in `out`."""
        extras = information[0].requirement.extras
        needed = list(information)
        for pair in reversed(information):
            rest = [other for other in needed if other is not pair]
            if pair.requirement not in keep and any(requirement.extras == extras for requirement, _ in rest):
                # A bare name rules out nothing.
                candidates = self.candidates([requirement for requirement, _ in rest], extras)
                if pair.requirement.is_bare or all(candidate in out for candidate in candidates):
                    needed = rest
        return needed
