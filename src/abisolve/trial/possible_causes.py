"""The packages that may have caused a failure, and the holds on their versions to try, likeliest first."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import stdlibs
from packaging.version import Version

from abisolve.data.standard_library import dropped_in
from abisolve.model.filenames import CONDA_PREFIX, normal_name, split_conda_filename
from abisolve.model.lock import A_TRIAL
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import all_of, requirements_of
from abisolve.model.trial_results import Failure
from abisolve.resolve.fallbacks import is_fallback
from abisolve.resolve.problem import Conflict, Move
from abisolve.solve.limits import Range
from abisolve.solve.solver import Solved
from abisolve.trial.clues import Clue, find_clue, question_for
from abisolve.util.graphs import reachable

# distutils is left out, since setuptools replaces it.
_SOURCE_OF_A_NAME = re.compile(r"ImportError: cannot import name '\w+' from '(?!distutils)(\w+)")
_MAX_CAUSES = 4  # how many packages are tried one by one
_MAX_FOR_A_SIDE_MODULE = 4  # changes that are tried; half as many if its error points to no other package
_MAX_STEPS_BACK = 3  # how often the failing package itself goes back, each time twice as far
# The odds that a release is the first to fail: by which of its numbers is new, or if the error points to it.
_ODDS_BY_NUMBER, _ODDS_OF_A_PATCH, _ODDS_IF_POINTED_TO = (100, 20), 1, 2000


class PossibleCause(NamedTuple):
    """A package that may have caused a failure."""

    failure: Failure
    file: PackageFile
    user: PackageFile | None  # the package that it broke; None if it is at fault by itself, or broke the smoke line
    others: Sequence[PackageFile]  # the releases that could take its place, oldest first
    rival: PackageFile | None = None  # if it has no user: the package that it is seen to fail with
    is_needed: bool = True  # the request leads to it. One that is merely installed obeys no constraint
    clue: Clue | None = None

    @property
    def older(self) -> list[PackageFile]:
        return [other for other in self.others if other.version < self.file.version]

    @property
    def contemporary(self) -> PackageFile | None:
        """The older release that was current when its user was published, or else the first after that.

        None if it is itself of that time, or if the index gives no times.
        """
        then = self.user.uploaded if self.user else None
        if not (then and self.file.uploaded and self.older) or self.file.uploaded <= then:
            return None
        return next((old for old in reversed(self.older) if old.uploaded and old.uploaded <= then), self.older[0])

    @property
    def mentioned(self) -> list[Version]:
        """The older releases of a series that the error gives for it, as in `downgrade protobuf to 3.20.x`."""
        series = self.failure.series if self.file.name in self.failure.named else ()
        older = (other.version for other in self.older if other.version.release[:2] != self.file.version.release[:2])
        return [version for version in older if f"{version.major}.{version.minor}" in series]


class Hold(NamedTuple):
    """A limit that keeps a possible cause away from its release: a ceiling if `version` is older, or else a floor."""

    cause: PossibleCause
    version: Version
    too_new: Version | None = None  # a release that was seen to fail too, before that of the cause

    @property
    def range(self) -> Range:
        file = self.cause.file
        name = split_conda_filename(file.filename)[0] if file.is_conda else file.name
        specifier = ("<=" if self.version < file.version else ">=") + self.version.public
        holder = self.cause.user or self.cause.rival
        return Range(
            name,
            specifier,
            f"a trial with {holder}" if holder else A_TRIAL,
            file.is_conda,
            is_required=not self.cause.is_needed,
        )

    @property
    def between(self) -> list[Version]:
        """The releases that a ceiling could be raised to, oldest first."""
        clue, end = self.cause.clue, self.too_new or self.cause.file.version
        later = [other.version for other in self.cause.older if self.version < other.version < end]
        return [version for version in later if not (clue and clue.is_certain and version > clue.version)]

    @property
    def middle(self) -> Version:
        """The release in `between` that is about as likely to work as to fail. Most faults come with a new series."""
        cause, between, mentioned = self.cause, self.between, self.cause.mentioned

        def odds(before: Version, after: Version) -> int:
            if (cause.clue and cause.clue.version == before) or (before in mentioned) != (after in mentioned):
                return _ODDS_IF_POINTED_TO
            numbers = zip(_ODDS_BY_NUMBER, before.release, after.release, strict=False)
            return next((odds for odds, old, new in numbers if old != new), _ODDS_OF_A_PATCH)

        end = min((other.version for other in cause.older if other.version > between[-1]), default=cause.file.version)
        steps = [odds(*pair) for pair in pairwise([self.version, *between, end])]
        *sums, total = accumulate(steps)

        def rank(place: int) -> tuple[bool, int, int]:
            is_inside_a_series = steps[place] == steps[place + 1] == _ODDS_OF_A_PATCH
            return is_inside_a_series, abs(2 * sums[place] - total), -place

        return between[min(range(len(between)), key=rank)]

    @property
    def move(self) -> Move:
        """The move away from the release that failed, from which the lock's note is made."""
        failure, before, user = self.cause[:3]
        files = (user, before) if user else (before, *filter(None, [self.cause.rival]))
        return Move(before, Conflict(files, (failure.as_fault([file.name for file in files]),)))


