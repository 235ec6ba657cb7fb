"""Judge a lock, a list of pins, an installer's plan or an installed environment, as it stands."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from abisolve import results
from abisolve.catalog.linker import standing, unchecked
from abisolve.errors import InputError
from abisolve.facts import Metadata
from abisolve.files import PackageFile
from abisolve.link.environment import Model
from abisolve.link.judge import judge
from abisolve.link.protocols import Package
from abisolve.link.report import Report, Standing, Unknown, is_allowed, is_binding
from abisolve.operations.findings import Findings, allowances
from abisolve.operations.notes import LOST
from abisolve.operations.pinned import PinnedSet, read_pinned
from abisolve.operations.workspace import Workspace
from abisolve.progress import ProgressCallback
from abisolve.request import CheckRequest
from abisolve.sources.filenames import normal_name


def check(request: CheckRequest, progress: ProgressCallback | None = None) -> results.Report:
    """A link fault is in the report, and is not raised. Nothing is added, installed or run."""
    settings = request.settings
    subjects = (request.lock is not None) + bool(request.pins) + (request.plan is not None)
    if subjects > 1:
        raise InputError("give only one of a lock, pins and a plan to check")
    if not subjects and (not settings.python or settings.platform or settings.python_version):
        raise InputError("give a lock to check, or --python EXE alone to check an installed environment")
    with Workspace(settings, progress) as workspace:
        pinned = read_pinned(request, workspace) if subjects else None
        if pinned is None or (pinned.is_plan and settings.python):
            findings = judge_installed(workspace, pinned.files if pinned else {}, request.everything)
        else:
            findings = judge_pinned(workspace, pinned, request.everything)
    return findings.published(settings.strict)


def judge_pinned(workspace: Workspace, pinned: PinnedSet, everything: bool) -> Findings:
    workspace = pinned.prefix.workspace if pinned.prefix else workspace
    files, markers = pinned.files, workspace.interpreter.markers
    versions = {name: file.release for name, file in files.items()}
    linker = workspace.linker(pinned.repository, pinned.backend)
    if linker is None:
        why = workspace.why_unchecked
        return Findings(Report(unknown=unchecked(files.values(), why)), versions, unchecked=why)
    wheels = {name: file for name, file in files.items() if file.is_wheel}
    metadata = dict(
        zip(wheels, workspace.session.lookups.map(pinned.repository.metadata, wheels.values()), strict=True)
    )
    requires = (pinned.prefix.requires if pinned.prefix else {}) | requires_among(metadata, files, markers)
    report = linker.check(files, requires, everything)
    if pinned.is_plan:
        report = report._replace(unknown=(*report.unknown, *_left_out(metadata, files, markers)))
    return _sorted(report, versions, workspace, lambda name, path: linker.standing(files[name], path), pinned.notes)


def judge_installed(workspace: Workspace, added: Mapping[str, PackageFile], everything: bool) -> Findings:
    from abisolve.catalog.installed import main_site, read_environment

    interpreter = workspace.interpreter
    if workspace.host is None:
        raise InputError(f"this environment cannot be checked: {workspace.why_unchecked}")
    installed, unknown = read_environment(interpreter.sites, interpreter.prefix, workspace.disk)
    packages: dict[str, Package] = {package.name: package for package in installed if package.name not in added}
    packages |= {name: workspace.files.package(file) for name, file in added.items() if file.is_wheel}
    # It runs on this very machine, so a GPU toolkit that is here counts.
    site = main_site(interpreter.sites)
    model = Model(workspace.machine(toolkit=True, site_packages=site), workspace.rules)
    requires = requires_among({name: own.metadata for name, own in packages.items()}, packages, interpreter.markers)
    requires |= {own.name: own.depends for own in installed if own.depends is not None and own.name not in added}
    report = judge(model, list(packages.values()), requires, everything=everything)
    report = report._replace(unknown=(*report.unknown, *unknown, *unchecked(added.values())))
    versions = {name: own.version for name, own in (packages | dict(added)).items()}
    return _sorted(report, versions, workspace, lambda name, path: standing(model, packages[name], path), {})


def _dependencies(metadata: Metadata, extras: Sequence[str], markers: Mapping[str, str]) -> Iterable[str]:
    for line in metadata.requires:
        try:
            requirement = Requirement(line)
            marker = requirement.marker
            if not marker or any(marker.evaluate({**markers, "extra": extra}) for extra in ("", *extras)):
                yield normal_name(requirement.name)
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
            continue


def requires_among(
    metadata: Mapping[str, Metadata], present: Collection[str], markers: Mapping[str, str]
) -> dict[str, list[str]]:
    """Which extras were asked for is not known, so a package that is there for any of them counts."""
    return {
        name: [other for other in dict.fromkeys(_dependencies(own, own.extras, markers)) if other in present]
        for name, own in metadata.items()
    }


def _left_out(metadata: Mapping[str, Metadata], present: Collection[str], markers: Mapping[str, str]) -> list[Unknown]:
    names = {other for own in metadata.values() for other in _dependencies(own, (), markers)}.difference(present)
    reason = "it is needed and not in the plan; name the environment that has it with --python"
    return [Unknown(name, reason) for name in sorted(names)]


def _sorted(
    report: Report,
    versions: Mapping[str, object],
    workspace: Workspace,
    standing_of: Callable[[str, str], Standing],
    notes: Mapping[str, Sequence[str]],
) -> Findings:
    allow = allowances(workspace.settings.allow_unlinked)
    errors, lost, allowed = [], [], []
    for fault in report.faults:
        was_stated = any(note.startswith(f"{LOST}{fault.root}: ") for note in notes.get(fault.package, ()))
        if is_allowed(fault, allow):
            allowed.append(fault)
        elif is_binding(fault, allow, partial(standing_of, fault.package)) and not was_stated:
            errors.append(fault)
        else:
            lost.append(fault)
    return Findings(report, versions, errors, lost, allowed)
