"""`[tool.uv.sources]`: the path, repository, URL or index that a requirement is taken from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abisolve.files.inputs.locations import direct_location, with_location
from abisolve.files.inputs.manifest import refuse_other_keys
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile, parse_line
from abisolve.index.sources import Route
from abisolve.managers.uv.workspace import UvProject
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.urls import is_url

_KEYS = {"path", "git", "url", "index", "workspace", "editable", "package", "subdirectory", "rev", "tag", "branch"}
_CONDITIONS = {"marker", "extra", "group"}


class UvSources:
    """Applies sources on one target. The routes and constraints that they call for are added to `result`."""

    def __init__(self, markers: Mapping[str, str], result: RequirementsFile, start: UvProject | None = None) -> None:
        """`start` is the project that is locked. Its settings can turn sources off."""
        self._markers, self._result = {**markers, "extra": ""}, result
        self._settings = start.root.table if start else {}
        self._followed = {start.real_folder} if start else set()

    def apply(
        self, line: RequirementLine, project: UvProject, extras: Sequence[str] = (), group: str | None = None
    ) -> RequirementLine:
        """A project's requirement, with the URL that its source gives. A source that is an index becomes a route."""
        name, settings = normal_name(line.requirement.name), self._settings
        owner = next((stating for stating in (project, project.root) if name in stating.sources), None)
        is_ignored = settings.get("no-sources") or name in map(normal_name, settings.get("no-sources-package", ()))
        if owner is None or is_ignored or not self._holds(line.requirement.marker):
            return line
        with owner.reading(f"tool.uv.sources.{name}"):
            source = next((source for source in owner.sources[name] if self._is_for(source, extras, group)), None)
            if source is None:
                return line
            if "index" in source:
                self._result.routes.append(_named_index(source["index"], owner)._replace(project=name))
                return line
            location = project.root.member(name) if source.get("workspace") else direct_location(source, owner.folder)
            if location is None:
                raise ValueError("it names no path, repository, URL or index")
        if not is_url(location):
            self.follow(UvProject(Path(location, "pyproject.toml")))
        line = with_location(line, location, is_editable=bool(source.get("editable", source.get("workspace"))))
        line.requirement.specifier = SpecifierSet()
        return line

    def follow(self, project: UvProject) -> None:
        """Add the sources of a local dependency as constraints: they hold wherever those projects are needed."""
        if project.real_folder in self._followed:
            return
        self._followed.add(project.real_folder)
        for name in project.root.sources | project.sources:
            line = self.apply(parse_line(name, str(project.path)), project)
            if line.requirement.url:
                self._result.constraints.append(line)

    def _is_for(self, source: Mapping[str, Any], extras: Sequence[str], group: str | None) -> bool:
        """Whether a source is for this target, and for these extras or this group."""
        refuse_other_keys(source, _KEYS | _CONDITIONS)
        if "extra" in source and normal_name(source["extra"]) not in extras:
            return False
        if "group" in source and normal_name(source["group"]) != normal_name(group or ""):
            return False
        return self._holds(Marker(source["marker"]) if "marker" in source else None)

    def _holds(self, marker: Marker | None) -> bool:
        return marker is None or marker.evaluate(self._markers)


def _named_index(name: str, owner: UvProject) -> Route:
    for project in (owner, owner.root):
        for index in project.table.get("index", ()):
            if index.get("name") == name:
                return project.route(index)
    raise InputError(f"[[tool.uv.index]] has no index named {name}", owner.place(name))
