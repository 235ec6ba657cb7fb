"""`abisolve lock`: from requirements to a lock."""

from dataclasses import replace

from abisolve.model.errors import InputError
from abisolve.model.request import LockRequest, check_smoke
from abisolve.model.results import LockResult, ProgressCallback
from abisolve.operations.last_answer import LastAnswer
from abisolve.operations.lock_kinds import kind_of
from abisolve.operations.lock_output import Output
from abisolve.operations.sessions import open_targets
from abisolve.targets.target_lists import refuse_stray_items


def lock(request: LockRequest, progress: ProgressCallback | None = None) -> LockResult:
    """Resolve a request so that every native extension links, and write the lock if it names an output."""
    if not (request.requirements or request.sources or request.groups):
        raise InputError("there is nothing to lock: give requirements, sources or groups")
    check_smoke(request.verify_with)
    refuse_stray_items(request.settings, request.sources)
    request = replace(request, verify=request.verify or request.verify_with is not None)
    output = Output(request)
    kind = kind_of(request, output)
    wanted = kind.targets()
    command = wanted[0].command(request.style.command, next(iter(output.headers), None))
    request = replace(request, style=replace(request.style, command=command))

    with open_targets(wanted, progress) as (session, runs):
        output.refuse_targets([run.target for run in runs])
        read = kind.read(session, request, runs)
        last_answer = LastAnswer(session, request, output, read)
        if result := last_answer.recall():
            output.save({output.path: result.text})
            return result

        from abisolve.operations.new_lock import new_lock  # a recalled answer needs none of the solver's code

        return last_answer.record(lambda: new_lock(session, request, output, read))
