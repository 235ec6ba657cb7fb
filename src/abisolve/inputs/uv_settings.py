"""`[tool.uv]` and uv.toml: where a project says that its dependencies come from."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from packaging.markers import Marker

from abisolve.index.finder import Route
from abisolve.index.sources import Option
from abisolve.inputs.locations import direct_location, located, with_login
from abisolve.inputs.requirements import RequirementLine, RequirementsFile, parse_line
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.urls import is_url, relative_path, without_credentials
from abisolve.text import line_of, read_text, read_toml

# These change which files uv chooses, and have no counterpart here. Each is harmless at this value.
_REFUSED: dict[str, object] = {
    "dependency-metadata": [],
    "exclude-dependencies": [],
    "exclude-newer-package": {},
    "index-strategy": "first-index",
    "resolution": "highest",
    "torch-backend": None,
}
# Keys that say what one of pip's options says.
_AS_OPTIONS = {
    "index-url": "--index-url",
    "find-links": "--find-links",
    "exclude-newer": "--exclude-newer",
    "no-binary-package": "--no-binary",
    "no-build-package": "--only-binary",
}
_AS_SWITCHES = {
    "no-index": Option("--no-index"),
    "no-binary": Option("--no-binary", ":all:"),
    "no-build": Option("--only-binary", ":all:"),
}
_SOURCE_KINDS = {"path", "git", "url", "index", "workspace"}
_SOURCE_DETAILS = {"editable", "package", "subdirectory", "rev", "tag", "branch"}
_SOURCE_CONDITIONS = {"marker", "extra", "group"}


class _Project:
    """One pyproject.toml, as uv reads it."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        document = read_toml(path) if path.suffix.lower() == ".toml" and path.is_file() else {}
        with self.reading("tool.uv"):
            self.name = normal_name(document.get("project", {}).get("name", ""))
            self.table: dict[str, Any] = dict(document.get("tool", {}).get("uv", {}))
        if (own := self.folder / "uv.toml").is_file():
            self.table |= read_toml(own)

    def place(self, key: str) -> str:
        """The file and line of a key or a string."""
        return line_of(read_text(self.path), key, self.path)

    @contextmanager
    def reading(self, key: str) -> Iterator[None]:
        """Blame a value of the wrong shape on its key."""
        try:
            yield
        except (TypeError, AttributeError, LookupError, ValueError) as error:
            raise InputError(f"{key} is not as uv documents it ({error})", self.place(key.split(".")[-1])) from error

    def member_folders(self) -> list[Path]:
        """The folders of the workspace whose root this is."""
        with self.reading("tool.uv.workspace"):
            table = self.table.get("workspace", {})
            listed, excluded = (
                [_real(folder) for glob in table.get(key, ()) if glob != "." for folder in self.folder.glob(glob)]
                for key in ("members", "exclude")
            )
        return [_real(self.folder), *(folder for folder in sorted(listed) if folder not in excluded)]

    def workspace_root(self) -> _Project:
        """The root of its workspace, or itself."""
        if "workspace" in self.table:
            return self
        here = _real(self.folder)
        for folder in here.parents:
            if (folder / "pyproject.toml").is_file():
                outer = _Project(Path(relative_path(folder / "pyproject.toml")))
                return outer if here in outer.member_folders() else self
        return self

    def located(self, text: str) -> str:
        """A URL as it is, and a path as seen from the current folder."""
        return located(text, self.folder)


def workspace_manifests(path: Path) -> list[Path]:
    """The pyproject.toml of the root of a project's workspace, and then that of each other member."""
    root = _Project(path).workspace_root()
    others = (folder / "pyproject.toml" for folder in dict.fromkeys(root.member_folders()[1:]))
    return [root.path, *(Path(relative_path(other)) for other in others if other.is_file())]


def sourced_names(path: Path) -> set[str]:
    """The packages to which some member of a project's workspace gives a source."""
    return {name for manifest in workspace_manifests(path) for name in _sources(_Project(manifest))}


def index_routes(path: Path) -> list[Route]:
    """Every index that a project names, with its login."""
    project = _Project(path)
    with project.reading("tool.uv.index"):
        return [_route(index, project) for index in project.table.get("index", ())]


