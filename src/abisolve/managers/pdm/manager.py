"""PDM. It has no constraints, and its overrides would replace what others ask for. A bound is in a dependency group."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from abisolve.files.inputs.pyproject import ProjectFile
from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.index.sources import Sources
from abisolve.managers import read_project
from abisolve.managers.base import HasProject, Manager
from abisolve.managers.pdm.lock import PdmLock
from abisolve.managers.pdm.manifest import PdmTable
from abisolve.managers.running import Attempt
from abisolve.model.bounds import BOUNDS_GROUP
from abisolve.model.errors import InputError
from abisolve.model.lock import LockedPin
from abisolve.model.locked_releases import ReleaseChange
from abisolve.model.urls import to_url
from abisolve.util.text import read_text, read_toml


class Pdm(Manager):
    """A project that PDM locks."""

    name, lock_class = "pdm", PdmLock
    lock_command = ("lock", "--update-reuse")
    check_command = ("lock", "--check")
    upgrade_command = ("update", "--no-sync", "--")
    sync_command = ("sync",)
    locks_one_url = True
    writes_and_fails = True  # in a `post_lock` script
    _index: str | None = None

    def is_named_by(self, document: Mapping[str, Any]) -> bool:
        return PdmTable(self.manifest).is_used or self.manifest.with_name(".pdm-python").is_file()

    def add_settings(self, project: ProjectFile, given: RequirementsFile) -> None:
        """PDM's settings count even if the project has no `[tool.pdm]`."""
        table = PdmTable(self.manifest, is_lenient=True)
        table.add_indexes(given)
        table.add_resolution(given)

    def use_sources(self, sources: Sources, has_project: HasProject) -> None:
        super().use_sources(sources, has_project)
        self._index = sources.settings.index_url
        other = self.lock.with_name("pylock.toml")
        if not self.lock.is_file() and other.is_file() and read_toml(other).get("created-by") == self.name:
            raise InputError(f"PDM keeps this project's lock in {other}, and `fix` mends a pdm.lock only")

    def attempts(self) -> Iterable[Attempt]:
        usual = {"PDM_LOCKFILE": self.lock.name}
        if self._index:
            yield Attempt(variables=usual | {"PDM_PYPI_URL": to_url(self._index)})
        yield Attempt(variables=usual)

    def is_swap(self, move: ReleaseChange, is_mending: bool) -> bool:
        """The lock does not say which settings it was made with, so no change of source can be put down to the user."""
        return move.changes_source or move.replaces_files

    def is_up_to_date(self) -> bool:
        return not self.lock_options() and super().is_up_to_date()  # `pdm lock --prod` leaves the bounds out

    def lock_options(self) -> list[str]:
        """The options that add the group of the bounds to those of the lock. There are none if it is among them.

        With no options, PDM keeps to the lock's groups. Once one is named, it takes every development group besides.
        """
        project = read_project(self.manifest, is_lenient=True)
        if BOUNDS_GROUP not in project.groups or not self.lock.is_file():
            return []
        if BOUNDS_GROUP in (locked := PdmLock.reader(PdmLock.groups)(self.lock, read_text(self.lock))):
            return []
        groups = [name for name in (*locked, BOUNDS_GROUP) if name in (*project.groups, *project.stated_extras)]
        options = [f"--group={name}" for name in groups]
        options += [f"--without={name}" for name in project.groups if name not in groups]
        return options if PdmLock.main_group in locked else [*options, "--no-default"]

    def marker_for(self, pin: LockedPin | None) -> str:
        """PDM installs the group, so a package that is for some systems only must stay so."""
        return pin.marker if pin and re.search(r"platform|os_name", pin.marker) else ""


MANAGER = Pdm
