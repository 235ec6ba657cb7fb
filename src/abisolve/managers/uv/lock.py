"""Read uv.lock, and the lock of a script."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from packaging.markers import Marker

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.extras_and_groups import Parts
from abisolve.files.lockfile.lock_format import Choice, Variant
from abisolve.index.sources import Option
from abisolve.managers.project_lock import ProjectLock, as_release, locked_commit_url, sha256_of
from abisolve.managers.uv.build_options import build_options
from abisolve.managers.uv.workspace import UvProject
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.lock import Artifact, Asked, LockedPin, StoredLock
from abisolve.model.locked_releases import LockedRelease
from abisolve.model.requires_dist import EXTRA_TEST, requirement_text, with_extras_settled
from abisolve.model.target import Interpreter
from abisolve.model.urls import filename_of, to_url
from abisolve.util.graphs import breadth_first
from abisolve.util.grouping import grouped
from abisolve.util.script_metadata import is_script
from abisolve.util.text import read_toml
from abisolve.util.words import listed

_UV_LOCK_VERSION = 1
_UNKNOWN_CONFLICT = re.compile(r"extra [=!]= '(?!project-|extra-|group-)([a-z]+-\d+-[^']+)'")


class UvLock(ProjectLock):
    """A uv.lock. It covers every platform, extra and group at once."""

    name = "uv"

    @classmethod
    def claims(cls, path: Path, text: str) -> bool:
        """A script's lock is named for the script, whatever that is called."""
        starts_as_one = re.match(r"version = \d+\s+(revision = \d+\s+)?requires-python = ", text)
        return path.name.endswith(("uv.lock", ".py.lock")) or (path.suffix == ".lock" and bool(starts_as_one))

    @classmethod
    def indexes(cls, path: Path) -> RequirementsFile:
        project = UvProject(script if is_script(script := path.with_suffix("")) else path.with_name("pyproject.toml"))
        with project.reading("tool.uv.index"):
            routes = [project.route(index)._replace(is_last=True) for index in project.table.get("index", ())]
            searched = (index for index in project.table.get("index", ()) if not index.get("explicit"))
            options = [Option("--build-index", project.route(index).url) for index in searched]
        return RequirementsFile(routes=routes, options=[*options, *build_options(project.root)])

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        # A project with no [project] table, or a script, has its requirements in `[manifest]`.
        self._packages, self._manifest = self.document.get("package", []), self.document.get("manifest", {})

    @cached_property
    def _roots(self) -> list[Any]:
        """The entries of the workspace's members."""
        members = self._manifest.get("members", ())
        return [entry for entry in self._packages if entry["name"] in members or "." in entry["source"].values()]

    def parts(self, interpreter: Interpreter) -> Parts:
        if self.document["version"] > _UV_LOCK_VERSION:
            raise self.unknown_version(self.document["version"], _UV_LOCK_VERSION)
        tables = [root.get("dev-dependencies", {}) for root in self._roots]
        tables.append(self._manifest.get("dependency-groups", {}))
        extras = sorted({name for root in self._roots for name in root.get("optional-dependencies", ())})
        groups = sorted({name for table in tables for name in table})
        conflicts = [
            [(kind, item[kind]) for item in rivals for kind in ("extra", "group") if kind in item]
            for rivals in self.document.get("conflicts", ())
        ]
        settings = read_toml(self.pyproject).get("tool", {}).get("uv", {}) if self.pyproject.is_file() else {}
        names = settings.get("default-groups", ["dev"])
        defaults = groups if names == "all" else [name for name in map(normal_name, names) if name in groups]
        return Parts(extras, groups, defaults, conflicts)

    def variants(self, choice: Choice) -> list[Variant]:
        conflicts = conflict_sets(self.document)
        return member_variants(self._roots, conflicts, choice) if conflicts else [Variant()]

    def read(self, choice: Choice) -> StoredLock:
        markers, supported = choice.interpreter.markers, self.document.get("supported-markers", ())
        if supported and not any(Marker(marker).evaluate(dict(markers)) for marker in supported):
            systems = listed(supported, "or")
            raise InputError(f"{self.path} is for {systems} alone, and the target is {choice.interpreter}")
        if "conflicts" in self.document and (unknown := _UNKNOWN_CONFLICT.search(self.text)):
            raise ValueError(f"abisolve does not know the kind of conflict {unknown[1]}")
        reached, asked = _reached(self._packages, self._chosen_dependencies(choice), markers, set(choice.variant))
        members = {root["name"] for root in self._roots}
        names = Counter(package["name"] for package in reached)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"abisolve cannot tell which of its releases of {twice[0]} is installed")
        # With none of its dependencies selected, the project's code must not pass for something that was checked.
        if len(self._packages) > len(self._roots) and all(package in self._roots for package in reached):
            reached = []
        return StoredLock(
            [_pin(package, self.path.parent) for package in reached if "virtual" not in package["source"]],
            releases=frozenset((package["name"], package.get("version", "")) for package in self._packages),
            asked=[item._replace(by="") if item.by in members else item for item in asked],
        )

    def releases(self) -> list[LockedRelease]:
        return [
            as_release(_pin(package, self.path.parent), index and to_url(index, self.path.parent))
            for package in self._packages
            if package not in self._roots
            for index in [package["source"].get("registry", "")]
        ]

    def made_with(self) -> tuple[dict[str, Any], set[str]]:
        """The options that it has recorded, and the packages that its manifests tied to an index."""
        tables = [package.get("metadata", {}) for package in self._packages]
        lists = [table.get("requires-dist", ()) for table in tables]
        lists += [lines for table in tables for lines in table.get("requires-dev", {}).values()]
        lists += [self._manifest.get("requirements", ()), *self._manifest.get("dependency-groups", {}).values()]
        tied = {line["name"] for lines in lists for line in lines if "index" in line}
        return dict(self.document.get("options", {})), tied

    def _chosen_dependencies(self, choice: Choice) -> list[Any]:
        """The edges of the graph that `uv sync` would start from."""
        manifest = self._manifest
        edges = [edge for edge in manifest.get("requirements", ()) if edge["name"] not in manifest.get("excludes", ())]
        edges += [edge for group in choice.groups for edge in manifest.get("dependency-groups", {}).get(group, ())]
        for root in self._roots:
            has, groups = partial(has_part, choice.variant, root["name"]), root.get("dev-dependencies", {})
            if has("project"):
                extras = [extra for extra in choice.extras if has("extra", extra)]
                edges.append({"name": root["name"], "source": root["source"], "extra": extras})
            edges += [edge for group in choice.groups if has("group", group) for edge in groups.get(group, ())]
        return edges


