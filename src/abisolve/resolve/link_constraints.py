"""What the learned conflicts mean for one search: the order in which projects are pinned, and the files to skip."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.version import Version

from abisolve.model.faults import Fault
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Rejection, Remark
from abisolve.resolve.candidates import CandidateFinder, Unusable
from abisolve.resolve.fallbacks import Form, form_of
from abisolve.resolve.learning import Edge, LearnedConflicts
from abisolve.resolve.problem import Conflict
from abisolve.resolve.reasons import Clash, DeadEnd, Reason, Rejected
from abisolve.resolve.resolvelib_types import Candidate, Requirement
from abisolve.util.graphs import reachable
from abisolve.util.grouping import grouped

AllowedVersions = Mapping[str, Collection[Version]]  # a project that is not listed may have any version
Pins = Mapping[str, Candidate]  # by identifier


class LastResort(NamedTuple):
    """Something that a solution may give up: one module of a project or, with no path, all of its native code."""

    name: str
    path: str | None = None


class Obstacle(NamedTuple):
    """Why a candidate cannot be pinned, and the pins that cause it. The candidate itself may be among them."""

    pins: Collection[Candidate]
    reason: Reason


class LinkConstraints:
    """Orders and tests the candidates of one search. `baseline` are the files that pip would choose."""

    def __init__(
        self,
        learned: LearnedConflicts,
        finder: CandidateFinder,
        baseline: Mapping[str, PackageFile],
        last_resorts: Collection[LastResort] = (),
        allowed: AllowedVersions | None = None,
    ) -> None:
        self.learned, self.finder, self.baseline = learned, finder, baseline
        self.involved = set(learned.failed).union(
            learned.failed_pure, learned.lacking_names, *learned.edges
        )  # in any conflict
        self.dead_ends: dict[Candidate, list[DeadEnd]] = defaultdict(list)  # those that this search has met
        self._last_resorts, self._allowed = last_resorts, allowed or {}
        self._affected = reachable(self.involved, learned.graph)
        self._edges: dict[str, dict[str, list[Edge]]] = defaultdict(dict)  # by both of their ends
        for user, provider in learned.edges:
            self._edges[user].setdefault(provider, []).append((user, provider))
            self._edges[provider].setdefault(user, []).append((user, provider))
        self._ranks = _pinning_order(learned, [requirement.name for requirement in finder.roots])
        self._last_rejected_by: dict[str, str] = {}

    def rank(self, name: str, exact: bool) -> float:
        """A project's place in the order of pinning. An earlier one has the first claim to its best version."""
        return -1 if exact and name not in self.involved else self._ranks.get(name, math.inf)

    def neighbours(self, name: str) -> Collection[str]:
        """The projects whose files are judged in pairs with this one's."""
        return self._edges.get(name, ())

    def candidates(self, requirements: Sequence[Requirement], extras: frozenset[str]) -> Iterator[Candidate]:
        """The candidates that meet all requirements on one project. Pip's is first, if no conflict touches it."""
        name = requirements[0].name
        preferred = None if name in self._affected else self.baseline.get(name)
        if preferred and preferred.source and self.finder.admits(requirements, preferred):
            yield Candidate(preferred, extras)
        else:
            preferred = None
        for file in self.finder.matches(requirements, every_file=name in self.involved):
            if file != preferred:
                yield Candidate(file, extras)

    def dependencies(self, candidate: Candidate) -> list[Requirement]:
        """What a candidate's metadata requires, and what its files were found to need beyond that."""
        added = self.learned.added.get(candidate.file, ())
        return [*self.finder.dependencies(candidate), *map(Requirement, added)]

    def known_obstacle(self, candidate: Candidate, pins: Pins) -> Obstacle | None:
        """An obstacle that shows without a look at any symbols. The cheapest tests come first."""
        file = candidate.file
        for known in self.dead_ends.get(candidate, ()):
            if all(pin == candidate or pins.get(pin.identifier) == pin for pin in known.pins):
                return Obstacle(known.pins, known)
        if self._is_allowed(file):
            self.learned.judge_alone(file)
        conflict = self._known_conflict(file, pins)
        # A fault of the file alone needs no pin either, and says more than a rejection.
        if not (conflict and len(conflict.files) == 1) and (reason := self.rejection(file)):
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
            allowed = self._allowed.get(requirement.name)
            if allowed and not any(requirement.specifier.contains(version, prereleases=True) for version in allowed):
                return Obstacle((), Clash(file, requirement))
        return None

    def link_obstacle(self, candidate: Candidate, pins: Pins) -> Obstacle | None:
        """A conflict that shows when a candidate is judged with each pinned neighbour. All the probes go first."""
        name, pairs = candidate.file.name, list(self._pairs(candidate.file, pins))
        # The project that ruled out the last release is the likeliest to rule out this one.
        pairs.sort(key=lambda item: item[0] != self._last_rejected_by.get(name))
        for in_full in (False, True):
            for neighbour, pair in pairs:
                self.learned.judge_pair(*pair, in_full=in_full)
                if conflict := next(filter(self._still_counts, self.learned.of_pair.get(pair, ())), None):
                    self._last_rejected_by[name] = neighbour
                    return Obstacle(list(map(Candidate, conflict.files)), conflict)
        return None

    def rejection(self, file: PackageFile) -> Remark | None:
        """Why a file is out whatever else is chosen. No conflict is escaped by dropping native code or kernels."""
        if not self._is_allowed(file):
            return Rejection.NOT_KEPT()
        if reason := self._escape_from_names(file):
            return reason
        failed, linker = self.learned.failed.get(file.name), self.learned.linker
        if failed is None or file.version > failed:
            failed_pure = self.learned.failed_pure.get(file.name)
            is_escape = failed_pure is not None and file.version <= failed_pure and form_of(file) is Form.SOURCE
            return Rejection.NOT_A_WHEEL() if is_escape else None
        if file.is_binary and file in self.learned.unknown:
            return Rejection.UNREADABLE_OBJECTS()
        form = form_of(file, linker.is_native)
        if form is Form.NATIVE:
            if file.name not in self.learned.needs_other_kernels:
                return None
            faults = (fault for conflict in self.learned.of_other_sizes.get(file, ()) for fault in conflict.faults)
            is_for_a_gpu = any(fault.basis == "gpu" for fault in faults) or linker.has_kernels(file)
            return None if is_for_a_gpu else Rejection.NO_KERNELS()
        if form is Form.PURE and LastResort(file.name) in self._last_resorts:
            same_release = self.finder.repository.files(file.name, file.version)
            if any(map(linker.is_native, same_release)):
                return None
        return Rejection.NO_NATIVE_CODE()

    def _escape_from_names(self, file: PackageFile) -> Remark | None:
        """Why a file is no cure for a newer release that lacks a Python name, though it may not need that name."""
        learned = self.learned
        for failing in learned.lacking_names.get(file.name, ()):
            if file.version < failing.version and not file.is_installed:
                conflicts = (conflict for conflict in learned.by_file.get(failing, ()) if conflict.files[0] == failing)
                faults = [fault for conflict in conflicts for fault in conflict.faults]
                roles = {
                    learned.linker.import_role(failing, f.root) for f in faults if not self.is_given_up(f, failing)
                }
                if roles == {"side"} and not any(fault.is_native for fault in faults):
                    return Rejection.NOT_FOR_ONE_MODULE()
                if roles and not file.is_binary:
                    return Rejection.NOT_A_WHEEL()  # each older sdist would have to be run for its metadata
                if roles and learned.linker.has_much_less_code(file, failing):
                    return Rejection.MUCH_LESS_CODE()
        return None

    def is_given_up(self, fault: Fault, file: PackageFile) -> bool:
        """Whether a fault is that of a module which this search may do without."""
        is_listed = LastResort(fault.package, fault.root) in self._last_resorts
        return is_listed and self.learned.linker.import_role(file, fault.root) != "main"

    def _is_allowed(self, file: PackageFile) -> bool:
        return file.name not in self._allowed or file.version in self._allowed[file.name]

    def _known_conflict(self, file: PackageFile, pins: Pins) -> Conflict | None:
        """The smallest of the learned conflicts that a file has, alone or with the pins."""

        def is_chosen(other: PackageFile) -> bool:
            return other == (pins[other.name].file if other.name in pins and other.name != file.name else file)

        # Providers come last in a conflict, and are the last to be pinned.
        found = [c for c in self.learned.of_other_sizes.get(file, ()) if all(map(is_chosen, reversed(c.files)))]
        found += [conflict for _, pair in self._pairs(file, pins) for conflict in self.learned.of_pair.get(pair, ())]
        return min(filter(self._still_counts, found), key=lambda conflict: len(conflict.files), default=None)

    def _still_counts(self, conflict: Conflict) -> bool:
        return not all(self.is_given_up(fault, conflict.files[0]) for fault in conflict.faults)

    def _pairs(self, file: PackageFile, pins: Pins) -> Iterator[tuple[str, tuple[PackageFile, PackageFile]]]:
        """Each pinned neighbour, with its file and this one in the order of user and provider."""
        edges = self._edges.get(file.name, {})
        for other in pins if len(pins) < len(edges) else edges:
            for user, _ in edges.get(other, ()) if other in pins else ():
                yield other, (file, pins[other].file) if user == file.name else (pins[other].file, file)


