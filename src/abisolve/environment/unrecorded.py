"""Distributions that are installed with no RECORD: those of a Linux distribution, and `setup.py develop`'s."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from abisolve.model.facts import Metadata


def unrecorded_distributions(sites: Sequence[str]) -> Iterator[tuple[Path, Path, Metadata]]:
    """The site-packages folder, the dist-info or egg-info, and the metadata of each. pip counts them as installed."""
    for site in map(Path, sites):
        places = [*site.glob("*.dist-info"), *site.glob("*.egg-info"), *site.glob("*.egg/EGG-INFO")]
        for link in site.glob("*.egg-link"):
            with suppress(OSError, ValueError):
                places += (site / link.read_text(encoding="utf-8").partition("\n")[0].strip()).glob("*.egg-info")
        for place in sorted(places):
            if not (place / "RECORD").exists() and (metadata := read_distribution(place)):
                yield site, place, metadata


def read_distribution(place: Path) -> Metadata | None:
    """The metadata in a dist-info or an egg-info, whose requirements are in a file of their own. None if damaged."""
    from importlib.metadata import PathDistribution

    distribution = PathDistribution(place)
    try:
        fields = distribution.metadata
        name, version = (fields.get_all("Name") or [])[0], (fields.get_all("Version") or [])[0]
        extras = tuple(fields.get_all("Provides-Extra") or ())
        return Metadata(name, version, None, tuple(distribution.requires or ()), extras)
    except (OSError, ValueError, TypeError, IndexError):
        return None
