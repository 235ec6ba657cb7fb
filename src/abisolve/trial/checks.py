"""The checks of a trial: import each package of an environment, load its shared objects, and run the user's code."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from abisolve.facts.extract.code_hints import CodeHints
from abisolve.facts.extract.main_modules import main_modules, module_name
from abisolve.model.faults import LinkReport
from abisolve.model.object_names import basename, is_named
from abisolve.model.trial_results import Failure, TrialResult
from abisolve.packages.session import Session
from abisolve.solve.checking.installed_environment import InstalledEnvironment
from abisolve.targets.environment_folders import prefix_of
from abisolve.trial import child_process
from abisolve.trial.child_process import ImportJob, ImportOutcome
from abisolve.trial.child_script import real_path
from abisolve.trial.failures import FailureReader
from abisolve.trial.import_orders import Import, ImportConflict, ImportOrders

SECONDS_PER_LOAD = 120


class Checks(NamedTuple):
    """What a trial does."""

    # Packages with native code are always imported, and these too. None means all that no other package requires.
    requested: tuple[str, ...] | None = None
    smoke: str | None = None  # the user's Python code
    seconds: int = SECONDS_PER_LOAD
    only: tuple[str, ...] | None = None  # if set, no other packages are checked; "" stands for the smoke line
    objects: bool = True  # whether each shared object is loaded too, and the packages are imported together


class Checker:
    """Runs the checks in one environment.

    `python` is the absolute path of its interpreter, `report` is what the loader model predicts for it, and `scratch`
    is a folder for the child processes.
    """

    def __init__(
        self, session: Session, installed: InstalledEnvironment, python: str, report: LinkReport, scratch: Path
    ) -> None:
        self._session, self._python, self._report, self._scratch = session, python, report, scratch
        self._installed, self._environment = installed, installed.environment
        self._site = Path(installed.site or prefix_of(python)).as_posix()
        self._reader = FailureReader(installed, self._site, prefix_of(python).as_posix())
        judged = (entry for entry in report.objects if not entry.optional and entry.verdict != "unknown")
        self._verdicts = {self._place(entry.path): entry for entry in judged}

    def _place(self, path: str) -> str:
        """Where a path of a package really is, with forward slashes. The loader's model may have another place."""
        return posixpath.normpath(f"{self._site}/{path}")

    def run(self, checks: Checks) -> TrialResult:
        """Import and load each package in a separate process, run the smoke line, and import the packages together."""
        requested: Collection[str] | None = checks.requested
        if requested is None:
            requested = set(self._installed.on_disk).difference(*self._environment.requires.values())
        run = partial(child_process.run, self._python, checks.seconds, self._scratch)
        jobs, task = list(self._jobs(checks, requested)), "loading" if checks.objects else "importing"
        results: list[ImportOutcome] = []
        imports: list[Import] = []
        for done, job in enumerate(jobs):
            self._session.report(task, done, len(jobs) + 1)
            for outcome in run(job):
                results.append(outcome)
                module = outcome.subject if outcome.subject in job.modules else outcome.module
                if module and not outcome.error:
                    imports.append(Import(job.package, module, module in job.modules, job.first, outcome.mapped))
        self._session.report(task, len(jobs), len(jobs) + 1)
        conflicts = list(ImportOrders(run).conflicts(imports, requested)) if checks.objects else []
        self._session.report(task, 1, 1)
        return self._result(results, conflicts)

    def _result(self, results: Sequence[ImportOutcome], conflicts: Sequence[ImportConflict]) -> TrialResult:
        passed = [outcome for outcome in results if not outcome.error]
        mapped = {path for outcome in passed for path in outcome.mapped}
        imported = {outcome.package for outcome in passed if outcome.package and "/" not in outcome.subject}
        conflicting = {conflict.failing.package for conflict in conflicts}
        loaded, failures, alarms = 0, [], []
        for outcome in results:
            entry = self._verdicts.get(outcome.subject)
            if outcome.error and not self._was_loaded_indirectly(outcome, mapped):
                failures.append(self._failure(outcome, outcome.package in imported))
            elif entry:
                loaded += 1
                # A toolkit on this machine is left out of a lock's verdicts on purpose.
                rules = map(self._environment.rules.library, entry.missing_libraries)
                is_explained = outcome.package in conflicting or any(rule and rule.toolkit for rule in rules)
                if entry.verdict == "fails" and not is_explained:
                    alarms.append((outcome.package, entry.path))
        failures += map(self._failure_of_conflict, conflicts)
        libraries = sorted({path for outcome in results for path in (*outcome.mapped, *outcome.opened)})
        return TrialResult(tuple(sorted(imported)), loaded, tuple(failures), tuple(alarms), tuple(libraries))

    def _jobs(self, checks: Checks, requested: Collection[str]) -> Iterator[ImportJob]:
        for name, package in self._installed.on_disk.items():
            is_wanted = name in requested or bool(package.listing.objects)
            if is_wanted and (checks.only is None or name in checks.only):
                job = self._job(name, checks.objects)
                if job.modules or job.objects:
                    yield job
        if checks.smoke and (checks.only is None or "" in checks.only):
            yield ImportJob("", code=checks.smoke)

    def _job(self, name: str, with_objects: bool) -> ImportJob:
        environment, package = self._environment, self._installed.on_disk[name]
        earlier = self._installed.planner.imported_before(package) if package.listing.objects else []
        first = [module for other in earlier for module in self._main_modules(other)]
        job = ImportJob(name, first, self._main_modules(name))
        objects = {place: entry.path for place, entry in self._verdicts.items() if entry.distribution == name}
        if not (with_objects and objects):
            return job
        modules = set(environment.roles(package).modules)
        names = package.fact(CodeHints).names if package.listing.has_python else ()
        owners = (package, *environment.native_dependencies(package))
        paths = (path for owner in owners for path in owner.listing.objects)
        return job._replace(
            objects=[(place, module_name(path) if path in modules else None) for place, path in objects.items()],
            named={basename(path): self._place(path) for path in paths if is_named(path, names)},
            libraries={basename(place): place for place in self._verdicts},
        )

    def _main_modules(self, name: str) -> Sequence[str]:
        """The modules that a user would import. A shared object counts only if it is an extension module."""
        package = self._installed.on_disk[name]
        paths = [path for path in package.file_sizes() if not path.startswith("../")]
        modules = set(self._environment.roles(package).modules) if package.listing.objects else set()
        return main_modules(name, (path for path in paths if path.endswith(".py") or path in modules))

    def _was_loaded_indirectly(self, outcome: ImportOutcome, mapped: Collection[str]) -> bool:
        """Whether a library that fails to load by itself did load as a dependency of another object."""
        entry = self._verdicts.get(outcome.subject)
        if entry is None or real_path(outcome.subject) not in mapped:
            return False
        return entry.path not in self._environment.roles(self._installed.packages[outcome.package]).modules

    def _failure(self, outcome: ImportOutcome, is_imported: bool) -> Failure:
        """A failed outcome, with its prediction. `is_imported` says that a main module of its package did import."""
        entry = self._verdicts.get(outcome.subject)
        of_package = [verdict for verdict in self._verdicts.values() if verdict.distribution == outcome.package]
        missing = [name for verdict in ([entry] if entry else of_package) for name in verdict.missing_libraries]
        failure = self._reader.failure(outcome, entry.path if entry else outcome.subject, missing)
        if entry:
            roles = self._environment.roles(self._installed.packages[outcome.package])
            predicted = "fails" if any(fault.root == entry.path for fault in self._report.faults) else entry.verdict
            # If importing the package loads no native code, users import its extension modules directly.
            is_main = entry.path in roles.modules and roles.import_role(entry.path) == "standalone"
            return failure._replace(predicted=predicted, is_object=True, is_side_module=is_imported and not is_main)
        expected = {fault.package for fault in self._report.faults if fault.basis != "gpu"}
        expected |= {need.package for need in self._report.system if not need.present}
        return failure._replace(
            predicted="fails" if failure.is_abi and expected.intersection(failure.traceback[:1]) else "links",
            want=failure.want or ("optional" if failure.absent and is_imported else None),
        )

    def _failure_of_conflict(self, conflict: ImportConflict) -> Failure:
        failure = self._failure(conflict.outcome._replace(subject=conflict.failing.module), is_imported=False)
        before = tuple((earlier.package, earlier.module) for earlier in conflict.before)
        return failure._replace(
            want=conflict.outcome.want or ("order" if conflict.is_avoidable else None),
            is_side_module=not conflict.failing.is_main,
            named=tuple(dict.fromkeys([*(package for package, _ in reversed(before)), *failure.named])),
            imported_before=before,
        )
