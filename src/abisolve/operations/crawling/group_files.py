"""Crawl lists, and the files that each of their groups names. docs/reference/formats.md describes the format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from itertools import islice, product
from pathlib import Path

from packaging.requirements import Requirement

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.files.inputs.requirements import parse_line
from abisolve.index.pytorch import check_backend
from abisolve.index.sources import Sources
from abisolve.model.errors import AbisolveError, InputError, NoSolutionError
from abisolve.model.filenames import is_expired, normal_name
from abisolve.model.package_file import PackageFile
from abisolve.model.target import Target, subdir_of
from abisolve.operations.crawling.workers import CrawlResult
from abisolve.packages.repository import Repository, open_repository, torch_channel
from abisolve.packages.session import Session
from abisolve.resolve.problem import Problem, UserRequirement
from abisolve.resolve.resolver import solve
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.targets.python_choice import choose_python
from abisolve.targets.target_choice import choose_target
from abisolve.util.optional_dependencies import require_conda_extra
from abisolve.util.text import check_format, read_toml

FORMAT = 1
_NUMBERS = ("latest", "nightly-days")


@dataclass(frozen=True, kw_only=True)
class CrawlGroup:
    """Projects to crawl, for every combination of these targets.

    An empty list leaves the choice to the common settings.
    """

    projects: Sequence[str] = ()  # requirements
    python_versions: Sequence[str] = ()
    platforms: Sequence[str] = ()
    backends: Sequence[str] = ()  # names or patterns
    channels: Sequence[str] = ()
    conda_channels: Sequence[str] = ()  # with these, the projects are match specs of conda packages
    follow: Sequence[str] = ()  # patterns of the dependencies to crawl too
    latest: int | None = None
    nightly_days: int | None = None


def read_crawl_list(path: Path) -> list[CrawlGroup]:
    """The groups of a crawl list. A key at its top is the default for each group."""
    document = read_toml(path)
    check_format(document, FORMAT, path, "a crawl list")
    del document["format"]
    tables = document.pop("group", [{}])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path}: write each group under [[group]], with double brackets")
    keys = [field.name.replace("_", "-") for field in fields(CrawlGroup)]
    groups = []
    for number, table in enumerate(tables, 1):
        values, place = document | table, f"{path}: group {number}"
        for key, value in values.items():
            if key not in keys:
                raise InputError(f"{place} has the unknown key {key!r}; the keys are {', '.join(keys)}")
            if key in _NUMBERS and not (isinstance(value, int) and value > 0):
                raise InputError(f"{key!r} must be a positive number", place)
            if key not in _NUMBERS and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
                raise InputError(f"{key!r} must be a list of strings", place)
        if not values.get("projects"):
            raise InputError(f"{place} names no projects")
        groups.append(CrawlGroup(**{key.replace("-", "_"): value for key, value in values.items()}))
    return groups


def files_to_crawl(group: CrawlGroup, session: Session, sources: Sources, result: CrawlResult) -> Iterator[PackageFile]:
    """The files that a group names, for each of its targets. A project that has none is recorded in `result`."""
    if group.conda_channels:
        yield from _conda_files(group, session, sources, result)
        return
    lines = [parse_line(text, "the projects to crawl") for text in group.projects]
    if unnamed := next((line.written for line in lines if line.requirement.url), None):
        advice = "give a crawl list with --list, and wheels with --find-links"
        raise InputError(f"{unnamed} is not a project's name; {advice}")
    requirements = [line.requirement for line in lines]
    found: set[str] = set()
    for its_sources, target in _targets(group, session, sources):
        repository = open_repository(session, its_sources, target)
        for requirement in requirements:
            name = normal_name(requirement.name)
            try:
                for file in _newest_wheels(requirement, repository, group):
                    found.add(name)
                    yield file
                    yield from _followed(file, repository, group.follow, target)
            except AbisolveError as error:
                result.fail(name, error, error.exit_code)
    names = {normal_name(requirement.name) for requirement in requirements}
    for name in sorted(names - found - result.failures.keys()):
        result.fail(name, "no wheel of it matches", NoSolutionError.exit_code)


def _conda_files(group: CrawlGroup, session: Session, sources: Sources, result: CrawlResult) -> Iterator[PackageFile]:
    """The same for a group of conda packages."""
    require_conda_extra()
    from abisolve.packages.conda_facts import conda_file
    from abisolve.solve.conda.channels import Channels  # it needs the extra `conda`

    platforms = (target.interpreter.platform for _, target in _targets(group, session, sources))
    for subdir in dict.fromkeys(map(subdir_of, platforms)):
        channels = Channels(session, group.conda_channels, Path(), subdir)
        for text in group.projects:
            records = channels.matching(CondaSpec(text, "the projects to crawl"))
            if not records:
                result.fail(text, f"no package for {subdir} matches", NoSolutionError.exit_code)
            newest = list(dict.fromkeys(record.version for record in records))[: group.latest]
            yield from (
                conda_file(record.url, record.sha256, record.size) for record in records if record.version in newest
            )


def _targets(group: CrawlGroup, session: Session, sources: Sources) -> Iterator[tuple[Sources, Target]]:
    """Each combination of a group's Python versions, platforms, channels and backends."""
    settings = sources.settings
    choices: list[Sequence[str | None]] = [
        [*group.python_versions] or [settings.python_version],
        [*group.platforms] or [settings.platform],
        [*group.channels] or [settings.torch_channel],
    ]
    for python, platform, channel in product(*choices):
        chosen = replace(settings, python_version=python, platform=platform, torch_channel=channel)
        its_sources = replace(sources, settings=chosen)
        target = choose_target(chosen, choose_python(chosen), session.disk)
        patterns = group.backends or (["*"] if channel else [])
        if not patterns:
            yield its_sources, target.with_backend(None)
        for pattern in patterns:
            if "*" in pattern:
                offered = torch_channel(session, its_sources).backends(session.pages)
                yield from (
                    (its_sources, target.with_backend(name)) for name in sorted(offered) if fnmatchcase(name, pattern)
                )
            else:
                check_backend(pattern)
                yield its_sources, target.with_backend(pattern)


def _newest_wheels(requirement: Requirement, repository: Repository, group: CrawlGroup) -> Iterator[PackageFile]:
    """The wheels of as many releases as the group asks for, without expired nightlies."""
    releases = (
        [file for file in files if file.is_wheel and not is_expired(file.filename, group.nightly_days)]
        for files in repository.matching_releases(requirement)
    )
    return (file for files in islice(filter(None, releases), group.latest) for file in files)


def _followed(file: PackageFile, repository: Repository, patterns: Sequence[str], target: Target) -> list[PackageFile]:
    """The wheels that match `patterns`, among the dependencies that a lock of this file alone would have."""
    if not patterns:
        return []
    hashes = frozenset(filter(None, [file.sha256]))
    root = UserRequirement(Requirement(f"{file.name}==={file.version}"), "the crawl", hashes=hashes)
    try:
        chosen = solve(Problem([root], target.markers), repository, None).selection.files.values()
    except Unsolvable:
        return []
    return [other for other in chosen if other.is_wheel and any(fnmatchcase(other.name, glob) for glob in patterns)]
