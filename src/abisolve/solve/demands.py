"""Versions, extras, markers and constraints, as pip treats them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from abisolve.errors import InputError
from abisolve.files import PackageFile
from abisolve.solve.problem import Problem, Repository, Selection, Stated

_FOR_AN_EXTRA = re.compile(r"""(?:^| and )extra ?== ?['"][\w.-]+['"]$""")
_ANY = SpecifierSet()
_requirement = lru_cache(maxsize=8192)(Requirement)
_marker = lru_cache(maxsize=8192)(Marker)


def _parse(line: str) -> tuple[Requirement, str]:
    """The marker is kept as text, because most lines share theirs with many others."""
    head, semicolon, marker = line.partition(";")
    if "@" in head or (semicolon and not marker.strip()):
        whole = _requirement(line)
        return whole, str(whole.marker or "")
    return _requirement(head.strip()), marker.strip()


def identifier_of(name: str, extras: frozenset[str]) -> str:
    return f"{name}[{','.join(sorted(extras))}]" if extras else name


class Candidate(NamedTuple):
    """A file, or some of its extras. Extras are resolved as a project of their own that needs the file."""

    file: PackageFile
    extras: frozenset[str] = frozenset()

    @property
    def identifier(self) -> str:
        return identifier_of(self.file.name, self.extras)


@dataclass(frozen=True, eq=False)
class Demand:
    name: str
    specifier: SpecifierSet = _ANY
    extras: frozenset[str] = frozenset()
    file: PackageFile | None = None  # this very file, and no other
    hashes: frozenset[str] = frozenset()
    place: str | None = None  # where the user wrote it
    identifier: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "identifier", identifier_of(self.name, self.extras))

    def __str__(self) -> str:
        return f"{self.name} @ {self.file.filename}" if self.file else f"{self.identifier}{self.specifier}"

    def admits(self, file: PackageFile) -> bool:
        if self.hashes and file.sha256 and file.sha256 not in self.hashes:
            return False
        return self.file in (None, file) and self.specifier.contains(file.version, prereleases=True)


class Unusable(Exception):
    """A file that no solution can hold. The message follows its name and version."""


def is_exact(specifier: SpecifierSet) -> bool:
    return any(part.operator in ("==", "===") and not part.version.endswith("*") for part in specifier)


