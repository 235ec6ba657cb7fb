"""Failures that show only when two packages are imported in one process.

The requested packages are imported together, forwards and backwards, which puts each before each other one. That
misses two copies of one library, of which the first to be loaded serves all. So each copy also gets a process, which
begins with a module that brings it. The pair to blame is then run alone, and nothing counts unless that fails too.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from abisolve.model.object_names import basename
from abisolve.trial.outcomes import ImportJob, ImportOutcome

_LIBRARY = re.compile(r"([^.]+(?:\.\d+)*)(?:\.so\.[\d.]+|\.dll)|(lib.+)\.so")


class Import(NamedTuple):
    """A module that imports in a fresh process."""

    package: str
    module: str
    is_main: bool
    first: Sequence[str]  # the modules of other packages that it needs before it
    mapped: Collection[str]  # the shared objects that were then in the process


class Clash(NamedTuple):
    """A module that fails after others."""

    before: Sequence[Import]
    failing: Import
    outcome: ImportOutcome
    is_avoidable: bool  # Python code raised it, and the other order works, as with pip before setuptools


class Orders:
    """Tries modules in several orders. `run` carries out a job in a new process."""

    def __init__(self, run: Callable[[ImportJob], list[ImportOutcome]]) -> None:
        self._run = run
        self._failed: set[str] = set()  # one clash is enough for a package

    def clashes(self, imports: Sequence[Import], requested: Collection[str]) -> Iterator[Clash]:
        """The clashes among modules that each import alone."""
        for first, others in _with_other_copies(imports):
            yield from self._in_order([first, *others], is_for_a_library=True)
        mains = [one for one in imports if one.is_main and one.package in requested]
        for order in (mains, mains[::-1]):
            yield from self._in_order(order, is_for_a_library=False)

    def _in_order(self, order: Sequence[Import], is_for_a_library: bool) -> Iterator[Clash]:
        """The clashes in one order. With `is_for_a_library`, only the first module can be to blame."""
        while len({one.package for one in order}) > 1 and (found := self._first_failure(order)) and found[0]:
            at = found[0]
            before, failing = order[: 1 if is_for_a_library else at], order[at]
            if failing.package not in self._failed and (clash := self._confirmed(before, failing, is_for_a_library)):
                self._failed.add(failing.package)
                yield clash
            order = [*before, *(one for one in order[at + 1 :] if one.package not in self._failed)]

    def _confirmed(self, before: Sequence[Import], failing: Import, is_for_a_library: bool) -> Clash | None:
        """The clash of a module with one of those before it, or else with all up to that one, if it happens again."""
        ends = range(1, len(before))
        count = 1 + bisect_left(ends, True, key=lambda end: bool(self._first_failure([*before[:end], failing])))
        for culprits in [before[count - 1 : count]] + [before[:count]] * (count > 1):
            found = self._first_failure([*culprits, failing])
            if found and found[0] == len(culprits):
                if {one.package for one in culprits} == {failing.package} or self._first_failure([failing]):
                    return None
                is_native = is_for_a_library or found[1].is_abi
                is_avoidable = not is_native and not self._first_failure([failing, *culprits])
                return Clash(culprits, failing, found[1]._replace(package=failing.package), is_avoidable)
        return None

    def _first_failure(self, order: Sequence[Import]) -> tuple[int, ImportOutcome] | None:
        """Import modules in one process, and give the position and the outcome of the first that fails."""
        names = dict.fromkeys(name for one in order for name in (*one.first, one.module))
        outcomes = self._run(ImportJob(order[0].package, tops=list(names)))
        by_module = {outcome.subject: outcome for outcome in outcomes}
        for position, one in enumerate(order):
            outcome = by_module.get(one.module, outcomes[-1])  # the process may have died on the way to it
            if outcome.error:
                return position, outcome
        return None


def _with_other_copies(imports: Sequence[Import]) -> Iterator[tuple[Import, list[Import]]]:
    """For each copy of a library that has several: a module that brings it, and the modules that had another."""
    users: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, one in enumerate(imports):
        for path in one.mapped:
            if match := _LIBRARY.fullmatch(basename(path)):
                users[match[1] or match[2]][path].append(position)

    def unlikeliness(position: int) -> tuple[bool, bool, int]:
        one = imports[position]
        return not one.is_main, "._" in one.module, len(one.mapped)

    rivals: dict[int, set[int]] = defaultdict(set)
    for copies in users.values():
        for positions in copies.values():
            rivals[min(positions, key=unlikeliness)] |= set().union(*copies.values()).difference(positions)
    for first, others in sorted(rivals.items()):
        yield imports[first], [imports[at] for at in sorted(others) if imports[at].package != imports[first].package]
