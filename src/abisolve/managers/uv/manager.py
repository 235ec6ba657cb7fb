"""uv. A bound is an item of `[tool.uv] constraint-dependencies`, at the root of the workspace."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from abisolve.files.inputs.manifest import blaming
from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.extras_and_groups import Combination
from abisolve.index.sources import Sources
from abisolve.managers import read_project
from abisolve.managers.base import Build, HasProject, Manager, Stated
from abisolve.managers.running import Attempt
from abisolve.managers.uv.conflicts import has_part
from abisolve.managers.uv.lock import UvLock
from abisolve.managers.uv.lock_options import UvOptions
from abisolve.managers.uv.manifest import UvSettings
from abisolve.managers.uv.workspace import UvProject
from abisolve.model.filenames import normal_name
from abisolve.model.locked_releases import Move
from abisolve.model.target import Interpreter
from abisolve.util.script_metadata import is_script


class Uv(Manager):
    """A project, a workspace or a script that uv locks."""

    name, title, lock_class = "uv", "uv", UvLock
    lock_command = upgrade_command = ("lock",)
    check_command = ("lock", "--check")
    upgrade_prefix = "--upgrade-package="
    offline_flags = ("--offline",)
    locks_scripts = True
    bounds_key = ("tool", "uv", "constraint-dependencies")
    _options: UvOptions
    _tied: set[str]  # the packages whose source a manifest names

    @classmethod
    def manifest_in(cls, folder: Path) -> Path:
        return UvProject(folder / "pyproject.toml").manifests()[0]

    def stated(self, combination: Combination, interpreter: Interpreter, build: Build) -> Stated:
        given = RequirementsFile()
        projects = [read_project(path, build, is_lenient=True) for path in UvProject(self.manifest).manifests()]
        members = {project.name for project in projects}
        for project in projects:
            settings = UvSettings(UvProject(project.path), interpreter.markers, given, is_lenient=True)
            has = partial(has_part, combination.variant, project.name)
            groups = [group for group in combination.groups if group in project.groups and has("group", group)]
            extras = [extra for extra in combination.extras if has("extra", extra)]
            is_installed = (project.name or is_script(project.path)) and has("project")
            lists = {group: project.group(group) for group in groups}
            for group, lines in [*([(None, project.requirements(extras))] if is_installed else []), *lists.items()]:
                # The requirements of every member are here, so none has to be built to learn them.
                others = [line for line in lines if normal_name(line.requirement.name) not in members]
                given.requirements += settings.with_sources(others, extras, group)
        # Each member has brought the root's.
        given.constraints = list({(str(line.requirement), line.place): line for line in given.constraints}.values())
        self._options.add_to(given)
        return Stated(given)

    def use_sources(self, sources: Sources, has_project: HasProject) -> None:
        super().use_sources(sources, has_project)
        recorded, self._tied = UvLock.reader(UvLock.made_with)(self.lock, self.lock_text())
        self._tied |= {name for path in UvProject(self.manifest).manifests() for name in UvProject(path).sources}
        free = [release for release in self.releases() if not release.is_direct and release.name not in self._tied]
        with blaming("a setting", "uv", str(self.manifest)):
            self._options = UvOptions(self.manifest, free, recorded, sources, has_project)
        self.kept_options = self._options.kept

    def attempts(self) -> Iterable[Attempt]:
        script = [f"--script={self.manifest.name}"] if is_script(self.manifest) else []
        return (attempt._replace(arguments=[*attempt.arguments, *script]) for attempt in self._options.attempts())

    def is_swap(self, move: Move, is_mending: bool) -> bool:
        is_guessed = bool(self._options.lost) and move.name not in self._tied
        return (is_guessed and move.changes_source) or super().is_swap(move, is_mending)


MANAGER = Uv
