"""The order of work: pip's answer if it links, and otherwise the best answer that does."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from abisolve.errors import AccessError, InputError
from abisolve.files import PackageFile
from abisolve.link.report import Report, Standing
from abisolve.solve import explain
from abisolve.solve.demands import Catalogue
from abisolve.solve.guesses import Held, follow_guesses
from abisolve.solve.knowledge import Concession, Guide, Knowledge, reachable
from abisolve.solve.pip_order import solve_as_pip
from abisolve.solve.problem import Linker, Move, Problem, Repository, Selection, Solution, Stated
from abisolve.solve.search import GaveUp, Impossible, search

_Failure = Impossible | GaveUp


class _NoLinks:
    def check(self, files: object, requires: object) -> Report:
        return Report()

    def pair(self, user: PackageFile, provider: PackageFile, earlier: object) -> tuple[()]:
        return ()

    def has_object(self, file: PackageFile, path: str) -> bool:
        return False

    def is_native(self, file: PackageFile) -> bool:
        return False

    def contemporaries(self, file: PackageFile, provider: str) -> tuple[()]:
        return ()

    def standing(self, file: PackageFile, path: str) -> Standing:
        return "main"


def solve(problem: Problem, repository: Repository, linker: Linker | None, hints: bool = True) -> Solution:
    """With no linker, only versions count."""
    catalogue = Catalogue(problem, repository)
    knowledge = Knowledge(linker or _NoLinks(), problem.allow_unlinked)
    try:
        baseline = solve_as_pip(catalogue) or search(catalogue, Guide(knowledge, catalogue))
    except (Impossible, GaveUp) as failure:
        raise explain.failure(failure, catalogue, knowledge) from None
    return _Solver(catalogue, knowledge, baseline).run(hints)


class _Solver:
    def __init__(self, catalogue: Catalogue, knowledge: Knowledge, baseline: Selection) -> None:
        self._catalogue = catalogue
        self._knowledge = knowledge
        self._baseline = baseline
        self._concessions: frozenset[Concession] = frozenset()

    def run(self, hints: bool) -> Solution:
        selection = self._baseline
        if not self._accepts(selection, self._guide()):
            try:
                selection = self._keep_pins(self._without_idle_moves(self._find_with_concessions()))
            except (Impossible, GaveUp) as failure:
                error = explain.failure(failure, self._catalogue, self._knowledge)
                error.hint = self._hint() if hints else None
                raise error from None
        return self._solution(*follow_guesses(selection, self._baseline, self._catalogue, self._knowledge, self._find))

    def _guide(self, held: Held | None = None) -> Guide:
        return Guide(self._knowledge, self._catalogue, self._baseline.files, self._concessions, held or {})

    def _accepts(self, selection: Selection, guide: Guide) -> bool:
        """Judge the whole set with the loader model alone. Whatever fails is learnt."""
        knowledge, files = self._knowledge, selection.files
        report = knowledge.check(selection)
        knowledge.learn(report.faults, files)
        hidden = {
            files[unknown.package]
            for unknown in report.unknown
            if files[unknown.package] != self._baseline.files.get(unknown.package)
        }
        knowledge.unknown |= hidden
        return not any(map(guide.rejection, files.values())) and all(
            not knowledge.binds(fault, files[fault.package])
            or (not fault.add and guide.excuses(fault, files[fault.package]))
            for fault in report.faults
        )

    def _find(self, held: Held | None = None) -> Selection:
        """Pairs are judged inside the search. Faults that take more packages show when it is done."""
        while True:
            edges = len(self._knowledge.edges), len(self._knowledge.failed)
            guide = self._guide(held)
            selection = search(self._catalogue, guide)
            if self._accepts(selection, guide) and edges == (
                len(self._knowledge.edges),
                len(self._knowledge.failed),
            ):
                return selection

    def _find_with_concessions(self) -> Selection:
        """Concede what there is to concede, then take back each concession that a solution can do without."""
        first_failure: _Failure | None = None
        while True:
            try:
                selection = self._find()
                break
            except (Impossible, GaveUp) as failure:
                first_failure = first_failure or failure
            more = self._possible_concessions("side")
            # Where the main import loads nothing native, the modules are the point of the package.
            # They are given up only if no change to the request would save them.
            if not more and (apart := self._possible_concessions("apart")) and not self._hint():
                more = apart
            if not more:
                raise first_failure
            self._concessions |= more

        for concession in sorted(self._concessions, key=lambda c: (c.path is not None, c.name, c.path or "")):
            before, self._concessions = self._concessions, self._concessions - {concession}
            try:
                if not self._accepts(selection, self._guide()):
                    selection = self._find()
            except (Impossible, GaveUp):
                self._concessions = before
        return selection

    def _without_idle_moves(self, selection: Selection) -> Selection:
        """Going back to before a failing side module was written saves nothing: cuda-core's bridge to torch is one."""
        knowledge, idle = self._knowledge, set[Concession]()
        for name, file in self._baseline.files.items():
            roots, chosen = knowledge.side_failures(file), selection.files.get(name)
            if not (chosen and any(knowledge.linker.has_object(chosen, root) for root in roots)):
                idle.update(Concession(name, root) for root in roots)
        if idle <= self._concessions:
            return selection
        self._concessions |= idle
        return self._find()

    def _possible_concessions(self, standing: Standing) -> set[Concession]:
        found = set()
        for conflict in self._knowledge.conflicts:
            file = conflict.files[0]
            twins = self._catalogue.repository.files(file.name, file.version) if file.source else ()
            if any(twin.filename.endswith("-any.whl") and twin != file for twin in twins):
                found.add(Concession(file.name))
            is_firm = file.is_conda and self._catalogue.problem.firm
            for fault in conflict.faults:
                if self._knowledge.linker.standing(file, fault.root) == standing and not is_firm:
                    found.add(Concession(file.name, fault.root))
        return found - self._concessions

    def _keep_pins(self, selection: Selection) -> Selection:
        """The pins of an earlier lock outrank newer extensions. Keep each one that a solution allows."""
        problem, guide = self._catalogue.problem, self._guide()
        held = {name: [selection.files[name].version] for name in problem.upgraded if name in selection.files}
        names = [name for name in selection.files if name in problem.pins and guide.is_involved(name)]
        for name in sorted(names, key=lambda name: guide.rank(name, exact=False)):
            wish = {**held, name: [problem.pins[name].version]}
            with suppress(Impossible, GaveUp):
                if name in selection.files and selection.files[name].version not in wish[name]:
                    selection = self._find(wish)
                held = wish
        return selection

    def _solution(self, selection: Selection, guessed: Mapping[str, Move]) -> Solution:
        knowledge, files = self._knowledge, selection.files
        moves = {**dict(self._moves(files)), **guessed}
        inferred = {name: fault for file in files.values() for name, fault in knowledge.added.get(file, {}).items()}
        pure = [
            name
            for name, path in self._concessions
            if path is None and name in files and not knowledge.linker.is_native(files[name])
        ]
        return Solution(selection, knowledge.check(selection), moves, inferred, sorted(pure))

    def _moves(self, files: Mapping[str, PackageFile]) -> Iterator[tuple[str, Move]]:
        """What took part in a conflict, and what led to it. Their dependencies merely follow."""
        knowledge, baseline, guide = self._knowledge, self._baseline, self._guide()
        for name, file in files.items():
            before = baseline.files.get(name)
            if before is None and guide.is_involved(name):
                before = next((f for conflict in knowledge.conflicts for f in conflict.files if f.name == name), None)
            if before is None or before == file:
                continue
            conflicts = [c for c in knowledge.by_file.get(before, ()) if all(f.name in files for f in c.files)]
            if not conflicts and name in baseline.files:
                below = reachable([name], baseline.requires) - {name}
                gone = (baseline.files[other] for other in sorted(below) if files.get(other) != baseline.files[other])
                conflicts = [conflict for other in gone for conflict in knowledge.by_file.get(other, ())]
            if conflicts:
                # The best reason is one whose other parties are all in the lock.
                conflict = max(conflicts, key=lambda c: all(files.get(f.name) == f for f in c.files if f != before))
                yield name, Move(before, conflict)

    def _hint(self) -> str | None:
        """A change to the request that was solved and checked like any other."""
        problem = self._catalogue.problem
        for names in self._loosenings():
            loose = replace(
                problem,
                requirements=[_loosened(stated, names) for stated in problem.requirements],
                constraints=[_loosened(stated, names) for stated in problem.constraints],
                pins={},
            )
            with suppress(Impossible, GaveUp, AccessError, InputError):
                catalogue = Catalogue(loose, self._catalogue.repository)
                selection = _Solver(catalogue, self._knowledge, self._baseline)._find()
                if hint := explain.hint(selection, self._catalogue, self._knowledge):
                    return hint
        return None

    def _loosenings(self) -> Iterator[set[str]]:
        catalogue = self._catalogue
        stated = (
            *catalogue.roots,
            *(demand for demands in catalogue.constraints.values() for demand in demands),
        )
        limited = {demand.name for demand in stated if demand.specifier or demand.file} - {*catalogue.problem.installed}
        users = {conflict.files[0].name for conflict in self._knowledge.conflicts}
        providers = {provider for _, provider in self._knowledge.edges}
        tried: list[set[str]] = [set()]
        for names in (providers - users, users, limited):
            if names & limited not in tried:
                tried.append(names & limited)
                yield names & limited


def _loosened(stated: Stated, names: Collection[str]) -> Stated:
    if canonicalize_name(stated.requirement.name) not in names:
        return stated
    requirement = Requirement(stated.requirement.name)
    requirement.extras = stated.requirement.extras
    return Stated(requirement, stated.place)
