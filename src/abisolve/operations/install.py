"""`abisolve install`: add requirements to an environment, and keep what is there."""

import importlib
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from abisolve.environment.install.destination import destination_of
from abisolve.environment.install.environment_lock import locked
from abisolve.environment.install.installer import Installer
from abisolve.environment.inventory import Inventory
from abisolve.files.inputs.applicable_lines import for_target
from abisolve.files.inputs.requirements import RequirementLine, RequirementsFile
from abisolve.files.lockfile.header import read_headers
from abisolve.index.sources import Sources
from abisolve.managers.uv.environments import add_uv_sources, follow_uv, is_uvs, uv_settings_of, with_uv_switches
from abisolve.model.errors import InputError, NoWheelsError
from abisolve.model.filenames import normal_name
from abisolve.model.install_request import InstallRequest, InstallResult, PackageChange
from abisolve.model.installation import Installed, InstallPlan
from abisolve.model.lock import Change, StoredLock
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Ignored, Notice, Remark
from abisolve.model.request import LockRequest, check_smoke
from abisolve.model.results import ProgressCallback
from abisolve.model.target import Target
from abisolve.model.urls import split_hash, without_credentials
from abisolve.operations.opening import open_run
from abisolve.operations.proved_solution import proved_solution
from abisolve.packages.session import Session
from abisolve.reporting.install_plans import outcome_line, plan_lines, plan_warnings
from abisolve.reporting.reports import public_report
from abisolve.reporting.wordings import worded
from abisolve.solve.on_top.unpacked_check import WrongIndexError, check_unpacked
from abisolve.solve.pins.notices import notices_on
from abisolve.solve.request_inputs import Inputs, Keeping, inputs_from, read_request_files, requirements_reader
from abisolve.solve.solver import Solved
from abisolve.targets.active_environment import named_or_active
from abisolve.targets.environment_folders import locate, prefix_of
from abisolve.targets.gpu_detection import with_detected_gpu
from abisolve.targets.target_lists import refuse_other_machine
from abisolve.util.atomic_write import is_stream
from abisolve.util.processes import scratch_folder
from abisolve.util.text import read_text


class Prepared(NamedTuple):
    """A part of a request that has been read already."""

    given: RequirementsFile
    ignored: Collection[str] = ()  # installed projects whose requirements do not count


def install(
    request: InstallRequest,
    progress: ProgressCallback | None = None,
    on_plan: Callable[[InstallResult], object] | None = None,
) -> InstallResult:
    """Solve a request on top of an environment, and install the checked files there.

    `on_plan` gets the result before anything is changed, and stops the install if it raises. If the downloaded
    wheels show that a symbol index was wrong, the request is solved again without one, and it gets that result too.
    """
    if not (request.requirements or request.sources):
        raise InputError("there is nothing to install: give a requirement, or a file with -r")
    return install_prepared(request, Prepared(RequirementsFile()), progress, on_plan)


def install_prepared(
    request: InstallRequest,
    prepared: Prepared,
    progress: ProgressCallback | None,
    on_plan: Callable[[InstallResult], object] | None = None,
) -> InstallResult:
    """As `install`, with more lines than the request has."""
    python = named_or_active(request.settings.python or sys.executable).executable
    uv = uv_settings_of(prefix_of(python))
    settings = with_uv_switches(replace(request.settings, python=python), uv)
    check_smoke(request.verify_with)
    request = replace(request, verify=request.verify or request.verify_with is not None)
    try:
        return _attempt(replace(request, settings=settings), prepared, uv, progress, on_plan)
    except NoWheelsError as error:
        error.hint = "allow other releases; or use another Python; or compile from source, with --no-binary NAME"
        raise
    except WrongIndexError:
        settings = replace(settings, no_symbol_index=True, symbol_index=())
        return _attempt(replace(request, settings=settings), prepared, uv, progress, on_plan, Installed.WRONG_INDEX())


