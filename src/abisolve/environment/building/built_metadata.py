"""Learn a project's requirements by building its metadata, where the request allows that."""

import re
import sys
from functools import partial
from pathlib import Path

from abisolve.index.http import OfflineError
from abisolve.index.sources import Sources
from abisolve.model.errors import AccessError, InputError
from abisolve.model.facts import Metadata
from abisolve.model.target import Interpreter
from abisolve.model.urls import to_url
from abisolve.packages.source_metadata import tree_metadata
from abisolve.targets.environment_folders import python_in

_LINES_SHOWN = 12
_NETWORK_TROUBLE = re.compile(r"NewConnectionError|ConnectTimeout|ReadTimeout|Could not resolve host|Failed to connect")


def build_metadata(sources: Sources, location: str, title: str) -> tuple[Metadata, str | None]:
    """The metadata of the source at a URL, and a repository's commit. `title` names it in an error."""
    if ":all:" in sources.only_binary:
        raise InputError(f"{title} must be built to learn its requirements, which --only-binary forbids")
    if sources.settings.offline:
        raise OfflineError(f"{title} must be built to learn its requirements, which --offline rules out")
    # This keeps pypa/build, pip and subprocess out of a run that builds nothing.
    from abisolve.environment.building.builder import Builder
    from abisolve.environment.building.steps import BuildError

    try:
        return Builder(sources, _command(sources.python)).metadata(location)
    except BuildError as error:
        raise _failure(title, error.program, error.output) from None


def folder_metadata(sources: Sources, folder: Path) -> Metadata:
    """The metadata of the project in a folder: as it states it, or else from a build."""
    url = to_url(str(folder))
    return tree_metadata(url, url, partial(build_metadata, sources))[0]


def _command(python: Interpreter) -> str:
    """What starts an interpreter. For one that is not on this machine, abisolve's stands in."""
    # An executable's real path lies outside its virtual environment, which has what an unisolated build needs.
    inside = python_in(Path(python.prefix)) if Path(python.prefix, "pyvenv.cfg").is_file() else None
    return (inside or python.executable) if python.executable else sys.executable


def _failure(title: str, program: str, output: str) -> AccessError | InputError:
    """The error for a failed build, with the end of its output."""
    lines = [line.strip() for line in output.partition("[end of output]")[0].splitlines()]
    # The frames of the build's own traceback say nothing to the user.
    lines = [line for line in lines if line.strip("^~") and not line.startswith(("File ", "Traceback"))]
    message = "\n  ".join([f"cannot build {title} to learn its requirements; {program} says:", *lines[-_LINES_SHOWN:]])
    if missing := re.search(r"No module named '(\w+)'", output):
        message += (
            f"\nhint: its build imports {missing[1]} without declaring it, so it cannot be built in isolation. "
            "Supply wheels instead: `--find-links PAGE_OR_FOLDER` lets abisolve choose the one that links, "
            "and `name @ URL` names one"
        )
    return AccessError(message) if _NETWORK_TROUBLE.search(output) else InputError(message)
