"""A project's own requirements: its dependencies, its extras and its dependency groups."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import Marker

from abisolve.files.inputs.pdm import PdmTable
from abisolve.files.inputs.poetry import PoetryTable
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile, parse_line
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name
from abisolve.util.text import line_of, read_manifest, read_text
from abisolve.util.words import listed

_EXTRA = re.compile(r"""\bextra\s*==\s*["']([^"']*)["']""")


class ProjectFile:
    """A pyproject.toml, a setup.py or a setup.cfg."""

    def __init__(self, path: Path, build: Callable[[Path], Metadata] | None = None, is_lenient: bool = False) -> None:
        """`build` gives a folder's metadata. It is called only if the file does not state what is asked for.

        `is_lenient` is for a caller whose answer the project's own manager will check; see `PoetryTable`.
        """
        self.path = path
        self._build = build
        self._text = read_text(path)
        self._document = read_manifest(path)
        self._tools = self._table(self._document, "tool")
        self.poetry = PoetryTable(path, is_lenient) if "poetry" in self._tools else None
        self._name = ""
        self._lines: dict[str, list[RequirementLine]] | None = None  # by extra; the plain dependencies are under ""

    @property
    def is_package(self) -> bool:
        """Whether it describes a package, and not only dependency groups or tools' settings."""
        has_tables = bool({"project", "build-system"} & self._document.keys())
        return self.path.suffix.lower() != ".toml" or has_tables or self._is_poetrys

    @property
    def name(self) -> str:
        """Its normalised name, if it states one."""
        stated = self._table(self._document, "project").get("name") or (self.poetry and self.poetry.table.get("name"))
        return normal_name(self._name or str(stated or ""))

    @property
    def groups(self) -> list[str]:
        """The normalised names of its dependency groups."""
        return list(
            dict.fromkeys([*map(normal_name, self._group_table()), *(self.poetry.groups if self.poetry else ())])
        )

    @property
    def _is_poetrys(self) -> bool:
        """Whether its dependencies are those of `[tool.poetry]`. A `[project]` table's own come first."""
        is_stated = "dependencies" in self._table(self._document, "project")
        return bool(self.poetry and "dependencies" in self.poetry.table and not is_stated)

    def add_settings(self, result: RequirementsFile, is_lenient: bool = False) -> None:
        """Add the sources and limits of Poetry's and PDM's tables. uv's depend on the requirement; see `UvSettings`."""
        if self.poetry:
            self.poetry.add_sources(result)
            if not self._is_poetrys:
                result.constraints += [
                    line._replace(via=f"tool.poetry ({self.path})") for line in self.poetry.refinements()
                ]
        if "pdm" in self._tools and (pdm := PdmTable(self.path)).is_used:
            pdm.add_sources(result)
            pdm.add_resolution(result, is_lenient)

    @property
    def extras(self) -> list[str]:
        """The normalised names of its extras."""
        return [extra for extra in self._by_extra() if extra]

    def requirements(self, extras: Sequence[str]) -> list[RequirementLine]:
        """Its dependencies, with those of these extras."""
        return list(self._expanded(["", *map(normal_name, extras)], set()))

    @property
    def stated_extras(self) -> list[str]:
        """The extras in its `[project]` table. Nothing is built to learn of others."""
        return list(map(normal_name, self._table(self._table(self._document, "project"), "optional-dependencies")))

    def stated(self, extra: str) -> list[RequirementLine]:
        """What its `[project]` table lists for one extra, or under "" for the package itself."""
        via = f"{self.name} ({self.path})"
        stated = self._stated(self._table(self._document, "project"))
        self._lines = {name: [line._replace(via=via) for line in lines] for name, lines in stated.items()}
        return list(self._expanded([extra], set()))

    def group(self, name: str) -> list[RequirementLine]:
        """The requirements of a dependency group, with those of the groups that it includes."""
        if normal_name(name) not in self.groups:
            has = f"it has {listed(self.groups)}" if self.groups else "it has none"
            raise InputError(f"{self.path} has no dependency group named {name}; {has}")
        lines = self._standard_group(name) + (self.poetry.group(normal_name(name)) if self.poetry else [])
        return [line for given in lines for line in self._resolved(given._replace(via=f"{self.path}:{name}"), set())]

    def _group_table(self) -> dict[str, Any]:
        """`[dependency-groups]`, with the lists that uv and PDM had before there was one."""
        table = self._table(self._document, "dependency-groups")
        older = dict(self._table(self._table(self._tools, "pdm"), "dev-dependencies"))
        if texts := self._strings(self._table(self._tools, "uv"), "dev-dependencies"):
            older["dev"] = [*self._strings(older, "dev"), *texts]
        return table | {name: [*self._strings(older, name), *table.get(name, ())] for name in older}

    def _standard_group(self, name: str) -> list[RequirementLine]:
        table = self._group_table()
        if normal_name(name) not in map(normal_name, table):
            return []
        # packaging follows the includes. It is given a number for each line, since PDM's may start with `-e`.
        lines: list[RequirementLine] = []

        def numbered(entry: object) -> object:
            if not isinstance(entry, str):
                return entry
            lines.append(self._line(entry))
            return str(len(lines) - 1)

        table = {key: list(map(numbered, own)) if isinstance(own, list) else own for key, own in table.items()}
        try:
            return [lines[int(number)] for number in resolve_dependency_groups(table, name)]
        except (ExceptionGroup, ValueError, TypeError, LookupError, RecursionError) as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            raise InputError(str(cause), self._place(name)) from error

    def _expanded(self, extras: Sequence[str], seen: set[str]) -> Iterator[RequirementLine]:
        for extra in extras:
            if extra not in seen:
                for line in self._by_extra().get(extra, ()):
                    yield from self._resolved(line, seen | {extra})

    def _resolved(self, line: RequirementLine, seen: set[str]) -> Iterator[RequirementLine]:
        """The line itself or, if it names this project, the requirements that it stands for.

        `all = ["demo[test]"]` in demo's own file means its other extras, and not a release on some index.
        """
        requirement = line.requirement
        if requirement.url or normal_name(requirement.name) != self.name:
            yield line
            return
        for inner in self._expanded(["", *sorted(map(normal_name, requirement.extras))], seen):
            if requirement.marker:
                inner = inner._replace(requirement=parse_line(str(inner.requirement), inner.place).requirement)
                own = inner.requirement.marker
                inner.requirement.marker = Marker(f"({own}) and ({requirement.marker})") if own else requirement.marker
            yield inner

    def _by_extra(self) -> dict[str, list[RequirementLine]]:
        if self._lines is None:
            project = self._table(self._document, "project")
            dynamic = {"dependencies", "optional-dependencies"}.intersection(self._strings(project, "dynamic"))
            if self.poetry and self._is_poetrys:
                found = self._stated(project) | self.poetry.by_extra()
                self._name = self._name or str(self.poetry.table.get("name", "the project"))
            else:
                found = self._stated(project) if project and not dynamic else self._built()
            via = f"{self._name} ({self.path})" if self._name else str(self.path)
            self._lines = {extra: [line._replace(via=via) for line in lines] for extra, lines in found.items()}
        return self._lines

    def _stated(self, project: dict[str, Any]) -> dict[str, list[RequirementLine]]:
        """The requirements by extra, as the `[project]` table has them."""
        self._name = str(project.get("name", ""))
        optional = self._table(project, "optional-dependencies")
        texts = {normal_name(extra): self._strings(optional, extra) for extra in optional}
        texts[""] = self._strings(project, "dependencies")
        return {extra: list(map(self._line, own)) for extra, own in texts.items()}

    def _built(self) -> dict[str, list[RequirementLine]]:
        """The requirements by extra, as the build backend gives them."""
        if not self.is_package:
            raise InputError(f"{self.path} has no [project] table; to lock a dependency group, name it with --group")
        if self._build is None:
            raise InputError(f"{self.path} does not state its dependencies")
        metadata = self._build(self.path.parent)
        self._name = metadata.name
        found: dict[str, list[RequirementLine]] = {extra: [] for extra in ("", *map(normal_name, metadata.extras))}
        for text in metadata.requires:
            for extra in _EXTRA.findall(text) or [""]:
                plain = re.sub(rf"(?:\s*;|\s+and)\s*{_EXTRA.pattern}\s*$", "", text)
                line = parse_line(_EXTRA.sub("python_version > '0'", plain), str(self.path))
                found.setdefault(normal_name(extra), []).append(line)
        return found

    def _line(self, text: str) -> RequirementLine:
        here = self.path.parent.resolve()
        # hatch and pdm each have a way to name the project's folder in a URL.
        text_here = text.replace("{root:uri}", here.as_uri()).replace("file:///${PROJECT_ROOT}", here.as_uri())
        return parse_line(text_here.removeprefix("-e "), self._place(text), editable=text.startswith("-e "))

    def _place(self, text: str) -> str:
        return line_of(self._text, text, self.path)

    def _table(self, parent: dict[str, Any], key: str) -> dict[str, Any]:
        table = parent.get(key, {})
        if not isinstance(table, dict):
            raise InputError(f"{key} must be a table", self._place(key))
        return table

    def _strings(self, parent: dict[str, Any], key: str) -> list[str]:
        values = parent.get(key, [])
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            raise InputError(f"{key} must be a list of strings", self._place(key))
        return values
