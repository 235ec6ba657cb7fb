"""`abisolve verify`: install a lock, or take an environment as it is, and really import and load what it holds."""

import os
from collections.abc import Mapping

from abisolve.files.lockfile.header import read_headers
from abisolve.model.errors import InputError
from abisolve.model.faults import LinkReport
from abisolve.model.progress import ProgressCallback
from abisolve.model.query_results import Difference, Verification
from abisolve.model.request import CheckRequest
from abisolve.model.target import Target
from abisolve.model.trial_results import SMOKE, TrialResult, check_smoke
from abisolve.operations.sessions import open_targets
from abisolve.packages.session import Session
from abisolve.reporting.trial_messages import after_imports
from abisolve.solve.locking.pinned import PinnedFiles, assess_pinned, find_pinned, read_subject
from abisolve.solve.on_top.installed_environment import InstalledEnvironment
from abisolve.targets.folders import locate
from abisolve.targets.inherited import inherit
from abisolve.targets.target_lists import refuse_other_machine, refuse_several
from abisolve.trial.runner import open_runner
from abisolve.trial.verification import SECONDS_PER_LOAD, Checker, Checks
from abisolve.util.processes import scratch_folder


def verify(
    request: CheckRequest, seconds: int | None, progress: ProgressCallback | None = None, smoke: str | None = None
) -> Verification:
    """What fails, and where the real loader differs from the verdicts. `seconds` limits each load."""
    if request.lock is None and not request.settings.python:
        raise InputError("give a lock to verify, or --python EXE to verify an installed environment")
    check_smoke(smoke)
    text, checks = read_subject(request), Checks(smoke=smoke, seconds=seconds or SECONDS_PER_LOAD)
    refuse_several(request.settings)
    headers = read_headers(text, request.lock)
    # Of several targets, only the one that this machine is can be run.
    inherited = inherit(request.settings, headers[0] if len(headers) == 1 else None, request.lock, is_rewritten=False)

    with open_targets([inherited], progress) as (session, [(sources, target)]):
        refuse_other_machine(target.interpreter, headers, request.lock)
        if request.lock is None:
            installed = InstalledEnvironment(session, target)
            if target.interpreter.executable is None:
                cause = f"{request.settings.python} is {target.interpreter}, which cannot be run here"
                raise InputError(f"{cause}; `abisolve check --python` judges it from its files")
            predicted = installed.assess().report
            # Its symbolic link is not followed: the link is what makes it the interpreter of that environment.
            python = os.path.abspath(locate(str(request.settings.python)) or str(request.settings.python))
            with scratch_folder() as folder:
                found = Checker(session, installed, python, predicted, folder).run(checks)
            return _compared(found, predicted, installed.versions)
        # A lock may hold several environments, such as one for each of two members that conflict.
        chosen = find_pinned(request, text, session, sources, target)[0]
        results = [_tried(pinned, session, target, checks) for pinned in chosen]
    return Verification(
        sum(result.loaded for result in results),
        tuple(dict.fromkeys(item for result in results for item in result.failures)),
        tuple(dict.fromkeys(item for result in results for item in result.false_alarms)),
        tuple(dict.fromkeys(item for result in results for item in result.untried)),
    )


def _tried(pinned: PinnedFiles, session: Session, target: Target, checks: Checks) -> Verification:
    """Install one environment of a lock, and load what it holds."""
    assessment = assess_pinned(pinned)
    with open_runner(session, pinned.repository.sources, target) as runner:
        # The folders and repositories in a project's lock are for its manager to build.
        trees = {pin.name for pin in pinned.stored.pins if pin.tree}
        found = runner.run_uncached(
            [file for file in pinned.files.values() if file.name not in trees], assessment.report, checks
        )
    return _compared(found, assessment.report, assessment.versions)


def _compared(found: TrialResult, predicted: LinkReport, versions: Mapping[str, str]) -> Verification:
    """What a trial showed, set beside what the loader model predicted."""
    faulty = {fault.root for fault in predicted.faults}
    failures, untried = [], []
    for failure in found.failures:
        name = failure.package
        others = [other for other in (*failure.named, *failure.traceback, *failure.linked) if other != name]
        providers = () if failure.want else tuple(others[:1])
        error = after_imports(failure) + failure.error
        item = Difference(
            name, versions.get(name, ""), failure.subject, failure.predicted, error, providers, failure.want
        )
        is_unsettled = failure.want == "memory" or (not failure.is_abi and (failure.want or failure.is_object))
        if is_unsettled and failure.subject != SMOKE:
            untried.append(item)
        elif not failure.is_object or failure.predicted == "links" or failure.subject in faulty:
            failures.append(item)
    alarms = (Difference(name, versions[name], path, "fails", None) for name, path in found.false_alarms)
    return Verification(found.loaded, tuple(failures), tuple(alarms), tuple(untried))
