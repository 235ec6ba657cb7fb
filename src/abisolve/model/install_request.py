"""What a caller gives to `install`, and gets back. These values are public."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from abisolve.model.request import Request, Settings, StrPath
from abisolve.model.results import Report, Result


@dataclass(frozen=True, kw_only=True)
class InstallRequest(Request):
    """What to add to the environment of `settings.python`, or else to the one that runs this code."""

    requirements: Sequence[str] = ()  # lines, as in a requirements file
    sources: Sequence[StrPath] = ()  # requirements files or project files
    constraints: Sequence[StrPath] = ()
    upgrade: bool = False  # a project that is asked for does not stay just because it is installed
    allow_replace: Sequence[str] = ()  # projects whose installed build may go, though no index could give it back
    require_hashes: bool = False  # only files whose hashes the requirements give may be installed
    dry_run: bool = False
    verify: bool = False  # this runs the packages' code, in a throw-away copy of the environment
    verify_with: str | None = None
    settings: Settings = field(default_factory=Settings)


@dataclass(frozen=True, kw_only=True)
class PackageChange:
    """One file that an install puts into an environment."""

    name: str
    before: str | None  # the version that it replaces
    after: str
    filename: str
    url: str
    sha256: str | None


@dataclass(frozen=True, kw_only=True)
class InstallResult(Result):
    """What an install changes, and the report on the links of all that the request needs."""

    python: str  # the environment's interpreter
    changes: tuple[PackageChange, ...]
    report: Report
    notices: tuple[str, ...]
    plan: str  # for people
    installer: Literal["pip", "uv"] | None  # None while nothing has been changed
    summary: str  # of the outcome, for people
