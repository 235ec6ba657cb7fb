"""Conda's builds of the projects in a pip section, which can take the place of a wheel or of an sdist."""

from collections.abc import Iterator
from typing import cast

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from abisolve.data.project_names import CONDA_NAMES, CUDA_RUNTIMES
from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import all_of, requirements_of
from abisolve.packages.conda_facts import CondaPackage, conda_file
from abisolve.packages.repository import Repository, package_of
from abisolve.packages.session import Session
from abisolve.resolve.problem import Problem
from abisolve.solve.conda.channels import Channels
from abisolve.solve.conda.prefix import Prefix
from abisolve.solve.conda.records import CondaRecord
from abisolve.solve.request_inputs import Inputs
from abisolve.solve.solver import Solved


def match_spec(name: str, specifier: SpecifierSet) -> str:
    """A package with a range of versions, in conda's syntax."""
    parts = sorted(f"{part.operator[:2]}{part.version.partition('+')[0]}" for part in specifier)
    return f"{name} {','.join(part.removeprefix('==') if part.endswith('*') else part for part in parts)}".strip()


def conda_spec(session: Session, channels: Channels, name: str, problem: Problem) -> CondaSpec | None:
    """The spec of a project's conda package within the user's range, if the channels have one."""
    lines = [*problem.requirements, *problem.constraints]
    specifier = all_of(line.requirement.specifier for line in lines if normal_name(line.requirement.name) == name)
    specs = (CondaSpec(match_spec(package, specifier), "the pip section") for package in _packages(name))
    return next((spec for spec in specs if _holds(session, channels.matching(spec), name)), None)


def _packages(name: str) -> Iterator[str]:
    """The names under which a channel may have a project."""
    usual = name, name.replace("-", "_"), name.replace("-", "."), f"py{name}", f"python-{name}"
    return iter(dict.fromkeys([*CONDA_NAMES.get(name, ()), *usual]))


def _holds(session: Session, records: list[CondaRecord], name: str) -> bool:
    """Whether the newest of some records has a project's dist-info. Any other package only shares its name."""
    files = (conda_file(record.url, record.sha256, record.size) for record in records[:1])
    return any(name in cast(CondaPackage, package_of(session, file)).projects for file in files)


def is_replaceable(file: PackageFile, inputs: Inputs, repository: Repository) -> bool:
    """Whether a file is the main index's, and the user has asked for nothing that conda's build would lack."""
    is_public = file.source in repository.finder.locations.indexes[:1] and not file.version.local
    return is_public and not is_particular(file.name, inputs)


def is_particular(name: str, inputs: Inputs) -> bool:
    """Whether the user has said how a project is to be built, or which files of it will do."""
    lines = (line for line in inputs.given.requirements if normal_name(line.requirement.name) == name)
    no_binary = inputs.sources.no_binary
    is_compiled = name in no_binary or (":all:" in no_binary and name not in inputs.sources.only_binary)
    return is_compiled or any(line.hashes or line.config_settings for line in lines)


def has_build(channels: Channels, inputs: Inputs, repository: Repository, sdist: PackageFile) -> bool:
    """Whether conda has a build, of any version, that may take the place of an sdist with native code.

    An sdist that the earlier lock has stays, like any other pin.
    """
    pin = inputs.kept.get(sdist.name)
    is_pinned = pin and parse_version(pin.version) == sdist.version
    if is_pinned or not is_replaceable(sdist, inputs, repository):
        return False
    releases = {version.base_version for version in repository.versions(sdist.name)}
    for package in _packages(sdist.name):
        records = channels.matching(CondaSpec(package, ""))
        # With no release in common they are two projects of one name, such as a private one and a public one.
        versions = filter(None, (parse_version(record.version) for record in records))
        is_related = any(version.base_version in releases for version in versions)
        if is_related and _holds(repository.session, records, sdist.name):
            return not repository.is_pure(sdist)
    return False


def left_to_pip(prefix: Prefix, package: str) -> list[Requirement]:
    """What a conda package's project requires and the conda side lacks. conda-forge's mmcv does not bring OpenCV."""
    needs = requirements_of(prefix.packages[package].stated_metadata, (), prefix.target.markers)
    present = {*prefix.files, *prefix.packages}
    return [need for need in needs if present.isdisjoint(_packages(normal_name(need.name)))]


def uses_cuda(solved: Solved) -> bool:
    """Whether a solution has a CUDA build, on either side."""
    records = solved.conda.records if solved.conda else ()
    return any(name in solved.files for name in CUDA_RUNTIMES) or any("__cuda" in record.requires for record in records)
