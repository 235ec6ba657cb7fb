"""Why a solution, an install or the check of a lock is refused. reporting/install_plans.py has the words."""

from collections.abc import Collection
from dataclasses import dataclass

from packaging.requirements import Requirement

from abisolve.model.errors import AccessError, Refusal
from abisolve.model.faults import Assessment, Fault
from abisolve.model.installation import InstallPlan
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Remark


@dataclass(eq=False)
class Unproved(Refusal):
    """A solution has a fault, or a doubt that `--strict` forbids."""

    assessment: Assessment


@dataclass(eq=False)
class NeedsPermission(Refusal):
    """A plan replaces or overwrites builds that no index could give back."""

    plan: InstallPlan
    names: Collection[str]  # of those builds' projects
    obstacle: Refusal | None  # why there is no solution that keeps them, if link faults are the reason
    flag: str  # the option that gives the permission

    def __post_init__(self) -> None:
        self.faults = self.obstacle.faults if self.obstacle else ()


@dataclass(eq=False)
class LostForGood(Refusal):
    """The request needs an installed package that has lost files, and no index has that project."""

    damage: Fault
    installed: PackageFile


@dataclass(eq=False)
class WithoutBackend(Refusal):
    """The usual indexes have no solution, and the index of the installed torch's backend was not searched."""

    refusal: Refusal  # from the usual indexes
    backend: str
    failure: AccessError | None  # why that index could not be read; None if it was not tried


@dataclass(eq=False)
class UnpackedAndFaulty(Refusal):
    """Files were downloaded or built for an install, and do not link."""

    assessment: Assessment
    was_built: bool
    is_isolated: bool  # whether builds ran in an isolated environment


@dataclass(eq=False)
class UnforeseenRequirement(Refusal):
    """An unpacked package has an unmet requirement that its index or its sdist did not state."""

    file: PackageFile
    requirement: Requirement


@dataclass(eq=False)
class UnavailableRelease(Refusal):
    """A lock that is to be checked pins a release which the indexes do not offer."""

    place: str  # the lock, or its line
    pin: str
    why: Remark
