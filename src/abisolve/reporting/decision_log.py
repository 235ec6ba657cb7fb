"""The solver's decisions as log records, which `-v` shows."""

from __future__ import annotations

import logging
from functools import cache, partial

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.model.faults import LinkReport, most_telling
from abisolve.model.package_file import PackageFile
from abisolve.reporting.fault_messages import with_example
from abisolve.reporting.no_solution import who_requires
from abisolve.reporting.wordings import worded
from abisolve.resolve.problem import Conflict, PackageSource, Selection
from abisolve.resolve.reasons import Clash, Reason, Rejected, Reporter
from abisolve.util.words import counted, listed

_log = logging.getLogger("abisolve.resolve")


def decision_log(repository: PackageSource) -> Reporter:
    """A reporter that logs each decision once, or a silent one if nobody listens."""
    return _LoggingReporter(repository) if _log.isEnabledFor(logging.INFO) else Reporter()


class _LoggingReporter(Reporter):
    def __init__(self, repository: PackageSource) -> None:
        self._repository = repository
        self._tell = cache(partial(_log.info, "%s"))

    def has_no_file(self, name: str, version: Version) -> None:
        why = self._repository.why_none(name, SpecifierSet(f"=={version}"))
        self._tell(f"passed over {name} {version}: {worded(why)}")

    def passed_over(self, file: PackageFile, reason: Reason) -> None:
        self._tell(f"passed over {file}: {_why(reason)}")

    def judged(self, selection: Selection, report: LinkReport) -> None:
        self._tell(f"judged {', '.join(map(str, selection.files.values()))}: {counted(len(report.faults), 'fault')}")
        versions = {name: file.release for name, file in selection.files.items()}
        for fault in most_telling(report.faults, 5):
            self._tell(f"  {selection.files[fault.package]}: {with_example(fault, versions)}")


def _why(reason: Reason) -> str:
    if isinstance(reason, Rejected):
        return f"it {worded(reason.reason)}"
    if isinstance(reason, Conflict):
        return f"in {reason.files[0]}, {with_example(most_telling(reason.faults, 1)[0], reason.versions)}"
    if isinstance(reason, Clash):
        rivals = [f"{reason.pinned} is chosen"] if reason.pinned else [who_requires(pair) for pair in reason.rivals]
        return f"it requires {reason.requirement}, but {listed(rivals) or 'no file meets that'}"
    return f"it leaves no {reason.requirements[0].requirement.name} that would do"
