"""The candidates for a requirement, and the requirements of a candidate, as pip finds them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial

from packaging.requirements import Requirement as Pep508Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.installation import Installed
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Rejection, Remark
from abisolve.model.requires_dist import MalformedRequirement, all_of, is_exact, requirements_of
from abisolve.resolve.fallbacks import form_of, is_fallback
from abisolve.resolve.problem import OnDisk, PackageSource, Problem, Selection, UserRequirement
from abisolve.resolve.reasons import Rejected, Reporter
from abisolve.resolve.resolvelib_types import Candidate, Requirement
from abisolve.util.grouping import grouped


class Unusable(Exception):
    """A file that no solution can hold. Its argument is the `Remark` that says why."""


class CandidateFinder:
    """The problem as requirements and candidates. Both searches work from it."""

    def __init__(self, problem: Problem, repository: PackageSource, reporter: Reporter) -> None:
        self.problem, self.repository, self.reporter = problem, repository, reporter
        self.known_dependencies: dict[Candidate, list[Requirement]] = {}  # of those whose metadata has been read
        self._unusable: dict[Candidate, Remark] = {}
        self._overrides = grouped((canonicalize_name(line.requirement.name), line) for line in problem.overrides)
        self.constraints: dict[str, list[Requirement]] = defaultdict(list)
        for stated in problem.constraints:
            requirement = self._requirement_from(stated.requirement, stated)
            self.constraints[requirement.name].append(requirement)
        self.roots = [root for line in problem.requirements for root in self._requirements(line.requirement, line)]
        for name, file in problem.conda_files.items():
            is_fixed = not problem.replaces_conda or name.startswith(CONDA_PREFIX)
            self.roots.append(Requirement(name, file=file if is_fixed else None, place="the conda side"))
            self.constraints[name].append(self.roots[-1])
        self._fixed: dict[str, Requirement] = {}  # the roots that keep installed distributions
        for name, present in problem.on_disk.items():
            self.roots.append(
                Requirement(name, file=present.file if present.is_fixed else None, place="the environment")
            )
            if present.is_fixed:
                self._fixed[name] = self.roots[-1]
                self.constraints[name].append(self.roots[-1])
        self.contested: set[str] = set()  # those of them that some requirement rules out
        self._stated_on = grouped((line.name, line) for line in self.stated)
        self._prefetched: set[str] = set()
        self._prefetch(self.roots)

    def for_problem(self, problem: Problem) -> "CandidateFinder":
        """A finder of the same kind for another problem. It reports nothing."""
        return CandidateFinder(problem, self.repository, Reporter())

    @property
    def stated(self) -> list[Requirement]:
        return [*self.roots, *(limit for limits in self.constraints.values() for limit in limits)]

    def bystanders(self, involved: Collection[str] = ()) -> dict[str, Requirement]:
        """The roots that a search need not pin, by project. In a large environment that is nearly all of them.

        A bystander is an installed distribution that must stay, is in no conflict, and demands nothing that one before
        it does not. So it has no choice, and narrows no other. The `involved` projects are in a conflict of links.
        """
        found, demanded = {}, set[str]()
        for name, demands in self._demands.items():
            if name not in involved:
                if demands <= demanded and name not in self.contested:
                    found[name] = self._fixed[name]
                demanded |= demands
        return found

    @cached_property
    def _demands(self) -> dict[str, set[str]]:
        """For each distribution that must stay, its requirements that the environment's own roots do not imply."""
        fixed = {name: root.file for name, root in self._fixed.items() if root.file}
        kept = {name: file for name, file in fixed.items() if all(line.admits(file) for line in self._stated_on[name])}

        def is_implied(need: Requirement) -> bool:
            if need.name in fixed:
                return need.name in kept and (need.is_bare or need.admits(kept[need.name]))
            return need.is_bare and need.name in self.problem.on_disk

        found = {}
        for name in sorted(kept):
            with suppress(Unusable):
                needs = self.dependencies(Candidate(kept[name]))
                found[name] = {repr(need) for need in needs if need.extras or not is_implied(need)}
        return found

    def admits(self, requirements: Iterable[Requirement], file: PackageFile) -> bool:
        """Whether a file meets these requirements on its project, and the user's constraints."""
        return all(requirement.admits(file) for requirement in (*requirements, *self.constraints.get(file.name, ())))

    def matches(self, requirements: Sequence[Requirement], *, every_file: bool = False) -> Iterator[PackageFile]:
        """The files that meet all requirements on one project, best first: one a version, unless `every_file`."""
        name = requirements[0].name
        requirements = [*requirements, *self.constraints.get(name, ())]
        if fixed := next((requirement.file for requirement in requirements if requirement.file), None):
            if all(requirement.admits(fixed) for requirement in requirements):
                yield fixed
            return
        if (present := self.problem.conda_files.get(name)) and all(need.admits(present) for need in requirements):
            yield present
        specifier = all_of(requirement.specifier for requirement in requirements)
        hashed = [requirement for requirement in requirements if requirement.hashes]
        pin = self.problem.pins.get(name)
        withdrawn, found = [], False
        best: PackageFile | None = None
        installed = self.problem.on_disk.get(name)
        broken = installed.file if installed and installed.is_broken else None
        may_build = broken is not None or self._may_build(name, specifier)
        for version in self._versions(name, specifier):
            files = [file for file in self.repository.files(name, version) if all(r.admits(file) for r in hashed)]
            files = [file for file in files if (may_build or file.is_wheel) and file != broken]
            if pin and pin.version == version:
                # The best file that was locked stays first, but a pure wheel does not hold off a native one.
                locked = next((file for file in files if file.sha256 in pin.hashes), None)
                if locked and not locked.filename.endswith("-any.whl"):
                    files.sort(key=lambda file: file.sha256 not in pin.hashes)
            # To keep an installed torch, torchvision must not go back to when it was pure Python, or an sdist.
            if best and files and version < best.version and is_fallback(files[0], best):
                continue
            # A yanked file serves only a requirement, or an earlier lock, that names exactly it.
            is_locked = pin and pin.version == version
            current = [file for file in files if file.yanked is None] or (files if is_locked else [])
            if not current:
                self.reporter.has_no_file(name, version)
            withdrawn += files[:1]
            found |= bool(current)
            if self.problem.on_disk:
                best = max(filter(None, [best, *current[:1]]), key=form_of, default=None)
            yield from current if every_file else current[:1]
        if not found and is_exact(specifier):
            yield from withdrawn

    def _may_build(self, name: str, specifier: SpecifierSet) -> bool:
        """Whether a project's sdists count. For an installed one, they do only if another version is asked for.

        To read an sdist may mean to run it, and the index's project may only share its name with the installed one.
        """
        installed = self.problem.on_disk.get(name)
        is_upgraded = name in self.problem.upgraded
        return not installed or is_upgraded or not specifier.contains(installed.file.version, prereleases=True)

    def _versions(self, name: str, specifier: SpecifierSet) -> Iterator[Version]:
        """The versions that a specifier admits: that of an earlier lock, and then the best first."""
        versions = self.repository.versions(name)
        allows_pre = self.problem.prereleases or specifier.prereleases or self.repository.allows_prereleases(name)
        pin = self.problem.pins.get(name)
        kept = pin.version if pin and pin.version in versions else None
        if kept is not None and specifier.contains(kept, prereleases=True):
            yield kept
        # Pre-releases count only if nothing else can be installed.
        skipped, found = [], False
        for version in specifier.filter(versions, prereleases=True):
            if version.is_prerelease and not allows_pre:
                skipped.append(version)
                continue
            found = found or bool(self.repository.files(name, version))
            if version != kept:
                yield version
        if not found:
            yield from (version for version in skipped if version != kept)

    def dependencies(self, candidate: Candidate) -> list[Requirement]:
        """A candidate's requirements. Raise Unusable if its metadata rules it out."""
        if candidate not in self.known_dependencies:
            if candidate in self._unusable:
                raise Unusable(self._unusable[candidate])
            try:
                self.known_dependencies[candidate] = self._read_dependencies(candidate)
            except Unusable as unusable:
                self._unusable[candidate] = reason = unusable.args[0]
                self.reporter.passed_over(candidate.file, Rejected(candidate.file, reason))
                raise
            self._prefetch(self.known_dependencies[candidate])
        return self.known_dependencies[candidate]

    def selection(self, pins: Mapping[str, Candidate], added: Mapping[PackageFile, Iterable[str]]) -> Selection | None:
        """The pins and bystanders that the roots lead to. None if they do not meet every requirement on the way."""
        pins = {**{name: Candidate(root.file) for name, root in self._fixed.items() if root.file}, **pins}
        requires: dict[str, dict[str, None]] = {}
        extras: dict[str, frozenset[str]] = {}
        seen, queue = set(), list(self.roots)
        for requirement in queue:
            candidate = pins.get(requirement.identifier)
            if candidate is None or not requirement.admits(candidate.file):
                return None
            if candidate not in seen:
                seen.add(candidate)
                requirements = [*self.dependencies(candidate), *map(Requirement, added.get(candidate.file, ()))]
                queue += requirements
                others = (other.name for other in requirements if other.name != requirement.name)
                requires.setdefault(requirement.name, {}).update(dict.fromkeys(others))
                extras[requirement.name] = extras.get(requirement.name, frozenset()) | candidate.extras
        files = {name: pins[name].file for name in sorted(requires)}
        return Selection(files, {name: list(requires[name]) for name in files}, extras)

    def _read_dependencies(self, candidate: Candidate) -> list[Requirement]:
        file = candidate.file
        if (installed := self.problem.on_disk.get(file.name)) and installed.file == file:
            known, key = self.problem.installed_needs, (candidate, installed.is_needed)
            if key not in known or any(need.file for need in known[key]):  # a source may have been built since
                known[key] = list(self._installed_dependencies(installed, candidate.extras))
            return known[key]
        hashed = self.problem.hashed
        # The user's paths and URLs were checked as they were read. A package's URL may have its hash in it.
        is_unhashed = hashed is not None and file.name not in hashed and (file.source or not file.sha256)
        if is_unhashed and all(root.file != file for root in self.roots):
            raise Unusable(Installed.NO_HASH_GIVEN())
        if file.is_conda and not candidate.extras:
            return list(map(Requirement, self.problem.conda_requires[file.name]))
        metadata = self.repository.metadata(file)
        if not (file.is_conda or _describes(metadata, file)):
            raise Unusable(Rejection.OTHER_METADATA(release=f"{metadata.name} {metadata.version}"))
        python = self.problem.markers["python_full_version"].rstrip("+")
        with suppress(InvalidSpecifier):  # as pip does
            if metadata.requires_python and Version(python).base_version not in SpecifierSet(metadata.requires_python):
                raise Unusable(Rejection.OTHER_PYTHON(wanted=metadata.requires_python, target=python))
        requirements = [Requirement(file.name, file=file)] if candidate.extras else []
        try:
            needs = list(requirements_of(metadata, candidate.extras, self.problem.markers, strict=True))
        except MalformedRequirement as error:
            raise Unusable(Rejection.MALFORMED_REQUIREMENT(line=error.args[0])) from None
        if file.is_conda:
            # Conda has already solved the dependencies that are under no extra.
            plain = list(requirements_of(metadata, (), self.problem.markers))
            needs = [need for need in needs if need not in plain]
        needs += map(Pep508Requirement, self.problem.undeclared.get(file.name, ()))
        for need in needs:
            requirements += self._requirements(need, None)
        return requirements

    def _installed_dependencies(self, installed: OnDisk, extras: frozenset[str]) -> Iterator[Requirement]:
        """The requirements of an installed distribution that are met today and, if it is needed, the others too."""
        metadata, markers = self.repository.metadata(installed.file), self.problem.markers
        needs = plain = list(requirements_of(metadata, (), markers))
        if extras:
            yield Requirement(installed.file.name, file=installed.file)
            needs = [need for need in requirements_of(metadata, extras, markers) if need not in plain]
        else:
            yield from (Requirement(name) for name in installed.conda_depends or () if name in self.problem.on_disk)
        # Conda has already solved the dependencies that are under no extra, by conda's names for them.
        is_demanding = installed.is_needed and (bool(extras) or installed.conda_depends is None)
        for need in needs:
            other = self.problem.on_disk.get(need.name)
            if other and need.specifier.contains(other.file.version, prereleases=True):
                yield from self._requirements(any_version_of(need) if need.url else need, None)
            elif is_demanding:
                yield from self._requirements(need, None)

    def _requirements(self, requirement: Pep508Requirement, stated: UserRequirement | None) -> Iterator[Requirement]:
        """The solver's requirements for one line, after overrides: one on the project, and one on its extras."""
        extras = frozenset(map(canonicalize_name, requirement.extras))
        overrides = self._overrides.get(canonicalize_name(requirement.name), ())
        overridden = [self._requirement_from(override.requirement, override) for override in overrides]
        for base in overridden or [self._requirement_from(requirement, stated)]:
            if not (extras and base.is_bare):
                yield base
            if extras:
                yield Requirement(base.name, base.specifier, extras, base.file, base.hashes, base.place)

    def _requirement_from(self, requirement: Pep508Requirement, stated: UserRequirement | None) -> Requirement:
        name = canonicalize_name(requirement.name)
        try:
            file = self.repository.installable(name, requirement.url) if requirement.url else None
        except InputError as error:
            if stated is None:
                raise Unusable(Rejection.UNUSABLE_URL(name=name, error=str(error))) from error
            raise InputError(str(error), stated.place) from error
        hashes, place = (stated.hashes, stated.place) if stated else (frozenset(), None)
        return Requirement(name, requirement.specifier, file=file, hashes=hashes, place=place)

    def _prefetch(self, requirements: Iterable[Requirement]) -> None:
        """Have other threads read the projects that these name, and what their likeliest releases require in turn.

        This has no effect on the solution.
        """
        for requirement in requirements:
            if requirement.identifier in self._prefetched or requirement.name in self._fixed:
                continue
            name, limits = requirement.name, [requirement, *self._stated_on.get(requirement.name, ())]
            # A project that comes from a URL may be private, so no index is asked for its name.
            if name in self.problem.conda_files or any(limit.file for limit in limits):
                continue
            self._prefetched.add(requirement.identifier)
            specifier, pin = all_of(limit.specifier for limit in limits), self.problem.pins.get(name)
            if pin and specifier.contains(pin.version, prereleases=True):
                specifier = SpecifierSet(f"=={pin.version}")
            # What an installed project requires and does without is not wanted either.
            follow = None if name in self.problem.on_disk else partial(self._prefetch_below, requirement.extras)
            self.repository.expect(name, specifier, follow)

    def _prefetch_below(self, extras: frozenset[str], metadata: Metadata) -> None:
        self._prefetch(
            Requirement(need.name, need.specifier, frozenset(map(canonicalize_name, need.extras)))
            for need in requirements_of(metadata, ["", *extras], self.problem.markers)
            if not need.url and need.name not in self._overrides
        )


def any_version_of(requirement: Pep508Requirement) -> Pep508Requirement:
    """A requirement with only its name and its extras, so that any version or build meets it."""
    bare = Pep508Requirement(requirement.name)
    bare.extras = requirement.extras
    return bare


def _describes(metadata: Metadata, file: PackageFile) -> bool:
    """Whether metadata is of a file's release. flash-attn's wheels are renamed, so theirs lacks the local version."""
    with suppress(InvalidVersion):
        is_same_version = Version(metadata.version) in (file.version, Version(file.version.public))
        return is_same_version and canonicalize_name(metadata.name) == file.name
    return False
