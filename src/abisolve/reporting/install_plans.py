"""An `InstallPlan` in words."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from abisolve.model.errors import AccessError, NoSolutionError, Refusal
from abisolve.model.faults import Assessment, Fault
from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.files import PackageFile
from abisolve.model.installation import Installed, InstallPlan, PlannedChange
from abisolve.model.remarks import Remark
from abisolve.reporting.fault_messages import most_telling, with_example
from abisolve.reporting.lock_notes import moved_lines
from abisolve.reporting.refusals import no_solution
from abisolve.reporting.reports import summary_lines, tally, unproved
from abisolve.reporting.wordings import worded
from abisolve.resolve.problem import Solution
from abisolve.resolve.refusal import Unsolvable
from abisolve.util.words import counted, listed, some

_OLD_FAULTS_SHOWN = 5
_OBSTACLE_LINES = 2


def plan_lines(
    plan: InstallPlan, solution: Solution, assessment: Assessment, notices: Iterable[Remark]
) -> Iterator[str]:
    """What `install` is about to do. Whatever must go comes first."""
    yield from map(worded, _losses(plan, solution))
    if added := [str(change.file) for change in plan.changes if not change.before]:
        yield f"add {', '.join(added)}"
    if kept := [str(file) for file in plan.kept if not file.name.startswith(CONDA_PREFIX)]:
        yield f"keep {some(kept)}"
    replaced = {change.file.name for change in plan.replacements}
    moves = {name: move for name, move in solution.moves.items() if name not in replaced}
    for name, move in list(moves.items()):
        if (fault := move.conflict.faults[0]).cause and fault.cause.kind is Installed.NEW_SYSTEM_LIBRARY:
            why = f"in {move.conflict.files[0]}, {with_example(fault, move.conflict.versions)}"
            yield f"held back: {solution.selection.files[name]} (not {moves.pop(name).before.release}): {why}"
    yield from moved_lines(replace(solution, moves=moves))
    yield tally(assessment)
    yield from summary_lines(assessment)
    yield from map(worded, notices)


def plan_warnings(plan: InstallPlan, assessment: Assessment) -> list[Remark]:
    """What a plan leaves undone: the releases that it holds back, and the faults that it does not mend."""
    return [*(Installed.HELD_BACK(held=held) for held in plan.held_back), *_old_faults(plan, assessment.versions)]


def plan_notices(plan: InstallPlan, solution: Solution, assessment: Assessment) -> list[Remark]:
    """What the user should know of a lock that was solved on top of an environment."""
    return [*_losses(plan, solution), *plan_warnings(plan, assessment)]


def outcome_line(plan: InstallPlan, installer: str | None, imported: Sequence[str]) -> str:
    """The last line of `install`. `installer` is the one that carried the plan out, or None after a dry run.

    `imported` are the replaced projects that the calling process has imported already.
    """
    if not plan.changes:
        return "nothing to do: the environment meets the request"
    replaced = len(plan.replacements)
    added = counted(len(plan.changes) - replaced, "package")
    owners = list(dict.fromkeys(collision.owner for collision in plan.collisions))
    overwritten = f", over files of {listed(owners)}" if owners else ""
    if installer is None:
        return f"nothing was changed: it would add {added} and replace {replaced or 'none'}{overwritten}"
    replacing = f"{replaced or 'none'} replaced"
    if owners:
        replacing = f"{f'{replacing}, ' if replaced else ''}files of {listed(owners)} overwritten"
    restart = f"; restart Python, which has imported the old {listed(imported)}" if imported else ""
    return f"installed with {installer}: {added} added, {replacing}{restart}"


def needs_permission(
    plan: InstallPlan, solution: Solution, names: Collection[str], obstacle: Unsolvable | None, flag: str
) -> NoSolutionError:
    """The error for a plan that replaces builds which no index could give back. `flag` would permit it.

    `obstacle` is the refusal of the solve that kept them.
    """
    leaving = {change.file.name: change.before for change in plan.replacements}
    leaving |= {collision.owner: collision.before for collision in plan.collisions}
    builds = listed([str(leaving[name] or name).removeprefix(CONDA_PREFIX) for name in names])
    lines = [f"the request cannot be met with {builds}, which no index could give back. It would:"]
    lines += [f"  {worded(remark)}" for remark in _losses(plan, solution)]
    kept = no_solution(obstacle) if obstacle and obstacle.conflicts else None
    if kept:
        lines += f"That is because {kept}".splitlines()[:_OBSTACLE_LINES]
    flags = " ".join(f"{flag} {name}" for name in sorted(names))
    return NoSolutionError("\n".join(lines), f"to go ahead all the same, add {flags}", kept.faults if kept else ())


def lost_for_good(damage: Fault, installed: PackageFile) -> NoSolutionError:
    """The error for a needed package that has lost files, and that no index has."""
    return NoSolutionError(
        f"the request needs {installed}, and {with_example(damage, {})}",
        "no index in use has that project: install it again from where it came",
    )


def without_backend(error: NoSolutionError, backend: str, failure: AccessError | None) -> NoSolutionError:
    """An error from the usual indexes, with why that of the installed torch's backend was not searched."""
    why = f"could not be read: {failure}" if failure else f"is used with --torch-backend {backend}"
    message = f"{error}\nThe installed torch is a build for {backend}, whose index {why}"
    return NoSolutionError(message, error.hint, error.faults, error.gave_up)


