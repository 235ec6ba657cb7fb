"""`lock --python-version auto`: choose the newest Python for which a request has wheels, and a solution."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from abisolve.model.errors import InputError, Refusal
from abisolve.model.faults import curable_in_code
from abisolve.model.filenames import normal_name
from abisolve.model.remarks import AutoOrigin, Cause, Remark
from abisolve.model.request import LockRequest
from abisolve.model.requires_dist import all_of
from abisolve.model.results import ProgressCallback
from abisolve.operations.lock_kinds import WheelLock
from abisolve.operations.lock_output import Output
from abisolve.operations.opening import open_targets, runs_of
from abisolve.packages.repository import backend_choices
from abisolve.packages.session import Session
from abisolve.reporting.fault_messages import fault_summary
from abisolve.reporting.refusal_errors import error_for
from abisolve.solve.limits import Limits
from abisolve.solve.missing_wheels import Survey, survey
from abisolve.solve.request_inputs import TargetInputs
from abisolve.solve.solver import Solved, WheelSolver
from abisolve.solve.strategy import best_solution
from abisolve.solve.user_code import cure_of
from abisolve.targets.installed_pythons import installed_pythons
from abisolve.targets.interpreter import AUTO
from abisolve.targets.python_choice import allowed_minors, choose_python
from abisolve.targets.target_lists import TargetSettings

_LAST_PATCH = 12  # every version of Python 3 that has ended had as many patch releases
_log = logging.getLogger("abisolve.targets")


class _Verdict(NamedTuple):
    """How well one version of Python serves a request."""

    minor: int
    missing: Sequence[str] = ()  # the releases that have wheels only for other versions
    failure: str = ""  # why it has no solution, in a line
    in_code: Mapping[str, int] = {}  # what the user's code lacks in its solution, and the last Python to offer that
    is_tied: bool = True  # some wheel of its solution is for this version alone
    has_versions: bool = True  # some set of versions meets the request
    patch: int = 0  # the first patch release on which one does

    @property
    def flaws(self) -> tuple[bool, int, bool, int]:
        """The less, the better."""
        return not self.has_versions, len(self.missing), bool(self.failure), len(self.in_code)


def with_newest_python(
    request: LockRequest,
    kind: WheelLock,
    output: Output,
    targets: Sequence[TargetSettings],
    progress: ProgressCallback | None,
) -> list[TargetSettings]:
    """The targets, with the version of Python that suits all of them, and the reason for it."""
    settings = targets[0].settings
    stated = choose_python(settings).range
    minors = allowed_minors(stated)
    is_here = not (settings.host or any(one.settings.platform for one in targets))
    installed = {minor for minor, _ in installed_pythons()} if is_here else set(minors)

    def at(minor: int, patch: int = 0) -> list[TargetSettings]:
        version = f"3.{minor}.{patch}" if patch else f"3.{minor}"
        return [one._replace(settings=replace(one.settings, python_version=version)) for one in targets]

    def chosen(minor: int, origin: Remark, patch: int = 0) -> list[TargetSettings]:
        asides = [AutoOrigin.LATER_PATCH(version=f"3.{minor}.{patch}")] if patch else []
        asides += [] if minor in installed else [AutoOrigin.NOT_INSTALLED()]
        return [one._replace(origin=origin, asides=tuple(asides)) for one in at(minor, patch)]

    with open_targets(at(minors[0]), progress) as (session, first):

        def read(minor: int, patch: int = 0) -> list[TargetInputs]:
            return kind.read(session, request, runs_of(session, at(minor, patch), first[0].target.code))

        locked = [minor for minor in minors for header in output.headers if header.python_version == f"3.{minor}"]
        may_stay = locked and output.headers[0].option("--python-version") == AUTO and not request.upgrade
        if may_stay and all(_keeps_its_pins(session, one) for one in read(locked[0])):
            return chosen(locked[0], AutoOrigin.STILL_AUTO(lock=str(output.path)))
        verdicts: list[_Verdict] = []
        for minor in minors:
            if any(verdict.in_code and max(verdict.in_code.values()) < minor for verdict in verdicts):
                continue  # it would do no more for the code than a newer one did
            with session.working_on(f"trying Python 3.{minor}"):
                verdict = _judge_patches(session, minor, read)
            verdicts.append(verdict)
            problems = [*(f"no wheel of {release}" for release in verdict.missing), verdict.failure, *verdict.in_code]
            _log.info("Python 3.%d: %s", minor, "; ".join(filter(None, problems)) or "all has wheels")
            # Wheels for any Python say nothing for the newest, so one that is at hand is better. A trial needs one.
            is_indifferent = not (verdict.is_tied or any(any(other.flaws) for other in verdicts))
            if not any(verdict.flaws) and (minor in installed or not (is_indifferent or request.verify)):
                break
    # If all fail, the lock itself will say why, and does so best for a Python that the user has.
    best = min(verdicts, key=lambda one: (one.flaws, one.minor not in installed and not (one.missing or one.in_code)))
    return chosen(best.minor, _reason(best, verdicts, str(stated.path) if stated else None), best.patch)


def _reason(best: _Verdict, verdicts: Sequence[_Verdict], project: str | None) -> Remark:
    """Why a Python was taken, and not the next newer one."""
    newer = next((verdict for verdict in reversed(verdicts) if verdict.minor > best.minor), None)
    if best.missing:
        return AutoOrigin.MOST_WHEELS(releases=tuple(best.missing))
    if best.failure:
        return AutoOrigin.NONE_WORKS()
    if newer is None:
        return AutoOrigin.NEWEST_ALLOWED(path=project)
    if newer.missing:
        return AutoOrigin.NEWEST_WITH_WHEELS(releases=tuple(newer.missing))
    if why := newer.failure or max(newer.in_code, key=newer.in_code.__getitem__, default=None):
        return AutoOrigin.NEWEST_WORKING(minor=newer.minor, why=why)
    return AutoOrigin.NEWEST_INSTALLED()


def _surveyed(session: Session, read: TargetInputs) -> Survey | Refusal | None:
    """The survey for one target. Of the torch backends that `auto` allows, the first that has all wheels counts."""
    found = []
    for target in backend_choices(session, read.inputs.sources, read.target):
        solver = WheelSolver(session, read.inputs, target)
        found.append(outcome := survey(solver, solver.problem(Limits()), any_python=True))
        if isinstance(outcome, Survey) and not outcome.missing:
            return outcome
    return next((outcome for outcome in found if isinstance(outcome, Survey)), found[0])


def _keeps_its_pins(session: Session, read: TargetInputs) -> bool:
    """Whether the pins of the earlier lock still meet the request."""
    found, pins = _surveyed(session, read), read.inputs.earlier
    if not isinstance(found, Survey):
        return False
    files = (file for file in found.selection.files.values() if not file.is_tree)
    return all(file.name in pins and pins[file.name].version == file.release for file in files)


def _judge_patches(session: Session, minor: int, read: Callable[[int, int], Sequence[TargetInputs]]) -> _Verdict:
    """The verdict on a Python, from the first patch release that the request allows. pandas 1.3 needs 3.7.1."""

    def allows(patch: int) -> bool:
        return not any(isinstance(_surveyed(session, one), Refusal) for one in read(minor, patch))

    try:
        verdict = _judge(session, minor, read(minor, 0))
        if verdict.has_versions or not allows(_LAST_PATCH):
            return verdict
        patch = next(filter(allows, range(1, _LAST_PATCH + 1)))
        return _judge(session, minor, read(minor, patch))._replace(patch=patch)
    except InputError as error:  # a wheel that is named by its URL, or a build, may be for another Python
        return _Verdict(minor, failure=_first_line(error), has_versions=False)


def _judge(session: Session, minor: int, read: Sequence[TargetInputs]) -> _Verdict:
    """The verdict on one Python. Links and names are judged only once everything has a wheel."""
    surveys = []
    for one in read:
        if isinstance(found := _surveyed(session, one), Refusal):
            return _Verdict(minor, failure=_first_line(error_for(found)), has_versions=False)
        surveys += [found] if found else []
    if missing := dict.fromkeys(str(one.file) for found in surveys for one in found.missing):
        return _Verdict(minor, list(missing))
    in_code: dict[str, int] = {}
    for one in read:
        outcome = best_solution(session, one.inputs, one.target, Limits())
        if isinstance(outcome := outcome.proved() if isinstance(outcome, Solved) else outcome, Refusal):
            return _Verdict(minor, failure=_first_line(error_for(outcome)))
        in_code.update(_lacking_in_code(outcome))
    is_tied = any(f"-cp3{minor}-cp3" in file.filename for found in surveys for file in found.selection.files.values())
    return _Verdict(minor, in_code=in_code, is_tied=is_tied)


def _lacking_in_code(solved: Solved) -> Iterator[tuple[str, int]]:
    """What the user's code lacks that an older Python would give it, each with the last minor version that would."""
    report, versions = solved.assessment.report, solved.assessment.versions
    for fault in report.warnings:
        if fault.cause and fault.cause.kind is Cause.CODE_TOO_OLD:
            yield fault_summary(fault, versions), dict(fault.cause.values)["last"]
    for fault in curable_in_code(report):
        if last := _last_python_with(*cure_of(fault), solved):
            yield fault_summary(fault, versions), last


def _last_python_with(name: str, bound: str, solved: Solved) -> int | None:
    """The last Python that has wheels within a bound and the user's requirements, if it is before the target's."""
    lines = (line.requirement for line in solved.problem.user_lines if normal_name(line.requirement.name) == name)
    project = solved.repository.project(name)
    allowed = list(all_of([SpecifierSet(bound), *(line.specifier for line in lines)]).filter(project.versions))
    if any(file.is_wheel for version in allowed for file in project.files(version)):
        return None
    minors = (minor for version in allowed for minor in project.wheels_for_other_pythons(version))
    return max((minor for minor in minors if minor < project.python.minor), default=None)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(":")
