"""`[tool.poetry]`: a project's dependencies and sources, as Poetry spells them."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from copy import copy
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement

from abisolve.files.inputs.locations import config_folder, direct_location, index_option, with_login
from abisolve.files.inputs.manifest_errors import blaming
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile, parse_line
from abisolve.index.finder import Route
from abisolve.index.pip_settings import default_index
from abisolve.index.sources import Option
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.requires import requirement_text, with_extras_settled
from abisolve.model.urls import without_credentials
from abisolve.util.poetry_ranges import to_pep_440
from abisolve.util.text import line_of, read_text, read_toml

_KEYS = {
    *("version", "python", "platform", "markers", "extras", "optional", "source", "allow-prereleases"),
    *("allows-prereleases", "git", "branch", "tag", "rev", "subdirectory", "path", "file", "url", "develop"),
}
_PRIORITIES = ("default", "primary", "secondary", "supplemental", "explicit")


class PoetryTable:
    """The `[tool.poetry]` of a pyproject.toml. It is empty if the file has none."""

    def __init__(self, path: Path, is_lenient: bool = False) -> None:
        """With `is_lenient`, a range that PEP 440 cannot spell is widened, and not refused."""
        self._path, self._text, self._is_lenient = path, read_text(path), is_lenient
        with self._reading("tool.poetry"):
            self.table: dict[str, Any] = dict(read_toml(path).get("tool", {}).get("poetry", {}))
            self._groups = {normal_name(name): dict(own) for name, own in self.table.get("group", {}).items()}
            if older := self.table.get("dev-dependencies"):
                dev = self._groups.setdefault("dev", {})
                dev["dependencies"] = older | dev.get("dependencies", {})

    @property
    def groups(self) -> list[str]:
        """The normalised names of its dependency groups."""
        return list(self._groups)

    @property
    def optional_groups(self) -> set[str]:
        """The groups that `poetry install` leaves out."""
        return {name for name, own in self._groups.items() if own.get("optional")}

    def by_extra(self) -> dict[str, list[RequirementLine]]:
        """The requirements of each extra. The plain dependencies are under ""."""
        lines = list(self._lines(self.table))
        found = {"": [line for line, entry in lines if not entry.get("optional")]}
        with self._reading("tool.poetry.extras"):
            for extra, texts in self.table.get("extras", {}).items():
                names = [normal_name(Requirement(text).name) for text in texts]
                own = [line for line, _ in lines if normal_name(line.requirement.name) in names]
                found[normal_name(extra)] = [_for_extra(line, extra) for line in own]
        return found

    def group(self, name: str, seen: tuple[str, ...] = ()) -> list[RequirementLine]:
        """The requirements of a group, with those of the groups that it includes."""
        table = {} if name in seen else self._groups.get(name, {})
        with self._reading("include-groups"):
            included = list(map(normal_name, table.get("include-groups", ())))
        own = [line for line, _ in self._lines(table)]
        return own + [line for other in included for line in self.group(other, (*seen, name))]

    def refinements(self) -> list[RequirementLine]:
        """Its dependencies as constraints, which is what they are beside those of a `[project]` table."""
        lines = [line for line, _ in self._lines(self.table)]
        for line in lines:
            line.requirement.extras = set()
        return [line for line in lines if line.requirement.specifier or line.requirement.url]

    def source_of(self, name: str) -> str | None:
        """The name of the source that a dependency is tied to, if any."""
        return next((entry["source"] for own, entry in self._entries() if own == name and "source" in entry), None)

    def add_sources(self, result: RequirementsFile) -> None:
        """Add the indexes, and what single dependencies say about where they come from."""
        with self._reading("tool.poetry.source"):
            sources = {own["name"].lower(): (_priority(own), _url(own)) for own in self.table.get("source", ())}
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
                    raise InputError(f"[[tool.poetry.source]] has no source named {source}", self._place(name))
                result.routes.append(Route(sources[source][1] if source in sources else default_index(), name))

    def _entries(self) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """Each dependency of every group, under its normal name."""
        for table in (self.table, *self._groups.values()):
            yield from ((normal_name(name), entry) for name, entry in self._entries_of(table))

    def _entries_of(self, table: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
        with self._reading("dependencies"):
            return [
                (name, entry if isinstance(entry, dict) else {"version": entry})
                for name, value in table.get("dependencies", {}).items()
                for entry in (value if isinstance(value, list) else [value])
                if name.lower() != "python"
            ]

    def _lines(self, table: Mapping[str, Any]) -> Iterator[tuple[RequirementLine, Mapping[str, Any]]]:
        for name, entry in self._entries_of(table):
            with self._reading(name):
                yield self._line(name, entry), entry

    def _line(self, name: str, entry: Mapping[str, Any]) -> RequirementLine:
        from poetry.core.factory import Factory

        if unknown := entry.keys() - _KEYS:
            raise ValueError(f"it has no key {min(unknown)}")
        if not isinstance(entry.get("version", ""), str) or isinstance(entry.get("extras"), str):
            raise ValueError("a version is a string in quotes, and extras are a list")
        conditions = {key: entry[key] for key in ("python", "platform") if key in entry}
        implied = Factory.create_dependency(name, {"version": "*", **conditions}).marker
        specifier, is_exact = to_pep_440(entry.get("version", "*"))
        if not (is_exact or self._is_lenient):
            message = f"{name} = {entry['version']!r} has no equal in PEP 440; write it as one range with `!=`"
            raise InputError(message, self._place(name))
        markers = [text for text in ("" if implied.is_any() else str(implied), entry.get("markers")) if text]
        marker = " and ".join(f"({text})" for text in markers)
        line = parse_line(requirement_text(name, entry.get("extras", ()), specifier, marker), self._place(name))
        if location := direct_location(entry, self._path.parent):
            line.requirement.url = location
            return line._replace(editable=bool(entry.get("develop")), written=without_credentials(location))
        return line

    def _place(self, key: str) -> str:
        return line_of(self._text, key, self._path)

    def _reading(self, key: str) -> AbstractContextManager[None]:
        return blaming(key, "Poetry", self._place(key))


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
    prefix = "POETRY_HTTP_BASIC_" + re.sub(r"\W", "_", name).upper()
    user, password = (os.environ.get(f"{prefix}_{key.upper()}") or saved.get(key) for key in ("username", "password"))
    return with_login(source["url"], user, password)