def _reached(
    packages: Sequence[Any], start: list[Any], markers: Mapping[str, str], active: set[str]
) -> tuple[list[Any], list[Asked]]:
    """The packages that some dependencies lead to on the target, and who asks for each.

    uv writes conflicting extras and groups as markers on `extra`, and `active` are those that hold.
    """
    by_name = grouped((package["name"], package) for package in packages)
    found, seen, asked, edges = {}, set(), [], [("", edge) for edge in start]
    for user, edge in edges:
        if "marker" in edge and not Marker(with_extras_settled(edge["marker"], active)).evaluate(dict(markers)):
            continue
        package = next((package for package in by_name[edge["name"]] if _is_meant(package, edge, markers)), None)
        if package is None:
            raise ValueError(f"it has no entry for its dependency {edge['name']}")
        asked.append(Asked(user, package["name"]))
        found[id(package)], lists = package, _dependencies(package)
        for extra in ("", *edge.get("extra", ()), *edge.get("extras", ())):
            if (id(package), extra) not in seen:
                seen.add((id(package), extra))
                edges += ((package["name"], other) for other in lists.get(extra, ()))
    return list(found.values()), asked


def _is_meant(package: Mapping[str, Any], edge: Mapping[str, Any], markers: Mapping[str, str]) -> bool:
    """Whether this is the entry that a dependency stands for. A project has one for each fork of the resolution."""
    if "source" in edge:
        return all(edge.get(key, package.get(key)) == package.get(key) for key in ("version", "source"))
    forks = [EXTRA_TEST.sub("python_version > '0'", text) for text in package.get("resolution-markers", ())]
    return not forks or any(Marker(text).evaluate(dict(markers)) for text in forks)


