"""What a solve would give if one project were limited further, worked out from that project's neighbours alone.

Most forks end with an older release that fits where the newer one was. To solve and judge the whole request for each
would cost forks times projects. No forecast reaches a lock: the last set of each target is solved in full.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from abisolve.model.errors import Refusal
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import requirements_of
from abisolve.resolve.candidates import CandidateFinder, Unusable
from abisolve.resolve.problem import Selection
from abisolve.resolve.reasons import Reporter
from abisolve.resolve.resolvelib_types import Candidate, Requirement
from abisolve.solve.limits import LimitedSource, release_of
from abisolve.solve.linking.linker import linker_for
from abisolve.solve.several_targets.agreement import Allowed
from abisolve.solve.solver import Solved
from abisolve.util.graphs import reachable
from abisolve.util.grouping import grouped


class _Known(NamedTuple):
    """A solution that a forecast can start from."""

    limits: Allowed
    solved: Solved
    users: Mapping[str, Sequence[str]]  # by project, those that require it
    disputed: set[str]  # the projects of the files that the search passed over, and those that these require
    entangled: set[str]  # those above and below a project that is disputed, is held back or has a fault


class Forecaster:
    """The forecasts for one target. `alone` is its solution with no limits."""

    def __init__(self, alone: Solved, source: LimitedSource) -> None:
        self._source, self._finder = source, CandidateFinder(alone.problem, source, Reporter())
        self._roots = grouped((root.name, root) for root in self._finder.roots)
        # A linker remembers which projects it has judged as requested, so the solver's own must not see these sets.
        self._linker = linker_for(alone.repository, alone.target)
        self._known: list[_Known] = []
        self.note({}, alone)

    def note(self, limits: Allowed, solved: Solved) -> None:
        """Learn the outcome of a real solve."""
        files, requires, _ = solved.solution.selection
        users = grouped((name, user) for user, names in requires.items() for name in names)
        disputed: set[str] = set()
        for file in set(solved.tried).difference(files.values()):
            metadata = self._source.metadata(file)
            needs = requirements_of(metadata, ["", *metadata.extras], solved.target.markers)
            disputed.update([file.name], (need.name for need in needs))
        held = (name for name, file in files.items() if file.source and file != self._best(name, limits))
        faulty = (name for fault in solved.solution.report.faults for name in fault.involved)
        troubled = {*disputed, *held, *faulty, *solved.solution.inferred}
        entangled = reachable(troubled, requires) | reachable(troubled, users)
        self._known.append(_Known(limits, solved, users, disputed, entangled))

    def outcome(self, limits: Allowed) -> Solved | Refusal | None:
        """The outcome within some limits, of which only the files count. None if it takes a solve to tell."""
        known = next(known for known in reversed(self._known) if _narrows(limits, known.limits))
        solution, files = known.solved.solution, known.solved.files
        moving = [name for name in limits if name in files and release_of(files[name].version) not in limits[name]]
        if len(moving) != 1 or not files[name := moving[0]].source:
            return None
        users = known.users.get(name, ())
        if self._is_impossible(name, limits, users):
            return Refusal()
        if name in known.entangled or any(limits.get(other) != known.limits.get(other) for other in known.disputed):
            return None
        best = self._best(name, limits)
        if not (best and self._fits(best, solution.selection, users)):
            return None
        selection = solution.selection._replace(files={**files, name: best})
        if not self._is_sound(name, selection, users, known.solved):
            return None
        solved: Solved = known.solved._replace(solution=replace(solution, selection=selection))
        self._known.append(known._replace(limits=limits, solved=solved))
        return solved

    def _best(self, name: str, limits: Allowed) -> PackageFile | None:
        """The file that a project gets if no other project stands in its way."""
        files = self._finder.matches(self._roots.get(name) or [Requirement(name)])
        return next((file for file in files if name not in limits or release_of(file.version) in limits[name]), None)

    def _allowed_by_request(self, name: str) -> list[Version]:
        lines = [*self._roots.get(name, ()), *self._finder.constraints.get(name, ())]
        return [version for version in self._source.versions(name) if _meets(version, name, lines)]

    def _is_impossible(self, name: str, limits: Allowed, users: Sequence[str]) -> bool:
        """Whether the request, or every release of a requested project, rules out all that the limits leave."""
        left = [version for version in self._allowed_by_request(name) if release_of(version) in limits[name]]

        def rules_out(file: PackageFile) -> bool:
            with suppress(Unusable):
                needs = self._finder.dependencies(Candidate(file)) if file.is_wheel else ()
                return not any(_meets(version, name, needs) for version in left)
            return True

        def always_rules_out(user: str) -> bool:
            if user not in self._roots or any(line.file for line in self._finder.stated if line.name == user):
                return False
            releases = (self._source.files(user, version) for version in self._allowed_by_request(user))
            return all(rules_out(files[0]) for files in releases if files)

        return not left or any(map(always_rules_out, users))

    def _fits(self, new: PackageFile, selection: Selection, users: Sequence[str]) -> bool:
        """Whether a wheel needs the same projects as the one that it replaces, and all requirements still hold."""
        files, old = selection.files, selection.files[new.name]

        def needs(file: PackageFile) -> list[Requirement]:
            candidates = {Candidate(file), Candidate(file, selection.extras[file.name])}
            return [need for one in candidates for need in self._finder.dependencies(one) if need.name != file.name]

        with suppress(Unusable):
            return (
                new.is_wheel
                and {need.identifier for need in needs(new)} == {need.identifier for need in needs(old)}
                and all(need.admits(files[need.name]) for need in needs(new))
                and all(need.admits(new) for user in users for need in needs(files[user]) if need.name == new.name)
            )
        return False

    def _is_sound(self, name: str, selection: Selection, users: Sequence[str], before: Solved) -> bool:
        """Whether a project's new file has no fault or doubt, beside its users and all that it needs."""
        if self._linker is None:
            return True
        files, requires, _ = selection
        native = [user for user in users if self._linker.is_native(files[user])]
        near = {other: files[other] for other in sorted(reachable([name, *native], requires).union(users))}
        among = {other: requires[other] for other in near}
        report = self._linker.links(near, among)
        unseen = {other: () for user in users for other in requires[user]}
        report = report.with_report(self._linker.names.check(near, unseen | among, {name, *users}))
        return not (
            any(name in fault.involved for fault in (*report.faults, *report.warnings))
            or any(unknown.package == name for unknown in report.unknown)
            or any(not need.present and need not in before.solution.report.system for need in report.system)
        )


def _narrows(limits: Allowed, others: Allowed) -> bool:
    return all(name in limits and limits[name] <= allowed for name, allowed in reversed([*others.items()]))


def _meets(version: Version, name: str, needs: Sequence[Requirement]) -> bool:
    return all(need.specifier.contains(version, prereleases=True) for need in needs if need.name == name)
