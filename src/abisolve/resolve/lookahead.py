"""Forward checking: before a file is pinned, see that each project it links with still has a partner for it.

A partner is a file that links with it, and that has partners in turn. Link constraints mostly form a tree, and on a
tree this spares the search all backtracking. A scan ends at the first partner, so a release is read only if the better
ones have failed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from packaging.version import Version
from resolvelib.structs import RequirementInformation

from abisolve.model.package_file import PackageFile
from abisolve.resolve.link_constraints import LinkConstraints, Obstacle, Pins
from abisolve.resolve.problem import Conflict
from abisolve.resolve.reasons import DeadEnd, Reason
from abisolve.resolve.resolvelib_types import Candidate, Information, Requirement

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
    """Checks the candidates of the project that is about to be pinned, under the pins so far.

    `information` are all requirements so far. `last_partners` is shared by a whole search: for each project, the
    version at which its last scan ended.
    """

    def __init__(
        self,
        links: LinkConstraints,
        name: str,
        pins: Pins,
        information: Iterable[Information],
        last_partners: dict[str, Version],
    ) -> None:
        self._links, self._name, self._pins = links, name, pins
        self._information, self._last_partners = information, last_partners
        self._choices: dict[tuple[str, ...], _Choices] = {}
        self._obstacles: dict[Candidate, Obstacle | None] = {}
        self._last_without_partner = ""

    def obstacle(self, candidate: Candidate) -> Obstacle | None:
        """What rules a candidate out: a pin that it does not link with, or a project that has no partner for it."""
        if candidate not in self._obstacles:
            found = self._links.link_obstacle(candidate, self._pins) or self._missing_partner(candidate)
            self._obstacles[candidate] = found
        return self._obstacles[candidate]

    def refreshed_obstacle(self, candidate: Candidate) -> Obstacle | None:
        """A failed candidate's obstacle, worked out again without the partners that have since been dropped."""
        return self._obstacles.pop(candidate, None) and self.obstacle(candidate)

    def _missing_partner(self, candidate: Candidate) -> Obstacle | None:
        name, depths = candidate.file.name, self._depths
        dependencies = self._links.dependencies(candidate)
        further = []
        for other in self._links.neighbours(name):
            required = [requirement for requirement in dependencies if requirement.name == other]
            if depths.get(other, 0) > depths[name] and (required or other in self._required):
                further.append((self._choices_of(other, required), required))
        # The smallest set is the cheapest to scan, and the likeliest to have no partner.
        further.sort(key=lambda item: (item[0].name != self._last_without_partner, len(item[0].left)))
        for choices, required in further:
            if (reasons := self._scan(candidate, choices)) is not None:
                self._last_without_partner = choices.name
                return self._dead_end(candidate, choices, required, reasons)
        return None

    def _scan(self, candidate: Candidate, choices: _Choices) -> list[Reason] | None:
        """Look for a partner. Return None if there is one, and otherwise why each remaining choice does not fit."""
        links, alone = self._links, {candidate.file.name: candidate}
        # Neighbouring releases have neighbouring partners.
        last = self._last_partners.get(choices.name)
        start = next((n for n, other in enumerate(choices.left) if last is None or other.file.version <= last), 0)
        queue = choices.left[start:] + choices.left[:start]
        reasons: list[Reason] = []
        known_unfit: Collection[PackageFile] = ()
        for other in queue:
            if other.file in known_unfit:
                continue
            useless = links.known_obstacle(other, self._pins)
            # Once a scan has failed, more will follow, and it pays to drop what can be nobody's partner.
            if not useless and choices.failed_before:
                useless = self.obstacle(other)
            if not useless and (unfit := links.known_obstacle(other, alone) or links.link_obstacle(other, alone)):
                reasons.append(reason := unfit.reason)
                # The first scan records each pair, for a refusal to list.
                pair = candidate.file, other.file
                if choices.failed_before and isinstance(reason, Conflict) and reason.files == pair:
                    known_unfit = links.learned.ruled_out_by(reason)
            elif useless := useless or self.obstacle(other):
                choices.drop(other, useless)
            else:
                self._last_partners[choices.name] = other.file.version
                return None
        choices.failed_before = True
        return reasons

    def _dead_end(
        self, candidate: Candidate, choices: _Choices, required: Sequence[Requirement], reasons: list[Reason]
    ) -> Obstacle:
        """Record that a candidate leaves a project no file, for as long as the pins behind that stand."""
        information = [*choices.information, *(RequirementInformation(need, candidate) for need in required)]
        pins = {candidate, *choices.causes, *(parent for _, parent in choices.information if parent)}
        # All the candidates that fail here share one list of the reasons for which choices were dropped.
        dropped = [DeadEnd(frozenset(choices.causes), (), choices.reasons)] if choices.reasons else []
        dead_end = DeadEnd(frozenset(pins), information, [*reasons, *dropped])
        self._links.dead_ends[candidate].append(dead_end)
        return Obstacle(dead_end.pins, dead_end)

    def _choices_of(self, name: str, required: Sequence[Requirement]) -> _Choices:
        """A project's choices under the requirements so far, and those that a candidate adds."""
        key = name, *map(str, required)
        if key not in self._choices:
            known = self._required.get(name, [])
            # A bare name rules out nothing, so one such requirement is enough to say why the project is needed.
            information = [pair for pair in known if not pair.requirement.is_bare] or ([] if required else known[:1])
            requirements = [*(requirement for requirement, _ in information), *required]
            left = list(self._links.candidates(requirements, frozenset()))
            # A requirement that is yet to come may admit a pre-release, a yanked file or a URL.
            baseline = self._links.baseline.get(name)
            if baseline and Candidate(baseline) not in left and self._links.finder.admits(requirements, baseline):
                left.append(Candidate(baseline))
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
                    RequirementInformation(Requirement(other, place=cause.place, implied=True), parent)
                    for cause, parent in found[name]
                ]
                waiting.append(other)
        return found

    def _common_dependencies(self, information: Sequence[Information]) -> set[str]:
        """The projects that all of one project's candidates require, if their metadata has been read by now."""
        common: set[str] | None = None
        for candidate in self._links.candidates([requirement for requirement, _ in information], frozenset()):
            names = {requirement.name for requirement in self._links.finder.known_dependencies.get(candidate, ())}
            if not (common := names if common is None else common & names):
                break
        return common or set()

    @cached_property
    def _depths(self) -> dict[str, int]:
        """How many links away each project without a pin is. Checks go only outwards, so they have no cycles."""
        depths, queue = {self._name: 0}, [self._name]
        for name in queue:
            for other in self._links.neighbours(name):
                if other not in depths and other not in self._pins and depths[name] < _MAX_DEPTH:
                    depths[other] = depths[name] + 1
                    queue.append(other)
        return depths
