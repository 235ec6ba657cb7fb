"""The releases that a requirement admits, for the operations that pick files without a solve."""

from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement

from abisolve.model.filenames import normal_name
from abisolve.model.files import PackageFile
from abisolve.packages.repository import Repository


def matching_releases(
    repository: Repository, requirement: Requirement, *, prereleases: bool = False
) -> Iterator[Sequence[PackageFile]]:
    """The usable files of each release that matches, both best first.

    Pre-releases count if the caller, `--pre` or the project's source allows them, and otherwise as PEP 440 says.
    """
    name = normal_name(requirement.name)
    allowed = prereleases or repository.sources.settings.pre or repository.allows_prereleases(name)
    for version in requirement.specifier.filter(repository.versions(name), prereleases=allowed or None):
        if files := repository.files(name, version):
            if not any(clause.operator in ("==", "===") for clause in requirement.specifier):
                repository.refuse_undated_indexes(files[:1])
            yield files
