"""The older versions of a conda package that fail to link just as the chosen one does.

Ruling them out together saves a conda solve, and the download of a whole environment, for each.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from itertools import groupby
from typing import cast

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.model.facts import SharedObject
from abisolve.model.faults import Fault
from abisolve.model.filenames import split_conda_filename
from abisolve.model.package_file import PackageFile
from abisolve.packages.conda_facts import CondaPackage, conda_file
from abisolve.packages.repository import package_of
from abisolve.packages.session import Session
from abisolve.resolve.problem import Conflict
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.solve.conda.channels import Channels
from abisolve.solve.conda.prefix import CondaSide
from abisolve.solve.conda.records import CondaRecord, CondaRequest

_READ_AHEAD = 4
_BUILDS_A_VERSION = 2


def bans_for(
    session: Session, request: CondaRequest, side: CondaSide, file: PackageFile, refusal: Unsolvable
) -> set[str]:
    """What to rule out with a package that is in a conflict, each as `name-version` or `name-version-build`.

    Whole versions go once two builds of one have failed, or its only build has.
    """
    name, version, build = split_conda_filename(file.filename)
    chosen = next((record for record in side.records if record.filename == file.filename), None)
    builds = side.channels.matching(CondaSpec(f"{name}=={version}", ""))
    conflicts = [conflict for conflict in refusal.conflicts if file in conflict.files]

    def failing() -> Iterator[tuple[str, str, str]]:
        records = _older_builds(side.channels, request.specs, chosen) if chosen else []
        return (split_conda_filename(r.filename) for r in _failing_too(session, records, file, conflicts, refusal))

    tried = sum(text.startswith(f"{name}-{version}-") for text in request.banned) + 1
    if tried >= _BUILDS_A_VERSION or len(builds) == 1:
        return {f"{name}-{version}", *(f"{name}-{older}" for _, older, _ in failing())}
    # With one build for each Python, as NumPy has, the next try would be an older version's, and so on down.
    is_only_way = all(other == file or not other.is_conda for conflict in conflicts for other in conflict.files)
    is_only_build = chosen and sum(_python_abi(other) == _python_abi(chosen) for other in builds) == 1
    # An older build may fail as this one does, and yet admit another wheel that does not.
    present = side.prefix.files
    bars_a_wheel = any(need.name in present and not need.admits(present[need.name]) for need in refusal.requirements)
    looks_ahead = is_only_way and is_only_build and not (bars_a_wheel or is_minor(refusal))
    return {f"{name}-{version}-{build}", *map("-".join, failing() if looks_ahead else ())}


def is_minor(refusal: Unsolvable) -> bool:
    """Whether only side modules fail, and in any order of imports or installation. They are worth only a few tries."""
    faults = (fault for conflict in refusal.conflicts for fault in conflict.faults)
    return refusal.only_side_modules and not any(fault.condition for fault in faults)


def _failing_too(
    session: Session,
    records: Sequence[CondaRecord],
    file: PackageFile,
    conflicts: Sequence[Conflict],
    refusal: Unsolvable,
) -> Iterator[CondaRecord]:
    """The builds among these, up to the first that may link, that have every one of a file's conflicts."""
    files = (conda_file(record.url, record.sha256, record.size) for record in records)
    packages = [cast(CondaPackage, package_of(session, older)) for older in files]
    faults = [fault for conflict in conflicts for fault in conflict.faults if fault.gap or _is_on_host(fault)]
    paths = {path for fault in faults for path in (fault.root, fault.failing_object)}
    reading: list[Future[None]] = []
    for place, (record, package) in enumerate(zip(records, packages, strict=True)):
        # The longer the scan has gone on, the more packages are read at once.
        for later in packages[len(reading) : place + min(place + 2, _READ_AHEAD)]:
            reading.append(session.readers.submit(later.read_only, paths))
        reading[place].result()
        other = package.as_files()[0]
        if other.name != file.name or not all(
            any(_still_needs(package, fault) for fault in conflict.faults) or refusal.learned.recurs(conflict, other)
            for conflict in conflicts
        ):
            return
        yield record


def _is_on_host(fault: Fault) -> bool:
    """Whether a fault is about version nodes that the host lacks."""
    return bool(fault.versions) and not fault.providers


def _still_needs(package: CondaPackage, fault: Fault) -> bool:
    """Whether another release of the failing object needs one of the version nodes that the host lacks."""
    if not _is_on_host(fault) or fault.failing_object not in package.listing.objects:
        return False
    facts = package.object(fault.failing_object)
    needs = facts.version_needs if isinstance(facts, SharedObject) else ()
    return any((need.version, need.library) in fault.versions for need in needs if not need.weak)


def _python_abi(record: CondaRecord) -> list[str]:
    return [text for text in record.depends if text.startswith("python_abi ")]


def _older_builds(channels: Channels, specs: Sequence[CondaSpec], chosen: CondaRecord) -> list[CondaRecord]:
    """For each older version that the specs allow, the build for the same Python that is most like the chosen."""

    def unlikeness(record: CondaRecord) -> int:
        return len({text.split()[0] for text in record.depends} ^ {text.split()[0] for text in chosen.depends})

    on_package = [spec for spec in specs if spec.name == chosen.name] or [CondaSpec(chosen.name, "")]
    first, *others = map(channels.matching, on_package)
    for_python = (record for record in first if _python_abi(record) == _python_abi(chosen))
    allowed = [record for record in for_python if all(record in records for records in others)]
    builds = [min(same, key=unlikeness) for _, same in groupby(allowed, key=lambda record: record.version)]
    versions = [record.version for record in builds]
    return builds[versions.index(chosen.version) + 1 :] if chosen.version in versions else []
