"""An `InstallPlan` in words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from abisolve.model import install_refusals as refused
from abisolve.model.errors import NoSolutionError, Refusal
from abisolve.model.faults import Assessment, most_telling
from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.installation import Collision, HeldBack, Installed, InstallPlan, Provenance, StatedRequirement, Why
from abisolve.model.remarks import Remark, RemarkKind
from abisolve.reporting.fault_messages import with_example
from abisolve.reporting.lock_notes import moved_lines
from abisolve.reporting.no_solution import no_solution
from abisolve.reporting.reports import summary_lines, tally, unproved
from abisolve.reporting.wordings import worded
from abisolve.resolve.problem import Conflict, Solution
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.util.words import counted, listed, some

_OLD_FAULTS_SHOWN = 5
_OBSTACLE_LINES = 2
_LOST_BUILDS = {
    Provenance.INDEX: "a build that no index in use has",
    Provenance.CONDA: "a conda package",
    Provenance.EDITABLE: "an editable install",
    Provenance.DIRECT: "installed from a path or a URL",
    Provenance.UNRECORDED: "installed with no list of its files",
}


def plan_lines(plan: InstallPlan, solution: Solution, assessment: Assessment, notices: Iterable[str]) -> Iterator[str]:
    """What `install` is about to do. Whatever must go comes first."""
    yield from _losses(plan)
    if added := [str(file) for name, file in plan.files.items() if name not in plan.replaced]:
        yield f"add {', '.join(added)}"
    if kept := [str(file) for file in plan.kept if not file.name.startswith(CONDA_PREFIX)]:
        yield f"keep {some(kept)}"
    moves = {name: move for name, move in solution.moves.items() if name not in plan.replaced}
    for name, move in list(moves.items()):
        if (fault := move.conflict.faults[0]).cause and fault.cause.kind is Installed.NEW_SYSTEM_LIBRARY:
            why = f"in {move.conflict.files[0]}, {with_example(fault, move.conflict.versions)}"
            yield f"held back: {solution.selection.files[name]} (not {moves.pop(name).before.release}): {why}"
    yield from moved_lines(replace(solution, moves=moves))
    yield tally(assessment)
    yield from summary_lines(assessment)
    yield from notices


def plan_warnings(plan: InstallPlan, assessment: Assessment) -> Iterator[str]:
    """What a plan leaves undone: the releases that it holds back, and the faults that it does not mend."""
    yield from map(_held_back, plan.held_back)
    first, versions = {fault.package: fault for fault in reversed(plan.old_faults)}, assessment.versions
    for name in sorted(first)[:_OLD_FAULTS_SHOWN]:
        yield f"warning: broken before, and left so: {name} {versions[name]}: {with_example(first[name], versions)}"
    if (more := len(first) - _OLD_FAULTS_SHOWN) > 0:
        yield f"warning: {counted(more, 'more package')} had faults before; `abisolve check --python` lists them"


def plan_notices(plan: InstallPlan, assessment: Assessment) -> list[Remark]:
    """What the user should know of a lock that was solved on top of an environment."""
    return [Installed.PLAN_LINE(text=line) for line in (*_losses(plan), *plan_warnings(plan, assessment))]


def outcome_line(plan: InstallPlan, installer: str | None, imported: Sequence[str]) -> str:
    """The last line of `install`. `installer` is the one that carried the plan out, or None after a dry run.

    `imported` are the replaced projects that the calling process has imported already.
    """
    if not plan.changes:
        return "nothing to do: the environment meets the request"
    replaced = len(plan.replaced)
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


def _needs_permission(refusal: refused.NeedsPermission) -> NoSolutionError:
    plan, obstacle = refusal.plan, refusal.obstacle
    leaving = {**plan.replaced, **{collision.owner: collision.before for collision in plan.collisions}}
    builds = listed([str(leaving[name] or name).removeprefix(CONDA_PREFIX) for name in refusal.names])
    lines = [f"the request cannot be met with {builds}, which no index could give back. It would:"]
    lines += [f"  {line}" for line in _losses(plan)]
    kept = no_solution(obstacle) if isinstance(obstacle, Unsolvable) else None
    if kept:
        lines += f"That is because {kept}".splitlines()[:_OBSTACLE_LINES]
    flags = " ".join(f"{refusal.flag} {name}" for name in sorted(refusal.names))
    return NoSolutionError("\n".join(lines), f"to go ahead all the same, add {flags}", kept.faults if kept else ())


def _unpacked_and_faulty(refusal: refused.UnpackedAndFaulty) -> NoSolutionError:
    error = unproved(refusal.assessment)
    was_isolated = refusal.was_built and refusal.is_isolated
    hint = "to build against what is installed, add --no-build-isolation" if was_isolated else None
    how = "built here" if refusal.was_built else "downloaded"
    return NoSolutionError(f"nothing was installed: as it was {how}, {error}", hint, error.faults)


def _losses(plan: InstallPlan) -> Iterator[str]:
    """A line for each installed distribution that goes. Those that only follow another come last."""
    reasons = {change.name: _why(change.reason) for change in plan.changes if change.before}
    for name in sorted(reasons, key=reasons.__getitem__):
        file, (_, why) = plan.files[name], reasons[name]
        origin = f" ({_LOST_BUILDS[plan.lost_builds[name]]})" if name in plan.lost_builds else ""
        source = f" from {file.filename}" if plan.is_rebuild(name) and name not in plan.damaged else ""
        yield f"replace {plan.replaced[name]}{origin} with {file.release}{source}{why and f': {why}'}"
    for old, new in plan.leftovers:
        yield f"overwrite {old}, which nothing will require, with the files of {new}"
    yield from map(_collision, plan.collisions)


def _held_back(held: HeldBack) -> str:
    lead = f"held back: {held.file} (not {held.newest.release}"
    if held.requirement:
        return f"{lead}, which requires {held.requirement}), to keep {held.instead}"
    return f"{lead}), to fit the other packages"


def _collision(collision: Collision) -> str:
    owner = f"{collision.owner} {collision.before.release}" if collision.before else collision.owner
    origin = f" ({_LOST_BUILDS[collision.lost_build]})" if collision.lost_build else ""
    files = counted(len(collision.paths), "file")
    return f"overwrite {files} of {owner}{origin} with those of {collision.file}: {some(collision.paths)}"


def _why(reason: Remark) -> tuple[int, str]:
    """How far the reason for a replacement is from the request, and its words."""
    distance, wording = REASONS[reason.kind]
    return distance, wording(**dict(reason.values))


def _required(need: StatedRequirement) -> str:
    return f"{need.package or need.place} requires {'this file' if need.requirement.url else need.requirement}"


def _does_not_link(conflict: Conflict) -> str:
    return f"in {conflict.files[0]}, {with_example(most_telling(conflict.faults, 1)[0], conflict.versions)}"


# These are not in the table of `worded`, since they need the words for faults, which are built on that table.
REASONS: dict[RemarkKind, tuple[int, Callable[..., str]]] = {
    Why.REQUIRED: (0, _required),
    Why.DOES_NOT_LINK: (1, _does_not_link),
    Why.LOST_FILES: (1, lambda fault: with_example(fault, {})),
    Why.BUILT_AGAIN: (1, "it was compiled against another release of what it links to".format),
    Why.REQUIRES_OLD: (2, "it requires {requirement}".format),
    Why.FOLLOWS: (3, lambda cause: _why(cause)[1] if cause else ""),
}

REFUSALS: dict[type[Refusal], Callable[[Any], NoSolutionError]] = {
    refused.Unproved: lambda refusal: unproved(refusal.assessment),
    refused.NeedsPermission: _needs_permission,
    refused.LostForGood: lambda refusal: NoSolutionError(
        f"the request needs {refusal.installed}, and {with_example(refusal.damage, {})}",
        "no index in use has that project: install it again from where it came",
    ),
    refused.UnpackedAndFaulty: _unpacked_and_faulty,
    refused.UnforeseenRequirement: lambda refusal: NoSolutionError(
        f"nothing was installed: {refusal.file.filename} requires {refusal.requirement}, "
        "which its index or its sdist did not say"
    ),
    refused.UnavailableRelease: lambda lock: NoSolutionError(f"{lock.place} pins {lock.pin}, but {worded(lock.why)}"),
}
