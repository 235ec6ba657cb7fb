"""The inputs of a request that is an environment.yml or a pixi manifest."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from abisolve.files.inputs.environment_yml import CondaSpec, read_environment_file, read_platforms
from abisolve.files.inputs.requirements import RequirementsReader
from abisolve.index.sources import Sources
from abisolve.managers import manifest_environment, manifest_platforms
from abisolve.model.errors import InputError
from abisolve.model.lock import StoredLock
from abisolve.model.remarks import Ignored
from abisolve.model.request import LockRequest
from abisolve.model.target import Target, subdir_of
from abisolve.solve.request_inputs import Inputs, read_inputs
from abisolve.util.words import listed


def stated_platforms(request: LockRequest) -> list[str]:
    """The subdirs that an environment file says it is for."""
    path = Path(request.sources[0])
    return manifest_platforms(request) if path.suffix.lower() == ".toml" else read_platforms(path)


def read_conda_inputs(
    request: LockRequest,
    reader: RequirementsReader,
    sources: Sources,
    target: Target,
    earlier: StoredLock,
    locked: Collection[str],
) -> Inputs:
    """Read an environment file, and what its pip section includes. `locked` are the subdirs of all the targets."""
    path, subdir = Path(request.sources[0]), subdir_of(target.interpreter.platform)
    if len(request.sources) > 1 or request.settings.python:
        raise InputError("an environment file is locked alone, and names its own python")
    if path.suffix.lower() == ".toml":
        file = manifest_environment(request, subdir, reader.result)
        pip_request = replace(request, sources=(), groups=())
    else:
        file, pip_request = read_environment_file(path, subdir), replace(request, sources=())
    if file.platforms and subdir not in file.platforms:
        raise InputError(f"{path} is for {listed(file.platforms)}, and the target is {subdir}; give --platform")
    if others := tuple(name for name in dict.fromkeys(file.platforms) if name not in locked):
        file.notices.insert(0, Ignored.PLATFORMS(names=others))
    for number, line in file.pip:
        reader.parse(line, str(path), str(path), first=number)
    inputs = read_inputs(pip_request, reader, sources, target, earlier)
    if inputs.given.requirements:
        file.specs.append(CondaSpec("pip", str(path)))
    if version := request.settings.python_version:
        file.specs.append(CondaSpec(f"python={version.removesuffix('t')}", "--python-version"))
    return inputs._replace(request=request, environment_file=file)
