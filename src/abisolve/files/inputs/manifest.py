"""A project's manifest, with errors that name the line, and what a project manager's part of one can say."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile
from abisolve.model.errors import InputError
from abisolve.model.urls import without_credentials
from abisolve.util.script_metadata import read_manifest
from abisolve.util.text import line_of, read_text

# Takes the requirements of some extras or of a dependency group, and gives those that are to be solved.
Rewriter = Callable[[list[RequirementLine], Sequence[str], str | None], list[RequirementLine]]


class Manifest:
    """A TOML file, or the TOML in a script's comment. It is read when it is first needed."""

    title: ClassVar[str]  # of the manager whose documentation says what is in it
    must_exist: ClassVar[bool] = False  # otherwise an absent file is an empty one

    def __init__(self, path: Path, is_lenient: bool = False) -> None:
        """With `is_lenient`, what abisolve cannot follow is passed over: the manager will check the result."""
        self.path, self.is_lenient = path, is_lenient

    @cached_property
    def text(self) -> str:
        return read_text(self.path) if self.must_exist or self.path.is_file() else ""

    @cached_property
    def document(self) -> dict[str, Any]:
        return read_manifest(self.path) if self.text or self.path.is_file() else {}

    def place(self, key: str) -> str:
        """The file and line of a key or a string."""
        return line_of(self.text, key, self.path)

    def reading(self, key: str) -> AbstractContextManager[None]:
        """A block that reads the value of a key. One of the wrong shape raises InputError."""
        return blaming(key, self.title, self.place(key))

    def refuse(self, message: str, key: str) -> None:
        """Raise InputError for something that abisolve cannot follow, unless this reader is lenient."""
        if not self.is_lenient:
            raise InputError(message, self.place(key))

    def table_at(self, *keys: str) -> dict[str, Any]:
        """The table under some keys, or an empty one."""
        table = self.document
        for key in keys:
            if not isinstance(table := table.get(key, {}), dict):
                raise InputError(f"{key} must be a table", self.place(key))
        return table

    def strings_at(self, *keys: str) -> list[str]:
        """The list of strings under some keys, or an empty one."""
        values = self.table_at(*keys[:-1]).get(keys[-1], [])
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            raise InputError(f"{keys[-1]} must be a list of strings", self.place(keys[-1]))
        return values


class ToolTable(Manifest):
    """A manager's table in a pyproject.toml, such as `[tool.poetry]`. A subclass overrides what its table can say."""

    name: ClassVar[str]  # of the table
    project_name = ""
    states_dependencies = False  # it takes the place of `[project]`; `by_extra` then has them

    @classmethod
    def applies(cls, tools: Mapping[str, Any]) -> bool:
        """Whether the manager has anything to say of a project with this `[tool]` table."""
        return cls.name in tools

    def by_extra(self) -> dict[str, list[RequirementLine]]:
        """The requirements of each extra. The plain dependencies are under ""."""
        return {}

    def older_groups(self) -> dict[str, list[str]]:
        """The lists that the manager had before `[dependency-groups]`. They are joined to the groups of that table."""
        return {}

    def group_names(self) -> list[str]:
        """The normalised names of the groups that it has in a syntax of its own."""
        return []

    def group(self, name: str) -> list[RequirementLine]:
        """The requirements that it gives one of those groups."""
        return []

    def add_indexes(self, result: RequirementsFile) -> None:
        """Add the indexes that the manager would search."""

    def add_settings(self, result: RequirementsFile) -> None:
        """Add its indexes, constraints and other options."""
        self.add_indexes(result)

    def rewriter(self, markers: Mapping[str, str], result: RequirementsFile) -> Rewriter:
        """What gives the project's requirements their sources on one target. It adds to `result` what those need."""
        return lambda lines, extras, group: lines


@contextmanager
def blaming(key: str, manager: str, place: str) -> Iterator[None]:
    """Turn what a value of the wrong shape raises into an InputError that names its key."""
    try:
        yield
    except (TypeError, AttributeError, LookupError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip().partition("\n")[0]
        raise InputError(f"{key} is not as {manager} documents it ({without_credentials(cause)})", place) from error


def refuse_other_keys(table: Mapping[str, Any], known: Collection[str]) -> None:
    """Raise ValueError for a key that would otherwise be ignored."""
    if unknown := table.keys() - known:
        raise ValueError(f"abisolve does not know the key {min(unknown)}")


def as_list(value: Any) -> list[Any]:
    """The items of a key that may have one value or a list of them."""
    return value if isinstance(value, list) else [value]
