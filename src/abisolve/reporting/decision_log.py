"""The solver's decisions as log records, which `-v` shows."""

from __future__ import annotations

import logging
from functools import cache, partial
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.model.faults import LinkReport, most_telling
from abisolve.model.package_file import PackageFile
from abisolve.reporting.fault_messages import with_example
from abisolve.reporting.no_solution import who_requires
from abisolve.reporting.wordings import worded
from abisolve.resolve.problem import Conflict, PackageSource, Selection
from abisolve.resolve.reasons import Clash, Reason, Rejected, Reporter
from abisolve.util.caching import cached_method
from abisolve.util.words import counted, listed, version_range

_log = logging.getLogger("abisolve.resolve")


def decision_log(repository: PackageSource) -> Reporter:
    """A reporter that logs each decision once, or a silent one if nobody listens."""
    return _LoggingReporter(repository) if _log.isEnabledFor(logging.INFO) else Reporter()


class _Run(NamedTuple):
    """Releases of one project that were passed over one after another. `why` is the reason against the first."""

    name: str
    kind: object
    why: str
    versions: list[Version]


class _LoggingReporter(Reporter):
    """Logs one line for each run of a project's releases that are passed over for the same kind of reason."""

    def __init__(self, repository: PackageSource) -> None:
        self._repository = repository
        self._tell = cache(partial(_log.info, "%s"))
        self._passed_over: set[object] = set()
        self._run: _Run | None = None

    @cached_method  # a search asks for the same releases again and again
    def has_no_file(self, name: str, version: Version) -> None:
        why = self._repository.why_none(name, SpecifierSet(f"=={version}"))
        text = worded(why)
        self._add(name, version, text.replace(f"{name} {version}", ""), text)

    def passed_over(self, file: PackageFile, reason: Reason) -> None:
        self._add(file.name, file.version, _kind(file, reason), _why(reason))

    def judged(self, selection: Selection, report: LinkReport) -> None:
        self.flush()
        self._tell(f"judged {', '.join(map(str, selection.files.values()))}: {counted(len(report.faults), 'fault')}")
        versions = {name: file.release for name, file in selection.files.items()}
        for fault in most_telling(report.faults, 5):
            self._tell(f"  {selection.files[fault.package]}: {with_example(fault, versions)}")

    def flush(self) -> None:
        if run := self._run:
            self._run, versions = None, sorted(set(run.versions))
            example = f", such as {run.versions[0]}" if len(versions) > 1 else ""
            self._tell(f"passed over {run.name} {version_range(list(map(str, versions)))}{example}: {run.why}")

    def _add(self, name: str, version: Version, kind: object, why: str) -> None:
        if (name, version, kind) in self._passed_over:
            return
        self._passed_over.add((name, version, kind))
        if self._run and (self._run.name, self._run.kind) != (name, kind):
            self.flush()
        self._run = self._run or _Run(name, kind, why, [])
        self._run.versions.append(version)


def _kind(file: PackageFile, reason: Reason) -> object:
    """What the reasons against two releases have in common, if one line will do for both."""
    if isinstance(reason, Rejected):
        return reason.reason.kind
    if isinstance(reason, Conflict):
        return tuple(file.name if other == file else other for other in reason.files)
    if isinstance(reason, Clash):
        return reason.requirement.name, reason.pinned
    return reason.requirements[0].requirement.name


def _why(reason: Reason) -> str:
    if isinstance(reason, Rejected):
        return f"it {worded(reason.reason)}"
    if isinstance(reason, Conflict):
        return f"in {reason.files[0]}, {with_example(most_telling(reason.faults, 1)[0], reason.versions)}"
    if isinstance(reason, Clash):
        rivals = [f"{reason.pinned} is chosen"] if reason.pinned else [who_requires(pair) for pair in reason.rivals]
        return f"it requires {reason.requirement}, but {listed(rivals) or 'no file meets that'}"
    return f"it leaves no {reason.requirements[0].requirement.name} that would do"
