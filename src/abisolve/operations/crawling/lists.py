"""Crawl lists. docs/symbol-index.md describes the format."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from abisolve.model.errors import InputError
from abisolve.util.text import check_format, read_toml

FORMAT = 1
_NUMBERS = ("latest", "nightly-days")


@dataclass(frozen=True, kw_only=True)
class CrawlGroup:
    """Projects to crawl, for every combination of these targets.

    An empty list leaves the choice to the common settings.
    """

    projects: Sequence[str] = ()  # requirements
    python_versions: Sequence[str] = ()
    platforms: Sequence[str] = ()
    backends: Sequence[str] = ()  # names or patterns
    channels: Sequence[str] = ()
    conda_channels: Sequence[str] = ()  # with these, the projects are match specs of conda packages
    follow: Sequence[str] = ()  # patterns of the dependencies to crawl too
    latest: int | None = None
    nightly_days: int | None = None


def read_crawl_list(path: Path) -> list[CrawlGroup]:
    """The groups of a crawl list. A key at its top is the default for each group."""
    document = read_toml(path)
    check_format(document, FORMAT, path, "a crawl list")
    del document["format"]
    tables = document.pop("group", [{}])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path}: write each group under [[group]], with double brackets")
    keys = [field.name.replace("_", "-") for field in fields(CrawlGroup)]
    groups = []
    for number, table in enumerate(tables, 1):
        values, place = document | table, f"{path}: group {number}"
        for key, value in values.items():
            if key not in keys:
                raise InputError(f"{place} has the unknown key {key!r}; the keys are {', '.join(keys)}")
            if key in _NUMBERS and not (isinstance(value, int) and value > 0):
                raise InputError(f"{key!r} must be a positive number", place)
            if key not in _NUMBERS and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
                raise InputError(f"{key!r} must be a list of strings", place)
        if not values.get("projects"):
            raise InputError(f"{place} names no projects")
        groups.append(CrawlGroup(**{key.replace("-", "_"): value for key, value in values.items()}))
    return groups
