"""Which series of a provider, such as torch 2.3, was current when a file was published."""

from collections.abc import Mapping
from datetime import date, timedelta

from abisolve.model.faults import Fault
from abisolve.model.files import PackageFile
from abisolve.model.remarks import Cause
from abisolve.packages.repository import Repository

Series = tuple[int, ...]
_EARLY = timedelta(days=14)  # an extension often appears just before the release that it was built for


def dated(guess: Fault, files: Mapping[str, PackageFile], repository: Repository) -> Fault | None:
    """A guess with its cause, if the extension is from the time of another series of its provider. Otherwise None."""
    provider = files[guess.providers[0]]
    current = contemporaries(files[guess.package], provider.name, repository)
    if not current or provider.version.release[:2] in current or provider.version.is_devrelease:
        return None
    then = f"{provider.name} {'.'.join(map(str, current[-1]))}"
    return guess._replace(cause=Cause.OTHER_ERA(then=then, present=str(provider)))


def contemporaries(file: PackageFile, name: str, repository: Repository) -> list[Series]:
    """The series of a project that were current when a file was published, newest first. Empty if nothing is dated."""
    published, found = _day(file), []
    if published is None or file.version.is_devrelease:
        return []
    provider = repository.finder.as_installers_see(name)
    for version in sorted((v for v in provider.versions if not v.is_prerelease), reverse=True):
        first = min(filter(None, map(_day, provider.of_any_date(version))), default=None)
        if first and first <= published + _EARLY:
            found.append(version.release[:2])
            if first <= published:
                return list(dict.fromkeys(found))
    return []


def _day(file: PackageFile) -> date | None:
    try:
        return date.fromisoformat((file.uploaded or "")[:10])
    except ValueError:
        return None
