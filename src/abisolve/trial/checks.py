"""The checks of a trial: import each package of an environment, load its shared objects, and run the user's code."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event
from typing import NamedTuple, Self, TypeVar

from abisolve.data.project_names import INSTALLERS
from abisolve.facts.extract.code_hints import CodeHints
from abisolve.facts.extract.main_modules import main_modules, module_name
from abisolve.link.names.unmet import is_named_like
from abisolve.model.faults import LinkReport
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.lock import Asked
from abisolve.model.object_names import basename, is_named
from abisolve.model.trial_results import SMOKE, Failure, TrialResult, error_summary
from abisolve.model.user_code import UserCode
from abisolve.packages.session import Session
from abisolve.solve.checking.installed_environment import InstalledEnvironment
from abisolve.solve.linking.dependencies import certain_requires, top_level
from abisolve.solve.solver import Solved
from abisolve.targets.environment_folders import prefix_of
from abisolve.trial.child_process import Children, ImportJob, ImportOutcome, trial_variables
from abisolve.trial.child_script import real_path
from abisolve.trial.failures import FailureReader
from abisolve.trial.import_orders import Import, ImportConflict, ImportOrders
from abisolve.trial.public_modules import PublicModules
from abisolve.util.graphs import reachable

SECONDS_PER_LOAD = 120
_SHARE_OF_A_PUBLIC_MODULE = 4  # it gets a quarter of that time, since some wait for ever
_MAX_CHILDREN = 4

T = TypeVar("T")


class Checks(NamedTuple):
    """What a trial does."""

    # Packages with native code are always imported, and these too, with their scripts and public modules.
    requested: tuple[str, ...] = ()
    smoke: str | None = None  # the user's Python code
    seconds: int = SECONDS_PER_LOAD
    only: tuple[str, ...] | None = None  # if set, no other packages are checked; "" stands for the smoke line
    objects: bool = True  # whether each shared object is loaded too, and the packages are imported together
    modules: tuple[str, ...] | None = None  # if set, no other public modules and entry points are tried
    extras: tuple[tuple[str, str], ...] = ()  # each a requested package, and an extra of it
    with_top_level: bool = False  # whether the packages that no other requires count as requested
    own_folders: tuple[str, ...] = ()  # where the smoke line finds the modules of `--code`
    own_digest: str = ""  # of those modules, since a cached result rests on them

    @classmethod
    def of_request(cls, solved: Solved, smoke: str | None) -> Self:
        """The whole trial of a solution."""
        needs = (line.requirement for line in solved.problem.requirements)
        asked = [Asked("", normal_name(need.name), need.extras) for need in needs]
        if solved.conda and (file := solved.inputs.environment_file):
            names = (solved.conda.prefix.names.get(spec.name) for spec in file.specs)
            asked += [Asked("", name) for name in names if name and name not in INSTALLERS]
        return cls(smoke=smoke).asking(asked).with_code(solved.target.code)

    def with_code(self, code: UserCode) -> Self:
        """The same checks, with a smoke line that can import the user's own modules."""
        if not (self.smoke and code):
            return self
        paths = (Path(path).absolute() for path in code.sources if path not in code.auxiliary)
        roots = {next((at for at in path.parents if not (at / "__init__.py").exists()), path.parent) for path in paths}
        folders = sorted(map(str, roots | {Path.cwd()}), key=lambda folder: (len(folder), folder))
        return self._replace(own_folders=tuple(folders), own_digest=code.digest)

    def asking(self, asked: Iterable[Asked]) -> Self:
        """The same checks, with those packages as the requested ones that the user has asked for."""
        wanted = [item for item in asked if not item.by]
        extras = sorted({(item.name, extra) for item in wanted for extra in item.extras})
        return self._replace(requested=tuple(sorted({item.name for item in wanted})), extras=tuple(extras))


