"""The steps of a solve: take pip's answer if it links, and otherwise search for the best answer that does."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest
from typing import cast

from packaging.requirements import Requirement as Pep508Requirement
from packaging.utils import canonicalize_name

from abisolve.model.errors import AccessError, InputError, NoSolutionError
from abisolve.model.faults import Fault, ImportRole, LinkReport, is_avoidable
from abisolve.model.object_names import is_same_object
from abisolve.model.package_file import PackageFile
from abisolve.resolve.candidates import CandidateFinder, any_version_of
from abisolve.resolve.complete_search import search
from abisolve.resolve.guesses import follow_guesses
from abisolve.resolve.learning import LearnedConflicts
from abisolve.resolve.link_constraints import AllowedVersions, LastResort, LinkConstraints
from abisolve.resolve.pip_order import solve_as_pip
from abisolve.resolve.problem import LinkJudge, Move, PackageSource, Problem, Selection, Solution, UserRequirement
from abisolve.resolve.reasons import GaveUp, Impossible, Reporter
from abisolve.resolve.unsolvable import Hint, Unsolvable, hint_from
from abisolve.util.caching import cached_method
from abisolve.util.graphs import reachable

_USERS_LOOSENED_ALONE = 2
_NEAREST_RELEASES = 40


class _NoLinks:
    """The judge of a solve in which only versions count. It finds no fault, so nothing else is asked of it."""

    def check(self, files: object, requires: object) -> LinkReport:
        return LinkReport()

    def early_faults(self, files: object, requires: object) -> tuple[()]:
        return ()


def solve(
    problem: Problem,
    repository: PackageSource,
    linker: LinkJudge | None,
    hints: bool = True,
    reporter: Reporter | None = None,
) -> Solution:
    """The best set of files for a problem. With no linker, only versions count. Raise Unsolvable if there is none."""
    return solve_with(CandidateFinder(problem, repository, reporter or Reporter()), linker, hints)


def solve_with(finder: CandidateFinder, linker: LinkJudge | None, hints: bool) -> Solution:
    """As `solve`, for the candidates of a finder."""
    return solve_from(solve_as_pip(finder), LearnedConflicts(judge_or_none(linker), finder), hints)


def judge_or_none(linker: LinkJudge | None) -> LinkJudge:
    """A linker, or else a judge that finds no fault."""
    return linker or cast(LinkJudge, _NoLinks())


def solve_from(baseline: Selection | None, learned: LearnedConflicts, hints: bool) -> Solution:
    """The baseline if it links, and otherwise the best set of files that does. Raise Unsolvable if there is none."""
    finder = learned.finder
    try:
        baseline = baseline or search(LinkConstraints(learned, finder, {}))
    except (Impossible, GaveUp) as failure:
        raise Unsolvable(failure, learned) from None
    solver = _Solver(finder, learned, baseline)
    try:
        solution = solver.run()
        if learned.confirms_glances():
            return solution
        learned = LearnedConflicts(learned.linker, finder, may_glance=False)
        solver = _Solver(finder, learned, baseline)
        return solver.run()
    except (Impossible, GaveUp) as failure:
        refusal = Unsolvable(failure, learned)
    # A presumed conflict can be wrong, since a third package may supply the symbol. So try again and presume nothing.
    # One about a library cannot be wrong: the provider has that library, in another version.
    # One about a Python name would be found again, in the same way.
    presumed = (conflict.faults[0] for conflict in refusal.conflicts if conflict.presumed)
    if any(fault.is_native and not fault.libraries for fault in presumed):
        with suppress(Impossible, GaveUp):
            return _Solver(finder, LearnedConflicts(learned.linker, finder, use_gaps=False), baseline).run()
    refusal.hint = solver.hint() if hints else None
    raise refusal


class OtherVersions:
    """Tells whether other versions of the packages in a fault would make its module work, whatever was requested."""

    def __init__(self, repository: PackageSource, linker: LinkJudge, markers: Mapping[str, str]) -> None:
        self._repository, self._linker, self._markers = repository, linker, markers

    def would_save(self, fault: Fault, files: Mapping[str, PackageFile]) -> bool | None:
        """Whether some release has the fault's module and links. None if no index can tell."""
        for file in map(files.get, fault.involved):
            if not (file and (file.is_installed or (file.source and file.is_wheel))):
                return None  # a local wheel or a conda package has no other releases to look at
        _, *others = fault.involved
        requests = [fault.involved]
        if others:  # the newest release may have renamed the module
            requests.append((f"{fault.package}=={files[fault.package].version}", *others))
        answer: bool | None = False
        for solution in map(self._solution_of, requests):
            if solution is None:
                answer = None
            elif self._linker.has_object(solution.selection.files[fault.package], fault.root):
                failing = (other.root for other in solution.report.faults if other.package == fault.package)
                if not any(is_same_object(root, fault.root) for root in failing):
                    return True
        return answer

    @cached_method
    def _solution_of(self, lines: tuple[str, ...]) -> Solution | None:
        problem = Problem([UserRequirement(Pep508Requirement(line), line) for line in lines], self._markers)
        with suppress(Impossible, GaveUp, AccessError, InputError, NoSolutionError):
            finder = CandidateFinder(problem, self._repository, Reporter())
            learned = LearnedConflicts(self._linker, finder)
            baseline = solve_as_pip(finder) or search(LinkConstraints(learned, finder, {}))
            return _Solver(finder, learned, baseline, is_lenient=True).run()
        return None


