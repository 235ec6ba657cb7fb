"""Read pixi's manifest: pixi.toml, or `[tool.pixi]` in a pyproject.toml."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from abisolve.files.inputs.environment_yml import CondaSpec, EnvironmentFile
from abisolve.files.inputs.locations import direct_location, located, public_option, with_location
from abisolve.files.inputs.manifest import Manifest, refuse_other_keys
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile, parse_line
from abisolve.index.sources import Option, Route
from abisolve.managers import read_project
from abisolve.managers.cutoffs import cutoff_option
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.remarks import Ignored, Remark
from abisolve.util.words import listed

DEFAULT = "default"
_CONDA_TABLES = ("build-dependencies", "host-dependencies", "dependencies")
_TARGET_KEYS = {*_CONDA_TABLES, "constraints", "pypi-dependencies", "tasks"}
_FEATURE_KEYS = _TARGET_KEYS | {"pypi-options", "system-requirements", "target"}
_FEATURE_KEYS |= {"channels", "channel-priority", "platforms"}
_ENVIRONMENT_KEYS = ("features", "no-default-feature", "solve-group")  # any other is as in a feature
_WORKSPACE_KEYS = {
    *("channels", "channel-priority", "platforms", "pypi-options", "dependencies", "pypi-dependencies"),
    *("exclude-newer", "solve-strategy"),
    # These have no bearing on which packages are chosen from channels and indexes.
    *("name", "version", "description", "authors", "license", "license-file", "readme", "homepage", "repository"),
    *("documentation", "requires-pixi", "preview", "conda-pypi-map"),
    *("build-variants", "build-variants-files", "target"),
}
_VIRTUAL_PACKAGES = {"cuda", "glibc", "linux", "osx", "win", "unix"}  # those that a solve can be given
_USUAL_SELECTOR = re.compile(r"unix|macos|(linux|osx|win|emscripten|wasi|zos|freebsd)(-[a-z]*\d*[a-z]*)?")
_TOP_KEYS = {*_FEATURE_KEYS, "workspace", "project", "package", "feature", "environments", "$schema", "tool"}
_MATCH_SPEC_KEYS = {"version", "build", "build-number", "channel", "subdir", "md5", "sha256", "license", "file-name"}
_PYPI_KEYS = {"version", "extras", "index", "env-markers", "path", "editable", "url"}
_PYPI_KEYS |= {"git", "branch", "tag", "rev", "subdirectory"}
# By pixi's keys, conda's virtual packages. The name that pixi makes up for a platform has them in this order.
_VIRTUAL = {name: name for name in ("cuda", "archspec", "glibc", "linux")} | {"macos": "osx", "windows": "win"}
# pixi solves for the machine that the manifest describes, and never for the one that it runs on.
_USUAL_SYSTEM = {"glibc": "2.28", "linux": "4.18", "cuda": None}


class _Platform(NamedTuple):
    """An entry of `platforms`. From pixi 0.71 on, a subdir may have several, each with a name."""

    name: str
    subdir: str
    system: Mapping[str, str] = {}  # the versions of virtual packages, by their names without `__`

    def is_selected_by(self, selector: str) -> bool:
        """Whether `[target.SELECTOR]` is for this platform."""
        family = self.subdir.partition("-")[0]
        families = {family, *(["unix"] if family != "win" else []), *(["macos"] if family == "osx" else [])}
        return selector in (self.subdir, *families) or fnmatchcase(self.name, selector)


class PixiManifest(Manifest):
    """The environments of a pixi workspace."""

    title, must_exist = "pixi", True

    def __init__(self, path: Path, is_lenient: bool = False) -> None:
        super().__init__(path, is_lenient)
        document = self.document
        self._project = read_project(path) if path.name.lower() == "pyproject.toml" else None
        self._python = None
        with self.reading("workspace"):
            self._root: dict[str, Any] = document.get("tool", {}).get("pixi", {}) if self._project else document
            if not self._root.keys() & {"workspace", "project"}:
                raise InputError(f"{path} is not a pixi manifest: it has no [workspace] table")
            self._workspace = dict(self._root.get("workspace") or self._root["project"])
            if self._project:
                self._python = document.get("project", {}).get("requires-python", "*")
        with self.reading("environments"):
            self.environments: dict[str, Any] = {DEFAULT: [], **self._root.get("environments", {})}

    def read(
        self, environment: str | None, subdir: str, given: RequirementsFile, locked: Sequence[str] = ()
    ) -> EnvironmentFile:
        """The conda side of an environment on one subdir. Its PyPI side is added to `given`.

        Of several platforms for the subdir it takes the first, or the one whose name and virtual packages are `locked`.
        """
        environment = DEFAULT if environment is None else environment
        features = self._features(environment)
        platforms = self._platforms(features)
        platform, *others = [row for row in platforms if row.subdir == subdir] or [_Platform(subdir, subdir)]
        if locked:
            platform, others = _platform_of_lock([platform, *others], locked[0], locked[1:]), []
        specs: list[CondaSpec] = []
        constraints: list[CondaSpec] = []
        place = self.place("platforms")
        notices = [Ignored.SAME_SUBDIR(name=other.name, first=platform.name, place=place) for other in others]
        for name, feature in features.items():
            conda = self._entries(feature, platform, *_CONDA_TABLES)
            if name == DEFAULT and self._python:
                conda.setdefault("python", self._python)
            specs += self._specs(conda)
            constraints += self._specs(self._entries(feature, platform, "constraints"))
            wheels = self._entries(feature, platform, "pypi-dependencies")
            given.requirements += self._from_project(name)
            given.requirements += [self._wheel(key, entry, given) for key, entry in wheels.items()]
            known = _TOP_KEYS if name == DEFAULT else _FEATURE_KEYS
            notices += map(self._ignored, self._unread(feature, known, platform))
        tables = [self._workspace, *reversed(features.values())]
        for table in tables:
            notices += self._add_options(table, given)
        notices += self._add_workspace_options(given)
        given.paths.append(str(self.path))
        priorities = ["strict", *(str(table["channel-priority"]) for table in tables if "channel-priority" in table)]
        system = self._system(features) | dict(platform.system)
        notices += map(self._ignored, sorted(system.keys() - _VIRTUAL_PACKAGES))
        notices += [self._ignored("solve-group")] if self._is_solved_with_others(environment) else []
        subdirs = list(dict.fromkeys(row.subdir for row in platforms))
        channels = self._channels(features)
        return EnvironmentFile(channels, specs, [], subdirs, notices, constraints, priorities[-1], system)

    def _unread(self, feature: Mapping[str, Any], known: Collection[str], platform: _Platform) -> Iterator[str]:
        """The keys of a feature that have no effect here, and the selectors that are for no platform at all."""
        yield from (key for key, value in feature.items() if key not in known and value)
        for selector, table in feature.get("target", {}).items():
            if platform.is_selected_by(selector):
                yield from (key for key, value in table.items() if key not in _TARGET_KEYS and value)
            elif not (
                _USUAL_SELECTOR.fullmatch(selector) or any(row.is_selected_by(selector) for row in self._platforms({}))
            ):
                yield selector

    def _is_solved_with_others(self, environment: str) -> bool:
        tables = {name: entry for name, entry in self.environments.items() if isinstance(entry, dict)}
        groups = {normal_name(name): table.get("solve-group") for name, table in tables.items()}
        group = groups.get(normal_name(environment))
        return bool(group) and list(groups.values()).count(group) > 1

    def _features(self, environment: str) -> dict[str, Mapping[str, Any]]:
        """The features of an environment. What it states directly comes first, and the default feature last."""
        key = next((name for name in self.environments if normal_name(name) == normal_name(environment)), None)
        if key is None:
            known = listed(list(self.environments))
            raise InputError(f"{self.path} has no environment named {environment}; it has {known}")
        with self.reading(key):
            entry, project = self.environments[key], self._project
            table = {"features": entry} if isinstance(entry, list) else entry
            direct = {name: table[name] for name in table if name not in _ENVIRONMENT_KEYS}
            found: dict[str, Any] = {f"env:{key}": direct}
            for name in table.get("features", ()):
                is_standard = project and normal_name(name) in (*project.groups, *project.stated_extras)
                if name not in self._root.get("feature", {}) and not is_standard:
                    raise InputError(f"there is no feature named {name}", self.place(name))
                found[name] = dict(self._root.get("feature", {}).get(name, {}))
            return found if table.get("no-default-feature") else found | {DEFAULT: self._root}

    def _from_project(self, feature: str) -> list[RequirementLine]:
        """The requirements that the standard tables of a pyproject.toml give a feature."""
        project, name = self._project, normal_name(feature)
        if project is None:
            return []
        lines = project.stated("" if feature == DEFAULT else name)
        return lines + project.group(name) if name in project.groups else lines

    def _entries(self, feature: Mapping[str, Any], platform: _Platform, *kinds: str) -> dict[str, Any]:
        """A feature's entries in some of its tables. The last target that matches wins."""
        with self.reading(kinds[-1]):
            targets = [table for name, table in feature.get("target", {}).items() if platform.is_selected_by(name)]
            tables = [table.get(kind, {}) for table in (feature, *targets) for kind in kinds]
            entries = {name.lower(): entry for table in tables for name, entry in table.items()}
            shared = kinds[-1] if kinds[-1] == "pypi-dependencies" else "dependencies"
            return {name: self._inherited(name, entry, shared) for name, entry in entries.items()}

    def _inherited(self, name: str, entry: Any, kind: str) -> Any:
        """An entry, with what the workspace says of its package in place of `workspace = true`."""
        if not isinstance(entry, dict) or entry.get("workspace") is not True:
            return entry
        shared = {key.lower(): value for key, value in self._workspace.get(kind, {}).items()}.get(name)
        if shared is None:
            raise InputError(f"[workspace.{kind}] has no {name}", self.place(name))
        return _as_table(shared) | {key: value for key, value in entry.items() if key != "workspace"}

    def _specs(self, entries: Mapping[str, Any]) -> Iterator[CondaSpec]:
        """Conda dependencies as match specs. One that pixi would build from source has none."""
        for name, entry in entries.items():
            with self.reading(name):
                table = _as_table(entry)
                unknown = table.keys() - _MATCH_SPEC_KEYS
                text = None if unknown else _match_spec(name, table)
            if text:
                yield CondaSpec(text, self.place(name))
            else:
                self.refuse(f"{name} has `{min(unknown)}`, and abisolve locks conda packages from channels only", name)

    def _wheel(self, name: str, entry: Any, given: RequirementsFile) -> RequirementLine:
        """A PyPI dependency as a line. If it names its index, that becomes a route."""
        with self.reading(name):
            table = _as_table(entry)
            refuse_other_keys(table, _PYPI_KEYS)
            version = table.get("version", "*").strip()
            marker = f" ; {table['env-markers']}" if "env-markers" in table else ""
            extras = f"[{','.join(table['extras'])}]" if table.get("extras") else ""
            text = f"{name}{extras} {'' if version == '*' else version}{marker}".strip()
            line = parse_line(text, self.place(name))._replace(via=str(self.path))
            if "index" in table:
                given.routes.append(Route(table["index"], normal_name(name)))
            location = direct_location(table, self.path.parent)
        return with_location(line, location, is_editable=bool(table.get("editable")))

    def _add_options(self, table: Mapping[str, Any], given: RequirementsFile) -> Iterator[Remark]:
        """Add a table's `pypi-options`, and give a notice for each that abisolve cannot follow."""
        with self.reading("pypi-options"):
            for key, value in table.get("pypi-options", {}).items():
                if key == "index-url":
                    given.options.append(public_option("--index-url", value))
                elif key == "extra-index-urls":
                    given.routes += [Route(url) for url in value]
                elif key == "find-links":
                    places = [located(link.get("url") or link["path"], self.path.parent) for link in value]
                    given.options += [public_option("--find-links", place) for place in places]
                elif key in ("no-build", "no-binary"):
                    flag = "--only-binary" if key == "no-build" else "--no-binary"
                    given.options += [Option(flag, name) for name in ([":all:"] if value is True else value or ())]
                elif key == "dependency-overrides":
                    given.overrides += [self._wheel(name, entry, given) for name, entry in value.items()]
                elif (key, value) == ("prerelease-mode", "allow"):
                    given.options.append(Option("--pre"))
                else:
                    yield self._ignored(key)

    def _add_workspace_options(self, given: RequirementsFile) -> Iterator[Remark]:
        """Add the cut-off date, and give a notice for what abisolve cannot follow."""
        yield from (self._ignored(key) for key in self._workspace if key not in _WORKSPACE_KEYS)
        if moment := self._workspace.get("exclude-newer"):
            try:
                given.options.append(cutoff_option(moment))
            except ValueError:
                yield self._ignored("exclude-newer")
        for channel in self._workspace.get("channels", ()):
            keys = channel.keys() - {"channel", "priority"} if isinstance(channel, dict) else ()
            yield from map(self._ignored, sorted(keys))
        if self._workspace.get("solve-strategy", "highest") != "highest":
            yield self._ignored("solve-strategy")

    def _channels(self, features: Mapping[str, Mapping[str, Any]]) -> list[str]:
        """The channels of the features and then those of the workspace, unless a `priority` says otherwise."""
        with self.reading("channels"):
            lists = [feature.get("channels", ()) for feature in features.values()] + [self._workspace["channels"]]
            if any(isinstance(channels, str) for channels in lists):
                raise ValueError("it is a list")
            tables: list[Any] = [{"channel": entry} if isinstance(entry, str) else entry for entry in chain(*lists)]
            tables.sort(key=lambda table: -table.get("priority", 0))
            return list(dict.fromkeys(table["channel"] for table in tables))

    def _platforms(self, features: Mapping[str, Mapping[str, Any]]) -> list[_Platform]:
        """The platforms of the workspace that all these features are for. They name each by its name or its subdir."""
        with self.reading("platforms"):
            if isinstance(entries := self._workspace.get("platforms", []), str):
                raise ValueError("it is a list")
            found = declared = list(map(_read_platform, entries))
            for names in (feature["platforms"] for feature in features.values() if "platforms" in feature):
                for name in names:
                    if not (_USUAL_SELECTOR.fullmatch(name) or any(name == row.name for row in declared)):
                        raise InputError(f"the workspace has no platform named {name}", self.place(name))
                found = [row for row in found if row.name in names or row.subdir in names]
            return found

    def _system(self, features: dict[str, Mapping[str, Any]]) -> dict[str, str | None]:
        """The versions of `__glibc` and its like."""
        found = dict(_USUAL_SYSTEM)
        with self.reading("system-requirements"):
            for feature in reversed(features.values()):
                found |= _virtual_versions(feature.get("system-requirements", {}))
        return found

    def _ignored(self, key: str) -> Remark:
        return Ignored.SETTING(key=key, place=self.place(key))


