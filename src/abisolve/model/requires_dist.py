"""A package's `Requires-Dist` lines, as they apply to a target."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from packaging.markers import InvalidMarker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from abisolve.model.facts import Metadata
from abisolve.model.open_markers import ALWAYS, NEVER, Condition, condition_of, either

_FOR_AN_EXTRA = re.compile(r"""(?:^| and )extra ?== ?['"][\w.-]+['"]$""")
EXTRA_TEST = re.compile(r"""\bextra\s*([=!])=\s*['"]([^'"]*)['"]""")


class MalformedRequirement(ValueError):
    """A line that cannot be parsed, or whose marker cannot be evaluated. Its argument is the line."""


def requirements_of(
    metadata: Metadata, extras: Collection[str], markers: Mapping[str, str], *, strict: bool = False
) -> Iterator[Requirement]:
    """The requirements that hold under any of these extras, where "" stands for none.

    They have normal names and no markers, and are shared. A malformed line is passed over unless `strict`.
    """
    return (requirement for requirement, _ in conditional_requirements(metadata, extras, markers, strict=strict))


def conditional_requirements(
    metadata: Metadata, extras: Collection[str], markers: Mapping[str, str], *, strict: bool = False
) -> Iterator[tuple[Requirement, Condition]]:
    """As `requirements_of`, each with the condition under which it holds."""
    values = frozenset(markers.items())
    for line in metadata.requires:
        try:
            text, marker = _split(line)
            if condition := _condition(marker, tuple(extras), values) if marker else ALWAYS:
                yield _requirement(text), condition
        except (InvalidRequirement, InvalidMarker, UndefinedComparison, UndefinedEnvironmentName):
            if strict:
                raise MalformedRequirement(line) from None


def requirements_on(metadata: Metadata, project: str) -> list[tuple[Requirement, bool]]:
    """Each requirement on a project, for any target, and whether it has a marker."""
    found = []
    for line in metadata.requires:
        with suppress(InvalidRequirement):
            text, marker = _split(line)
            if _requirement(text).name == project:
                found.append((_requirement(text), bool(marker)))
    return found


def with_extras_settled(marker: str, extras: Collection[str]) -> str:
    """A marker with each test of `extra` replaced by its outcome, where all of these extras are installed at once."""
    chosen = set(map(canonicalize_name, extras))

    def settled(match: re.Match[str]) -> str:
        return f"python_version {'>' if (canonicalize_name(match[2]) in chosen) == (match[1] == '=') else '<'} '0'"

    return EXTRA_TEST.sub(settled, marker)


def requirement_text(name: str, extras: Iterable[str], specifier: str, marker: str = "", extra: str = "") -> str:
    """A requirement from its parts. `extra` is the extra of the requiring package under which it holds."""
    conditions = [f"({marker})" if extra and marker else marker, extra and f"extra == '{extra}'"]
    text = f"{name}[{','.join(extras)}]".removesuffix("[]") + specifier
    return " ; ".join(filter(None, [text, " and ".join(filter(None, conditions))]))


def all_of(specifiers: Iterable[SpecifierSet]) -> SpecifierSet:
    """The specifier that admits only the versions which all of these do."""
    return SpecifierSet([part for specifier in specifiers for part in specifier])


def is_exact(specifier: SpecifierSet) -> bool:
    """Whether a specifier admits one version only."""
    return any(part.operator in ("==", "===") and not part.version.endswith("*") for part in specifier)


def _split(line: str) -> tuple[str, str]:
    """The requirement and its marker. They are parsed apart, because many lines share one marker."""
    text, semicolon, marker = line.partition(";")
    if "@" in text or (semicolon and not marker.strip()):
        return line, str(Requirement(line).marker or "")
    return text.strip(), marker.strip()


@lru_cache(maxsize=8192)
def _requirement(text: str) -> Requirement:
    requirement = Requirement(text)
    requirement.name, requirement.marker = canonicalize_name(requirement.name), None
    return requirement


@lru_cache(maxsize=8192)
def _condition(marker: str, extras: tuple[str, ...], values: frozenset[tuple[str, str]]) -> Condition:
    # Most lines of most metadata are for extras that nobody asked for, and parsing a marker is slow.
    if not any(extras) and " or " not in marker and _FOR_AN_EXTRA.search(marker):
        return NEVER
    return either(condition_of(marker, dict(values), extra) for extra in extras or [""])
