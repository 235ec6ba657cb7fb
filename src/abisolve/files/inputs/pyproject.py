"""What a project requires: its dependencies, its extras and its dependency groups."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import Marker

from abisolve.files.inputs.manifest import Manifest, ToolTable
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile, parse_line
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name
from abisolve.util.words import listed

_OPTIONAL = ("project", "optional-dependencies")
_EXTRA = re.compile(r"""\bextra\s*==\s*["']([^"']*)["']""")


class ProjectFile(Manifest):
    """A pyproject.toml, a setup.py, a setup.cfg or a script."""

    must_exist = True

    def __init__(
        self,
        path: Path,
        kinds: Sequence[type[ToolTable]],
        build: Callable[[Path], Metadata] | None = None,
        is_lenient: bool = False,
    ) -> None:
        """`kinds` read the managers' tables. `build` gives a folder's metadata, if the file does not state it."""
        super().__init__(path, is_lenient)
        self._build = build
        self.tables = [kind(path, is_lenient) for kind in kinds if kind.applies(self.table_at("tool"))]
        self._name = ""
        self._lines: dict[str, list[RequirementLine]] | None = None  # by extra; the plain dependencies are under ""

    @property
    def is_package(self) -> bool:
        """Whether it describes a package, and not only dependency groups or tools' settings."""
        has_tables = bool({"project", "build-system"} & self.document.keys())
        has_tables |= any(tool.states_dependencies for tool in self.tables)
        return self.path.suffix.lower() != ".toml" or has_tables

    @property
    def name(self) -> str:
        """Its normalised name, if it states one."""
        names = [self._name, self.table_at("project").get("name"), *(tool.project_name for tool in self.tables)]
        return normal_name(str(next(filter(None, names), "")))

    @property
    def groups(self) -> list[str]:
        """The normalised names of its dependency groups."""
        standard = map(normal_name, self._group_table())
        return list(dict.fromkeys([*standard, *(name for tool in self.tables for name in tool.group_names())]))

    @property
    def extras(self) -> list[str]:
        """The normalised names of its extras."""
        return [extra for extra in self._by_extra() if extra]

    @property
    def stated_extras(self) -> list[str]:
        """The extras in its `[project]` table. Nothing is built to learn of others."""
        return list(map(normal_name, self.table_at(*_OPTIONAL)))

    def add_settings(self, result: RequirementsFile) -> None:
        """Add the indexes, constraints and other options of the managers' tables."""
        for tool in self.tables:
            tool.add_settings(result)

    def requirements(self, extras: Sequence[str]) -> list[RequirementLine]:
        """Its dependencies, with those of these extras."""
        return list(self._expanded(["", *map(normal_name, extras)], set()))

    def stated(self, extra: str) -> list[RequirementLine]:
        """What its `[project]` table lists for one extra, or under "" for the package itself."""
        self._lines = _with_via(f"{self.name} ({self.path})", self._stated())
        return list(self._expanded([extra], set()))

    def group(self, name: str) -> list[RequirementLine]:
        """The requirements of a dependency group, with those of the groups that it includes."""
        if normal_name(name) not in self.groups:
            has = f"it has {listed(self.groups)}" if self.groups else "it has none"
            raise InputError(f"{self.path} has no dependency group named {name}; {has}")
        lines = self._standard_group(name) + [line for tool in self.tables for line in tool.group(normal_name(name))]
        return [line for given in lines for line in self._resolved(given._replace(via=f"{self.path}:{name}"), set())]

    def _group_table(self) -> dict[str, Any]:
        """`[dependency-groups]`, with the lists that managers had before there was one."""
        table = self.table_at("dependency-groups")
        older: dict[str, list[str]] = {}
        for tool in reversed(self.tables):
            older |= {name: older.get(name, []) + texts for name, texts in tool.older_groups().items()}
        return table | {name: [*texts, *table.get(name, ())] for name, texts in older.items()}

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

        table = {key: list(map(numbered, value)) if isinstance(value, list) else value for key, value in table.items()}
        try:
            return [lines[int(number)] for number in resolve_dependency_groups(table, name)]
        except (ExceptionGroup, ValueError, TypeError, LookupError, RecursionError) as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            raise InputError(str(cause), self.place(name)) from error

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
                first, second = inner.requirement.marker, requirement.marker
                inner.requirement.marker = Marker(f"({first}) and ({second})") if first else second
            yield inner

    def _by_extra(self) -> dict[str, list[RequirementLine]]:
        if self._lines is None:
            dynamic = {"dependencies", "optional-dependencies"}.intersection(self.strings_at("project", "dynamic"))
            if tool := next((tool for tool in self.tables if tool.states_dependencies), None):
                found = self._stated() | tool.by_extra()
                self._name = self._name or tool.project_name or "the project"
            else:
                found = self._stated() if self.table_at("project") and not dynamic else self._built()
            self._lines = _with_via(f"{self._name} ({self.path})" if self._name else str(self.path), found)
        return self._lines

    def _stated(self) -> dict[str, list[RequirementLine]]:
        """The requirements by extra, as the `[project]` table has them."""
        self._name = str(self.table_at("project").get("name", ""))
        texts = {normal_name(extra): self.strings_at(*_OPTIONAL, extra) for extra in self.table_at(*_OPTIONAL)}
        texts[""] = self.strings_at("project", "dependencies")
        return {extra: list(map(self._line, texts[extra])) for extra in texts}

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
        return parse_line(text_here.removeprefix("-e "), self.place(text), editable=text.startswith("-e "))


def _with_via(via: str, by_extra: dict[str, list[RequirementLine]]) -> dict[str, list[RequirementLine]]:
    return {extra: [line._replace(via=via) for line in lines] for extra, lines in by_extra.items()}
