"""The three kinds of lock: of wheels, of an environment file, and on top of an installed environment.

They differ in their targets and in what is read for each. From then on, the `Inputs` say how to solve.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.model.errors import InputError
from abisolve.model.installation import Installed
from abisolve.model.lock import StoredLock
from abisolve.model.remarks import Origin
from abisolve.model.request import LockRequest, Settings
from abisolve.model.target import subdir_of
from abisolve.operations.lock_output import Output
from abisolve.operations.opening import TargetRun
from abisolve.packages.session import Session
from abisolve.solve.request_inputs import (
    Inputs,
    Keeping,
    TargetInputs,
    inputs_from,
    is_project_file,
    read_inputs,
    requirements_reader,
)
from abisolve.targets.active_environment import named_or_active
from abisolve.targets.interpreter import AUTO
from abisolve.targets.project_python import within_project
from abisolve.targets.target_lists import TargetSettings, targets_of, with_subdirs
from abisolve.util.atomic_write import is_stream


class WheelLock:
    """A lock of requirements files and projects, for pip."""

    def __init__(self, request: LockRequest, output: Output) -> None:
        self._request, self._output = request, output
        self._settings = within_project(request.settings, request.sources)
        self._given: RequirementsFile | None = None  # what the files said when they were first read

    def targets(self) -> list[TargetSettings]:
        """The settings of each target: from the request, its project or the earlier lock."""
        return self._targets_of(self._settings)

    def read(self, session: Session, request: LockRequest, runs: Sequence[TargetRun]) -> list[TargetInputs]:
        """The inputs of each target. Requirements files are read once. What a project says depends on the target."""
        is_project = self._is_project()
        if is_project and (len(runs) > 1 or self._settings.python_version == AUTO):
            _refuse_streams(request)
        targets = [run.target for run in runs]
        earlier_locks = [self._output.earlier(target, targets) for target in targets]
        found: list[TargetInputs] = []
        for run, earlier in zip(runs, earlier_locks, strict=True):
            for_target = replace(request, settings=run.sources.settings)
            if self._given is not None and not is_project:
                inputs = inputs_from(for_target, self._given, run.sources, earlier)
            else:
                inputs = self._inputs(session, for_target, run, earlier, runs)
            self._output.refuse_inputs(inputs.given.paths)
            self._given = inputs.given
            # What an earlier lock for this Python took as an sdist stays accepted.
            is_same = any(
                header.python_version == run.target.markers["python_version"] for header in self._output.headers
            )
            compiled = [(name, pin.version) for name, pin in inputs.earlier.items() if is_same]
            found.append(TargetInputs(run.target, earlier, inputs._replace(compiled=compiled)))
        return found

    def _targets_of(self, settings: Settings) -> list[TargetSettings]:
        wanted = targets_of(settings, self._output.headers, self._output.path, is_rewritten=True)
        if len(wanted) > 1 and self._request.verify:
            advice = "lock first, and then run `abisolve verify` on each kind of machine"
            raise InputError(f"--verify mends a lock for one target, and this one has {len(wanted)}; {advice}")
        return wanted

    def _is_project(self) -> bool:
        return bool(self._request.groups) or any(is_project_file(str(source)) for source in self._request.sources)

    def _inputs(
        self, session: Session, request: LockRequest, run: TargetRun, earlier: StoredLock, runs: Sequence[TargetRun]
    ) -> Inputs:
        return read_inputs(request, requirements_reader(session), run.sources, run.target, earlier)


class CondaLock(WheelLock):
    """A lock of an environment.yml or a pixi manifest. Only this kind imports conda's code."""

    def targets(self) -> list[TargetSettings]:
        from abisolve.solve.conda_inputs import stated_platforms

        settings, output, path = self._settings, self._output, str(self._request.sources[0])
        if settings.python_version == AUTO:
            raise InputError(f"--python-version auto is for wheels; conda chooses the Python, as far as {path} lets it")
        if output.writer.holds_several_targets:
            settings = with_subdirs(settings, stated_platforms(self._request), output.headers, path)
        return [target._replace(origin=Origin.CONDA_TO_CHOOSE(path=path)) for target in self._targets_of(settings)]

    def _is_project(self) -> bool:
        return True

    def _inputs(
        self, session: Session, request: LockRequest, run: TargetRun, earlier: StoredLock, runs: Sequence[TargetRun]
    ) -> Inputs:
        from abisolve.solve.conda_inputs import read_conda_inputs

        subdirs = [subdir_of(other.target.interpreter.platform) for other in runs]
        return read_conda_inputs(request, requirements_reader(session), run.sources, run.target, earlier, subdirs)


class OnTopLock(WheelLock):
    """A lock under `--keep-installed`, which is for one environment. Only this kind imports the code that reads one."""

    def targets(self) -> list[TargetSettings]:
        settings, output = self._settings, self._output
        if output.writer.is_conda:
            raise InputError("--keep-installed is for wheels; an environment file is locked as a whole")
        if settings.platforms or settings.python_versions:
            raise InputError(
                "--keep-installed is for one environment, so it cannot take --platforms or --python-versions"
            )
        if settings.python_version == AUTO:
            raise InputError("--keep-installed is for one environment, so it cannot take --python-version auto")
        if len(output.headers) > 1:
            cause = f"{output.path} is for {len(output.headers)} targets"
            raise InputError(f"--keep-installed is for one environment, and {cause}; name another output with -o")
        python = named_or_active(settings.python or (None if settings.project else sys.executable))
        (target,) = self._targets_of(replace(settings, python=python.executable))
        return [target._replace(origin=Installed.ENVIRONMENT(python=python) if settings.project else None)]

    def read(self, session: Session, request: LockRequest, runs: Sequence[TargetRun]) -> list[TargetInputs]:
        from abisolve.environment.install.environment_lock import finish_installs
        from abisolve.environment.inventory import Inventory

        ((target, earlier, inputs),) = super().read(session, request, runs)
        finish_installs(target.interpreter.prefix, target.interpreter.sites)
        keeping = Keeping(Inventory(target.interpreter, session.disk), inputs.upgraded, flag="--upgrade-package")
        return [TargetInputs(target, earlier, inputs._replace(keeping=keeping))]


def kind_of(request: LockRequest, output: Output) -> WheelLock:
    """The kind of lock that a request asks for."""
    if request.keep_installed:
        return OnTopLock(request, output)
    return CondaLock(request, output) if output.writer.is_conda else WheelLock(request, output)


def _refuse_streams(request: LockRequest) -> None:
    for path in (*request.sources, *request.constraints, *request.overrides):
        if path == "-" or is_stream(Path(path)):
            raise InputError(f"{path} can be read only once, and a project is read for each target; save it as a file")
