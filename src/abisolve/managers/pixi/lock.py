"""Read pixi.lock. Its environments are chosen as groups are."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from abisolve.files.lockfile.extras_and_groups import Parts
from abisolve.files.lockfile.lock_format import Choice, Variant
from abisolve.managers.project_lock import ProjectLock, as_release, locked_commit_url
from abisolve.model.errors import InputError
from abisolve.model.filenames import CONDA_SUFFIXES, SDIST_SUFFIXES, normal_name, split_conda_filename
from abisolve.model.lock import Artifact, LockedPin, StoredLock
from abisolve.model.locked_releases import LockedRelease
from abisolve.model.target import Interpreter, subdir_of
from abisolve.model.urls import filename_of, to_url
from abisolve.util.optional_dependencies import require_conda_extra
from abisolve.util.words import listed

_VERSIONS = range(4, 8)
_KINDS = ("conda", "pypi", "conda_source")


class _Platform(NamedTuple):
    name: str
    subdir: str
    virtual: tuple[str, ...]  # such as `__cuda=12.0`
    label: str


def _parse_yaml(text: str, path: Path) -> Any:
    require_conda_extra()
    from abisolve.util.yaml_text import parse_yaml  # PyYAML is in the extra `conda`

    return parse_yaml(text, path)


class PixiLock(ProjectLock):
    """A pixi.lock. Its variants are the platforms that an environment has for the target's subdir."""

    name, parse = "pixi", _parse_yaml

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        if int(version := self.document["version"]) not in _VERSIONS:
            raise self.unknown_version(version, f"{_VERSIONS[0]} to {_VERSIONS[-1]}")
        self._environments = self.document["environments"]

    def parts(self, interpreter: Interpreter) -> Parts:
        subdir = subdir_of(interpreter.platform)
        subdirs = {name: {row.subdir for row in self._platforms(entry)} for name, entry in self._environments.items()}
        names = [normal_name(name) for name in subdirs if subdir in subdirs[name]]
        if not names:
            has = listed(sorted(set().union(*subdirs.values()))) or "none"
            advice = "name its platform with --platform"
            raise InputError(f"{self.path} has no packages for {subdir}, and has {has}; {advice}")
        defaults = ["default"] if "default" in names else names[:1]
        return Parts((), names, defaults, [[("group", name) for name in names]], "environment")

    def variants(self, choice: Choice) -> list[Variant]:
        subdir = subdir_of(choice.interpreter.platform)
        platforms = [row for row in self._platforms(self._environment(choice)) if row.subdir == subdir]
        return [Variant((row.label,) if len(platforms) > 1 else (), (row.name, *row.virtual)) for row in platforms]

    def read(self, choice: Choice) -> StoredLock:
        pins, keys = self._pins(), list(map(_key, self._environment(choice)["packages"][choice.variant[0]]))
        if lacking := next((key for key in keys if key not in pins), None):
            raise ValueError(f"it has no entry for {filename_of(lacking[1])}")
        # A conda package that pixi builds from source is as unknown as any other folder.
        conda = [key for key in keys if key[0] == "conda" and pins[key].artifacts]
        return StoredLock(
            [pins[key] for key in keys if key not in conda],
            conda=[pins[key] for key in conda],
            releases=frozenset((normal_name(pin.name), pin.version) for pin in pins.values()),
        )

    def releases(self) -> list[LockedRelease]:
        pins, found = self._pins(), []
        for name, environment in self._environments.items():
            for platform in self._platforms(environment):
                # The default environment and a lone platform go without saying.
                place = [name] * (name != "default") + [platform.label] * (len(environment["packages"]) > 1)
                for kind, location in map(_key, environment["packages"][platform.name]):
                    pin = pins[kind, location]
                    release = as_release(pin, pin.source or "")._replace(place=" on ".join(place))
                    if kind == "conda" and pin.artifacts:
                        channel, build = location.rsplit("/", 2)[0], split_conda_filename(filename_of(location))[2]
                        release = release._replace(source=channel, is_direct=False, build=build)
                    found.append(release)
        return found

    def _pins(self) -> dict[tuple[str, str], LockedPin]:
        return {_key(entry): _pin(entry, self.path.parent) for entry in self.document["packages"]}

    def _environment(self, choice: Choice) -> Any:
        environments = {normal_name(name): entry for name, entry in self._environments.items()}
        return environments[choice.groups[0] if choice.groups else "default"]

    def _platforms(self, environment: Mapping[str, Any]) -> list[_Platform]:
        """The platforms of an environment. From version 7 on, they have names, and a subdir may have several."""
        rows = {
            row["name"]: (row.get("subdir", row["name"]), tuple(row.get("virtual-packages", ())))
            for row in self.document.get("platforms", ())
        }
        found = []
        for name in environment["packages"]:
            subdir, virtual = rows.get(name, (name, ()))
            alike = [packages for other, packages in rows.values() if other == subdir]
            telling = [text for text in virtual if not all(text in packages for packages in alike)]
            is_alias = re.fullmatch(r"p\d+", name)  # it means nothing to the user, and can change from lock to lock
            found.append(_Platform(name, subdir, virtual, " ".join([subdir, *telling]) if is_alias else name))
        return found


def _key(entry: Mapping[str, Any]) -> tuple[str, str]:
    """The kind and the location of a package, by which an environment refers to it."""
    if "kind" in entry:  # before version 6
        return entry["kind"], entry.get("url") or entry["path"]
    kind = next((kind for kind in _KINDS if kind in entry), "conda")
    return kind, entry[kind]


def _pin(entry: Mapping[str, Any], folder: Path) -> LockedPin:
    kind, location = _key(entry)
    url = location.removeprefix("direct+").partition("#")[0]
    filename = filename_of(url)
    artifacts = [Artifact(to_url(url, folder), filename, entry.get("sha256"))]
    if filename.endswith(CONDA_SUFFIXES) and kind == "conda":
        name, version, _ = split_conda_filename(filename)
        return LockedPin(name, version, artifacts)
    name, version = normal_name(entry.get("name") or location.partition("[")[0]), entry.get("version", "")
    requires = entry.get("requires_dist", ())
    if not filename.endswith((".whl", *SDIST_SUFFIXES)):
        tree = locked_commit_url(location) if location.startswith("git+") else to_url(location, folder)
        return LockedPin(name, version, requires=requires, tree=tree if kind == "pypi" else "")
    is_listed = "://" in url and not location.startswith("direct+")
    return LockedPin(name, version, artifacts, entry.get("index", "") if is_listed else None, requires=requires)


LOCK = PixiLock
