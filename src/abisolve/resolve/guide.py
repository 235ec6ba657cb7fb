"""How the known conflicts steer one search: the order of projects, and the files that are out."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.version import Version

from abisolve.model.faults import Fault
from abisolve.model.files import PackageFile
from abisolve.model.remarks import Rejection, Remark
from abisolve.resolve.candidates import CandidateFinder
from abisolve.resolve.fallbacks import Form, form_of
from abisolve.resolve.learning import Edge, LearnedConflicts
from abisolve.resolve.problem import Conflict
from abisolve.resolve.resolvelib_types import Candidate

Held = Mapping[str, Collection[Version]]  # the versions that a search may use, for some projects


class Fallback(NamedTuple):
    """A last resort: to lose one side module of a project, or with no path to take its pure wheel."""

    name: str
    path: str | None = None


class Guide:
    """What links add to one search over versions. `baseline` are the files that pip would choose."""

    def __init__(
        self,
        learned: LearnedConflicts,
        finder: CandidateFinder,
        baseline: Mapping[str, PackageFile],
        fallbacks: Collection[Fallback] = (),
        held: Held | None = None,
    ) -> None:
        self.learned, self.finder, self.baseline = learned, finder, baseline
        self._fallbacks, self._held = fallbacks, held or {}
        self._involved = set(learned.failed).union(learned.failed_pure, *learned.edges)
        self._affected = reachable(self._involved, learned.graph)
        self._edges: dict[str, dict[str, list[Edge]]] = defaultdict(dict)  # by both of their ends
        for user, provider in learned.edges:
            self._edges[user].setdefault(provider, []).append((user, provider))
            self._edges[provider].setdefault(user, []).append((user, provider))
        self._ranks = _pinning_order(learned, [requirement.name for requirement in finder.roots])
        self._last_objector: dict[str, str] = {}

    def rank(self, name: str, exact: bool) -> float:
        """A project's place in the order of pinning. A lower one has the stronger claim to its best version."""
        return -1 if exact and name not in self._involved else self._ranks.get(name, math.inf)

    def preferred(self, name: str) -> PackageFile | None:
        """The file that pip would choose, for a project that no conflict touches."""
        return None if name in self._affected else self.baseline.get(name)

    def is_involved(self, name: str) -> bool:
        """Whether a project has taken part in a conflict."""
        return name in self._involved

    def neighbours(self, name: str) -> Collection[str]:
        """The projects whose files are judged in pairs with this one's."""
        return self._edges.get(name, ())

    def is_allowed(self, file: PackageFile) -> bool:
        """Whether a file is of a version that this search may use."""
        return file.name not in self._held or file.version in self._held[file.name]

    def rejection(self, file: PackageFile) -> Remark | None:
        """Why a file is out whatever else is chosen. No conflict is escaped by dropping native code or kernels."""
        if not self.is_allowed(file):
            return Rejection.NOT_KEPT()
        failed, linker = self.learned.failed.get(file.name), self.learned.linker
        if failed is None or file.version > failed:
            failed_pure = self.learned.failed_pure.get(file.name)
            is_escape = failed_pure is not None and file.version <= failed_pure and form_of(file) is Form.SOURCE
            return Rejection.NOT_A_WHEEL() if is_escape else None
        if file.is_binary and file in self.learned.unknown:
            return Rejection.UNREADABLE_OBJECTS()
        form = form_of(file, linker.is_native)
        if form is Form.NATIVE:
            is_for_the_cpu = file.name in self.learned.needs_other_kernels and not self._is_for_a_gpu(file)
            return Rejection.NO_KERNELS() if is_for_the_cpu else None
        if form is Form.PURE and Fallback(file.name) in self._fallbacks:
            same_release = self.finder.repository.files(file.name, file.version)
            if any(map(linker.is_native, same_release)):
                return None
        return Rejection.NO_NATIVE_CODE()

    def known_conflict(self, file: PackageFile, pins: Mapping[str, Candidate]) -> Conflict | None:
        """A conflict of a file with the pins, or of its own, that takes no reading. The smallest comes first."""

        def is_chosen(other: PackageFile) -> bool:
            return other == (pins[other.name].file if other.name in pins and other.name != file.name else file)

        # Providers come last in a conflict, and are the last to be pinned.
        found = [c for c in self.learned.of_other_sizes(file) if all(map(is_chosen, reversed(c.files)))]
        found += [conflict for _, pair in self._pairs(file, pins) for conflict in self.learned.of_pair(*pair)]
        return min(filter(self._stands, found), key=lambda conflict: len(conflict.files), default=None)

    def new_conflict(self, file: PackageFile, pins: Mapping[str, Candidate]) -> Conflict | None:
        """A conflict that shows when a file is judged with each pin that it links with. All the probes go first."""
        pairs = list(self._pairs(file, pins))
        # The project that ruled out the last release is the likeliest to rule out this one.
        pairs.sort(key=lambda item: item[0] != self._last_objector.get(file.name))
        for in_full in (False, True):
            for other, pair in pairs:
                self.learned.judge_pair(*pair, in_full=in_full)
                if conflict := next(filter(self._stands, self.learned.of_pair(*pair)), None):
                    self._last_objector[file.name] = other
                    return conflict
        return None

    def excuses(self, fault: Fault, file: PackageFile) -> bool:
        """Whether a fault is that of a module which has been given up."""
        is_given_up = Fallback(fault.package, fault.root) in self._fallbacks
        return is_given_up and self.learned.linker.import_role(file, fault.root) != "main"

    def _is_for_a_gpu(self, file: PackageFile) -> bool:
        conflicts = self.learned.of_other_sizes(file)
        has_failed = any(fault.basis == "gpu" for conflict in conflicts for fault in conflict.faults)
        return has_failed or self.learned.linker.has_kernels(file)

    def _stands(self, conflict: Conflict) -> bool:
        return not all(self.excuses(fault, conflict.files[0]) for fault in conflict.faults)

    def _pairs(
        self, file: PackageFile, pins: Mapping[str, Candidate]
    ) -> Iterator[tuple[str, tuple[PackageFile, PackageFile]]]:
        """Each pinned neighbour, with its file and this one in the order of extension and provider."""
        edges = self._edges.get(file.name, {})
        for other in pins if len(pins) < len(edges) else edges:
            for user, _ in edges.get(other, ()) if other in pins else ():
                yield other, (file, pins[other].file) if user == file.name else (pins[other].file, file)


