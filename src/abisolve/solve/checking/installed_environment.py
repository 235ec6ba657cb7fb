"""Check the environment of the target's interpreter, as it is on disk."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from abisolve.environment.install.environment_lock import finish_installs
from abisolve.environment.inventory import Inventory
from abisolve.environment.site_packages import main_site
from abisolve.index.sources import Sources
from abisolve.link.analysis.gpu.runnable import gpu_faults
from abisolve.link.analysis.import_plans import Planner
from abisolve.link.analysis.judge import judge
from abisolve.link.analysis.package_set import Environment, LinkContext
from abisolve.model.errors import UncheckableError
from abisolve.model.faults import Assessment, ImportRole, LinkReport
from abisolve.model.package import Package
from abisolve.model.package_file import PackageFile
from abisolve.model.package_views import Views
from abisolve.model.target import Target
from abisolve.packages.repository import is_pure, open_repository, package_of
from abisolve.packages.session import Session
from abisolve.solve.checking.existing_packages import assess_existing
from abisolve.solve.checking.installed_names import InstalledNames
from abisolve.solve.linking.dependencies import certain_requires, requires_among
from abisolve.solve.linking.linker import unchecked
from abisolve.solve.linking.python_names import NameJudge
from abisolve.solve.linking.verdict_cache import VerdictCache
from abisolve.targets.hosts import machine_host


class InstalledEnvironment:
    """The installed packages, perhaps with some files that an installer is about to put over them."""

    def __init__(
        self, session: Session, target: Target, added: Iterable[PackageFile] = (), part: Inventory | None = None
    ) -> None:
        """With a `part` of its inventory, the other packages are not judged."""
        python = target.interpreter
        if target.unchecked:
            raise UncheckableError(target.unchecked)
        finish_installs(python.prefix, python.sites)
        coming = {file.name: file for file in added}
        self.inventory = part or Inventory(python, session.disk)
        found, unknown = self.inventory.recorded
        self.on_disk = {package.name: package for package in found if package.name not in coming}
        wheels = {name: package_of(session, file) for name, file in coming.items() if file.is_wheel}
        views = Views(python.platform)
        packages: dict[str, Package] = {**self.on_disk, **wheels}
        self.packages = {name: views.of(package) for name, package in packages.items()}
        self.versions = {name: package.version for name, package in self.on_disk.items()}
        self.versions |= {name: file.release for name, file in coming.items()}
        self._metadata = {name: view.metadata for name, view in self.packages.items() if not view.listing.is_conda}
        requires = requires_among(self._metadata, self.packages, python.markers)
        requires |= {name: package.depends or [] for name, package in self.on_disk.items() if package.is_conda}
        self.site = main_site(python.sites)
        # It runs on this very machine, so a GPU toolkit that is here counts.
        host = machine_host(python, session.disk, target.rules, site_packages=self.site)
        self._target = replace(target.with_backend(None), host=host)
        self.environment = Environment(LinkContext(self._target), list(self.packages.values()), requires)
        self.planner = Planner(self.environment)
        self._session = session
        self._files = {name: package.file for name, package in self.inventory.packages.items()} | coming
        self._unknown = (*unknown, *unchecked(coming.values(), partial(is_pure, session)))

    def assess(self, sources: Sources, everything: bool = False) -> Assessment:
        """Judge it. With `everything`, objects that nothing loads get a verdict too.

        The `sources` are asked only about a Python name that seems to be gone, and need not answer.
        """
        environment, target = self.environment, self._target
        report = judge(environment.context, list(self.packages.values()), environment.requires, everything=everything)
        if target.gpu and target.gpu.is_known:
            report = report.with_faults(gpu_faults(environment, report.on_gpu, target.gpu))
        if sources.settings.timeout is None and all(file.is_installed for file in self._files.values()):
            self._session.http.spare_waits()
        repository = open_repository(self._session, sources, target, installed=self.inventory.packages.values())
        names = NameJudge(repository, target, VerdictCache(self._session, target), ())
        report = report.with_report(self._on_python_names(names))
        # With no dates there is nothing to guess from.
        warnings = tuple(fault for fault in report.warnings if fault.basis != "guess")
        read = tuple(name for name, package in self.packages.items() if not package.listing.is_conda)
        report = report._replace(unknown=report.unknown + self._unknown, warnings=warnings, imports_read=read)

        def import_role(name: str, path: str) -> ImportRole:
            if path.endswith(".py") or not path:
                return names.import_role(self._files[name], path) if path else "main"
            return environment.roles(self.packages[name]).failure_role(path)

        # A package with no record is known only by its Python code.
        faulty = {name for fault in (*report.faults, *warnings) for name in fault.involved}
        versions = {name: self._files[name].release for name in faulty & self._files.keys()} | self.versions
        return assess_existing(report, target, versions, self._metadata, import_role, on_disk=self.on_disk.values())

    def _on_python_names(self, names: NameJudge) -> LinkReport:
        installed = self.inventory.packages
        metadata = {name: installed[name].metadata for name, file in self._files.items() if file.is_installed}
        requires = certain_requires(metadata | self._metadata, self._files, self._target.markers)
        return InstalledNames(names, self.inventory).check(self._files, requires)
