"""Judge a lock, a list of pins, or an installed environment, as it stands."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from abisolve.catalog.linker import standing, unchecked
from abisolve.catalog.repository import Repository
from abisolve.errors import InputError, NoSolutionError
from abisolve.facts import Metadata
from abisolve.files import PackageFile
from abisolve.formats import lockfile
from abisolve.formats.requirements import Line
from abisolve.formats.text import read_text
from abisolve.link.environment import Model
from abisolve.link.judge import judge
from abisolve.link.report import Fault, Report, Standing, is_allowed, is_binding
from abisolve.operations import inputs
from abisolve.operations.findings import Findings
from abisolve.operations.pinning import LOST
from abisolve.operations.settings import Settings, allowances
from abisolve.operations.workspace import Workspace
from abisolve.progress import ProgressCallback
from abisolve.solve.demands import is_exact
from abisolve.sources.filenames import normal_name


@dataclass(frozen=True, kw_only=True)
class CheckRequest:
    lock: Path | None = None  # None: the environment of `settings.python`
    everything: bool = False  # also judge the objects that nothing loads
    settings: Settings = field(default_factory=Settings)


def check(request: CheckRequest, progress: ProgressCallback | None = None) -> Findings:
    settings = request.settings
    if request.lock is None and (not settings.python or settings.platform or settings.python_version):
        raise InputError("give a lock to check, or --python EXE alone to check an installed environment")
    with Workspace(settings, progress) as workspace:
        if request.lock is None:
            return _check_installed(workspace, request.everything)
        return _check_lock(workspace, request.lock, request.everything)


def _check_lock(workspace: Workspace, path: Path, everything: bool) -> Findings:
    text = read_text(path)
    lockfile.check_version(text, path)
    reader = workspace.reader()
    reader.parse(text, str(path), str(path))
    workspace.use_options(reader.result.options)
    lines = inputs.active(reader.result.requirements, workspace.interpreter.markers)
    backend = workspace.backends()[0][0]
    repository = workspace.repository(backend, inputs.exact_versions(lines))
    files = _pinned_files(lines, repository)
    versions = {name: file.version for name, file in files.items()}
    linker = workspace.linker(repository, backend)
    if linker is None:
        return Findings(Report(unknown=unchecked(files.values(), workspace.why_unchecked)), versions)

    wheels = {name: file for name, file in files.items() if file.is_wheel}
    metadata = dict(zip(wheels, workspace.session.lookups.map(repository.metadata, wheels.values()), strict=True))
    report = linker.check(files, _requires(metadata, files, workspace.interpreter.markers), everything)
    notes = [(entry.name, note) for entry in lockfile.read_entries(text) for note in entry.notes]

    def was_stated(fault: Fault) -> bool:
        return any(name == fault.package and note.startswith(f"{LOST}{fault.root}: ") for name, note in notes)

    return _sorted(report, versions, workspace, lambda name, path: linker.standing(files[name], path), was_stated)


def _pinned_files(lines: Sequence[Line], repository: Repository) -> dict[str, PackageFile]:
    for line in lines:
        if not line.requirement.url:
            if not is_exact(line.requirement.specifier):
                raise InputError(f"{line.place}: {line.requirement} is not an exact pin; `abisolve lock` makes one")
            repository.expect(normal_name(line.requirement.name), line.requirement.specifier)
    files: dict[str, PackageFile] = {}
    for line in lines:
        file = _pinned_file(line, repository)
        if files.setdefault(file.name, file) != file:
            raise InputError(
                f"{line.place}: {file.name} is pinned twice, to {files[file.name].version} and {file.version}"
            )
    return files


def _pinned_file(line: Line, repository: Repository) -> PackageFile:
    """The file that pip would install."""
    name, specifier = normal_name(line.requirement.name), line.requirement.specifier
    if line.requirement.url:
        offered = [inputs.direct_file(line, repository)]
    else:
        versions = specifier.filter(repository.versions(name), prereleases=True)
        offered = [file for version in versions for file in repository.files(name, version)]
    if not offered:
        raise NoSolutionError(f"{line.place} pins {line.requirement}, but {repository.why_none(name, specifier)}")
    for file in offered:
        if not line.hashes or file.is_tree or (file.sha256 or repository.readers.archive(file).sha256()) in line.hashes:
            return file
    raise NoSolutionError(
        f"{line.place}: hash mismatch: no file of {offered[0]} for this target has one of the lock's hashes; "
        "it was replaced under its name, or the lock is for another target"
    )


def _check_installed(workspace: Workspace, everything: bool) -> Findings:
    from abisolve.catalog.installed import read_environment

    interpreter = workspace.interpreter
    if workspace.host is None:
        raise InputError(f"this environment cannot be checked: {workspace.why_unchecked}")
    packages, unknown = read_environment(interpreter.sites, workspace.disk)
    by_name = {package.name: package for package in packages}
    # It runs on this very machine, so a GPU toolkit that is here counts.
    site = next((site for site in interpreter.sites if any(Path(site).glob("*.dist-info"))), None)
    model = Model(workspace.machine(toolkit=True, site_packages=site), workspace.rules)
    requires = _requires({name: package.metadata for name, package in by_name.items()}, by_name, interpreter.markers)
    report = judge(model, packages, requires, everything=everything)
    report = report._replace(unknown=(*report.unknown, *unknown))
    versions = {name: package.version for name, package in by_name.items()}
    return _sorted(
        report, versions, workspace, lambda name, path: standing(model, by_name[name], path), lambda _: False
    )


def _requires(
    metadata: Mapping[str, Metadata], present: Collection[str], markers: Mapping[str, str]
) -> dict[str, list[str]]:
    """Which extras were asked for is not known, so a package that is there for any of them counts."""

    def names(own: Metadata) -> Iterable[str]:
        for line in own.requires:
            try:
                requirement = Requirement(line)
                name, marker = normal_name(requirement.name), requirement.marker
                if name in present and (
                    not marker or any(marker.evaluate({**markers, "extra": e}) for e in ("", *own.extras))
                ):
                    yield name
            except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
                continue

    return {name: list(dict.fromkeys(names(own))) for name, own in metadata.items()}


def _sorted(
    report: Report,
    versions: Mapping[str, object],
    workspace: Workspace,
    standing_of: Callable[[str, str], Standing],
    was_stated: Callable[[Fault], bool],
) -> Findings:
    allow = allowances(workspace.settings.allow_unlinked)
    errors, lost, allowed = [], [], []
    for fault in report.faults:
        if is_allowed(fault, allow):
            allowed.append(fault)
        elif is_binding(fault, allow, partial(standing_of, fault.package)) and not was_stated(fault):
            errors.append(fault)
        else:
            lost.append(fault)
    return Findings(report, versions, errors, lost, allowed)
