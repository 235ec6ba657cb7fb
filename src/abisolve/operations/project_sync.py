"""`abisolve fix --sync`: bring a project's environment up to its lock, and keep what else is installed there."""

import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from abisolve.environment.distribution import InstalledPackage
from abisolve.environment.inventory import Inventory
from abisolve.files.inputs.requirements import RequirementLine, parse_line
from abisolve.managers.base import Manager
from abisolve.managers.plain.base import PlainManager
from abisolve.managers.running import Finished
from abisolve.model.errors import InputError, NoSolutionError
from abisolve.model.fix_request import FixRequest
from abisolve.model.install_refusals import NeedsPermission
from abisolve.model.install_request import InstallRequest, InstallResult
from abisolve.model.installation import Provenance
from abisolve.model.package_file import PackageFile
from abisolve.model.request import CheckRequest, Settings
from abisolve.model.requires_dist import requirements_of
from abisolve.model.results import ProgressCallback
from abisolve.model.target import Interpreter
from abisolve.operations.check import check
from abisolve.operations.install import Prepared, install_prepared
from abisolve.packages.repository import open_repository
from abisolve.projects.forecast import add_indexes
from abisolve.projects.plain_project import PlainProject
from abisolve.projects.project import LockedEnvironment, Project
from abisolve.reporting.fault_messages import fault_summary
from abisolve.solve.checking.pinned_files import assess_pinned
from abisolve.targets import interpreter
from abisolve.targets.environment_folders import python_in
from abisolve.targets.installed_pythons import find_python, language_of
from abisolve.util.words import command_line, listed

_BY_PIP = (Provenance.INDEX, Provenance.DIRECT, Provenance.EDITABLE)


def environment_to_sync(manager: Manager, request: FixRequest) -> Path | None:
    """The folder of a project's environment, if it has one yet. Raise InputError if that is a system's Python."""
    settings = request.settings
    if request.dry_run:
        raise InputError("--sync changes the environment, so it cannot go with --check or --dry-run")
    if settings.platform or settings.platforms or settings.python_versions or settings.host:
        raise InputError("--sync is for this machine and one Python; leave out --platform, --host and the lists")
    prefix = manager.find_environment(settings.python)
    if prefix and not (prefix / "pyvenv.cfg").is_file():
        is_base = (prefix / "condabin").is_dir() or (prefix / "envs").is_dir()
        if is_base or not (prefix / "conda-meta").is_dir():
            kind = "conda's base environment" if is_base else "a system's Python"
            raise InputError(f"{prefix} is {kind}, which --sync never changes; give the project its own environment")
    return prefix


def sync(project: Project, prefix: Path | None, settings: Settings, progress: ProgressCallback | None) -> list[str]:
    """Install a project's lock. Return the lines that say what was done."""
    if project.manager.has_environments:
        return list(_sync_conda(project, prefix, settings, progress))
    manager, wanted = project.manager, project.target.interpreter
    if prefix is None and isinstance(manager, PlainManager):
        prefix = _new_environment(wanted, manager.folder / ".venv")
    lines = []
    if prefix:
        python = interpreter.probed(str(prefix))
        if language_of(python) != language_of(wanted):
            raise InputError(f"{prefix} has {python}, and the lock was judged for {wanted}; make it anew")
        # abisolve's transaction replaces what is there, and leaves a manager only packages to add.
        if (prepared := _to_install(project, Inventory(python, project.session.disk))).given.requirements:
            own = replace(settings, python=prefix, python_version=None, prebuilt=None, prebuilt_from=(), code=())
            result = _install(manager, InstallRequest(settings=own), prepared, progress)
            lines = [*result.plan.splitlines(), result.summary] if result.changes else []
    with project.session.working_on(f"installing with {manager.title}"):
        manager.sync(prefix)
    return [*lines, f"synced {prefix or 'its environment'} with {manager.lock}"]


def _install(
    manager: Manager, request: InstallRequest, prepared: Prepared, progress: ProgressCallback | None
) -> InstallResult:
    """Run `install`'s transaction, and word its refusal for someone who has typed `fix`."""
    try:
        return install_prepared(request, prepared, progress)
    except NoSolutionError as error:
        del error.__notes__[-1]  # it names the target, as `fix` will
        if isinstance(refusal := error.__context__, NeedsPermission):
            pins = [str(line.requirement) for line in prepared.given.requirements if not line.requirement.url]
            words = ["abisolve", "install", *(["-r", str(manager.lock)] if isinstance(manager, PlainManager) else pins)]
            words += [f"--python={request.settings.python}", *(f"--allow-replace={name}" for name in refusal.names)]
            error.hint = f"to go ahead all the same, run `{command_line(words)}`"
        raise


def _new_environment(wanted: Interpreter, folder: Path) -> Path:
    """Make a virtual environment for a requirements file."""
    python = wanted if wanted.executable else find_python(wanted)
    if python is None or folder.exists():
        cause = f"{folder} is no environment" if python else f"this machine has no {language_of(wanted)}"
        raise InputError(f"{cause}; make an environment, and name it with --python")
    words = [str(python.executable), "-I", "-m", "venv", str(folder)]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if done.returncode:
        raise Finished(words, done.returncode, done.stdout).error
    return folder.absolute()


