"""Sort faults into errors, lost modules and allowed failures. `lock` and `check` both do it here."""

from collections.abc import Callable, Mapping
from functools import partial

from abisolve.model.faults import (
    SIDE_ROLES,
    Assessment,
    Fault,
    ImportRole,
    LinkReport,
    is_allowed,
    is_avoidable,
    is_minor,
)
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Cause
from abisolve.model.target import Target
from abisolve.solve.linking.linker import Linker


def assess_files(
    report: LinkReport,
    files: Mapping[str, PackageFile],
    target: Target,
    linker: Linker | None,
    is_given_up: Callable[[Fault], bool],
) -> Assessment:
    """The assessment of a report on some package files. With no linker, there are no faults to sort."""
    versions = {name: file.release for name, file in files.items()}
    if linker is None:
        return Assessment(report, versions, unchecked=target.unchecked)
    return assess(report, versions, target, lambda name, path: linker.import_role(files[name], path), is_given_up)


def assess(
    report: LinkReport,
    versions: Mapping[str, str],
    target: Target,
    import_role: Callable[[str, str], ImportRole],
    is_given_up: Callable[[Fault], bool],
    would_save: Callable[[Fault], bool | None] = lambda fault: None,
) -> Assessment:
    """Sort a report's faults into errors, lost modules and allowed failures.

    `import_role` takes a package's name and a path. `is_given_up` says whether a solve has accepted a fault.
    `would_save` says whether other versions would save a fault's module, or gives None if it cannot tell.
    """

    def is_saved(fault: Fault) -> bool | None:
        answer = would_save(fault)
        return False if answer is None and is_given_up(fault) else answer

    allowed = [fault for fault in report.faults if is_allowed(fault, target.allow_unlinked)]
    others = [fault for fault in report.faults if not is_allowed(fault, target.allow_unlinked)]
    linking = report.linking_objects()
    errors, lost = [], []
    for fault in others:
        role_of = partial(import_role, fault.package)
        of_package = [other for other in others if other.package == fault.package]
        role = role_of(fault.root)
        if role == "main":
            errors.append(fault)
        elif role == "unguarded" and is_avoidable(fault, is_saved):
            errors.append(fault._replace(note=fault.note or Cause.UNGUARDED(package=fault.package, root=fault.root)))
        elif role in SIDE_ROLES or is_given_up(fault) or is_minor(of_package, linking[fault.package], role_of):
            lost.append(fault)
        else:
            errors.append(fault)
    return Assessment(report, versions, errors, lost, allowed, target.unchecked, target.system)
