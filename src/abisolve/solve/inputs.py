"""A request together with what its files, and the earlier lock, say."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from abisolve.files.inputs.requirements import RequirementsFile, RequirementsReader
from abisolve.index.sources import Sources
from abisolve.model.filenames import CONDA_PREFIX, normal_name
from abisolve.model.lock import LockedPin, StoredLock
from abisolve.model.request import LockRequest
from abisolve.model.target import Target
from abisolve.solve.request_files import read_request_files, upgrades

if TYPE_CHECKING:
    from abisolve.environment.inventory import Inventory
    from abisolve.files.inputs.environment_yml import EnvironmentFile


class Keeping(NamedTuple):
    """An environment whose distributions are to stay, and the user's exceptions to that."""

    inventory: Inventory
    replaceable: Collection[str] = ()  # these may go even if no index could give them back
    flag: str = "--allow-replace"  # the option that adds to them. Empty if the plan is only a proposal
    rather_replaced: Collection[str] | None = None  # of two changes of one size, these go; by default, those requested
    mended: Collection[tuple[str, str]] = ()  # a package and its object that must link, though it could do without
    hashed: Collection[str] | None = None  # under --require-hashes, the projects whose hashes the user gave


class Inputs(NamedTuple):
    """A request, with all that its files say."""

    request: LockRequest
    given: RequirementsFile  # for any target
    sources: Sources  # with the options in those files
    earlier: Mapping[str, LockedPin]  # the pins of the lock that is there; a conda package's name has CONDA_PREFIX
    keeping: Keeping | None = None  # the environment that the request is added to
    environment_file: EnvironmentFile | None = None  # the conda packages that it asks for

    @property
    def upgraded(self) -> set[str]:
        """The projects that `--upgrade-package` names."""
        return {normal_name(line.requirement.name) for line in upgrades(self.request)}

    @property
    def kept(self) -> dict[str, LockedPin]:
        """The earlier pins that stay if they can."""
        upgraded = self.upgraded
        return {name: pin for name, pin in self.earlier.items() if not self.request.upgrade and name not in upgraded}


def read_inputs(
    request: LockRequest, reader: RequirementsReader, sources: Sources, target: Target, earlier: StoredLock
) -> Inputs:
    """Read a request's files, each once."""
    return inputs_from(request, read_request_files(request, reader, sources, target.markers), sources, earlier)


def inputs_from(request: LockRequest, given: RequirementsFile, sources: Sources, earlier: StoredLock) -> Inputs:
    """A request, with files that have been read."""
    pins = {pin.name: pin for pin in earlier.pins} | {CONDA_PREFIX + pin.name: pin for pin in earlier.conda}
    sources = replace(sources.with_files(given.options, given.routes), amendments=given.amendments)
    return Inputs(request, given, sources, pins)


class TargetInputs(NamedTuple):
    """All that was read for one target of a lock."""

    target: Target
    earlier: StoredLock
    inputs: Inputs
