"""Wheels of libraries that only a replaced package required, and whose files a new wheel overwrites.

A torch for CUDA 13 brings nvidia-cudnn-cu13, which has the paths of the old torch's nvidia-cudnn-cu12. The two cannot
both work. Only one has to, unless another package needs the old one.
"""

from collections.abc import Collection, Mapping, Sequence

from abisolve.environment.inventory import Inventory
from abisolve.model.files import PackageFile
from abisolve.model.installation import Provenance, is_installed
from abisolve.packages.repository import Repository
from abisolve.solve.linking.dependencies import requires_among
from abisolve.util.grouping import grouped


class Leftovers:
    """Finds the leftovers of each solution on top of one environment."""

    def __init__(self, inventory: Inventory, repository: Repository, markers: Mapping[str, str]) -> None:
        self._packages = inventory.packages
        self._repository = repository
        metadata = {name: package.metadata for name, package in self._packages.items()}
        requires = requires_among(metadata, self._packages, markers)  # under any extra, since one may be in use
        self._users = grouped((name, user) for user, names in requires.items() for name in names)

    def among(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], needed: Collection[str]
    ) -> dict[PackageFile, PackageFile]:
        """Each leftover among these files, with the wheel that overwrites it."""
        coming = {name: file for name, file in files.items() if not is_installed(file)}
        required = set(needed).union(*requires.values())
        found = {}
        for name in sorted(self._users.keys() - coming.keys() - required):
            old, loses_its_users = self._packages[name], all(user in coming for user in self._users[name])
            if loses_its_users and old.provenance is Provenance.INDEX and not old.listing.has_python:
                for file in coming.values():
                    if file.is_wheel and old.listing.objects.keys() & self._repository.package(file).listing.objects:
                        found[old.file] = file
        return found
