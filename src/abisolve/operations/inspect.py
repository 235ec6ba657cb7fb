"""The facts of one wheel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from abisolve.errors import InputError, NoSolutionError
from abisolve.facts import ObjectFacts
from abisolve.files import PackageFile
from abisolve.formats.requirements import parse_line
from abisolve.operations import inputs
from abisolve.operations.settings import Settings
from abisolve.operations.workspace import Workspace
from abisolve.progress import ProgressCallback
from abisolve.sources.filenames import normal_name


@dataclass(frozen=True, kw_only=True)
class InspectRequest:
    wheel: str  # a path, a URL or a requirement
    settings: Settings = field(default_factory=Settings)


@dataclass(frozen=True)
class InspectResult:
    file: PackageFile
    objects: Mapping[str, ObjectFacts]


def inspect(request: InspectRequest, progress: ProgressCallback | None = None) -> InspectResult:
    with Workspace(request.settings, progress) as workspace:
        wheel = workspace.files.wheel(_find(request.wheel, workspace))
        paths = wheel.listing.objects
        wheel.prefetch(paths)
        return InspectResult(wheel.file, {path: wheel.object(path) for path in paths})


def _find(text: str, workspace: Workspace) -> PackageFile:
    line = parse_line(text, "the wheel to inspect")
    url, specifier = line.requirement.url, line.requirement.specifier
    if url:
        if not url.partition("#")[0].partition("?")[0].endswith(".whl"):
            raise InputError(f"{line.written} is not a wheel")
        return workspace.repository().direct(None, url)
    repository = workspace.repository(workspace.backends()[0][0], inputs.exact_versions([line]))
    name = normal_name(line.requirement.name)
    early = repository.allows_prereleases(name) or workspace.settings.pre or None
    versions = specifier.filter(repository.versions(name), prereleases=early)
    files = [file for version in versions for file in repository.files(name, version)]
    wheels = sorted((file for file in files if file.is_wheel), key=lambda file: file.yanked is not None)
    if not wheels:
        cause = f"{files[0]} has only an sdist for this target" if files else repository.why_none(name, specifier)
        raise NoSolutionError(f"cannot inspect {line.requirement}: {cause}")
    return wheels[0]
