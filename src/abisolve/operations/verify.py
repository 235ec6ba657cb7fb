"""`abisolve verify`: install a lock, or take an environment as it is, and really import and load what it holds."""

import os

from abisolve.files.lockfile.header import read_headers
from abisolve.model.errors import InputError
from abisolve.model.progress import ProgressCallback
from abisolve.model.query_results import Verification
from abisolve.model.request import CheckRequest
from abisolve.model.target import Target
from abisolve.packages.opening import open_targets
from abisolve.packages.session import Session
from abisolve.solve.locking.pinned import PinnedFiles, assess_pinned, find_pinned, read_subject
from abisolve.solve.on_top.installed_environment import InstalledEnvironment
from abisolve.targets.folders import locate
from abisolve.targets.inherited import inherit
from abisolve.targets.target_lists import refuse_other_machine, refuse_several
from abisolve.trial.bench import open_bench
from abisolve.trial.verification import SECONDS_A_LOAD, Checks, Examiner, check_smoke, compared
from abisolve.util.processes import scratch_folder


def verify(
    request: CheckRequest, seconds: int | None, progress: ProgressCallback | None = None, smoke: str | None = None
) -> Verification:
    """What fails, and where the real loader differs from the verdicts. `seconds` limits each load."""
    if request.lock is None and not request.settings.python:
        raise InputError("give a lock to verify, or --python EXE to verify an installed environment")
    check_smoke(smoke)
    text, checks = read_subject(request), Checks(smoke=smoke, seconds=seconds or SECONDS_A_LOAD)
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
            python = _command(str(request.settings.python))
            with scratch_folder() as folder:
                found = Examiner(session, installed, python, predicted, folder).observe(checks)
            return compared(found, predicted, installed.versions)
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
    with open_bench(session, pinned.repository.sources, target) as bench:
        # The folders and repositories in a project's lock are for its own manager to build.
        trees = {pin.name for pin in pinned.stored.pins if pin.tree}
        found = bench.run([file for file in pinned.files.values() if file.name not in trees], assessment.report, checks)
    return compared(found, assessment.report, assessment.versions)


def _command(python: str) -> str:
    """The absolute path of a command, an interpreter or an environment's own. Its link is what makes it that one's."""
    return os.path.abspath(locate(python) or python)
