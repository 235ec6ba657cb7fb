"""What a trial finds, and what it asks of the solver. The findings hold only names and text, to be cached."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet

SMOKE = "the smoke line"  # the subject of a failure of the user's own code, which belongs to no package
# Why a failure says nothing about the choice of files: the machine lacks a GPU, a display, a system library, time
# or memory, a side module lacks an optional dependency, or Python code insists on another order of imports.
Want = Literal["gpu", "display", "library", "time", "memory", "optional", "order"]


class Failure(NamedTuple):
    """An import, a load or a smoke line that failed, with the packages that took part."""

    package: str  # empty for the smoke line
    subject: str  # the name of a module, the path of an object, or SMOKE
    error: str  # in the package's words, so it is shown and never stored
    fingerprint: int = 0  # the same for two errors that differ only in versions, addresses and paths
    predicted: str = "links"  # the verdict of the loader model
    want: Want | None = None
    is_object: bool = False
    is_abi: bool = False  # the loader refused it, or the process died
    is_side: bool = False  # its package imports without it
    absent: str | None = None  # a top-level module that no package has
    trail: tuple[str, ...] = ()  # the packages whose code was running, innermost first
    named: tuple[str, ...] = ()  # those that the error points to
    linked: tuple[str, ...] = ()  # those whose libraries the failing package needs
    loaded: tuple[str, ...] = ()  # all that the process had begun to import
    after: tuple[tuple[str, str], ...] = ()  # each a package and its module, if it fails only once they are imported


class Observation(NamedTuple):
    """All that one trial showed."""

    imported: tuple[str, ...] = ()  # the packages whose top-level modules were imported
    loaded: int = 0  # a count of shared objects
    failures: tuple[Failure, ...] = ()
    false_alarms: tuple[tuple[str, str], ...] = ()  # each a package, and its object that loaded against the prediction
    libraries: tuple[str, ...] = ()  # the paths of the shared objects that were loaded, or that ctypes was asked for


class Limits(NamedTuple):
    """What trials add to a request."""

    versions: Mapping[str, SpecifierSet]  # by project
    undeclared: Sequence[tuple[str, str]] = ()  # each a project, and another that it imports without requiring it
