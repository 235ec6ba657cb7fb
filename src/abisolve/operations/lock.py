"""`abisolve lock`: from requirements to a lock."""

from dataclasses import replace
from functools import partial

from abisolve.model.errors import InputError
from abisolve.model.request import LockRequest, check_smoke
from abisolve.model.results import LockResult, ProgressCallback
from abisolve.operations.last_answer import LastAnswer
from abisolve.operations.lock_kinds import kind_of
from abisolve.operations.lock_output import Output
from abisolve.operations.opening import open_targets
from abisolve.targets.interpreter import AUTO
from abisolve.targets.locked_code import with_locked_code
from abisolve.targets.target_lists import TargetSettings, refuse_stray_items


def lock(request: LockRequest, progress: ProgressCallback | None = None) -> LockResult:
    """Resolve a request so that every native extension links, and write the lock if it names an output."""
    if not (request.requirements or request.sources or request.groups):
        raise InputError("there is nothing to lock: give requirements, sources or groups")
    check_smoke(request.verify_with)
    refuse_stray_items(request.settings, request.sources)
    request = replace(request, verify=request.verify or request.verify_with is not None)
    output = Output(request)
    kind = kind_of(request, output)
    targets = with_locked_code(kind.targets(), output.headers, output.path)
    request = _with_header_command(request, targets[0], output)
    if targets[0].settings.python_version == AUTO:
        from abisolve.operations.newest_python import with_newest_python  # it needs the solver's code

        targets = with_newest_python(request, kind, output, targets, progress)
        version, command = str(targets[0].settings.python_version), request.style.command
        if command and version.count(".") > 1:  # only the command can tell later runs of a patch release
            command = command.replace(f"--python-version={AUTO}", f"--python-version={version}")
            request = replace(request, style=replace(request.style, command=command))

    with open_targets(targets, progress) as (session, runs):
        output.refuse_targets([run.target for run in runs])
        inputs = kind.read(session, request, runs)
        if request.wheel_dir or any(one.inputs.builds for one in inputs):
            from abisolve.operations.lock_builds import with_wheel_folder  # most requests build nothing

            request, inputs = with_wheel_folder(request, output, inputs)
        last_answer = LastAnswer(session, request, output, inputs)
        if result := last_answer.recall():
            output.save({output.path: result.text})
            return result

        from abisolve.operations.new_lock import new_lock  # a recalled answer needs none of the solver's code

        solve_and_write = partial(new_lock, session, request, output, inputs)
        return last_answer.record(solve_and_write)


def _with_header_command(request: LockRequest, target: TargetSettings, output: Output) -> LockRequest:
    """The request, with the command that the lock's header will show. It keeps the options of the earlier header."""
    command = target.command(request.style.command, next(iter(output.headers), None))
    return replace(request, style=replace(request.style, command=command))
