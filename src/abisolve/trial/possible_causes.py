"""The packages that may have caused a failure, and the holds on their versions to try, likeliest first."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packaging.version import Version

from abisolve.data.standard_library import dropped_in
from abisolve.model.filenames import CONDA_PREFIX, normal_name, split_conda_filename
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import all_of, requirements_of
from abisolve.model.trial_results import Failure
from abisolve.resolve.fallbacks import is_fallback
from abisolve.resolve.problem import Conflict, Move
from abisolve.solve.limits import Range
from abisolve.solve.solver import Solved
from abisolve.util.graphs import reachable

_MAX_CAUSES = 4  # how many packages are tried one by one
_MAX_STEPS_BACK = 3  # how often the failing package itself goes back, each time twice as far


class PossibleCause(NamedTuple):
    """A package that may have caused a failure."""

    failure: Failure
    file: PackageFile
    user: PackageFile | None  # the package that it broke; None if it is at fault by itself, or broke the smoke line
    others: Sequence[PackageFile]  # the releases that could take its place, oldest first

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


class Hold(NamedTuple):
    """A limit that keeps a possible cause away from its release: a ceiling if `version` is older, or else a floor."""

    cause: PossibleCause
    version: Version

    @property
    def range(self) -> Range:
        file = self.cause.file
        name = split_conda_filename(file.filename)[0] if file.is_conda else file.name
        specifier = ("<=" if self.version < file.version else ">=") + self.version.public
        return Range(name, specifier, "a trial", file.is_conda)

    @property
    def between(self) -> list[Version]:
        """The releases that a ceiling could be raised to, oldest first."""
        return [other.version for other in self.cause.older if other.version > self.version]

    @property
    def move(self) -> Move:
        """The move away from the release that failed, from which the lock's note is made."""
        failure, before, user, _ = self.cause
        files = (user, before) if user else (before,)
        return Move(before, Conflict(files, (failure.as_fault([file.name for file in files]),)))


def holds_to_try(failure: Failure, solved: Solved) -> list[list[Hold]]:
    """The sets of holds that might mend a failure, in the order in which to try them.

    For a module that is gone, first the last release that had it. Then each possible cause as it was when the package
    that it broke was published, and then all of those together. Then each goes further back, in steps that double.
    Other releases of the failing package itself follow. Whatever replaces an installed distribution comes last.
    """
    causes = [cause for cause in possible_causes(failure, solved) if cause.others]
    failing = [cause for cause in causes if cause.file.name == failure.package]
    others = [cause for cause in causes if cause.file.name != failure.package]
    likeliest, changes = others[:_MAX_CAUSES], []
    for cause in [*likeliest, *failing]:
        # The pin of an earlier lock may be too old for what has been upgraded around it.
        if cause.file.name in solved.problem.pins and cause.others[-1].version > cause.file.version:
            changes.append([Hold(cause, cause.others[-1].version)])
    for cause in likeliest:
        if failure.absent and (last := _last_with(cause, failure.absent, solved)):
            changes.append([Hold(cause, last.version)])
    dated = [Hold(cause, cause.contemporary.version) for cause in others if cause.contemporary]
    changes += ([hold] for hold in dated[:_MAX_CAUSES])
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
    return sorted(changes, key=lambda holds: any(hold.cause.file.is_installed for hold in holds))


def _last_with(cause: PossibleCause, module: str, solved: Solved) -> PackageFile | None:
    """The newest of a package's older wheels that has a module, by bisection over their lists of files."""

    def lacks(file: PackageFile) -> bool:
        return module.replace(".", "/") not in solved.repository.package(file).listing.directories

    oldest = cause.contemporary.version if cause.contemporary else Version("0")
    wheels = [file for file in cause.older if file.is_binary and file.version >= oldest]
    if not wheels or lacks(wheels[0]):
        return None
    return wheels[bisect_left(wheels, True, key=lacks) - 1]


def _steps_back(cause: PossibleCause) -> list[Version]:
    """The releases 1, 2, 4, 8 and so on before a package's contemporary, or else before itself, and the oldest."""
    start = (cause.contemporary or cause.file).version
    versions = [other.version for other in reversed(cause.older) if other.version < start]
    steps = [versions[2**power - 1] for power in range(len(versions).bit_length())]
    return list(dict.fromkeys([*steps, *versions[-1:]]))


def possible_causes(failure: Failure, solved: Solved) -> list[PossibleCause]:
    """The packages that may have caused a failure.

    In order: those that the error names, those in its traceback, those whose libraries are needed, and then the
    dependencies that were imported, nearest first.
    """
    files, requires = solved.files, solved.solution.selection.requires
    if solved.conda:
        files = {name: solved.conda.dated(file) for name, file in files.items()}

    def by_upload(names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: (files[name].uploaded or "", name), reverse=True)

    traceback, requested = [name for name in failure.traceback if name in files], solved.problem.requested
    direct = [name for user in traceback for name in requires[user]]
    pool = [*by_upload(direct), *requested, *by_upload(reachable(traceback or requested, requires))]
    if failure.absent:
        names = [*pool, *traceback]
    elif failure.named or traceback or not failure.error.startswith("NameError"):
        names = [*failure.named, *traceback[:1], *failure.linked, *traceback]
        names += [name for name in pool if name in failure.loaded]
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
        if not failure.absent or name in traceback or _used_to_supply(cause, failure.absent, solved):
            causes.append(cause)
    return causes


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
    """A project's other releases that the request and these users admit, oldest first, less any fallback."""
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
            found += [other for other in offers if other.yanked is None and not is_fallback(other, file)][:1]
    return found
