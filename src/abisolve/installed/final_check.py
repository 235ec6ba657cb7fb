"""The last judgment before an install: of the unpacked files themselves, whatever a solve was told of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.requirements import Requirement

from abisolve.installed.package import InstalledPackage
from abisolve.linking.assessment import assess_files
from abisolve.linking.linker import Linker
from abisolve.model.faults import Assessment, Fault
from abisolve.model.filenames import normal_name
from abisolve.model.files import PackageFile
from abisolve.model.installation import Provenance
from abisolve.model.requires import requirements_of
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.resolve.problem import Problem, Selection, Solution


def assess_unpacked(
    packages: Mapping[str, InstalledPackage], solution: Solution, linker: Linker, session: Session, target: Target
) -> Assessment:
    """The assessment of a solution with the unpacked packages in the place of its files."""
    files = dict(solution.selection.files)
    for name, package in packages.items():
        # An editable's objects are judged away from their real place, so their faults may not be real.
        if name in files and package.provenance is not Provenance.EDITABLE:
            files[name] = package.file = _unpacked_file(files[name], package)
            session.shared(package.file, lambda package=package: package)  # type: ignore[misc]
    foreseen = {(fault.package, fault.root) for fault in solution.report.faults}

    def is_given_up(fault: Fault) -> bool:
        return (fault.package, fault.root) in foreseen

    return assess_files(linker.check(files, solution.selection.requires), files, target, linker, is_given_up)


def unmet_requirements(
    packages: Mapping[str, InstalledPackage], selection: Selection, problem: Problem
) -> Iterator[tuple[PackageFile, Requirement]]:
    """The requirements in the unpacked packages' own metadata that the chosen files do not meet."""
    overridden = {normal_name(line.requirement.name) for line in problem.overrides}
    for name in sorted(packages.keys() & selection.files.keys()):
        for need in requirements_of(packages[name].metadata, ["", *selection.extras[name]], problem.markers):
            chosen = selection.files.get(need.name)
            if need.name not in overridden and not (chosen and need.specifier.contains(chosen.version, True)):
                yield selection.files[name], need


def _unpacked_file(file: PackageFile, package: InstalledPackage) -> PackageFile:
    """A wheel that stands for an unpacked package. It has no hash, so no symbol index is asked about it."""
    filename = file.filename if file.is_wheel else package.file.filename
    return replace(file, url=f"unpacked:{package.site}/{file.name}", filename=filename, sha256=None, is_tree=False)
