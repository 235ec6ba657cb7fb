"""`abisolve verify`: install a lock, or take an environment as it is, and really import and load what it holds."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from abisolve.files.lockfile.header import read_headers
from abisolve.index.sources import Sources
from abisolve.model.errors import InputError
from abisolve.model.faults import Assessment
from abisolve.model.open_markers import is_patch_open
from abisolve.model.query_results import Difference, Verification
from abisolve.model.request import CheckRequest, check_smoke
from abisolve.model.results import ProgressCallback
from abisolve.model.target import Target
from abisolve.model.trial_results import SMOKE, TrialResult
from abisolve.operations.opening import open_targets
from abisolve.packages.session import Session
from abisolve.reporting.trial_messages import public_failure
from abisolve.solve.checking.installed_environment import InstalledEnvironment
from abisolve.solve.checking.pinned_files import PinnedFiles, assess_pinned, find_pinned, read_subject
from abisolve.targets.environment_folders import locate
from abisolve.targets.installed_pythons import find_python
from abisolve.targets.locked_code import with_locked_code
from abisolve.targets.target_lists import inherit, refuse_other_machine, refuse_several
from abisolve.trial.checks import SECONDS_PER_LOAD, Checker, Checks
from abisolve.trial.runner import TrialRunner, refuse_other_system
from abisolve.util.grouping import unique
from abisolve.util.processes import scratch_folder

_Trial = tuple[Assessment, TrialResult]  # what the loader model predicts for an environment, and what happened


def verify(
    request: CheckRequest, seconds: int | None, progress: ProgressCallback | None = None, smoke: str | None = None
) -> Verification:
    """What fails, and where the real loader differs from the verdicts. `seconds` limits each load."""
    if request.lock is None and not request.settings.python:
        raise InputError("give a lock to verify, or --python EXE to verify an installed environment")
    check_smoke(smoke)
    text, checks = read_subject(request), Checks(smoke=smoke, seconds=seconds or SECONDS_PER_LOAD, with_top_level=True)
    refuse_several(request.settings)
    headers = read_headers(text, request.lock)
    # Of several targets, only the one that this machine is can be run.
    inherited = inherit(request.settings, headers[0] if len(headers) == 1 else None, request.lock, is_rewritten=False)
    wanted = [inherited]
    with suppress(InputError):  # a lock may have come here without its code
        wanted = with_locked_code(wanted, headers, request.lock) if smoke else wanted

    with open_targets(wanted, progress) as (session, [(sources, target)]):
        refuse_other_machine(target.interpreter, headers, request.lock)
        checks = checks.with_code(target.code)
        if request.lock is None:
            return _compared([_try_installed(str(request.settings.python), session, sources, target, checks)])
        refuse_other_system(target)
        # A lock may have other pins for other patch releases, and one of those is to run it.
        if is_patch_open(target.markers) and (python := find_python(target.interpreter)):
            target = replace(target, interpreter=replace(target.interpreter, markers=python.markers))
        # A lock may hold several environments, such as one for each of two members that conflict.
        environments = find_pinned(request, text, session, sources, target)[0]
        return _compared([_try_locked(pinned, session, target, checks) for pinned in environments])


def _try_installed(python: str, session: Session, sources: Sources, target: Target, checks: Checks) -> _Trial:
    """Run the checks in the environment of an interpreter, as it is."""
    installed = InstalledEnvironment(session, target)
    if target.interpreter.executable is None:
        cause = f"{python} is {target.interpreter}, which cannot be run here"
        raise InputError(f"{cause}; `abisolve check --python` judges it from its files")
    predicted = installed.assess(sources)
    # Its symbolic link is not followed: the link is what makes it the interpreter of that environment.
    python = os.path.abspath(locate(python) or python)
    with scratch_folder() as folder:
        return predicted, Checker(session, installed, python, predicted.report, folder).run(checks)


def _try_locked(pinned: PinnedFiles, session: Session, target: Target, checks: Checks) -> _Trial:
    """Install one environment of a lock, and run the checks in it."""
    predicted = assess_pinned(pinned)
    # The folders and repositories in a project's lock are for its manager to build.
    trees = {pin.name for pin in pinned.stored.pins if pin.tree}
    files = [file for file in pinned.files.values() if file.name not in trees]
    with scratch_folder() as folder:
        runner = TrialRunner(session, pinned.repository.sources, target, folder)
        return predicted, runner.run_uncached(files, predicted.report, checks.asking(pinned.stored.asked))


def _compared(trials: Sequence[_Trial]) -> Verification:
    """What some trials showed, set beside what the loader model predicted."""
    failures, false_alarms, untried = [], [], []
    for predicted, result in trials:
        versions, faulty = predicted.versions, {fault.root for fault in predicted.report.faults}
        false_alarms += [Difference(name, versions[name], path, "fails", None) for name, path in result.false_alarms]
        for failure in result.failures:
            is_in_doubt = failure.want or failure.is_object or failure.is_vague
            is_unsettled = failure.want == "memory" or (is_in_doubt and not failure.is_abi)
            if is_unsettled and failure.subject != SMOKE:
                untried.append(public_failure(failure, versions))
            elif not failure.is_object or failure.predicted == "links" or failure.subject in faulty:
                failures.append(public_failure(failure, versions))
    ran = TrialResult().joined(*(result for _, result in trials))
    found = Verification(ran.loaded, unique(failures), unique(false_alarms), unique(untried), unique(ran.imported))
    found = replace(found, modules=ran.modules, untried_modules=ran.untried_modules)
    return replace(found, scripts=unique(ran.scripts), left_out=unique(ran.left_out))
