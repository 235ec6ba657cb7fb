"""uv's settings as the indexes, sources, constraints, overrides and options of a request."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.files.inputs.locations import direct_location, located, public_option, with_location
from abisolve.files.inputs.manifest import Rewriter, ToolTable, as_list, refuse_other_keys
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile, parse_line
from abisolve.index.sources import Option, Route
from abisolve.managers.cutoffs import cutoff_option
from abisolve.managers.uv.build_options import build_options
from abisolve.managers.uv.workspace import UvProject
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name
from abisolve.model.metadata_overrides import Override, project_of
from abisolve.model.requires_dist import requirements_of
from abisolve.model.urls import is_url, to_url
from abisolve.util.grouping import unique

# These change which files uv chooses, and abisolve cannot follow them. Each is harmless at this value.
_REFUSED: dict[str, object] = {"exclude-dependencies": [], "resolution": "highest", "torch-backend": None}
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
# pip's option for each way to treat pre-releases, and the ways that are pip's default.
_PRERELEASES = {"allow": "--all-releases", "disallow": "--only-final"}
_PRERELEASE_MODES = {*_PRERELEASES, "if-necessary", "if-necessary-or-explicit"}
_METADATA_KEYS = ("name", "version", "requires-dist", "requires-python", "provides-extra", "provides-extras")

_SOURCE_KEYS = {"path", "git", "url", "index", "workspace", "editable", "package", "subdirectory"}
_SOURCE_KEYS |= {"rev", "tag", "branch", "marker", "extra", "group"}


class UvTable(ToolTable):
    """What uv says of a project."""

    @classmethod
    def applies(cls, tools: Mapping[str, Any]) -> bool:
        return True  # by a uv.toml or the root of a workspace, even if there is no `[tool.uv]`

    def older_groups(self) -> dict[str, list[str]]:
        texts = self.strings_at("tool", "uv", "dev-dependencies")
        return {"dev": texts} if texts else {}

    def rewriter(self, markers: Mapping[str, str], result: RequirementsFile) -> Rewriter:
        return UvSettings(UvProject(self.path), markers, result).with_sources


def add_uv_config(config: Mapping[str, Any], markers: Mapping[str, str], result: RequirementsFile) -> None:
    """Add the options, indexes, constraints and overrides of `uv_config`. Refuse what abisolve cannot follow."""
    UvSettings(UvProject(Path("uv's settings"), config), markers, result)


class UvSettings:
    """A project's settings for uv. Its indexes, constraints and overrides are added to `result` at once."""

    def __init__(
        self, project: UvProject, markers: Mapping[str, str], result: RequirementsFile, is_lenient: bool = False
    ) -> None:
        """With `is_lenient`, settings that abisolve cannot follow are passed over: uv itself will check the result."""
        self._project, self._root, self._is_lenient = project, project.root, is_lenient
        self._markers, self._result = {**markers, "extra": ""}, result
        self._sources = UvSources(markers, result, project)
        self._add_settings()
        self._add_indexes()
        result.options += build_options(self._root, self._with_source)

    def with_sources(
        self, lines: list[RequirementLine], extras: Sequence[str], group: str | None
    ) -> list[RequirementLine]:
        """The requirements of some extras or of a dependency group, as uv would solve them."""
        return [self._sources.apply(line, self._project, extras, group) for line in self._amended(lines, extras, group)]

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
                if value != _REFUSED.get(key, value) or (key == "prerelease" and value not in _PRERELEASE_MODES):
                    self._refuse(key)
                elif key == "constraint-dependencies":
                    result.constraints += [self._listed_under(text, key) for text in value]
                elif key == "override-dependencies":
                    self._add_overrides(value)
                elif key == "dependency-metadata":
                    stated = (*result.amendments.stated, *(_stated_metadata(entry, root) for entry in value))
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
                        self._add_option(_AS_OPTIONS[key], located(text, root.folder) if key == "find-links" else text)
                elif key == "prerelease" and value in _PRERELEASES:
                    result.options.append(Option("--pre") if value == "allow" else Option("--only-final", ":all:"))
        with root.reading("tool.uv.prerelease-package"):
            for name, mode in root.table.get("prerelease-package", {}).items():
                if mode not in ("allow", "disallow"):
                    self._refuse("prerelease-package")
                else:
                    self._add_option(_PRERELEASES[mode], name)

    def _with_source(self, text: str) -> str:
        """A build requirement, with the path or URL that `[tool.uv.sources]` gives it."""
        requirement = self._listed_under(text, "builds").requirement
        requirement.url = requirement.url and to_url(requirement.url)
        return str(requirement)

    def _refuse(self, key: str) -> None:
        if not self._is_lenient:
            message = f"tool.uv.{key} changes which files are chosen, and is not supported"
            raise InputError(message, self._root.place(key))

    def _listed_under(self, text: str, key: str) -> RequirementLine:
        """An entry of the workspace's constraints or overrides, with its source."""
        line = parse_line(text, self._root.place(text))._replace(via=f"{key} ({self._root.path})")
        return self._sources.apply(line, self._root)

    def _add_overrides(self, entries: Sequence[Any]) -> None:
        """Add `override-dependencies`."""
        result = self._result
        overrides = [override for entry in entries for override in _overrides(entry, self._root)]
        result.amendments = result.amendments._replace(overrides=unique([*result.amendments.overrides, *overrides]))
        # The solver applies an override everywhere. It must not undo one that is for a single package's requirements.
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
                    route = project.route(index)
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
            others += [Route(located(url, root.folder)) for url in root.table.get("extra-index-url", ())]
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


def _stated_metadata(entry: Mapping[str, Any], project: UvProject) -> Metadata:
    """An entry of `dependency-metadata`."""
    refuse_other_keys(entry, _METADATA_KEYS)
    lines = [parse_line(text, project.place(text)) for text in _strings(entry, "requires-dist")]
    requires = tuple(str(line.requirement) for line in lines)
    extras = tuple(map(normal_name, (*_strings(entry, "provides-extra"), *_strings(entry, "provides-extras"))))
    python = str(SpecifierSet(entry.get("requires-python", ""))) or None
    return Metadata(normal_name(entry["name"]), _version(entry), python, requires, extras)


def _overrides(entry: str | Mapping[str, Any], project: UvProject) -> list[Override]:
    """An entry of `override-dependencies`: a requirement, or a table with those for one package."""
    if isinstance(entry, str):
        requirement = parse_line(entry, project.place(entry)).requirement
        # The solver sees to a URL, which may be relative to the project.
        return [] if requirement.url else [Override(str(requirement))]
    refuse_other_keys(entry, ("package", "dependencies"))
    refuse_other_keys(package := entry["package"], ("name", "version"))
    requirements = [parse_line(text, project.place(text)).requirement for text in _strings(entry, "dependencies")]
    if any(requirement.url for requirement in requirements):
        raise ValueError("an override for one package takes no URL")
    return [Override(str(requirement), normal_name(package["name"]), _version(package)) for requirement in requirements]


def _version(table: Mapping[str, Any]) -> str:
    return str(Version(table["version"])) if "version" in table else ""


def _strings(table: Mapping[str, Any], key: str) -> list[str]:
    if not isinstance(values := table.get(key, []), list):
        raise ValueError(f"{key} is a list")
    return values


class UvSources:
    """Applies `[tool.uv.sources]` on one target. The routes and constraints that they call for go into `result`."""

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
        refuse_other_keys(source, _SOURCE_KEYS)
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


MANIFEST = UvTable