def holds_to_try(failure: Failure, solved: Solved) -> list[list[Hold]]:
    """The sets of holds that might mend a failure, in the order in which to try them.

    First the last release that has what the error misses, or that the error recommends. Then each possible cause as it
    was when the package that it broke was published, and then all of those together. Then each goes further back, in
    steps that double. Other releases of the failing package itself follow. Whatever replaces an installed distribution
    comes last.
    """
    causes = [_with_clue(cause, solved) for cause in possible_causes(failure, solved) if cause.others]
    failing = [cause for cause in causes if cause.file.name == failure.package]
    others = sorted((cause for cause in causes if cause.file.name != failure.package), key=lambda one: not one.clue)
    likeliest = others[:_MAX_CAUSES]
    changes = [[Hold(cause, cause.clue.version)] for cause in likeliest if cause.clue]
    changes += ([Hold(cause, cause.mentioned[-1])] for cause in likeliest if cause.mentioned and not cause.clue)
    # What an earlier lock or the environment has may be too old for what has been upgraded around it.
    kept = (
        cause for cause in [*likeliest, *failing] if cause.file.name in solved.problem.pins or cause.file.is_installed
    )
    floors = [Hold(cause, cause.others[-1].version) for cause in kept if cause.others[-1].version > cause.file.version]
    dated = [Hold(cause, cause.contemporary.version) for cause in others if cause.contemporary]
    changes += ([hold] for hold in floors if not hold.cause.contemporary)
    changes += ([hold] for hold in _users_of_a_newer_name(causes, solved))
    changes += ([hold] for hold in dated[:_MAX_CAUSES])
    changes += ([hold] for hold in floors if hold.cause.contemporary)
    if len(dated) > 1:
        changes.append(dated)
    # A failure that points to no package is not worth a search through the history of each dependency.
    pointed = {*failure.named, *failure.traceback, *failure.linked}
    for cause in likeliest:
        is_likely = cause.file.name in pointed or cause is likeliest[0]
        changes += ([Hold(cause, version)] for version in _steps_back(cause)[: None if is_likely else 1])
    if not failure.is_side_module:
        for cause in failing:
            changes += ([Hold(cause, version)] for version in _steps_back(cause)[:_MAX_STEPS_BACK])
    changes.sort(key=lambda holds: any(hold.cause.file.is_installed for hold in holds))
    if not failure.is_side_module:
        return changes
    changes = [holds for holds in changes if not any(_is_too_far_back(hold, solved) for hold in holds)]
    return changes[: _MAX_FOR_A_SIDE_MODULE // (2 if failure.is_vague else 1)]


def _is_too_far_back(hold: Hold, solved: Solved) -> bool:
    """Whether a hold is not worth trying for a side module, since it goes beyond the day when the user was published.

    Sound packages have stale Python modules. A shared object may be built against an older release than that of its
    day, unless the lock has one already: h5py's module for NumPy 2 loads with no NumPy 1.
    """
    cause, file = hold.cause, hold.cause.file
    day = cause.user and cause.user.uploaded
    if not (day and file.uploaded) or hold.version >= (cause.contemporary or file).version:
        return False
    return cause.failure.is_beyond_the_import or any(time <= day for time in _later_uploads(file, solved))


def _users_of_a_newer_name(causes: Sequence[PossibleCause], solved: Solved) -> list[Hold]:
    """Holds on a package that needs a name which its provider has yet to get, as mlserver does with an old protobuf.

    It goes back by one release, and then to its last from before the provider's next.
    """
    provider = next(iter(causes), None)
    if not provider or provider.clue or provider.contemporary or provider.failure.is_side_module:
        return []
    user = next((cause for cause in causes if cause.file == provider.user and cause.older), None)
    failure, name = provider.failure, provider.file.name
    if not (user and name in failure.named and question_for(failure, name)):
        return []
    end = min(_later_uploads(provider.file, solved), default="")
    of_its_day = [file for file in user.older if file.uploaded and file.uploaded <= end]
    return [Hold(user, file.version) for file in dict.fromkeys([user.older[-1], *of_its_day[-1:]])]


def _later_uploads(file: PackageFile, solved: Solved) -> list[str]:
    """When the releases after a wheel's were published, whether or not the request admits them."""
    versions = () if file.is_conda else solved.repository.versions(file.name)
    later = (version for version in versions if version > file.version and not version.is_prerelease)
    files = (other for version in later for other in solved.repository.files(file.name, version)[:1])
    return [other.uploaded for other in files if other.uploaded]


def _with_clue(cause: PossibleCause, solved: Solved) -> PossibleCause:
    """A cause with what its older releases show. Unless the error names it, that of its user's day must show it."""
    failure, then = cause.failure, cause.contemporary
    if cause.file.name == failure.package:
        return cause
    anchors = [then.version] if then else []
    if cause.file.name in failure.named or not (cause.user and cause.user.uploaded):
        anchors += _steps_back(cause._replace(user=None))
    return cause._replace(clue=find_clue(failure, cause.file, cause.older, anchors, solved.repository))


def _steps_back(cause: PossibleCause) -> list[Version]:
    """The releases 1, 2, 4, 8 and so on before a package's contemporary, or else before itself, and the oldest."""
    start = (cause.contemporary or cause.file).version
    versions = [other.version for other in reversed(cause.older) if other.version < start]
    steps = [versions[2**power - 1] for power in range(len(versions).bit_length())]
    return list(dict.fromkeys([*steps, *versions[-1:]]))


def possible_causes(failure: Failure, solved: Solved) -> list[PossibleCause]:
    """The packages that may have caused a failure.

    In order: those that the error names, the one that raised it, those whose libraries are needed, and those that the
    failing line or its file uses. Then the others that were imported, nearest first.
    """
    requires = solved.solution.selection.requires
    needed = reachable(solved.problem.requested, requires)
    involved = {*needed, *failure.named, *failure.traceback, *failure.linked, *failure.loaded}
    files = {name: _dated(file, solved) if name in involved else file for name, file in solved.files.items()}

    def by_upload(names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: (files[name].uploaded or "", name), reverse=True)

    # A lazy module may swallow the error of its own import, and leave no frame: celery's does.
    frames, requested = failure.traceback or (*failure.named, *failure.used)[:1], solved.problem.requested
    traceback = [name for name in frames if name in files]
    direct = [name for user in traceback for name in requires[user]]
    pool = [*by_upload(direct), *requested, *by_upload(reachable(traceback or requested, requires))]
    source = _SOURCE_OF_A_NAME.search(failure.error)
    if failure.absent:
        names = [*pool, *traceback]
    elif source and source[1] in stdlibs.module_names and not failure.named:
        names = traceback  # Python lacks the name, so only code that does not ask for it will do
    elif failure.named or failure.traceback or not failure.error.startswith("NameError"):
        names = [*failure.named, *traceback[:1], *failure.linked, *(name for name, *_ in failure.definitions)]
        innermost = by_upload(name for user in traceback[:1] for name in requires[user])
        names += failure.used
        imported = [*traceback, *failure.loaded]
        names += [name for name in (*innermost, *traceback, *pool, *failure.loaded) if name in imported]
        # Native code can use a library that it never imports.
        names += [name for name in direct if not files[name].filename.endswith("-any.whl")]
    else:
        return []  # a typo in the smoke line
    causes = []
    # The further projects in a conda package move with the first.
    for name in dict.fromkeys(name for name in names if name in files and files[name].filename):
        callers = traceback[traceback.index(name) + 1 :] if name in traceback else traceback
        users = [files[caller] for caller in callers]
        cause = PossibleCause(failure, files[name], next(iter(users), None), _alternatives(files[name], users, solved))
        rivals = (*failure.named, *traceback, *(failure.linked if failure.is_abi else ()))
        rival = next((files[other] for other in rivals if other != name and other in files), None)
        cause = cause._replace(rival=rival, is_needed=name in needed or not cause.file.is_installed)
        if not failure.absent or name in traceback or _used_to_supply(cause, failure.absent, solved):
            causes.append(cause)
    return causes


def _dated(file: PackageFile, solved: Solved) -> PackageFile:
    """A file with an upload time, if any is known. One that is installed or was built here has that of its release."""
    if file.is_conda:
        return solved.conda.dated(file) if solved.conda else file
    origins = [file.built.source] if file.built else []
    if file.is_installed and file.source is not None:
        origins = solved.repository.project(file.name).of_any_date(file.version)
    return replace(file, uploaded=origins[0].uploaded) if origins else file


def _used_to_supply(cause: PossibleCause, module: str, solved: Solved) -> bool:
    """Whether an older release had a module, as setuptools had pkg_resources, or required the project of that name."""
    samples = [cause.contemporary] if cause.contemporary else [*cause.older[-1:], *cause.older[:1]]
    if cause.file.name == f"{CONDA_PREFIX}python":
        return bool(dropped_in(module))
    for package in (solved.repository.package(file) for file in samples if file.is_binary):
        needs = requirements_of(package.metadata, (), solved.problem.markers)
        if any(need.name == normal_name(module) for need in needs) or module in package.listing.directories:
            return True
    return False


def _alternatives(file: PackageFile, users: Sequence[PackageFile], solved: Solved) -> list[PackageFile]:
    """A project's other releases that the request and these users admit, oldest first. A pure wheel will do."""
    problem, repository = solved.problem, solved.repository
    if file.is_conda and solved.conda and (stated := solved.inputs.environment_file):
        releases = solved.conda.releases(
            file.name, [*stated.specs, *stated.constraints], repository.sources.exclude_newer
        )
        return [other for other in releases if other.version != file.version]
    if file.source is None and not file.is_installed:
        return []  # it was named by its URL
    overridden = [line.requirement for line in problem.overrides if normal_name(line.requirement.name) == file.name]
    needs = [line.requirement for line in (*problem.requirements, *problem.constraints)]
    needs += [need for user in users for need in requirements_of(repository.metadata(user), (), problem.markers)]
    limits = overridden or [need for need in needs if normal_name(need.name) == file.name]
    specifier = all_of(limit.specifier for limit in limits)
    found = []
    for version in sorted(specifier.filter(repository.versions(file.name), prereleases=True)):
        if version != file.version and (file.version.is_prerelease or not version.is_prerelease):
            offers = repository.files(file.name, version)
            usable = (other for other in offers if not is_fallback(other, file, allow_pure=True))
            found += [other for other in usable if other.yanked is None][:1]
    return found
