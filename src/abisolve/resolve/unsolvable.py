"""What the solver raises when it has no solution."""

from collections.abc import Sequence
from typing import NamedTuple

from abisolve.model.errors import Refusal
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Remark
from abisolve.resolve.learning import LearnedConflicts
from abisolve.resolve.problem import Conflict, Selection
from abisolve.resolve.reasons import Clash, DeadEnd, GaveUp, Impossible, walk
from abisolve.resolve.resolvelib_types import Requirement


class Hint(NamedTuple):
    """A change to the request that gives a solution. That solution was found and checked like any other."""

    changes: Sequence[tuple[PackageFile, str | None]]  # a file, and the place of the line that rules it out
    pair: tuple[PackageFile, PackageFile] | None  # an extension and its provider in that solution
    running: Sequence[PackageFile] = ()  # the changed files whose earlier choice could not run on the GPU


class Unsolvable(Refusal):
    """There is no solution. It holds the reasons, which reporting/no_solution.py words."""

    def __init__(self, cause: Impossible | GaveUp, learned: LearnedConflicts) -> None:
        self.cause, self.finder, self.learned = cause, learned.finder, learned
        self.hint: Hint | None = None
        self.remarks: Sequence[Remark] = ()  # what a strategy has to add
        self.from_source: Sequence[str] = ()  # the projects whose sdists it had left out
        self.also_blamed: set[str] = set()  # the projects whose choices it had narrowed
        self.tried = list(learned.conflicts)  # a copy, since the search for a hint learns more
        self.faults = [fault for conflict in self.tried for fault in conflict.faults]
        self.gave_up = isinstance(cause, GaveUp)
        self._reasons = list(walk(cause.proof)) if isinstance(cause, Impossible) else self.tried
        self.conflicts = [reason for reason in self._reasons if isinstance(reason, Conflict)]

    @property
    def requirements(self) -> list[Requirement]:
        """The requirements and constraints that took part."""
        found = [reason.requirement for reason in self._reasons if isinstance(reason, Clash)]
        found += [need for reason in self._reasons if isinstance(reason, DeadEnd) for need, _ in reason.requirements]
        return found + [limit for limits in self.finder.constraints.values() for limit in limits]

    @property
    def projects(self) -> set[str]:
        """The projects that took part. A change to any other project's choices would not give a solution."""
        found = {file.name for conflict in self.conflicts for file in conflict.files} | self.also_blamed
        for reason in self._reasons:
            if isinstance(reason, Clash):
                found |= {reason.file.name, reason.requirement.name}
            elif isinstance(reason, DeadEnd):
                found |= {requirement.name for requirement, _ in reason.requirements}
                found |= {pin.file.name for pin in reason.pins}
        return found

    @property
    def only_side_modules(self) -> bool:
        """Whether all that fails are modules of conda packages that their main import does not load."""
        return bool(self.conflicts) and all(
            conflict.files[0].is_conda and self.learned.linker.import_role(conflict.files[0], fault.root) != "main"
            for conflict in self.conflicts
            for fault in conflict.faults
        )


def hint_from(selection: Selection, learned: LearnedConflicts) -> Hint | None:
    """What the user would have to change to get this solution of a looser request."""
    files = selection.files
    stated = (line for line in learned.finder.stated if line.name in files)
    changes = [(files[line.name], line.place) for line in stated if not line.admits(files[line.name])]
    edges = sorted(learned.edges, key={file.name for file, _ in changes}.isdisjoint)  # first those that a change is on
    pairs = ((files[user], files[provider]) for user, provider in edges if user in files and provider in files)
    running = dict.fromkeys(file for file, _ in changes if file.name in learned.needs_other_kernels)
    return Hint(changes, next(pairs, None), list(running)) if changes else None