def _pin(package: Mapping[str, Any], folder: Path) -> LockedPin:
    """A package's entry as a pin, with all its files."""
    source = package["source"]
    index = source.get("registry")
    artifacts = []
    for file in (*package.get("wheels", ()), *filter(None, [package.get("sdist")])):
        if not (place := file.get("url")):
            place = posixpath.join(index, file["path"]) if index else source.get("url") or source["path"]
        artifacts.append(Artifact(to_url(place, folder), filename_of(place), sha256_of(file.get("hash"))))
    place = source.get("editable") or source.get("directory")
    tree = locked_commit_url(source["git"]) if "git" in source else to_url(place, folder) if place else ""
    requires = []  # uv keeps their names and markers, and not the versions that they admit
    for extra, edges in _dependencies(package).items():
        for edge in edges:
            marker = with_extras_settled(edge.get("marker", ""), ())
            requires.append(requirement_text(edge["name"], edge.get("extra", ()), "", marker, extra))
    remote = index if index and "://" in index else None
    return LockedPin(package["name"], package.get("version", ""), artifacts, remote, requires=requires, tree=tree)


def _dependencies(package: Mapping[str, Any]) -> dict[str, Any]:
    """The edges from a package, by extra. Its plain dependencies are under ""."""
    return {"": package.get("dependencies", ()), **package.get("optional-dependencies", {})}


def part_key(package: str, kind: str = "project", name: str = "") -> str:
    """uv's name for a member, or for one of its extras or groups, as in `extra == 'extra-3-app-gpu'`."""
    return f"{kind}-{len(package)}-{package}" + (f"-{name}" if name else "")


def has_part(variant: Sequence[str], member: str, kind: str = "project", name: str = "") -> bool:
    """Whether a member, or one of its extras or groups, is in a variant. With no conflicts, all of them are."""
    return not (variant and member) or part_key(member, kind, name) in variant


def conflict_sets(document: Mapping[str, Any]) -> list[set[str]]:
    """The parts of which no two are installed together. Raise ValueError for a kind that is not known."""

    def key(item: Mapping[str, str]) -> str:
        if unknown := item.keys() - {"package", "extra", "group"}:
            raise ValueError(f"abisolve does not know the key {min(unknown)} of a conflict")
        kind = next((kind for kind in ("extra", "group") if kind in item), "project")
        return part_key(item["package"], kind, item.get(kind, ""))

    return [set(map(key, rivals)) for rivals in document.get("conflicts", ())]


def member_variants(roots: Sequence[Any], conflicts: Sequence[set[str]], choice: Choice) -> list[Variant]:
    """Sets of members, extras and groups that can be installed together, and that cover all that is chosen.

    Each is labelled by the members that set it apart.
    """
    needs: dict[str, set[str]] = {}  # by part, those of other members that it requires
    owners: dict[str, str] = {}
    chosen = []
    members = {root["name"] for root in roots}
    for root in roots:
        name = root["name"]
        lists = {("project", ""): root.get("dependencies", ())}
        lists |= {("extra", extra): edges for extra, edges in root.get("optional-dependencies", {}).items()}
        lists |= {("group", group): edges for group, edges in root.get("dev-dependencies", {}).items()}
        for (kind, part), edges in lists.items():
            key = part_key(name, kind, part)
            owners[key], needs[key] = name, {part_key(name)} if kind == "extra" else set()
            for edge in (edge for edge in edges if edge["name"] in members):
                needs[key] |= {part_key(edge["name"])}
                needs[key] |= {part_key(edge["name"], "extra", extra) for extra in edge.get("extra", ())}
            if not part or part in (choice.extras if kind == "extra" else choice.groups):
                chosen.append(key)

    def sure_needs(key: str) -> set[str]:
        """Markers can make a member require either of two rivals, and then neither counts."""
        wanted = needs.get(key, set())
        return wanted.difference(*(rivals for rivals in conflicts if len(rivals & wanted) > 1))

    sets: list[set[str]] = []
    while not sets or not set().union(*sets).issuperset(chosen):
        together: set[str] = set()
        for key in sorted(chosen, key=lambda key: any(key in earlier for earlier in sets)):
            more = together.union(breadth_first([key], sure_needs))
            if not together or all(len(rivals & more) < 2 for rivals in conflicts):
                together = more
        sets.append(together)
    shared = set.intersection(*sets)
    return [
        Variant(tuple(sorted({owners[key] for key in keys - shared if key in owners})), tuple(sorted(keys)))
        for keys in sets
    ]


LOCK = UvLock