def _attempt(
    request: InstallRequest,
    prepared: Prepared,
    uv: Mapping[str, Any],
    progress: ProgressCallback | None,
    on_plan: Callable[[InstallResult], object] | None,
    *notices: Remark,
) -> InstallResult:
    """Read, solve, show the plan and install. The environment is locked from when it is read until it has changed."""
    python = str(request.settings.python)
    with (
        open_run(request.settings, progress) as (session, sources, target),
        locked(target.interpreter.prefix, target.interpreter.sites) as mutex,
    ):
        target, inventory = with_detected_gpu(target), Inventory(target.interpreter, session.disk)
        _refuse_other_machines(request, target)
        for name in prepared.ignored:
            inventory.packages.pop(name, None)
        inputs, left_out = _read_inputs(request, prepared.given, uv, session, sources, target, inventory)
        destination = None if request.dry_run else destination_of(python, inventory, sources.pip)

        solved = proved_solution(session, inputs, target)
        plan = solved.plan
        assert plan is not None
        result = _planned(python, plan, solved, [*notices, *left_out, *_notices(solved, plan)])
        if on_plan:
            on_plan(result)
        if destination is None or not plan.changes:
            return result

        with scratch_folder() as folder:
            installer = Installer(session, inputs.sources, python, folder, solved.lines_by_project(), mutex)
            if any(file.built or not file.is_wheel for file in plan.files.values()):
                from abisolve.solve.building.building_solver import serve  # most installs build nothing

                serve(installer, solved)
            name = installer.install(destination, inventory, plan.files.values(), check=partial(check_unpacked, solved))
    importlib.invalidate_caches()  # the caller may be a notebook that imports them next
    return replace(result, installer=name, summary=outcome_line(plan, name, _imported_here(plan, inventory)))


def _regular_files(request: InstallRequest) -> list[Path]:
    """Those of a request's files that can be read twice."""
    return [path for path in map(Path, request.sources) if path.is_file() and not is_stream(path)]


def _refuse_other_machines(request: InstallRequest, target: Target) -> None:
    """Raise InputError for a lock of another target, or an environment that cannot be run."""
    for path in _regular_files(request):
        if path.match("pylock.toml") or path.match("pylock.*.toml"):
            raise InputError(f"{path} is a finished lock; give it to `abisolve check`, and then to pip or uv")
        refuse_other_machine(target.interpreter, read_headers(read_text(path), path), path)
    if (request.verify or not request.dry_run) and target.interpreter.executable is None:
        cause = f"{request.settings.python} is {target.interpreter}, which cannot be run here"
        raise InputError(f"{cause}; only --dry-run, without --verify, works on its environment")


def _read_inputs(
    request: InstallRequest,
    more: RequirementsFile,
    uv: Mapping[str, Any],
    session: Session,
    sources: Sources,
    target: Target,
    inventory: Inventory,
) -> tuple[Inputs, list[Remark]]:
    """The request in the form that a solve takes, and a notice for each setting that is left out."""
    wanted = LockRequest(
        requirements=request.requirements,
        sources=request.sources,
        constraints=request.constraints,
        build=True,
        dry_run=request.dry_run,
        verify=request.verify,
        verify_with=request.verify_with,
        settings=request.settings,
    )
    reader = requirements_reader(session)
    sources = add_uv_sources(uv, sources, target.markers, reader)
    uv_options = list(reader.result.options)
    reader.result.extend(more)
    given = read_request_files(wanted, reader, sources, target.markers)
    left_out = list(follow_uv(given, uv_options, target.markers)) if is_uvs(target.interpreter.prefix) else []
    inputs = inputs_from(wanted, given, sources, StoredLock())

    lines = for_target(given, target.markers).requirements
    needs_hashes = request.require_hashes or uv.get("require-hashes") or "--require-hashes" in inputs.sources.switches
    hashed = _hashed(lines, given.constraints) if needs_hashes or sources.pip.flag("require-hashes") else None
    # The sdists in a lock were accepted when it was made.
    is_lock = bool(more.requirements) or any(read_headers(read_text(path), path) for path in _regular_files(request))
    keeping = Keeping(inventory, set(map(normal_name, request.allow_replace)), hashed=hashed, builds_old_pins=is_lock)
    # A path or a URL is installed afresh in any case.
    upgraded = [line.requirement.name for line in lines if request.upgrade and not line.requirement.url]
    inputs = inputs._replace(request=replace(wanted, upgrade_packages=upgraded), keeping=keeping)
    return inputs, [*left_out, *_other_pythons(sources, uv, target)]


