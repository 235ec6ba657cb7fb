"""Tell the faults that a change would bring from those that an environment has already."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from abisolve.environment.inventory import Inventory
from abisolve.link.analysis.import_plans import Planner
from abisolve.model.faults import Assessment, Fault, LinkReport, SystemRequirement
from abisolve.model.installation import Installed, Provenance
from abisolve.model.object_names import module_path, module_tag, stem
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Cause, RemarkKind
from abisolve.model.target import Target
from abisolve.packages.repository import Repository
from abisolve.resolve.problem import OnDisk, Problem, Selection, Sighting
from abisolve.resolve.resolver import OtherVersions, solve
from abisolve.solve.checking.existing_packages import assess_existing
from abisolve.solve.linking.dependencies import requires_among, with_absent_dependencies
from abisolve.solve.linking.linker import Linker, linker_for
from abisolve.solve.on_top.new_name_faults import NewNameFaults
from abisolve.util.graphs import reachable
from abisolve.util.grouping import grouped, unique


def assess_before(inventory: Inventory, repository: Repository, target: Target) -> Assessment:
    """The faults that an environment has before a solve on top of it. `repository` must offer its distributions.

    They are what `check` finds in native code. They come from a linker here, so that the solve shares its verdicts.
    """
    packages, markers = inventory.packages, target.markers
    on_disk = {name: OnDisk(package.file, True, False, package.depends) for name, package in packages.items()}
    files, requires, _ = solve(Problem((), markers, on_disk=on_disk), repository, None).selection
    linker = linker_for(repository, target)
    others = OtherVersions(repository, linker, markers) if linker else None
    return assess_existing(
        linker.links(files, requires) if linker else LinkReport(),
        target,
        {name: file.release for name, file in files.items()},
        {name: package.metadata for name, package in packages.items() if not package.is_conda},
        lambda name, path: linker.import_role(files[name], path) if linker else "main",
        on_disk=packages.values(),
        would_save=lambda fault: others.would_save(fault, files) if others else None,
    )


def faults_by_package(assessment: Assessment, cause: RemarkKind) -> dict[str, Fault]:
    """Each package's fault of one kind."""
    return {fault.package: fault for fault in assessment.report.faults if fault.cause and fault.cause.kind is cause}


class TolerantLinker(Linker):
    """A linker that does not report what an installed package was failing at `before`.

    The errors of the packages in `needed` are reported all the same: the request would not work with them.
    Each of `mended` counts as such an error.
    """

    def __init__(
        self,
        repository: Repository,
        target: Target,
        inventory: Inventory,
        before: Assessment,
        requested: Collection[str],
        mended: Sequence[Fault],
    ) -> None:
        objects = before.report.objects
        self._absent = {(entry.distribution, name) for entry in objects for name in entry.missing_libraries}
        super().__init__(repository, target, {soname for _, soname in self._absent}, requested)
        self._name_faults = NewNameFaults(self.names, inventory, target.markers, requested, mended)
        self.needed: Collection[str] = ()
        self._installed = installed = inventory.packages
        requires = requires_among({name: installed[name].metadata for name in installed}, installed, target.markers)
        self._users = grouped((name, user) for user, names in requires.items() for name in names)
        self._regressions = SystemRegressions(inventory, before.report, self)
        self._failing = {(fault.package, fault.root) for fault in before.report.faults}
        # A source folder's objects are judged away from their real place, so their faults may not be real.
        errors = (fault for fault in before.errors if not installed[fault.package].located)
        self._errors = {(fault.package, fault.root) for fault in (*errors, *mended)}
        self._lacking_dependencies = faults_by_package(before, Cause.ABSENT_DEPENDENCY).keys()
        self._unlisted = {package.file for package in installed.values() if package.is_unlisted}
        self._reports: dict[object, LinkReport] = {}

    def check(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], everything: bool = False
    ) -> LinkReport:
        # The solves of one request come to the same few sets again and again.
        coming = self._identities([file for file in files.values() if file.is_binary and not file.is_installed])
        key = *files.values(), *map(tuple, requires.values()), *coming, frozenset(self.needed), everything
        if key not in self._reports:
            report = self._check_all_that_counts(files, requires, everything)
            regressions = self._regressions.faults(report, files, requires)
            report = report._replace(faults=(*self._new(report.faults, files.values()), *regressions))
            self._reports[key] = report.with_report(self.python_names(files, requires))
        return self._reports[key]

    def _on_python_names(self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]) -> LinkReport:
        return self._name_faults.check(files, requires, is_whole=files.keys() >= self._installed.keys())

    def gpu_faults(self, file: PackageFile) -> Sequence[Fault]:
        return self._new(super().gpu_faults(file), [file])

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
        coming = {name: file for name, file in files.items() if not file.is_installed}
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
        report = self.links({name: file for name, file in files.items() if file not in gone}, requires, everything)
        # The solver adds every dependency of a package that it needs or replaces. The others may still lack theirs.
        staying = (name for name in self._lacking_dependencies if name in files and files[name].is_installed)
        metadata = {name: self._installed[name].metadata for name in staying}
        return with_absent_dependencies(report, metadata, files, self._target.markers, self._target.rules)

    def _new(self, faults: Iterable[Fault], files: Collection[PackageFile]) -> tuple[Fault, ...]:
        staying = {file.name for file in files if file.is_installed}
        # Nothing is known to be missing from a provider whose objects were not found.
        unlisted = {file.name for file in files if file in self._unlisted}
        return tuple(
            fault
            for fault in faults
            if not fault.is_native
            or (not (fault.package in staying and self._is_old(fault)) and unlisted.isdisjoint(fault.providers))
        )

    def _is_old(self, fault: Fault) -> bool:
        root = fault.package, fault.root
        if root in self._failing:
            return not (root in self._errors and fault.package in self.needed)
        return bool(fault.libraries) and all((fault.package, soname) in self._absent for soname in fault.libraries)