class Catalogue:
    """The problem as demands and candidates. Both searches work from it."""

    def __init__(self, problem: Problem, repository: Repository) -> None:
        self.problem = problem
        self.repository = repository
        self._dependencies: dict[Candidate, list[Demand] | Unusable] = {}
        self._markers: dict[tuple[str, str], bool] = {}
        self._overrides: dict[str, list[Stated]] = defaultdict(list)
        for stated in problem.overrides:
            self._overrides[canonicalize_name(stated.requirement.name)].append(stated)
        self.constraints: dict[str, list[Demand]] = defaultdict(list)
        for stated in problem.constraints:
            demand = self._demand(stated.requirement, stated)
            self.constraints[demand.name].append(demand)
        self.roots = [demand for stated in problem.requirements for demand in self._demands(stated.requirement, stated)]
        for name, file in problem.installed.items():
            self.roots.append(Demand(name, file=file, place="the conda side"))
            self.constraints[name].append(self.roots[-1])
        self._expect(self.roots)

    def matches(self, demands: Sequence[Demand], *, every_file: bool = False) -> Iterator[PackageFile]:
        """The files that meet all demands on one project, best first: one a version, unless `every_file`."""
        name = demands[0].name
        demands = [*demands, *self.constraints.get(name, ())]
        if fixed := next((demand.file for demand in demands if demand.file), None):
            if all(demand.admits(fixed) for demand in demands):
                yield fixed
            return
        specifier = SpecifierSet([part for demand in demands for part in demand.specifier])
        hashed = [demand for demand in demands if demand.hashes]
        pin = self.problem.pins.get(name)
        withdrawn, found = [], False
        for version in self._versions(name, specifier):
            files = [file for file in self.repository.files(name, version) if all(d.admits(file) for d in hashed)]
            if pin and pin.version == version and pin.hashes:
                files.sort(key=lambda file: file.sha256 not in pin.hashes or file.filename.endswith("-any.whl"))
            # A yanked file serves only a requirement, or an earlier lock, that names exactly it.
            current = [file for file in files if file.yanked is None] or (
                files if pin and pin.version == version else []
            )
            withdrawn += files[:1]
            found |= bool(current)
            yield from current if every_file else current[:1]
        if not found and is_exact(specifier):
            yield from withdrawn

    def _versions(self, name: str, specifier: SpecifierSet) -> Iterator[Version]:
        versions = self.repository.versions(name)
        early = self.problem.prereleases or specifier.prereleases or self.repository.allows_prereleases(name)
        pin = self.problem.pins.get(name)
        kept = pin.version if pin and pin.version in versions else None
        if kept is not None and specifier.contains(kept, prereleases=True):
            yield kept
        # Pre-releases count only if nothing else can be installed.
        skipped, found = [], False
        for version in specifier.filter(versions, prereleases=True):
            if version.is_prerelease and not early:
                skipped.append(version)
                continue
            found = found or bool(self.repository.files(name, version))
            if version != kept:
                yield version
        if not found:
            yield from (version for version in skipped if version != kept)

    def dependencies(self, candidate: Candidate) -> list[Demand]:
        if candidate not in self._dependencies:
            try:
                self._dependencies[candidate] = demands = self._read_dependencies(candidate)
                self._expect(demands)
            except Unusable as reason:
                self._dependencies[candidate] = reason
        found = self._dependencies[candidate]
        if isinstance(found, Unusable):
            raise Unusable(*found.args)
        return found

    def selection(self, pins: Mapping[str, Candidate], added: Mapping[PackageFile, Iterable[str]]) -> Selection | None:
        """The pins that the roots lead to. None if they do not meet every demand on the way."""
        requires: dict[str, dict[str, None]] = {}
        extras: dict[str, frozenset[str]] = {}
        seen, queue = set(), list(self.roots)
        for demand in queue:
            candidate = pins.get(demand.identifier)
            if candidate is None or not demand.admits(candidate.file):
                return None
            if candidate not in seen:
                seen.add(candidate)
                demands = [*self.dependencies(candidate), *map(Demand, added.get(candidate.file, ()))]
                queue += demands
                others = (other.name for other in demands if other.name != demand.name)
                requires.setdefault(demand.name, {}).update(dict.fromkeys(others))
                extras[demand.name] = extras.get(demand.name, frozenset()) | candidate.extras
        names = sorted(requires)
        return Selection(
            {name: pins[name].file for name in names}, {name: list(requires[name]) for name in names}, extras
        )

    def _read_dependencies(self, candidate: Candidate) -> list[Demand]:
        file = candidate.file
        if file.is_conda and not candidate.extras:
            return list(map(Demand, self.problem.installed_requires[file.name]))
        metadata = self.repository.metadata(file)
        if not file.is_conda:
            _check_identity(file, metadata.name, metadata.version)
        python = self.problem.markers["python_full_version"].rstrip("+")
        try:
            if metadata.requires_python and Version(python).base_version not in SpecifierSet(metadata.requires_python):
                raise Unusable(f"requires Python {metadata.requires_python}, and the target is {python}")
        except InvalidSpecifier:
            pass  # as pip does
        demands = [Demand(file.name, file=file)] if candidate.extras else []
        for line in metadata.requires:
            try:
                requirement, marker = _parse(line)
                applies = not marker or any(self._holds(marker, extra) for extra in candidate.extras or ("",))
            except (InvalidRequirement, InvalidMarker, UndefinedComparison, UndefinedEnvironmentName):
                raise Unusable(f"has a malformed requirement in its metadata: {line}") from None
            if applies and not (file.is_conda and "extra" not in marker):
                demands += self._demands(requirement, None)
        return demands

    def _holds(self, marker: str, extra: str) -> bool:
        # Most lines of most metadata are for extras that nobody asked for, and parsing a marker is slow.
        if not extra and " or " not in marker and _FOR_AN_EXTRA.search(marker):
            return False
        if (marker, extra) not in self._markers:
            self._markers[marker, extra] = _marker(marker).evaluate({**self.problem.markers, "extra": extra})
        return self._markers[marker, extra]

    def _demands(self, requirement: Requirement, stated: Stated | None) -> Iterator[Demand]:
        extras = frozenset(map(canonicalize_name, requirement.extras))
        overrides = self._overrides.get(canonicalize_name(requirement.name), ())
        for base in [self._demand(o.requirement, o) for o in overrides] or [self._demand(requirement, stated)]:
            if not extras or base.specifier or base.file or base.hashes:
                yield base
            if extras:
                yield Demand(base.name, base.specifier, extras, base.file, base.hashes, base.place)

    def _demand(self, requirement: Requirement, stated: Stated | None) -> Demand:
        name = canonicalize_name(requirement.name)
        try:
            file = self.repository.installable(name, requirement.url) if requirement.url else None
        except InputError as error:
            if stated is None:
                raise Unusable(f"requires {name} by a URL that is of no use: {error}") from error
            raise InputError(str(error), stated.place) from error
        if stated is None:
            return Demand(name, requirement.specifier, file=file)
        return Demand(name, requirement.specifier, file=file, hashes=stated.hashes, place=stated.place)

    def _expect(self, demands: Sequence[Demand]) -> None:
        for demand in demands:
            limits = [demand, *self.constraints.get(demand.name, ())]
            if not any(limit.file for limit in limits):
                specifier = SpecifierSet([part for limit in limits for part in limit.specifier])
                if (pin := self.problem.pins.get(demand.name)) and specifier.contains(pin.version, prereleases=True):
                    specifier = SpecifierSet(f"=={pin.version}")
                self.repository.expect(demand.name, specifier)


def _check_identity(file: PackageFile, name: str, version: str) -> None:
    try:
        # flash-attn's wheels get their local version by being renamed, so their metadata lacks it.
        agrees = Version(version) in (file.version, Version(file.version.public))
    except InvalidVersion:
        agrees = False
    if not agrees or canonicalize_name(name) != file.name:
        raise Unusable(f"has the metadata of {name} {version}")
