"""Wheels of libraries that only a replaced package required, and whose files a new wheel overwrites.

A torch for CUDA 13 brings nvidia-cudnn-cu13, which has the paths of the old torch's nvidia-cudnn-cu12. The two cannot
both work. Only one has to, unless another package needs the old one.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from abisolve.environment.inventory import Inventory
from abisolve.model.files import PackageFile
from abisolve.model.installation import Provenance, is_installed
from abisolve.packages.repository import Repository
from abisolve.solve.linking.dependencies import requires_among


class Leftovers:
    """Finds the leftovers of each solution on top of one environment."""

    def __init__(self, inventory: Inventory, repository: Repository, markers: Mapping[str, str]) -> None:
        self._packages = inventory.packages
        self._repository = repository
        metadata = {name: package.metadata for name, package in self._packages.items()}
        self._users: dict[str, set[str]] = defaultdict(set)  # under any extra, since it may have been asked for
        for user, names in requires_among(metadata, self._packages, markers).items():
            for name in names:
                self._users[name].add(user)

    def among(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], needed: Collection[str]
    ) -> dict[PackageFile, PackageFile]:
        """Each leftover among these files, with the wheel that overwrites it."""
        coming = {name: file for name, file in files.items() if not is_installed(file)}
        required = set(needed).union(*requires.values())
        found = {}
        for name in sorted(self._users.keys() - coming.keys() - required):
            old = self._packages[name]
            if self._users[name] <= coming.keys() and old.provenance is Provenance.INDEX and not old.listing.has_python:
                for file in coming.values():
                    if file.is_wheel and old.listing.objects.keys() & self._repository.package(file).listing.objects:
                        found[old.file] = file
        return found
