"""Find failures that show only when two packages are imported in one process.

The requested packages are imported together, forwards and then backwards, so that each comes before each other once.
That is not enough where a library exists in several copies, since the process uses the first copy that it loads. So
one more process starts with each copy. A failure counts only if it recurs when just the modules at fault are imported.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from abisolve.model.object_names import basename
from abisolve.trial.child_process import ImportJob, ImportOutcome

_LIBRARY = re.compile(r"([^.]+(?:\.\d+)*)(?:\.so\.[\d.]+|\.dll)|(lib.+)\.so")


class Import(NamedTuple):
    """A module that was imported successfully in a fresh process."""

    package: str
    module: str
    is_main: bool
    first: Sequence[str]  # the modules of other packages that it needs before it
    mapped: Collection[str]  # the shared objects that were then in the process


class ImportConflict(NamedTuple):
    """A module that imports by itself, and fails after certain others."""

    before: Sequence[Import]
    failing: Import
    outcome: ImportOutcome
    is_avoidable: bool  # Python code raised it, and the other order works, as with pip before setuptools


class ImportOrders:
    """Imports modules in several orders. `run` carries out a job in a new process."""

    def __init__(self, run: Callable[[ImportJob], list[ImportOutcome]]) -> None:
        self._run = run
        self._failed: set[str] = set()  # one conflict is enough for a package

    def conflicts(self, imports: Sequence[Import], requested: Collection[str]) -> Iterator[ImportConflict]:
        """The conflicts among modules that each import alone."""
        for first, others in _with_other_copies(imports):
            yield from self._in_order([first, *others], is_for_a_library=True)
        mains = [item for item in imports if item.is_main and item.package in requested]
        for order in (mains, mains[::-1]):
            yield from self._in_order(order, is_for_a_library=False)

    def _in_order(self, order: Sequence[Import], is_for_a_library: bool) -> Iterator[ImportConflict]:
        """The conflicts in one order. With `is_for_a_library`, only the first module can be to blame."""
        while len({item.package for item in order}) > 1 and (found := self._first_failure(order)) and found[0]:
            position = found[0]
            before, failing = order[: 1 if is_for_a_library else position], order[position]
            if failing.package not in self._failed and (conflict := self._confirmed(before, failing, is_for_a_library)):
                self._failed.add(failing.package)
                yield conflict
            order = [*before, *(item for item in order[position + 1 :] if item.package not in self._failed)]

    def _confirmed(self, before: Sequence[Import], failing: Import, is_for_a_library: bool) -> ImportConflict | None:
        """Find the earlier module that makes one fail, by bisection. If no single one does, take all up to it."""
        ends = range(1, len(before))
        count = 1 + bisect_left(ends, True, key=lambda end: bool(self._first_failure([*before[:end], failing])))
        for causes in [before[count - 1 : count]] + [before[:count]] * (count > 1):
            found = self._first_failure([*causes, failing])
            if found and found[0] == len(causes):
                if {item.package for item in causes} == {failing.package} or self._first_failure([failing]):
                    return None
                is_native = is_for_a_library or found[1].is_abi
                is_avoidable = not is_native and not self._first_failure([failing, *causes])
                return ImportConflict(causes, failing, found[1]._replace(package=failing.package), is_avoidable)
        return None

    def _first_failure(self, order: Sequence[Import]) -> tuple[int, ImportOutcome] | None:
        """Import modules in one process, and give the position and the outcome of the first that fails."""
        names = dict.fromkeys(name for item in order for name in (*item.first, item.module))
        outcomes = self._run(ImportJob(order[0].package, modules=list(names)))
        by_module = {outcome.subject: outcome for outcome in outcomes}
        for position, item in enumerate(order):
            outcome = by_module.get(item.module, outcomes[-1])  # the process may have died on the way to it
            if outcome.error:
                return position, outcome
        return None


def _with_other_copies(imports: Sequence[Import]) -> Iterator[tuple[Import, list[Import]]]:
    """For each copy of a library that has several: a module that loads it, and the modules that load another copy."""
    users: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, item in enumerate(imports):
        for path in item.mapped:
            if match := _LIBRARY.fullmatch(basename(path)):
                users[match[1] or match[2]][path].append(position)

    def preference(position: int) -> tuple[bool, bool, int]:
        item = imports[position]
        return not item.is_main, "._" in item.module, len(item.mapped)

    with_other_copy: dict[int, set[int]] = defaultdict(set)
    for copies in users.values():
        for positions in copies.values():
            with_other_copy[min(positions, key=preference)] |= set().union(*copies.values()).difference(positions)
    for first, others in sorted(with_other_copy.items()):
        later = (imports[position] for position in sorted(others))
        yield imports[first], [item for item in later if item.package != imports[first].package]
