"""The last check before an install. It reads the unpacked files, so no wrong metadata or index can mislead it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.requirements import Requirement

from abisolve.environment.collisions import unpacked_collisions
from abisolve.environment.distribution import InstalledPackage
from abisolve.environment.install.staging import Staged
from abisolve.model.faults import LinkReport
from abisolve.model.filenames import normal_name
from abisolve.model.install_refusals import NeedsPermission, UnforeseenRequirement, UnpackedAndFaulty
from abisolve.model.installation import Provenance
from abisolve.model.package_file import FileKind, PackageFile
from abisolve.model.requires_dist import requirements_of
from abisolve.solve.linking.assessment import assess_files
from abisolve.solve.solver import Solved


class WrongIndexError(Exception):
    """The downloaded wheels have a fault that the solve did not see, and a symbol index may have misled it."""


def check_unpacked(solved: Solved, staged: Staged) -> None:
    """Raise a Refusal if the real files are worse than the plan says, as when an sdist was built for another torch."""
    plan, keeping, settings = solved.plan, solved.inputs.keeping, solved.inputs.request.settings
    assert plan is not None
    assert keeping is not None
    plan = plan._replace(collisions=unpacked_collisions(staged.packages, plan, keeping.inventory, solved.repository))
    if forbidden := plan.needing_permission(keeping.replaceable):
        raise NeedsPermission(plan, forbidden, None, keeping.flag)
    may_be_misled = not settings.no_symbol_index or bool(settings.symbol_index)
    for file, requirement in _unmet_requirements(staged.packages, solved):
        raise WrongIndexError if may_be_misled and file.is_wheel else UnforeseenRequirement(file, requirement)
    if solved.linker:
        foreseen = {(fault.package, fault.root) for fault in solved.solution.report.faults}
        real = _with_unpacked(staged.packages, solved)
        report = solved.linker.check(real, solved.solution.selection.requires)
        report = _without_doubtful(report, staged.packages)
        found = assess_files(report, real, solved.target, solved.linker, lambda f: (f.package, f.root) in foreseen)
        faults = [fault for fault in (*found.errors, *found.lost) if (fault.package, fault.root) not in foreseen]
        was_built = any(not solved.files[name].is_wheel for fault in faults for name in fault.involved)
        if faults and may_be_misled and not was_built:
            raise WrongIndexError
        if found.errors or (faults and settings.strict):
            raise UnpackedAndFaulty(found, was_built, is_isolated=not settings.no_build_isolation)


def _with_unpacked(packages: Mapping[str, InstalledPackage], solved: Solved) -> dict[str, PackageFile]:
    """A solution's files, with one that stands for each unpacked package. The session reads those from disk."""
    files = dict(solved.files)
    for name, package in packages.items():
        if name in files and not package.is_unlisted:
            filename = files[name].filename if files[name].is_wheel else package.file.filename
            url = f"unpacked:{package.site}/{name}"
            # It has no hash, so no symbol index is asked about it.
            package.file = replace(files[name], url=url, filename=filename, sha256=None, kind=FileKind.UNPACKED)
            files[name] = package.file
            solved.repository.session.shared(package.file, lambda package=package: package)  # type: ignore[misc]
    return files


def _without_doubtful(report: LinkReport, packages: Mapping[str, InstalledPackage]) -> LinkReport:
    """A report without the faults of editables that miss a library. They are judged away from their real place."""
    editables = {name for name, package in packages.items() if package.provenance is Provenance.EDITABLE}
    doubtful = editables.intersection(entry.distribution for entry in report.objects if entry.missing_libraries)
    return report._replace(faults=tuple(fault for fault in report.faults if doubtful.isdisjoint(fault.involved)))


def _unmet_requirements(
    packages: Mapping[str, InstalledPackage], solved: Solved
) -> Iterator[tuple[PackageFile, Requirement]]:
    """The requirements in the unpacked packages' metadata that the chosen files do not meet."""
    selection, problem = solved.solution.selection, solved.problem
    overridden = {normal_name(line.requirement.name) for line in problem.overrides}
    for name in sorted(packages.keys() & selection.files.keys()):
        metadata = solved.repository.sources.amendments.applied(packages[name].metadata)
        for need in requirements_of(metadata, ["", *selection.extras[name]], problem.markers):
            chosen = selection.files.get(need.name)
            if need.name not in overridden and not (chosen and need.specifier.contains(chosen.version, True)):
                yield selection.files[name], need
