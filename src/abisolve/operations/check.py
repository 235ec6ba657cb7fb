"""`abisolve check`: judge a lock, a list of pins, an installer's plan or an installed environment, as it stands."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from abisolve.files.lockfile.header import read_headers, target_name
from abisolve.index.sources import Sources
from abisolve.managers import is_project_lock
from abisolve.model.errors import InputError, NoSolutionError
from abisolve.model.faults import with_code_errors
from abisolve.model.remarks import Ignored, Remark
from abisolve.model.request import CheckRequest
from abisolve.model.results import ProgressCallback, Report
from abisolve.model.target import Target
from abisolve.model.user_code import UserCode
from abisolve.operations.each_target import for_each_target
from abisolve.operations.opening import TargetRun, open_targets
from abisolve.packages.session import Session
from abisolve.reporting.fix_messages import fix_command, joint_report
from abisolve.reporting.refusal_errors import refusals_as_errors
from abisolve.reporting.repairs import repair_command
from abisolve.reporting.reports import public_report
from abisolve.reporting.target_messages import report_on_targets, unjudged
from abisolve.reporting.wordings import worded
from abisolve.solve.checking.pinned_files import (
    PinnedFiles,
    assess_pinned,
    find_pinned,
    for_later_patches,
    read_subject,
    to_be_compiled,
)
from abisolve.targets.gpu_detection import with_detected_gpu
from abisolve.targets.locked_code import with_locked_code
from abisolve.targets.project_python import within_project
from abisolve.targets.target_lists import refuse_stray_items, targets_of


def check(request: CheckRequest, progress: ProgressCallback | None = None) -> Report:
    """Judge a lock, pins, an installer's plan or an installed environment.

    A link fault is in the report, and is not raised. Nothing is added, installed or run.
    """
    settings, has_files = request.settings, _names_files(request)
    refuse_stray_items(settings, [request.lock])
    text = read_subject(request)
    headers = read_headers(text, request.lock)
    wanted = targets_of(within_project(settings, [request.lock]), headers, request.lock)
    wanted = with_locked_code(wanted, headers, request.lock)
    if len(wanted) > 1 and (request.against or request.plan is not None or not has_files):
        subject = "--against" if request.against else "a plan" if has_files else "an installed environment"
        raise InputError(f"{subject} is for one target; name it with --platform and --python-version")

    with open_targets(wanted, progress) as (session, runs):
        if len(runs) > 1:
            return _with_repair(_check_each(request, text, session, runs), request)
        sources, target = runs[0]
        target = with_detected_gpu(target) if settings.python else target
        if request.against:
            from abisolve.operations.against import check_against  # few checks ask for it

            report = check_against(request, session, sources, replace(target, code=UserCode()))
            notice = Ignored.UNREAD_CODE(why="everything, since --against judges one wheel")
            return replace(report, summary=f"{report.summary}\n  {worded(notice)}") if target.code else report
        if not has_files:
            return _check_environment(request, session, sources, target, plan=None)
        chosen, notices = find_pinned(request, text, session, sources, target)
        if chosen[0].stored.is_plan and settings.python:
            return _check_environment(request, session, sources, target, plan=chosen[0])
        chosen += list(for_later_patches(request, text, session, sources, target, chosen))
        return _with_repair(_report_on(chosen, request, notices, names_target=True), request)


def _names_files(request: CheckRequest) -> bool:
    """Whether a request has a lock, pins or a plan. Raise InputError unless it is clear what is to be checked."""
    subjects = [request.lock is not None, bool(request.pins), request.plan is not None].count(True)
    if subjects > 1:
        raise InputError("give only one of a lock, pins and a plan to check")
    if not subjects and not request.settings.python:
        raise InputError("give a lock to check, or --python EXE to check an installed environment")
    if request.against and not str(request.lock).endswith(".whl"):
        raise InputError("--against takes one wheel to check")
    return subjects == 1


def _check_environment(
    request: CheckRequest, session: Session, sources: Sources, target: Target, plan: PinnedFiles | None
) -> Report:
    """The report on an installed environment: as an installer's plan would leave it, or else with its repair."""
    # The check of a lock needs neither of these.
    from abisolve.solve.checking.installed_environment import InstalledEnvironment
    from abisolve.solve.on_top.repair import plan_repair

    installed = InstalledEnvironment(session, target, plan.files.values() if plan else ())
    assessment = with_code_errors(installed.assess(sources, request.everything))
    repair = None if plan else plan_repair(session, sources, target, installed.inventory, assessment.errors)
    report = public_report(assessment, request.settings.strict, target)
    summary = "\n  ".join([report.summary, *map(worded, target.code.notices)])
    return replace(report, summary=summary, repair=repair_command(repair) if repair else None)


def _check_each(request: CheckRequest, text: str, session: Session, runs: Sequence[TargetRun]) -> Report:
    """The report on several targets. One for which the lock has no files fails, and the others are still judged."""
    has_packages = bool(read_headers(text))

    def check_one(position: int) -> tuple[str, Report]:
        nonlocal has_packages
        sources, target = runs[position]
        try:
            with refusals_as_errors():
                chosen, notices = find_pinned(request, text, session, sources, target, may_be_empty=True)
                chosen += list(for_later_patches(request, text, session, sources, target, chosen))
        except NoSolutionError as error:
            has_packages = True
            return target_name(target), unjudged(error)
        if chosen[0].stored.is_plan:
            raise InputError("a plan is for one target; name it with --platform and --python-version")
        has_packages |= any(pinned.files for pinned in chosen)
        return target_name(chosen[0].target), _report_on(chosen, request, notices, names_target=False)

    reports = for_each_target([run.target for run in runs], check_one)
    if not has_packages:
        raise InputError(f"there is nothing to check: {request.lock or 'the list'} has no package for these targets")
    return report_on_targets(reports)


def _report_on(
    chosen: Sequence[PinnedFiles], request: CheckRequest, notices: Sequence[Remark], *, names_target: bool
) -> Report:
    judged = [(pinned, assess_pinned(pinned, request.everything)) for pinned in chosen]
    command = "abisolve fix" if is_project_lock(Path(request.lock or "")) else "abisolve lock"
    notices = [*to_be_compiled(chosen, command), *notices, *chosen[0].target.code.notices]
    return joint_report(judged, request.settings.strict, notices, names_target=names_target)


def _with_repair(report: Report, request: CheckRequest) -> Report:
    """A report, with the command that mends it if it is on a project's lock that has faults."""
    if not any(fault.status == "error" for fault in report.faults) or not is_project_lock(Path(request.lock or "")):
        return report
    return replace(report, repair=fix_command(str(request.lock), request.settings))
