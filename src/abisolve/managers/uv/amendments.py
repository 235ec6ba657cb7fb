"""The entries of uv's `dependency-metadata` and `override-dependencies`. A malformed one raises ValueError."""

from collections.abc import Callable, Mapping
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.files.inputs.manifest import refuse_other_keys
from abisolve.files.inputs.requirements import parse_line
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name
from abisolve.model.metadata_overrides import Override

Place = Callable[[str], str]  # the file and line of a string
_METADATA_KEYS = ("name", "version", "requires-dist", "requires-python", "provides-extra", "provides-extras")


def stated_metadata(entry: Mapping[str, Any], place: Place) -> Metadata:
    """An entry of `dependency-metadata`."""
    refuse_other_keys(entry, _METADATA_KEYS)
    requires = tuple(str(parse_line(text, place(text)).requirement) for text in _strings(entry, "requires-dist"))
    extras = tuple(map(normal_name, (*_strings(entry, "provides-extra"), *_strings(entry, "provides-extras"))))
    python = str(SpecifierSet(entry.get("requires-python", ""))) or None
    return Metadata(normal_name(entry["name"]), _version(entry), python, requires, extras)


def overrides_of(entry: str | Mapping[str, Any], place: Place) -> list[Override]:
    """An entry of `override-dependencies`: a requirement, or a table with those for one package."""
    if isinstance(entry, str):
        requirement = parse_line(entry, place(entry)).requirement
        # The solver sees to a URL, which may be relative to the project.
        return [] if requirement.url else [Override(str(requirement))]
    refuse_other_keys(entry, ("package", "dependencies"))
    refuse_other_keys(package := entry["package"], ("name", "version"))
    requirements = [parse_line(text, place(text)).requirement for text in _strings(entry, "dependencies")]
    if any(requirement.url for requirement in requirements):
        raise ValueError("an override for one package takes no URL")
    return [Override(str(requirement), normal_name(package["name"]), _version(package)) for requirement in requirements]


def _version(table: Mapping[str, Any]) -> str:
    return str(Version(table["version"])) if "version" in table else ""


def _strings(table: Mapping[str, Any], key: str) -> list[str]:
    if not isinstance(values := table.get(key, []), list):
        raise ValueError(f"{key} is a list")
    return values
