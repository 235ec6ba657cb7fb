"""`abisolve install`: add requirements to an environment, and keep what is there."""

import importlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from abisolve.environment.install.destination import destination_of
from abisolve.environment.install.environment_lock import locked
from abisolve.environment.install.installer import Installer
from abisolve.environment.inventory import Inventory
from abisolve.files.inputs.applicable_lines import direct_file, for_target
from abisolve.files.inputs.requirements import RequirementLine
from abisolve.files.lockfile.header import read_headers
from abisolve.index.sources import Sources
from abisolve.managers.uv.environments import add_uv_sources, follow_uv, is_uvs, uv_settings_of, with_uv_switches
from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.files import PackageFile
from abisolve.model.install_request import InstallRequest, InstallResult, PackageChange
from abisolve.model.installation import Installed, InstallPlan, PlannedChange
from abisolve.model.lock import StoredLock
from abisolve.model.progress import ProgressCallback
from abisolve.model.remarks import Ignored, Notice, Remark
from abisolve.model.request import LockRequest
from abisolve.model.target import Target
from abisolve.model.urls import split_hash, without_credentials
from abisolve.operations.proved_solution import proved_solution
from abisolve.operations.sessions import open_run
from abisolve.reporting.install_plans import (
    outcome_line,
    plan_lines,
    plan_warnings,
)
from abisolve.reporting.reports import public_report
from abisolve.reporting.wordings import worded
from abisolve.solve.gather import gather, requirements_reader
from abisolve.solve.inputs import Inputs, Keeping, inputs_from
from abisolve.solve.locking.unpacked import WrongIndexError, check_unpacked
from abisolve.solve.pins.notices import notices_on
from abisolve.solve.solver import Solved
from abisolve.targets.active_environment import named_or_active
from abisolve.targets.folders import locate, prefix_of
from abisolve.targets.gpu_detection import with_own_gpu
from abisolve.targets.target_lists import refuse_other_machine
from abisolve.util.processes import scratch_folder
from abisolve.util.text import is_stream, read_text


def install(
    request: InstallRequest,
    progress: ProgressCallback | None = None,
    on_plan: Callable[[InstallResult], object] | None = None,
) -> InstallResult:
    """Solve a request on top of an environment, and install the checked files there.

    `on_plan` gets the result before anything is changed, and stops the install if it raises. If the downloaded
    wheels show that a symbol index was wrong, the request is solved again without one, and it gets that result too.
    """
    python = named_or_active(request.settings.python or sys.executable).executable
    uv = uv_settings_of(prefix_of(python))
    settings = with_uv_switches(replace(request.settings, python=python), uv)
    request = replace(
        request, settings=settings, require_hashes=request.require_hashes or bool(uv.get("require-hashes"))
    )
    try:
        return _install(request, uv, progress, on_plan)
    except WrongIndexError:
        request = replace(request, settings=replace(settings, no_symbol_index=True, symbol_index=()))
        return _install(request, uv, progress, on_plan, Installed.WRONG_INDEX())


def _install(
    request: InstallRequest,
    uv: Mapping[str, Any],
    progress: ProgressCallback | None,
    on_plan: Callable[[InstallResult], object] | None,
    *notices: Remark,
) -> InstallResult:
    """One attempt. No other install works on the environment from when it is read until it has changed."""
    python, wanted = str(request.settings.python), _as_lock_request(request)
    with (
        open_run(wanted.settings, progress) as (session, sources, target),
        locked(target.interpreter.prefix, target.interpreter.sites) as lock,
    ):
        target, reader = with_own_gpu(target), requirements_reader(session)
        inventory = Inventory(target.interpreter, session.disk)
        _refuse_other_machines(request, wanted, target)
        sources = add_uv_sources(uv, sources, target.markers, reader)
        uvs_options = list(reader.result.options)
        given = gather(wanted, reader, sources, target.markers)
        if is_uvs(target.interpreter.prefix):
            notices += tuple(follow_uv(given, uvs_options, target.markers))
        inputs = _on_top_of(inventory, inputs_from(wanted, given, sources, StoredLock()), request, target)
        notices += tuple(_other_pythons(sources, uv, target))
        destination = None if request.dry_run else destination_of(python, inventory, sources.pip)
        solved = proved_solution(session, inputs, target)
        plan = solved.plan
        assert plan is not None
        result = _planned(python, plan, solved._replace(notices=(*notices, *solved.notices)), inputs)
        if on_plan:
            on_plan(result)
        if destination is None or not plan.changes:
            return result
        with scratch_folder() as folder:
            installer = Installer(session, inputs.sources, python, folder, _lines_by_project(solved), lock)
            files = list(plan.files.values())
            name = installer.install(destination, inventory, files, check=partial(check_unpacked, solved, inputs))
    importlib.invalidate_caches()  # the caller may be a notebook that imports them next
    return replace(result, installer=name, summary=outcome_line(plan, name, _imported_here(plan, inventory)))


