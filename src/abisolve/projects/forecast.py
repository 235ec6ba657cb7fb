"""What a manager would lock if every pin could move, as after `uv lock -U`. abisolve's solver stands in for it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.files.inputs.locations import index_key
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile
from abisolve.index.pip_settings import default_index
from abisolve.index.sources import Route, Sources
from abisolve.managers.base import Stated
from abisolve.model.bounds import PREBUILT, PREBUILT_FROM, Bound
from abisolve.model.errors import Refusal
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name
from abisolve.model.lock import Asked, LockedPin, StoredLock
from abisolve.model.metadata_overrides import project_of
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Doubt
from abisolve.model.request import LockRequest
from abisolve.model.requires_dist import EXTRA_TEST
from abisolve.model.target import Target
from abisolve.projects.project import LockedEnvironment, Project, name_of
from abisolve.solve.checking.pinned_files import PinnedFiles, assess_pinned, routes_of
from abisolve.solve.limits import Limits, Range
from abisolve.solve.request_inputs import Inputs
from abisolve.solve.solver import Solved, or_raise
from abisolve.solve.strategy import best_solution

_PLACE = "the project's lock"  # where a refusal says that a bound comes from


class Forecast:
    """Solves for one environment of a project, under bounds that are not in its manifest."""

    def __init__(
        self, project: Project, locked: LockedEnvironment, without: Sequence[Bound] = (), stated: Stated | None = None
    ) -> None:
        """`without` are bounds in the manifest that are to be left out. `stated` takes the manifest's place."""
        self.project, self._manifest, pinned = project, project.manager.manifest, locked.pinned
        self._given, self._conda = stated or project.stated(pinned.combination)
        add_indexes(self._given, pinned.stored)
        self._sources = project.sources.with_files(self._given.options, self._given.routes)
        # A manager has built what it had to. Doing so again would take minutes, and run the package's code.
        stored = [bound for bound in project.manager.bounds() if bound.url and bound.environment == locked.name]
        prebuilt = {bound.name: Metadata(bound.name, "0", None, bound.requires, ()) for bound in stored}
        wheels = {name for name, file in pinned.files.items() if file.is_wheel and name not in prebuilt}
        self._sources.only_binary |= wheels - self._sources.no_binary
        self._sources.stated, amendments = prebuilt | _stated_metadata(pinned), self._given.amendments
        # What uv is told of such a project's sdist does not hold for its wheels.
        entries = tuple(entry for entry in amendments.stated if entry.version or entry.name not in prebuilt)
        self._sources.amendments = self._given.amendments = amendments._replace(stated=entries)
        # A source is a limit, and never a reason to install its project.
        urls = {bound.url for bound in stored}
        for lines in (self._given.requirements, self._given.constraints):
            lines[:] = [line for line in lines if line.requirement.url not in urls]
        target = project.manager.target_tag(project.target.interpreter)
        self._wheels = [bound for bound in stored if bound.target == target and bound not in without]
        for bound in without:
            if bound.environment == locked.name and not bound.url:
                self._leave_out(bound)
        if self._conda and any(pin.name == "python" for pin in pinned.stored.conda):
            # Bounds are for the Python that is locked. On another, the wheels are others too.
            python = CondaSpec(f"python {pinned.target.markers['python_version']}.*", str(self._manifest))
            self._conda = self._conda._replace(constraints=[*self._conda.constraints, python])

    def by_versions(self, bounds: Sequence[Bound], pins: Mapping[str, LockedPin] | None = None) -> Solved:
        """What the manager would lock by metadata alone, with the judgment of its links. `pins` are preferred."""
        unchecked = replace(self.project.target, host=None, unchecked=Doubt.NO_ABI())
        solved = self._solve(bounds, unchecked, pins or {}, replaces_conda=self.project.manager.pip_replaces_conda)
        assessment = assess_pinned(pinned := self.as_pinned(solved))
        solution = replace(solved.solution, report=assessment.report)
        return solved._replace(target=pinned.target, solution=solution, assessment=assessment)

    def as_pinned(self, solved: Solved) -> PinnedFiles:
        """A solution as a lock's files."""
        target, requires = self.project.target, {}
        if solved.conda:
            from abisolve.solve.conda.prefix import Prefix  # most projects need none of conda's code

            files = (package.file for package in solved.conda.prefix.packages.values())
            prefix = Prefix(self.project.session, target, files)
            target = prefix.target
            requires = {name: needs for name, needs in prefix.requires.items() if solved.files[name].is_conda}
        graph = {"": solved.problem.requested, **solved.solution.selection.requires}
        stored = StoredLock(asked=[Asked(user, name) for user, names in graph.items() for name in names])
        return PinnedFiles(target, solved.repository, solved.files, self.project.given_up, requires, stored)

    def linking(self, bounds: Sequence[Bound]) -> Solved:
        """The newest solution that links. Raise a Refusal if there is none."""
        try:
            return self._solve(bounds, self.project.target, {})
        except Refusal:  # the pip section may want a release that conda cannot have
            if self.project.manager.pip_replaces_conda:
                with suppress(Refusal):
                    return self._solve(bounds, self.project.target, {}, replaces_conda=True)
            raise

    def with_prebuilt(self, bounds: Sequence[Bound], tags: Collection[str]) -> Solved:
        """As `linking`, with the wheels on the pages that some tags allow."""
        names = sorted(tag.removeprefix(PREBUILT_FROM) for tag in tags if tag != PREBUILT)
        settings = replace(self._sources.settings, prebuilt=PREBUILT in tags or None, prebuilt_from=names)
        # A lock names the index of every package. The main one does not make a project private.
        usual = set(map(index_key, [default_index(), *self._sources.indexes[:1]]))
        routes = [route for route in self._sources.routes if not (route.project and index_key(route.url) in usual)]
        return self._solve(bounds, self.project.target, {}, replace(self._sources, settings=settings, routes=routes))

    def releases_after(self, file: PackageFile, solved: Solved) -> list[str]:
        """The versions above a file's that the manager could take, oldest first."""
        if file.is_conda and self._conda:
            from abisolve.solve.conda_and_pip import channels_of  # as in `as_pinned`

            channels = channels_of(self.project.session, solved.inputs, self.project.target)
            records = channels.matching(CondaSpec(f"{name_of(file)} >{file.release}", str(self._manifest)))
            return [record.version for record in reversed(records)]
        repository, found = solved.repository, []
        for version in sorted(repository.versions(file.name)):
            if version > file.version and version.public != file.version.public:
                # A release with no file for this target counts: the manager locks for every platform.
                files = repository.files(file.name, version)
                is_yanked = files and files[0].yanked is not None
                if not is_yanked and (file.version.is_prerelease or not version.is_prerelease):
                    found.append(version.public)
        return found

    def _solve(
        self,
        bounds: Sequence[Bound],
        target: Target,
        pins: Mapping[str, LockedPin],
        sources: Sources | None = None,
        replaces_conda: bool = False,
    ) -> Solved:
        sources = sources or self._sources
        request = LockRequest(sources=[self._manifest], settings=sources.settings)
        wheels = [Requirement(f"{bound.name} @ {bound.url}") for bound in (*self._wheels, *bounds) if bound.url]
        lines = [RequirementLine(wheel, _PLACE, _PLACE) for wheel in wheels]
        given = replace(self._given, constraints=[*self._given.constraints, *lines])
        compiled = None if self.project.manager.has_locked else ()  # then old pins with no wheels are refused at once
        inputs = Inputs(request, given, sources, pins, environment_file=self._conda, compiled=compiled)
        limits = (bound for bound in bounds if not bound.url)
        ranges = [Range(bound.name, bound.specifier, _PLACE, bound.is_conda, bound.is_dependency) for bound in limits]
        within = Limits(ranges, keeps_sdists=True, replaces_conda=replaces_conda)
        return or_raise(best_solution(self.project.session, inputs, target, within))

    def _leave_out(self, bound: Bound) -> None:
        """Take one line that says the same as a bound out of the request. The user may have written another."""
        if bound.is_conda and self._conda:
            constraints, specs = list(self._conda.constraints), list(self._conda.specs)
            self._conda = self._conda._replace(constraints=constraints, specs=specs)
            for texts in (constraints, specs):
                with suppress(ValueError):
                    del texts[[spec.text.replace(" ", "") for spec in texts].index(bound.name + bound.specifier)]
                    break
            return
        for lines in ([] if bound.is_dependency else self._given.constraints, self._given.requirements):
            for position, line in enumerate(lines):
                if _says(bound, line):
                    del lines[position]
                    return


