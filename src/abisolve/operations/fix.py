"""`abisolve fix`: make the lock of a uv, Poetry, PDM or pixi project link, by bounds in its manifest."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from abisolve.model.bounds import Bound, Changes
from abisolve.model.errors import AbisolveError, InputError
from abisolve.model.fix_request import FixRequest, FixResult
from abisolve.model.locked_releases import moves_between
from abisolve.model.progress import ProgressCallback
from abisolve.model.remarks import Notice, Origin, Remark
from abisolve.model.results import Report
from abisolve.packages.opening import open_targets
from abisolve.projects.fixing.each_target import judge_each, make_each_link, preview_each
from abisolve.projects.fixing.judged_project import Locked, Project
from abisolve.projects.fixing.relocking import apply, bring_up_to_date, has_faults, make_link
from abisolve.projects.fixing.restoring import restored_on_failure
from abisolve.projects.managers import find_manager
from abisolve.reporting.errors import refusals_as_errors
from abisolve.reporting.fix_messages import change_lines, fix_summary, joint_report, moved_lines, public_bounds, unmoved
from abisolve.reporting.team_locks import report_on_targets, target_name
from abisolve.reporting.wordings import worded
from abisolve.targets.target_lists import refuse_stray_items, targets_of
from abisolve.util.words import listed

_MAX_TRIAL_ROUNDS = 4


class _Outcome(NamedTuple):
    """What was done to a project, or would be."""

    environments: Sequence[Sequence[Locked]]  # for each target
    changes: Changes
    is_changed: bool
    notices: Sequence[Remark] = ()
    moved: Sequence[str] = ()


def fix(request: FixRequest, progress: ProgressCallback | None = None) -> FixResult:
    """Write the bounds that make a project's lock link, and have its manager lock again.

    After an error or an interrupt, the manifest and the lock are as they were.
    """
    refuse_stray_items(request.settings, [request.path])
    manager = find_manager(Path(request.path), request.settings.offline)
    if request.verify or request.verify_with is not None:
        from abisolve.trial.verification import check_smoke

        if manager.has_environments:
            raise InputError(
                f"--verify is for wheels alone; run `abisolve verify --python` on {manager.title}'s environment"
            )
        check_smoke(request.verify_with)
        request = replace(request, verify=True)
    settings = replace(request.settings, project=None if manager.has_environments else manager.manifest)
    wanted = targets_of(settings)
    if manager.has_environments:
        wanted = [one._replace(origin=Origin.CONDA_TO_CHOOSE(path=str(manager.manifest))) for one in wanted]
    if wanted[1:] and request.verify:
        raise InputError("--verify is for one target; run it on each kind of machine, without the lists of targets")

    with open_targets(wanted, progress) as (session, runs):
        projects, stored = [Project(manager, session, *run) for run in runs], manager.bounds()
        manager.use_sources(projects[0].sources, projects[0].has_project)
        is_read_only = request.dry_run or all(run.target.unchecked for run in runs)
        options = tuple(manager.kept_options)
        kept = Notice.KEPT_OPTIONS(manager=manager.name, options=options) if options else None
        try:
            with refusals_as_errors():
                outcome = _preview(projects, request) if is_read_only else _mend(projects, request, stored)
        except AbisolveError as error:
            if kept:
                error.add_note(worded(kept))
            raise

    if kept:
        outcome = outcome._replace(notices=[*outcome.notices, kept])
    report = _report(outcome, settings.strict)
    is_done = not request.dry_run
    lines = [*change_lines(outcome.changes, str(manager.manifest), is_done), *outcome.moved]
    return FixResult(
        manager=manager.name,
        manifest=str(manager.manifest),
        lock=str(manager.lock),
        bounds=public_bounds(stored, outcome.changes),
        changed=outcome.is_changed,
        changes=tuple(lines),
        report=report,
        summary=fix_summary(str(manager.lock), report, outcome.is_changed, is_done),
    )


def _report(outcome: _Outcome, strict: bool) -> Report:
    """The report on the lock as it is now."""
    names_target = not outcome.environments[1:]
    reports = []
    for environments in outcome.environments:
        target = environments[0].pinned.target
        judged = [
            (own.pinned.combination.own, own.pinned.target if names_target else None, own.assessment)
            for own in environments
        ]
        notices = outcome.notices if environments is outcome.environments[-1] else ()
        reports.append((target_name(target), joint_report(judged, strict, notices)))
    return reports[0][1] if names_target else report_on_targets(reports)


def _judged(projects: Sequence[Project]) -> list[list[Locked]]:
    """The judgment on each target. Raise InputError if the lock has packages, and none of them is judged."""
    manager, judged = projects[0].manager, judge_each(projects)
    if not any(locked.pinned.files for environments in judged for locked in environments) and manager.releases():
        targets = listed([str(project.target.interpreter) for project in projects], "or")
        raise InputError(f"there is nothing to check: {manager.lock} has no package for {targets}")
    return judged


def _preview(projects: Sequence[Project], request: FixRequest) -> _Outcome:
    """What would be done. No file is written."""
    project, manager = projects[0], projects[0].manager
    if not manager.lock.is_file():
        raise InputError(
            f"there is no {manager.lock} to check; `{manager.name} lock` makes one, as does `abisolve fix`"
        )
    judged = _judged(projects)
    if all(own.target.unchecked for own in projects):  # then no bound can be told to be needed, or needless
        return _Outcome(judged, Changes(), False)
    is_outdated = manager.can_run and not manager.is_up_to_date()
    notices = [Notice.OUT_OF_DATE(lock=manager.lock, manifest=manager.manifest)] if is_outdated else []
    if not manager.can_run:
        notices.append(Notice.NOT_COMPARED(manager=manager.title, manifest=manager.manifest))
    changes = preview_each(projects, judged, may_add=is_outdated)
    is_faulty = any(map(has_faults, judged))
    if request.verify and not (any(changes) or is_faulty or is_outdated):
        from abisolve.projects.fixing.trial_bounds import plan_by_trial
        from abisolve.trial.bench import open_bench

        with open_bench(project.session, project.sources, project.target) as bench:
            changes, seen = plan_by_trial(project, bench, judged[0], request.verify_with, reconsider=True)
        notices += [] if any(changes) else seen
    return _Outcome(judged, changes, any(changes) or is_faulty or is_outdated, notices)


def _mend(projects: Sequence[Project], request: FixRequest, stored: Sequence[Bound]) -> _Outcome:
    manager = projects[0].manager
    with restored_on_failure(projects[0]) as snapshot:
        before = manager.releases()
        bring_up_to_date(projects)
        last = make_each_link(projects, _judged(projects), stored)
        notices: Sequence[Remark] = ()
        if request.verify:
            last[0], notices = _verified(projects[0], last[0], request.verify_with)
        bounds, moved = manager.bounds(), list(moved_lines(moves_between(before, manager.releases())))
        if snapshot.edited and not manager.is_up_to_date():
            notices = [*notices, Notice.OUT_OF_DATE(lock=manager.lock, manifest=manager.manifest)]

    def lacking(these: Sequence[Bound], those: Sequence[Bound]) -> list[Bound]:
        return [own for own in these if not any(own.is_like(other) and own.marker == other.marker for other in those)]

    changes = Changes(lacking(bounds, stored), lacking(stored, bounds))
    return _Outcome(last, changes, snapshot.changed, notices, moved)


def _verified(project: Project, environments: list[Locked], smoke: str | None) -> tuple[list[Locked], list[Remark]]:
    """Add bounds until the very files of the lock pass a trial."""
    from abisolve.projects.fixing.trial_bounds import plan_by_trial
    from abisolve.trial.bench import open_bench

    with open_bench(project.session, project.sources, project.target) as bench:
        # The first round starts without the bounds of earlier trials, so its files need not be the lock's.
        changes, notices = plan_by_trial(project, bench, environments, smoke, reconsider=True)
        for _ in range(_MAX_TRIAL_ROUNDS):
            if any(changes):
                environments = make_link(project, apply(project, changes, environments), bool(changes.removed))
            changes, notices = plan_by_trial(project, bench, environments, smoke, reconsider=False)
            if not any(changes):
                return environments, notices
    raise unmoved(project.manager.title, [], changes)
