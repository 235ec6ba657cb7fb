"""The faults of Python names that count in a solve on top of an environment.

What the request needs is judged as a lock of it would be. The rest of the environment is read only if something is
replaced, and then must import as well as it did.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from abisolve.environment.inventory import Inventory
from abisolve.model.faults import Fault, LinkReport
from abisolve.model.package_file import PackageFile
from abisolve.solve.checking.installed_names import InstalledNames
from abisolve.solve.linking.dependencies import certain_requires, top_level
from abisolve.solve.linking.python_names import NameJudge
from abisolve.util.caching import cached_method
from abisolve.util.graphs import reachable

_Files = Mapping[str, PackageFile]
_Requires = Mapping[str, Sequence[str]]


class NewNameFaults:
    """`requested` are the projects that the user named. A fault among the `mended` counts, however old it is."""

    def __init__(
        self,
        judge: NameJudge,
        inventory: Inventory,
        markers: Mapping[str, str],
        requested: Collection[str],
        mended: Iterable[Fault],
    ) -> None:
        self._judge, self._names, self._installed = judge, InstalledNames(judge, inventory), inventory.packages
        self._markers, self._requested = markers, requested
        self._mended = {fault.package for fault in mended if not fault.is_native}

    def check(self, files: _Files, requires: _Requires, is_whole: bool) -> LinkReport:
        """A set that is not the whole environment is one that the solver tries, to see if a fault can be avoided."""
        if not is_whole:
            return self._names.check(files, requires)
        report = self._on_the_request(files, requires)
        found = [fault for fault in report.faults if not self._is_obscure_and_old(fault, files)]
        if self._mended or not all(files[name].is_installed for name in self._installed.keys() & files):
            everywhere = self._names.check(files, requires, self._top_level() & files.keys(), self._installed).faults
            found += (fault for fault in everywhere if not self._is_old(fault, files))
        # Of the roots that lead to one fault, the gravest counts.
        gravest = {(f.package, f.failing_object, f.missing): f for f in sorted(found, key=lambda f: not f.root)}
        return report._replace(faults=tuple(gravest.values()))

    def _on_the_request(self, files: _Files, requires: _Requires) -> LinkReport:
        """The report on what comes and what the request needs, with the installed projects that a lock would add."""
        start = {name for name, file in files.items() if name in self._requested or not file.is_installed}
        start |= self._judge.used_by_code(files)
        while True:
            needed = {name: files[name] for name in sorted(reachable(start, requires) & files.keys())}
            report = self._names.check(needed, requires, needed.keys() & self._requested)
            if not (more := {fault.add for fault in report.faults if fault.add and fault.add in files} - start):
                return report
            start |= more

    def _is_obscure_and_old(self, fault: Fault, files: _Files) -> bool:
        return all(files[name].is_installed for name in fault.involved) and self._is_obscure(fault, files)

    def _is_obscure(self, fault: Fault, files: _Files) -> bool:
        return bool(fault.root) and self._judge.import_role(files[fault.package], fault.root) == "side"

    def _is_old(self, fault: Fault, files: _Files) -> bool:
        """Whether a fault's file, one of its names or its whole package was failing already."""
        if fault.package in self._mended and not self._is_obscure(fault, files):
            return False
        return any(
            old.failing_object == fault.failing_object
            or set(old.missing).issuperset(fault.missing)
            or self._judge.is_in_main_import(self._installed[old.package].file, old.failing_object)
            for old in self._before()
            if old.package == fault.package
        )

    @cached_method
    def _before(self) -> Sequence[Fault]:
        files = {name: package.file for name, package in self._installed.items()}
        report = self._names.check(files, self._requires_before(), self._top_level(), self._installed)
        return *report.faults, *report.warnings

    @cached_method
    def _requires_before(self) -> _Requires:
        metadata = {name: package.metadata for name, package in self._installed.items()}
        return certain_requires(metadata, metadata, self._markers)

    @cached_method
    def _top_level(self) -> set[str]:
        return top_level(self._requires_before())
