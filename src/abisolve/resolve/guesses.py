"""Act on guesses: warnings, from upload dates alone, that an extension was built for another series of its provider.

The provider moves to the series that was current when the extension was published. Failing that, the extension moves to
a release from the provider's time. A module that may make wrong arrays under NumPy 2 likewise prefers NumPy 1.
"""

from collections.abc import Callable, Iterator

from packaging.version import Version

from abisolve.model.faults import Fault
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Cause
from abisolve.resolve.learning import LearnedConflicts
from abisolve.resolve.link_constraints import AllowedVersions
from abisolve.resolve.problem import Conflict, Move, Selection
from abisolve.resolve.reasons import GaveUp, Impossible


def follow_guesses(
    selection: Selection, baseline: Selection, learned: LearnedConflicts, find: Callable[[AllowedVersions], Selection]
) -> tuple[Selection, dict[str, Move]]:
    """The selection after each guess has been followed, and the moves that this made.

    A guess that cannot be followed, or would cost a module or an existing pin, changes nothing.
    """
    pins, files = learned.finder.problem.pins, selection.files
    settled = {
        name: [file.version] for name, file in files.items() if name in pins and pins[name].version == file.version
    }
    moves: dict[str, Move] = {}
    tried: set[tuple[str, ...]] = set()
    while True:
        report = learned.check(selection)
        guesses = (warning for warning in report.warnings if warning.basis == "guess" or _is_about_numpy(warning))
        guess = next((guess for guess in guesses if guess.involved not in tried), None)
        if guess is None:
            return selection, moves
        tried.add(guess.involved)
        user, provider = (selection.files[name] for name in guess.involved)
        for moving, wanted in _possible_moves(guess, user, provider, learned):
            allowed = {name: [v for v in wanted[name] if v in settled.get(name, wanted[name])] for name in wanted}
            if not (all(allowed.values()) and moving.source):
                continue
            learned.suspect(user, provider)
            try:
                found = find(settled | allowed)
                is_as_good = len(learned.check(found).faults) <= len(report.faults)
            except (Impossible, GaveUp):
                continue
            if is_as_good and moving.name in found.files:
                selection, settled = found, settled | allowed
                before = baseline.files.get(moving.name, moving)
                if before != found.files[moving.name]:
                    moves[moving.name] = Move(before, Conflict((user, provider), (guess._replace(basis="guess"),)))
                break


def _is_about_numpy(warning: Fault) -> bool:
    return warning.cause is not None and warning.cause.kind is Cause.OLD_ARRAY_MAKER


def _possible_moves(
    guess: Fault, user: PackageFile, provider: PackageFile, learned: LearnedConflicts
) -> Iterator[tuple[PackageFile, dict[str, list[Version]]]]:
    """The ways to act on a guess, best first: the file to replace, and the versions that both projects may have."""
    repository, linker = learned.finder.repository, learned.linker
    current = linker.contemporaries(user, provider.name)
    if _is_about_numpy(guess):
        major = provider.version.major
        # A release from the time of NumPy 2 was tested with it: stim keeps an old pybind11, and avoids its faults.
        if not current or current[-1][0] < major:
            earlier = [version for version in repository.versions(provider.name) if version.major < major]
            yield provider, {user.name: [user.version], provider.name: earlier}
        return
    versions = [version for version in repository.versions(provider.name) if version.release[:2] in current]
    yield provider, {user.name: [user.version], provider.name: versions}
    files = (file for version in repository.versions(user.name) for file in repository.files(user.name, version)[:1])
    versions = [f.version for f in files if provider.version.release[:2] in linker.contemporaries(f, provider.name)]
    yield user, {provider.name: [provider.version], user.name: versions}