def _refuse_other_machines(request: InstallRequest, wanted: LockRequest, target: Target) -> None:
    """Raise InputError for a lock of another target, or an environment that cannot be run."""
    for path in (path for path in map(Path, request.sources) if path.is_file() and not is_stream(path)):
        if path.match("pylock.toml") or path.match("pylock.*.toml"):
            raise InputError(f"{path} is a finished lock; give it to `abisolve check`, and then to pip or uv")
        refuse_other_machine(target.interpreter, read_headers(read_text(path), path), path)
    if target.interpreter.executable is None and (wanted.verify or not request.dry_run):
        cause = f"{wanted.settings.python} is {target.interpreter}, which cannot be run here"
        raise InputError(f"{cause}; only --dry-run, without --verify, works on its environment")


def _on_top_of(inventory: Inventory, inputs: Inputs, request: InstallRequest, target: Target) -> Inputs:
    """The inputs, with the environment and what the request allows there."""
    lines, sources = for_target(inputs.given, target.markers).requirements, inputs.sources
    needs_hashes = (
        request.require_hashes or "--require-hashes" in sources.switches or sources.pip.flag("require-hashes")
    )
    # These are refused before they are read, which may take a build.
    for line in lines if needs_hashes else ():
        if line.requirement.url and not (line.hashes or line.other_hashes or split_hash(line.requirement.url)[1]):
            raise InputError(f"it {worded(Installed.NO_HASH_GIVEN())}", line.place)
    # A path or a URL is installed afresh in any case.
    upgraded = [line.requirement.name for line in lines if request.upgrade and not line.requirement.url]
    limits = (*lines, *inputs.given.constraints)
    hashed = {normal_name(line.requirement.name) for line in limits if line.hashes or line.other_hashes}
    keeping = Keeping(inventory, set(map(normal_name, request.allow_replace)), hashed=hashed if needs_hashes else None)
    return inputs._replace(request=replace(inputs.request, upgrade_packages=upgraded), keeping=keeping)


def _as_lock_request(request: InstallRequest) -> LockRequest:
    """The request, in the form that a solve takes. Raise InputError for one that cannot be right."""
    if not (request.requirements or request.sources):
        raise InputError("there is nothing to install: give a requirement, or a file with -r")
    if request.verify_with is not None:
        from abisolve.trial.verification import check_smoke

        check_smoke(request.verify_with)
    return LockRequest(
        requirements=request.requirements,
        sources=request.sources,
        constraints=request.constraints,
        verify=request.verify or request.verify_with is not None,
        verify_with=request.verify_with,
        settings=request.settings,
    )


def _lines_by_project(solved: Solved) -> dict[str, list[RequirementLine]]:
    """The user's lines, which have the hashes and the build settings."""
    found = defaultdict(list)
    for line in (*solved.given.requirements, *solved.given.constraints):
        name = direct_file(line, solved.repository).name if line.requirement.url else normal_name(line.requirement.name)
        found[name].append(line)
    return found


def _planned(python: str, plan: InstallPlan, solved: Solved, inputs: Inputs) -> InstallResult:
    """The result as it stands before the installer runs."""
    notices = [*_notices(solved, inputs), *plan_warnings(plan, solved.assessment)]
    return InstallResult(
        python=python,
        changes=tuple(_public_change(change, plan.files[change.name]) for change in plan.changes),
        report=public_report(solved.assessment, inputs.request.settings.strict),
        notices=tuple(map(worded, notices)),
        plan="\n".join(plan_lines(plan, solved.solution, solved.assessment, notices)),
        installer=None,
        summary=outcome_line(plan, None, ()),
    )


def _public_change(change: PlannedChange, file: PackageFile) -> PackageChange:
    return PackageChange(
        name=file.name,
        before=change.before,
        after=file.release,
        filename=file.filename,
        url=without_credentials(file.url),
        sha256=file.sha256,
    )


def _notices(solved: Solved, inputs: Inputs) -> Iterator[Remark]:
    """The notices that a lock would get, as far as they concern an install, and what the user wrote to no effect."""
    assert inputs.keeping is not None
    yield from solved.notices
    for notice in notices_on(solved):
        if notice.kind not in (Notice.NIGHTLIES, Notice.OVERRIDES, Ignored.EVERYTHING):
            yield notice
    for line in inputs.given.requirements:
        if line not in solved.given.requirements:
            yield Installed.OTHER_MARKER(marker=line.requirement.marker, place=line.place)
    assert solved.plan is not None
    owners = {*inputs.keeping.inventory.packages, *(collision.owner for collision in solved.plan.collisions)}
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
    return [own.name for own in packages if any(str(own.place(path)) in loaded for path in own.file_sizes())]
