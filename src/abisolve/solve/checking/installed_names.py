"""Judge Python names where some packages are installed, and modules may lie about that no distribution lists."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from abisolve.environment.inventory import Inventory
from abisolve.environment.search_path import SearchPath
from abisolve.facts.extract.main_modules import module_name
from abisolve.model.faults import Fault, LinkReport
from abisolve.model.package_file import PackageFile
from abisolve.solve.linking.python_names import NameJudge


class InstalledNames:
    """A `NameJudge` whose verdicts are held against what the environment's interpreter would really import."""

    def __init__(self, judge: NameJudge, inventory: Inventory) -> None:
        self._judge, self._inventory = judge, inventory

    def check(
        self,
        files: Mapping[str, PackageFile],
        requires: Mapping[str, Sequence[str]],
        requested: Collection[str] | None = None,
        vital: Collection[str] = (),
    ) -> LinkReport:
        """As `NameJudge.check`. A project to add that is installed, but not among the `files`, is still reported."""
        installed = self._inventory.packages
        seen = {
            name: file for name, file in files.items() if not file.is_installed or installed[name].has_known_modules
        }
        report = self._judge.check(seen, {name: requires.get(name, ()) for name in files}, requested, vital)
        found = (self._confirmed(fault, files) for fault in (*report.faults, *report.warnings))
        return LinkReport().with_faults(list(filter(None, found)))

    def _confirmed(self, fault: Fault, files: Mapping[str, PackageFile]) -> Fault | None:
        """A fault without the names that another file than the judged ones may give. None if no name is left."""
        judged = {*files, fault.add} - {None}
        if self._has_stranger(module_name(fault.failing_object) or "", judged):
            return None
        lacking = [name for name in (*fault.symbols, *fault.libraries) if not self._has_stranger(name, judged)]
        if len(lacking) == len(fault.missing):
            return fault
        return fault.lacking_only(lacking) if lacking else None

    def _has_stranger(self, name: str, judged: Collection[str | None]) -> bool:
        """Whether the way to a dotted name leads through a file that none of some packages lists."""
        owners = [package for package in self._inventory.packages.values() if package.name in judged]
        return not all(
            any(package.holds(path) and _is_same(str(package.place(path)), place) for package in owners)
            for path, place in self._search_path.files_of(name)
        )

    @cached_property
    def _search_path(self) -> SearchPath:
        return SearchPath(self._inventory.python.sites)


def _is_same(path: str, other: str) -> bool:
    with suppress(OSError):
        return os.path.samefile(path, other)
    return False
