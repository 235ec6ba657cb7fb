"""The changes that mend an installed environment."""

from dataclasses import dataclass
from typing import NamedTuple

from abisolve.model.files import PackageFile


class RepairStep(NamedTuple):
    """One file that pip must be told to install. Its dependencies follow."""

    file: PackageFile
    is_rebuild: bool  # another build of the same version is installed
    by_url: bool  # a name and a version would not lead to this file


@dataclass(frozen=True)
class RepairPlan:
    """A solved and checked set of changes to one environment, for a command that the user runs."""

    python: str  # the environment's interpreter
    has_pip: bool
    steps: tuple[RepairStep, ...]
    options: tuple[str, ...]  # for the sources that the user named, as both pip and abisolve take them
    lost_builds: tuple[str, ...]  # the replaced projects whose installed build no index could give back
    has_uv_indexes: bool = False  # the files come from indexes that uv is configured with, and pip is not
