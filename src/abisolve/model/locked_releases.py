"""The releases in a project manager's lock, and how they differ between two locks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from abisolve.model.errors import Refusal


class LockedRelease(NamedTuple):
    """One entry of a lock, for whichever platform."""

    name: str
    version: str
    source: str = ""  # an index, a channel, a URL or a path; empty if the lock does not say
    is_direct: bool = False  # it is a URL or a path that some requirement names
    hashes: frozenset[str] = frozenset()
    build: str = ""  # a conda package's
    place: str = ""  # pixi's environment and platform, as far as the lock has several

    def has_source_of(self, other: "LockedRelease") -> bool:
        """Whether two entries come from one place, as far as their locks say."""
        return self.source == other.source or not (self.source and other.source)

    def is_like(self, other: "LockedRelease") -> bool:
        """Whether two entries of a package are the same. One may list more files, for other Pythons."""
        shares_files = not (self.hashes and other.hashes and self.hashes.isdisjoint(other.hashes))
        return (self.version, self.build) == (other.version, other.build) and self.has_source_of(other) and shares_files


class ReleaseChange(NamedTuple):
    """A package whose entries differ. uv and Poetry may lock several of its releases, for different markers."""

    name: str
    place: str
    before: Sequence[LockedRelease]  # none if it is new
    after: Sequence[LockedRelease]  # none if it is gone

    @property
    def changes_source(self) -> bool:
        """Whether it now comes from a place where it did not."""
        return bool(self.before) and any(not any(map(new.has_source_of, self.before)) for new in self.after)

    @property
    def replaces_files(self) -> bool:
        """Whether one of its releases is still locked, with other files or from another source."""
        versions = {(old.version, old.build) for old in self.before}
        return any(
            (new.version, new.build) in versions and not any(map(new.is_like, self.before)) for new in self.after
        )


def moves_between(before: Sequence[LockedRelease], after: Sequence[LockedRelease]) -> Iterator[ReleaseChange]:
    """The packages that differ between two locks, by place and name."""
    sides: dict[tuple[str, str, bool], tuple[list[LockedRelease], list[LockedRelease]]] = {}
    for side, releases in enumerate((before, after)):
        for release in releases:
            sides.setdefault((release.place, release.name, bool(release.build)), ([], []))[side].append(release)
    for (place, name, _), (old, new) in sorted(sides.items()):
        if not all(any(map(one.is_like, others)) for ones, others in ((old, new), (new, old)) for one in ones):
            yield ReleaseChange(name, place, old, new)


@dataclass
class SourcesSwapped(Refusal):
    """A manager takes packages from other sources than its lock has, and the user asked for no such thing."""

    manager: str
    moves: Sequence[ReleaseChange]
