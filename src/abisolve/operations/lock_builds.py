"""What `--build` adds to `lock`: the wheel folder, and the builds for several targets."""

import logging
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from abisolve.environment.building.kept_wheels import kept_at
from abisolve.model.errors import AccessError, InputError
from abisolve.model.lock import Lock, NoteKind
from abisolve.model.request import LockRequest
from abisolve.model.urls import local_path, relative_path
from abisolve.operations.lock_output import Output
from abisolve.solve.building.building_solver import BuildingSolver
from abisolve.solve.limits import Limits, release_of
from abisolve.solve.request_inputs import TargetInputs
from abisolve.solve.solver import Solved, or_raise


def with_wheel_folder(
    request: LockRequest, output: Output, read: Sequence[TargetInputs]
) -> tuple[LockRequest, list[TargetInputs]]:
    """A request and its inputs, with the wheel folder filled in: that of the earlier lock, or wheels/ beside it."""
    if not any(one.inputs.builds for one in read):
        logging.getLogger(__name__).warning("--wheel-dir has no effect without --build")
        return replace(request, wheel_dir=None), list(read)
    if output.writer.is_conda:
        raise InputError("--build is for wheels; lock the environment file, and then use `abisolve install` in it")
    pins = (pin for one in read for pin in one.earlier.pins)
    earlier = [os.path.dirname(folder) or "." for pin in pins for folder in pin.subjects(NoteKind.BUILT)]
    folder = Path(request.wheel_dir or os.path.normpath(output.folder / next(iter(earlier), "wheels"))).expanduser()
    if re.search(r"(?:^|\s)#|\$\{|\n", relative_path(folder) if folder.is_absolute() else str(folder)):
        raise InputError(f"cannot keep wheels in {folder}: pip and uv would read a comment or a variable in that path")
    there = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    if not there.is_dir():
        raise InputError(f"cannot keep wheels in {folder}: {there} is not a folder")
    if not (request.dry_run or folder.is_dir() or os.access(there, os.W_OK)):
        raise AccessError(f"cannot keep wheels in {folder}: {there} cannot be written to")
    style, old_command = request.style, output.headers[0].command if output.headers else ""
    if request.build is None and style.command and "--build" in old_command.split():
        style = replace(style, command=_with_options_of(old_command, style.command))
    if request.wheel_dir and style.command:  # the header, too, is to hold no path of this machine
        typed, shown = (shlex.quote(f"--wheel-dir={path}") for path in (request.wheel_dir, relative_path(folder)))
        style = replace(style, command=style.command.replace(typed, shown) if folder.is_absolute() else style.command)
    request = replace(request, wheel_dir=folder, style=style)

    def changed(one: TargetInputs) -> TargetInputs:
        wanted = replace(one.inputs.request, wheel_dir=folder, style=style)
        return one._replace(inputs=one.inputs._replace(request=wanted))

    return request, list(map(changed, read))


def _with_options_of(old: str, typed: str) -> str:
    """The command for the header of a lock that goes on building: the old one, if it says no more than that."""
    rest = re.sub(r" (?:--build|--wheel-dir=\S*|'--wheel-dir=[^']*')(?= |$)", "", old)
    return old if sorted(rest.split()) == sorted(typed.split()) else f"{typed} --build"


def built_together(solutions: Sequence[Solved]) -> list[Solved]:
    """The agreed solutions of several targets, with their sources built. None starts if a target is out of reach."""
    solvers = {at: BuildingSolver(solved) for at, solved in enumerate(solutions) if solved.to_build()}
    for at, solver in solvers.items():
        solver.refuse_other_machine(solutions[at])
    found = list(solutions)
    for at, solver in solvers.items():
        solved = solutions[at]
        agreed = Limits(releases={name: frozenset([release_of(file.version)]) for name, file in solved.files.items()})
        found[at] = or_raise(or_raise(solver.with_wheels(solved, agreed)).proved())._replace(alone=solved.alone)
    return found


def lacks_wheels(locks: Sequence[Lock]) -> bool:
    """Whether a built wheel of some locks is missing from the wheel folder, or damaged there."""
    paths = (local_path(entry.file.url) for lock in locks for entry in lock.wheels if entry.file.built)
    return not all((kept := kept_at(path.parent)) and kept.is_whole for path in paths if path)


def keep_wheels(solutions: Sequence[Solved], request: LockRequest) -> None:
    """Copy the built wheels of some solutions from the cache to the wheel folder."""
    paths = (local_path(file.url) for solved in solutions for file in solved.files.values() if file.built)
    for path in filter(None, paths):
        if kept := kept_at(path.parent):
            kept.copy_to(Path(str(request.wheel_dir)))
