"""What one project needs and one provider lacks, across their releases.

If one release needs a name and another lacks it, the two conflict, though they were never judged together.
"""

from collections import defaultdict
from collections.abc import Collection

from abisolve.model.faults import Fault
from abisolve.model.files import PackageFile
from abisolve.resolve.problem import LinkJudge, Sighting

_SIGHTINGS_KEPT = 3

_Need = tuple[str, object]  # a kind of need, and one symbol, library or other name of that kind


def _needs_in(fault: Fault) -> list[_Need]:
    return [(fault.need, item) for item in fault.missing]


class UnmetNeeds:
    """What each release of one project is known to need, and each release of another to lack."""

    def __init__(self, linker: LinkJudge) -> None:
        self._linker = linker
        self._sightings: list[Sighting] = []  # the latest first
        self._needs: dict[PackageFile, dict[_Need, Fault]] = defaultdict(dict)
        self._lacks: dict[PackageFile, set[_Need]] = defaultdict(set)
        self._lacking: dict[_Need, set[PackageFile]] = defaultdict(set)  # the same, by what is lacked

    def add(self, seen: Sighting, user: PackageFile, provider: PackageFile) -> None:
        """Learn from a fault that was found when these two files were judged in full."""
        others = [old for old in self._sightings if old.fault.failing_object != seen.fault.failing_object]
        self._sightings = [seen, *others][:_SIGHTINGS_KEPT]
        self._note(seen.fault, user, provider)

    def between(self, user: PackageFile, provider: PackageFile) -> Fault | None:
        """A fault of two files: one that follows from what is known of each, or else one that a probe finds."""
        needs = self._needs[user]
        if unmet := needs.keys() & self._lacks[provider]:
            fault = next(fault for need, fault in needs.items() if need in unmet)
            return fault.lacking_only({item for kind, item in unmet if kind == fault.need})
        for seen in self._sightings:
            for fault in self._linker.probe(seen, user, provider):
                self._note(fault, user, provider)
                return fault
        return None

    def ruled_out(self, fault: Fault) -> Collection[PackageFile]:
        """Files of the provider that are known to lack something that a fault is about."""
        return max((self._lacking[need] for need in _needs_in(fault)), key=len, default=set())

    def _note(self, fault: Fault, user: PackageFile, provider: PackageFile) -> None:
        for need in _needs_in(fault):
            self._needs[user][need] = fault
            self._lacks[provider].add(need)
            self._lacking[need].add(provider)
