"""Read poetry.lock."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.markers import Marker

from abisolve.files.inputs.manifest import as_list
from abisolve.files.lockfile.extras_and_groups import Parts
from abisolve.files.lockfile.lock_format import Choice, commit_url
from abisolve.index.finder import supports_python
from abisolve.managers import read_project
from abisolve.managers.poetry.manifest import PoetryTable
from abisolve.managers.project_lock import GroupedLock, as_release, sha256_of
from abisolve.model.bounds import BOUNDS_GROUP
from abisolve.model.filenames import normal_name
from abisolve.model.lock import Artifact, LockedPin
from abisolve.model.locked_releases import LockedRelease
from abisolve.model.metadata_overrides import project_of
from abisolve.model.requires_dist import requirement_text, with_extras_settled
from abisolve.model.target import Interpreter
from abisolve.model.urls import filename_of, to_url
from abisolve.util.poetry_ranges import to_pep_440


class PoetryLock(GroupedLock):
    """A poetry.lock."""

    name, main_group, table_class = "poetry", "main", PoetryTable

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        self.check_version(self.metadata.get("lock-version", "1.0"), newest=2)

    def parts(self, interpreter: Interpreter) -> Parts:
        names = {normal_name(name) for package in self.packages for name in package.get("groups", ())}
        extras = sorted(map(normal_name, self.document.get("extras", ())))
        names.update(read_project(self.pyproject).groups if self.pyproject.is_file() else ())
        groups = sorted(names - {BOUNDS_GROUP} | {self.main_group})
        optional = PoetryTable(self.pyproject).optional_groups
        return Parts(extras, groups, [name for name in groups if name not in optional], base=self.main_group)

    def is_chosen(self, package: Mapping[str, Any], choice: Choice) -> bool:
        markers, values = package.get("markers", {}), dict(choice.interpreter.markers)
        for group in package["groups"]:
            text = markers if isinstance(markers, str) else markers.get(group)  # one marker, or one for each group
            holds = not text or Marker(with_extras_settled(text, choice.extras)).evaluate(values)
            if holds and normal_name(group) in (self.main_group, *choice.groups):
                return True
        return False

    def may_be_reached(self, package: Mapping[str, Any], choice: Choice) -> bool:
        return supports_python(to_pep_440(package.get("python-versions", "*")).specifier, choice.interpreter.version)

    def pins(self, packages: Iterable[Any]) -> list[LockedPin]:
        older = {normal_name(name): files for name, files in self.metadata.get("files", {}).items()}  # before version 2
        return [_pin(package, older, self.path.parent) for package in packages]

    def releases(self) -> list[LockedRelease]:
        pins = [_pin(package, {}, self.path.parent) for package in self.packages]
        return [as_release(pin, "" if pin.source is None else pin.source or "PyPI") for pin in pins]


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
    extras = {extra: set(map(project_of, texts)) for extra, texts in package.get("extras", {}).items()}
    for name, entries in package.get("dependencies", {}).items():
        for entry in as_list(entries):
            table = entry if isinstance(entry, dict) else {"version": entry}
            try:
                specifier = to_pep_440(table.get("version", "*")).specifier
            except ValueError:  # a mistake in an old package's metadata, which Poetry copies
                specifier = ""
            owners = [extra for extra, names in extras.items() if normal_name(name) in names]
            for extra in owners if table.get("optional") else [""]:
                yield requirement_text(name, table.get("extras", ()), specifier, table.get("markers", ""), extra)


LOCK = PoetryLock
