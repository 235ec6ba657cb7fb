"""pixi's own lock, pixi.lock, which abisolve reads and does not write. Its environments are chosen as groups are."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from abisolve.files.lockfile.lock_format import Choice, FileFormat, Variant, locked_commit_url, parsing, release_of
from abisolve.files.lockfile.parts import Parts
from abisolve.model.errors import InputError
from abisolve.model.filenames import CONDA_SUFFIXES, SDIST_SUFFIXES, normal_name, split_conda_filename
from abisolve.model.lock import Artifact, LockedPin, StoredLock
from abisolve.model.locked_releases import Release
from abisolve.model.target import Interpreter, subdir_of
from abisolve.model.urls import filename_of, to_url
from abisolve.util.optional_dependencies import require_extra
from abisolve.util.words import listed

_VERSIONS = range(4, 8)
_KINDS = ("conda", "pypi", "conda_source")


class _Platform(NamedTuple):
    name: str
    subdir: str
    virtual: tuple[str, ...]  # such as `__cuda=12.0`
    label: str


def _parts(path: Path, text: str, interpreter: Interpreter) -> Parts:
    document, subdir = _document(path, text), subdir_of(interpreter.platform)
    with parsing(path, "a pixi.lock"):
        platforms = {
            name: [row.subdir for row in _platforms(document, own)] for name, own in document["environments"].items()
        }
    names = [normal_name(name) for name, own in platforms.items() if subdir in own]
    if not names:
        has = listed(sorted({other for own in platforms.values() for other in own})) or "none"
        raise InputError(f"{path} has no packages for {subdir}, and has {has}; name its platform with --platform")
    defaults = ["default"] if "default" in names else names[:1]
    return Parts((), names, defaults, [[("group", name) for name in names]], "environment")


def _variants(path: Path, text: str, choice: Choice) -> list[Variant]:
    """Each platform that an environment has for the target's subdir, by its name and its virtual packages."""
    document, subdir = _document(path, text), subdir_of(choice.interpreter.platform)
    with parsing(path, "a pixi.lock"):
        platforms = [row for row in _platforms(document, _environment(document, choice)) if row.subdir == subdir]
    return [Variant((row.label,) if len(platforms) > 1 else (), (row.name, *row.virtual)) for row in platforms]


def _environment(document: Mapping[str, Any], choice: Choice) -> Any:
    environments = {normal_name(name): entry for name, entry in document["environments"].items()}
    return environments[choice.groups[0] if choice.groups else "default"]


def _read(path: Path, text: str, choice: Choice) -> StoredLock:
    """The packages of one environment on one platform."""
    document, (platform, *_) = _document(path, text), choice.variant
    with parsing(path, "a pixi.lock"):
        entries = {_key(entry): entry for entry in document["packages"]}
        pins = {key: _pin(key[1], entry, path.parent) for key, entry in entries.items()}
        keys = list(map(_key, _environment(document, choice)["packages"][platform]))
        if lacking := next((key for key in keys if key not in pins), None):
            raise ValueError(f"it has no entry for {filename_of(lacking[1])}")
    # A conda package that pixi builds from source is as unknown as any other folder.
    conda = [key for key in keys if key[0] == "conda" and pins[key].artifacts]
    return StoredLock(
        [pins[key] for key in keys if key not in conda],
        conda=[pins[key] for key in conda],
        releases=frozenset((normal_name(pin.name), pin.version) for pin in pins.values()),
    )


def _releases(path: Path, text: str) -> list[Release]:
    document, found = _document(path, text), []
    with parsing(path, "a pixi.lock"):
        pins = {_key(entry): _pin(_key(entry)[1], entry, path.parent) for entry in document["packages"]}
        for name, environment in document["environments"].items():
            for platform in _platforms(document, environment):
                # The default environment and a lone platform go without saying.
                place = [name] * (name != "default") + [platform.label] * (len(environment["packages"]) > 1)
                for kind, location in map(_key, environment["packages"][platform.name]):
                    pin = pins[kind, location]
                    release = release_of(pin, pin.source or "")._replace(place=" on ".join(place))
                    if kind == "conda" and pin.artifacts:
                        channel, build = location.rsplit("/", 2)[0], split_conda_filename(filename_of(location))[2]
                        release = release._replace(source=channel, is_direct=False, build=build)
                    found.append(release)
    return found


@lru_cache(maxsize=1)
def _document(path: Path, text: str) -> Any:
    """The lock's contents. They are asked for once for each environment, and can run to megabytes."""
    require_extra()
    from abisolve.util.yaml_text import parse_yaml

    document = parse_yaml(text, path)
    with parsing(path, "a pixi.lock"):
        if int(document["version"]) not in _VERSIONS:
            known = f"{_VERSIONS[0]} to {_VERSIONS[-1]}"
            raise InputError(f"{path} has version {document['version']}, and this abisolve reads {known}")
    return document


def _platforms(document: Mapping[str, Any], environment: Mapping[str, Any]) -> list[_Platform]:
    """The platforms of an environment. From version 7 on, they have names, and a subdir may have several."""
    rows = {row["name"]: row for row in document.get("platforms", ())}
    found = []
    for name in environment["packages"]:
        row = rows.get(name, {})
        subdir, virtual = row.get("subdir", name), tuple(row.get("virtual-packages", ()))
        alike = [
            set(other.get("virtual-packages", ()))
            for other in rows.values()
            if other.get("subdir", other["name"]) == subdir
        ]
        telling = [text for text in virtual if not all(text in others for others in alike)]
        is_alias = re.fullmatch(r"p\d+", name)  # it means nothing to the user, and can change from lock to lock
        found.append(_Platform(name, subdir, virtual, " ".join([subdir, *telling]) if is_alias else name))
    return found


def _key(entry: Mapping[str, Any]) -> tuple[str, str]:
    """The kind and the location of a package, by which an environment refers to it."""
    if "kind" in entry:  # before version 6
        return entry["kind"], entry.get("url") or entry["path"]
    kind = next((kind for kind in _KINDS if kind in entry), "conda")
    return kind, entry[kind]


def _pin(location: str, entry: Mapping[str, Any], folder: Path) -> LockedPin:
    url = location.removeprefix("direct+").partition("#")[0]
    filename = filename_of(url)
    artifacts = [Artifact(to_url(url, folder), filename, entry.get("sha256"))]
    if filename.endswith(CONDA_SUFFIXES) and _key(entry)[0] == "conda":
        name, version, _ = split_conda_filename(filename)
        return LockedPin(name, version, artifacts)
    name, version = normal_name(entry.get("name") or location.partition("[")[0]), entry.get("version", "")
    requires = entry.get("requires_dist", ())
    if not filename.endswith((".whl", *SDIST_SUFFIXES)):
        tree = locked_commit_url(location) if location.startswith("git+") else to_url(location, folder)
        return LockedPin(name, version, requires=requires, tree=tree if _key(entry)[0] == "pypi" else "")
    is_listed = "://" in url and not location.startswith("direct+")
    return LockedPin(name, version, artifacts, entry.get("index", "") if is_listed else None, requires=requires)


FORMAT = FileFormat(
    "pixi",
    claims=lambda path, text: path.name.endswith("pixi.lock"),
    read=_read,
    parts=_parts,
    variants=_variants,
    releases=_releases,
)
