"""The search for conda packages on top of which the wheels link: solve conda's side, then the wheels, and repeat."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from abisolve.data.project_names import TORCH
from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.model.accelerators import labelled
from abisolve.model.errors import Refusal
from abisolve.model.facts import CondaInfo
from abisolve.model.filenames import CONDA_PREFIX, normal_name, split_conda_filename
from abisolve.model.lock import NoteKind
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Circumstance, Notice
from abisolve.model.request import Settings
from abisolve.model.target import Target
from abisolve.model.urls import filename_of
from abisolve.packages.conda_facts import conda_file
from abisolve.packages.session import Session
from abisolve.resolve.problem import Conflict, Move, Pin
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.solve.conda.channels import Channels, virtual_packages
from abisolve.solve.conda.older_versions import bans_for, is_minor
from abisolve.solve.conda.prefix import CondaSide, Prefix
from abisolve.solve.conda.records import CondaRequest
from abisolve.solve.conda_builds import (
    conda_spec,
    is_particular,
    left_to_pip,
    match_spec,
)
from abisolve.solve.lacking_toolkit import ToolkitSolver
from abisolve.solve.limits import Limits, Range
from abisolve.solve.request_inputs import Inputs, upgrades
from abisolve.solve.solver import Solved, WheelSolver, or_raise
from abisolve.solve.strategy_refusals import NoCondaSolution
from abisolve.targets.gpu import newest_cuda
from abisolve.targets.gpu_detection import detected
from abisolve.util.graphs import reachable

# Each try can be a large download.
MAX_TRIES = 24
_TRIES_FOR_A_SIDE_MODULE = 4


class Step(NamedTuple):
    """A request to the conda solver, and the conflicts that led to it."""

    conda_request: CondaRequest
    causes: tuple[tuple[str, Conflict], ...] = ()  # by the conda package that was ruled out
    taken: tuple[tuple[str, Conflict], ...] = ()  # by the project that is taken from conda
    added: tuple[CondaSpec, ...] = ()  # the specs that take projects from conda
    built: tuple[CondaSpec, ...] = ()  # and those that take its builds in place of sdists

    @property
    def specs(self) -> tuple[CondaSpec, ...]:
        return self.conda_request.specs + self.added + self.built


class CondaSearch:
    """The search for one target's conda packages, within some limits."""

    def __init__(
        self, session: Session, inputs: Inputs, channels: Channels, target: Target, limits: Limits, hints: bool
    ) -> None:
        self._session, self._inputs, self._channels, self._target = session, inputs, channels, target
        self._limits, self._hints = limits, hints
        file = inputs.environment_file
        assert file is not None
        if inputs.given.requirements:
            session.from_the_file.add(CondaInfo)  # it says which projects need no wheel
        earlier = () if inputs.request.upgrade else inputs.earlier.items()
        self._start = Step(
            CondaRequest(
                tuple(file.specs),
                virtual_packages(target.interpreter.platform, _cuda(inputs.request.settings, target), file.system),
                before=inputs.sources.exclude_newer,
                kept=tuple(pin.artifacts[0].url for name, pin in earlier if name.startswith(CONDA_PREFIX)),
                limits=(*(spec.text for spec in file.constraints), *_match_specs(limits)),
            )
        )
        self.has_cuda = any(name == "__cuda" for name, *_ in self._start.conda_request.virtual)
        self._tries = 0  # how many are left
        self._met_side_module = self._may_lose_modules = False
        if inputs.upgraded:
            self._start = self._upgraded(self.side(self._start))
        self.last = self._start  # the step of the latest solution

    def _upgraded(self, side: CondaSide) -> Step:
        """The first step, without the pins that -P names. It may name a conda package, or the project in one."""
        conda_request = self._start.conda_request
        for line in upgrades(self._inputs.request):
            name = normal_name(line.requirement.name)
            namesakes = (other for other in side.prefix.names if normal_name(other) == name)
            if package := side.prefix.conda_names.get(name) or next(namesakes, None):
                kept = tuple(url for url in conda_request.kept if _conda_name(url) != package)
                limit = match_spec(package, line.requirement.specifier)
                conda_request = conda_request._replace(kept=kept).limited(limit)
        return Step(conda_request)

    def linked(self) -> Solved:
        """The first solution that links. Raise a Refusal if there is none."""
        self._met_side_module = False
        if found := self._as_before():
            return found
        first = self.side(self._start)
        # A side module is given up only once other conda packages have failed to save it.
        for may_lose_modules in (False, True):
            self._may_lose_modules = may_lose_modules
            try:
                return self._on_top(first, self._start, may_lose_modules=may_lose_modules)
            except Unsolvable as refusal:
                failure = refusal
            self._tries = MAX_TRIES
            if found := self._search(self._start, first, failure):
                return found
            if not self._met_side_module:
                break
        is_spent, self._tries = self._tries <= 0, MAX_TRIES
        # A project comes from conda only where no wheel of it can link.
        for step in self._from_conda(failure):
            if found := self._attempt(step):
                return (found.conda and self._with_wheels_again(step, found.conda)) or found
        raise NoCondaSolution(failure, MAX_TRIES if is_spent else None)

    def linked_from(self, step: Step, earlier: Mapping[str, PackageFile]) -> Solved | None:
        """The first solution that a step leads to, in which none of the `earlier` wheels gives way to an sdist."""
        limits, self._limits = self._limits, self._limits._replace(earlier={**earlier, **self._limits.earlier})
        found, self._met_side_module = None, False
        for may_lose_modules in (False, True):
            self._may_lose_modules, self._tries = may_lose_modules, MAX_TRIES
            if (found := self._attempt(step)) or not self._met_side_module:
                break
        self._limits = limits
        return found

    def _as_before(self) -> Solved | None:
        """The earlier lock's conda packages, where they still serve and the file alone would not lead to them.

        Its notes tell which were taken in place of wheels or sdists, and which side modules were given up.
        """
        kept = self._start.conda_request.kept
        pins = [self._inputs.earlier[CONDA_PREFIX + _conda_name(url)] for url in kept]
        added, built = (
            tuple(CondaSpec(pin.name, "the earlier lock") for pin in pins if pin.subjects(kind))
            for kind in (NoteKind.TAKEN_FROM_CONDA, NoteKind.BUILT_BY_CONDA)
        )
        lost = set().union(*(pin.subjects(NoteKind.LOST) for pin in pins))
        if not (added or built or lost):
            return None
        step = self._start._replace(added=added, built=built)
        try:
            side = self.side(step)
            if not {record.filename for record in side.records} <= set(map(filename_of, kept)):
                return None
            solved = self._on_top(side, step, may_lose_modules=bool(lost))
        except Refusal:
            return None
        roots = solved.problem.requested
        needed = {side.prefix.conda_names.get(name) for name in reachable(roots, solved.solution.selection.requires)}
        upgraded = {side.prefix.conda_names.get(name) for name in solved.problem.upgraded}
        loses_no_more = {fault.root for fault in solved.assessment.lost if fault.package in side.prefix.files} <= lost
        is_unwanted = any(is_particular(side.prefix.names[name], self._inputs) for name in side.built)
        return solved if loses_no_more and not is_unwanted and side.taken | side.built <= needed - upgraded else None

    def _with_wheels_again(self, step: Step, side: CondaSide) -> Solved | None:
        """The wheels, on top of the packages that conda chose for its own builds of them, if they link there.

        conda's pandas 2.0.3 leads at once to NumPy 1, where ruling out NumPy 2 build by build runs out of tries.
        """
        conda_request = self._start.conda_request._replace(kept=tuple(record.url for record in side.records))
        causes = tuple((file.name, conflict) for _, conflict in step.taken for file in conflict.files if file.is_conda)
        again = Step(conda_request, causes)
        try:
            side = self.side(again)
            return self._on_top(side, again, may_lose_modules=self._may_lose_modules)
        except Refusal:
            return None

    def side(self, step: Step) -> CondaSide:
        """The packages that conda chooses for a step. Raise a Refusal if it has none."""
        records = self._channels.solve(step.conda_request._replace(specs=step.specs))
        files = (conda_file(record.url, record.sha256, record.size) for record in records)
        prefix = Prefix(self._session, self._target, files)
        # A package that holds no Python project only shares the wheel's name.
        taken = frozenset(spec.name for spec in step.added if prefix.packages[spec.name].projects)
        return CondaSide(records, prefix, self._channels, taken, frozenset(spec.name for spec in step.built))

    def _on_top(self, side: CondaSide, step: Step, *, may_lose_modules: bool) -> Solved:
        """The wheels on top of one set of conda packages. Raise Unsolvable if they do not link."""
        prefix, kept = side.prefix, set(map(filename_of, self._start.conda_request.kept))
        requires, ranges = dict(prefix.requires), list(self._limits.ranges)
        for package in sorted(side.taken | side.built):
            for need in left_to_pip(prefix, package):
                name, user = normal_name(need.name), prefix.names[package]
                requires[user] = [*requires[user], name]
                ranges += [Range(name, str(need.specifier), f"the metadata of {user}")] if need.specifier else []
        limits = self._limits._replace(
            ranges=ranges,
            pins={name: Pin(file.version) for name, file in prefix.files.items() if file.filename in kept},
            conda_files=prefix.files,
            conda_requires=requires,
            keeps_conda_modules=not may_lose_modules,
        )
        wheels = ToolkitSolver(self._session, self._inputs, prefix.target)
        solved = or_raise(wheels.solve(limits, hints=self._hints and step is self._start))
        moves = dict(solved.solution.moves)
        for name, conflict in (*step.causes, *step.taken):
            before = next(file for file in conflict.files if file.name == name)
            if solved.files.get(name, before) != before and name not in moves:
                moves[name] = Move(before, conflict)
        taken = (prefix.files[prefix.names[name]] for name in sorted(side.taken))
        notices = (*solved.notices, *(Notice.TAKEN_FROM_CONDA(file=file) for file in taken))
        named = {prefix.names.get(spec.name) for spec in step.conda_request.specs}
        by_pip = set(solved.problem.requested).difference(reachable(filter(None, named), prefix.requires))
        if built := sorted(prefix.names[name] for name in side.built):
            others = sorted(by_pip.intersection(reachable(built, prefix.requires)).difference(built))
            files, brought = ([str(prefix.files[name]) for name in names] for names in (built, others))
            notices += (Notice.BUILT_BY_CONDA(files=files, brought=brought),)
        self.last = step
        return solved._replace(solution=replace(solved.solution, moves=moves), notices=notices, conda=side)

    def _attempt(self, step: Step, before: Sequence[Conflict] = ()) -> Solved | None:
        """The solution of a step, or of one that it leads to. It is a way out of the conflicts from `before`."""
        try:
            side = self.side(step)
        except Refusal:
            return None
        self._tries -= 1
        try:
            self._refuse_again(side.prefix, before)
            return self._on_top(side, step, may_lose_modules=self._may_lose_modules)
        except Unsolvable as refusal:
            return self._search(step, side, refusal)

    def _refuse_again(self, prefix: Prefix, conflicts: Sequence[Conflict]) -> None:
        """Raise Unsolvable if some conflicts among conda's packages are still there, in a small part of an environment.

        That part is their packages and what those depend on. The others need not be read or judged.
        """
        files = [file for conflict in conflicts for file in conflict.files]
        if not files or not all(file.is_conda and file.name in prefix.files for file in files):
            return
        names = reachable((file.name for file in files), prefix.requires)
        if 2 * len(names) > len(prefix.files):
            return
        limits = Limits(
            conda_files={name: file for name, file in prefix.files.items() if name in names},
            conda_requires=prefix.requires,
            keeps_conda_modules=not self._may_lose_modules,
        )
        outcome = WheelSolver(self._session, self._inputs._replace(given=RequirementsFile()), prefix.target).solve(
            limits
        )
        if isinstance(outcome, Unsolvable) and _lacks(outcome.conflicts) == _lacks(conflicts):
            raise outcome

    def _search(self, step: Step, side: CondaSide, refusal: Unsolvable) -> Solved | None:
        """Try other conda packages, depth first, until a set links or no tries are left."""
        self._met_side_module |= refusal.only_side_modules
        if is_minor(refusal):
            self._tries = min(self._tries, _TRIES_FOR_A_SIDE_MODULE)
        changes = self._changes(step, side, refusal)
        while self._tries > 0 and (following := next(changes, None)):
            if found := self._attempt(following, refusal.conflicts):
                return found
        return None

    def _changes(self, step: Step, side: CondaSide, refusal: Unsolvable) -> Iterator[Step]:
        """Ways out of a failure, the best first: an extension stays, and what it links against moves."""
        conda_request, prefix = step.conda_request, side.prefix
        conflict = next((c for c in refusal.conflicts if any(file.is_conda for file in c.files)), None)
        if conflict and (file := _overwriter(conflict)):
            # Its copy is the older one, as in a package from before the library was split off into another.
            name, version, _ = split_conda_filename(file.filename)
            newer = conda_request.limited(f"{name} >{version}")
            yield step._replace(conda_request=newer, causes=(*step.causes, (file.name, conflict)))
        for file in reversed(conflict.files) if conflict else ():
            if file.is_conda and conflict:
                bans = bans_for(self._session, conda_request._replace(specs=step.specs), side, file, refusal)
                changed = conda_request._replace(banned=conda_request.banned | bans)
                yield step._replace(conda_request=changed, causes=(*step.causes, (file.name, conflict)))
        if not conflict and TORCH in refusal.also_blamed and (torch := prefix.files.get(TORCH)):
            # No publisher's page has a wheel for conda's torch.
            yield step._replace(conda_request=conda_request.limited(f"{prefix.conda_names[TORCH]} <{torch.release}"))
        for requirement in (*refusal.requirements, *refusal.finder.stated) if not conflict else ():
            present = prefix.files.get(requirement.name)
            if present and not requirement.file and not requirement.admits(present):
                limit = match_spec(prefix.conda_names[requirement.name], requirement.specifier)
                if limit not in conda_request.limits:
                    yield step._replace(conda_request=conda_request.limited(limit))

    def _from_conda(self, refusal: Unsolvable) -> Iterator[Step]:
        """Each failing project alone, then all of them. Whether it is the same project shows in its dist-info."""
        options = []
        for name, conflict in {c.files[0].name: c for c in reversed(refusal.conflicts) if c.files[0].source}.items():
            if spec := conda_spec(self._session, self._channels, name, refusal.finder.problem):
                options.append((spec, (name, conflict)))
        for spec, cause in options:
            yield self._start._replace(taken=(cause,), added=(spec,))
        if len(options) > 1:
            added, taken = zip(*options, strict=True)
            yield self._start._replace(taken=taken, added=added)


