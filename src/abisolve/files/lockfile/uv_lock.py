"""uv's own lock, uv.lock, which abisolve reads and does not write."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.markers import Marker

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.lock_format import (
    Choice,
    FileFormat,
    Variant,
    locked_commit_url,
    parsing,
    release_of,
    sha256_of,
)
from abisolve.files.lockfile.parts import Parts
from abisolve.files.lockfile.uv_conflicts import conflict_sets, has_part, member_variants
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.lock import Artifact, LockedPin, StoredLock
from abisolve.model.locked_releases import Release
from abisolve.model.requires import EXTRA_TEST, requirement_text, with_extras_settled
from abisolve.model.target import Interpreter
from abisolve.model.urls import filename_of, to_url
from abisolve.util.text import is_script, parse_toml, read_toml
from abisolve.util.words import listed

_UV_LOCK_VERSION = 1
_UNKNOWN_CONFLICT = re.compile(r"extra [=!]= '(?!project-|extra-|group-)([a-z]+-\d+-[^']+)'")


def _parts(path: Path, text: str, interpreter: Interpreter) -> Parts:
    document = parse_toml(text, path)
    with parsing(path, "a uv.lock"):
        if document["version"] > _UV_LOCK_VERSION:
            raise InputError(f"{path} has version {document['version']}, and this abisolve reads {_UV_LOCK_VERSION}")
        roots, tables = _roots(document)
        extras = sorted({name for root in roots for name in root.get("optional-dependencies", ())})
        groups = sorted({name for table in tables for name in table})
        conflicts = [
            [(kind, item[kind]) for item in rivals for kind in ("extra", "group") if kind in item]
            for rivals in document.get("conflicts", ())
        ]
        return Parts(extras, groups, _default_groups(path.with_name("pyproject.toml"), groups), conflicts)


def _variants(path: Path, text: str, choice: Choice) -> list[Variant]:
    document = parse_toml(text, path)
    with parsing(path, "a uv.lock"):
        conflicts = conflict_sets(document)
        return member_variants(_roots(document)[0], conflicts, choice) if conflicts else [Variant()]


def _read(path: Path, text: str, choice: Choice) -> StoredLock:
    """The packages that `uv sync` would install. A uv.lock covers every platform, extra and group at once."""
    document, markers = parse_toml(text, path), choice.interpreter.markers
    with parsing(path, "a uv.lock"):
        supported = document.get("supported-markers", ())
        if supported and not any(Marker(marker).evaluate(dict(markers)) for marker in supported):
            raise InputError(f"{path} is for {listed(supported, 'or')} alone, and the target is {choice.interpreter}")
        if "conflicts" in document and (unknown := _UNKNOWN_CONFLICT.search(text)):
            raise ValueError(f"abisolve does not know the kind of conflict {unknown[1]}")
        packages, manifest = document.get("package", []), document.get("manifest", {})
        roots, _ = _roots(document)
        edges = [edge for edge in manifest.get("requirements", ()) if edge["name"] not in manifest.get("excludes", ())]
        edges += [edge for group in choice.groups for edge in manifest.get("dependency-groups", {}).get(group, ())]
        for root in roots:
            name, groups = root["name"], root.get("dev-dependencies", {})
            extras = [extra for extra in choice.extras if has_part(choice.variant, name, "extra", extra)]
            if has_part(choice.variant, name):
                edges.append({"name": name, "source": root["source"], "extra": extras})
            edges += [
                edge
                for group in choice.groups
                if has_part(choice.variant, name, "group", group)
                for edge in groups.get(group, ())
            ]
        reached = _reached(packages, edges, markers, set(choice.variant))
        names = Counter(package["name"] for package in reached)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"abisolve cannot tell which of its releases of {twice[0]} is installed")
        # With none of its dependencies selected, the project's own code must not pass for something that was checked.
        if len(packages) > len(roots) and all(package in roots for package in reached):
            reached = []
        return StoredLock(
            [_from_uv(own, path.parent) for own in reached if "virtual" not in own["source"]],
            releases=frozenset((own["name"], own.get("version", "")) for own in packages),
        )


def _roots(document: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
    """The entries of the workspace's members, and their tables of dependency groups."""
    manifest = document.get("manifest", {})
    members = manifest.get("members", ())
    roots = [own for own in document.get("package", ()) if own["name"] in members or "." in own["source"].values()]
    # A project with no [project] table, or a script, has its requirements in the manifest.
    return roots, [manifest.get("dependency-groups", {}), *(root.get("dev-dependencies", {}) for root in roots)]


def _default_groups(project: Path, offered: list[str]) -> list[str]:
    """The dependency groups that `uv sync` installs unasked."""
    settings = read_toml(project).get("tool", {}).get("uv", {}) if project.is_file() else {}
    names = settings.get("default-groups", ["dev"])
    return offered if names == "all" else [name for name in map(normal_name, names) if name in offered]


