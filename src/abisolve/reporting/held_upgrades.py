"""What holds a project that `--upgrade-package` names and does not move."""

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.lock import Lock, LockEntry, NoteKind
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Ignored, Notice, Remark
from abisolve.reporting.no_solution import no_solution
from abisolve.reporting.wordings import worded
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.solve.limits import Limits, Range
from abisolve.solve.pins.pin_changes import excluding
from abisolve.solve.solver import Solved
from abisolve.util.words import listed


def held_upgrades(lock: Lock, solved: Solved) -> Iterator[Remark]:
    """A notice for each of those projects. The lock has its notes and its changes already."""
    changed, upgraded = {change.name for change in lock.changes}, solved.inputs.upgraded
    for entry in lock.entries:
        file = entry.file
        is_named = file.name in upgraded or normal_name(entry.name) in upgraded
        if not is_named or entry.name in changed or entry.key not in solved.inputs.earlier:
            continue
        if holder := _holder(entry, solved):
            yield Ignored.HELD(file=file, holder=holder)
        else:
            yield Notice.ALREADY_NEWEST(file=file)


def _holder(entry: LockEntry, solved: Solved) -> str | None:
    """What keeps a locked package from every newer release. None if there is none."""
    file = entry.file
    for note in entry.notes:
        if note.kind in (NoteKind.HELD, NoteKind.HELD_ON_A_GUESS):
            return f"{note.subject}: {note.text}"
    if file.is_conda:
        return _conda_holder(file, solved)
    if not (file.source or file.is_installed):
        return f"{entry.place or 'a requirement'}, which names its path or URL"
    if any(note.kind is NoteKind.SHARED for note in entry.notes):
        return "the other targets, with which it has to agree"
    if not (listed_newer := _newer(file, solved)):
        return None
    if (nearest := _next_release(file, solved)) is None:
        why = solved.repository.why_none(file.name, SpecifierSet(f"=={listed_newer[-1]}"))
        return f"the target and the options: {worded(why)}"
    if reason := excluding(file.name, nearest, solved):
        values = dict(reason.values)
        user = next((other for other in solved.files.values() if str(other) == values["by"]), None)
        return f"{values['by']}, which requires {values['requirement']}" + (_way_past(user, solved) if user else "")
    return _found_by_solving(file, solved)


def _conda_holder(file: PackageFile, solved: Solved) -> str | None:
    """The line of the environment file, or else the conda package, that admits none of the newer releases."""
    conda, stated = solved.conda, solved.inputs.environment_file
    assert conda is not None
    assert stated is not None
    releases = conda.releases(file.name, (), solved.repository.sources.exclude_newer)
    if not any(other.version > file.version for other in releases):
        return None
    needs = (CondaSpec(text, f"{record.name} {record.version}") for record in conda.records for text in record.depends)
    for spec in (*stated.specs, *stated.constraints, *needs):
        if spec.name == conda.prefix.conda_names[file.name]:
            versions = (parse_version(record.version) for record in conda.channels.matching(spec))
            if not any(version > file.version for version in versions if version):
                return f"{spec.place}, which requires {spec.text}"
    return "the rest of the lock, which its newer releases do not go with"


def _newer(file: PackageFile, solved: Solved) -> list[Version]:
    """The later versions of a file's project, oldest first, whether or not they have a file for the target."""
    takes_any = solved.problem.prereleases or solved.repository.allows_prereleases(file.name)
    later = (other for other in solved.repository.versions(file.name) if Version(other.public) > file.version)
    return sorted(other for other in later if takes_any or not other.is_prerelease)


def _next_release(file: PackageFile, solved: Solved) -> Version | None:
    """The first of those that could be installed."""
    usable = (other for version in _newer(file, solved) for other in solved.repository.files(file.name, version))
    return next((other.version for other in usable if other.yanked is None), None)


def _way_past(user: PackageFile, solved: Solved) -> str:
    """Whether the package that holds another could move in its turn."""
    if not user.source or (nearest := _next_release(user, solved)) is None:
        return ""
    if reason := excluding(user.name, nearest, solved):
        return f"; {worded(reason)}"
    return f"; add -P {user.name}" if user.name in solved.inputs.kept else ""


def _found_by_solving(file: PackageFile, solved: Solved) -> str:
    """The holder where no requirement on the project is to blame, since it is the newer releases that ask for more."""
    outcome = solved.within(Limits(ranges=[Range(file.name, f">{file.version.public}", "--upgrade-package")]))
    if isinstance(outcome, Unsolvable):
        blamed = (line for line in outcome.finder.stated if line.name in outcome.projects - {file.name})
        lines = dict.fromkeys(f"{line} at {line.place}" for line in blamed if not line.is_bare)
        headline, *reasons = str(no_solution(outcome)).splitlines()
        return "\n    ".join(
            [f"{listed(list(lines)) or 'the other packages'}:", *map(str.strip, reasons or [headline])]
        )
    kept = solved.inputs.kept.keys() & solved.files.keys()
    if isinstance(outcome, Solved) and (moved := sorted(n for n in kept if outcome.files.get(n) != solved.files[n])):
        pins = listed([str(solved.files[name]) for name in moved])
        return f"the lock's {pins}; add {' '.join(f'-P {name}' for name in moved)}"
    return "the rest of the lock, which its newer releases do not go with"
