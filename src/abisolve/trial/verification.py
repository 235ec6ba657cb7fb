"""Import and load the packages of one environment, and gather the outcomes into an `Observation`."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from abisolve.facts.extract.code_hints import CodeHints
from abisolve.model.faults import LinkReport
from abisolve.model.object_names import basename, is_named
from abisolve.model.trial_results import Failure, Observation
from abisolve.model.trial_results import check_smoke as check_smoke
from abisolve.packages.session import Session
from abisolve.solve.on_top.installed_environment import InstalledEnvironment
from abisolve.targets.folders import prefix_of
from abisolve.trial import outcomes
from abisolve.trial.causes import Causes
from abisolve.trial.loading import real_path
from abisolve.trial.main_modules import main_modules, module_name
from abisolve.trial.orders import Clash, Import, Orders
from abisolve.trial.outcomes import ImportJob, ImportOutcome

SECONDS_A_LOAD = 120


class Checks(NamedTuple):
    """What a trial does."""

    # The packages that are imported beside the native ones. None: each that no other package requires.
    requested: tuple[str, ...] | None = None
    smoke: str | None = None  # the user's Python code
    seconds: int = SECONDS_A_LOAD
    only: tuple[str, ...] | None = None  # the packages to keep to; the empty name stands for the smoke line
    objects: bool = True  # whether each shared object is loaded too, and the packages are imported together


class Examiner:
    """Runs the checks in one environment, as it is now.

    `python` is the absolute path of its interpreter, and `scratch` a folder for the children.
    """

    def __init__(
        self, session: Session, installed: InstalledEnvironment, python: str, report: LinkReport, scratch: Path
    ) -> None:
        self._session = session
        self._installed = installed
        self._environment = installed.environment
        self._python = python
        self._report = report
        self._scratch = scratch
        self._site = Path(installed.site or prefix_of(python)).as_posix()
        self._causes = Causes(installed, self._site, prefix_of(python).as_posix())
        self._verdicts = {
            self._place(entry.path): entry
            for entry in report.objects
            if not entry.optional and entry.verdict != "unknown"
        }

    def _place(self, path: str) -> str:
        """Where a path of a package really is, with forward slashes. The loader's model may have another place."""
        return posixpath.normpath(f"{self._site}/{path}")

    def observe(self, checks: Checks) -> Observation:
        """Run each package's imports and loads in a separate process, the smoke line, and the packages together."""
        requested: Collection[str] | None = checks.requested
        if requested is None:
            requested = set(self._installed.on_disk).difference(*self._environment.requires.values())
        is_scratch = Path(self._python).is_relative_to(self._scratch)
        run = partial(outcomes.run, self._python, seconds=checks.seconds, scratch=self._scratch, may_write=is_scratch)
        jobs, task = list(self._jobs(checks, requested)), "loading" if checks.objects else "importing"
        results: list[ImportOutcome] = []
        imports: list[Import] = []
        for done, job in enumerate(jobs):
            self._session.report(task, done, len(jobs) + 1)
            results += (found := run(job))
            imports += (
                Import(job.package, module, module in job.tops, job.first, one.mapped)
                for one in found
                if not one.error and (module := one.subject if one.subject in job.tops else one.module)
            )
        self._session.report(task, len(jobs), len(jobs) + 1)
        clashes = list(Orders(run).clashes(imports, requested)) if checks.objects else []
        self._session.report(task, 1, 1)
        return self._observation(results, clashes)

    def _observation(self, results: Sequence[ImportOutcome], clashes: Sequence[Clash]) -> Observation:
        mapped = {path for outcome in results if not outcome.error for path in outcome.mapped}
        imported = {one.package for one in results if one.package and not one.error and "/" not in one.subject}
        clashing = {clash.failing.package for clash in clashes}
        loaded, failures, alarms = 0, [], []
        for outcome in results:
            entry = self._verdicts.get(outcome.subject)
            if outcome.error and not self._came_with_another(outcome, mapped):
                failures.append(self._failure(outcome, outcome.package in imported))
            elif entry:
                loaded += 1
                # A toolkit on this machine is left out of a lock's verdicts on purpose.
                rules = map(self._environment.rules.library, entry.missing_libraries)
                is_explained = outcome.package in clashing or any(rule and rule.toolkit for rule in rules)
                if entry.verdict == "fails" and not is_explained:
                    alarms.append((outcome.package, entry.path))
        failures += map(self._failure_of_clash, clashes)
        libraries = sorted({path for outcome in results for path in (*outcome.mapped, *outcome.opened)})
        return Observation(tuple(sorted(imported)), loaded, tuple(failures), tuple(alarms), tuple(libraries))

    def _jobs(self, checks: Checks, requested: Collection[str]) -> Iterator[ImportJob]:
        for name, package in self._installed.on_disk.items():
            is_wanted = name in requested or bool(package.listing.objects)
            if is_wanted and (checks.only is None or name in checks.only):
                job = self._job(name, checks.objects)
                if job.tops or job.objects:
                    yield job
        if checks.smoke and (checks.only is None or "" in checks.only):
            yield ImportJob("", code=checks.smoke)

    def _job(self, name: str, with_objects: bool) -> ImportJob:
        """What to import and load for a package."""
        environment, package = self._environment, self._installed.on_disk[name]
        earlier = self._installed.planner.imported_before(package) if package.listing.objects else []
        job = ImportJob(name, [top for other in earlier for top in self._tops(other)], self._tops(name))
        objects = {place: entry.path for place, entry in self._verdicts.items() if entry.distribution == name}
        if not (with_objects and objects):
            return job
        modules = set(environment.roles(package).modules)
        names = package.fact(CodeHints).names if package.listing.has_python else ()
        paths = (path for one in (package, *environment.native_dependencies(package)) for path in one.listing.objects)
        return job._replace(
            objects=[(place, module_name(path) if path in modules else None) for place, path in objects.items()],
            named={basename(path): self._place(path) for path in paths if is_named(path, names)},
            libraries={basename(place): place for place in self._verdicts},
        )

    def _tops(self, name: str) -> Sequence[str]:
        """What a user would import of a package. One with no Python code may hold libraries that are not modules."""
        package = self._installed.on_disk[name]
        paths = [path for path in package.file_sizes() if not path.startswith("../")]
        modules = set(self._environment.roles(package).modules) if package.listing.objects else set()
        return main_modules(name, (path for path in paths if path.endswith(".py") or path in modules))

    def _came_with_another(self, outcome: ImportOutcome, mapped: Collection[str]) -> bool:
        """Whether a library that does not load alone came in with something that needs it, and so is sound."""
        entry = self._verdicts.get(outcome.subject)
        if entry is None or real_path(outcome.subject) not in mapped:
            return False
        return entry.path not in self._environment.roles(self._installed.packages[outcome.package]).modules

    def _failure(self, outcome: ImportOutcome, is_imported: bool) -> Failure:
        """`is_imported` says that a top-level module of the same package did import."""
        entry = self._verdicts.get(outcome.subject)
        of_package = [verdict for verdict in self._verdicts.values() if verdict.distribution == outcome.package]
        missing = [name for verdict in ([entry] if entry else of_package) for name in verdict.missing_libraries]
        failure = self._causes.failure(outcome, entry.path if entry else outcome.subject, missing)
        if entry:
            roles = self._environment.roles(self._installed.packages[outcome.package])
            is_faulty = any(fault.root == entry.path for fault in self._report.faults)
            # Where the import loads nothing native, the modules are the point of the package.
            is_point = entry.path in roles.modules and roles.import_role(entry.path) == "standalone"
            return failure._replace(
                predicted="fails" if is_faulty else entry.verdict, is_object=True, is_side=is_imported and not is_point
            )
        expected = {fault.package for fault in self._report.faults if fault.basis != "gpu"}
        expected |= {need.package for need in self._report.system if not need.present}
        return failure._replace(
            predicted="fails" if failure.is_abi and expected.intersection(failure.trail[:1]) else "links",
            want=failure.want or ("optional" if failure.absent and is_imported else None),
        )

    def _failure_of_clash(self, clash: Clash) -> Failure:
        failure = self._failure(clash.outcome._replace(subject=clash.failing.module), is_imported=False)
        after = tuple((one.package, one.module) for one in clash.before)
        return failure._replace(
            want=clash.outcome.want or ("order" if clash.is_avoidable else None),
            is_side=not clash.failing.is_main,
            named=tuple(dict.fromkeys([*(package for package, _ in reversed(after)), *failure.named])),
            after=after,
        )
