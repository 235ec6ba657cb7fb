"""Run trials: install a set of files in a temporary environment, and run the checks there."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from abisolve.environment.inventory import Inventory
from abisolve.index.sources import Sources
from abisolve.model.errors import InputError
from abisolve.model.faults import LinkReport
from abisolve.model.files import PackageFile
from abisolve.model.installation import is_installed
from abisolve.model.requires import requirements_of
from abisolve.model.target import Target
from abisolve.model.trial_results import TrialResult
from abisolve.packages.session import Session
from abisolve.solve.checking.installed_environment import InstalledEnvironment
from abisolve.trial.checks import Checker, Checks
from abisolve.trial.overlay import Overlay
from abisolve.trial.result_cache import ResultCache
from abisolve.trial.scratch_environment import ScratchEnvironment
from abisolve.util.graphs import reachable
from abisolve.util.grouping import grouped
from abisolve.util.processes import scratch_folder


@contextmanager
def open_runner(
    session: Session, sources: Sources, target: Target, on_top_of: Inventory | None = None
) -> Iterator["TrialRunner"]:
    """A runner for a target that is this machine. Its environment is deleted afterwards.

    With `on_top_of`, the sets of files that are tried may include what is installed in that environment.
    """
    if on_top_of and target.host is None:
        raise InputError("--verify needs the links to be checked: it cannot be given with --no-abi, or on this system")
    if not on_top_of and (target.interpreter.executable is None or target.host is None):
        raise InputError("a lock can be verified only on its own target: name that interpreter with --python")
    python = str(target.interpreter.executable)
    with scratch_folder() as folder:
        if on_top_of:
            yield _OverlayRunner(session, target, Overlay(session, python, folder, sources, on_top_of))
        else:
            environment = ScratchEnvironment(session, python, folder, sources)
            yield TrialRunner(session, target, environment, ResultCache(session, target, folder))


class TrialRunner:
    """Tries one set of files after another in the same environment. Nothing is installed for a cached result."""

    def __init__(
        self, session: Session, target: Target, environment: ScratchEnvironment, cache: ResultCache | None
    ) -> None:
        self.target = target
        self.may_use_cache = not session.http.settings.refresh
        self.has_used_cache = False
        self.session = session
        self._environment = environment
        self._cache = cache
        self._installed: tuple[frozenset[PackageFile], Checker] | None = None
        self._seen: dict[object, TrialResult] = {}  # in this run, with the whole text of each error

    def run_uncached(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> TrialResult:
        """Install these files, and run the checks. `predicted` is the loader model's report on the files."""
        if self._installed is None or self._installed[0] != frozenset(files):
            self._installed, environment = None, self._environment
            installed = InstalledEnvironment(self.session, replace(self.target, interpreter=environment.sync(files)))
            checker = Checker(self.session, installed, environment.python, predicted, environment.folder)
            self._installed = frozenset(files), checker
        return self._installed[1].run(checks)

    def run(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> TrialResult:
        """As `run_uncached`, unless this run or an earlier one has the result."""
        trial, cache = (frozenset(files), checks), self._cache
        if trial not in self._seen:
            key = cache.key(files, predicted, checks) if cache else None
            if cache and key and self.may_use_cache and (found := cache.get(key)):
                self.has_used_cache = True
                return found
            self._seen[trial] = self.run_uncached(files, predicted, checks)
            if cache and key:
                cache.put(key, self._seen[trial])
        return self._seen[trial]


class _OverlayRunner(TrialRunner):
    """Tries files on top of an installed environment, and also imports the installed packages that depend on them.

    A failure of such a dependent does not count if it fails in the same place without the new files.
    """

    def __init__(self, session: Session, target: Target, overlay: Overlay) -> None:
        super().__init__(session, target, overlay, cache=None)  # what is installed has no hash
        self._inventory = overlay.inventory
        self._failed_before: dict[str, set[str]] = {}  # by package, the modules and objects

    def run(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> TrialResult:
        changed = {file.name for file in files if not is_installed(file)}
        dependents = self._dependents(changed) - changed - set(checks.requested or ())
        requested = tuple(sorted({*(checks.requested or ()), *dependents}))
        touched = tuple(sorted({"", *requested, *changed}))
        checks = checks._replace(requested=requested, only=touched if checks.only is None else checks.only)
        # The objects of a source folder are not at the paths that the verdicts give.
        elsewhere = {name for name, package in self._inventory.packages.items() if package.located} - changed
        objects = tuple(entry for entry in predicted.objects if entry.distribution not in elsewhere)
        predicted = predicted._replace(objects=objects)
        found = super().run(files, predicted, checks)
        self._try_as_before({failure.package for failure in found.failures} & dependents, predicted)
        old = {(name, subject) for name in dependents for subject in self._failed_before.get(name, ())}
        return found._replace(failures=tuple(failure for failure in found.failures if failure.where not in old))

    def _dependents(self, changed: Collection[str]) -> set[str]:
        """The installed packages that require one of these, at any depth."""
        users = grouped(
            (need.name, name)
            for name, package in self._inventory.packages.items()
            for need in requirements_of(package.metadata, (), self.target.markers)
        )
        return reachable(changed, users)

    def _try_as_before(self, names: Collection[str], predicted: LinkReport) -> None:
        """Find out which modules and objects of these packages fail in the unchanged environment."""
        if fresh := tuple(sorted(set(names) - self._failed_before.keys())):
            files = [package.file for package in self._inventory.packages.values()]
            failures = self.run_uncached(files, predicted, Checks(requested=fresh, only=fresh)).failures
            self._failed_before |= {name: {one.subject for one in failures if one.package == name} for name in fresh}
