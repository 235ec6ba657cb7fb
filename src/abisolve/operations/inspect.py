"""The facts of one wheel."""

from __future__ import annotations

import os

from abisolve.errors import InputError, NoSolutionError
from abisolve.facts import ObjectFacts, Unreadable
from abisolve.files import PackageFile
from abisolve.formats.requirements import parse_line
from abisolve.operations import inputs
from abisolve.operations.workspace import Workspace
from abisolve.progress import ProgressCallback
from abisolve.request import InspectRequest
from abisolve.results import Inspection, ObjectTables
from abisolve.sources.filenames import normal_name


def inspect(request: InspectRequest, progress: ProgressCallback | None = None) -> Inspection:
    """The dynamic tables of each shared object in one wheel."""
    with Workspace(request.settings, progress) as workspace:
        file = find_wheel(os.fspath(request.wheel), workspace)
        wheel = workspace.files.package(file)
        wheel.prefetch(wheel.listing.objects)
        objects = tuple(_tables(path, wheel.object(path)) for path in wheel.listing.objects)
    return Inspection(distribution=file.name, version=str(file.version), filename=file.filename, objects=objects)


def _tables(path: str, facts: ObjectFacts) -> ObjectTables:
    if isinstance(facts, Unreadable):
        return ObjectTables(path=path, error=facts.reason)
    return ObjectTables(
        path=path,
        soname=facts.soname,
        needed=facts.needed,
        exports=tuple(facts.exports),
        imports=tuple(facts.imports),
        machine=facts.machine,
        rpath=facts.rpath,
        runpath=facts.runpath or (),
    )


def find_wheel(text: str, workspace: Workspace) -> PackageFile:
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
