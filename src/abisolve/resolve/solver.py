"""The order of work: pip's answer if it links, and otherwise the best answer that does."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice, zip_longest

from packaging.requirements import Requirement as Pep508Requirement
from packaging.utils import canonicalize_name

from abisolve.model.errors import AccessError, InputError
from abisolve.model.faults import Fault, ImportRole, LinkReport, is_avoidable
from abisolve.model.files import PackageFile
from abisolve.model.installation import is_installed
from abisolve.resolve.candidates import CandidateFinder
from abisolve.resolve.guesses import follow_guesses
from abisolve.resolve.guide import Fallback, Guide, Held, reachable
from abisolve.resolve.learning import LearnedConflicts
from abisolve.resolve.other_versions import OtherVersions
from abisolve.resolve.pip_order import solve_as_pip
from abisolve.resolve.problem import LinkJudge, Move, PackageSource, Problem, Selection, Solution, UserRequirement
from abisolve.resolve.reasons import GaveUp, Impossible, Reporter
from abisolve.resolve.refusal import Hint, Unsolvable, hint_from
from abisolve.resolve.search import search

_Failure = Impossible | GaveUp
_NEAREST_RELEASES = 40


class _NoLinks:
    """The `LinkJudge` of a solve in which only versions count."""

    def check(self, files: object, requires: object) -> LinkReport:
        return LinkReport()

    def alone(self, file: PackageFile) -> tuple[()]:
        return ()

    def has_kernels(self, file: PackageFile) -> bool:
        return False

    def pair(self, user: PackageFile, provider: PackageFile, earlier: object) -> tuple[()]:
        return ()

    def probe(self, seen: object, user: PackageFile, provider: PackageFile) -> tuple[()]:
        return ()

    def has_object(self, file: PackageFile, path: str) -> bool:
        return False

    def is_native(self, file: PackageFile) -> bool:
        return False

    def contemporaries(self, file: PackageFile, provider: str) -> tuple[()]:
        return ()

    def import_role(self, file: PackageFile, path: str) -> ImportRole:
        return "main"


def solve(
    problem: Problem,
    repository: PackageSource,
    linker: LinkJudge | None,
    hints: bool = True,
    reporter: Reporter | None = None,
) -> Solution:
    """The best set of files for a problem. With no linker, only versions count. Raise Unsolvable if there is none."""
    finder = CandidateFinder(problem, repository, reporter or Reporter())
    return solve_from(solve_as_pip(finder), finder, LearnedConflicts(linker or _NoLinks(), finder), hints)


def solve_from(baseline: Selection | None, finder: CandidateFinder, learned: LearnedConflicts, hints: bool) -> Solution:
    """The baseline if it links, and otherwise the best set of files that does. Raise Unsolvable if there is none."""
    try:
        baseline = baseline or search(Guide(learned, finder, {}))
    except (Impossible, GaveUp) as failure:
        raise Unsolvable(failure, finder, learned) from None
    solver = _Solver(finder, learned, baseline)
    try:
        return solver.run()
    except (Impossible, GaveUp) as failure:
        refusal = Unsolvable(failure, finder, learned)
    # A symbol may come from where no gap points. A library that a provider has in another version does not.
    if any(conflict.presumed and not conflict.faults[0].libraries for conflict in refusal.conflicts):
        with suppress(Impossible, GaveUp):
            return _Solver(finder, LearnedConflicts(learned.linker, finder, use_gaps=False), baseline).run()
    refusal.hint = solver.hint() if hints else None
    raise refusal


def other_versions(repository: PackageSource, linker: LinkJudge, markers: Mapping[str, str]) -> OtherVersions:
    """What tells whether other versions would save a module."""

    def solve_leniently(problem: Problem) -> Solution:
        finder = CandidateFinder(problem, repository, Reporter())
        learned = LearnedConflicts(linker, finder)
        try:
            baseline = solve_as_pip(finder) or search(Guide(learned, finder, {}))
            return _Solver(finder, learned, baseline, is_lenient=True).run()
        except (Impossible, GaveUp) as failure:
            raise Unsolvable(failure, finder, learned) from None

    return OtherVersions(solve_leniently, linker, markers)


class _Solver:
    """Runs searches until one gives a set that links. `baseline` is the set that pip would choose.

    A lenient one gives up a module that is imported with no guard as readily as any other side module.
    """

    def __init__(
        self, finder: CandidateFinder, learned: LearnedConflicts, baseline: Selection, *, is_lenient: bool = False
    ) -> None:
        self._finder = finder
        self._learned = learned
        self._baseline = baseline
        self._is_lenient = is_lenient
        self._fallbacks: frozenset[Fallback] = frozenset()

    def run(self) -> Solution:
        selection = self._baseline
        if not self._accepts(selection, self._guide()):
            selection = self._keep_pins(self._undo_useless_downgrades(self._find_with_fallbacks()))
        return self._solution(*follow_guesses(selection, self._baseline, self._finder, self._learned, self._find))

    def _guide(self, held: Held | None = None) -> Guide:
        return Guide(self._learned, self._finder, self._baseline.files, self._fallbacks, held)

    def _accepts(self, selection: Selection, guide: Guide) -> bool:
        """Judge the whole set with the loader model alone. Whatever fails is learnt."""
        learned, files = self._learned, selection.files
        report = learned.check(selection)
        self._finder.reporter.judged(selection, report)
        learned.learn(report.faults, files)
        hidden = {
            files[unknown.package]
            for unknown in report.unknown
            if files[unknown.package] != self._baseline.files.get(unknown.package)
        }
        learned.unknown |= hidden
        return not any(map(guide.rejection, files.values())) and all(
            not learned.binds(fault, files[fault.package])
            or (not fault.add and guide.excuses(fault, files[fault.package]))
            for fault in report.faults
        )

    def _find(self, held: Held | None = None) -> Selection:
        """Pairs are judged inside the search. Faults that take more packages show when it is done."""
        while True:
            extent = self._learned.extent
            guide = self._guide(held)
            selection = search(guide)
            if self._accepts(selection, guide) and extent == self._learned.extent:
                return selection

    def _find_with_fallbacks(self) -> Selection:
        """Concede what there is to concede, then take back each fallback that a solution can do without."""
        first_failure: _Failure | None = None
        while True:
            try:
                selection = self._find()
                break
            except (Impossible, GaveUp) as failure:
                first_failure = first_failure or failure
            more = self._possible_fallbacks("side") or self._possible_fallbacks("unguarded")
            # Where the main import loads nothing native, the modules are the point of the package.
            # They are given up only if no change to the request would save them.
            if not more and (apart := self._possible_fallbacks("standalone")) and not self._hint(frozenset()):
                more = apart
            if not more:
                raise first_failure
            self._fallbacks |= more

        for fallback in sorted(self._fallbacks, key=lambda c: (c.path is not None, c.name, c.path or "")):
            before, self._fallbacks = self._fallbacks, self._fallbacks - {fallback}
            try:
                if not self._accepts(selection, self._guide()):
                    selection = self._find()
            except (Impossible, GaveUp):
                self._fallbacks = before
        return selection

    def _undo_useless_downgrades(self, selection: Selection) -> Selection:
        """Going back to before a failing side module was written saves nothing: cuda-core's bridge to torch is one."""
        learned, idle = self._learned, set[Fallback]()
        for name, file in self._baseline.files.items():
            roots, chosen = learned.side_failures(file), selection.files.get(name)
            if not (chosen and any(learned.linker.has_object(chosen, root) for root in roots)):
                idle.update(Fallback(name, root) for root in roots)
        if idle <= self._fallbacks:
            return selection
        self._fallbacks |= idle
        return self._find()

    def _possible_fallbacks(self, import_role: ImportRole) -> set[Fallback]:
        found: set[Fallback] = set()
        kept: set[Fallback] = set()
        for conflict in (seen for seen in self._learned.conflicts if not seen.presumed):
            file = conflict.files[0]
            twins = self._finder.repository.files(file.name, file.version) if file.source else ()
            if any(twin.filename.endswith("-any.whl") and twin != file for twin in twins):
                found.add(Fallback(file.name))
            is_firm = is_installed(file) or (file.is_conda and self._finder.problem.firm)
            # The modules that are the point of a package are worth more than an installed provider's staying.
            is_firm |= import_role == "standalone" and any(map(self._is_fixed, conflict.files))
            for fault in conflict.faults:
                if self._learned.linker.import_role(file, fault.root) == import_role and not is_firm:
                    fallback = Fallback(file.name, fault.root)
                    if fallback not in found and fallback not in kept:
                        is_kept = import_role == "unguarded" and self._is_avoidable(fault, conflict.files)
                        (kept if is_kept else found).add(fallback)
        return found - self._fallbacks

    def _is_avoidable(self, fault: Fault, files: Collection[PackageFile]) -> bool:
        would_save = partial(self._other_versions.would_save, files={file.name: file for file in files})
        return not self._is_lenient and is_avoidable(fault, would_save)

    @cached_property
    def _other_versions(self) -> OtherVersions:
        return other_versions(self._finder.repository, self._learned.linker, self._finder.problem.markers)

    def _is_fixed(self, file: PackageFile) -> bool:
        """Whether a file is an installed distribution that this solve may not replace."""
        own = self._finder.problem.on_disk.get(file.name)
        return own is not None and own.is_fixed

    def _keep_pins(self, selection: Selection) -> Selection:
        """The pins of an earlier lock outrank newer extensions. Keep each one that a solution allows."""
        problem, guide = self._finder.problem, self._guide()
        held = {name: [selection.files[name].version] for name in problem.upgraded if name in selection.files}
        names = [name for name in selection.files if name in problem.pins]
        for name in sorted(names, key=lambda name: (not guide.is_involved(name), guide.rank(name, exact=False))):
            wish = {**held, name: [problem.pins[name].version]}
            with suppress(Impossible, GaveUp):
                if name in selection.files and selection.files[name].version not in wish[name]:
                    selection = self._find(wish)
                held = wish
        return selection

    def _solution(self, selection: Selection, guessed: Mapping[str, Move]) -> Solution:
        learned, files = self._learned, selection.files
        moves = {**dict(self._moves(files)), **guessed}
        inferred = {name: fault for file in files.values() for name, fault in learned.added.get(file, {}).items()}
        pure = [
            name
            for name, path in self._fallbacks
            if path is None and name in files and not learned.linker.is_native(files[name])
        ]
        return Solution(selection, learned.check(selection), moves, inferred, sorted(pure))

    def _moves(self, files: Mapping[str, PackageFile]) -> Iterator[tuple[str, Move]]:
        """What took part in a conflict, and what led to it. Their dependencies merely follow."""
        learned, baseline, guide = self._learned, self._baseline, self._guide()
        for name, file in files.items():
            before = baseline.files.get(name)
            if before is None and guide.is_involved(name):
                before = next((f for conflict in learned.conflicts for f in conflict.files if f.name == name), None)
            if before is None or before == file:
                continue
            conflicts = [c for c in learned.by_file.get(before, ()) if all(f.name in files for f in c.files)]
            if not conflicts and name in baseline.files:
                below = reachable([name], baseline.requires) - {name}
                gone = (baseline.files[other] for other in sorted(below) if files.get(other) != baseline.files[other])
                conflicts = [conflict for other in gone for conflict in learned.by_file.get(other, ())]
            if conflicts:
                # The best reason is one whose other files are all in the lock.
                conflict = max(conflicts, key=lambda c: all(files.get(f.name) == f for f in c.files if f != before))
                yield name, Move(before, conflict)

    def hint(self) -> Hint | None:
        """A change to the request that was solved and checked like any other. One that loses no module is best."""
        return self._hint(frozenset()) or (self._hint(self._fallbacks) if self._fallbacks else None)

    def _hint(self, fallbacks: frozenset[Fallback]) -> Hint | None:
        problem = self._finder.problem
        for names in self._loosenings():
            loose = replace(
                problem,
                requirements=[_loosened(stated, names) for stated in problem.requirements],
                constraints=[_loosened(stated, names) for stated in problem.constraints],
                pins={},
            )
            with suppress(Impossible, GaveUp, AccessError, InputError):
                finder = CandidateFinder(loose, self._finder.repository, Reporter())
                solver = _Solver(finder, self._learned, self._baseline)
                solver._fallbacks = fallbacks
                selection = solver._find_nearest(names)
                if hint := hint_from(selection, self._finder, self._learned):
                    return hint
        return None

    def _find_nearest(self, loosened: Collection[str]) -> Selection:
        """A solution in which what could not run on the GPU has moved as few releases as it can."""
        for name in sorted(self._learned.needs_other_kernels.intersection(loosened, self._baseline.files)):
            versions, start = self._finder.repository.versions(name), self._baseline.files[name].version
            newer = [version for version in reversed(versions) if version > start]
            older = [version for version in versions if version < start]
            nearest = (version for pair in zip_longest(newer, older) for version in pair if version)
            for version in islice(nearest, _NEAREST_RELEASES):
                with suppress(Impossible):
                    return self._find({name: [version]})
        return self._find()

    def _loosenings(self) -> Iterator[set[str]]:
        finder = self._finder
        limits = (own for own in finder.stated if own.specifier or (own.file and not is_installed(own.file)))
        limited = {requirement.name for requirement in limits} - {*finder.problem.installed}
        users = {conflict.files[0].name for conflict in self._learned.conflicts}
        providers = {provider for _, provider in self._learned.edges}
        tried: list[set[str]] = [set()]
        for names in (providers - users, users, limited):
            if names & limited not in tried:
                tried.append(names & limited)
                yield names & limited


def _loosened(stated: UserRequirement, names: Collection[str]) -> UserRequirement:
    if canonicalize_name(stated.requirement.name) not in names:
        return stated
    requirement = Pep508Requirement(stated.requirement.name)
    requirement.extras = stated.requirement.extras
    return UserRequirement(requirement, stated.place)
