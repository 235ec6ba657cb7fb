"""Choose and fetch the build requirements of one build.

abisolve's own resolver does it, so that cut-offs, constraints and a project's indexes hold as they do for the lock, and
on any Python. A child pip would know none of uv's settings, and an old one no cut-off.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from abisolve.environment.building.causes import Cause
from abisolve.environment.building.steps import BuildError
from abisolve.facts.store.database import cache_folder
from abisolve.files.inputs.applicable_lines import active, user_requirements
from abisolve.files.inputs.requirements import RequirementLine, parse_line
from abisolve.index.sources import Sources, network_settings
from abisolve.model.errors import InputError, disk_errors
from abisolve.model.filenames import normal_name
from abisolve.model.metadata_overrides import Amendments, Override
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Origin
from abisolve.model.request import Settings
from abisolve.model.stated_source import SourceMetadata
from abisolve.model.target import Interpreter
from abisolve.model.urls import filename_of
from abisolve.packages.archive import Archive
from abisolve.packages.repository import Repository, archive_of, open_repository, package_of
from abisolve.packages.session import Session
from abisolve.resolve.problem import Pin, Problem
from abisolve.resolve.resolver import solve
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.targets.python_choice import PythonChoice
from abisolve.targets.target_choice import choose_target
from abisolve.util.grouping import unique
from abisolve.util.words import listed

_CONNECTIONS = 4
_NEVER = "python_version < '0'"


class FrameworkNeeded(Exception):
    """The build requirements lead to a framework, which this build is not worth."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


class BuildRequirements(AbstractContextManager["BuildRequirements"]):
    """The wheels for the build requirements of one build, which are kept in `folder`.

    The `provided` projects are there already. To need one that `is_avoided` raises FrameworkNeeded. `build` takes the
    name and the URL of a source and a folder, and returns a wheel.
    """

    def __init__(
        self,
        sources: Sources,
        python: Interpreter,
        folder: Path,
        constraints: Sequence[RequirementLine],
        provided: Collection[str],
        preferred: Mapping[str, Version],
        is_avoided: Callable[[str], bool],
        build: Callable[[str, str, Path], Path],
    ) -> None:
        self.python, self._folder, self._provided, self._build = python, folder, provided, build
        self._pins = {name: Pin(version) for name, version in preferred.items()}
        self._constraints = active(constraints, python.markers)
        # A session of its own, since the solve that waits for this build may hold the threads of the run's.
        network = replace(network_settings(sources, _CONNECTIONS), reads_ahead=False)
        self._session = Session(cache_folder(sources.settings), network)
        self._session.source_metadata = self._source_metadata
        backend = sources.target.backend if sources.target and sources.target.interpreter.executable else None
        settings, choice = Settings(no_abi=True, torch_backend=backend), PythonChoice(python, None, Origin.RUNNING())
        target = choose_target(settings, choice, self._session.disk)
        left_out = Amendments(overrides=tuple(Override(f"{name} ; {_NEVER}") for name in provided))
        first = {option.value for option in sources.build_options if option.name == "--build-index"}
        routes = [route._replace(is_last=False) if route.url in first else route for route in sources.routes]
        sources = replace(sources, routes=routes, stated={}, amendments=left_out, no_binary=set())
        self._repository = open_repository(self._session, sources, target)
        self._source = _Guarded(self._repository, is_avoided)
        self._lines: list[RequirementLine] = []
        self._chosen: dict[str, PackageFile] = {}
        self._built: dict[str, Path] = {}  # by an sdist's URL, or a source tree's project

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def add(self, requirements: Collection[str]) -> list[Path]:
        """The wheels to install for some more requirements. The earlier ones still hold."""
        try:
            lines = active((parse_line(text, "its build requirements") for text in requirements), self.python.markers)
            if not (lines := [line for line in lines if normal_name(line.requirement.name) not in self._provided]):
                return []
            self._lines += lines
            problem = Problem(
                user_requirements(self._lines, self._repository),
                self.python.markers,
                user_requirements(self._constraints, self._repository),
                pins=self._pins | {name: Pin(file.version) for name, file in self._chosen.items()},
                prereleases=self._repository.sources.pip.flag("pre"),
            )
            files = solve(problem, self._source, None, hints=False).selection.files
            fresh = [file for name, file in files.items() if self._chosen.get(name) != file]
            self._chosen |= files
            return list(map(self._wheel, fresh))
        except Unsolvable as refusal:
            raise _error(self._why(refusal)) from None
        except InputError as error:
            raise _error([str(error)]) from None

    def _why(self, refusal: Unsolvable) -> list[str]:
        names, sources = refusal.projects, self._repository.sources
        if absent := [name for name in sorted(names) if not self._repository.versions(name)]:
            return [f"its build needs {listed(absent)}, which the indexes do not have"]
        wanted = unique(
            f"{need}" + (f" ({need.place})" if need.place else "")
            for need in refusal.requirements
            if need.name in names
        )
        cutoff = " before the cut-off" if sources.exclude_newer or sources.cutoffs else ""
        return [f"no files for {self.python}{cutoff} meet all of these:", *wanted]

    def _wheel(self, file: PackageFile) -> Path:
        if file.is_tree:
            return self._built[file.name]
        archive = archive_of(self._session, file)
        for line in self._constraints:
            if line.hashes and normal_name(line.requirement.name) == file.name and archive.sha256() not in line.hashes:
                raise InputError(f"hash mismatch: {file.filename} has sha256:{archive.sha256()}", line.place)
        return self._download(archive) if file.is_wheel else self._built[file.url]

    def _download(self, archive: Archive) -> Path:
        with disk_errors(f"cannot write to {self._folder}"):
            self._folder.mkdir(exist_ok=True)
        return archive.copy_to(self._folder)

    def _source_metadata(self, sources: Sources, source: Archive | str, name: str) -> SourceMetadata:
        """The metadata of a build requirement that is no wheel. It has to be built in any case."""
        location = source if isinstance(source, str) else self._download(source).as_uri()
        wheel = self._build(name, location, self._folder / f"built-{len(self._built)}")
        self._built[name if isinstance(source, str) else source.file.url] = wheel
        file = PackageFile(wheel.as_uri(), name, Version("0"), filename_of(wheel.as_uri()))
        return SourceMetadata(package_of(self._session, file).metadata)


class _Guarded:
    """A repository that raises FrameworkNeeded before it looks at a project that is to be avoided."""

    def __init__(self, repository: Repository, is_avoided: Callable[[str], bool]) -> None:
        self._repository, self._is_avoided = repository, is_avoided
        self.files, self.metadata, self.installable = repository.files, repository.metadata, repository.installable
        self.allows_prereleases, self.why_none = repository.allows_prereleases, repository.why_none
        self.expect = repository.expect

    def versions(self, name: str) -> Sequence[Version]:
        if self._is_avoided(name):
            raise FrameworkNeeded(name)
        return self._repository.versions(name)


def _error(lines: list[str]) -> BuildError:
    return BuildError("abisolve", "\n".join(lines), Cause("requirements", lines))