def _lacks(conflicts: Sequence[Conflict]) -> set[object]:
    """Which projects fail together, and for want of what, whatever their versions."""
    return {(fault.involved, fault.missing) for conflict in conflicts for fault in conflict.faults}


def _overwriter(conflict: Conflict) -> PackageFile | None:
    """The conda package that lacks something only because it has overwritten another's library, if there is one."""
    last, fault = conflict.files[-1], conflict.faults[0]
    is_overwrite = fault.condition is not None and fault.condition.kind is Circumstance.INSTALLED_LAST
    return last if is_overwrite and last.is_conda and fault.providers == (last.name,) else None


def _conda_name(url: str) -> str:
    return split_conda_filename(filename_of(url))[0]


def _match_specs(limits: Limits) -> Iterator[str]:
    """The limits on conda packages, in conda's syntax."""
    yield from (f"{limit.name} {limit.specifier}" for limit in limits.ranges if limit.is_conda)
    for name, releases in limits.releases.items():
        if name.startswith(CONDA_PREFIX) and releases:
            yield f"{name.removeprefix(CONDA_PREFIX)} {'|'.join(f'=={release}' for release in sorted(releases))}"


def _cuda(settings: Settings, target: Target) -> str | None:
    """The newest CUDA that the target can run, for conda's `__cuda`."""
    build = labelled(target.backend or "")
    if build and build.kind != "cuda":
        return None
    # A backend that is named without a driver may be meant for another machine than this one.
    follows_driver = build is None or settings.cuda_driver or settings.torch_backend in (None, "auto")
    by_driver = newest_cuda(target.gpu or detected()) if follows_driver else None
    return by_driver or (build and f"{build.major}.{build.minor}")
