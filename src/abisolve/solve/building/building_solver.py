"""The strategy that compiles a solution's sources against its other files, and solves again with the wheels.

A source that does not compile against a provider, or whose wheel does not link, rules out that provider's series.
Each try takes minutes, so there are few, and none where no other version could help.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from abisolve.data.project_names import BUILD_MODULES
from abisolve.environment.building.compilers import Tools
from abisolve.environment.building.isolation import Additions
from abisolve.environment.building.steps import BuildError
from abisolve.environment.install.installer import Installer
from abisolve.model.errors import AccessError, InputError, Refusal
from abisolve.model.faults import Fault
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Cause, Notice
from abisolve.model.requires_dist import requirements_of
from abisolve.resolve.problem import Conflict, Move
from abisolve.solve.building.other_providers import Failure, ranges_to_try
from abisolve.solve.building.providers import Providers, absent_frameworks, owners, providers_of
from abisolve.solve.building.wheel_builds import WheelBuilds
from abisolve.solve.limits import Limits, Range, release_of
from abisolve.solve.solver import Solved, or_raise
from abisolve.solve.strategy_refusals import NotBuilt
from abisolve.util.graphs import reachable
from abisolve.util.words import listed

_log = logging.getLogger("abisolve.build")
_MAX_FAILURES = 3  # of one project


class BuildingSolver:
    """The `Solver` whose solutions have built wheels in place of sources. It serves the request that gave `first`."""

    def __init__(self, first: Solved) -> None:
        self._first, self.builds = first, WheelBuilds(first)
        self._missed: dict[str, set[str]] = defaultdict(set)  # by project, the modules that its build lacked

    def solve(self, limits: Limits, hints: bool = False) -> Solved | Refusal:
        outcome = self._first.solver.solve(limits, hints)
        return self.with_wheels(outcome, limits) if isinstance(outcome, Solved) else outcome

    def with_wheels(self, solved: Solved, limits: Limits) -> Solved | Refusal:
        """A solution that was found within some limits, with its sources built."""
        try:
            solved = _Search(self, solved, limits).run()
        except Refusal as refusal:
            return refusal
        kept = [notice for notice in self._first.notices if notice not in solved.notices]
        return solved._replace(solver=self, notices=(*kept, *solved.notices))

    def providers(self, source: PackageFile, solved: Solved) -> Providers:
        return providers_of(source.name, self.builds.needs(source), self._missed[source.name], solved)

    def absent(self, source: PackageFile, solved: Solved) -> list[str]:
        return absent_frameworks(self.builds.needs(source), self._missed[source.name], solved)

    def can_supply(self, source: PackageFile, module: str, solved: Solved) -> bool:
        """Whether a module that a build lacked is one that its next build will get."""
        is_known = owners(module, solved) or module in BUILD_MODULES or solved.target.rules.framework_of(module)
        if not is_known or module in self._missed[source.name]:
            return False
        self._missed[source.name].add(module)
        return True

    def refuse_other_machine(self, solved: Solved) -> None:
        """Raise InputError if a solution has a source of which no wheel is kept, and none can be built here."""
        for source in solved.to_build() if self.builds.python is None else ():
            if not self.builds.find(source, self.providers(source, solved), solved):
                raise self.other_machine(source)

    def other_machine(self, source: PackageFile) -> InputError:
        target = self._first.target.interpreter
        advice = "lock on such a machine, name that Python with --python, or leave it to the installer with --no-build"
        return InputError(f"cannot build {source} for {target}: there is no such Python on this machine; {advice}")


def serve(installer: Installer, solved: Solved) -> None:
    """Have an installer build a solution's editables against its other files, and fetch nothing a second time."""
    solver = solved.solver if isinstance(solved.solver, BuildingSolver) else BuildingSolver(solved)
    builds = solver.builds

    def against(source: PackageFile) -> tuple[Additions, Tools]:
        providers = solver.providers(source, solved)
        tools = builds.tools(source, providers, solved)
        return builds.additions(source, providers, solved), tools

    installer.against = against
    installer.share_downloads(builds.installer)