class _Solver:
    """Runs searches until one gives a set that links. `baseline` is the set that pip would choose.

    A side module that the package imports with no guard is given up only if no other versions would save it. A lenient
    solver, which is how that is found out, gives it up like any other.
    """

    def __init__(
        self, finder: CandidateFinder, learned: LearnedConflicts, baseline: Selection, *, is_lenient: bool = False
    ) -> None:
        self._finder, self._learned, self._baseline = finder, learned, baseline
        self._is_lenient = is_lenient
        self._other_versions = OtherVersions(finder.repository, learned.linker, finder.problem.markers)
        self._last_resorts: frozenset[LastResort] = frozenset()

    def run(self) -> Solution:
        selection = self._baseline
        if not self._accepts(selection, self._links()):
            selection = self._keep_pins(self._undo_useless_downgrades(self._find_with_last_resorts()))
        return self._solution(*follow_guesses(selection, self._baseline, self._learned, self._find))

    def _links(self, allowed: AllowedVersions | None = None) -> LinkConstraints:
        return LinkConstraints(self._learned, self._finder, self._baseline.files, self._last_resorts, allowed)

    def _accepts(self, selection: Selection, links: LinkConstraints) -> bool:
        """Whether a set links when it is judged whole, apart from what was given up. Its faults are learned."""
        learned, files = self._learned, selection.files
        report = learned.check(selection)
        self._finder.reporter.judged(selection, report)
        learned.learn(report.faults, files)
        learned.follow_chains(report.links, files)
        unchecked = (files[unknown.package] for unknown in report.unknown)
        learned.unknown.update(file for file in unchecked if file != self._baseline.files.get(file.name))
        if any(map(links.rejection, files.values())):
            return False
        binding = (fault for fault in report.faults if learned.binds(fault, files[fault.package]))
        return all(not fault.add and links.is_given_up(fault, files[fault.package]) for fault in binding)

    def _find(self, allowed: AllowedVersions | None = None) -> Selection:
        """The best set that links. A search judges only pairs, so it is repeated until the whole set passes."""
        while True:
            extent = self._learned.extent
            links = self._links(allowed)
            selection = search(links)
            if self._accepts(selection, links) and extent == self._learned.extent:
                return selection

    def _find_with_last_resorts(self) -> Selection:
        """The best set that gives up as little as it can.

        Optional modules and native builds are given up until there is a solution. Then each is tried again, and stays
        given up only if every solution needs that.
        """
        first_failure: Impossible | GaveUp | None = None
        while True:
            try:
                selection = self._find()
                break
            except (Impossible, GaveUp) as failure:
                first_failure = first_failure or failure
            more = self._possible_last_resorts("side") or self._possible_last_resorts("unguarded")
            # Where the main import loads nothing native, as with PyQt, the package exists for these modules.
            # They are given up only if no change to the request would save them.
            if not more and (standalone := self._possible_last_resorts("standalone")) and not self._hint(frozenset()):
                more = standalone
            if not more:
                raise first_failure
            self._last_resorts |= more

        for last_resort in sorted(self._last_resorts, key=lambda r: (r.path is not None, r.name, r.path or "")):
            before, self._last_resorts = self._last_resorts, self._last_resorts - {last_resort}
            try:
                if not self._accepts(selection, self._links()):
                    selection = self._find()
            except (Impossible, GaveUp):
                self._last_resorts = before
        return selection

    def _undo_useless_downgrades(self, selection: Selection) -> Selection:
        """Give up a failing side module if the only cure was a release that does not have it.

        That downgrade saves nothing. cuda-core's bridge to torch is such a module.
        """
        learned, lost = self._learned, set[LastResort]()
        for name, file in self._baseline.files.items():
            roots, chosen = learned.failing_side_modules(file), selection.files.get(name)
            if not (chosen and any(learned.linker.has_object(chosen, root) for root in roots)):
                lost.update(LastResort(name, root) for root in roots)
        if lost <= self._last_resorts:
            return selection
        self._last_resorts |= lost
        return self._find()

    def _possible_last_resorts(self, import_role: ImportRole) -> set[LastResort]:
        """What more could be given up: the failing modules of one role, and native builds that have a pure wheel."""
        found: set[LastResort] = set()
        kept: set[LastResort] = set()
        problem, linker = self._finder.problem, self._learned.linker
        for conflict in (seen for seen in self._learned.conflicts if not seen.presumed):
            file, files = conflict.files[0], {file.name: file for file in conflict.files}
            same_release = self._finder.repository.files(file.name, file.version) if file.source else ()
            if any(other.filename.endswith("-any.whl") and other != file for other in same_release):
                found.add(LastResort(file.name))
            must_stay = file.is_installed or (file.is_conda and problem.keeps_conda_modules)
            if import_role == "standalone":
                # It is better to replace an installed provider than to lose the modules that a package exists for.
                must_stay |= any(name in problem.on_disk and problem.on_disk[name].is_fixed for name in files)
            would_save = partial(self._other_versions.would_save, files=files)
            for fault in conflict.faults:
                resort = LastResort(file.name, fault.root)
                is_new = resort not in found and resort not in kept
                may_go = not (must_stay and fault.is_native)
                if linker.import_role(file, fault.root) == import_role and is_new and may_go:
                    is_kept = import_role == "unguarded" and not self._is_lenient and is_avoidable(fault, would_save)
                    (kept if is_kept else found).add(resort)
        return found - self._last_resorts

    def _keep_pins(self, selection: Selection) -> Selection:
        """Keep each pin of an earlier lock that some solution allows, even if an extension must then be older."""
        problem, links = self._finder.problem, self._links()
        allowed = {name: [selection.files[name].version] for name in problem.upgraded if name in selection.files}
        names = [name for name in selection.files if name in problem.pins]
        for name in sorted(names, key=lambda name: (name not in links.involved, links.rank(name, exact=False))):
            with_pin = {**allowed, name: [problem.pins[name].version]}
            with suppress(Impossible, GaveUp):
                if name in selection.files and selection.files[name].version not in with_pin[name]:
                    lines = (line for line in self._finder.roots if line.name == name)
                    if not all(line.specifier.contains(with_pin[name][0], prereleases=True) for line in lines):
                        continue
                    selection = self._find(with_pin)
                allowed = with_pin
        return selection

    def _solution(self, selection: Selection, guessed: Mapping[str, Move]) -> Solution:
        learned, files = self._learned, selection.files
        moves = {**dict(self._moves(files)), **guessed}
        inferred = {name: fault for file in files.values() for name, fault in learned.added.get(file, {}).items()}
        pure = [name for name in files if LastResort(name) in self._last_resorts]
        pure = sorted(name for name in pure if not learned.linker.is_native(files[name]))
        return Solution(selection, learned.check(selection), moves, inferred, pure)

    def _moves(self, files: Mapping[str, PackageFile]) -> Iterator[tuple[str, Move]]:
        """The projects whose file a conflict changed: those in it, and those that require them.

        A dependency that changed only because its dependent did is not a move.
        """
        learned, baseline, links = self._learned, self._baseline, self._links()
        for name, file in files.items():
            before = baseline.files.get(name)
            if before is None and name in links.involved:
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
                yield name, Move(before, learned.in_full(conflict))

    def hint(self) -> Hint | None:
        """A change to the request that was solved and checked like any other. One that loses no module is best."""
        return self._hint(frozenset()) or (self._hint(self._last_resorts) if self._last_resorts else None)

    def _hint(self, last_resorts: frozenset[LastResort]) -> Hint | None:
        problem = self._finder.problem
        for names in self._loosenings():
            requirements = [_loosened(stated, names) for stated in problem.requirements]
            constraints = [_loosened(stated, names) for stated in problem.constraints]
            loose = replace(problem, requirements=requirements, constraints=constraints, pins={})
            with suppress(Impossible, GaveUp, AccessError, InputError):
                finder = self._finder.for_problem(loose)
                solver = _Solver(finder, self._learned, self._baseline)
                solver._last_resorts = last_resorts
                if hint := hint_from(solver._find_nearest(names), self._learned):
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
        """The sets of projects whose limits a hint may drop, in turn: providers, one user of a name, all users, all."""
        finder = self._finder
        limits = (line for line in finder.stated if line.specifier or (line.file and not line.file.is_installed))
        limited = {requirement.name for requirement in limits} - {*finder.problem.conda_files}
        users = {conflict.files[0].name for conflict in self._learned.conflicts}
        providers = {provider for _, provider in self._learned.edges}
        tried: list[set[str]] = [set()]
        lacking = Counter(c.files[0].name for c in self._learned.conflicts if not c.faults[0].is_native)
        alone = [{name} for name, _ in lacking.most_common() if name in limited][:_USERS_LOOSENED_ALONE]
        for names in (providers - users, *alone, users, limited):
            if names & limited not in tried:
                tried.append(names & limited)
                yield names & limited


def _loosened(stated: UserRequirement, names: Collection[str]) -> UserRequirement:
    if canonicalize_name(stated.requirement.name) not in names:
        return stated
    return UserRequirement(any_version_of(stated.requirement), stated.place)