class Checker:
    """Runs the checks in one environment. No job is run twice.

    `python` is the absolute path of its interpreter, `report` is what the loader model predicts for it, and `scratch`
    is a folder for the child processes. `activation` has the variables that a conda environment sets.
    """

    def __init__(
        self,
        session: Session,
        installed: InstalledEnvironment,
        python: str,
        report: LinkReport,
        scratch: Path,
        activation: Mapping[str, str] = {},
    ) -> None:
        self._session, self._report = session, report
        self._installed, self._environment = installed, installed.environment
        self._site = Path(installed.site or prefix_of(python)).as_posix()
        self._reader = FailureReader(installed, self._site, prefix_of(python).as_posix())
        judged = (entry for entry in report.objects if not entry.optional and entry.verdict != "unknown")
        self._verdicts = {self._place(entry.path): entry for entry in judged}
        self._is_interrupted = Event()
        self._children = Children(python, scratch, {**trial_variables(), **activation}, self._stop_if_interrupted)
        self._outcomes: dict[str, list[ImportOutcome]] = {}

    def _place(self, path: str) -> str:
        """Where a path of a package really is, with forward slashes. The loader's model may have another place."""
        return posixpath.normpath(f"{self._site}/{path}")

    def run(self, checks: Checks) -> TrialResult:
        """Import and load each package in a separate process, run the smoke line, and import the packages together."""
        requested = self._requested(checks)
        run = partial(self._run, checks.seconds)
        jobs, task = list(self._jobs(checks, requested)), "loading" if checks.objects else "importing"
        results: list[ImportOutcome] = []
        imports: list[Import] = []
        for job, outcomes in zip(jobs, self._in_parallel(task, [partial(run, job) for job in jobs]), strict=True):
            results += outcomes
            for outcome in outcomes:
                module = outcome.subject if outcome.subject in job.modules else outcome.module
                if module and not outcome.error:
                    imports.append(Import(job.package, module, module in job.modules, job.first, outcome.mapped))
        result = self._result(results)
        result = result._replace(imported=tuple(sorted(result.imported, key=lambda name: name not in requested)))
        further = [partial(self._together, run, imports, requested)] if checks.objects else []
        # The failure of a main import is mended first, and that may change all the rest.
        if checks.objects or checks.modules or all(failure.want for failure in result.failures):
            surveyed = requested.intersection(result.imported) - set(INSTALLERS).difference(checks.requested)
            further += self._surveys([job for job in jobs if job.package in surveyed], checks)
        result = result.joined(*self._in_parallel("importing", further))
        # An object that fails only after another package's import was rightly said to fail.
        conflicting = {failure.package for failure in result.failures if failure.imported_before}
        return result._replace(false_alarms=tuple(one for one in result.false_alarms if one[0] not in conflicting))

    def _together(
        self, run: Callable[[ImportJob], list[ImportOutcome]], imports: Sequence[Import], requested: Collection[str]
    ) -> TrialResult:
        """What fails when modules that each import alone are imported in one process."""
        conflicts = ImportOrders(run).conflicts(imports, requested)
        return TrialResult(failures=tuple(map(self._failure_of_conflict, conflicts)))

    def _requested(self, checks: Checks) -> set[str]:
        """The requested packages. conda's `matplotlib` has no modules, and stands for `matplotlib-base`."""
        on_disk, requires = self._installed.on_disk, self._environment.requires
        found = set(checks.requested).intersection(on_disk)
        if checks.with_top_level:
            found |= top_level({name: list(requires.get(name, ())) for name in on_disk})
        for name in [name for name in found if on_disk[name].is_conda and not on_disk[name].listing.has_python]:
            found.update(other for other in requires[name] if is_named_like(other, name.removeprefix(CONDA_PREFIX)))
        return found

    def _run(self, seconds: int, job: ImportJob) -> list[ImportOutcome]:
        key = repr((seconds, job))
        if key not in self._outcomes:
            self._outcomes[key] = self._children.run(seconds, job)
        return self._outcomes[key]

    def _in_parallel(self, task: str, calls: Sequence[Callable[[], T]]) -> list[T]:
        """The results of some calls that each wait for a child. An interrupt ends all the children."""
        results: list[T] = []
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_CHILDREN)) as pool:
            try:
                for result in pool.map(lambda call: call(), calls):
                    results.append(result)
                    self._session.report(task, len(results), len(calls))
            except BaseException:
                self._is_interrupted.set()
                pool.shutdown(cancel_futures=True)
                raise
        return results

    def _stop_if_interrupted(self, output: bytes) -> None:
        if self._is_interrupted.is_set():
            raise CancelledError

    def _surveys(self, jobs: Sequence[ImportJob], checks: Checks) -> Iterator[partial[TrialResult]]:
        """The calls that try the scripts and the public modules of these jobs' packages."""
        if not jobs or checks.modules == ():
            return
        on_disk, markers = self._installed.on_disk, self._installed.inventory.python.markers
        asked = [Asked("", name, [extra]) for name, extra in checks.extras]
        requires = certain_requires({name: one.metadata for name, one in on_disk.items()}, on_disk, markers, asked)
        for name, package in on_disk.items():
            requires[name] += package.depends or ()
        for job in jobs:
            name, required = job.package, reachable([job.package], requires)
            public = PublicModules(on_disk[name], job.modules, self._extensions(name), required, markers)
            yield partial(self._survey, ImportJob(name, job.first, job.modules), public, checks)

    def _survey(self, main: ImportJob, public: PublicModules, checks: Checks) -> TrialResult:
        """Try one package's scripts and public modules in one process, and then each new kind of failure by itself."""
        subjects = [name for name in (*public.scripts, *public.modules) if name in (checks.modules or [name])]
        left_out = {name: "its import starts a program" for name in subjects if public.starts_a_program(name)}
        job = main._replace(first=(*main.first, *main.modules), is_survey=True)
        survey = job._replace(modules=[name for name in subjects if name not in left_out])
        seconds = checks.seconds // _SHARE_OF_A_PUBLIC_MODULE or 1
        outcomes = self._run(seconds, survey) if survey.modules else []
        passed, failures = [], dict[object, Failure]()
        for outcome in outcomes:
            failure, name = self._public_failure(outcome, public), outcome.subject
            kind = failure and (failure.script, failure.fingerprint)
            if failure and kind not in failures and len(outcomes) > 1:
                outcome = self._run(checks.seconds, job._replace(modules=[name]))[0]
                failure = self._public_failure(outcome, public)
            if outcome.error and not failure and checks.modules:  # it is being mended, and now fails in another way
                failure = self._reader.failure(outcome, name)._replace(is_side_module=True)
            if failure:
                failures.setdefault(kind, failure)
            elif not outcome.error:
                passed.append(name)
            elif outcome.was_stopped:
                left_out[name] = "its import uses the network, or changes the environment"
            else:
                left_out[name] = f"needs {outcome.absent}" if outcome.absent else error_summary(outcome.error)
        titles = {name: f"the script {script.names[0]}" for name, script in public.scripts.items()}
        return TrialResult(
            failures=tuple(failures.values()),
            libraries=tuple(path for outcome in outcomes for path in (*outcome.mapped, *outcome.opened)),
            scripts=tuple(name for entry in passed if entry in public.scripts for name in public.scripts[entry].names),
            modules=sum(name not in public.scripts for name in passed),
            untried_modules=public.count - len(public.modules),
            left_out=tuple((titles.get(name, name), why) for name, why in left_out.items()),
        )

    def _public_failure(self, outcome: ImportOutcome, public: PublicModules) -> Failure | None:
        """The failure of a script or a public module, with its prediction. None if there is none that counts."""
        if not outcome.error or outcome.was_stopped:
            return None
        failure = self._reader.failure(outcome, outcome.subject)
        if any(module_name(fault.failing_object) in outcome.frames[:1] for fault in self._report.faults):
            failure = failure._replace(predicted="fails")
        return public.counted(failure, outcome, self._reader.owners(outcome.used))

    def _result(self, results: Sequence[ImportOutcome]) -> TrialResult:
        passed = [outcome for outcome in results if not outcome.error]
        mapped = {path for outcome in passed for path in outcome.mapped}
        imported = {outcome.package for outcome in passed if outcome.package and "/" not in outcome.subject}
        loaded, failures, alarms = 0, [], []
        for outcome in results:
            entry = self._verdicts.get(outcome.subject)
            if outcome.error and not self._was_loaded_indirectly(outcome, mapped):
                failures.append(self._failure(outcome, outcome.package in imported))
            elif entry:
                loaded += 1
                # A toolkit on this machine is left out of a lock's verdicts on purpose.
                rules = map(self._environment.rules.library, entry.missing_libraries)
                if entry.verdict == "fails" and not any(rule and rule.toolkit for rule in rules):
                    alarms.append((outcome.package, entry.path))
        libraries = sorted({path for outcome in results for path in (*outcome.mapped, *outcome.opened)})
        result = TrialResult(tuple(sorted(imported)), loaded, tuple(failures), tuple(alarms), tuple(libraries))
        return result._replace(has_smoke=any(outcome.subject == SMOKE for outcome in passed))

    def _jobs(self, checks: Checks, requested: Collection[str]) -> Iterator[ImportJob]:
        for name, package in self._installed.on_disk.items():
            is_wanted = name in requested or bool(package.listing.objects)
            if is_wanted and (checks.only is None or name in checks.only):
                job = self._job(name, checks.objects)
                if job.modules or job.objects:
                    yield job
        if checks.smoke and (checks.only is None or "" in checks.only):
            yield ImportJob("", code=checks.smoke, folders=checks.own_folders)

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
        modules = self._extensions(name)
        return main_modules(name, (path for path in paths if path.endswith(".py") or path in modules))

    def _extensions(self, name: str) -> Collection[str]:
        """The paths of a package's extension modules."""
        package = self._installed.on_disk[name]
        return set(self._environment.roles(package).modules) if package.listing.objects else ()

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
