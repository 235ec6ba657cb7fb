"""What a lock or a check has to say about links, beyond the verdicts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from abisolve.link import wording
from abisolve.link.report import Fault, Report


class Findings(NamedTuple):
    report: Report
    versions: Mapping[str, object]
    errors: Sequence[Fault] = ()
    lost: Sequence[Fault] = ()  # side modules that do not link
    allowed: Sequence[Fault] = ()  # by --allow-unlinked

    def system_requirements(self, *, present: bool) -> dict[str, list[str]]:
        """The packages that need each library."""
        found = defaultdict(list)
        for need in sorted(self.report.system, key=lambda need: (need.soname, need.package)):
            if need.present == present:
                found[need.soname].append(need.package)
        return found

    def doubts(self) -> list[str]:
        """All that --strict makes an error of."""
        lacking = self.system_requirements(present=False).items()
        return [
            *(f"{self.title(fault.package)}: {wording.summary(fault, self.versions)}" for fault in by_root(self.lost)),
            *(f"{self.title(unknown.package)}: {unknown.reason}" for unknown in self.report.unknown),
            *(f"{wording.listed(names)}: the system must supply {soname}" for soname, names in lacking),
        ]

    def title(self, name: str) -> str:
        return f"{name} {self.versions[name]}" if name in self.versions else name


def by_root(faults: Iterable[Fault]) -> list[Fault]:
    """The first fault of each object."""
    first: dict[tuple[str, str], Fault] = {}
    for fault in faults:
        first.setdefault((fault.package, fault.root), fault)
    return list(first.values())
