"""A project that no manager locks. abisolve's solver says what its installer would take, and moves a file's pins."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from abisolve.data.project_names import INSTALLERS
from abisolve.files.inputs.applicable_lines import active
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile
from abisolve.files.lockfile.extras_and_groups import Combination
from abisolve.files.lockfile.requirements_txt import read_pins, read_requirements
from abisolve.managers.base import Stated
from abisolve.managers.plain.base import PlainManager
from abisolve.managers.plain.compiled import NewPin, repin
from abisolve.managers.plain.requirements import Pip
from abisolve.model.errors import InputError, Refusal
from abisolve.model.filenames import normal_name
from abisolve.model.lock import LockedPin, NoteKind, StoredLock
from abisolve.model.metadata_overrides import project_of
from abisolve.model.open_markers import may_hold
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Notice
from abisolve.model.request import LockRequest
from abisolve.model.requires_dist import is_exact
from abisolve.model.target import subdir_of
from abisolve.model.urls import is_url, with_slashes
from abisolve.packages.repository import archive_of
from abisolve.projects.forecast import Forecast
from abisolve.projects.project import SOME_RELEASE, LockedEnvironment, Project
from abisolve.solve.checking.pinned_files import PinnedFiles
from abisolve.solve.request_inputs import read_request_files, requirements_reader
from abisolve.solve.solver import Solved
from abisolve.util.graphs import reachable

_FOR_SOME_SYSTEMS = re.compile(r";.*(platform|os_name)")


@dataclass(eq=False)
class PlainProject(Project):
    """A requirements file or an environment.yml. Its lock is what the installer would choose today."""

    manager: PlainManager
    on_each_target: Sequence[Project] = ()  # this project as each target of the run sees it

    def stated(self, combination: Combination) -> Stated:
        return self.installed()

    def installed(self) -> Stated:
        """What the installer reads."""
        request = LockRequest(sources=[self.manager.lock], settings=replace(self.sources.settings, python=None))
        if not self.manager.has_environments:
            return self.read(request), None
        from abisolve.solve.conda_inputs import read_conda_inputs, stated_platforms  # it imports conda's code

        subdirs = [subdir_of(self.target.interpreter.platform), *stated_platforms(request)]
        reader = requirements_reader(self.session)
        inputs = read_conda_inputs(request, reader, self.sources, self.target, StoredLock(), subdirs)
        return self._from_folder(inputs.given), inputs.environment_file

    def read(self, request: LockRequest) -> RequirementsFile:
        """What the files of a request say."""
        reader = requirements_reader(self.session)
        return self._from_folder(read_request_files(request, reader, self.sources, self.target.markers))

    def _from_folder(self, given: RequirementsFile) -> RequirementsFile:
        for need in (line.requirement for line in (*given.requirements, *given.constraints)):
            if need.url and not is_url(need.url) and not need.url.startswith("~"):
                need.url = with_slashes(os.path.abspath(self.manager.folder / need.url))
        return given

    def forecast(self, stated: Stated, *, with_bounds: bool = True) -> Forecast:
        """The forecast for a request, of which nothing is locked."""
        return Forecast(self, self.unlocked(Combination()), () if with_bounds else self.manager.bounds(), stated)

    def locked_files(self) -> list[PinnedFiles]:
        try:
            solved = (forecast := self.forecast(self.installed())).by_versions(())
        except Refusal:  # the user's changes may conflict with a bound, which is then to go
            if not self.manager.bounds():
                raise
            solved = (forecast := self.forecast(self.installed(), with_bounds=False)).by_versions(())
        pinned, pins = forecast.as_pinned(solved), _as_pins(solved)
        stored = pinned.stored._replace(pins=pins, releases=frozenset(_releases(solved)))
        lost = {(pin.name, path) for pin in read_pins(self.manager.lock_text()) for path in pin.subjects(NoteKind.LOST)}
        return [pinned._replace(stored=stored, lost=lost)]

    def releases(self, locked: LockedEnvironment) -> Collection[tuple[str, str]]:
        """Those of this run's targets. A bound whose marker is for another one is taken to have its holder there."""
        elsewhere = (bound for bound in self.manager.bounds() if not may_hold(bound.marker, self.target.markers))
        holders = {(normal_name(bound.holder.name), bound.holder.version) for bound in elsewhere if bound.holder}
        return holders.union(*(its.pinned.stored.releases for one in self.on_each_target for its in one.environments))

    def is_up_to_date(self) -> bool:
        with suppress(Refusal):
            self._try_other_targets()
            return bool(self.forecast(self.installed()).by_versions(()))
        return False

    def relock(self, is_mending: bool = True) -> None:
        solved = self.forecast(self.installed()).by_versions(())
        self._try_other_targets()
        hashed = next((line for line in solved.given.requirements if line.hashes), None)
        if hashed and self.manager.bounds():
            cause = f"this line has a hash, so pip would refuse a bound in {self.manager.manifest}"
            raise InputError(f"{cause}; give `abisolve fix` a file that has only exact pins", hashed.place)

    def upgrade(self, names: Sequence[str]) -> None:
        """The installer takes the newest in any case."""

    def _try_other_targets(self) -> None:
        """Raise a Refusal if the file cannot be installed with its bounds on one of them, as a manager would fail."""
        for other in self.on_each_target:
            if isinstance(other, PlainProject) and other is not self and self.manager.bounds():
                other.forecast(other.installed()).by_versions(())