def unpacked_and_faulty(assessment: Assessment, was_built: bool, is_isolated: bool) -> NoSolutionError:
    """The error for files that were downloaded or built, and do not link."""
    error = unproved(assessment)
    hint = "to build against what is installed, add --no-build-isolation" if was_built and is_isolated else None
    how = "built here" if was_built else "downloaded"
    return NoSolutionError(f"nothing was installed: as it was {how}, {error}", hint, error.faults)


def unforeseen_requirement(file: PackageFile, requirement: object) -> NoSolutionError:
    """The error for a file whose own metadata differs from that which the solve was given."""
    cause = "which its index or its sdist did not say"
    return NoSolutionError(f"nothing was installed: {file.filename} requires {requirement}, {cause}")


def _losses(plan: InstallPlan, solution: Solution) -> list[Remark]:
    """A remark for each installed distribution that goes. Those that only follow another come last."""
    replaced = {change.file for change in plan.replacements}
    reasons = {change.file: _reason(change, solution, replaced) for change in plan.replacements}
    remarks = []
    for file, before, provenance, _, _, damage in sorted(plan.replacements, key=lambda change: reasons[change.file]):
        is_rebuild = before is not None and before.version == file.version and not damage
        after = f"{file.release} from {file.filename}" if is_rebuild else file.release
        remarks.append(Installed.REPLACED(before=before, after=after, provenance=provenance, why=reasons[file][1]))
    remarks += [Installed.LEFTOVER(old=old, new=new) for old, new in plan.leftovers]
    return remarks + [Installed.COLLISION(collision=collision) for collision in plan.collisions]


def _reason(change: PlannedChange, solution: Solution, replaced: Collection[PackageFile]) -> tuple[int, str]:
    """The requirement or the fault that calls for a replacement, after its distance from the request."""
    need, move = change.need, solution.moves.get(change.file.name)
    required = fault = ""
    if need:
        required = f"{need.package or need.place} requires {'this file' if need.requirement.url else need.requirement}"
    if move:
        example = with_example(most_telling(move.conflict.faults, 1)[0], move.conflict.versions)
        fault = f"in {move.conflict.files[0]}, {example}"
    if need and need.package not in replaced:
        return 0, required
    if move and any(file.name == change.file.name for file in move.conflict.files):
        return 1, fault
    if change.damage:
        return 1, with_example(change.damage, {})
    if change.unmet:
        return 2, f"it requires {change.unmet}"
    return 3, required or fault


def _old_faults(plan: InstallPlan, versions: Mapping[str, str]) -> Iterator[Remark]:
    """A remark for each of the first few packages that were broken before."""
    first = {fault.package: fault for fault in reversed(plan.old_faults)}
    for name in sorted(first)[:_OLD_FAULTS_SHOWN]:
        yield Installed.OLD_FAULT(release=f"{name} {versions[name]}", fault=with_example(first[name], versions))
    if len(first) > _OLD_FAULTS_SHOWN:
        yield Installed.MORE_OLD_FAULTS(count=len(first) - _OLD_FAULTS_SHOWN)


REFUSALS: dict[type[Refusal], Callable[[Any], NoSolutionError]] = {}