def _to_install(project: Project, inventory: Inventory) -> Prepared:
    """All of a requirements file. Of a manager's lock, the packages that are installed in another version."""
    installed = inventory.packages
    if isinstance(project, PlainProject):
        return Prepared(project.installed()[0])
    locked = max(project.environments, key=lambda locked: len(locked.pinned.files.keys() & installed))
    _refuse_losing(locked, installed)
    given = project.stated(locked.pinned.combination)[0]
    add_indexes(given, locked.pinned.stored)
    files_by_name = {name: file for name, file in locked.pinned.files.items() if not file.is_tree}
    moved = [file for name, file in files_by_name.items() if _is_moved(installed.get(name), file)]
    pins = replace(given, requirements=list(map(_pin, moved)), constraints=list(map(_pin, files_by_name.values())))
    # The project's own metadata may be from before its manifest changed. The manager installs it again.
    own = {name for name, file in locked.pinned.files.items() if file.is_tree}
    return Prepared(pins, ignored={*own, project.manager.project_name()})


def _refuse_losing(locked: LockedEnvironment, installed: Mapping[str, InstalledPackage]) -> None:
    """Raise NoSolutionError if a manager would put a locked package in the place of the user's own build of it."""
    for name, file in locked.pinned.files.items():
        if (package := installed.get(name)) and (file.source is not None or file.is_conda):
            is_own = package.provenance in (Provenance.DIRECT, Provenance.EDITABLE)
            if is_own or (package.provenance in _BY_PIP and package.file.version.local and not file.version.local):
                message = f"the environment has your own build of {package.file}, which the lock's {file} would replace"
                raise NoSolutionError(message, "uninstall it, or make it a source of the project")


def _is_moved(installed: InstalledPackage | None, file: PackageFile) -> bool:
    return installed is not None and installed.file.version != file.version


def _pin(file: PackageFile) -> RequirementLine:
    text = f"{file.name} @ {file.url}" if file.source is None else f"{file.name}=={file.version}"
    return parse_line(text, "the lock")._replace(hashes=frozenset(filter(None, [file.sha256])))


def _sync_conda(
    project: Project, prefix: Path | None, settings: Settings, progress: ProgressCallback | None
) -> Iterator[str]:
    """Have conda or pixi install, unless that would break what pip has added. Then judge what it has installed."""
    manager = project.manager
    chosen = {}
    for locked in project.environments:
        folder = manager.environment_folder(locked.name) or prefix
        if folder and python_in(folder):
            _refuse_breaking(project, locked, folder)
        if locked.name in ("", "default") or (folder and folder.is_dir()) or len(project.environments) == 1:
            chosen[locked.name] = folder
    for name, folder in chosen.items():
        with project.session.working_on(f"installing with {manager.title}"):
            folder = manager.sync(folder, name)
        if folder and python_in(folder) and not project.target.unchecked:
            own = replace(settings, python=folder, python_version=None, code=(), strict=False)
            request = CheckRequest(settings=own)
            if not (report := check(request, progress)).ok and manager.sync_again(folder):
                report = check(request, progress)
            if not report.ok:
                message = f"{manager.title} has installed {folder}, and it has a fault:\n{report.explanation}"
                raise NoSolutionError(message, report.repair, report.faults)
        yield f"synced {folder or name} with {manager.lock}"


def _refuse_breaking(project: Project, locked: LockedEnvironment, prefix: Path) -> None:
    """Raise NoSolutionError if the lock would take from a package that pip has added what that package needs."""
    pinned, python = locked.pinned, interpreter.probed(str(prefix))
    installed = Inventory(python, project.session.disk).packages
    _refuse_losing(locked, installed)
    added = {name: one for name, one in installed.items() if one.provenance in _BY_PIP and name not in pinned.files}
    moved = {name: file for name, file in pinned.files.items() if _is_moved(installed.get(name), file)}
    if added and language_of(python) != language_of(pinned.target.interpreter):
        losses = [f"{listed(sorted(added))}: installed for {language_of(python)}"]
    else:
        losses = [*_unmet(added, moved, installed, python.markers)]
    if added and moved and not losses:
        repository = open_repository(project.session, pinned.repository.sources, pinned.target, {}, added.values())
        files = {**pinned.files, **{name: one.file for name, one in added.items()}}
        assessment = assess_pinned(pinned._replace(repository=repository, files=files))
        faults = (fault for fault in assessment.errors if fault.package in added and moved.keys() & fault.providers)
        losses = list({f.package: f"{f.package}: {fault_summary(f, assessment.versions)}" for f in faults}.values())
    if losses:
        lines = [f"{prefix} has packages that {project.manager.manifest} does not name, and they would break:", *losses]
        raise NoSolutionError("\n  ".join(lines), f"add them to {project.manager.manifest}, or uninstall them")


def _unmet(
    added: Mapping[str, InstalledPackage],
    moved: Mapping[str, PackageFile],
    installed: Mapping[str, InstalledPackage],
    markers: Mapping[str, str],
) -> Iterator[str]:
    """A line for each requirement that is met now, and would no longer be."""
    for package in added.values():
        for need in (need for need in requirements_of(package.metadata, (), markers) if need.name in moved):
            before, after = installed[need.name].file, moved[need.name]
            if need.specifier.contains(before.version, True) and not need.specifier.contains(after.version, True):
                yield f"{package.file} requires {need}, and would get {after}"