def _reached(packages: Sequence[Any], edges: list[Any], markers: Mapping[str, str], active: set[str]) -> list[Any]:
    """The packages that these dependencies lead to on the target.

    uv writes conflicting extras and groups as markers on `extra`, and `active` are those that hold.
    """
    by_name: dict[str, list[Any]] = {}
    for package in packages:
        by_name.setdefault(package["name"], []).append(package)
    found, seen = {}, set()
    for edge in edges:
        if "marker" in edge and not Marker(with_extras_settled(edge["marker"], active)).evaluate(dict(markers)):
            continue
        for package in by_name[edge["name"]]:
            if not _is_meant(package, edge, markers):
                continue
            found[id(package)] = package
            lists = {"": package.get("dependencies", ()), **package.get("optional-dependencies", {})}
            for extra in ("", *edge.get("extra", ()), *edge.get("extras", ())):
                if (id(package), extra) not in seen:
                    seen.add((id(package), extra))
                    edges += lists.get(extra, ())
            break
        else:
            raise ValueError(f"it has no entry for its dependency {edge['name']}")
    return list(found.values())


def _is_meant(package: Mapping[str, Any], edge: Mapping[str, Any], markers: Mapping[str, str]) -> bool:
    """Whether this is the entry that a dependency stands for. A project has one for each fork of the resolution."""
    if "source" in edge:
        return all(edge.get(key, package.get(key)) == package.get(key) for key in ("version", "source"))
    forks = [EXTRA_TEST.sub("python_version > '0'", text) for text in package.get("resolution-markers", ())]
    return not forks or any(Marker(text).evaluate(dict(markers)) for text in forks)


def _from_uv(package: Mapping[str, Any], folder: Path) -> LockedPin:
    """A package's entry as a pin, with all its files."""
    source = package["source"]
    index = source.get("registry")
    artifacts = []
    for file in (*package.get("wheels", ()), *filter(None, [package.get("sdist")])):
        place = file.get("url") or (
            posixpath.join(index, file["path"]) if index else source.get("url") or source["path"]
        )
        artifacts.append(Artifact(to_url(place, folder), filename_of(place), sha256_of(file.get("hash"))))
    place = source.get("editable") or source.get("directory")
    tree = locked_commit_url(source["git"]) if "git" in source else to_url(place, folder) if place else ""
    remote_index = index if index and "://" in index else None
    return LockedPin(
        package["name"], package.get("version", ""), artifacts, remote_index, requires=_requires(package), tree=tree
    )


def _requires(package: Mapping[str, Any]) -> list[str]:
    """A package's dependencies. uv keeps their names and markers, and not the versions that they admit."""
    lists = {"": package.get("dependencies", ()), **package.get("optional-dependencies", {})}
    return [
        requirement_text(
            edge["name"], edge.get("extra", ()), "", with_extras_settled(edge.get("marker", ""), ()), extra
        )
        for extra, edges in lists.items()
        for edge in edges
    ]


def _releases(path: Path, text: str) -> list[Release]:
    document = parse_toml(text, path)
    with parsing(path, "a uv.lock"):
        roots, _ = _roots(document)
        return [
            release_of(_from_uv(package, path.parent), index and to_url(index, path.parent))
            for package in document.get("package", ())
            if package not in roots
            for index in [package["source"].get("registry", "")]
        ]


def made_with(path: Path, text: str) -> tuple[dict[str, Any], set[str]]:
    """The options that a lock has recorded, and the packages that its manifests tied to an index."""
    document = parse_toml(text, path)
    with parsing(path, "a uv.lock"):
        tables = [package.get("metadata", {}) for package in document.get("package", ())]
        lists = [table.get("requires-dist", ()) for table in tables]
        lists += [lines for table in tables for lines in table.get("requires-dev", {}).values()]
        manifest = document.get("manifest", {})
        lists += [manifest.get("requirements", ()), *manifest.get("dependency-groups", {}).values()]
        return dict(document.get("options", {})), {line["name"] for lines in lists for line in lines if "index" in line}


def _indexes(path: Path) -> RequirementsFile:
    """The project's indexes, for their logins."""
    from abisolve.files.inputs.uv_settings import index_routes

    manifest = script if is_script(script := path.with_suffix("")) else path.with_name("pyproject.toml")
    return RequirementsFile(routes=[route._replace(is_last=True) for route in index_routes(manifest)])


def _claims(path: Path, text: str) -> bool:
    """A script's lock is named for the script, whatever that is called."""
    starts_as_one = re.match(r"version = \d+\s+(revision = \d+\s+)?requires-python = ", text)
    return path.name.endswith(("uv.lock", ".py.lock")) or (path.suffix == ".lock" and bool(starts_as_one))


FORMAT = FileFormat(
    "uv", claims=_claims, read=_read, parts=_parts, indexes=_indexes, variants=_variants, releases=_releases
)
