"""A manager's project, with the judgment of its lock for one target."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from abisolve.data.project_names import INSTALLERS
from abisolve.environment.building.source_metadata import folder_metadata
from abisolve.files.lockfile.extras_and_groups import Combination
from abisolve.index.sources import Sources
from abisolve.managers import format_of
from abisolve.managers.base import Manager, Stated
from abisolve.model.bounds import Bound, Changes
from abisolve.model.errors import AccessError
from abisolve.model.faults import Assessment, Fault, LinkReport
from abisolve.model.filenames import CONDA_PREFIX, split_conda_filename
from abisolve.model.metadata_overrides import project_of
from abisolve.model.package_file import FileKind, PackageFile
from abisolve.model.remarks import Cause, Remark
from abisolve.model.target import Target
from abisolve.packages.repository import open_repository
from abisolve.packages.session import Session
from abisolve.solve.checking.pinned_files import PinnedFiles, assess_pinned, read_combinations
from abisolve.util.graphs import reachable

SOME_RELEASE = ""  # stands for a version that is not known, of a project on another target


def name_of(file: PackageFile) -> str:
    """A package's name as a manifest spells it. A conda package may go by another in a solve."""
    return split_conda_filename(file.filename)[0] if file.kind is FileKind.CONDA else file.name


class LockedEnvironment(NamedTuple):
    """One environment that the lock can install."""

    name: str  # pixi's; empty where all environments share their bounds
    pinned: PinnedFiles
    assessment: Assessment
    faults: Sequence[Fault]  # those that `fix` must mend

    @property
    def by_name(self) -> dict[str, PackageFile]:
        """Its packages, by their names in the manifest. A folder has no version to bound, and is left out."""
        files = (file for name, file in self.pinned.files.items() if name in self.pinned.lacking or not file.is_tree)
        return {name_of(file): file for file in files if file.kind is not FileKind.CONDA_COMPANION}

    @property
    def has_conda_code(self) -> bool:
        """Whether it has Python projects from conda, besides those that come with pip."""
        usual = reachable(INSTALLERS, self.pinned.conda_requires)
        files = (file for name, file in self.pinned.files.items() if name not in usual)
        return any(file.is_conda and not file.name.startswith(CONDA_PREFIX) for file in files)

    def users_of(self, name: str) -> list[str]:
        """Those of its packages that the lock shows to require one."""
        pins = (pin for pin in self.pinned.stored.pins if pin.name in self.pinned.files)
        return [pin.name for pin in pins if name in map(project_of, pin.requires)]

    @property
    def involved(self) -> dict[str, PackageFile]:
        """Those of its packages that take part in its faults."""
        names = {name for fault in self.faults for name in fault.involved}
        return {name: file for name, file in self.by_name.items() if file.name in names}


@dataclass(eq=False)
class Project:
    """A manager's project as one target sees it. With several targets, several of these share the manager."""

    manager: Manager
    session: Session
    sources: Sources
    target: Target
    reason: Callable[[Fault, Mapping[str, str]], str]  # words a bound's comment, given each package's version
    change_lines: Callable[[Changes], Iterable[str]]  # words changes for the log, and for an error of the manager's
    environments: Sequence[LockedEnvironment] = ()  # as the lock was last judged
    notices: list[Remark] = field(default_factory=list)  # to be said whether `fix` succeeds or not
    given_up: set[tuple[str, str]] = field(default_factory=set)  # each a project, and a script that it cannot meet

    @property
    def faulty(self) -> list[LockedEnvironment]:
        """The environments that have faults to mend."""
        return [locked for locked in self.environments if locked.faults]

    def judge(self) -> None:
        """Judge every environment of the lock, with all extras and groups that can be installed together."""
        found = []
        for pinned in self.locked_files():
            assessment = assess_pinned(pinned._replace(lost={*pinned.lost, *self.given_up}))
            assessment = _with_lacking_files(assessment, pinned)
            found.append(self._environment(pinned, assessment))
        self.environments = found

    def unlocked(self, combination: Combination) -> LockedEnvironment:
        """An environment of which nothing is locked."""
        repository = open_repository(self.session, self.sources, self.target)
        pinned = PinnedFiles(self.target, repository, {}, combination=combination)
        return self._environment(pinned, Assessment(LinkReport(), {}))

    def _environment(self, pinned: PinnedFiles, assessment: Assessment) -> LockedEnvironment:
        name = "".join(pinned.combination.groups[:1]) if self.manager.has_environments else ""
        return LockedEnvironment(name, pinned, assessment, self.to_mend(assessment))

    # The next six are the manager's work. projects/plain_project.py does it for files that have no manager.

    def stated(self, combination: Combination) -> Stated:
        """What the manifest asks for."""
        return self.manager.stated(combination, self.target.interpreter, partial(folder_metadata, self.sources))

    def locked_files(self) -> list[PinnedFiles]:
        """The files of each environment of the lock."""
        path, text = self.manager.lock, self.manager.lock_text()
        list_parts = format_of(path, text).parts
        assert list_parts is not None
        chosen = list_parts(path, text, self.target.interpreter).combinations()
        return read_combinations(path, text, chosen, self.session, self.sources, self.target)

    def releases(self, locked: LockedEnvironment) -> Collection[tuple[str, str]]:
        """Each name and version that an environment has on any target."""
        return locked.pinned.stored.releases

    def is_up_to_date(self) -> bool:
        return self.manager.is_up_to_date()

    def relock(self, is_mending: bool = True) -> None:
        self.manager.relock(is_mending)

    def upgrade(self, names: Sequence[str]) -> None:
        self.manager.upgrade(names)

    def to_mend(self, assessment: Assessment) -> list[Fault]:
        """The faults that make `check` fail, and that other versions might mend."""
        return [*assessment.errors, *(assessment.lost if self.sources.settings.strict else ())]

    def for_target_alone(self, bound: Bound) -> Bound:
        """A bound with a marker for the target's Python and system."""
        marker = " and ".join(f"{key} == '{self.target.markers[key]}'" for key in ("python_version", "sys_platform"))
        return bound if self.manager.has_environments or bound.url else bound._replace(marker=marker)

    def has_project(self, index: str, name: str) -> bool:
        """Whether a URL, taken as an index, has a page for a project. One that cannot be asked may well have."""
        try:
            return self.session.pages.project(self.session.http.location(index), name).status != HTTPStatus.NOT_FOUND
        except AccessError:
            return True


def _with_lacking_files(assessment: Assessment, pinned: PinnedFiles) -> Assessment:
    """An assessment with a fault, and no doubt, for each pin that has no file for the target."""
    cause = Cause.NO_FILE(target=str(pinned.target.interpreter))
    faults = [Fault(name, "", str(pinned.files[name]), (name,), cause=cause) for name in pinned.lacking]
    unknown = tuple(doubt for doubt in assessment.report.unknown if doubt.package not in pinned.lacking)
    return assessment._replace(report=assessment.report._replace(unknown=unknown), errors=[*assessment.errors, *faults])
