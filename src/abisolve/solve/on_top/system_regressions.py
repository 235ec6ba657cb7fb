"""Packages that work now, and that a change would break by needing a library which the system lacks.

A lock only lists such a library as a system requirement. An install knows that it is absent, so there it is a fault.
"""

from collections.abc import Iterator, Mapping, Sequence

from abisolve.environment.inventory import Inventory
from abisolve.model.faults import Fault, LinkReport, SystemRequirement
from abisolve.model.files import PackageFile
from abisolve.model.installation import Installed, is_installed
from abisolve.model.object_names import module_path, module_tag, stem
from abisolve.solve.linking.linker import Linker
from abisolve.util.graphs import reachable
from abisolve.util.grouping import unique


class SystemRegressions:
    """Compares the report on each solution with the one on the environment `before` it."""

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
                if all(is_installed(files[other]) for other in involved):
                    replaced = (other for other in self._installed if other in files and not is_installed(files[other]))
                    involved = unique([*involved, *replaced])
                cause = Installed.NEW_SYSTEM_LIBRARY(soname=need.soname, working=str(self._installed[user].file))
                if not all(is_installed(files[other]) for other in involved):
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
