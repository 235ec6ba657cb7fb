"""The one verdict on packages that no solver has chosen: those of an installed environment, or the pins of a lock.

A solution is complete by construction. Such a set may lack a dependency, and on disk it may have lost files.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from abisolve.environment.missing_files import missing_file_faults, with_missing_files
from abisolve.model.facts import Metadata
from abisolve.model.faults import Assessment, Fault, ImportRole, LinkReport, fault_against
from abisolve.model.package import name_and_version
from abisolve.model.remarks import Cause
from abisolve.model.target import Target
from abisolve.solve.linking.assessment import assess
from abisolve.solve.linking.dependencies import with_absent_dependencies

if TYPE_CHECKING:  # it imports every extractor, which the check of a lock may not need
    from abisolve.environment.distribution import InstalledPackage


def assess_existing(
    links: LinkReport,
    target: Target,
    versions: Mapping[str, str],
    metadata: Mapping[str, Metadata],
    import_role: Callable[[str, str], ImportRole],
    *,
    on_disk: Collection[InstalledPackage] = (),
    given_up: Collection[tuple[str, str]] = (),
    would_save: Callable[[Fault], bool | None] = lambda fault: None,
) -> Assessment:
    """Add lost files, absent dependencies and overwritten objects to a link report, and sort all the faults.

    `versions` has every package, and `metadata` those whose dependencies should be among them. `given_up` are the
    objects that a lock does without, each with its package. `import_role` and `would_save` are those of `assess`.
    """
    report = with_missing_files(links, missing_file_faults(on_disk, links, target.allow_unlinked))
    report = with_absent_dependencies(report, metadata, versions, target.markers, target.rules)
    report = report._replace(warnings=(*report.warnings, *_overwritten_objects(on_disk)))
    if target.host is None:
        return Assessment(report, versions, unchecked=target.unchecked)
    return assess(
        report, versions, target, import_role, lambda fault: (fault.package, fault.root) in given_up, would_save
    )


def _overwritten_objects(packages: Collection[InstalledPackage]) -> list[Fault]:
    """A warning for each two packages whose records claim one object, with different hashes."""
    claims: dict[str, InstalledPackage] = {}
    found: dict[tuple[str, str], Fault] = {}
    for package in packages:
        for path, digest in package.object_hashes.items():
            first = claims.setdefault(path, package)
            if first.object_hashes[path] != digest:
                fault = fault_against(first, path, package, Cause.OVERWRITTEN(by=name_and_version(package)))
                found.setdefault((first.name, package.name), fault._replace(is_warning=True))
    return list(found.values())
