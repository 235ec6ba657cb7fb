"""The builder: it calls a project's build backend, through pypa/build.

Every process and temporary file of a build is gone when the build ends, however it ends.
"""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import build
import tomli_w

from abisolve.environment.building.isolation import IsolatedEnvironment, pip_variables
from abisolve.environment.building.source_trees import SourceTree, source_tree
from abisolve.environment.building.steps import BuildError, Steps
from abisolve.formats.archives.metadata import parse_metadata
from abisolve.index.sources import Sources
from abisolve.model.errors import AbisolveError, CorruptError, InputError, disk_errors
from abisolve.model.facts import Metadata
from abisolve.util.grouping import grouped
from abisolve.util.processes import scratch_folder
from abisolve.util.text import read_toml

_KEYS = frozenset({"requires", "build-backend", "backend-path"})  # of `[build-system]`


class BuiltWheel(NamedTuple):
    """A wheel, and the source that it was built from."""

    path: Path
    source: SourceTree
    is_editable: bool


@dataclass
class Builder:
    """Builds on one Python, with build requirements from the indexes of `sources`. A failure is a BuildError.

    A `location` is the URL of an sdist on this machine, of a folder or of a repository. It may hold a login.
    """

    sources: Sources
    python: str  # the command that starts `sources.python`
    inherited: Sequence[int] = ()  # the file descriptors that children keep open

    def metadata(self, location: str) -> tuple[Metadata, str | None]:
        """The metadata that a build gives, and the commit if the source is a repository."""
        config = _config(self.sources.pip.words("config-settings"))
        with self._prepared(location, config) as (project, source, scratch):
            prepared = project.prepare("wheel", scratch / "metadata", config)
            dist_info = Path(prepared or project.metadata_path(scratch / "metadata"))
            try:
                return parse_metadata((dist_info / "METADATA").read_bytes()), source.commit
            except (OSError, CorruptError) as error:
                raise BuildError("abisolve", str(error)) from error

    def wheel(self, location: str, folder: Path, settings: Sequence[str], checkout: Path | None = None) -> BuiltWheel:
        """Build a wheel into a folder. Each of the `settings` is a `KEY=VALUE` for the backend.

        With a `checkout` the wheel is editable, and a repository is checked out there to stay.
        """
        config = _config(settings)
        kind: Literal["wheel", "editable"] = "editable" if checkout else "wheel"
        with self._prepared(location, config, checkout) as (project, source, _):
            return BuiltWheel(Path(project.build(kind, folder, config)), source, checkout is not None)

    @contextmanager
    def _prepared(
        self, location: str, config: build.ConfigSettingsType | None, checkout: Path | None = None
    ) -> Iterator[tuple[build.ProjectBuilder, SourceTree, Path]]:
        """A project whose build requirements are installed, with its source and a scratch folder."""
        # pip's setting means the opposite of its name: PIP_NO_BUILD_ISOLATION=0 switches isolation off.
        is_off_for_pip = self.sources.pip.text("no-build-isolation") and not self.sources.pip.flag("no-build-isolation")
        is_isolated = not (self.sources.settings.no_build_isolation or is_off_for_pip)
        # A backend's warnings are for the project's authors. pypa/build would repeat them in this process.
        with scratch_folder() as scratch, _as_build_errors(), warnings.catch_warnings(action="ignore"):
            steps = Steps(scratch, self.inherited)
            source = source_tree(location, checkout or scratch / "source", steps)
            python, variables = self.python, os.environ | pip_variables(self.sources)  # a backend may run pip too
            isolated = IsolatedEnvironment(python, self.sources, steps) if is_isolated else None
            if isolated:
                python, variables = isolated.python, isolated.activated(variables)

            def call_backend(
                cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
            ) -> None:
                steps.run("the build backend", cmd, {**variables, **(extra_environ or {})}, source.project)

            project = build.ProjectBuilder(_declaration_of(source.project, scratch), python, call_backend)
            if isolated:
                isolated.install(project.build_system_requires)
                isolated.install(project.get_requires_for_build("editable" if checkout else "wheel", config))
            yield project, source, scratch


def _config(settings: Sequence[str]) -> build.ConfigSettingsType | None:
    """Some `KEY=VALUE` settings in the form that pip gives them to a backend."""
    lists = grouped(setting.partition("=")[::2] for setting in settings)
    return {key: values if len(values) > 1 else values[0] for key, values in lists.items()} or None


def _declaration_of(project: Path, scratch: Path) -> Path:
    """The folder from which pypa/build is to read the `[build-system]` table.

    It refuses keys that pip and uv ignore, such as `requires-python`. It then gets a copy without them.
    """
    try:
        table = read_toml(project / "pyproject.toml").get("build-system")
    except InputError:
        return project  # there is no such file, or pypa/build says what is wrong with it
    if not isinstance(table, dict) or table.keys() <= _KEYS:
        return project
    folder, known = scratch / "declaration", {key: table[key] for key in _KEYS & table.keys()}
    with disk_errors(f"cannot write to {scratch}"):
        folder.mkdir()
        if isinstance(paths := known.get("backend-path"), list):  # these must lie below the copy
            (folder / "project").symlink_to(project.absolute(), target_is_directory=True)
            known["backend-path"] = [f"project/{path}" for path in paths]
        (folder / "pyproject.toml").write_text(tomli_w.dumps({"build-system": known}), encoding="utf-8")
    return folder


@contextmanager
def _as_build_errors() -> Iterator[None]:
    """Raise a BuildError in place of pypa/build's errors. It wraps those of our steps, too."""
    try:
        yield
    except build.BuildBackendException as error:
        if isinstance(error.exception, BuildError | AbisolveError):
            raise error.exception from None
        if traceback := getattr(error.exception, "traceback", None):  # of a backend that cannot be imported
            raise BuildError("the build backend", traceback) from error
        raise BuildError("pypa/build", str(error)) from error
    except build.BuildException as error:
        raise BuildError("pypa/build", str(error)) from error
