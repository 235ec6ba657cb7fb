"""A request together with what its requirements, constraints, overrides, projects and earlier lock say."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from abisolve.environment.building.source_metadata import folder_metadata
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile, RequirementsReader, parse_line
from abisolve.index.sources import Sources
from abisolve.managers import read_project
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.faults import Fault
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.lock import LockedPin, NoteKind, StoredLock
from abisolve.model.request import LockRequest
from abisolve.model.target import Target
from abisolve.model.urls import is_url, local_path, with_slashes
from abisolve.packages.session import Session
from abisolve.util.text import MAX_TEXT_BYTES, decode, read_text
from abisolve.util.words import listed

if TYPE_CHECKING:
    from abisolve.environment.inventory import Inventory
    from abisolve.files.inputs.environment_yml import EnvironmentFile
    from abisolve.files.inputs.manifest import Rewriter
    from abisolve.files.inputs.pyproject import ProjectFile


class Keeping(NamedTuple):
    """An environment whose distributions are to stay, and the user's exceptions to that."""

    inventory: Inventory
    replaceable: Collection[str] = ()  # these may go even if no index could give them back
    flag: str = "--allow-replace"  # the option that adds to them. Empty if the plan is only a proposal
    rather_replaced: Collection[str] | None = None  # on a tie these go first; by default, the requested ones
    mended: Sequence[Fault] = ()  # these must go, even if their packages could do without those modules
    private: Collection[str] = ()  # no index is asked about these
    hashed: Collection[str] | None = None  # under --require-hashes, the projects whose hashes the user gave
    builds_old_pins: bool = True  # an sdist may be compiled where its release has wheels only for other Pythons


class Inputs(NamedTuple):
    """A request, with all that its files say."""

    request: LockRequest
    given: RequirementsFile  # for any target
    sources: Sources  # with the options in those files
    earlier: Mapping[str, LockedPin]  # the pins of the lock that is there; a conda package's name has CONDA_PREFIX
    keeping: Keeping | None = None  # the environment that the request is added to
    environment_file: EnvironmentFile | None = None  # the conda packages that it asks for
    # Each name and version that may be compiled, though it has wheels for other Pythons. None: any may.
    compiled: Collection[tuple[str, str]] | None = None

    @property
    def builds(self) -> bool:
        """Whether sources are compiled against the solution. A lock that has such wheels goes on so."""
        if self.request.build is not None:
            return self.request.build
        return any(pin.subjects(NoteKind.BUILT) for pin in self.earlier.values())

    @property
    def upgraded(self) -> set[str]:
        """The projects that `--upgrade-package` names."""
        return {normal_name(line.requirement.name) for line in upgrades(self.request)}

    @property
    def kept(self) -> dict[str, LockedPin]:
        """The earlier pins that stay if they can."""
        upgraded = self.upgraded
        return {name: pin for name, pin in self.earlier.items() if not self.request.upgrade and name not in upgraded}


def read_inputs(
    request: LockRequest, reader: RequirementsReader, sources: Sources, target: Target, earlier: StoredLock
) -> Inputs:
    """Read a request's files, each once."""
    return inputs_from(request, read_request_files(request, reader, sources, target.markers), sources, earlier)


def inputs_from(request: LockRequest, given: RequirementsFile, sources: Sources, earlier: StoredLock) -> Inputs:
    """A request, with files that have been read."""
    pins = {pin.name: pin for pin in earlier.pins} | {CONDA_PREFIX + pin.name: pin for pin in earlier.conda}
    sources = replace(sources.with_files(given.options, given.routes), amendments=given.amendments)
    return Inputs(request, given, sources, pins)


class TargetInputs(NamedTuple):
    """All that was read for one target of a lock."""

    target: Target
    earlier: StoredLock
    inputs: Inputs


def is_project_file(source: str) -> bool:
    """Whether a source is a pyproject.toml, a setup.py, a setup.cfg or a script, and not a requirements file."""
    is_named_so = source.lower().endswith((".toml", ".py", ".pyw")) or os.path.basename(source) == "setup.cfg"
    return is_named_so and not is_url(source)


