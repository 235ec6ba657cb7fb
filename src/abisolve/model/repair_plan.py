"""The changes that mend an installed environment."""

from collections.abc import Collection
from dataclasses import dataclass

from abisolve.model.installation import InstallPlan


@dataclass(frozen=True)
class RepairPlan:
    """An install plan that mends an environment, with what it takes to write it as a command."""

    python: str  # the environment's interpreter
    has_pip: bool
    install: InstallPlan
    by_url: Collection[str]  # the projects whose name and version would not lead pip to the chosen file
    options: tuple[str, ...]  # for the sources that the user named, as both pip and abisolve take them
    lost_builds: tuple[str, ...]  # the replaced projects whose installed build no index could give back
    has_uv_indexes: bool = False  # the files come from indexes that uv is configured with, and pip is not
