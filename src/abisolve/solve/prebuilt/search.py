"""The search for the newest torch beside which every extension has a wheel.

Which pages and wheels are worth reading depends on torch, so its releases are taken one at a time. One for which some
project has no wheel is passed over without a solve.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from packaging.requirements import Requirement as Pep508Requirement
from packaging.specifiers import SpecifierSet

from abisolve.data.project_names import TORCH
from abisolve.model.faults import Fault, is_allowed
from abisolve.model.lock import NoteKind
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Cause, Ignored, Rejection, Remark
from abisolve.model.target import Target
from abisolve.model.urls import without_credentials
from abisolve.packages.publishers import Publishers
from abisolve.packages.repository import Repository
from abisolve.resolve.learning import LearnedConflicts
from abisolve.resolve.problem import Conflict, Move, Problem, Solution, UserRequirement
from abisolve.resolve.reasons import DeadEnd, Impossible, Reporter
from abisolve.resolve.resolvelib_types import Requirement
from abisolve.resolve.resolver import judge_or_none, solve_with
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.solve.limits import LimitedSource, Limits
from abisolve.solve.linking.linker import Linker
from abisolve.solve.prebuilt.offers import PrebuiltFinder, PrebuiltSource, Survey
from abisolve.solve.prebuilt.shortlist import Effort, Shortlists
from abisolve.solve.prebuilt.torch_builds import TorchBuild
from abisolve.solve.request_inputs import Inputs
from abisolve.util.caching import cached_method
from abisolve.util.grouping import grouped
from abisolve.util.words import listed

_log = logging.getLogger(__name__)

_HASTY, _USUAL = Effort(is_hasty=True), Effort()
_NEIGHBOURS = Effort(with_neighbours=True, is_hasty=True)
_THOROUGH = Effort(releases=20, misfits=16, with_neighbours=True, with_other_series=True)


class Found(NamedTuple):
    """A solution under `--prebuilt`."""

    solution: Solution
    pages: Mapping[str, str]  # by project, the page that its wheel is from, as its rule spells it
    notices: tuple[Remark, ...]


class Setting(NamedTuple):
    """What stays the same throughout one solve."""

    inputs: Inputs
    repository: Repository
    target: Target
    linker: Linker | None
    problem: Problem
    limits: Limits
    reporter: Reporter | None


def solve_with_prebuilt(setting: Setting, hints: bool) -> Found:
    """The best solution in which each project that has prebuilt wheels takes one. Raise Unsolvable if there is none."""
    shortlists = _shortlists(setting)
    may_build = setting.inputs.builds and not setting.inputs.keeping
    from_index: dict[str, Remark] = {}  # the projects that no page serves, each with the reason
    while True:
        try:
            search = _Search(setting, shortlists, frozenset(from_index), hints)
            solution = search.newest(_USUAL)
        except Unsolvable as refusal:
            refusal.remarks = [why for name, why in from_index.items() if name in refusal.projects]
            raise
        lacking = {} if solution else search.without_any_wheel()
        solution = solution or (None if lacking else search.newest(_THOROUGH) or search.second_best)
        if solution:
            break
        if not lacking and not (may_build and (lacking := search.hardest())):
            raise search.refusal()
        from_index |= lacking
    files = solution.selection.files
    pages = {
        name: without_credentials(shortlists.pages[file]) for name, file in files.items() if file in shortlists.pages
    }
    notices = [Ignored.NO_PREBUILT(name=name, why=why) for name, why in from_index.items() if name in files]
    private = (
        (name, index) for name, index in shortlists.publishers.private.items() if name in files and name not in pages
    )
    notices += (Ignored.PRIVATE_PROJECT(name=name, index=index) for name, index in private if files[name].source)
    return Found(solution, pages, tuple(notices))


def wheels_beside(setting: Setting, name: str, torch: PackageFile | None) -> list[PackageFile]:
    """The prebuilt wheels of a project that may suit one torch, such as an installed one."""
    shortlists = _shortlists(setting)
    build = shortlists.torch_build(torch) if torch and shortlists.publishers.rules_for(name) else None
    return shortlists.wheels(name, SpecifierSet(), build, _NEIGHBOURS._replace(is_hasty=False, misfits=0))


def _shortlists(setting: Setting) -> Shortlists:
    inputs, repository, target, linker, problem, limits, _ = setting
    notes = ((name, note) for name, pin in inputs.earlier.items() for note in pin.notes)
    remembered = grouped((name, note.text) for name, note in notes if note.kind is NoteKind.PREBUILT)
    make = partial(Publishers, repository, target.rules, remembered)
    publishers = repository.session.shared((Publishers, repository), make)
    return Shortlists(publishers, repository, target, linker, problem, limits)


class _Search:
    """The solves of one request, each beside one torch. The projects `from_index` are not looked for on any page."""

    def __init__(self, setting: Setting, shortlists: Shortlists, from_index: frozenset[str], hints: bool) -> None:
        self._setting, self._shortlists, self._from_index, self._hints = setting, shortlists, from_index, hints
        self._survey = Survey(setting.problem, LimitedSource(setting.repository, setting.limits), self._is_covered)
        self._surveyed = solve_with(self._survey, None, hints).selection
        self._wanted = self._survey.left_out(self._surveyed)
        self._outcomes: dict[object, Solution | None] = {}
        self._obstacles: dict[PackageFile, list[Conflict | str]] = {}  # by torch; a name is a project with no wheel
        self._refusals: list[Unsolvable] = []
        self._offered: set[str] = set()  # the projects that had a wheel to try beside some torch
        self._met_later: dict[str, SpecifierSet] = {}  # the projects that a prebuilt wheel requires in its turn
        self._unlinked: list[Conflict] = []  # those of prebuilt wheels that are in no refusal
        self.second_best: Solution | None = None  # one that gives up a side module, or a release that needs a wheel

    def _is_covered(self, name: str) -> bool:
        return name not in self._from_index and bool(self._shortlists.publishers.rules_for(name))

    def newest(self, effort: Effort) -> Solution | None:
        """The solution beside the best torch that has one. The earlier lock's torch is given every chance."""
        pin = self._setting.problem.pins.get(TORCH)
        for position, torch in enumerate(self._torches):
            is_kept = torch and pin and torch.version == pin.version
            efforts = (_HASTY, _NEIGHBOURS, _THOROUGH) if is_kept else (_HASTY, effort)
            if solution := next(filter(None, (self._beside(torch, one) for one in efforts)), None):
                # The pages of other minor versions of CUDA are many, so they are read only from here upwards.
                for newer in reversed(self._torches[:position]):
                    if not (better := self._beside(newer, _NEIGHBOURS)):
                        break
                    solution = better
                return self._with_move(solution)
        return None

    @cached_property
    def _specifiers(self) -> dict[str, SpecifierSet]:
        finder = self._finder(None, _HASTY)
        return {name: finder.specifier([need for need, _ in needs]) for name, needs in self._wanted.items()}

    @cached_property
    def _torches(self) -> Sequence[PackageFile | None]:
        """The files of torch that the user allows, from pip's choice downwards. Only None, if torch plays no part."""
        if not any(self._shortlists.depends_on_torch(name, specifier) for name, specifier in self._specifiers.items()):
            return [None]
        stated = [root for root in self._survey.roots if root.name == TORCH]
        files = list(self._survey.matches([Requirement(TORCH), *stated]))
        chosen, pin = self._surveyed.files.get(TORCH), self._setting.problem.pins.get(TORCH)
        if chosen and chosen not in files:  # a package requires it by its URL, or admits a pre-release
            files.insert(0, chosen)
        if chosen and not (pin and pin.version == chosen.version):
            files.sort(key=lambda file: (file != chosen, file.version > chosen.version))
        return files or [None]

    def _finder(self, torch: TorchBuild | None, effort: Effort) -> PrebuiltFinder:
        setting, problem = self._setting, self._setting.problem

        def shortlist(name: str, specifier: SpecifierSet) -> list[PackageFile]:
            wheels = self._shortlists.wheels(name, specifier, torch, effort)
            if wheels:
                self._offered.add(name)
            elif name not in self._wanted:
                self._met_later.setdefault(name, specifier)
            return wheels

        source = PrebuiltSource(setting.repository, problem, self._is_covered, shortlist, self._why_none)
        if torch and len(self._torches) > 1:
            line = UserRequirement(
                Pep508Requirement(f"{TORCH}==={torch.file.version}"), "the choice of prebuilt wheels"
            )
            problem = replace(problem, constraints=[*problem.constraints, line])
        return PrebuiltFinder(problem, source, setting.limits, setting.reporter)

    def _beside(self, torch: PackageFile | None, effort: Effort) -> Solution | None:
        """The solution with one torch, if every project has a wheel that links against it."""
        finder = self._finder(self._shortlists.torch_build(torch) if torch else None, effort)
        needs = {name: [need for need, _ in pairs] for name, pairs in self._wanted.items()}
        files = {name: tuple(finder.matches(needs[name], every_file=True)) for name in needs}
        self._offered.update(name for name in files if files[name])
        obstacles = self._obstacles.setdefault(torch, []) if torch else []
        if lacking := [name for name in files if not files[name]]:
            if lacking[0] not in obstacles:
                _log.info("%s: no prebuilt wheel of %s to try", torch or "any torch", listed(lacking))
            obstacles += lacking
            return None
        key = torch, *files.values()
        if key not in self._outcomes:
            conflicts = next(filter(None, (self._all_fail(wheels, torch) for wheels in files.values())), [])
            self._unlinked += conflicts
            obstacles += conflicts
            self._outcomes[key] = None if conflicts else self._solve(finder, obstacles)
        return self._outcomes[key]

    def _all_fail(self, wheels: Sequence[PackageFile], torch: PackageFile | None) -> list[Conflict]:
        """The conflicts of some prebuilt wheels with a torch, if each has one. That spares reading CUDA's wheels."""
        linker, found = self._setting.linker, []
        for wheel in wheels:
            if not (linker and torch and wheel in self._shortlists.pages):
                return []
            if not (faults := tuple(f for f in linker.pair(wheel, torch, ()) if self._is_ruinous(f, wheel))):
                return []
            found.append(Conflict((wheel, torch), faults))
        return found

    def _solve(self, finder: PrebuiltFinder, obstacles: list[Conflict | str]) -> Solution | None:
        """A solution that gives nothing up for the sake of its torch. What prevents one is added to `obstacles`."""
        is_only_torch = len(self._torches) == 1
        try:
            solution = solve_with(finder, self._setting.linker, self._hints and self._torches == [None])
        except Unsolvable as refusal:
            if not (self._wanted or self._met_later):
                raise
            if refusal.projects.isdisjoint([*self._wanted, *self._met_later]):
                self._check_the_rest()
            self._refusals.append(refusal)
            obstacles += refusal.conflicts
            return None
        files = solution.selection.files
        lost = [_conflict(fault, files) for fault in solution.report.faults if self._is_lost_to_torch(fault)]
        if prebuilt := [conflict for conflict in lost if self._is_ruinous(conflict.faults[0], conflict.files[0])]:
            self._unlinked += prebuilt
        elif is_only_torch or (not lost and files.keys() >= self._wanted.keys()):
            return solution
        else:
            self.second_best = self.second_best or solution
        obstacles += lost
        return None

    def _is_lost_to_torch(self, fault: Fault) -> bool:
        is_about_torch = TORCH in fault.providers or fault.basis == "gpu"
        return is_about_torch and not is_allowed(fault, self._setting.problem.allow_unlinked)

    def _is_ruinous(self, fault: Fault, file: PackageFile) -> bool:
        """Whether a fault leaves a prebuilt wheel of no use. mmcv imports without its ops, and is wanted for them."""
        linker = self._setting.linker
        is_lost = file in self._shortlists.pages and self._is_lost_to_torch(fault)
        return is_lost and linker is not None and linker.import_role(file, fault.root) != "side"

    @cached_method
    def _check_the_rest(self) -> None:
        """Raise Unsolvable if the other projects have no solution by themselves, beside any torch."""
        solve_with(self._survey, self._setting.linker, self._hints)

    def _with_move(self, solution: Solution) -> Solution:
        """A solution, with the reason that it does not have the first torch."""
        files, first = solution.selection.files, self._torches[0]
        if first is None or files.get(TORCH, first) == first:
            return solution
        # The best reason is about a project that also rules out the release before the chosen one.
        before = self._torches[self._torches.index(files[TORCH]) - 1] if files[TORCH] in self._torches else first
        holders = {conflict.files[0].name for conflict in self._conflicts(before or first, files)}
        conflicts = sorted(self._conflicts(first, files), key=lambda conflict: conflict.files[0].name not in holders)
        return replace(solution, moves={**solution.moves, TORCH: Move(first, conflicts[0])}) if conflicts else solution

    def _conflicts(self, torch: PackageFile, files: Mapping[str, PackageFile]) -> Iterator[Conflict]:
        """What a torch failed on, as far as it is about projects of a solution."""
        for obstacle in self._obstacles.get(torch, ()):
            if isinstance(obstacle, Conflict):
                if torch in obstacle.files and all(file.name in files for file in obstacle.files):
                    yield obstacle
            elif obstacle in files:
                fault = Fault(obstacle, "", obstacle, (obstacle, TORCH), (TORCH,), cause=Cause.NO_PREBUILT())
                yield Conflict((files[obstacle], torch), (fault,))

    def without_any_wheel(self) -> dict[str, Remark]:
        """The projects whose pages have nothing for the target's platform, for any torch or Python."""
        needed = self._met_later | self._specifiers
        reasons = {name: self._why_none(name, needed[name]) for name in needed.keys() - self._offered}
        return {name: why for name, why in sorted(reasons.items()) if why.kind is Rejection.NO_PAGE}

    def hardest(self) -> dict[str, Remark]:
        """The project to do without first: one that never had a wheel to try, or else one in a refusal."""
        blamed = {name for refusal in self._refusals for name in refusal.projects}
        blamed.update(conflict.files[0].name for conflict in self._unlinked)
        needed = self._met_later | self._specifiers
        names = sorted(needed, key=lambda name: (name in self._offered, name not in blamed))
        return {name: self._why_none(name, needed[name]) for name in names[:1]}

    def _why_none(self, name: str, specifier: SpecifierSet) -> Remark:
        if available := self._shortlists.available(name, specifier):
            return Rejection.NO_PREBUILT(name=name, available=available)
        return Rejection.NO_PAGE(name=name)

    def refusal(self) -> Unsolvable:
        """Why there is no solution, with the torches and Pythons for which each project has wheels."""
        never = [name for name in self._wanted if name not in self._offered]
        if self._refusals:
            refusal = self._refusals[0]
        else:
            name = self._unlinked[0].files[0].name if self._unlinked else next(iter(never or self._wanted))
            learned = LearnedConflicts(judge_or_none(self._setting.linker), self._finder(None, _HASTY))
            learned.conflicts += self._unlinked
            refusal = Unsolvable(Impossible(DeadEnd(frozenset(), self._wanted[name][:1], self._unlinked)), learned)
        names = never or list(self._wanted)
        is_told = not self._refusals and not self._unlinked
        refusal.remarks = [self._why_none(name, self._specifiers[name]) for name in names[is_told:]]
        refusal.also_blamed = {*names, *(torch.name for torch in self._torches if torch)}
        refusal.from_source = [name for name in names if self._setting.repository.versions(name)]
        return refusal


def _conflict(fault: Fault, files: Mapping[str, PackageFile]) -> Conflict:
    return Conflict(tuple(files[name] for name in fault.involved), (fault,))
