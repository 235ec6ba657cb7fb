"""Tell the faults that a change would bring from those that an environment has already."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from abisolve.environment.inventory import Inventory
from abisolve.link.analysis.import_plans import Planner
from abisolve.model.faults import Assessment, Fault, LinkReport
from abisolve.model.files import PackageFile
from abisolve.model.installation import Installed, Provenance, is_installed
from abisolve.model.remarks import Cause, RemarkKind
from abisolve.model.target import Target
from abisolve.packages.repository import Repository
from abisolve.resolve.problem import OnDisk, Problem, Selection, Sighting
from abisolve.resolve.resolver import OtherVersions, solve
from abisolve.solve.checking.existing_packages import assess_existing
from abisolve.solve.linking.dependencies import requires_among, with_absent_dependencies
from abisolve.solve.linking.linker import Linker, linker_for
from abisolve.solve.on_top.system_regressions import SystemRegressions
from abisolve.util.grouping import grouped


def assess_before(inventory: Inventory, repository: Repository, target: Target) -> Assessment:
    """The faults that an environment has before a solve on top of it. `repository` must offer its distributions.

    They are what `check` finds. The links come from a linker here, so that the solve shares its cached verdicts.
    """
    packages, markers = inventory.packages, target.markers
    on_disk = {name: OnDisk(package.file, True, False, package.depends) for name, package in packages.items()}
    files, requires, _ = solve(Problem((), markers, on_disk=on_disk), repository, None).selection
    linker = linker_for(repository, target)
    others = OtherVersions(repository, linker, markers) if linker else None
    return assess_existing(
        linker.check(files, requires) if linker else LinkReport(),
        target,
        {name: file.release for name, file in files.items()},
        {name: package.metadata for name, package in packages.items() if not package.is_conda},
        lambda name, path: linker.import_role(files[name], path) if linker else "main",
        on_disk=packages.values(),
        would_save=lambda fault: others.would_save(fault, files) if others else None,
    )


def damaged_packages(before: Assessment) -> dict[str, Fault]:
    """The fault of each installed package that has lost files."""
    return _faults_by_package(before, Installed.MISSING_FILES)


def _faults_by_package(assessment: Assessment, cause: RemarkKind) -> dict[str, Fault]:
    return {fault.package: fault for fault in assessment.report.faults if fault.cause and fault.cause.kind is cause}


class TolerantLinker(Linker):
    """A linker that does not report what an installed package was failing at `before`.

    The errors of the packages in `needed` are reported all the same: the request would not work with them.
    Each of `mended`, a package and its object, counts as such an error.
    """

    def __init__(
        self,
        repository: Repository,
        target: Target,
        inventory: Inventory,
        before: Assessment,
        mended: Iterable[tuple[str, str]],
    ) -> None:
        objects = before.report.objects
        self._absent = {(entry.distribution, name) for entry in objects for name in entry.missing_libraries}
        super().__init__(repository, target, absent_before={soname for _, soname in self._absent})
        self.needed: Collection[str] = ()
        self._installed = installed = inventory.packages
        requires = requires_among({name: installed[name].metadata for name in installed}, installed, target.markers)
        self._users = grouped((name, user) for user, names in requires.items() for name in names)
        self._regressions = SystemRegressions(inventory, before.report, self)
        self._failing = {(fault.package, fault.root) for fault in before.report.faults}
        # A source folder's objects are judged away from their real place, so their faults may not be real.
        errors = (fault for fault in before.errors if not installed[fault.package].located)
        self._errors = {(fault.package, fault.root) for fault in errors}.union(mended)
        self._lacking_dependencies = _faults_by_package(before, Cause.ABSENT_DEPENDENCY).keys()
        self._unlisted = {package.file for package in installed.values() if package.is_unlisted}

    def check(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], everything: bool = False
    ) -> LinkReport:
        report = self._check_all_that_counts(files, requires, everything)
        regressions = self._regressions.faults(report, files, requires)
        return report._replace(faults=(*self._new(report.faults, files.values()), *regressions))

    def alone(self, file: PackageFile) -> Sequence[Fault]:
        return self._new(super().alone(file), [file])

    def pair(self, user: PackageFile, provider: PackageFile, earlier: Sequence[Fault]) -> Sequence[Fault]:
        return self._new(super().pair(user, provider, earlier), [user, provider])

    def probe(self, seen: Sighting, user: PackageFile, provider: PackageFile) -> Sequence[Fault]:
        return self._new(super().probe(seen, user, provider), [user, provider])

    def old_faults(self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]) -> list[Fault]:
        """The faults from before that these files still have."""
        faults = self._check_all_that_counts(files, requires).faults
        new = self._new(faults, files.values())
        return [fault for fault in faults if fault not in new and (fault.package, fault.root) in self._failing]

    def leftovers(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], needed: Collection[str]
    ) -> dict[PackageFile, PackageFile]:
        """The wheels of libraries that only replaced packages required, each with the new wheel that overwrites it.

        A torch for CUDA 13 brings nvidia-cudnn-cu13, which has the paths of the old torch's nvidia-cudnn-cu12. The two
        cannot both work. Only one has to, unless another package needs the old one.
        """
        coming = {name: file for name, file in files.items() if not is_installed(file)}
        found = {}
        for name in sorted(set(self._users).difference(coming, needed, *requires.values())):
            old, loses_its_users = self._installed[name], all(user in coming for user in self._users[name])
            if loses_its_users and old.provenance is Provenance.INDEX and not old.listing.has_python:
                for file in coming.values():
                    if file.is_wheel and old.listing.objects.keys() & self._repository.package(file).listing.objects:
                        found[old.file] = file
        return found

    def imported_before(self, names: Iterable[str], selection: Selection) -> set[str]:
        """The packages whose libraries these ones get by importing them, whether or not they require them."""
        environment = self.environment(selection.files.values(), selection.requires)
        planner, wanted = Planner(environment), set(names)
        return {name for user in environment.native if user.name in wanted for name in planner.imported_before(user)}

    def _check_all_that_counts(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], everything: bool = False
    ) -> LinkReport:
        gone = self.leftovers(files, requires, self.needed)
        report = super().check({name: file for name, file in files.items() if file not in gone}, requires, everything)
        # The solver adds every dependency of a package that it needs or replaces. The others may still lack theirs.
        staying = (name for name in self._lacking_dependencies if name in files and is_installed(files[name]))
        metadata = {name: self._installed[name].metadata for name in staying}
        return with_absent_dependencies(report, metadata, files, self._target.markers, self._target.rules)

    def _new(self, faults: Iterable[Fault], files: Collection[PackageFile]) -> tuple[Fault, ...]:
        staying = {file.name for file in files if is_installed(file)}
        # Nothing is known to be missing from a provider whose objects were not found.
        unlisted = {file.name for file in files if file in self._unlisted}
        return tuple(
            fault
            for fault in faults
            if not (fault.package in staying and self._is_old(fault)) and unlisted.isdisjoint(fault.providers)
        )

    def _is_old(self, fault: Fault) -> bool:
        root = fault.package, fault.root
        if root in self._failing:
            return not (root in self._errors and fault.package in self.needed)
        return bool(fault.libraries) and all((fault.package, soname) in self._absent for soname in fault.libraries)
