"""Trials of one set of files after another, in one throw-away environment."""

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
from abisolve.model.trial_results import Observation
from abisolve.packages.session import Session
from abisolve.resolve.guide import reachable
from abisolve.solve.on_top.installed_environment import InstalledEnvironment
from abisolve.trial.overlay import Overlay
from abisolve.trial.result_cache import ResultCache
from abisolve.trial.scratch_environment import ScratchEnvironment
from abisolve.trial.verification import Checks, Examiner
from abisolve.util.processes import scratch_folder


@contextmanager
def open_bench(
    session: Session, sources: Sources, target: Target, on_top_of: Inventory | None = None
) -> Iterator["Bench"]:
    """A bench for a target that is this machine. Nothing of it is left afterwards.

    With `on_top_of`, the sets of files that are tried may include what is installed in that environment.
    """
    if on_top_of and target.host is None:
        raise InputError("--verify needs the links to be checked: it cannot be given with --no-abi, or on this system")
    if not on_top_of and (target.interpreter.executable is None or target.host is None):
        raise InputError("a lock can be verified only on its own target: name that interpreter with --python")
    python = str(target.interpreter.executable)
    with scratch_folder() as folder:
        if on_top_of:
            yield _OverlayBench(session, target, Overlay(session, python, folder, sources, on_top_of))
        else:
            environment = ScratchEnvironment(session, python, folder, sources)
            yield Bench(session, target, environment, ResultCache(session, target, folder))


class Bench:
    """Installs sets of files and runs their code. Nothing is installed for as long as the cache has the answers."""

    def __init__(
        self, session: Session, target: Target, environment: ScratchEnvironment, cache: ResultCache | None
    ) -> None:
        self.target = target
        self.may_replay = not session.http.settings.refresh  # whether cached results are used
        self.has_replayed = False
        self._session = session
        self._environment = environment
        self._cache = cache
        self._installed: tuple[frozenset[PackageFile], Examiner] | None = None
        self._seen: dict[object, Observation] = {}  # in this run, with the whole text of each error

    def run(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> Observation:
        """Install these files, and really run the checks."""
        if self._installed is None or self._installed[0] != frozenset(files):
            self._installed, environment = None, self._environment
            installed = InstalledEnvironment(self._session, replace(self.target, interpreter=environment.hold(files)))
            examiner = Examiner(self._session, installed, environment.python, predicted, environment.folder)
            self._installed = frozenset(files), examiner
        return self._installed[1].observe(checks)

    def observe(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> Observation:
        """As `run`, unless the result is known."""
        trial, cache = (frozenset(files), checks), self._cache
        if trial not in self._seen:
            key = cache.key(files, predicted, checks) if cache else None
            if cache and key and self.may_replay and (found := cache.get(key)):
                self.has_replayed = True
                return found
            self._seen[trial] = self.run(files, predicted, checks)
            if cache and key:
                cache.put(key, self._seen[trial])
        return self._seen[trial]


class _OverlayBench(Bench):
    """Tries the installed packages that a change touches. What failed before, and was not asked for, does not count."""

    def __init__(self, session: Session, target: Target, overlay: Overlay) -> None:
        super().__init__(session, target, overlay, cache=None)  # what is installed has no hash
        self._inventory = overlay.inventory
        self._failed_before: dict[str, set[str]] = {}  # by package, the modules and objects

    def observe(self, files: Collection[PackageFile], predicted: LinkReport, checks: Checks) -> Observation:
        changed = {file.name for file in files if not is_installed(file)}
        bystanders = self._dependents(changed) - changed - set(checks.requested or ())
        requested = tuple(sorted({*(checks.requested or ()), *bystanders}))
        touched = tuple(sorted({"", *requested, *changed}))
        checks = checks._replace(requested=requested, only=touched if checks.only is None else checks.only)
        # The objects of a source folder are not at the paths that the verdicts give.
        elsewhere = {name for name, package in self._inventory.packages.items() if package.located} - changed
        predicted = predicted._replace(objects=tuple(o for o in predicted.objects if o.distribution not in elsewhere))
        found = super().observe(files, predicted, checks)
        self._try_as_before({failure.package for failure in found.failures} & bystanders, predicted)
        new = (
            f for f in found.failures if not (f.package in bystanders and f.subject in self._failed_before[f.package])
        )
        return found._replace(failures=tuple(new))

    def _dependents(self, changed: Collection[str]) -> set[str]:
        """The installed packages that require one of these, at any depth."""
        users: dict[str, list[str]] = {}
        for name, package in self._inventory.packages.items():
            for need in requirements_of(package.metadata, (), self.target.markers):
                users.setdefault(need.name, []).append(name)
        return reachable(changed, users)

    def _try_as_before(self, names: Collection[str], predicted: LinkReport) -> None:
        """Learn what of these packages fails in the environment as it is."""
        if fresh := tuple(sorted(set(names) - self._failed_before.keys())):
            files = [package.file for package in self._inventory.packages.values()]
            failures = self.run(files, predicted, Checks(requested=fresh, only=fresh)).failures
            self._failed_before |= {name: {one.subject for one in failures if one.package == name} for name in fresh}
