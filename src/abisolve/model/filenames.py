"""Parse the names of wheels, sdists and conda packages: the project, the version, and where a wheel runs."""

import re
from collections.abc import Callable, Collection, Mapping
from datetime import date
from functools import lru_cache
from itertools import product
from typing import Literal

from packaging.utils import BuildTag, InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from abisolve.model.remarks import Rejection

SDIST_SUFFIXES = (".tar.gz", ".zip", ".tar.bz2", ".tgz", ".tar.xz", ".tar")
CONDA_SUFFIXES = (".conda", ".tar.bz2")
CONDA_PREFIX = "conda:"  # sets the name of a conda package apart from those of Python projects
WheelSystem = Literal["linux", "musl", "macos", "windows"]  # no wheel of one of these loads on another
_SYSTEMS: dict[str, WheelSystem] = {"musllinux": "musl", "macos": "macos", "win": "windows"}
_PRINTABLE = re.compile(r"[\w.+!-]+", re.ASCII)


normal_name: Callable[[str], str] = lru_cache(maxsize=4096)(canonicalize_name)


def split_filename(filename: str) -> tuple[str, str] | None:
    """The project and the version's text, or None if this is no wheel or sdist."""
    if filename.endswith(".whl"):
        parts = filename.split("-", 2)
        return (normal_name(parts[0]), parts[1]) if len(parts) == 3 else None
    for suffix in SDIST_SUFFIXES:
        if filename.endswith(suffix):
            stem = filename.removesuffix(suffix)
            # Old versions can hold a dash (`1.0-1`), and so can names (`foo-2to3-1.0`).
            match = re.fullmatch(
                r"(.+?)-(v?\d[\d.]*(?:[-_.]?(?:a|b|c|rc|alpha|beta|post|dev|pre|r)?\d*)*+(?:\+.*)?)", stem
            )
            return (normal_name(match[1]), match[2]) if match else None
    return None


def split_conda_filename(filename: str) -> tuple[str, str, str]:
    """The name, the version and the build string of a conda package's file."""
    name, version, build = [*filename.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2), "", ""][:3]
    return name, version, build


def release_of(filename: str) -> tuple[str, str]:
    """The project and the version's text of a wheel or a conda package, as the symbol indexes key it."""
    if filename.endswith(CONDA_SUFFIXES):
        name, version, _ = split_conda_filename(filename)
        return CONDA_PREFIX + normal_name(name), version
    return split_filename(filename) or (filename, "")


def parse_version(text: str) -> Version | None:
    """A version, also as file names spell it, or None if it is not valid."""
    try:
        return Version(text.replace("_", "-"))
    except InvalidVersion:
        return None


def wheel_rank(filename: str, tags: Mapping[str, int]) -> tuple[int, BuildTag] | Rejection:
    """How well a wheel suits the target, as pip ranks it (higher is better), or why it does not."""
    # Nearly all of a release's wheels are for other targets, and to parse each whole name is slow.
    if filename.count("-") == 4 and tags.keys().isdisjoint(_tags_in(filename.split("-", 2)[2])):
        return Rejection.OTHER_PLATFORM
    try:
        _, _, build, wheel_tags = parse_wheel_filename(filename)
    except InvalidWheelFilename:
        return Rejection.MALFORMED_NAME
    if not _PRINTABLE.fullmatch(filename):
        return Rejection.MALFORMED_NAME
    ranks = [tags[tag] for tag in map(str, wheel_tags) if tag in tags]
    return (-min(ranks), build) if ranks else Rejection.OTHER_PLATFORM


@lru_cache(maxsize=4096)
def _tags_in(ending: str) -> frozenset[str]:
    """The tags that the end of a wheel's name expands to: `py2.py3-none-any.whl` has two."""
    parts = (part.split(".") for part in ending.removesuffix(".whl").lower().split("-"))
    return frozenset(map("-".join, product(*parts)))


def is_for_python(filename: str, minor: int, platforms: Collection[str]) -> bool:
    """Whether a file is a wheel that CPython 3.`minor` installs on one of these platforms."""
    tags = _tags_in("-".join(filename.split("-")[-3:])) if filename.endswith(".whl") else ()
    for python, abi, platform in (tag.split("-") for tag in tags if tag.count("-") == 2):
        if platform in platforms and (match := re.fullmatch(r"(cp|py)3(\d*)", python)):
            is_lower_bound = abi == "abi3" or (match[1], abi) == ("py", "none")
            is_exact = python == f"cp3{minor}" and abi in ("none", python, f"{python}m")
            if is_exact or (is_lower_bound and int(match[2] or 0) <= minor):
                return True
    return False


def is_platform_wheel(filename: str) -> bool:
    """Whether a file is a wheel for some platforms only, and so may hold native code."""
    return filename.endswith(".whl") and not filename.endswith("-any.whl")


def systems_of(filename: str) -> set[WheelSystem]:
    """The systems that a wheel's platform tags name. Empty for a pure wheel, and for any other file."""
    tags = filename.removesuffix(".whl").rpartition("-")[2].split(".") if is_platform_wheel(filename) else []
    return set(map(system_of_tag, tags))


def system_of_tag(tag: str) -> WheelSystem:
    return next((system for start, system in _SYSTEMS.items() if tag.lower().startswith(start)), "linux")


def nightly_date(text: str) -> date | None:
    """The day in a nightly's version or file name."""
    match = re.search(r"\.dev(20\d{6})", text)
    try:
        return date.fromisoformat(match[1]) if match else None
    except ValueError:
        return None


def is_expired(filename: str, days: int | None) -> bool:
    """Whether a file is a nightly that is more than `days` old. With None, nothing expires."""
    day = nightly_date(filename)
    return days is not None and day is not None and (date.today() - day).days > days