class UvSettings:
    """Adds a project's requirements to a request, with the sources, limits and indexes that it gives them."""

    def __init__(
        self, path: Path, markers: Mapping[str, str], result: RequirementsFile, is_lenient: bool = False
    ) -> None:
        """With `is_lenient`, settings that have no counterpart are passed over: uv itself will have the last word."""
        self._is_lenient = is_lenient
        self._markers = {**markers, "extra": ""}
        self._result = result
        self._project = _Project(path)
        self._root = self._project.workspace_root()
        self._followed = {_real(self._project.folder)}
        self._add_settings()
        self._add_indexes()

    def add(self, lines: Iterable[RequirementLine], extras: Sequence[str], group: str | None) -> None:
        """Add these requirements, of some extras or of a dependency group."""
        for line in lines:
            self._result.requirements.append(self._from_source(line, self._project, extras, group))

    def _add_settings(self) -> None:
        """Add the workspace's constraints, overrides and options. Refuse those with no counterpart."""
        root, result = self._root, self._result
        for key, value in root.table.items():
            with root.reading(f"tool.uv.{key}"):
                is_span = key == "exclude-newer" and not re.match(r"\d{4}-", str(value))  # such as `7 days`
                if self._is_lenient and (key in _REFUSED or is_span):
                    continue
                if value != _REFUSED.get(key, value):
                    message = f"tool.uv.{key} changes which files are chosen, and is not supported"
                    raise InputError(message, root.place(key))
                if key in ("constraint-dependencies", "override-dependencies"):
                    lines = result.constraints if key.startswith("constraint") else result.overrides
                    for text in value:
                        line = parse_line(text, root.place(text))._replace(via=f"{key} ({root.path})")
                        lines.append(self._from_source(line, root, (), None))
                elif key in _AS_OPTIONS:
                    for text in map(str, value if isinstance(value, list) else [value]):
                        self._add_option(_AS_OPTIONS[key], root.located(text) if key == "find-links" else text)
                elif key in _AS_SWITCHES and value:
                    result.options.append(_AS_SWITCHES[key])
                elif key == "prerelease" and value in ("allow", "disallow"):
                    result.options.append(Option("--pre") if value == "allow" else Option("--only-final", ":all:"))

    def _add_indexes(self) -> None:
        """Add the indexes of the project and of its workspace, the project's first."""
        root, result = self._root, self._result
        for project in dict.fromkeys([self._project, root]):
            with project.reading("tool.uv.index"):
                for index in project.table.get("index", ()):
                    route = _route(index, project)
                    if index.get("default") and index.get("explicit"):
                        result.options.append(Option("--no-index"))
                    elif index.get("default") and not route.is_flat:
                        self._add_option("--index-url", route.url)
                    elif not index.get("explicit"):
                        self._result.routes.append(route)
        with root.reading("tool.uv.extra-index-url"):
            self._result.routes += [Route(root.located(url)) for url in root.table.get("extra-index-url", ())]

    def _add_option(self, flag: str, value: str) -> None:
        self._result.options.append(Option(flag, value, without_credentials(value)))

    def _from_source(
        self, line: RequirementLine, project: _Project, extras: Sequence[str], group: str | None
    ) -> RequirementLine:
        """The requirement with the URL that its source gives. A source that is an index becomes a route."""
        name = normal_name(line.requirement.name)
        root = self._root if project is self._project else project.workspace_root()
        owner = next((own for own in (project, root) if name in _sources(own)), None)
        if owner is None or self._root.table.get("no-sources") or not self._holds(line.requirement.marker):
            return line
        with owner.reading(f"tool.uv.sources.{name}"):
            source = next((one for one in _sources(owner)[name] if self._applies(one, extras, group)), None)
            if source is None:
                return line
            if "index" in source:
                self._result.routes.append(_named_index(source["index"], [owner, root])._replace(project=name))
                return line
            location = _member(name, root) if source.get("workspace") else direct_location(source, owner.folder)
            if location is None:
                raise ValueError("it names no path, repository, URL or index")
        if not is_url(location):
            self._follow(_Project(Path(location, "pyproject.toml")))
        requirement = copy.copy(line.requirement)
        requirement.url, requirement.specifier = location, type(requirement.specifier)()
        editable = bool(source.get("editable", source.get("workspace")))
        return line._replace(requirement=requirement, editable=editable, written=without_credentials(location))

    def _follow(self, project: _Project) -> None:
        """Add a local dependency's own sources as constraints: they hold wherever those projects are needed."""
        if _real(project.folder) in self._followed:
            return
        self._followed.add(_real(project.folder))
        for name in {**_sources(project.workspace_root()), **_sources(project)}:
            line = self._from_source(parse_line(name, str(project.path)), project, (), None)
            if line.requirement.url:
                self._result.constraints.append(line)

    def _applies(self, source: Mapping[str, Any], extras: Sequence[str], group: str | None) -> bool:
        """Whether a source is for this target, and for these extras or this group."""
        if unknown := source.keys() - _SOURCE_KINDS - _SOURCE_DETAILS - _SOURCE_CONDITIONS:
            raise ValueError(f"abisolve does not know the key {min(unknown)}")
        if "extra" in source and normal_name(source["extra"]) not in extras:
            return False
        if "group" in source and normal_name(source["group"]) != normal_name(group or ""):
            return False
        return self._holds(Marker(source["marker"]) if "marker" in source else None)

    def _holds(self, marker: Marker | None) -> bool:
        return marker is None or marker.evaluate(self._markers)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _sources(project: _Project) -> dict[str, list[Any]]:
    """The entries of `[tool.uv.sources]`, by project."""
    with project.reading("tool.uv.sources"):
        sources = project.table.get("sources", {}).items()
        return {normal_name(name): own if isinstance(own, list) else [own] for name, own in sources}


def _member(name: str, root: _Project) -> str:
    """The path of a workspace's member."""
    for folder in root.member_folders():
        if _Project(folder / "pyproject.toml").name == name:
            return root.located(str(folder))
    raise InputError(f"the workspace has no member named {name}", root.place(name))


def _named_index(name: str, projects: Sequence[_Project]) -> Route:
    for project in projects:
        for index in project.table.get("index", ()):
            if index.get("name") == name:
                return _route(index, project)
    raise InputError(f"[[tool.uv.index]] has no index named {name}", projects[0].place(name))


def _route(index: Mapping[str, Any], project: _Project) -> Route:
    """An index's URL, with the login that uv takes from the environment."""
    url, prefix = project.located(index["url"]), "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
    user, password = (os.environ.get(f"{prefix}_{part}") for part in ("USERNAME", "PASSWORD"))
    return Route(with_login(url, user, password), is_flat=index.get("format") == "flat")
