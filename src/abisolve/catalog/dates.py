"""Which series of a provider was current when a file was published."""

from __future__ import annotations

from datetime import date, timedelta

from abisolve.files import PackageFile
from abisolve.sources.finder import Project

Series = tuple[int, ...]
_EARLY = timedelta(days=14)  # companions of a release often appear just before it


def contemporaries(file: PackageFile, provider: Project) -> list[Series]:
    """Newest first. Empty if the indexes give no dates."""
    published, found = _day(file), []
    for version in sorted((v for v in provider.versions if not v.is_prerelease), reverse=True) if published else ():
        first = min(filter(None, map(_day, provider.of_any_date(version))), default=None)
        if published and first and first <= published + _EARLY:
            found.append(version.release[:2])
            if first <= published:
                return list(dict.fromkeys(found))
    return []


def _day(file: PackageFile) -> date | None:
    try:
        return date.fromisoformat((file.uploaded or "")[:10])
    except ValueError:
        return None