class SystemRegressions:
    """Finds the packages that worked `before`, and that a solution would break by needing a library of the system.

    A lock only lists such a library as a system requirement. An install knows that it is absent, so it is a fault.
    """

    def __init__(self, inventory: Inventory, before: LinkReport, linker: Linker) -> None:
        self._installed = inventory.packages
        self._before = before
        self._linker = linker
        linking = (entry for entry in before.objects if entry.verdict == "links")
        self._linked = {(entry.distribution, _module(entry.path)) for entry in linking}

    def faults(
        self, report: LinkReport, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]
    ) -> Iterator[Fault]:
        """A fault for each object, or whole package, that would stop working."""
        for need, name, path in _absent_libraries(report):
            if user := self._working_user(name, path, files, requires):
                involved = unique([name, need.package, user])
                if all(files[other].is_installed for other in involved):
                    replaced = (other for other in self._installed if other in files and not files[other].is_installed)
                    involved = unique([*involved, *replaced])
                cause = Installed.NEW_SYSTEM_LIBRARY(soname=need.soname, working=str(self._installed[user].file))
                if not all(files[other].is_installed for other in involved):
                    yield Fault(name, path, path or name, involved, libraries=(need.soname,), cause=cause)

    def _working_user(
        self, name: str, path: str, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]
    ) -> str | None:
        """The installed package that would stop working if this object did not load."""
        # Nothing imports a wheel of libraries, such as cuDNN's. What they lack shows in the objects that load them.
        if not (self._linker.package(files[name]).listing.has_python or module_tag(path)):
            return None
        if self._linker.import_role(files[name], path) != "main":
            return name if (name, _module(path)) in self._linked else None
        if name in self._installed:
            return name if self._was_importable(name) else None
        users = (user for user in sorted(self._installed.keys() & files) if name in reachable([user], requires))
        return next(filter(self._was_importable, users), None)

    def _was_importable(self, name: str) -> bool:
        file = self._installed[name].file
        failing = [path for _, other, path in _absent_libraries(self._before) if other == name]
        # A lost file or an absent dependency may be why a library is missing. Then it is not the system's to supply.
        objects = (entry for entry in self._before.objects if entry.distribution == name and not entry.optional)
        failing += [entry.path for entry in objects if entry.missing_libraries]
        return all(self._linker.import_role(file, path) != "main" for path in failing)


def _absent_libraries(report: LinkReport) -> Iterator[tuple[SystemRequirement, str, str]]:
    """Each absent system library, with each package and object that needs it. Python code has an empty path."""
    for need in report.system:
        if not need.present:
            entries = [entry for entry in report.objects if need.soname in entry.missing_libraries]
            yield from ((need, entry.distribution, entry.path) for entry in entries if not entry.optional)
            if not any(entry.distribution == need.package for entry in entries):
                yield need, need.package, ""


def _module(path: str) -> str:
    """What an object is called in every release."""
    return stem(module_path(path))
