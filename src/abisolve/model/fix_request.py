"""What a caller gives to `fix`, and gets back. These values are public."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from abisolve.model.request import Request, Settings, StrPath
from abisolve.model.results import Report, Result


@dataclass(frozen=True, kw_only=True)
class FixRequest(Request):
    """The project whose lock is to link. A manager such as uv keeps it, or it is a file for pip or conda."""

    path: StrPath = "."  # a folder in the project, its manifest or its lock
    dry_run: bool = False  # this is `--check` or `--dry-run`
    verify: bool = False  # this installs the lock and runs its code
    verify_with: str | None = None  # Python code that must run in the lock too; it implies `verify`
    sync: bool = False  # also bring the project's environment up to the result
    settings: Settings = field(default_factory=Settings)


@dataclass(frozen=True, kw_only=True)
class ProjectBound:
    """A line that abisolve keeps in a project's manifest."""

    requirement: str  # such as `numpy<2`
    manager: Literal["pip", "conda"]
    environment: str | None  # pixi's
    status: Literal["added", "removed", "kept"]
    reason: str


@dataclass(frozen=True, kw_only=True)
class FixResult(Result):
    """What was done to a project or, after a dry run, what would be."""

    manager: str  # its program, such as uv; pip or conda for a file that no manager locks
    manifest: str
    lock: str
    bounds: tuple[ProjectBound, ...]
    changed: bool  # whether the manifest or the lock was changed, or would be
    changes: tuple[str, ...]  # for people
    report: Report  # on the lock as it is now
    summary: str  # for people