def _pinning_order(learned: LearnedConflicts, roots: Sequence[str]) -> dict[str, int]:
    """Each project's rank: dependents before their dependencies, and extensions before what they link against.

    That is what pip's overwriting of pins comes to, and it makes the newest extension win.
    """
    edges = learned.edges
    below: dict[str, set[str]] = defaultdict(set)
    for name, others in learned.graph.items():
        below[name] = {other for other in others if (other, name) not in edges}
    for user, provider in edges:
        below[user].add(provider)
    above: dict[str, set[str]] = defaultdict(set)
    for name, others in below.items():
        for other in others:
            above[other].add(name)
    urgent = reachable({user for user, _ in edges}, above)
    written = {name: place for place, name in reversed(list(enumerate(roots)))}
    providers = {provider for _, provider in edges}

    def priority(name: str) -> tuple[bool, float, str]:
        return name not in urgent, written.get(name, math.inf), name

    waiting = {name: len(above[name]) for name in {*written, *below, *above}}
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


def reachable(start: Iterable[str], graph: Mapping[str, Iterable[str]]) -> set[str]:
    """These names, with all that the graph leads to from them."""
    found = set(start)
    queue = list(found)
    while queue:
        fresh = set(graph.get(queue.pop(), ())) - found
        found |= fresh
        queue += fresh
    return found
