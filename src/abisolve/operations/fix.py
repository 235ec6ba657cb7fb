"""`abisolve fix`: make a project's lock link, by bounds in its manifest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from abisolve.files.lockfile.header import target_name
from abisolve.managers.base import Manager
from abisolve.managers.discovery import find_manager
from abisolve.managers.plain.base import PlainManager
from abisolve.model.bounds import Bound, Changes, NotMoved
from abisolve.model.errors import AbisolveError, InputError, NoWheelsError, Refusal
from abisolve.model.fix_request import FixRequest, FixResult
from abisolve.model.locked_releases import ReleaseChange, moves_between
from abisolve.model.remarks import Notice, Origin, Remark
from abisolve.model.request import Settings, check_smoke
from abisolve.model.results import ProgressCallback, Report
from abisolve.operations.each_target import for_each_target
from abisolve.operations.opening import TargetRun, open_targets
from abisolve.operations.project_sync import environment_to_sync, sync
from abisolve.packages.session import Session
from abisolve.projects.code_offer import code_offer
from abisolve.projects.plain_project import PinnedProject, PlainProject
from abisolve.projects.planning import Stuck, give_up_scripts, more_stuck, one_per_package, plan_bounds, preview
from abisolve.projects.prebuilt_sources import plan_sources
from abisolve.projects.project import Project
from abisolve.projects.relocking import Snapshot, apply, bring_up_to_date, change_sources, upgrade_faulty
from abisolve.projects.trial_bounds import TrialPlanner
from abisolve.reporting import fix_messages
from abisolve.reporting.fault_messages import fault_summary
from abisolve.reporting.fix_messages import joint_report
from abisolve.reporting.refusal_errors import refusals_as_errors
from abisolve.reporting.target_messages import report_on_targets, target_note
from abisolve.reporting.trial_messages import log_trial, trial_notices
from abisolve.reporting.wordings import worded
from abisolve.solve.checking.pinned_files import to_be_compiled
from abisolve.targets.target_lists import TargetSettings, refuse_stray_items, targets_of
from abisolve.trial.runner import TrialRunner
from abisolve.util.processes import scratch_folder, signals_as_interrupts, uninterrupted
from abisolve.util.words import listed

T = TypeVar("T")
_MAX_ROUNDS = 12  # for each target; a round that makes no progress ends the run sooner


class _Outcome(NamedTuple):
    """What was done to a project, or would be."""

    changes: Changes
    is_changed: bool
    notices: Sequence[Remark] = ()
    moves: Sequence[ReleaseChange] = ()


def fix(request: FixRequest, progress: ProgressCallback | None = None) -> FixResult:
    """Write the bounds that make a project's lock link, and have its manager lock again.

    After an error or an interrupt, the manifest and the lock are as they were, unless only the sync has failed.
    """
    refuse_stray_items(request.settings, [request.path])
    request = replace(request, verify=request.verify or request.verify_with is not None)
    manager = find_manager(Path(request.path), request.settings.offline)
    prefix = environment_to_sync(manager, request) if request.sync else None
    change_lines = partial(fix_messages.change_lines, manifest=str(manager.manifest), is_done=False)

    with open_targets(_targets(request, manager, prefix), progress) as (session, runs):
        projects = _projects(manager, session, runs, change_lines)
        projects[0].notices += projects[0].target.code.notices
        if (request.settings.prebuilt or request.settings.prebuilt_from) and isinstance(projects[0], PinnedProject):
            raise InputError(f"--prebuilt does not change the pins of {manager.lock}; use `abisolve lock --prebuilt`")
        stored = manager.bounds()
        manager.use_sources(projects[0].sources, projects[0].has_project)
        if options := tuple(manager.kept_options):
            projects[0].notices.append(Notice.KEPT_OPTIONS(manager=manager.name, options=options))
        is_read_only = request.dry_run or all(project.target.unchecked for project in projects)
        try:
            with refusals_as_errors():
                outcome = _preview(projects, request) if is_read_only else _mend(projects, request, stored)
        except AbisolveError as error:
            for notice in _notices(projects):
                error.add_note(worded(notice))
            if isinstance(error, NoWheelsError):
                error.hint = fix_messages.NO_WHEELS_HINT
            if not request.settings.prebuilt and (note := fix_messages.prebuilt_note(error, projects[0].target.rules)):
                error.add_note(note)
            raise
        if not (request.settings.code or request.settings.no_code):
            projects[0].notices += code_offer(projects[0])
        report = _report(projects, request.settings, [*outcome.notices, *_notices(projects)])
        is_done = not request.dry_run
        changes = [*change_lines(outcome.changes, is_done=is_done), *fix_messages.moved_lines(outcome.moves)]
        summary = [fix_messages.fix_summary(manager.lock, manager.manifest, report, outcome.is_changed, is_done)]
        if report.ok and not request.verify and any(locked.has_conda_code for locked in projects[0].environments):
            summary.append(f"  {fix_messages.unread_conda_code(str(request.path), request.settings)}")
        if request.sync and report.ok:
            with _noting([*changes, fix_messages.not_synced_note(manager.lock, manager.install_command)]):
                changes += sync(projects[0], prefix, request.settings, progress)
        elif is_done and report.ok:
            summary.append(fix_messages.sync_advice(str(request.path), request.settings, manager.install_command))

    return FixResult(
        manager=manager.name,
        manifest=str(manager.manifest),
        lock=str(manager.lock),
        bounds=fix_messages.public_bounds(stored, outcome.changes),
        changed=outcome.is_changed,
        changes=tuple(changes),
        report=report,
        summary="\n".join(summary),
    )


def _projects(
    manager: Manager, session: Session, runs: Sequence[TargetRun], lines: Callable[[Changes], Iterable[str]]
) -> list[Project]:
    """The project as each target sees it."""
    projects: list[Project] = []
    for run in runs:
        target = run.target.with_backend(None)  # the manifest says where torch comes from
        parts = session, run.sources, target, fault_summary, lines
        if isinstance(manager, PlainManager):
            projects.append(PinnedProject.or_plain(PlainProject(manager, *parts, on_each_target=projects)))
        else:
            projects.append(Project(manager, *parts))
    return projects


def _mend(projects: Sequence[Project], request: FixRequest, stored: Sequence[Bound]) -> _Outcome:
    """Change the project. `stored` are the bounds that its manifest has at the start."""
    manager = projects[0].manager
    with _restored_on_failure(projects[0]) as snapshot:
        before = manager.releases()
        if any(sources := plan_sources(projects, request.settings)):
            change_sources(projects[0], sources)
        bring_up_to_date(projects)
        _judge_first(projects)
        with _trials(projects[0], request) if request.verify else nullcontext() as trials:
            _change_until_it_links(projects, stored, trials)
        notices = trial_notices(*trials.results) if trials else []
        bounds, moves = manager.bounds(), list(moves_between(before, manager.releases()))
        notices += _on_lone_wheels(manager, sources.added)
        if snapshot.edited and not projects[0].is_up_to_date():
            notices.append(Notice.OUT_OF_DATE(lock=manager.lock, manifest=manager.manifest))
    return _Outcome(Changes(_lacking(bounds, stored), _lacking(stored, bounds)), snapshot.changed, notices, moves)


def _change_until_it_links(projects: Sequence[Project], stored: Sequence[Bound], trials: TrialPlanner | None) -> None:
    """Plan, apply and judge, until the lock links on every target and passes its trials.

    The targets take turns. The bounds are those that the manager's newest answer needs, so a fault that is left comes
    from old pins, which are upgraded. If the manager does not move them, the next round takes them as they are.
    """
    manager = projects[0].manager

    def has_lost_a_bound() -> bool:
        """Whether one of the stored bounds was removed. Then each target may add it back, even if its lock links."""
        kept = manager.bounds()
        return not all(bound.is_among(kept) for bound in stored)

    project, *waiting = projects
    may_add, start_of_turn = has_lost_a_bound(), Snapshot(project)
    stuck: Stuck = {}
    for _ in range(_MAX_ROUNDS * len(projects)):
        try:
            apply(project, plan_bounds(project, stuck, may_add))
            if project.faulty:
                upgrade_faulty(project)
            if project.faulty:
                stuck = more_stuck(project, stuck)
                continue
        except (AbisolveError, Refusal) as error:
            if len(projects) > 1:
                error.add_note(target_note(project.target))
            raise
        if len(projects) > 1 and start_of_turn.changed:  # all the others must see the new lock
            _on_each(projects, Project.judge)
            position = projects.index(project)
            waiting = [*projects[position + 1 :], *projects[:position]]
        if waiting:
            project, may_add = waiting.pop(0), has_lost_a_bound()
        elif trials and any(changes := trials.next_changes()):
            apply(project, changes)
            may_add = bool(changes.removed)
        else:
            return
        stuck, start_of_turn = {}, Snapshot(project)
    raise NotMoved(manager.title, [locked.assessment for project in projects for locked in project.faulty])


def _preview(projects: Sequence[Project], request: FixRequest) -> _Outcome:
    """The changes that `_mend` would start with, on all targets together. No file is written."""
    manager = projects[0].manager
    if not manager.lock.is_file():
        advice = f"`{manager.name} lock` makes one, as does `abisolve fix`"
        error = InputError(f"there is no {manager.lock} to check; {advice}")
        for line in projects[0].change_lines(plan_sources(projects, request.settings)):
            error.add_note(line)
        raise error
    _judge_first(projects)
    if all(project.target.unchecked for project in projects):  # then no bound can be told to be needed, or needless
        return _Outcome(Changes(), False)
    if any(sources := plan_sources(projects, request.settings)):
        return _Outcome(sources, True)
    is_outdated = manager.can_run and not projects[0].is_up_to_date()
    is_behind = is_outdated and manager.lock != manager.manifest
    notices = [Notice.OUT_OF_DATE(lock=manager.lock, manifest=manager.manifest)] if is_behind else []
    if not manager.can_run:
        notices.append(Notice.NOT_COMPARED(manager=manager.title, manifest=manager.manifest))
    plans = _on_each(projects, partial(preview, may_add=is_outdated))
    changes = Changes(
        added=one_per_package(bound for plan in plans for bound in plan.added),
        removed=list(dict.fromkeys(bound for plan in plans for bound in plan.removed)),
        upgraded=sorted({name for plan in plans for name in plan.upgraded}),
    )
    must_change = any(changes) or is_outdated or any(project.faulty for project in projects)
    if request.verify and not must_change:
        with _trials(projects[0], request) as trials:
            changes = trials.plan_afresh()
        notices += [] if any(changes) else trial_notices(*trials.results)
    return _Outcome(changes, must_change or any(changes), notices)


def _targets(request: FixRequest, manager: Manager, prefix: Path | None) -> list[TargetSettings]:
    """The settings of each target. `prefix` is the environment that is to be synced, which then is the target."""
    check_smoke(request.verify_with)
    # Publishers' pages are read for `plan_sources` alone: the manager knows only the wheels that its manifest names.
    settings = replace(request.settings, prebuilt=None, prebuilt_from=())
    settings = replace(settings, project=None if manager.has_environments else manager.manifest)
    if prefix and not (settings.python or settings.python_version or manager.has_environments):
        return [TargetSettings(replace(settings, python=prefix), origin=Origin.ENVIRONMENT(folder=str(prefix)))]
    wanted = targets_of(settings, manager.headers, manager.lock)
    if request.verify and len(wanted) > 1:
        raise InputError("--verify is for one target; run it on each kind of machine, without the lists of targets")
    if manager.has_environments:
        return [target._replace(origin=Origin.CONDA_TO_CHOOSE(path=str(manager.manifest))) for target in wanted]
    return wanted


def _on_each(projects: Sequence[Project], work: Callable[[Project], T]) -> list[T]:
    """The result of some work on each target. With several, an error names all those that it is for."""
    return for_each_target([project.target for project in projects], lambda position: work(projects[position]))


def _judge_first(projects: Sequence[Project]) -> None:
    """Judge the lock on each target. Raise InputError if it has packages, and none of them is for any target."""
    manager = projects[0].manager
    _on_each(projects, Project.judge)
    if not any(locked.pinned.files for project in projects for locked in project.environments) and manager.releases():
        targets = listed([str(project.target.interpreter) for project in projects], "or")
        raise InputError(f"there is nothing to check: {manager.lock} has no package for {targets}")
    if projects[0].target.code:
        _on_each(projects, give_up_scripts)


@contextmanager
def _trials(project: Project, request: FixRequest) -> Iterator[TrialPlanner]:
    with scratch_folder() as folder:
        runner = TrialRunner(project.session, project.sources, project.target, folder)
        yield TrialPlanner(project, runner, request.verify_with, log_trial)


@contextmanager
def _restored_on_failure(project: Project) -> Iterator[Snapshot]:
    """Put a project's files back after an error, Ctrl-C, or a signal that would end the process."""
    manager, snapshot = project.manager, Snapshot(project)
    with signals_as_interrupts():
        try:
            yield snapshot
        except BaseException as error:
            with uninterrupted():
                try:
                    snapshot.restore()
                    error.add_note(fix_messages.restored_note([manager.manifest, manager.lock], snapshot.edited))
                except AbisolveError as failure:  # such as an edit that is saved half done
                    error.add_note(fix_messages.not_restored_note(manager.manifest, failure))
            raise


