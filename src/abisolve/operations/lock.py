"""From requirements to a lock."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from abisolve.catalog.linker import unchecked
from abisolve.catalog.repository import Repository
from abisolve.errors import InputError, NoSolutionError
from abisolve.formats import lockfile
from abisolve.formats.requirements import Line, RequirementsFile, parse_line
from abisolve.formats.text import read_text, write_atomically
from abisolve.link.report import Report, is_allowed
from abisolve.operations import inputs
from abisolve.operations.findings import Findings
from abisolve.operations.pinning import Pinning
from abisolve.operations.settings import Settings, allowances
from abisolve.operations.workspace import Workspace
from abisolve.progress import ProgressCallback
from abisolve.solve.problem import Pin, Problem, Solution
from abisolve.solve.solver import solve
from abisolve.sources.filenames import normal_name


@dataclass(frozen=True, kw_only=True)
class LockRequest:
    sources: Sequence[str]
    output: Path | None = None  # its pins are kept, and it is then replaced
    constraints: Sequence[str] = ()
    upgrade: bool = False
    upgrade_packages: Sequence[str] = ()
    hashes: bool = True
    command: str | None = None  # for the header
    settings: Settings = field(default_factory=Settings)


class LockResult(NamedTuple):
    text: str
    solution: Solution
    findings: Findings
    target: str
    unchecked: str | None  # why no links were checked at all
    moves: Sequence[str]
    notices: Sequence[str]


def lock(request: LockRequest, progress: ProgressCallback | None = None) -> LockResult:
    with Workspace(request.settings, progress) as workspace:
        given = _read_sources(request, workspace)
        earlier = _read_earlier(request)
        notices: list[str] = []
        backend, repository, problem, solution = _solve_for_a_backend(request, workspace, given, earlier, notices)
        files = solution.selection.files
        why_unchecked = None if workspace.host else workspace.why_unchecked
        if why_unchecked and not request.settings.no_abi:
            solution = replace(solution, report=Report(unknown=unchecked(files.values(), why_unchecked)))
        faults = solution.report.faults
        findings = Findings(
            solution.report,
            {name: file.version for name, file in files.items()},
            lost=[fault for fault in faults if not is_allowed(fault, problem.allow_unlinked)],
            allowed=[fault for fault in faults if is_allowed(fault, problem.allow_unlinked)],
        )
        if request.settings.strict and (doubts := findings.doubts()):
            raise NoSolutionError("\n  ".join(["--strict forbids a lock that is not proved in full:", *doubts]))

        pinning = Pinning(workspace, repository, given, problem, solution, findings, earlier)
        entries = pinning.entries(request.hashes)
        target = str(workspace.interpreter) + (f", torch backend {backend}" if backend else "")
        header = [f"Locked by abisolve (lock format {lockfile.FORMAT}) for {target}."]
        header += [f"Links were not checked: {why_unchecked}."] * bool(why_unchecked)
        header += ["", f"   {request.command}", ""] * bool(request.command)
        text = lockfile.render(header, pinning.option_lines(request.output), entries)
    if request.output is not None:
        write_atomically(request.output, text.encode())
    return LockResult(text, solution, findings, target, why_unchecked, pinning.moves(), notices + pinning.notices)


def _read_sources(request: LockRequest, workspace: Workspace) -> RequirementsFile:
    output = request.output
    if output is not None:
        if any(os.path.realpath(source) == os.path.realpath(output) for source in request.sources):
            raise InputError(f"{output} is both an input and the output; name another output with -o")
        if output.is_dir() or not output.parent.is_dir():
            raise InputError(
                f"cannot write {output}: {'it is a folder' if output.is_dir() else 'its folder does not exist'}"
            )
        if output.suffix in (".toml", ".yml", ".yaml"):
            raise InputError(f"cannot write {output}: only the requirements.txt format is supported")
    reader = workspace.reader()
    for source in request.sources:
        reader.read(source)
    for source in request.constraints:
        reader.read(source, constraints=True)
    given = reader.result
    # pip would refuse to install a lock that breaks the constraints of its own configuration.
    ambient = workspace.reader()
    for source in workspace.pip.words("constraint"):
        ambient.read(source, constraints=True, place="pip's `constraint` setting")
    given.constraints += [line._replace(via="") for line in ambient.result.constraints]
    given.constraints += [line for line in _upgrades(request) if line.requirement.specifier]
    markers = workspace.interpreter.markers
    given.requirements = inputs.active(given.requirements, markers)
    given.constraints = inputs.active(given.constraints, markers)
    workspace.use_options(given.options)
    return given


def _upgrades(request: LockRequest) -> list[Line]:
    return [parse_line(text, "--upgrade-package") for text in request.upgrade_packages]


def _read_earlier(request: LockRequest) -> dict[str, lockfile.Entry]:
    if request.output is None or not request.output.is_file():
        return {}
    text = read_text(request.output)
    lockfile.check_version(text, request.output)
    return {entry.name: entry for entry in lockfile.read_entries(text)}


def _solve_for_a_backend(
    request: LockRequest,
    workspace: Workspace,
    given: RequirementsFile,
    earlier: dict[str, lockfile.Entry],
    notices: list[str],
) -> tuple[str | None, Repository, Problem, Solution]:
    backends, hardware = workspace.backends()
    upgraded = {normal_name(line.requirement.name) for line in _upgrades(request)}
    kept = {} if request.upgrade else {name: entry for name, entry in earlier.items() if name not in upgraded}
    failures: list[tuple[str | None, NoSolutionError]] = []
    for backend in backends:
        repository = workspace.repository(backend, inputs.exact_versions(given.requirements + given.constraints))
        problem = Problem(
            requirements=inputs.stated(given.requirements, repository),
            constraints=inputs.stated(given.constraints, repository),
            markers=workspace.interpreter.markers,
            pins={name: Pin(entry.version, frozenset(entry.hashes)) for name, entry in kept.items()},
            upgraded=upgraded,
            prereleases="--pre" in workspace.options.switches,
            allow_unlinked=allowances(request.settings.allow_unlinked),
        )
        try:
            solution = solve(problem, repository, workspace.linker(repository, backend))
        except NoSolutionError as error:
            failures.append((backend, error))
            continue
        if hardware:
            passed = "".join(f"; not {name}, where {str(error).splitlines()[0]}" for name, error in failures)
            notices.append(f"chose the torch backend {backend}, the best for {hardware}{passed}")
        return backend, repository, problem, solution
    if hardware is None:
        raise failures[0][1]
    lines = [f"{name}: {error}".replace("\n", "\n  ") for name, error in failures]
    hint = next((f"with {name}, {error.hint}" for name, error in failures if error.hint), None)
    raise NoSolutionError("\n  ".join([f"no torch backend for {hardware} has a solution", *lines]), hint)
