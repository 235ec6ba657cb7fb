"""`[tool.poetry]`: a project's dependencies and sources, as Poetry spells them."""

import os
from collections.abc import Iterator, Mapping
from copy import copy
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement

from abisolve.files.inputs.locations import config_folder, direct_location, index_option, with_location, with_login_from
from abisolve.files.inputs.manifest import ToolTable, as_list
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile, parse_line
from abisolve.index.pip_settings import default_index
from abisolve.index.sources import Option, Route
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.requires_dist import requirement_text, with_extras_settled
from abisolve.util.poetry_ranges import to_pep_440
from abisolve.util.text import read_toml

_KEYS = {
    *("version", "python", "platform", "markers", "extras", "optional", "source", "allow-prereleases"),
    *("allows-prereleases", "git", "branch", "tag", "rev", "subdirectory", "path", "file", "url", "develop"),
}
_PRIORITIES = ("default", "primary", "secondary", "supplemental", "explicit")


class PoetryTable(ToolTable):
    """The `[tool.poetry]` of a pyproject.toml. If lenient, it widens a range that PEP 440 cannot spell."""

    name, title = "poetry", "Poetry"

    def __init__(self, path: Path, is_lenient: bool = False) -> None:
        super().__init__(path, is_lenient)
        with self.reading("tool.poetry"):
            self.table: dict[str, Any] = dict(self.document.get("tool", {}).get("poetry", {}))
            self._groups = {normal_name(name): dict(group) for name, group in self.table.get("group", {}).items()}
            if older := self.table.get("dev-dependencies"):
                dev = self._groups.setdefault("dev", {})
                dev["dependencies"] = older | dev.get("dependencies", {})
        self.project_name = str(self.table.get("name", ""))
        self.states_dependencies = "dependencies" in self.table and "dependencies" not in self.table_at("project")
        self.optional_groups = {name for name, group in self._groups.items() if group.get("optional")}

    def group_names(self) -> list[str]:
        return list(self._groups)

    def by_extra(self) -> dict[str, list[RequirementLine]]:
        lines = list(self._lines(self.table))
        found = {"": [line for line, entry in lines if not entry.get("optional")]}
        with self.reading("tool.poetry.extras"):
            for extra, texts in self.table.get("extras", {}).items():
                names = [normal_name(Requirement(text).name) for text in texts]
                named = [line for line, _ in lines if normal_name(line.requirement.name) in names]
                found[normal_name(extra)] = [_for_extra(line, extra) for line in named]
        return found

    def group(self, name: str, seen: tuple[str, ...] = ()) -> list[RequirementLine]:
        """The requirements of a group, with those of the groups that it includes."""
        table = {} if name in seen else self._groups.get(name, {})
        with self.reading("include-groups"):
            included = list(map(normal_name, table.get("include-groups", ())))
        lines = [line for line, _ in self._lines(table)]
        return lines + [line for other in included for line in self.group(other, (*seen, name))]

    def add_settings(self, result: RequirementsFile) -> None:
        """Add the sources. Beside the dependencies of a `[project]` table, those of this one are constraints."""
        self.add_indexes(result)
        for line, _ in () if self.states_dependencies else self._lines(self.table):
            line.requirement.extras = set()
            if line.requirement.specifier or line.requirement.url:
                result.constraints.append(line._replace(via=f"tool.poetry ({self.path})"))

    def source_of(self, name: str) -> str | None:
        """The name of the source that a dependency is tied to, if any."""
        return next((entry["source"] for key, entry in self._entries() if key == name and "source" in entry), None)

    def add_indexes(self, result: RequirementsFile) -> None:
        """Add the indexes, and what single dependencies say about where they come from."""
        with self.reading("tool.poetry.source"):
            sources = {row["name"].lower(): (_priority(row), _url(row)) for row in self.table.get("source", ())}
        # A primary source takes the place of PyPI, unless that is listed too.
        primary = [url for wanted in _PRIORITIES[:2] for priority, url in sources.values() if priority == wanted]
        result.options += [index_option(url, is_main=not at) for at, url in enumerate(primary)]
        result.options += [index_option(url) for priority, url in sources.values() if priority == "secondary"]
        result.routes += [Route(url, is_last=True) for priority, url in sources.values() if priority == "supplemental"]
        for name, entry in self._entries():
            if entry.get("allow-prereleases") or entry.get("allows-prereleases"):
                result.options.append(Option("--all-releases", name))
            if source := str(entry.get("source", "")).lower():
                if source not in (*sources, "pypi"):
                    raise InputError(f"[[tool.poetry.source]] has no source named {source}", self.place(name))
                result.routes.append(Route(sources[source][1] if source in sources else default_index(), name))

    def _entries(self) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """Each dependency of every group, under its normal name."""
        for table in (self.table, *self._groups.values()):
            yield from ((normal_name(name), entry) for name, entry in self._entries_of(table))

    def _entries_of(self, table: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
        with self.reading("dependencies"):
            return [
                (name, entry if isinstance(entry, dict) else {"version": entry})
                for name, value in table.get("dependencies", {}).items()
                for entry in as_list(value)
                if name.lower() != "python"
            ]

    def _lines(self, table: Mapping[str, Any]) -> Iterator[tuple[RequirementLine, Mapping[str, Any]]]:
        for name, entry in self._entries_of(table):
            with self.reading(name):
                yield self._line(name, entry), entry

    def _line(self, name: str, entry: Mapping[str, Any]) -> RequirementLine:
        from poetry.core.factory import Factory  # imported late: it is slow, and `check` needs none

        if unknown := entry.keys() - _KEYS:
            raise ValueError(f"it has no key {min(unknown)}")
        if not isinstance(entry.get("version", ""), str) or isinstance(entry.get("extras"), str):
            raise ValueError("a version is a string in quotes, and extras are a list")
        conditions = {key: entry[key] for key in ("python", "platform") if key in entry}
        implied = Factory.create_dependency(name, {"version": "*", **conditions}).marker
        specifier, is_exact = to_pep_440(entry.get("version", "*"))
        if not is_exact:
            self.refuse(f"{name} = {entry['version']!r} has no equal in PEP 440; write it as one range with `!=`", name)
        markers = [text for text in ("" if implied.is_any() else str(implied), entry.get("markers")) if text]
        marker = " and ".join(f"({text})" for text in markers)
        line = parse_line(requirement_text(name, entry.get("extras", ()), specifier, marker), self.place(name))
        return with_location(line, direct_location(entry, self.path.parent), is_editable=bool(entry.get("develop")))


def _for_extra(line: RequirementLine, extra: str) -> RequirementLine:
    """A line with the tests of `extra` in its marker settled for one extra."""
    requirement = copy(line.requirement)
    requirement.marker = requirement.marker and Marker(with_extras_settled(str(requirement.marker), [extra]))
    return line._replace(requirement=requirement)


def _priority(source: Mapping[str, Any]) -> str:
    older = "default" if source.get("default") else "secondary" if source.get("secondary") else "primary"
    priority = str(source.get("priority", older)).lower()
    if priority not in _PRIORITIES:
        raise ValueError(f"there is no priority {priority}")
    return priority


def _url(source: Mapping[str, Any]) -> str:
    """A source's URL, with the login that Poetry takes from the environment or from its auth.toml."""
    name = source["name"]
    if name.lower() == "pypi":
        return default_index()
    path = Path(os.environ.get("POETRY_CONFIG_DIR") or config_folder("pypoetry"), "auth.toml")
    saved = read_toml(path).get("http-basic", {}).get(name, {}) if path.is_file() else {}
    return with_login_from(source["url"], "POETRY_HTTP_BASIC", name, saved)


MANIFEST = PoetryTable