@dataclass(eq=False)
class PinnedProject(PlainProject):
    """A requirements file that a resolver or `pip freeze` wrote. Its pins move as those of a lock do.

    A pin that none of the file's inputs accounts for, as in a freeze, is the newest release that the user is known to
    want. It only goes back, unless its package lacks what another needs.
    """

    manager: Pip
    _providers: set[str] = field(default_factory=set)  # of the faults that this run has seen

    @classmethod
    def or_plain(cls, project: PlainProject) -> PlainProject:
        """A project as one of this kind, unless its pins are by the user's own hand. Those never change."""
        if not (isinstance(project.manager, Pip) and project.manager.has_only_pins):
            return project
        pinned = cls(**vars(project))
        is_hashed = any(line.hashes for line in pinned._pin_lines())
        return pinned if project.manager.compiled_from or is_hashed or pinned._is_a_freeze() else project

    def _is_a_freeze(self) -> bool:
        """Whether the file pins its packages' dependencies, all of them, in alphabetical order and with no comment."""
        initials = [name[0] for name in self._pins()]  # pip and uv differ on where `_` and `-` go
        if self.manager.commented or initials != sorted(initials) or not self._as_found:
            return False
        return any(self._as_found.solution.selection.requires.values()) and self._unpinned() <= {*INSTALLERS}

    def stated(self, combination: Combination) -> Stated:
        self._providers.update(name for locked in self.environments for f in locked.faults for name in f.providers)
        given, free = self._inputs(), self._providers | self._bounded()
        for name, line in self._pins().items():
            if name not in self._accounted_for:
                cap = "" if name in free else f"<={_version(line).partition('+')[0]}"
                given.requirements.append(_with_specifier(line, cap))
        return given, None

    def is_up_to_date(self) -> bool:
        with suppress(Refusal):
            return not any(self._edits(()))
        return False

    def relock(self, is_mending: bool = True) -> None:
        self.upgrade(())
        self._try_other_targets()

    def upgrade(self, names: Sequence[str]) -> None:
        if any(edits := self._edits(names)):
            with self.manager.watched_lock.changing():
                repin(self.manager.lock, *edits)

    def _edits(self, upgraded: Collection[str]) -> tuple[dict[int, NewPin | None], list[NewPin]]:
        """By line, the pins that must move or go for the file to meet its inputs and its bounds. Also the new ones."""
        pins, manager = self._pins(), self.manager
        locked = self.environments[0] if self.environments else self.unlocked(Combination())
        solved = Forecast(self, locked).by_versions((), _as_kept(pins, without=upgraded))
        is_hashed = any(line.hashes for line in self.installed()[0].requirements)
        left_out = {*INSTALLERS, *self._omitted(), *self._unpinned()} - self._bounded() | _pinned_in(
            self.installed()[0]
        )
        if manager.lock == manager.manifest and not is_hashed:  # then a bound's own line installs its package
            left_out |= reachable(self._bounded() - pins.keys(), solved.solution.selection.requires)
        markers = {pin.name: pin.marker for pin in _as_pins(solved)}

        def new_pin(file: PackageFile) -> NewPin:
            return NewPin(file.name, file.release, self._hashes(file, solved) if is_hashed else (), markers[file.name])

        changed = {}
        for line in self._pin_lines():  # a project may be pinned twice
            file = solved.files.get(normal_name(line.requirement.name))
            if file is None or not line.requirement.specifier.contains(file.version, True):
                changed[_number(line)] = new_pin(file) if file else None
        new = (file for name, file in solved.files.items() if file.source and name not in left_out)
        return changed, list(map(new_pin, new))

    def _hashes(self, file: PackageFile, solved: Solved) -> tuple[str, ...]:
        """Those of all the release's files, as pip-compile writes them. abisolve's lock for one target has only one."""
        links = solved.repository.project(file.name).all_links() if len(self.manager.headers) != 1 else ()
        others = {link.sha256 for version, _, link in links if version == file.version and link.sha256}
        return tuple(sorted(others | {file.sha256 or archive_of(self.session, file).sha256()}))

    def _omitted(self) -> Collection[str]:
        """The projects that the file's resolver was told to leave out."""
        return read_requirements(self.manager.lock, self.manager.lock_text()).omitted

    def _bounded(self) -> set[str]:
        return {bound.name for bound in self.manager.bounds()}

    def _pins(self) -> dict[str, RequirementLine]:
        """The file's own exact pins for the target, by project."""
        return {normal_name(line.requirement.name): line for line in self._pin_lines()}

    def _pin_lines(self) -> Iterable[RequirementLine]:
        return filter(self._is_own_pin, active(self.installed()[0].requirements, self.target.markers))

    def _is_own_pin(self, line: RequirementLine) -> bool:
        """Whether a line is a pin that may move. One with the user's comment, or from an included file, may not."""
        is_here = line.via == f"-r {with_slashes(os.path.normpath(self.manager.lock))}"
        return _is_pin(line) and is_here and normal_name(line.requirement.name) not in self.manager.commented

    def _inputs(self) -> RequirementsFile:
        """What the file was compiled from, its other lines such as options and URLs, and the bounds."""
        own = self.installed()[0]
        given = self.read(self.manager.compiled_from or LockRequest())
        # Only a resolver can write the line for a path or a URL.
        if _count_urls(given) > _count_urls(own) + len({*self._omitted()} - {*INSTALLERS}):
            self.notices.append(Notice.OUT_OF_DATE(lock=self.manager.lock, manifest=self.manager.manifest))
        # The file has each repository at a commit, and that one stays.
        given.requirements = [line for line in given.requirements if not line.requirement.url]
        given.requirements += [line for line in own.requirements if not self._is_own_pin(line)]
        given.constraints += own.constraints
        given.options += own.options
        stated = {line.requirement for line in given.requirements}
        for bound in self.manager.bounds():
            if (need := Requirement(str(bound))) not in stated:  # it stands in a comment
                given.requirements.append(RequirementLine(need, f"{self.manager.manifest}:{bound.line}", ""))
        return given

    @cached_property
    def _accounted_for(self) -> Collection[str]:
        """The projects that the file's inputs lead to, before this run changes anything."""
        if not (self.manager.compiled_from and self.manager.compiled_from.sources):
            return ()
        return self.forecast((self._inputs(), None), with_bounds=False).by_versions((), _as_kept(self._pins())).files

    @cached_property
    def _as_found(self) -> Solved | None:
        """What pip would install from the file before this run changes it, but for the bounds. None if that fails."""
        with suppress(Refusal):
            return self.forecast(self.installed(), with_bounds=False).by_versions(())
        return None

    def _unpinned(self) -> set[str]:
        """The projects that pip would add to the file's own."""
        if not (solved := self._as_found):
            return set()
        return {name for name, file in solved.files.items() if file.source} - _pinned_in(solved.given)