def requirements_reader(session: Session) -> RequirementsReader:
    """A reader of requirements files that can follow includes to servers."""

    def fetch(url: str) -> str:
        if path := local_path(url):
            return read_text(path)
        return decode(session.http.read(session.http.credentials.take(url), MAX_TEXT_BYTES))

    return RequirementsReader(fetch)


def read_request_files(
    request: LockRequest, reader: RequirementsReader, sources: Sources, markers: Mapping[str, str]
) -> RequirementsFile:
    """All that a request and its files say, added to what the reader has read already."""
    paths = list(map(str, request.sources))
    # PowerShell completes a folder's name with a backslash, which would join the line to the next.
    lines = (text[:-1] + with_slashes(text[-1:]) for text in request.requirements)
    reader.parse("\n".join(lines), "requirements")
    for source in paths:
        if not is_project_file(source):
            reader.read(source)
    for source in map(str, request.constraints):
        reader.read(source, constraints=True)
    given = reader.result
    projects = list(map(Path, filter(is_project_file, paths)))
    if projects or request.groups or request.extras or request.all_extras:
        _add_projects(request, projects, sources, markers, given)
    # pip would refuse to install a lock that breaks the constraints of its own configuration.
    separate = RequirementsReader(reader.fetch)
    for source in sources.pip.words("constraint"):
        separate.read(source, constraints=True, place="pip's `constraint` setting")
    for source in map(str, request.overrides):
        separate.read(source)
    for source in map(str, request.settings.build_constraint):  # a mistake in it is told even if nothing is built
        RequirementsReader(reader.fetch).read(source, constraints=True, place="--build-constraint")
    given.paths += separate.result.paths
    given.constraints += [line._replace(via="") for line in separate.result.constraints]
    given.constraints += [line for line in upgrades(request) if line.requirement.specifier]
    given.overrides += [line._replace(via=f"--overrides{line.via[2:]}") for line in separate.result.requirements]
    return given


def _add_projects(
    request: LockRequest, paths: list[Path], sources: Sources, markers: Mapping[str, str], given: RequirementsFile
) -> None:
    """Add to `given` the dependencies, extras and groups that the request takes from project files."""
    rewriters: dict[Path, list[Rewriter]] = {}

    def add(project: ProjectFile, lines: list[RequirementLine], extras: Sequence[str], group: str | None) -> None:
        given.paths.append(str(project.path))
        if project.path not in rewriters:
            rewriters[project.path] = [tool.rewriter(markers, given) for tool in project.tables]
            project.add_settings(given)
        for rewrite in rewriters[project.path]:
            lines = rewrite(lines, extras, group)
        given.requirements += lines

    def build(folder: Path) -> Metadata:
        return folder_metadata(sources.with_files(given.options, given.routes), folder)

    if not paths and (request.extras or request.all_extras):
        raise InputError("--extra and --all-extras need a pyproject.toml, a setup.py or a setup.cfg to lock")
    wanted = [normal_name(name.strip()) for text in request.extras for name in text.split(",")]
    projects = [read_project(path, build) for path in paths]
    packages = [project for project in projects if project.is_package or not request.groups]
    offered = [extra for project in packages for extra in project.extras]
    if unknown := [name for name in wanted if name not in offered]:
        has = f"the extras are {listed(offered)}" if offered else "there are none"
        raise InputError(f"{listed(list(map(str, paths)))} has no extra named {unknown[0]}; {has}")
    for project in packages:
        extras = project.extras if request.all_extras else wanted
        add(project, project.requirements(extras), extras, None)
    usual = next((path for path in paths if path.suffix.lower() == ".toml"), "pyproject.toml")
    for place, _, name in (text.rpartition(":") for text in request.groups):
        project = read_project(Path(place or usual), build)
        add(project, project.group(name), wanted, name)


def upgrades(request: LockRequest) -> list[RequirementLine]:
    """The requirements that `--upgrade-package` gives."""
    return [parse_line(text, "--upgrade-package") for text in request.upgrade_packages]
