"""The strategy for a package that cannot be imported for want of a GPU toolkit's library.

Such a library is left to the machine, which may have a toolkit. But where the lock has a CUDA of its own, or `--strict`
would refuse, it is better to add the wheel that has the library, or else to take a release that does without it.
So it is for a stated GPU, where a package will open a newer CUDA than the wheels of jax or TensorFlow have.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from abisolve.model.errors import InputError, Refusal
from abisolve.model.faults import Fault, LinkReport, SystemRequirement
from abisolve.model.object_names import module_path
from abisolve.model.package_file import PackageFile
from abisolve.solve.limits import Limits, release_of
from abisolve.solve.linking.linker import Linker
from abisolve.solve.linking.other_releases import ReleaseHistory
from abisolve.solve.solver import Solved, WheelSolver

_EARLIER_RELEASES = 8  # every release of cupy-cuda12x needs CUDA 12, and each one that is tried costs a read
_Files = Mapping[str, PackageFile]
_Requires = Mapping[str, Sequence[str]]


class ToolkitSolver(WheelSolver):
    """A `WheelSolver` that solves again for each package that waits for a toolkit's library."""

    def solve(self, limits: Limits, hints: bool = False, linker: Linker | None = None) -> Solved | Refusal:
        solved = super().solve(limits, hints, linker)
        if isinstance(solved, Refusal):
            return solved
        met: list[str] = []
        for name, may_move in _waiting(solved).items():
            narrower = _near(solved, name, limits, may_move) if name in solved.files else limits
            try:
                outcome = super().solve(narrower, linker=cast(Linker, _InsistingLinker(solved, [*met, name])))
            except InputError:  # it came to an old sdist whose metadata cannot be built
                continue
            if isinstance(outcome, Solved) and _is_no_worse(outcome, solved, name):
                solved, limits, met = outcome._replace(linker=solved.linker), narrower, [*met, name]
        return solved


def _frameworks(solved: Solved) -> list[str]:
    return [name for name in solved.files if solved.target.rules.package(name).brings]


def _waiting(solved: Solved) -> dict[str, bool]:
    """The new wheels that wait for a toolkit's library, each with whether that is worth an earlier release."""
    rules, files, linker, report = solved.target.rules, solved.files, solved.linker, solved.assessment.report
    found = {}
    lacking = (need for need in report.system if not need.present and rules.is_toolkit(need.soname))
    for file in dict.fromkeys(files[need.package] for need in lacking if need.package in files):
        is_toolkit = file.name in rules.toolkit_projects or rules.package(file.name).brings
        if linker and file.is_wheel and not file.is_installed and not is_toolkit:
            if solved.inputs.request.settings.strict:
                found[file.name] = bool(_ending_import(linker, file, report))
            elif _has_toolkit(solved, linker) and _ending_import(linker, file, report):
                found[file.name] = True
    return found | {clash.package: True for clash in _clashes(solved, report) if not files[clash.package].is_installed}


def _has_toolkit(solved: Solved, linker: Linker) -> bool:
    """Whether a lock has some of a toolkit, in wheels of its own or inside the framework."""
    if not solved.target.rules.toolkit_projects.isdisjoint(solved.files):
        return True
    environment = linker.environment(map(solved.files.__getitem__, _frameworks(solved)), {})
    return any(environment.build(framework).kind != "cpu" for framework in environment.frameworks)


def _ending_import(linker: Linker, file: PackageFile, report: LinkReport) -> set[str]:
    """The objects of a file that lack a library, and without which its import cannot finish.

    cupy's import may reach a module for each of a dozen libraries, and loads none of them until it is used.
    """
    from abisolve.facts.extract.main_import import MainImport  # keeps the extractors out of a warm run

    package = linker.package(file)
    entries = (entry for entry in report.objects if entry.distribution == file.name and not entry.optional)
    failing = {entry.path for entry in entries if entry.missing_libraries}
    main = {path for path in failing if linker.import_role(file, path) == "main"}
    if not main or failing.issuperset(linker.environment([file], {}).roles(package).modules):
        return main
    return {path for path in main if module_path(path) in package.fact(MainImport).certain}


