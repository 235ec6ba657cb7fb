"""A set of exact files, as the locks and plans of other tools give it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName

from abisolve.errors import InputError
from abisolve.sources.filenames import normal_name
from abisolve.sources.urls import filename_of, to_url
from abisolve.words import listed

_UV_LOCK_VERSION = 1
_CONFLICT = re.compile(r"""\bextra\s*([=!])=\s*['"]([^'"]*)['"]""")


class Artifact(NamedTuple):
    url: str
    filename: str
    sha256: str | None = None


class Pinned(NamedTuple):
    name: str
    version: str | None
    artifacts: Sequence[Artifact]  # none: a folder or a repository
    source: str | None = None  # where its other releases are; empty for the usual indexes
    notes: Sequence[str] = ()


@contextmanager
def parsing(name: object, what: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"{name} is not {what}: it lacks the key {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, UndefinedComparison, UndefinedEnvironmentName) as error:
        raise InputError(f"{name} is not {what}: {error}") from error


def from_plan(report: Mapping[str, Any], name: object) -> list[Pinned]:
    found = []
    with parsing(name, "what `pip install --report` writes"):
        for item in report["install"]:
            source, metadata = item["download_info"], item["metadata"]
            archive, url = source.get("archive_info"), source["url"]
            sha256 = (archive or {}).get("hashes", {}).get("sha256")
            artifacts = [] if archive is None else [Artifact(url, filename_of(url), sha256)]
            index = None if item.get("is_direct") else ""
            found.append(Pinned(normal_name(metadata["name"]), metadata["version"], artifacts, index))
    return found


def from_uv_lock(
    document: Mapping[str, Any], path: Path, markers: Mapping[str, str], extras: Sequence[str], groups: Sequence[str]
) -> list[Pinned]:
    """What `uv sync` installs: a uv.lock covers every platform, extra and group at once."""
    with parsing(path, "a uv.lock"):
        if document["version"] > _UV_LOCK_VERSION:
            raise InputError(f"{path} has version {document['version']}, and this abisolve reads {_UV_LOCK_VERSION}")
        packages = document.get("package", [])
        members = document.get("manifest", {}).get("members", ())
        roots = [p for p in packages if p["name"] in members or "." in p["source"].values()]
        extras, groups = list(map(normal_name, extras)), list(map(normal_name, groups))
        for kind, key, wanted in (("extra", "optional-dependencies", extras), ("group", "dev-dependencies", groups)):
            if unknown := set(wanted).difference(*(root.get(key, ()) for root in roots)):
                raise InputError(f"{path} has no {kind} named {listed(sorted(unknown), 'or')}")
        chosen = {"extra": extras, "group": groups or ["dev"]}
        active = {
            f"{kind}-{len(root['name'])}-{root['name']}-{name}"
            for root in roots
            for kind, names in chosen.items()
            for name in names
        }
        edges = [{"name": root["name"], "source": root["source"], "extra": extras} for root in roots]
        edges += [e for root in roots for g in chosen["group"] for e in root.get("dev-dependencies", {}).get(g, ())]
        reached = _reached(packages, edges, markers, active)
        return [_from_uv(package, path.parent) for package in reached if "virtual" not in package["source"]]


def _reached(packages: Sequence[Any], edges: list[Any], markers: Mapping[str, str], active: set[str]) -> list[Any]:
    def settled(match: re.Match[str]) -> str:
        return f"python_version {'>' if (match[2] in active) == (match[1] == '=') else '<'} '0'"

    by_name: dict[str, list[Any]] = {}
    for package in packages:
        by_name.setdefault(package["name"], []).append(package)
    found, seen = {}, set()
    for edge in edges:
        if "marker" in edge and not Marker(_CONFLICT.sub(settled, edge["marker"])).evaluate(dict(markers)):
            continue
        same = by_name[edge["name"]]
        package = [p for p in same if all(edge.get(key, p.get(key)) == p.get(key) for key in ("version", "source"))][0]  # noqa: RUF015
        found[id(package)] = package
        lists = {"": package.get("dependencies", ()), **package.get("optional-dependencies", {})}
        for extra in ("", *edge.get("extra", ())):
            if (id(package), extra) not in seen:
                seen.add((id(package), extra))
                edges += lists.get(extra, ())
    return list(found.values())


def _from_uv(package: Mapping[str, Any], folder: Path) -> Pinned:
    source = package["source"]
    index = source.get("registry")
    artifacts = []
    for file in (*package.get("wheels", ()), *filter(None, [package.get("sdist")])):
        place = file.get("url") or (f"{index}/{file['path']}" if index else source.get("url") or source["path"])
        sha256 = file.get("hash", "").partition("sha256:")[2] or None
        artifacts.append(Artifact(to_url(place, folder), filename_of(place), sha256))
    return Pinned(package["name"], package.get("version"), artifacts, index if index and "://" in index else None)
