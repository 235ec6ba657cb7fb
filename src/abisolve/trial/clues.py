"""Find, without a trial, the last release of a package that has the name or the symbol which an error misses."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from packaging.version import Version

from abisolve.facts.extract.names.mentions import Mention
from abisolve.files.inputs.import_errors import read_clues
from abisolve.files.inputs.tracebacks import read_traceback
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject
from abisolve.model.package import Package
from abisolve.model.package_file import PackageFile
from abisolve.model.trial_results import Failure, error_summary
from abisolve.packages.repository import Repository

_KEYWORD = re.compile(r"keyword argument '(\w+)'")  # a summary does not name the function, as a traceback does


class Clue(NamedTuple):
    """The last release that is seen to have what is missing."""

    version: Version
    is_certain: bool  # the next release certainly lacks it, and so needs no trial


def find_clue(
    failure: Failure, file: PackageFile, older: Sequence[PackageFile], anchors: Sequence[Version], source: Repository
) -> Clue | None:
    """The clue that a package's `older` releases give. One of the `anchors` among them must have what is missing."""
    look_up = question_for(failure, file.name)
    releases = [*(other for other in older if other.is_binary), file]
    if look_up is None or not file.is_binary:
        return None

    @cache
    def presence(place: int) -> Presence:
        try:
            return look_up(source.package(releases[place]))
        except CorruptError:
            return Presence.MAYBE

    def lacks(place: int) -> bool:
        return presence(place) is not Presence.PRESENT

    places, last = {release.version: place for place, release in enumerate(releases)}, len(releases) - 1
    start = next((places[version] for version in anchors if version in places and not lacks(places[version])), None)
    if start is None or not lacks(last):
        return None
    first_without = bisect_left(range(last), True, start, key=lacks)
    return Clue(releases[first_without - 1].version, presence(first_without) <= Presence.UNBOUND)


def question_for(failure: Failure, project: str) -> Callable[[Package], Presence] | None:
    """How to ask a release of a project for what an error misses. None if that cannot be the project's."""
    error = error_summary(failure.error)  # all that a cached failure has
    lack = next((lack for lack in read_traceback(error).lacks if not lack.is_guess), None)
    if lack and lack.kind in ("name", "attribute") and (failure.absent or project in failure.named):
        return lambda package: Namespace([package], Presence.UNSEEN).find(f"{lack.of}:{lack.name}".rstrip(":")).presence
    if symbol := read_clues(error).symbol:
        return partial(_exports, symbol)
    if keyword := _KEYWORD.search(error):
        kind, missing = "parameter", keyword[1]
    elif lack and lack.kind != "name":
        kind, missing = "member", lack.name
    else:
        return None
    places = [f"{path}:{kind}:{name}:{missing}" for owner, path, name in failure.definitions if owner == project]
    return partial(_is_mentioned, places) if places else None


def _exports(symbol: str, package: Package) -> Presence:
    package.prefetch(package.listing.objects)
    objects = map(package.object, package.listing.objects)
    is_there = any(isinstance(facts, SharedObject) and facts.exports_any(frozenset([symbol])) for facts in objects)
    return Presence.PRESENT if is_there else Presence.ABSENT


def _is_mentioned(places: Sequence[str], package: Package) -> Presence:
    """A member or a parameter that is not seen may have moved to a base class, or to `**keywords`."""
    return Presence.PRESENT if any(package.fact(Mention, place).is_there for place in places) else Presence.UNSEEN