def _clashes(solved: Solved, report: LinkReport) -> list[Fault]:
    """For a stated GPU, the warnings of packages that will want a newer CUDA than the toolkit's wheels are of."""
    return [w for w in report.warnings if w.behind not in (None, w.package)] if solved.target.is_for_cuda else []


def _near(solved: Solved, name: str, limits: Limits, may_move: bool) -> Limits:
    """Limits under which the framework stays, and a package goes back a few releases at most.

    A pin of an earlier lock stays too, unless `--strict` would refuse it.
    """
    version, pin = solved.files[name].version, solved.problem.pins.get(name)
    is_kept = pin and pin.version == version and not solved.inputs.request.settings.strict
    earlier = (
        [] if is_kept or not may_move else [other for other in solved.repository.versions(name) if other < version]
    )
    releases = {other: frozenset([release_of(solved.files[other].version)]) for other in _frameworks(solved)}
    near = frozenset(map(release_of, [version, *earlier[:_EARLIER_RELEASES]]))
    releases[name] = near & limits.releases.get(name, near)
    return limits._replace(releases={**limits.releases, **releases}, earlier=solved.files)


def _is_no_worse(new: Solved, old: Solved, name: str) -> bool:
    """Whether a package keeps its modules and its kernels, and does not merely put off its need until its first use."""
    assert old.linker is not None
    if not (name in new.files and name in old.files) or len(new.assessment.lost) > len(old.assessment.lost):
        return False
    before, after = old.files[name], new.files[name]
    if new.assessment.errors or (old.linker.has_kernels(before) and not old.linker.has_kernels(after)):
        return False
    clashes = (warning for warning in new.assessment.report.warnings if len(warning.involved) > 1)
    return before == after or old.inputs.request.settings.strict or all(clash.package != name for clash in clashes)


class _InsistingLinker:
    """A solution's linker, for which it is also a fault that certain packages wait for a toolkit's library."""

    def __init__(self, solved: Solved, names: Sequence[str]) -> None:
        assert solved.linker is not None
        self._solved, self._linker, self._names = solved, solved.linker, names

    def __getattr__(self, name: str) -> Any:
        return getattr(self._linker, name)

    def check(self, files: _Files, requires: _Requires, everything: bool = False) -> LinkReport:
        report = self._linker.check(files, requires, everything)
        return report.with_faults(list(self._faults(report, files, requires)))

    def _faults(self, report: LinkReport, files: _Files, requires: _Requires) -> Iterator[Fault]:
        """A fault for each clash, and each library that an import lacks or, under `--strict`, that any module does."""
        rules, is_strict = self._solved.target.rules, self._solved.inputs.request.settings.strict
        for clash in _clashes(self._solved, report):
            if clash.package in self._names:
                yield clash._replace(root="", involved=(clash.package,), condition=None, behind=None, is_warning=False)
        frameworks = tuple(name for name in _frameworks(self._solved)[:1] if name in files)
        for need in report.system:
            name, soname, rule = need.package, need.soname, rules.library(need.soname)
            if need.present or name not in self._names or not (rule and rule.toolkit):
                continue
            failing = (entry for entry in report.objects if soname in entry.missing_libraries and not entry.optional)
            paths = [entry.path for entry in failing if entry.distribution == name]
            ending = _ending_import(self._linker, files[name], report)
            if path := next((path for path in paths if is_strict or path in ending), None):
                build = self._linker.environment([], {}).build_of(self._linker.package(files[name]), [path])
                project = (
                    rule.project_for(build.major) if rule.projects and files.keys().isdisjoint(rule.projects) else None
                )
                add = project if project and self._would_help(need, project, files, requires) else None
                yield Fault(
                    name, "", path, (name, *frameworks), frameworks, libraries=(soname,), add=add, certain=False
                )

    def _would_help(self, need: SystemRequirement, project: str, files: _Files, requires: _Requires) -> bool:
        """Whether the loader would find a library in the newest release of a project."""
        if (added := ReleaseHistory(self._solved.repository, files).newest(project)) is None:
            return False
        more = {**requires, need.package: [*requires[need.package], project], project: []}
        return need not in self._linker.check({**files, project: added.file}, more).system
