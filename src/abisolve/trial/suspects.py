"""Which other releases might mend a failure, likeliest first."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.model.filenames import normal_name
from abisolve.model.files import PackageFile
from abisolve.model.installation import is_installed
from abisolve.model.requires import requirements_of
from abisolve.model.trial_results import Failure
from abisolve.resolve.fallbacks import is_fallback
from abisolve.resolve.guide import reachable
from abisolve.solve.locking.pip_side import Solved

_SUSPECTS = 4  # that are tried one by one
_STEPS_OF_THE_FAILING = 3  # how often the failing package itself goes back, each time twice as far


class Suspect(NamedTuple):
    """A package that may have caused a failure."""

    file: PackageFile
    user: PackageFile | None  # the package that it broke; None if it is at fault by itself, or broke the smoke line
    others: Sequence[PackageFile]  # the releases that could take its place, oldest first

    @property
    def older(self) -> list[PackageFile]:
        """Those of the other releases that are older."""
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


# For each project, the release to take. An older one is a ceiling, and a newer one a floor.
Remedy = Sequence[tuple[Suspect, Version]]


def remedies(failure: Failure, solved: Solved) -> list[Remedy]:
    """The changes to try, in order. Those that replace an installed distribution come after all the others."""
    return sorted(_by_likelihood(failure, solved), key=lambda remedy: any(is_installed(s.file) for s, _ in remedy))


def _by_likelihood(failure: Failure, solved: Solved) -> Iterator[Remedy]:
    """The changes that might mend a failure.

    For a module that is gone, first the last release that had it. Then each suspect as it was when the package that it
    broke was published, and all of them so together. Then each goes further back, in steps that double. Other
    releases of the failing package itself come last.
    """
    suspects = [suspect for suspect in suspects_of(failure, solved) if suspect.others]
    failing = [suspect for suspect in suspects if suspect.file.name == failure.package]
    others = [suspect for suspect in suspects if suspect.file.name != failure.package]
    for suspect in [*others[:_SUSPECTS], *failing]:
        # The pin of an earlier lock may be too old for what has been upgraded around it.
        if suspect.file.name in solved.problem.pins and suspect.others[-1].version > suspect.file.version:
            yield [(suspect, suspect.others[-1].version)]
    for suspect in others[:_SUSPECTS] if failure.absent else ():
        if last := _last_with(suspect, str(failure.absent), solved):
            yield [(suspect, last.version)]
    dated = [(suspect, then.version) for suspect in others if (then := suspect.contemporary)]
    yield from ([move] for move in dated[:_SUSPECTS])
    if len(dated) > 1:
        yield dated
    # A failure that points to no package is not worth a search through the history of each dependency.
    pointed = {*failure.named, *failure.trail, *failure.linked}
    for rank, suspect in enumerate(others[:_SUSPECTS]):
        steps = _steps_back(suspect)
        yield from (
            [(suspect, version)] for version in (steps if suspect.file.name in pointed or not rank else steps[:1])
        )
    if not failure.is_side:
        for suspect in failing:
            yield from ([(suspect, version)] for version in _steps_back(suspect)[:_STEPS_OF_THE_FAILING])


def _last_with(suspect: Suspect, module: str, solved: Solved) -> PackageFile | None:
    """The newest of a suspect's older wheels that has a module, by bisection over their lists of files."""

    def lacks(file: PackageFile) -> bool:
        return module.replace(".", "/") not in solved.repository.package(file).listing.directories

    oldest = suspect.contemporary.version if suspect.contemporary else Version("0")
    wheels = [file for file in suspect.older if file.is_wheel and file.version >= oldest]
    if not wheels or lacks(wheels[0]):
        return None
    return wheels[bisect_left(wheels, True, key=lacks) - 1]


def _steps_back(suspect: Suspect) -> list[Version]:
    """The releases 1, 2, 4, 8 and so on before a suspect's contemporary, or else before itself, and the oldest."""
    start = (suspect.contemporary or suspect.file).version
    versions = [other.version for other in reversed(suspect.older) if other.version < start]
    steps = [versions[2**power - 1] for power in range(len(versions).bit_length())]
    return list(dict.fromkeys([*steps, *versions[-1:]]))


def suspects_of(failure: Failure, solved: Solved) -> list[Suspect]:
    """The packages that may have caused a failure.

    In order: those that the error names, those in its traceback, those whose libraries are needed, and then the
    dependencies that were imported, nearest first.
    """
    selection = solved.solution.selection
    files, trail = selection.files, [name for name in failure.trail if name in selection.files]
    requested = [normal_name(line.requirement.name) for line in solved.problem.requirements]
    near = [name for user in trail for name in selection.requires[user]]
    below = sorted(reachable(trail or requested, selection.requires), key=lambda name: _uploaded(files, name))
    pool = [*sorted(near, key=lambda name: _uploaded(files, name), reverse=True), *requested, *reversed(below)]
    if failure.absent:
        names = [*pool, *trail]
    elif failure.named or trail or not failure.error.startswith("NameError"):
        names = [*failure.named, *trail[:1], *failure.linked, *trail, *(n for n in pool if n in failure.loaded)]
        # Native code can use a library that it never imports.
        names += [name for name in near if not files[name].filename.endswith("-any.whl")]
    else:
        names = []  # a slip in the smoke line

    def suspect(name: str) -> Suspect:
        callers = trail[trail.index(name) + 1 :] if name in trail else trail
        user = files[callers[0]] if callers else None
        return Suspect(files[name], user, _alternatives(files[name], [files[one] for one in callers], solved))

    found = [suspect(name) for name in dict.fromkeys(names) if name in files]
    if failure.absent:
        return [one for one in found if one.file.name in trail or _once_brought(one, failure.absent, solved)]
    return found


def _once_brought(suspect: Suspect, module: str, solved: Solved) -> bool:
    """Whether an older release had a module, as setuptools had pkg_resources, or required the project of that name."""
    samples = [suspect.contemporary] if suspect.contemporary else [*suspect.older[-1:], *suspect.older[:1]]
    for package in (solved.repository.package(file) for file in samples if file.is_wheel):
        needs = requirements_of(package.metadata, (), solved.problem.markers)
        if any(need.name == normal_name(module) for need in needs) or module in package.listing.directories:
            return True
    return False


def _uploaded(files: Mapping[str, PackageFile], name: str) -> tuple[str, str]:
    return files[name].uploaded or "", name


def _alternatives(file: PackageFile, users: Sequence[PackageFile], solved: Solved) -> list[PackageFile]:
    """A project's other releases that the request and these users admit, oldest first.

    A wheel gives way only to a wheel, and native code only to native code.
    """
    problem, repository = solved.problem, solved.repository
    if file.source is None and not is_installed(file):
        return []  # it was named by its URL
    overridden = [line.requirement for line in problem.overrides if normal_name(line.requirement.name) == file.name]
    needs = [line.requirement for line in (*problem.requirements, *problem.constraints)]
    needs += [need for user in users for need in requirements_of(repository.metadata(user), (), problem.markers)]
    limits = overridden or [need for need in needs if normal_name(need.name) == file.name]
    specifier = SpecifierSet([part for limit in limits for part in limit.specifier])
    found = []
    for version in sorted(specifier.filter(repository.versions(file.name), prereleases=True)):
        if version != file.version and (file.version.is_prerelease or not version.is_prerelease):
            offers = repository.files(file.name, version)
            found += [other for other in offers if other.yanked is None and not is_fallback(other, file)][:1]
    return found