def _read_platform(entry: str | Mapping[str, Any]) -> _Platform:
    """A subdir, or a table with one and with virtual packages."""
    if isinstance(entry, str):
        return _Platform(entry, entry)
    subdir = entry.get("platform") or entry["name"]
    system = _virtual_versions({key: value for key, value in entry.items() if key not in ("name", "platform")})
    keys = {name: key for key, name in _VIRTUAL.items()}
    names = [*(name for name in keys if name in system), *sorted(system.keys() - keys)]
    words = [f"{keys.get(name, name)}-{system[name]}" for name in names if system[name] != _USUAL_SYSTEM.get(name)]
    return _Platform(entry.get("name") or re.sub(r"[\W_]+", "-", "-".join([subdir, *words])), subdir, system)


def _virtual_versions(table: Mapping[str, Any]) -> dict[str, str]:
    """The virtual packages of a platform's table, or of `[system-requirements]`."""
    found: dict[str, str] = {}
    for key, value in table.items():
        name = "glibc" if key == "libc" else _VIRTUAL.get(key, key.lstrip("_"))
        if isinstance(value, dict) and name == "cuda":
            found |= {"cuda_arch": str(value["arch"])} if "arch" in value else {}
            value = value["driver"]
        found[name] = str(value["version"] if isinstance(value, dict) else value)
    return found