def _pinning_order(learned: LearnedConflicts, roots: Sequence[str]) -> dict[str, int]:
    """Each project's rank: dependents before their dependencies, and extensions before what they link against.

    That is what pip's overwriting of pins comes to, and it makes the newest extension win.
    """
    edges = dict.fromkeys(learned.precedence)
    below: dict[str, set[str]] = defaultdict(set)
    for name, others in learned.graph.items():
        below[name] = {other for other in others if (other, name) not in edges}
    for user, provider in edges:
        below[user].add(provider)
    above = grouped((other, name) for name, others in below.items() for other in others)
    above_a_user = reachable({user for user, _ in edges}, above)
    written = {name: place for place, name in reversed(list(enumerate(roots)))}
    providers = {provider for _, provider in edges}

    def priority(name: str) -> tuple[bool, float, str]:
        return name not in above_a_user, written.get(name, math.inf), name

    waiting = {name: len(above.get(name, ())) for name in {*written, *below, *above}}
    ready = sorted(priority(name) for name, count in waiting.items() if not count)
    ranks: dict[str, int] = {}
    while waiting:
        name = heapq.heappop(ready)[-1] if ready else min(waiting, key=lambda n: (n in providers, priority(n)))
        del waiting[name]
        ranks[name] = len(ranks)
        for other in below[name] & waiting.keys():
            waiting[other] -= 1
            if not waiting[other]:
                heapq.heappush(ready, priority(other))
    return ranks