def add_indexes(given: RequirementsFile, lock: StoredLock) -> None:
    """Take each package from the index that the lock has for it. Only the manager's settings may name that index."""
    flat = [route.url for route in given.routes if route.is_flat]
    flat += [option.value for option in given.options if option.name == "--find-links"]
    routes = [route for route in routes_of(lock) if index_key(route.url) not in map(index_key, flat)]
    given.routes[:0] = routes
    given.routes += [Route(url, is_last=True) for url, _ in Counter(route.url for route in routes).most_common()]


def _stated_metadata(locked: PinnedFiles) -> dict[str, Metadata]:
    """What a lock says of its sdists and source trees."""
    pins = {pin.name: pin for pin in locked.stored.pins}

    def requires(pin: LockedPin, seen: frozenset[str]) -> Iterator[str]:
        """No index has a source tree that another requires, so the tree's requirements take its place."""
        for text in pin.requires:
            other = pins.get(project_of(text))
            if other is None or other.name in locked.lacking or not locked.files[other.name].is_tree:
                yield text
            elif other.name not in seen:
                yield from requires(other, seen | {other.name})

    def metadata(pin: LockedPin) -> Metadata:
        lines = tuple(requires(pin, frozenset([pin.name])))
        extras = {extra for text in lines for _, extra in EXTRA_TEST.findall(text)}
        return Metadata(pin.name, pin.version or "0", None, lines, tuple(sorted(extras)))

    return {name: metadata(pin) for name, pin in pins.items() if not locked.files[name].is_wheel}


def _says(bound: Bound, line: RequirementLine) -> bool:
    requirement = line.requirement
    if normal_name(requirement.name) != bound.name:
        return False
    try:
        return requirement.specifier == SpecifierSet(bound.specifier)
    except ValueError:  # the user has changed it, in the manager's own syntax
        return True