@contextmanager
def _noting(lines: Iterable[str]) -> Iterator[None]:
    """Add some lines to an error that the block raises."""
    try:
        yield
    except AbisolveError as error:
        for line in lines:
            error.add_note(line)
        raise


def _notices(projects: Sequence[Project]) -> list[Remark]:
    """The notices of all targets, each once."""
    return list({worded(notice): notice for project in projects for notice in project.notices}.values())


def _on_lone_wheels(manager: Manager, added: Sequence[Bound]) -> list[Remark]:
    """A notice on the new sources for which the lock has no sdist for other systems to fall back on."""
    from_index = {release.name for release in manager.releases() if not release.is_direct}
    names = sorted({bound.name for bound in added if bound.url} - from_index)
    is_universal = manager.has_locked and not manager.has_environments
    return [Notice.LONE_WHEELS(names=names, lock=manager.lock)] if names and is_universal else []


def _lacking(bounds: Sequence[Bound], others: Sequence[Bound]) -> list[Bound]:
    """The bounds that are not among the others, with the same marker."""
    return [bound for bound in bounds if not bound.is_among(other for other in others if other.marker == bound.marker)]


def _report(projects: Sequence[Project], settings: Settings, notices: Sequence[Remark]) -> Report:
    """The report on the lock as it was last judged. The notices come at its end."""
    reports, is_one_target = [], len(projects) == 1
    for project in projects:
        judged = [(locked.pinned, locked.assessment) for locked in project.environments]
        waiting = to_be_compiled([pinned for pinned, _ in judged], "abisolve fix", has_looked=bool(settings.prebuilt))
        last = notices if project is projects[-1] else ()
        report = joint_report(judged, settings.strict, [*waiting, *last], names_target=is_one_target)
        reports.append((target_name(project.environments[0].pinned.target), report))
    return reports[0][1] if is_one_target else report_on_targets(reports)