def _is_pin(line: RequirementLine) -> bool:
    return is_exact(line.requirement.specifier)


def _pinned_in(given: RequirementsFile) -> set[str]:
    return {normal_name(line.requirement.name) for line in given.requirements if _is_pin(line)}


def _count_urls(given: RequirementsFile) -> int:
    return len({line.requirement.url for line in given.requirements} - {None})


def _version(pin: RequirementLine) -> str:
    return next(iter(pin.requirement.specifier)).version


def _number(line: RequirementLine) -> int:
    return int(line.place.rpartition(":")[2])


def _with_specifier(line: RequirementLine, specifier: str) -> RequirementLine:
    requirement = copy(line.requirement)
    requirement.specifier = SpecifierSet(specifier)
    return line._replace(requirement=requirement, hashes=frozenset())


def _as_kept(pins: Mapping[str, RequirementLine], without: Collection[str] = ()) -> dict[str, LockedPin]:
    return {name: LockedPin(name, _version(line)) for name, line in pins.items() if name not in without}


def _releases(solved: Solved) -> Iterable[tuple[str, str]]:
    """The releases of a solution, and the projects that the file's markers may give others on other targets."""
    lines, here = solved.inputs.given.requirements, solved.given.requirements
    split = (line.requirement for line in lines if line not in here or "python" in str(line.requirement.marker))
    roots = {normal_name(need.name) for need in split} & solved.files.keys()
    yield from ((name, SOME_RELEASE) for name in reachable(roots, solved.solution.selection.requires))
    yield from ((name, file.release) for name, file in solved.files.items())
    yield from ((normal_name(record.name), record.version) for record in (solved.conda.records if solved.conda else ()))


def _as_pins(solved: Solved) -> list[LockedPin]:
    """The pip side of a solution. A package that is only asked for under a marker on the system gets one too."""
    files = {name: file for name, file in solved.files.items() if not file.is_conda}
    lines = {name: solved.repository.metadata(file).requires for name, file in files.items()}
    requires = solved.solution.selection.requires
    everywhere = {
        name: {project_of(text) for text in lines[name] if not _FOR_SOME_SYSTEMS.search(text)} & {*requires[name]}
        for name in files
    }
    asked = solved.lines_by_project().items()
    roots = [name for name, own in asked if any(not _FOR_SOME_SYSTEMS.search(str(line.requirement)) for line in own)]
    common = reachable(set(roots).intersection(solved.problem.requested), everywhere)
    marker = f"sys_platform == '{solved.target.markers['sys_platform']}'"
    return [
        LockedPin(name, file.release, marker="" if name in common else marker, requires=lines[name])
        for name, file in files.items()
    ]
