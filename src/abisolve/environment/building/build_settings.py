"""What the user's settings say about the build of one project: pip's, uv's and those of the command line."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from abisolve.facts.store.database import cache_folder
from abisolve.files.inputs.requirements import RequirementLine, RequirementsReader, parse_line
from abisolve.index.sources import Sources, network_settings
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.metadata_overrides import project_of
from abisolve.model.urls import local_path
from abisolve.packages.session import Session
from abisolve.util.text import MAX_TEXT_BYTES, decode, read_text


class BuildSettings(NamedTuple):
    """The settings of one project's build."""

    requirements: Sequence[str]  # besides those that it declares
    matched: Sequence[str]  # the projects among those that must be the locked ones: uv's `match-runtime`
    constraints: Sequence[RequirementLine]
    variables: dict[str, str]
    is_isolated: bool
    digest: str  # of all this, and of where build requirements come from. It is for the keys of caches


def build_settings(sources: Sources, name: str) -> BuildSettings:
    """The settings for a project, by its normalised name. A file of constraints that is wrong is an InputError."""

    def values(option: str) -> list[str]:
        return [one.value for one in sources.build_options if one.name == option and one.scope in ("", name)]

    def fetch(url: str) -> str:
        if path := local_path(url):
            return read_text(path)
        with Session(cache_folder(sources.settings), network_settings(sources, connections=1)) as session:
            return decode(session.http.read(session.http.credentials.take(url), MAX_TEXT_BYTES))

    settings, pip, reader = sources.settings, sources.pip, RequirementsReader(fetch)
    files = [*settings.build_constraint, *values("--build-constraint"), *pip.words("build-constraint")]
    for location in (*files, *(pip.words("constraint") if _has_old_pip(sources.python.sites) else ())):
        reader.read(str(location), constraints=True, place="build constraints")
    constraints = reader.result.constraints
    constraints += [parse_line(text, "build-constraint-dependencies") for text in values("--build-limit")]
    # pip's setting means the opposite of its name: PIP_NO_BUILD_ISOLATION=0 switches isolation off.
    is_off_for_pip = pip.text("no-build-isolation") and not pip.flag("no-build-isolation")
    is_named = name in map(normal_name, settings.no_build_isolation_package) or values("--no-build-isolation")
    is_isolated = not (settings.no_build_isolation or is_off_for_pip or is_named)
    matched = values("--matched-build-requirement")
    requirements = [*values("--build-requirement"), *matched]
    variables = dict(text.partition("=")[::2] for text in values("--build-variable"))
    limits = [(str(line.requirement), sorted(line.hashes)) for line in constraints]
    places = sources.indexes, [option.value for option in sources.find_links], sources.routes
    # Without isolation, the environment takes the place of the build requirements.
    installed = [] if is_isolated else sorted(path.name for path in installed_records(sources.python.sites))
    inputs = requirements, matched, limits, variables, is_isolated, installed, pip.words("config-settings")
    digest = hashlib.sha256(repr((inputs, places, sources.exclude_newer, sources.cutoffs)).encode()).hexdigest()
    return BuildSettings(requirements, list(map(project_of, matched)), constraints, variables, is_isolated, digest)


def installed_records(sites: Sequence[str]) -> list[Path]:
    """The .dist-info folders of an environment."""
    return [path for site in sites for path in Path(site).glob("*.dist-info")]


def _has_old_pip(sites: Sequence[str]) -> bool:
    """Whether an environment's pip applies PIP_CONSTRAINT to build requirements, as it did before 26.2."""
    names = (path.stem for path in installed_records(sites) if path.name.startswith("pip-"))
    return any((version := parse_version(name.removeprefix("pip-"))) and version < Version("26.2") for name in names)
