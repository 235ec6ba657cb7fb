"""`abisolve lock`: from requirements to a lock."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from abisolve.files.inputs.gather import is_project_file, requirements_reader
from abisolve.model.errors import InputError
from abisolve.model.installation import Installed
from abisolve.model.progress import ProgressCallback
from abisolve.model.remarks import Origin
from abisolve.model.request import LockRequest, Settings
from abisolve.model.results import LockResult
from abisolve.model.target import subdir_of
from abisolve.operations.last_answer import Answers
from abisolve.operations.lock_output import Output
from abisolve.packages.opening import TargetRun, open_targets
from abisolve.packages.session import Session
from abisolve.solve.locking.request_inputs import TargetInputs, inputs_from, read_inputs
from abisolve.targets.active_environment import named_or_active
from abisolve.targets.inherited import Inherited
from abisolve.targets.project_python import within_project
from abisolve.targets.target_lists import refuse_stray_items, targets_of, with_subdirs
from abisolve.util.text import is_stream


def lock(request: LockRequest, progress: ProgressCallback | None = None) -> LockResult:
    """Resolve a request so that every native extension links, and write the lock if it names an output."""
    if not (request.requirements or request.sources or request.groups):
        raise InputError("there is nothing to lock: give requirements, sources or groups")
    if request.verify_with is not None:
        from abisolve.trial.verification import check_smoke

        check_smoke(request.verify_with)
        request = replace(request, verify=True)
    refuse_stray_items(request.settings, request.sources)
    output = Output(request)
    wanted = _targets_for(request, output)
    command = wanted[0].command(request.style.command, next(iter(output.headers), None))
    request = replace(request, style=replace(request.style, command=command))

    with open_targets(wanted, progress) as (session, runs):
        output.refuse_targets([run.target for run in runs])
        read = _read(session, request, output, runs)
        answers = Answers(session, request, output, read)
        if result := answers.recalled():
            output.save({output.path: result.text})
            return result

        from abisolve.operations.lock_result import lock_result
        from abisolve.operations.lock_targets import solved_locks
        from abisolve.operations.patch_ranges import by_patch_ranges

        solve = partial(solved_locks, session, request, output)
        made = solve(read) if output.writer.is_conda else by_patch_ranges(read, solve)
        result = lock_result(made, request, output)
        answers.keep(result, looked_at_gpu=any(own.looked_at_gpu for own in made))
        return result


def _targets_for(request: LockRequest, output: Output) -> list[Inherited]:
    """The settings of each target: from the request, its project, the earlier lock, or the environment to keep."""
    settings = within_project(request.settings, request.sources)
    if request.keep_installed:
        return [_target_to_keep(settings, output)]
    if output.writer.is_conda and output.writer.render_several:
        from abisolve.solve.locking.conda_and_pip import stated_platforms

        settings = with_subdirs(settings, stated_platforms(request), output.headers, str(request.sources[0]))
    wanted = targets_of(settings, output.headers, output.path, is_rewritten=True)
    if wanted[1:] and request.verify:
        advice = "lock first, and then run `abisolve verify` on each kind of machine"
        raise InputError(f"--verify mends a lock for one target, and this one has {len(wanted)}; {advice}")
    if output.writer.is_conda and request.sources:
        return [one._replace(origin=Origin.CONDA_TO_CHOOSE(path=str(request.sources[0]))) for one in wanted]
    return wanted


def _target_to_keep(settings: Settings, output: Output) -> Inherited:
    if output.writer.is_conda:
        raise InputError("--keep-installed is for wheels; an environment file is locked as a whole")
    if settings.platforms or settings.python_versions:
        raise InputError("--keep-installed is for one environment, so it cannot take --platforms or --python-versions")
    if output.headers[1:]:
        cause = f"{output.path} is for {len(output.headers)} targets"
        raise InputError(f"--keep-installed is for one environment, and {cause}; name another output with -o")
    python = named_or_active(settings.python or (None if settings.project else sys.executable))
    (inherited,) = targets_of(
        replace(settings, python=python.executable), output.headers, output.path, is_rewritten=True
    )
    return inherited._replace(origin=Installed.ENVIRONMENT(python=python) if settings.project else None)


def _read(session: Session, request: LockRequest, output: Output, runs: Sequence[TargetRun]) -> list[TargetInputs]:
    """The inputs of each target. Requirements files are read once; what a project file says depends on the target."""
    is_project = output.writer.is_conda or request.groups or any(is_project_file(str(own)) for own in request.sources)
    for path in (*request.sources, *request.constraints, *request.overrides) if is_project and runs[1:] else ():
        if path == "-" or is_stream(Path(path)):
            raise InputError(f"{path} can be read only once, and a project is read for each target; save it as a file")
    targets = [run.target for run in runs]
    earlier = [output.earlier(target, targets) for target in targets]
    found: list[TargetInputs] = []
    for (sources, target), stored in zip(runs, earlier, strict=True):
        own, reader = replace(request, settings=sources.settings), requirements_reader(session)
        if output.writer.is_conda:
            from abisolve.solve.locking.conda_and_pip import read_conda_inputs

            subdirs = [subdir_of(run.target.interpreter.platform) for run in runs]
            found.append(
                TargetInputs(target, stored, *read_conda_inputs(own, reader, sources, target, stored, subdirs))
            )
        elif found and not is_project:
            found.append(TargetInputs(target, stored, inputs_from(own, found[0].inputs.given, sources, stored)))
        else:
            found.append(TargetInputs(target, stored, read_inputs(own, reader, sources, target, stored)))
        output.refuse_inputs(found[-1].inputs.given.paths)
    return found
