"""The strategy for a package that cannot be imported for want of a GPU toolkit's library.

Such a library is left to the machine, which may have a toolkit. But where the lock has a CUDA of its own, or `--strict`
would refuse, it is better to add the wheel that has the library, or else to take a release that does without it.
"""

from collections.abc import Callable, Mapping, Sequence

from abisolve.model.errors import InputError, Refusal
from abisolve.model.faults import Fault, LinkReport, SystemRequirement
from abisolve.model.package_file import PackageFile
from abisolve.solve.limits import Limits, release_of
from abisolve.solve.linking.linker import Linker
from abisolve.solve.linking.other_releases import ReleaseHistory
from abisolve.solve.solver import Solved, WheelSolver

_EARLIER_RELEASES = 8  # every release of cupy-cuda12x needs CUDA 12, and each one that is tried costs a read


class ToolkitSolver(WheelSolver):
    """A `WheelSolver` that solves again where a package waits for a toolkit's library."""

    def solve(self, limits: Limits, hints: bool = False, linker: Linker | None = None) -> Solved | Refusal:
        solve = super().solve
        outcome = solve(limits, hints, linker)
        if isinstance(outcome, Refusal) or not outcome.assessment.system_requirements(present=False):
            return outcome
        return _with_toolkit_met(outcome, limits, lambda narrower, insisting: solve(narrower, linker=insisting))


def _with_toolkit_met(solved: Solved, limits: Limits, solve: Callable[[Limits, Linker], Solved | Refusal]) -> Solved:
    """A solution in which fewer packages wait for a toolkit's library, if there is one that is no worse otherwise."""
    rules, is_strict = solved.target.rules, solved.inputs.request.settings.strict
    if not (solved.linker and (is_strict or not rules.toolkit_projects.isdisjoint(solved.files))):
        return solved
    lacking = (need for need in solved.assessment.report.system if not need.present and rules.is_toolkit(need.soname))
    frameworks = [name for name in solved.files if rules.package(name).brings]
    met: list[str] = []
    for name in dict.fromkeys(need.package for need in lacking):
        file, pin = solved.files.get(name), solved.problem.pins.get(name)
        if not file or not file.is_wheel or file.is_installed or name in rules.toolkit_projects or name in frameworks:
            continue
        releases = {other: frozenset([release_of(solved.files[other].version)]) for other in frameworks}
        earlier = [version for version in solved.repository.versions(name) if version < file.version]
        is_kept = pin and pin.version == file.version and not is_strict
        releases[name] = frozenset(map(release_of, [file.version, *earlier[: 0 if is_kept else _EARLIER_RELEASES]]))
        if name in limits.releases:
            releases[name] &= limits.releases[name]
        narrower = limits._replace(releases={**limits.releases, **releases}, earlier=solved.files)
        try:
            outcome = solve(narrower, _InsistingLinker(solved, [*met, name]))
        except InputError:  # it came to an old sdist whose metadata cannot be built
            continue
        if not isinstance(outcome, Refusal) and _is_no_worse(outcome, solved, name):
            solved, limits, met = outcome, narrower, [*met, name]
    return solved


def _is_no_worse(new: Solved, old: Solved, name: str) -> bool:
    """Whether a package keeps its modules and its kernels, and does not merely put off its need until its first use."""
    assert new.linker is not None
    if name not in new.files or new.assessment.errors or len(new.assessment.lost) > len(old.assessment.lost):
        return False
    if new.linker.has_kernels(old.files[name]) and not new.linker.has_kernels(new.files[name]):
        return False
    clashes = (warning for warning in new.assessment.report.warnings if len(warning.involved) > 1)
    return new.inputs.request.settings.strict or not any(warning.package == name for warning in clashes)


class _InsistingLinker(Linker):
    """A linker for which it is a fault that the import of certain packages waits for a toolkit's library."""

    def __init__(self, solved: Solved, names: Sequence[str]) -> None:
        super().__init__(solved.repository, solved.target)
        self._names, self._is_strict = names, solved.inputs.request.settings.strict

    def check(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], everything: bool = False
    ) -> LinkReport:
        report, rules = super().check(files, requires, everything), self._target.rules
        faults = []
        for entry in report.objects:
            name, path = entry.distribution, entry.path
            sonames = list(filter(rules.is_toolkit, entry.missing_libraries))
            if name not in self._names or entry.optional or not sonames:
                continue
            if self._is_strict or self.import_role(files[name], path) == "main":
                environment, rule = self.environment(files.values(), requires), rules.library(sonames[0])
                assert rule is not None
                frameworks = tuple(other.name for other in environment.frameworks[:1])
                fault = Fault(name, "", path, (name, *frameworks), frameworks, libraries=(sonames[0],), certain=False)
                if rule.projects and files.keys().isdisjoint(rule.projects):
                    project = rule.project_for(environment.build_of(self.package(files[name]), [path]).major)
                    fault = fault._replace(add=project if self._would_help(fault, project, files, requires) else None)
                faults.append(fault)
        return report.with_faults(faults)

    def _would_help(
        self, fault: Fault, project: str, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]
    ) -> bool:
        """Whether the loader would find a fault's library in the newest release of a project."""
        if (added := ReleaseHistory(self._repository, files).newest(project)) is None:
            return False
        more = {**requires, fault.package: [*requires[fault.package], project], project: []}
        report = super().check({**files, project: added.file}, more)
        return SystemRequirement(fault.libraries[0], fault.package, present=False) not in report.system
