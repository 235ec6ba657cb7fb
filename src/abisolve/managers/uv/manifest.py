"""`[tool.uv]` and uv.toml: where a project says that its dependencies come from."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abisolve.files.inputs.locations import direct_location, located, public_option, with_location, with_login
from abisolve.files.inputs.manifest import Rewriter, ToolTable, as_list, blaming, refuse_other_keys
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile, parse_line
from abisolve.index.finder import Route
from abisolve.index.sources import Option
from abisolve.managers.cutoffs import cutoff_option
from abisolve.managers.uv.amendments import overrides_of, stated_metadata
from abisolve.model.amendments import project_of
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.requires import requirements_of
from abisolve.model.urls import is_url, relative_path
from abisolve.util.text import is_script, line_of, read_manifest, read_text, read_toml

# These change which files uv chooses, and abisolve cannot follow them. Each is harmless at this value.
_REFUSED: dict[str, object] = {
    "exclude-dependencies": [],
    "resolution": "highest",
    "torch-backend": None,
}
# Keys that say what one of pip's options says.
_AS_OPTIONS = {
    "index-url": "--index-url",
    "find-links": "--find-links",
    "allow-insecure-host": "--trusted-host",
    "no-binary-package": "--no-binary",
    "no-build-package": "--only-binary",
    "only-binary": "--only-binary",
    "no-binary": "--no-binary",
}
_AS_SWITCHES = {
    "no-index": Option("--no-index"),
    "no-binary": Option("--no-binary", ":all:"),
    "no-build": Option("--only-binary", ":all:"),
}
# pip's option for each way to treat pre-releases. uv's default is pip's.
_PRERELEASES = {
    "allow": "--all-releases",
    "disallow": "--only-final",
    "if-necessary": "",
    "if-necessary-or-explicit": "",
}
_SOURCE_KEYS = {
    *("path", "git", "url", "index", "workspace"),
    *("editable", "package", "subdirectory", "rev", "tag", "branch"),
    *("marker", "extra", "group"),
}


class UvTable(ToolTable):
    """What uv says of a project."""

    @classmethod
    def applies(cls, tools: Mapping[str, Any]) -> bool:
        return True  # by a uv.toml or the root of a workspace, even if there is no `[tool.uv]`

    def older_groups(self) -> dict[str, list[str]]:
        texts = self.strings_at("tool", "uv", "dev-dependencies")
        return {"dev": texts} if texts else {}

    def rewriter(self, markers: Mapping[str, str], result: RequirementsFile) -> Rewriter:
        return UvSettings(self.path, markers, result).with_sources


class _Project:
    """One pyproject.toml, as uv reads it."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        document = read_manifest(path) if path.is_file() else {}
        self._files = [path]
        with self.reading("tool.uv"):
            self.project: dict[str, Any] = dict(document.get("project", {}))
            self.name = normal_name(self.project.get("name", ""))
            self.table: dict[str, Any] = dict(document.get("tool", {}).get("uv", {}))
        if (beside := self.folder / "uv.toml").is_file():
            self.table = read_toml(beside) | self.table if is_script(path) else self.table | read_toml(beside)
            self._files.append(beside)

    def place(self, key: str) -> str:
        """The file and line of a key or a string."""
        places = [line_of(read_text(path), key, path) for path in self._files if path.is_file()]
        return next((place for place in places if re.search(r":\d+$", place)), str(self.path))

    def reading(self, key: str) -> AbstractContextManager[None]:
        """Blame a value of the wrong shape on its key."""
        return blaming(key, "uv", self.place(key.split(".")[-1]))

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
        if "workspace" in self.table or is_script(self.path):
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


