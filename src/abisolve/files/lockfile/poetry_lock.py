"""Poetry's own lock, poetry.lock, which abisolve reads and does not write."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.markers import Marker

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.lock_format import Choice, FileFormat, commit_url, parsing, release_of, sha256_of
from abisolve.files.lockfile.parts import Parts
from abisolve.index.finder import supports_python
from abisolve.model.bounds import BOUNDS_GROUP
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.lock import Artifact, LockedPin, StoredLock
from abisolve.model.locked_releases import Release
from abisolve.model.requires import requirement_text, with_extras_settled
from abisolve.model.target import Interpreter
from abisolve.model.urls import filename_of, to_url
from abisolve.util.poetry_ranges import to_pep_440
from abisolve.util.text import parse_toml

_NEWEST_VERSION = 2
_MAIN = "main"


def _parts(path: Path, text: str, interpreter: Interpreter) -> Parts:
    from abisolve.files.inputs.poetry import PoetryTable
    from abisolve.files.inputs.pyproject import ProjectFile

    document, project = _document(path, text), path.with_name("pyproject.toml")
    with parsing(path, "a poetry.lock"):
        names = {normal_name(name) for package in document["package"] for name in package.get("groups", ())}
        extras = sorted(map(normal_name, document.get("extras", ())))
    optional: set[str] = set()
    if project.is_file():
        names.update(ProjectFile(project).groups)
        optional = PoetryTable(project).optional_groups
    groups = sorted(names - {BOUNDS_GROUP} | {_MAIN})
    defaults = [name for name in groups if name not in optional]
    return Parts(extras, groups, defaults, base=_MAIN)


def _read(path: Path, text: str, choice: Choice) -> StoredLock:
    """The packages that `poetry install` would install."""
    document, python = _document(path, text), choice.interpreter
    with parsing(path, "a poetry.lock"):
        packages, metadata = document["package"], document["metadata"]
        files = {normal_name(name): own for name, own in metadata.get("files", {}).items()}  # before version 2
        if all("groups" in package for package in packages):
            pins = [_pin(package, files, path.parent) for package in packages if _is_chosen(package, choice)]
        else:
            ranges = ((own, to_pep_440(own.get("python-versions", "*")).specifier) for own in packages)
            fitting = [own for own, wanted in ranges if supports_python(wanted, python.version)]
            from abisolve.files.lockfile.graph import chosen_pins

            pins = chosen_pins(path, [_pin(package, files, path.parent) for package in fitting], choice, _MAIN)
        return StoredLock(pins, releases=frozenset((normal_name(own["name"]), own["version"]) for own in packages))


def _document(path: Path, text: str) -> dict[str, Any]:
    document = parse_toml(text, path)
    document.setdefault("package", [])
    with parsing(path, "a poetry.lock"):
        version = str(document["metadata"].get("lock-version", "1.0"))
        if int(version.partition(".")[0]) > _NEWEST_VERSION:
            raise InputError(f"{path} has version {version}, and this abisolve reads up to {_NEWEST_VERSION}.x")
    return document


def _is_chosen(package: Mapping[str, Any], choice: Choice) -> bool:
    """Whether one of the chosen groups needs a package on the target. It has one marker, or one for each group."""
    markers = package.get("markers", {})
    for group in package["groups"]:
        text = markers if isinstance(markers, str) else markers.get(group)
        holds = not text or Marker(with_extras_settled(text, choice.extras)).evaluate(dict(choice.interpreter.markers))
        if holds and normal_name(group) in (_MAIN, *choice.groups):
            return True
    return False


def _pin(package: Mapping[str, Any], older: Mapping[str, Any], folder: Path) -> LockedPin:
    """A package's entry as a pin. A file from an index has a name and a hash there, and no URL."""
    name, source = normal_name(package["name"]), package.get("source", {})
    pin = LockedPin(name, package["version"], requires=list(_requires(package)))
    files = package.get("files") or older.get(name, ())
    artifacts = [Artifact("", file["file"], sha256_of(file.get("hash"))) for file in files]
    if source.get("type") in ("file", "url"):
        sha256 = artifacts[0].sha256 if artifacts else None
        return pin._replace(artifacts=[Artifact(to_url(source["url"], folder), filename_of(source["url"]), sha256)])
    if source.get("type") == "git":
        return pin._replace(tree=commit_url(source["url"], source["resolved_reference"], source.get("subdirectory")))
    if source.get("type") == "directory":
        return pin._replace(tree=to_url(source["url"], folder))
    return pin._replace(artifacts=artifacts, source=source.get("url", ""))


def _requires(package: Mapping[str, Any]) -> Iterator[str]:
    """A package's dependencies. An optional one is listed for each extra that has it."""
    extras = {
        extra: {normal_name(re.split(r"[^\w.-]", text)[0]) for text in texts}
        for extra, texts in package.get("extras", {}).items()
    }
    for name, entries in package.get("dependencies", {}).items():
        for entry in entries if isinstance(entries, list) else [entries]:
            table = entry if isinstance(entry, dict) else {"version": entry}
            try:
                specifier = to_pep_440(table.get("version", "*")).specifier
            except ValueError:  # an old package's own slip, which Poetry copies
                specifier = ""
            owners = [extra for extra, names in extras.items() if normal_name(name) in names]
            for extra in owners if table.get("optional") else [""]:
                yield requirement_text(name, table.get("extras", ()), specifier, table.get("markers", ""), extra)


def _releases(path: Path, text: str) -> list[Release]:
    document = _document(path, text)
    with parsing(path, "a poetry.lock"):
        pins = [_pin(package, {}, path.parent) for package in document["package"]]
    return [release_of(pin, "" if pin.source is None else pin.source or "PyPI") for pin in pins]


def _indexes(path: Path) -> RequirementsFile:
    from abisolve.files.inputs.poetry import PoetryTable

    found = RequirementsFile()
    if (project := path.with_name("pyproject.toml")).is_file():
        PoetryTable(project).add_sources(found)
    return found


FORMAT = FileFormat(
    "poetry",
    claims=lambda path, text: path.name.endswith("poetry.lock"),
    read=_read,
    parts=_parts,
    indexes=_indexes,
    releases=_releases,
)
