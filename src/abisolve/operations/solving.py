"""Solve the pip side of a request, for the first torch backend that allows it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from abisolve.catalog.linker import unchecked
from abisolve.catalog.repository import Repository
from abisolve.errors import NoSolutionError
from abisolve.formats.lockfile import Entry
from abisolve.formats.requirements import RequirementsFile
from abisolve.link.report import Report, is_allowed
from abisolve.operations import inputs
from abisolve.operations.findings import Findings, allowances
from abisolve.operations.workspace import Workspace
from abisolve.request import LockRequest
from abisolve.solve.problem import Pin, Problem, Solution
from abisolve.solve.solver import solve
from abisolve.sources.filenames import normal_name
from abisolve.sources.urls import at_commit


class Solved(NamedTuple):
    workspace: Workspace
    given: RequirementsFile  # the lines that apply to the target
    repository: Repository
    problem: Problem
    solution: Solution
    backend: str | None = None
    notices: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        return str(self.workspace.interpreter) + (f", torch backend {self.backend}" if self.backend else "")

    def findings(self) -> Findings:
        files, report = self.solution.selection.files, self.solution.report
        why = None if self.workspace.host else self.workspace.why_unchecked
        if why and not self.workspace.settings.no_abi:
            report = Report(unknown=unchecked(files.values(), why))
        allowed = [fault for fault in report.faults if is_allowed(fault, self.problem.allow_unlinked)]
        lost = [fault for fault in report.faults if fault not in allowed]
        return Findings(report, {name: file.release for name, file in files.items()}, (), lost, allowed, why)


def pose(
    request: LockRequest,
    workspace: Workspace,
    given: RequirementsFile,
    earlier: Mapping[str, Entry],
    backend: str | None,
) -> tuple[Repository, Problem]:
    upgraded = {normal_name(line.requirement.name) for line in inputs.upgrades(request)}
    kept = {} if request.upgrade else {name: entry for name, entry in earlier.items() if name not in upgraded}
    notes = (re.fullmatch(r"commit (\w+) of (.*)", note) for entry in kept.values() for note in entry.notes)
    commits = {note[2]: note[1] for note in notes if note}
    for line in (*given.requirements, *given.constraints, *given.overrides):
        if line.requirement.url and line.written in commits:
            line.requirement.url = at_commit(line.requirement.url, commits[line.written])
    exact = inputs.exact_versions(given.requirements + given.constraints + given.overrides)
    repository = workspace.repository(backend, exact)
    return repository, Problem(
        requirements=inputs.stated(given.requirements, repository),
        constraints=inputs.stated(given.constraints, repository),
        overrides=inputs.stated(given.overrides, repository),
        markers=workspace.interpreter.markers,
        pins={name: Pin(entry.version, frozenset(entry.hashes)) for name, entry in kept.items()},
        upgraded=upgraded,
        prereleases="--pre" in workspace.options.switches,
        allow_unlinked=allowances(request.settings.allow_unlinked),
    )


def solve_wheels(request: LockRequest, workspace: Workspace, earlier: Mapping[str, Entry]) -> Solved:
    given = inputs.for_target(inputs.gather(request, workspace), workspace.interpreter.markers)
    backends, hardware = workspace.backends()
    failures: list[tuple[str | None, NoSolutionError]] = []
    for backend in backends:
        repository, problem = pose(request, workspace, given, earlier, backend)
        try:
            solution = solve(problem, repository, workspace.linker(repository, backend))
        except NoSolutionError as error:
            failures.append((backend, error))
            continue
        passed = "".join(f"; not {name}, where {str(error).splitlines()[0]}" for name, error in failures)
        notices = (f"chose the torch backend {backend}, the best for {hardware}{passed}",) if hardware else ()
        return Solved(workspace, given, repository, problem, solution, backend, notices)
    if hardware is None:
        raise failures[0][1]
    lines = [f"{name}: {error}".replace("\n", "\n  ") for name, error in failures]
    raise NoSolutionError(
        "\n  ".join([f"no torch backend for {hardware} has a solution", *lines]),
        next((f"with {name}, {error.hint}" for name, error in failures if error.hint), None),
        [fault for _, error in failures for fault in error.faults],
        any(error.gave_up for _, error in failures),
    )