class _Config(_Project):
    """The settings from `uv_config`, which are of no one project."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.path, self.folder, self.name, self.project, self._files = Path("uv's settings"), Path(), "", {}, []
        self.table = {key: value for key, value in table.items() if key != "sources"} | {"workspace": {}}


def add_uv_config(config: Mapping[str, Any], markers: Mapping[str, str], result: RequirementsFile) -> None:
    """Add the options, indexes, constraints and overrides of `uv_config`. Refuse what abisolve cannot follow."""
    UvSettings(_Config(config), markers, result)


def add_uv_sources_of(folder: Path, markers: Mapping[str, str], result: RequirementsFile) -> None:
    """Add the `[tool.uv.sources]` of a project that is itself a requirement."""
    settings = UvSettings(_Config({}), markers, result)
    settings._followed.clear()
    settings._follow(_Project(folder / "pyproject.toml"))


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
    """A project's settings for uv. Its indexes, constraints and overrides are added to `result` at once."""

    def __init__(
        self, path: Path | _Project, markers: Mapping[str, str], result: RequirementsFile, is_lenient: bool = False
    ) -> None:
        """With `is_lenient`, settings that abisolve cannot follow are passed over: uv itself will check the result."""
        self._is_lenient = is_lenient
        self._markers = {**markers, "extra": ""}
        self._result = result
        self._project = path if isinstance(path, _Project) else _Project(path)
        self._root = self._project.workspace_root()
        self._followed = {_real(self._project.folder)}
        self._add_settings()
        self._add_indexes()

    def with_sources(
        self, lines: list[RequirementLine], extras: Sequence[str], group: str | None
    ) -> list[RequirementLine]:
        """The requirements of some extras or of a dependency group, as uv would solve them."""
        return [self._from_source(line, self._project, extras, group) for line in self._amended(lines, extras, group)]

    def _amended(self, lines: list[RequirementLine], extras: Sequence[str], group: str | None) -> list[RequirementLine]:
        """The project's requirements under its `dependency-metadata` and overrides, as for any package."""
        project, amendments = self._project, self._result.amendments
        if not any(amendments):
            return lines
        name, version = "" if group else project.name, str(project.project.get("version", ""))
        via = f"{project.name} ({project.path})"

        def line_for(text: object) -> RequirementLine:
            return parse_line(str(text), project.place(str(text)))._replace(via=via)

        declared = [text for texts in project.project.get("optional-dependencies", {}).values() for text in texts]
        if stated := amendments.stated_for(name, version):
            lines = list(map(line_for, requirements_of(stated, ["", *extras], self._markers)))
            declared = list(stated.requires)
        declared += [line.requirement.name for line in lines]
        found = list(map(line_for, amendments.added_to(name, version, declared)))
        overrides = amendments.overrides_for(name, version)
        for line in lines:
            texts = overrides.get(normal_name(line.requirement.name), ())
            found += [line_for(text)._replace(via=line.via) for text in texts] or [line]
        return found

    def _add_settings(self) -> None:
        """Add the workspace's constraints, overrides and options. Refuse those that abisolve cannot follow."""
        root, result = self._root, self._result
        for key, value in root.table.items():
            with root.reading(f"tool.uv.{key}"):
                if value != _REFUSED.get(key, value) or (key == "prerelease" and value not in _PRERELEASES):
                    self._refuse(key)
                elif key == "constraint-dependencies":
                    result.constraints += [self._listed_under(text, key) for text in value]
                elif key == "override-dependencies":
                    self._add_overrides(value)
                elif key == "dependency-metadata":
                    stated = (*result.amendments.stated, *(stated_metadata(entry, root.place) for entry in value))
                    result.amendments = result.amendments._replace(stated=stated)
                elif key == "exclude-newer":
                    result.options.append(cutoff_option(value))
                elif key == "exclude-newer-package":
                    # `fix` finds out from uv whether it takes a newer release, and the bound then says so.
                    cutoffs = dict.fromkeys(value, False) if self._is_lenient else value
                    result.options += [cutoff_option(cutoff, normal_name(name)) for name, cutoff in cutoffs.items()]
                elif key in _AS_SWITCHES and isinstance(value, bool):
                    result.options += [_AS_SWITCHES[key]] if value else []
                elif key in _AS_OPTIONS:
                    for text in map(str, as_list(value)):
                        self._add_option(_AS_OPTIONS[key], root.located(text) if key == "find-links" else text)
                elif key == "prerelease" and _PRERELEASES[value]:
                    result.options.append(Option("--pre") if value == "allow" else Option("--only-final", ":all:"))
        with root.reading("tool.uv.prerelease-package"):
            for name, mode in root.table.get("prerelease-package", {}).items():
                if mode not in ("allow", "disallow"):
                    self._refuse("prerelease-package")
                else:
                    self._add_option(_PRERELEASES[mode], name)

    def _refuse(self, key: str) -> None:
        if not self._is_lenient:
            message = f"tool.uv.{key} changes which files are chosen, and is not supported"
            raise InputError(message, self._root.place(key))

    def _listed_under(self, text: str, key: str) -> RequirementLine:
        """An entry of the workspace's constraints or overrides, with its source."""
        line = parse_line(text, self._root.place(text))._replace(via=f"{key} ({self._root.path})")
        return self._from_source(line, self._root, (), None)

    def _add_overrides(self, entries: Sequence[Any]) -> None:
        """Add `override-dependencies`. The solver applies an override everywhere, so it is given none for a project
        that also has an override for a single package. Those are applied to the metadata.
        """
        result = self._result
        overrides = [override for entry in entries for override in overrides_of(entry, self._root.place)]
        result.amendments = result.amendments._replace(
            overrides=tuple(dict.fromkeys([*result.amendments.overrides, *overrides]))
        )
        scoped = {project_of(override.line) for override in overrides if override.package}
        for text in (entry for entry in entries if isinstance(entry, str)):
            line = self._listed_under(text, "override-dependencies")
            if line.requirement.url or project_of(text) not in scoped:
                result.overrides.append(line)

    def _add_indexes(self) -> None:
        """Add the indexes of the project and of its workspace, the project's first. The first default one counts."""
        root, result, others, has_default = self._root, self._result, [], False
        for project in dict.fromkeys([self._project, root]):
            with project.reading("tool.uv.index"):
                for index in project.table.get("index", ()):
                    route = _route(index, project)
                    if "exclude-newer" in index:
                        result.options.append(cutoff_option(index["exclude-newer"], route.url))
                    if index.get("default") and has_default:
                        continue
                    has_default |= bool(index.get("default"))
                    if index.get("default") and index.get("explicit"):
                        result.options.append(Option("--no-index"))
                    elif index.get("default") and not route.is_flat:
                        self._add_option("--index-url", route.url)
                    elif not index.get("explicit"):
                        others.append(route)
        with root.reading("tool.uv.extra-index-url"):
            others += [Route(root.located(url)) for url in root.table.get("extra-index-url", ())]
        strategy = root.table.get("index-strategy", "first-index")
        if strategy == "unsafe-best-match":  # this is pip's way
            for route in others:
                self._add_option("--find-links" if route.is_flat else "--extra-index-url", route.url)
        else:
            result.routes += others
            if strategy != "first-index":
                self._refuse("index-strategy")

    def _add_option(self, flag: str, value: str) -> None:
        self._result.options.append(public_option(flag, value))

    def _from_source(
        self, line: RequirementLine, project: _Project, extras: Sequence[str], group: str | None
    ) -> RequirementLine:
        """The requirement with the URL that its source gives. A source that is an index becomes a route."""
        name = normal_name(line.requirement.name)
        root = self._root if project is self._project else project.workspace_root()
        owner = next((stating for stating in (project, root) if name in _sources(stating)), None)
        table = self._root.table
        is_ignored = table.get("no-sources") or name in map(normal_name, table.get("no-sources-package", ()))
        if owner is None or is_ignored or not self._holds(line.requirement.marker):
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
        line = with_location(line, location, is_editable=bool(source.get("editable", source.get("workspace"))))
        line.requirement.specifier = SpecifierSet()
        return line

    def _follow(self, project: _Project) -> None:
        """Add the sources of a local dependency as constraints: they hold wherever those projects are needed."""
        if _real(project.folder) in self._followed:
            return
        self._followed.add(_real(project.folder))
        for name in {**_sources(project.workspace_root()), **_sources(project)}:
            line = self._from_source(parse_line(name, str(project.path)), project, (), None)
            if line.requirement.url:
                self._result.constraints.append(line)

    def _applies(self, source: Mapping[str, Any], extras: Sequence[str], group: str | None) -> bool:
        """Whether a source is for this target, and for these extras or this group."""
        refuse_other_keys(source, _SOURCE_KEYS)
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
        return {normal_name(name): as_list(entry) for name, entry in sources}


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


MANIFEST = UvTable