class _Search:
    """The builds and the solves for one set of limits. Each step ends in a new `solved`."""

    def __init__(self, solver: BuildingSolver, solved: Solved, limits: Limits) -> None:
        self._solver, self._builds, self._solved, self._limits = solver, solver.builds, solved, limits
        self._wheels: dict[PackageFile, PackageFile] = {}  # by source
        self._failures: list[Failure] = []
        self._moves: dict[str, Move] = {}
        self._put_off: list[PackageFile] = []  # they lacked a module, which another source may turn out to have
        self._unbuilt: list[PackageFile] = []  # in a dry run
        self._narrowed: Counter[str] = Counter()

    def run(self) -> Solved:
        while sources := [source for source in self._solved.to_build() if source not in self._unbuilt]:
            source = sources[0]
            try:
                absent = [
                    (source.name, name) for source in sources for name in self._solver.absent(source, self._solved)
                ]
                if absent := [pair for pair in absent if pair not in self._limits.undeclared]:
                    self._start_again(self._limits._replace(undeclared=(*self._limits.undeclared, *absent)))
                    continue
                source = min(sources, key=lambda one: self._turn(one, sources))
                self._build(source, sources)
            except BuildError as error:
                self._after_error(source, error, sources)
        solved = self._solved
        moves = {name: move for name, move in self._moves.items() if solved.files.get(name, move.before) != move.before}
        notices = [Notice.NOT_BUILT_YET(files=tuple(map(str, self._unbuilt)))] if self._unbuilt else []
        solution = replace(solved.solution, moves={**solved.solution.moves, **moves})
        return solved._replace(solution=solution, notices=(*solved.notices, *notices))

    def _turn(self, source: PackageFile, sources: Sequence[PackageFile]) -> tuple[bool, bool, int]:
        """A key by which a source comes after those that its build may need."""
        given = self._solver.providers(source, self._solved).given
        waiting, requires = {one.name for one in sources} - {source.name}, self._solved.solution.selection.requires
        needed = reachable([source.name], requires) & waiting
        return source in self._put_off, bool(reachable(given, requires) & waiting), len(needed)

    def _build(self, source: PackageFile, sources: Sequence[PackageFile]) -> None:
        solved, builds = self._solved, self._builds
        providers = self._solver.providers(source, solved)
        if wheel := builds.find(source, providers, solved):
            self._take(source, wheel, providers)
        elif builds.python is None:
            raise self._solver.other_machine(source)
        elif solved.inputs.request.dry_run:
            self._unbuilt.append(source)
        else:
            for other in sources:  # what would fail in any case is not found out after an hour's work on another
                try:
                    builds.tools(other, self._solver.providers(other, solved), solved)
                except BuildError as error:
                    self._after_error(other, error, sources)
                    return
            if providers.against:
                _log.info("%s is built against %s", source, listed([str(solved.files[n]) for n in providers.against]))
            self._take(source, builds.build(source, providers, solved), providers)

    def _take(self, source: PackageFile, wheel: PackageFile, providers: Providers) -> None:
        """Solve with a wheel in place of its source. What any wheel was built against stays."""
        solved, wheels = self._solved, {**self._wheels, source: wheel}
        files = [file for one in wheels.values() if one.built for file in (one.built.source, *one.built.against)]
        held = {file.name: file.built.source if file.built else file for file in files}
        overridden = {line.requirement.name for line in solved.problem.overrides}
        for need in requirements_of(solved.repository.metadata(wheel), (), solved.target.markers):
            is_unmet = need.name in held and not need.specifier.contains(solved.files[need.name].version, True)
            if is_unmet and need.name not in overridden and self._narrowed[source.name] < _MAX_FAILURES:
                self._narrowed[source.name] += 1
                narrower = Range(need.name, str(need.specifier), f"the wheel that was built of {source}")
                self._start_again(self._limits._replace(ranges=(*self._limits.ranges, narrower)))
                return
        releases = {name: frozenset([release_of(file.version)]) for name, file in held.items()}
        limits = self._limits._replace(built=wheels, releases={**self._limits.releases, **releases})
        outcome = solved.solver.solve(limits)
        if isinstance(outcome, Solved):
            lost = [f for f in outcome.assessment.lost if f.is_native and set(f.providers) & set(providers.against)]
            faults = [fault for fault in (*outcome.assessment.errors, *lost) if fault.package == source.name]
        elif not (faults := [fault for fault in outcome.faults if fault.package == source.name]):
            raise outcome
        if isinstance(outcome, Solved) and not faults:
            self._moves = {**solved.solution.moves, **self._moves}
            self._solved, self._wheels = outcome, wheels
            return
        # It may link against a project that none of its files names, and that its build took from elsewhere.
        unseen = {name for fault in faults for name in fault.providers} - {source.name, *providers.given}
        if not [name for name in sorted(unseen) if self._solver.can_supply(source, name, solved)]:
            self._move_on(Failure(source, providers, solved, faults=faults))

    def _after_error(self, source: PackageFile, error: BuildError, sources: Sequence[PackageFile]) -> None:
        if error.kind == "module":
            if self._solver.can_supply(source, error.subject, self._solved):
                return
            if len(sources) > 1 and source not in self._put_off:
                self._put_off.append(source)
                return
            error.hint = f"its build imports {error.subject}: add the project that has it to the requirements"
        if error.kind == "network":
            raise AccessError(error.message(str(source)))
        if error.kind not in ("compile", "header", "cuda"):
            raise NotBuilt(source, error.message(str(source)))
        self._move_on(Failure(source, self._solver.providers(source, self._solved), self._solved, error))

    def _move_on(self, failure: Failure) -> None:
        """Solve without the provider that a failure is put down to. Raise NotBuilt if that is of no use."""
        self._failures.append(failure)
        earlier = [one for one in self._failures if one.source.name == failure.source.name]
        for name, specifier in ranges_to_try(earlier) if len(earlier) < _MAX_FAILURES else ():
            narrower = Range(name, specifier, f"the build of {failure.source}")
            limits = self._limits._replace(ranges=(*self._limits.ranges, narrower))
            outcome = self._solve(limits._replace(earlier=self._solved.files))
            failed = [None, *(one.solved.files.get(name) for one in earlier)]
            is_new = isinstance(outcome, Solved) and outcome.files.get(name) not in failed
            if isinstance(outcome, Solved) and is_new and failure.may_be_mended_by(name, outcome):
                before = failure.solved.files[name]
                _log.info("%s fails against %s; trying %s", failure.source, before, outcome.files[name])
                self._moves.setdefault(name, Move(before, Conflict((failure.source, before), _faults(failure, name))))
                self._solved, self._limits, self._wheels = outcome, limits, {}
                return
        first, tried = earlier[0], [one.against for one in earlier]
        text = first.error.message(str(first.source)) if first.error else None
        inputs = first.solved.inputs
        may_see_more = bool(inputs.keeping and first.faults and not inputs.request.settings.no_build_isolation)
        raise NotBuilt(first.source, text, first.faults, first.solved.assessment.versions, tried, may_see_more)

    def _start_again(self, limits: Limits) -> None:
        """Solve under new limits. The wheels that still fit are found in the cache."""
        self._solved = or_raise(self._solve(limits))
        self._limits, self._wheels, self._unbuilt = limits, {}, []

    def _solve(self, limits: Limits) -> Solved | Refusal:
        """A solution with no error. What is yet to be built is no doubt for `--strict`."""
        outcome = self._solved.solver.solve(limits)
        return outcome.proved() if isinstance(outcome, Solved) and outcome.assessment.errors else outcome


def _faults(failure: Failure, provider: str) -> tuple[Fault, ...]:
    """A failure in the form from which the lock's note is made."""
    name = failure.source.name
    cuda = failure.error.cuda if failure.error else None
    cause = Cause.DOES_NOT_COMPILE(provider=str(failure.solved.files[provider]), cuda=str(cuda or ""))
    return tuple(failure.faults) or (Fault(name, "", "its source", (name, provider), (provider,), cause=cause),)
