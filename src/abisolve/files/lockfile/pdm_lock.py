"""PDM's own lock, pdm.lock, which abisolve reads and does not write."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.markers import Marker

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.lock_format import Choice, FileFormat, commit_url, parsing, release_of, sha256_of
from abisolve.files.lockfile.parts import Parts
from abisolve.index.finder import supports_python
from abisolve.model.bounds import BOUNDS_GROUP
from abisolve.model.errors import InputError
from abisolve.model.filenames import SDIST_SUFFIXES, normal_name
from abisolve.model.lock import Artifact, LockedPin, StoredLock
from abisolve.model.locked_releases import Release
from abisolve.model.requires import requirement_text
from abisolve.model.target import Interpreter
from abisolve.model.urls import filename_of, to_url
from abisolve.util.text import parse_toml, read_toml
from abisolve.util.words import listed

_NEWEST_VERSION = 4
_DEFAULT = "default"


def locked_groups(path: Path, text: str) -> list[str]:
    """The groups and extras that a lock was made for. To PDM both are groups."""
    metadata = _document(path, text)["metadata"]
    with parsing(path, "a pdm.lock"):
        return list(map(normal_name, metadata.get("groups", [_DEFAULT])))


def _parts(path: Path, text: str, interpreter: Interpreter) -> Parts:
    project = path.with_name("pyproject.toml")
    with parsing(project, "a pyproject.toml"):
        table = read_toml(project).get("project", {}) if project.is_file() else {}
        optional = set(map(normal_name, table.get("optional-dependencies", ())))
    names = sorted(set(locked_groups(path, text)) - {BOUNDS_GROUP})
    groups = [name for name in names if name not in optional]
    return Parts([name for name in names if name in optional], groups, groups, base=_DEFAULT)


def _read(path: Path, text: str, choice: Choice) -> StoredLock:
    """The packages that `pdm sync` would install."""
    document, python = _document(path, text), choice.interpreter
    with parsing(path, "a pdm.lock"):
        ranges = [target.get("requires_python", "") for target in document["metadata"].get("targets", ())]
        if ranges and not any(supports_python(own, python.version) for own in ranges):
            wanted = listed(list(dict.fromkeys(ranges)), "or")
            raise InputError(f"{path} is for Python {wanted}, and the target is {python}; give --python-version")
        packages = [own for own in document.get("package", ()) if "name" in own]  # a folder may have no name
        older = document["metadata"].get("files", {})  # before version 4.3
        if all("groups" in package for package in packages):
            pins = _pins([package for package in packages if _is_chosen(package, choice)], older, path.parent)
        else:
            from abisolve.files.lockfile.graph import chosen_pins

            pins = chosen_pins(path, _pins(packages, older, path.parent), choice, _DEFAULT)
        releases = frozenset((normal_name(own["name"]), own.get("version", "")) for own in packages)
        return StoredLock(pins, releases=releases)


def _is_chosen(package: Mapping[str, Any], choice: Choice) -> bool:
    """Whether one of the chosen groups needs a package on the target."""
    if {_DEFAULT, *choice.extras, *choice.groups}.isdisjoint(map(normal_name, package["groups"])):
        return False
    return "marker" not in package or Marker(package["marker"]).evaluate(dict(choice.interpreter.markers))


def _document(path: Path, text: str) -> dict[str, Any]:
    document = parse_toml(text, path)
    with parsing(path, "a pdm.lock"):
        version = str(document["metadata"]["lock_version"])
        if int(version.partition(".")[0]) > _NEWEST_VERSION:
            raise InputError(f"{path} has version {version}, and this abisolve reads up to {_NEWEST_VERSION}.x")
    return document


def _pins(packages: Sequence[Any], older: Mapping[str, Any], folder: Path) -> list[LockedPin]:
    """One pin for each release. A release has a further entry for each set of its extras, with their dependencies."""
    found: dict[tuple[str, str], LockedPin] = {}
    for package in sorted(packages, key=lambda own: "extras" in own):
        pin = _pin(package, older, folder)
        pin = found.get((pin.name, pin.version), pin)
        lines = (text.removeprefix("-e ").partition(";") for text in package.get("dependencies", ()))
        requires = [
            requirement_text(text.strip(), (), "", marker.strip(), extra)
            for text, _, marker in lines
            for extra in package.get("extras", [""])
        ]
        found[pin.name, pin.version] = pin._replace(requires=[*pin.requires, *requires])
    return list(found.values())


def _pin(package: Mapping[str, Any], older: Mapping[str, Any], folder: Path) -> LockedPin:
    """A package's entry as a pin. Its files have URLs only under the strategy `static_urls`."""
    name, version, marker = normal_name(package["name"]), package.get("version", ""), package.get("marker", "")
    artifacts = [
        Artifact(file.get("url", ""), file.get("file") or filename_of(file["url"]), sha256_of(file.get("hash")))
        for file in package.get("files") or older.get(f"{package['name']} {version}", ())
    ]
    place = package.get("url") or package.get("path")
    if place is None and not package.keys() & {"git", "hg", "svn", "bzr"}:
        return LockedPin(name, version, artifacts, "", marker=marker)
    if "git" in package:
        tree = commit_url(package["git"], package.get("revision", ""), package.get("subdirectory"))
        return LockedPin(name, version, tree=tree)
    url = to_url(re.sub(r"^(file:///)?\$\{PROJECT_ROOT\}/", "", place), folder) if place else ""
    if filename_of(url).endswith((".whl", *SDIST_SUFFIXES)):
        return LockedPin(name, version, [Artifact(url, filename_of(url), artifacts[0].sha256 if artifacts else None)])
    return LockedPin(name, version, tree=url)


def _releases(path: Path, text: str) -> list[Release]:
    """The lock names no index. Where it has URLs, their server stands for that."""
    document = _document(path, text)
    with parsing(path, "a pdm.lock"):
        packages = [package for package in document.get("package", ()) if "name" in package]
        pins = _pins(packages, document["metadata"].get("files", {}), path.parent)
    urls = [pin.artifacts[0].url if pin.artifacts and pin.source is not None else "" for pin in pins]
    return [release_of(pin, "/".join(url.split("/")[:3])) for pin, url in zip(pins, urls, strict=True)]


def _claims(path: Path, text: str) -> bool:
    """`pdm lock -L` takes any name. PDM starts a requirements.txt and a pylock.toml with the same comment."""
    is_generated = text.startswith("# This file is @generated by PDM.")
    return path.name.endswith("pdm.lock") or (is_generated and bool(re.search(r"(?m)^\[metadata\]", text)))


def _indexes(path: Path) -> RequirementsFile:
    from abisolve.files.inputs.pdm import PdmTable

    found = RequirementsFile()
    PdmTable(path.with_name("pyproject.toml")).add_sources(found)
    return found


FORMAT = FileFormat("pdm", claims=_claims, read=_read, parts=_parts, indexes=_indexes, releases=_releases)