def _hashed(lines: Sequence[RequirementLine], constraints: Sequence[RequirementLine]) -> set[str]:
    """The projects that have hashes. A path or a URL without one is refused now, since reading it may take a build."""
    for line in lines:
        if line.requirement.url and not (line.hashes or line.other_hashes or split_hash(line.requirement.url)[1]):
            raise InputError(f"it {worded(Installed.NO_HASH_GIVEN())}", line.place)
    return {normal_name(line.requirement.name) for line in (*lines, *constraints) if line.hashes or line.other_hashes}


def _planned(python: str, plan: InstallPlan, solved: Solved, remarks: Sequence[Remark]) -> InstallResult:
    """The result as it stands before the installer runs."""
    notices = (*map(worded, remarks), *plan_warnings(plan, solved.assessment))
    return InstallResult(
        python=python,
        changes=tuple(_public_change(change, plan.files[change.name]) for change in plan.changes),
        report=public_report(solved.assessment, solved.inputs.request.settings.strict),
        notices=notices,
        plan="\n".join(plan_lines(plan, solved.solution, solved.assessment, notices)),
        installer=None,
        summary=outcome_line(plan, None, ()),
    )


def _public_change(change: Change, file: PackageFile) -> PackageChange:
    return PackageChange(
        name=change.name,
        before=change.before,
        after=file.release,
        filename=file.filename,
        url=without_credentials(file.url),
        sha256=file.sha256,
    )


def _notices(solved: Solved, plan: InstallPlan) -> Iterator[Remark]:
    """The notices that a lock would get, as far as they concern an install, and what the user wrote to no effect."""
    inputs = solved.inputs
    assert inputs.keeping is not None
    yield from solved.notices
    for notice in notices_on(solved):
        if notice.kind not in (Notice.NIGHTLIES, Notice.OVERRIDES, Notice.TO_BE_COMPILED, Ignored.EVERYTHING):
            yield notice
    for line in inputs.given.requirements:
        if line not in solved.given.requirements:
            yield Installed.OTHER_MARKER(marker=line.requirement.marker, place=line.place)
    owners = {*inputs.keeping.inventory.packages, *(collision.owner for collision in plan.collisions)}
    for name in sorted(set(inputs.keeping.replaceable) - owners):
        yield Installed.UNUSED_PERMISSION(name=name)


def _other_pythons(sources: Sources, uv: Mapping[str, Any], target: Target) -> Iterator[Remark]:
    """A notice for each setting that would send pip or uv to another environment. uv's may be a mere version."""
    for setting, name in (("pip's `python` setting", sources.pip.text("python")), ("UV_PYTHON", uv.get("python"))):
        python = name and locate(name)
        if python and prefix_of(python).resolve() != Path(target.interpreter.prefix).resolve():
            yield Installed.OTHER_PYTHON(setting=setting)


def _imported_here(plan: InstallPlan, inventory: Inventory) -> list[str]:
    """The replaced projects that this very process has imported. It goes on using their old code."""
    loaded = {getattr(getattr(module, "__spec__", None), "origin", None) for module in list(sys.modules.values())}
    packages = (inventory.packages[name] for name in plan.replaced)
    return [old.name for old in packages if any(str(old.place(path)) in loaded for path in old.file_sizes())]
