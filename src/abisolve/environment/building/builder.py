"""The builder: it calls a project's build backend, as pip does. No process or temporary file outlasts a build.

It uses pyproject-hooks, on which pypa/build stands. That library's own name is `build`, so importing it could run the
build.py that many projects have.
"""

import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, BuildBackendWarning, HookMissing

from abisolve.data.rules_file import load_rules
from abisolve.environment.building.build_requirements import BuildRequirements
from abisolve.environment.building.build_settings import build_settings
from abisolve.environment.building.build_system import PIPS_DEFAULT, read_build_system
from abisolve.environment.building.compilers import Framework, Toolchain, Tools
from abisolve.environment.building.isolation import Additions, IsolatedEnvironment, pip_variables
from abisolve.environment.building.left_out import LeftOut
from abisolve.environment.building.nvcc import without_nvcc
from abisolve.environment.building.source_trees import SourceTree, source_tree
from abisolve.environment.building.steps import BuildError, Steps
from abisolve.facts.store.database import LOG_FOLDER, cache_folder
from abisolve.formats.archives.metadata import parse_metadata
from abisolve.index.sources import Sources
from abisolve.model.errors import CorruptError, disk_errors
from abisolve.model.facts import Metadata
from abisolve.model.target import Gpu
from abisolve.targets.interpreter import probed
from abisolve.util.grouping import grouped
from abisolve.util.processes import scratch_folder

_log = logging.getLogger("abisolve.build")
_Config = dict[str, str | list[str]] | None


class BuiltWheel(NamedTuple):
    """A wheel, and the source that it was built from."""

    path: Path
    source: SourceTree
    is_editable: bool
    left_out: LeftOut | None = None


