"""Who needs whom, in a set of packages that no solver has been through."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from abisolve.facts import Metadata
from abisolve.sources.filenames import normal_name


def requirements_of(metadata: Metadata, extras: Sequence[str], markers: Mapping[str, str]) -> Iterator[Requirement]:
    """With normal names. A line that is malformed is passed over."""
    for line in metadata.requires:
        try:
            requirement = Requirement(line)
            marker, requirement.name = requirement.marker, normal_name(requirement.name)
            if not marker or any(marker.evaluate({**markers, "extra": extra}) for extra in ("", *extras)):
                yield requirement
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
            continue


def requires_among(
    metadata: Mapping[str, Metadata], present: Collection[str], markers: Mapping[str, str]
) -> dict[str, list[str]]:
    """Which extras were asked for is not known, so a package that is there for any of them counts."""
    return {
        name: list(dict.fromkeys(r.name for r in requirements_of(own, own.extras, markers) if r.name in present))
        for name, own in metadata.items()
    }
