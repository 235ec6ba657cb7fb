"""Before a file is pinned, see that each project it links with has a file left for it, and so on outwards.

Link constraints mostly form a tree, and on a tree this leaves the search nothing to take back. It is lazy: a scan
ends at the first partner, so a release is read only when those before it are out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from packaging.version import Version
from resolvelib.structs import RequirementInformation

from abisolve.model.files import PackageFile
from abisolve.resolve.problem import Conflict
from abisolve.resolve.reasons import DeadEnd, Reason
from abisolve.resolve.resolvelib_types import Candidate, Information, Requirement
from abisolve.resolve.screening import Obstacle, Pins, Screen

_MAX_DEPTH = 150  # within Python's limit on recursion


@dataclass
class _Choices:
    """The candidates of one project under some requirements, less those that were found to be of no use."""

    name: str
    information: list[Information]  # the requirements that the pins and the user have on it
    left: list[Candidate]
    causes: set[Candidate] = field(default_factory=set)  # the pins that rule out the others
    reasons: list[Reason] = field(default_factory=list)
    failed_before: bool = False

    def drop(self, candidate: Candidate, obstacle: Obstacle) -> None:
        self.left.remove(candidate)
        self.causes.update(pin for pin in obstacle.pins if pin != candidate)
        self.reasons.append(obstacle.reason)


class Lookahead:
    """The look from one project's candidates, under fixed pins.

    `information` are all requirements so far. `last_partners` outlives it: where each project's last scan ended.
    """

    def __init__(
        self,
        screen: Screen,
        name: str,
        pins: Pins,
        information: Iterable[Information],
        last_partners: dict[str, Version],
    ) -> None:
        self._screen, self._guide, self._name, self._pins = screen, screen.guide, name, pins
        self._information = information
        self._last_partners = last_partners
        self._choices: dict[tuple[str, ...], _Choices] = {}
        self._obstacles: dict[Candidate, Obstacle | None] = {}
        self._last_objector = ""

    def obstacle(self, candidate: Candidate) -> Obstacle | None:
        """What rules a candidate out: a pin that it does not link with, or a project that has no partner for it."""
        if candidate not in self._obstacles:
            found = self._screen.link_obstacle(candidate, self._pins) or self._missing_partner(candidate)
            self._obstacles[candidate] = found
        return self._obstacles[candidate]

    def second_look(self, candidate: Candidate) -> Obstacle | None:
        """The obstacle of a candidate that was ruled out, without the partners that have since proved useless."""
        return self._obstacles.pop(candidate, None) and self.obstacle(candidate)

    def _missing_partner(self, candidate: Candidate) -> Obstacle | None:
        name, depths = candidate.file.name, self._depths
        dependencies = self._screen.dependencies(candidate)
        further = []
        for other in self._guide.neighbours(name):
            own = [requirement for requirement in dependencies if requirement.name == other]
            if depths.get(other, 0) > depths[name] and (own or other in self._required):
                further.append((self._choices_of(other, own), own))
        # The smallest set is the cheapest to scan, and the likeliest to have no partner.
        for choices, own in sorted(further, key=lambda item: (item[0].name != self._last_objector, len(item[0].left))):
            if (reasons := self._scan(candidate, choices)) is not None:
                self._last_objector = choices.name
                return self._dead_end(candidate, choices, own, reasons)
        return None

    def _scan(self, candidate: Candidate, choices: _Choices) -> list[Reason] | None:
        """Look for a partner. Return None if there is one, and otherwise why each choice that is left is none."""
        screen, learned, alone = self._screen, self._guide.learned, {candidate.file.name: candidate}
        # Neighbouring releases have neighbouring partners.
        last = self._last_partners.get(choices.name)
        start = next((n for n, other in enumerate(choices.left) if last is None or other.file.version <= last), 0)
        queue = choices.left[start:] + choices.left[:start]
        reasons: list[Reason] = []
        known_unfit: Collection[PackageFile] = ()
        for other in queue:
            if other.file in known_unfit:
                continue
            useless = screen.known_obstacle(other, self._pins)
            # Once a scan has failed, more will follow, and it pays to drop what can be nobody's partner.
            if not useless and choices.failed_before:
                useless = self.obstacle(other)
            if not useless and (unfit := screen.known_obstacle(other, alone) or screen.link_obstacle(other, alone)):
                reasons.append(reason := unfit.reason)
                # The first scan records each pair, for a refusal to list.
                pair = candidate.file, other.file
                if choices.failed_before and isinstance(reason, Conflict) and reason.files == pair:
                    known_unfit = learned.ruled_out_by(reason)
            elif useless := useless or self.obstacle(other):
                choices.drop(other, useless)
            else:
                self._last_partners[choices.name] = other.file.version
                return None
        choices.failed_before = True
        return reasons

    def _dead_end(
        self, candidate: Candidate, choices: _Choices, own: Sequence[Requirement], reasons: list[Reason]
    ) -> Obstacle:
        """Record that a candidate leaves a project no file, for as long as the pins behind that stand."""
        information = [*choices.information, *(RequirementInformation(one, candidate) for one in own)]
        pins = {candidate, *choices.causes, *(parent for _, parent in choices.information if parent)}
        # All the candidates that fail here share one account of the choices that were dropped.
        dropped = [DeadEnd(frozenset(choices.causes), (), choices.reasons)] if choices.reasons else []
        dead_end = DeadEnd(frozenset(pins), information, [*reasons, *dropped])
        self._screen.dead_ends[candidate].append(dead_end)
        return Obstacle(dead_end.pins, dead_end)

    def _choices_of(self, name: str, own: Sequence[Requirement]) -> _Choices:
        """A project's choices under the requirements so far and a candidate's own."""
        key = name, *map(str, own)
        if key not in self._choices:
            known = self._required.get(name, [])
            # Of those that rule out nothing, one is enough to bring the project in.
            information = [pair for pair in known if not pair.requirement.is_bare] or ([] if own else known[:1])
            requirements = [*(requirement for requirement, _ in information), *own]
            left = list(self._screen.candidates(requirements, frozenset()))
            # A requirement that is yet to come may admit a pre-release, a yanked file or a URL.
            usual = self._guide.baseline.get(name)
            if usual and Candidate(usual) not in left and self._screen.finder.admits(requirements, usual):
                left.append(Candidate(usual))
            self._choices[key] = _Choices(name, information, left)
        return self._choices[key]

    @cached_property
    def _required(self) -> dict[str, list[Information]]:
        """The projects that every solution with these pins has, each with the requirements that say so."""
        found: dict[str, list[Information]] = defaultdict(list)
        for pair in self._information:
            found[pair.requirement.name].append(pair)
        if self._depths.keys() <= found.keys():
            return found
        waiting = [name for name in found if name not in self._pins]
        for name in waiting:
            for other in sorted(self._common_dependencies(found[name]) - found.keys()):
                found[other] = [
                    RequirementInformation(Requirement(other, place=one.place, implied=True), parent)
                    for one, parent in found[name]
                ]
                waiting.append(other)
        return found

    def _common_dependencies(self, information: Sequence[Information]) -> set[str]:
        """The projects that all of one project's candidates require, if their metadata has been read by now."""
        common: set[str] | None = None
        for candidate in self._screen.candidates([requirement for requirement, _ in information], frozenset()):
            names = {requirement.name for requirement in self._screen.finder.known_dependencies(candidate) or ()}
            if not (common := names if common is None else common & names):
                break
        return common or set()

    @cached_property
    def _depths(self) -> dict[str, int]:
        """How many links away each project without a pin is. The look goes only outwards, so it has no cycles."""
        depths, queue = {self._name: 0}, [self._name]
        for name in queue:
            for other in self._guide.neighbours(name):
                if other not in depths and other not in self._pins and depths[name] < _MAX_DEPTH:
                    depths[other] = depths[name] + 1
                    queue.append(other)
        return depths
