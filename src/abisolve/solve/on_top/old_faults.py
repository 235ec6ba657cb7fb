"""Tell the faults that a change would bring from those that an environment has already."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from abisolve.environment.inventory import Inventory
from abisolve.link.analysis.import_plans import Planner
from abisolve.model.faults import Assessment, Fault, LinkReport
from abisolve.model.files import PackageFile
from abisolve.model.installation import is_installed
from abisolve.model.target import Target
from abisolve.packages.repository import Repository
from abisolve.resolve.problem import Selection, Sighting
from abisolve.solve.linking.linker import Linker
from abisolve.solve.on_top.leftovers import Leftovers
from abisolve.solve.on_top.system_regressions import SystemRegressions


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
        self._absent = {
            (entry.distribution, name) for entry in before.report.objects for name in entry.missing_libraries
        }
        super().__init__(repository, target, absent_before={soname for _, soname in self._absent})
        self.needed: Collection[str] = ()
        self.leftovers = Leftovers(inventory, repository, target.markers)
        self._regressions = SystemRegressions(inventory, before.report, self)
        self._failing = {(fault.package, fault.root) for fault in before.report.faults}
        # A source folder's objects are judged away from their real place, so their faults may not be real.
        errors = (fault for fault in before.errors if not inventory.packages[fault.package].located)
        self._errors = {(fault.package, fault.root) for fault in errors}.union(mended)
        self._unlisted = {package.file for package in inventory.packages.values() if package.is_unlisted}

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

    def imported_before(self, names: Iterable[str], selection: Selection) -> set[str]:
        """The packages whose libraries these ones get by importing them, whether or not they require them."""
        environment = self.environment(selection.files.values(), selection.requires)
        planner, wanted = Planner(environment), set(names)
        return {name for own in environment.native if own.name in wanted for name in planner.imported_before(own)}

    def _check_all_that_counts(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], everything: bool = False
    ) -> LinkReport:
        gone = self.leftovers.among(files, requires, self.needed)
        return super().check({name: file for name, file in files.items() if file not in gone}, requires, everything)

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
