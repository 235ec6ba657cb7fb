"""The strategy for an environment file: find packages that link, then take conda's builds in place of sdists."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from abisolve.model.errors import Refusal
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Notice, Remark
from abisolve.model.target import Target, subdir_of
from abisolve.packages.repository import Repository
from abisolve.packages.session import Session
from abisolve.solve.conda.channels import Channels
from abisolve.solve.conda_builds import (
    conda_spec,
    has_build,
    is_replaceable,
    uses_cuda,
)
from abisolve.solve.conda_search import CondaSearch, Step
from abisolve.solve.limits import Limits
from abisolve.solve.request_inputs import Inputs
from abisolve.solve.solver import Solved
from abisolve.solve.torch_backends import with_best_backend

_PYTHONS_BACK = 2  # conda's builds trail a new Python, but one that is years old must not take the environment back


def solve_environment_file(session: Session, inputs: Inputs, target: Target, limits: Limits) -> Solved | Refusal:
    """The solution for the conda packages and the pip section of an environment file."""
    settings, file = inputs.request.settings, inputs.environment_file
    assert file is not None
    session.http.trust(inputs.sources.trusted_hosts)
    channels = channels_of(session, inputs, target)
    # Here a driver alone speaks of `__cuda`, and asks for nothing from PyTorch's index.
    if not (settings.torch_backend or settings.torch_channel or settings.torch_index_url):
        target = target.with_backend(None)
    outcome = with_best_backend(
        session, inputs, target, lambda choice: CondaSolver(session, inputs, channels, choice).solve(limits, hints=True)
    )
    return outcome._replace(notices=(*file.notices, *outcome.notices)) if isinstance(outcome, Solved) else outcome


def channels_of(session: Session, inputs: Inputs, target: Target) -> Channels:
    """The channels that a request's environment file searches."""
    file, folder = inputs.environment_file, Path(inputs.request.sources[0]).parent
    assert file is not None
    channels = Channels(session, file.channels, folder, subdir_of(target.interpreter.platform), file.specs)
    channels.priority = file.priority or channels.priority
    return channels


class CondaSolver(NamedTuple):
    """The `Solver` for an environment file."""

    session: Session
    inputs: Inputs
    channels: Channels
    target: Target

    def solve(self, limits: Limits, hints: bool = False) -> Solved | Refusal:
        try:
            return _Builds(self, limits, hints).run()._replace(solver=self)
        except Refusal as refusal:
            return refusal


class _Builds:
    """One solve, in which conda's builds take the place of the sdists that pip would have to compile."""

    def __init__(self, solver: CondaSolver, limits: Limits, hints: bool) -> None:
        self._session, self._inputs, self._channels, _ = solver
        self._search = CondaSearch(*solver, limits._replace(is_placeholder=self._is_placeholder), hints)
        self._keeps_sdists = limits.keeps_sdists
        self._has_build: dict[PackageFile, bool] = {}
        self._unfit: dict[str, Remark | None] = {}  # the projects that stay sdists though conda has builds, and why

    def run(self) -> Solved:
        while True:
            solved = self._search.linked()
            unfit = len(self._unfit)
            while len(self._unfit) == unfit and (sdists := self._placeholders(solved)):
                solved = self._with_builds(solved, self._search.last, sdists)
            # An sdist that has turned out to stay must be solved again, with what it really requires.
            if len(self._unfit) == unfit:
                notices = (notice for name, notice in self._unfit.items() if notice and name in solved.files)
                return solved._replace(notices=(*solved.notices, *notices))

    def _is_placeholder(self, repository: Repository, sdist: PackageFile) -> bool:
        if self._keeps_sdists or sdist.name in self._unfit:
            return False
        if sdist not in self._has_build:
            self._has_build[sdist] = has_build(self._channels, self._inputs, repository, sdist)
        return self._has_build[sdist]

    def _placeholders(self, solved: Solved) -> list[PackageFile]:
        """The sdists of a solution for which conda's builds are still to be tried."""
        sdists = (file for file in solved.files.values() if not (file.is_binary or file.is_conda))
        return [file for file in sdists if self._is_placeholder(solved.repository, file)]

    def _with_builds(self, solved: Solved, step: Step, sdists: Sequence[PackageFile]) -> Solved:
        """A solution with conda's builds in place of these sdists. Those that do not fit are added to `_unfit`."""
        specs = {file.name: conda_spec(self._session, self._channels, file.name, solved.problem) for file in sdists}
        self._unfit |= {name: None for name, spec in specs.items() if not spec}
        wanted = {name: spec for name, spec in specs.items() if spec}
        minor = solved.target.interpreter.version.minor - _PYTHONS_BACK
        step = step._replace(conda_request=step.conda_request.limited(f"python >=3.{minor}"))
        if len(wanted) > 1:
            found, _ = self._built(solved, step._replace(built=(*step.built, *wanted.values())))
            if found:
                return found
        best = solved
        for name, spec in wanted.items():
            found, displaced = self._built(solved, following := step._replace(built=(*step.built, spec)))
            if found:
                best, step = found, following
                continue
            records = self._channels.matching(spec)
            is_for_cuda = all({"__cuda", "cuda-version", "cudatoolkit"} & record.requires.keys() for record in records)
            self._unfit[name] = Notice.CONDA_BUILD_UNFIT(
                name=name, package=spec.name, wheels=displaced, needs_cuda=is_for_cuda and not self._search.has_cuda
            )
        return best

    def _built(self, before: Solved, step: Step) -> tuple[Solved | None, list[str]]:
        """The solution of a step that takes conda's builds, or the files that those would replace and must not.

        A build brings conda's own torch, say. That will not do for one from another index, nor a CPU build for a GPU.
        """
        try:
            side = self._search.side(step)
        except Refusal:
            return None, []
        replaced = [file for name, file in before.files.items() if not file.is_conda and name in side.prefix.files]
        if fixed := [str(file) for file in replaced if not is_replaceable(file, self._inputs, before.repository)]:
            return None, fixed
        found = self._search.linked_from(step, before.files)
        if found is None or (self._search.has_cuda and uses_cuda(before) and not uses_cuda(found)):
            return None, []
        return found, []