@dataclass
class Builder:
    """Builds on one Python, with build requirements from the indexes of `sources`. A failure is a BuildError.

    A `location` is the URL of an sdist on this machine, of a folder or of a repository. It may hold a login.
    """

    sources: Sources
    python: str  # the command that starts it
    inherited: Sequence[int] = ()  # the file descriptors that children keep open
    title: str = "a package"  # what is built, for the lines of progress and the log's name
    name: str = ""  # its project, for which the user may have settings
    additions: Additions = field(default_factory=Additions)
    is_avoided: Callable[[str], bool] = frozenset().__contains__  # to need such a project raises FrameworkNeeded
    waiting: tuple[str, ...] = ()  # the projects whose builds need this one

    def metadata(self, location: str) -> tuple[Metadata, str | None]:
        """The metadata that a build gives, and the commit if the source is a repository."""
        config = _config(self.sources.pip.words("config-settings"))
        with self._prepared(location, config) as (backend, source, scratch):
            dist_info = scratch / backend.prepare_metadata_for_build_wheel(str(scratch), config)
            try:
                return parse_metadata((dist_info / "METADATA").read_bytes()), source.commit
            except (OSError, CorruptError) as error:
                raise BuildError("abisolve", str(error)) from error

    def check(self, location: str, framework: Framework | None, gpu: Gpu | None) -> Tools:
        """The tools for a build, or a BuildError if it is sure to fail. This only reads the source."""
        with scratch_folder() as scratch:
            source = source_tree(location, scratch / "source", Steps(scratch, self.inherited))
            return self._tools(source, scratch, framework, gpu)

    def _tools(self, source: SourceTree, scratch: Path, framework: Framework | None, gpu: Gpu | None) -> Tools:
        variables = os.environ | build_settings(self.sources, self.name).variables
        rule = load_rules(self.sources.settings.rules).package(self.name)
        return Toolchain(source.project, scratch, variables, rule, framework, gpu).tools()

    def wheel(
        self,
        location: str,
        folder: Path,
        settings: Sequence[str],
        checkout: Path | None = None,
        tools: Tools | None = None,
    ) -> BuiltWheel:
        """Build a wheel into a folder. Each of the `settings` is a `KEY=VALUE` for the backend.

        With a `checkout` the wheel is editable, and a repository is checked out there to stay.
        A caller that gives the `tools` of `check` is to report a `left_out` that matters.
        """
        config = _config(settings)
        with disk_errors(f"cannot write to {folder}"):
            folder.mkdir(parents=True, exist_ok=True)
        used = tools or Tools()

        def tools_for(source: SourceTree, scratch: Path) -> Tools:
            nonlocal used
            used = tools or self._tools(source, scratch, None, None)
            return used

        with self._prepared(location, config, checkout, tools_for) as (backend, source, _):
            build = backend.build_editable if checkout else backend.build_wheel
            path = folder / build(str(folder), config)
        left_out = None if checkout else used.expected.missing_from(path)  # an editable's objects stay in its folder
        if left_out and not (left_out.matters and tools):
            _log.log(logging.WARNING if left_out.matters else logging.INFO, "%s %s", self.title, left_out.text)
        return BuiltWheel(path, source, checkout is not None, left_out)

    @contextmanager
    def _prepared(
        self,
        location: str,
        config: _Config,
        checkout: Path | None = None,
        tools_for: Callable[[SourceTree, Path], Tools] = lambda *_: Tools(),
    ) -> Iterator[tuple[BuildBackendHookCaller, SourceTree, Path]]:
        """A backend whose build requirements are installed, with the project's source and a scratch folder."""
        settings, added = build_settings(self.sources, self.name), self.additions
        warnings.simplefilter("ignore", BuildBackendWarning)  # they are for the project's authors
        with scratch_folder() as scratch, ExitStack() as stack:
            steps = Steps(scratch, self.inherited, self.title)
            stack.enter_context(steps.logged(cache_folder(self.sources.settings) / LOG_FOLDER))
            source = source_tree(location, checkout or scratch / "source", steps)
            stack.enter_context(source.left_as_it_was(is_editable=checkout is not None))
            if not any((source.project / name).is_file() for name in ("pyproject.toml", "setup.py")):
                raise BuildError("abisolve", "it has neither a pyproject.toml nor a setup.py")
            requires, name, backend_path = read_build_system(source.project) or PIPS_DEFAULT
            variables = os.environ | pip_variables(self.sources)  # a backend may run pip too
            tools = tools_for(source, scratch)
            python = probed(self.python)
            isolated = IsolatedEnvironment(self.python, python, steps, added.sites) if settings.is_isolated else None
            variables |= {**settings.variables, **tools.variables} | (isolated.variables if isolated else {})
            path = added.search_path(settings.variables.get("PATH", os.environ.get("PATH", os.defpath)))
            path = without_nvcc(path, scratch) if tools.hides_nvcc else path
            variables["PATH"] = os.pathsep.join([isolated.scripts, path]) if isolated else path
            if added.sites and not isolated:
                variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*added.sites, variables.get("PYTHONPATH")]))

            def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
                steps.run("the build backend", cmd, {**variables, **(extra_environ or {})}, source.project)

            try:
                backend = BuildBackendHookCaller(str(source.project), name, backend_path, run, self.python)
            except ValueError as error:
                raise BuildError("abisolve", f"`backend-path` in pyproject.toml is wrong: {error}") from error
            try:
                if isolated:
                    more = backend.get_requires_for_build_editable if checkout else backend.get_requires_for_build_wheel
                    limits = settings.constraints, added.provided, added.preferred, self.is_avoided
                    with BuildRequirements(self.sources, python, scratch / "wheels", *limits, self._needed) as wheels:
                        isolated.install(wheels.add([*requires, *settings.requirements, *added.requirements]))
                        isolated.install(wheels.add(more(config)))
                yield backend, source, scratch
            except BackendUnavailable as error:
                raise BuildError("the build backend", error.traceback or str(error)) from error
            except HookMissing as error:
                raise BuildError("the build backend", f"{name} has no {error.hook_name}") from error

    def _needed(self, name: str, location: str, folder: Path) -> Path:
        """Build the wheel of a build requirement."""
        waiting = (*self.waiting, self.name)
        if name in waiting:
            raise BuildError("abisolve", f"the builds need each other: {' needs '.join([*waiting, name])}")
        additions = self.additions._replace(requirements=())
        builder = replace(self, title=f"{name} for {self.title}", name=name, additions=additions, waiting=waiting)
        return builder.wheel(location, folder, ()).path


def _config(settings: Sequence[str]) -> _Config:
    """Some `KEY=VALUE` settings in the form that pip gives them to a backend."""
    lists = grouped(setting.partition("=")[::2] for setting in settings)
    return {key: values if len(values) > 1 else values[0] for key, values in lists.items()} or None
