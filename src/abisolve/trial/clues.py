"""Find, without a trial, the last release of a package that has the name or the symbol which an error misses."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from packaging.version import Version

from abisolve.facts.extract.names.mentions import Mention
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.model.errors import CorruptError
from abisolve.model.facts import SharedObject
from abisolve.model.package import Package
from abisolve.model.package_file import PackageFile
from abisolve.model.trial_results import Failure, error_summary
from abisolve.packages.repository import Repository

_NAME = re.compile(
    r"cannot import name '(?P<imported>\w+)' from '(?P<source>[\w.]+)'|No module named '(?P<absent>[\w.]+)'|"
    r"module '(?P<module>[\w.]+)' has no attribute '(?P<attribute>\w+)'"
)
_SYMBOL = re.compile(r"undefined symbol: (\w+)|Symbol not found: _?(\w+)")
_MEMBER = re.compile(r"(has no attribute|keyword argument) '(\w+)'")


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
    if (match := _NAME.search(error)) and (failure.absent or project in failure.named):
        name = ":".join(filter(None, match.group("source", "imported", "module", "attribute", "absent")))
        return lambda package: Namespace([package], Presence.UNSEEN).find(name).presence
    if match := _SYMBOL.search(error):
        return partial(_exports, match[1] or match[2])
    if match := _MEMBER.search(error):
        kind = "member" if match[1] == "has no attribute" else "parameter"
        places = [f"{path}:{kind}:{name}:{match[2]}" for owner, path, name in failure.definitions if owner == project]
        return partial(_is_mentioned, places) if places else None
    return None


def _exports(symbol: str, package: Package) -> Presence:
    package.prefetch(package.listing.objects)
    objects = map(package.object, package.listing.objects)
    is_there = any(isinstance(facts, SharedObject) and facts.exports_any(frozenset([symbol])) for facts in objects)
    return Presence.PRESENT if is_there else Presence.ABSENT


def _is_mentioned(places: Sequence[str], package: Package) -> Presence:
    """A member or a parameter that is not seen may have moved to a base class, or to `**keywords`."""
    return Presence.PRESENT if any(package.fact(Mention, place).is_there for place in places) else Presence.UNSEEN