def _platform_of_lock(platforms: Sequence[_Platform], name: str, virtual: Sequence[str]) -> _Platform:
    """The platform that a lock means. It may have an alias there, and is then known by its virtual packages."""
    locked = {text.partition("=")[0].lstrip("_"): text.split("=")[1:] for text in virtual}

    def likeness(platform: _Platform) -> tuple[bool, bool, int]:
        fits = all(version in locked.get(key, ()) for key, version in platform.system.items())
        return platform.name == name, fits, len(platform.system)

    return max(platforms, key=likeness)


def _match_spec(name: str, table: Mapping[str, Any]) -> str:
    channel = f"{table['channel']}::" if "channel" in table else ""
    version = re.sub(r"(?<=[<>=!~,|])\s+|\s+(?=[,|])", "", table.get("version", "*").strip() or "*")
    keys = {"build-number": "build_number", "file-name": "fn"}
    others = [f'{keys.get(key, key)}="{value}"' for key, value in table.items() if key not in ("version", "channel")]
    return f"{channel}{name} {version}" + (f"[{', '.join(others)}]" if others else "")


def _as_table(entry: object) -> dict[str, Any]:
    """A dependency in its long form. A string is short for a table with a version."""
    if not isinstance(entry, str | dict):
        raise ValueError("a version is a string in quotes")
    return {"version": entry} if isinstance(entry, str) else entry


MANIFEST = PixiManifest
